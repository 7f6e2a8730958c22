//! Nice values, which Linux keeps for each thread.
//!
//! A new thread inherits its starter's value, and only a privileged thread may lower it again.
//! So the background threads share a [`Starter`], a thread that has kept the usual value, and it
//! ends with the last of them. A thread is known to be in the background by its nice value, which
//! also covers the threads that a background task has started by itself.

#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock, Weak, mpsc};
use std::thread::{Builder, JoinHandle};
use std::{io, mem, panic};

use shiftwork_sync::Mutex;
use shiftwork_sync::tally::{AtomicU32, Relaxed};
use shiftwork_sync::thread::outlast_locals;

type Nice = libc::c_int;
type Work<'a> = Box<dyn FnOnce() + Send + 'a>;
type Answer = OnceLock<Mutex<Option<io::Result<JoinHandle<()>>>>>;

/// By their nice value. There is one, unless the program gives its own threads several values.
static STARTERS: Mutex<BTreeMap<Nice, Weak<Starter>>> = Mutex::new(BTreeMap::new());

/// Spares a program without background threads the lock and the system call. A starter is
/// counted before any thread that relies on it is started.
static LIVE_STARTERS: AtomicU32 = AtomicU32::new(0);

/// The value of a background thread, where other threads have `usual`.
fn lowered(usual: Nice) -> Nice {
    (usual + 10).min(19)
}

fn nice() -> Nice {
    // SAFETY: it takes no pointer. 0 names the calling thread, so it cannot fail either.
    unsafe { libc::getpriority(libc::PRIO_PROCESS, 0) }
}

fn set_nice(value: Nice) -> io::Result<()> {
    // SAFETY: it takes no pointer.
    match unsafe { libc::setpriority(libc::PRIO_PROCESS, 0, value) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

pub(super) fn check() -> io::Result<()> {
    set_nice(nice())
}

pub(super) struct Lowering(Arc<Starter>);

impl Lowering {
    /// The caller has the usual priority.
    pub(super) fn prepare() -> io::Result<Self> {
        let usual = nice();
        let mut starters = STARTERS.lock();
        if let Some(starter) = starters.get(&usual).and_then(Weak::upgrade) {
            return Ok(Self(starter));
        }
        let starter = Arc::new(Starter::start(usual)?);
        starters.insert(usual, Arc::downgrade(&starter));
        Ok(Self(starter))
    }

    pub(super) fn apply(self) -> io::Result<()> {
        // A user's factory may have gone further already, and there is no way back.
        set_nice(lowered(self.0.usual).max(nice()))?;
        // A thread-local's destructor may use a pool too.
        outlast_locals(self.0, || ());
        Ok(())
    }
}

pub(super) fn at_usual_priority<R: Send>(
    work: impl FnOnce() -> io::Result<R> + Send,
) -> io::Result<R> {
    let Some(starter) = Starter::for_this_thread() else { return work() };
    // Only borrowed, so that a `work` that cannot run is dropped on the caller's thread.
    let (mut work, mut result) = (Some(work), None);
    starter.run_on_new_thread(Box::new(|| result = work.take().map(|work| work())))?;
    result.expect("the thread has run the work")
}

/// A thread that does nothing but start threads. It runs no user code, so a factory that blocks
/// holds up only its own caller.
struct Starter {
    usual: Nice,
    /// Both are taken by the drop.
    requests: Option<mpsc::Sender<(Work<'static>, Arc<Answer>)>>,
    thread: Option<JoinHandle<()>>,
}

impl Starter {
    fn start(usual: Nice) -> io::Result<Self> {
        let named = || Builder::new().name("shiftwork-start".to_owned());
        let (requests, inbox) = mpsc::channel::<(Work<'static>, Arc<Answer>)>();
        let thread = named().spawn(move || {
            for (work, answer) in inbox {
                _ = answer.set(Mutex::new(Some(named().spawn(work))));
            }
        })?;
        LIVE_STARTERS.fetch_add(1, Relaxed);
        Ok(Self { usual, requests: Some(requests), thread: Some(thread) })
    }

    /// The starter that the calling thread needs, if it is in the background.
    fn for_this_thread() -> Option<Arc<Self>> {
        if LIVE_STARTERS.load(Relaxed) == 0 {
            return None;
        }
        let mine = nice();
        let starters = STARTERS.lock();
        let mut above = starters.range(..mine).rev().filter(|(usual, _)| lowered(**usual) <= mine);
        above.find_map(|(_, starter)| starter.upgrade())
    }

    /// Returns once `work` has run, or has been dropped since no thread could start.
    fn run_on_new_thread(&self, work: Work<'_>) -> io::Result<()> {
        // SAFETY: nothing below returns or unwinds while `work` exists. It is in the error of a
        // failed send, or dropped by a failed spawn before the answer, or its thread is joined.
        let work = unsafe { mem::transmute::<Work<'_>, Work<'static>>(work) };
        // A channel would not do for the answer: its wait can use up the task's own park token.
        let answer = Arc::new(Answer::new());
        let sent = self.requests.as_ref().map(|to| to.send((work, Arc::clone(&answer))).is_ok());
        assert_eq!(sent, Some(true), "the starter's thread lives until the drop");
        let thread = answer.wait().lock().take().expect("an answer is taken once")?;
        thread.join().unwrap_or_else(|payload| panic::resume_unwind(payload));
        Ok(())
    }
}

impl Drop for Starter {
    fn drop(&mut self) {
        LIVE_STARTERS.fetch_sub(1, Relaxed);
        self.requests = None;
        if let Some(thread) = self.thread.take() {
            _ = thread.join();
        }
    }
}
