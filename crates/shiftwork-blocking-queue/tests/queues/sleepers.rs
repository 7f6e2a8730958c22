//! A gate that opens when other threads are asleep. The delay heap's tests use it too.

use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Duration;
use std::{fs, thread};

const BETWEEN_LOOKS: Duration = Duration::from_millis(2);

/// Threads that are about to block, as Linux shows them.
///
/// Other systems do not show whether a thread sleeps. There the gate opens once
/// the threads have enlisted, and a test is only weaker.
#[derive(Default)]
pub(crate) struct Sleepers(Mutex<Vec<Option<PathBuf>>>);

impl Sleepers {
    /// Adds the calling thread.
    pub(crate) fn enlist(&self) {
        let own_status = || fs::canonicalize("/proc/thread-self/status").unwrap();
        self.0.lock().unwrap().push(cfg!(target_os = "linux").then(own_status));
    }

    /// Returns once `count` threads have enlisted, and each has ended or slept from one
    /// look to the next. The result is how often each has gone to sleep, or 0 if it has ended.
    pub(crate) fn wait_for(&self, count: usize) -> Vec<u64> {
        let mut before = None;
        loop {
            let threads = self.0.lock().unwrap().clone();
            let sleeps: Option<Vec<_>> = threads.iter().flatten().map(sleeps_if_at_rest).collect();
            match sleeps.filter(|_| threads.len() == count) {
                Some(now) if before.as_ref() == Some(&now) => return now,
                now => before = now,
            }
            thread::sleep(BETWEEN_LOOKS);
        }
    }
}

fn sleeps_if_at_rest(status: &PathBuf) -> Option<u64> {
    let Ok(status) = fs::read_to_string(status) else { return Some(0) };
    let field = |name| status.lines().find_map(|line| line.strip_prefix(name)).unwrap();
    let sleeps = field("voluntary_ctxt_switches:").trim().parse().unwrap();
    field("State:").contains("sleeping").then_some(sleeps)
}
