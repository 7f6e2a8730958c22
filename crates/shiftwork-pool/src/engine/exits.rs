//! Keeps track of the pool's threads until they have exited, and joins them.
//!
//! Each thread holds a witness, which goes after its thread-local destructors. Only
//! then does the thread join others, and only those whose witness has gone. So threads
//! end side by side, and their stacks do not pile up. Whoever joins the handles that
//! remain has joined them all. Checked by `both_waiters_for_termination_outlast_the_thread`.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::{io, mem};

use shiftwork_sync::thread::{self, JoinHandle};
use shiftwork_sync::{Condvar, Deadline, Latch, Mutex, MutexGuard};
use shiftwork_task::internal::{contain, set_and_wake};

#[derive(Default)]
pub(crate) struct Exits {
    threads: Mutex<Threads>,
    one_has_exited: Condvar,
    /// Held for as long as all are being joined, so that every caller waits for that.
    joining: Mutex<()>,
    all_are_gone: Latch,
}

#[derive(Default)]
struct Threads {
    /// Those that still have their witness, and their handles where known and not taken.
    alive: BTreeMap<u64, Option<JoinHandle<()>>>,
    exited: Vec<JoinHandle<()>>,
    last_key: u64,
    /// Whether no more will be started.
    is_closed: bool,
}

struct Witness {
    exits: Arc<Exits>,
    key: u64,
}

impl Exits {
    /// Has `spawn` start a thread that calls `body`.
    pub(super) fn spawn(
        self: &Arc<Self>,
        body: impl FnOnce() + Send + 'static,
        spawn: impl FnOnce(Box<dyn FnOnce() + Send>) -> io::Result<JoinHandle<()>>,
    ) -> io::Result<()> {
        let mut threads = self.threads.lock();
        threads.last_key += 1;
        let (exits, key) = (Arc::clone(self), threads.last_key);
        threads.alive.insert(key, None);
        drop(threads);

        let witness = Witness { exits: Arc::clone(self), key };
        let handle = spawn(Box::new(move || {
            thread::outlast_locals(witness, || {
                body();
                // There, a thread-local's destructor must not join: it holds the loader lock.
                if cfg!(windows) {
                    exits.join_exited();
                }
            });
        }))?;
        let mut threads = self.threads.lock();
        match threads.alive.get_mut(&key) {
            Some(slot) => *slot = Some(handle),
            None => threads.exited.push(handle),
        }
        Ok(())
    }

    /// Notes that no more threads will be started. It may call wakers.
    pub(super) fn close(&self) {
        let mut threads = self.threads.lock();
        threads.is_closed = true;
        self.tell_if_all_are_gone(threads);
    }

    /// Resolves once it is closed and every witness has gone.
    /// Checked by `terminated_resolves_after_the_stop_hook`.
    pub(crate) async fn all_gone(&self) {
        self.all_are_gone.wait().await;
    }

    fn tell_if_all_are_gone(&self, threads: MutexGuard<'_, Threads>) {
        if threads.alive.is_empty() {
            self.one_has_exited.notify_all();
            if threads.is_closed {
                drop(threads);
                set_and_wake(&self.all_are_gone, &drop);
            }
        }
    }

    fn join_exited(&self) {
        let exited = mem::take(&mut self.threads.lock().exited);
        join(exited);
    }

    /// Joins every thread. No more may be started.
    pub(super) fn join_all(&self) {
        let _joining = self.joining.lock();
        let mut threads = self.threads.lock();
        let mut handles = mem::take(&mut threads.exited);
        handles.extend(threads.alive.values_mut().filter_map(Option::take));
        drop(threads);
        join(handles);
    }

    pub(super) fn has_started_any(&self) -> bool {
        self.threads.lock().last_key > 0
    }

    pub(super) fn count_alive(&self) -> usize {
        self.threads.lock().alive.len()
    }

    /// Waits for every thread's witness, and returns how many are left at `deadline`.
    pub(super) fn count_alive_at(&self, deadline: Deadline) -> usize {
        let mut threads = self.threads.lock();
        while !threads.alive.is_empty() && !deadline.has_passed() {
            self.one_has_exited.wait_until(&mut threads, deadline);
        }
        threads.alive.len()
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        let mut threads = self.exits.threads.lock();
        if !cfg!(windows) && !threads.exited.is_empty() {
            let exited = mem::take(&mut threads.exited);
            MutexGuard::unlocked(&mut threads, || join(exited));
        }
        let handle = threads.alive.remove(&self.key).flatten();
        threads.exited.extend(handle);
        self.exits.tell_if_all_are_gone(threads);
    }
}

fn join(threads: Vec<JoinHandle<()>>) {
    // A thread that dropped its body unrun may come here with its own handle.
    for thread in threads.into_iter().filter(|thread| !thread::is_current(thread)) {
        // Only a factory's own code can panic here, and the panic hook has shown it.
        _ = contain(|| drop(thread.join()));
    }
}
