//! Keeps track of a pool's or a timer's threads until they have exited, and joins them.
//!
//! A join has no time-out, and leaves nothing for a second waiter. So each thread holds a
//! witness, which goes after its thread-local destructors, and is joined only after that: by the
//! next thread to exit, so that stacks do not pile up, or by a waiter.
//!
//! Thread: under the lock, leave `alive` and notify `changed`.
//! Waiter: sleep on `changed` until it is closed and nobody is alive. The first then joins, and
//!         the others sleep until it has.
//! Checked by `both_waiters_for_termination_outlast_the_thread` in shiftwork-pool.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;
use std::{fmt, io, mem};

use shiftwork_sync::thread::{self, JoinHandle, ThreadId};
use shiftwork_sync::{Condvar, Deadline, Mutex, MutexGuard};

use crate::cancel::{CancelSource, WhenCancelled};
use crate::panic::contain;

/// The least time that a join on another thread gets, or a wait of zero could never succeed.
const SHORTEST_JOIN: Duration = Duration::from_millis(50);

/// How long a drop on Windows waits for threads of which none starts or begins to exit.
const LONGEST_STANDSTILL: Duration = Duration::from_secs(1);

/// The threads of one pool or timer.
pub struct Exits {
    threads: Mutex<Threads>,
    changed: Condvar,
    all_are_gone: CancelSource,
    /// What a user's factory puts on a thread goes after our witness, and only a join sees that.
    has_own_factory: bool,
}

#[derive(Default)]
struct Threads {
    /// Those whose witness is still there, or whose factory has not returned.
    alive: BTreeMap<u64, Thread>,
    exited: Vec<JoinHandle<()>>,
    last_key: u64,
    /// Whether no more will be started.
    is_closed: bool,
    is_being_joined: bool,
}

#[derive(Default)]
struct Thread {
    /// Where its body runs. A faulty factory's handle may be that of any other thread.
    id: Option<ThreadId>,
    handle: Option<JoinHandle<()>>,
    /// Whether one of the factory's return and the witness's end has come.
    is_half_gone: bool,
    /// On Windows: whether it is in its body or its destructors, and so needs no loader lock.
    is_moving: bool,
}

/// A thread's newest thread-local, which goes first, and so shows that the others follow.
struct ExitBegins(Arc<Exits>, u64);

struct Witness {
    exits: Arc<Exits>,
    key: u64,
}

impl Exits {
    /// `has_own_factory` says whether a user's code runs on the threads around ours.
    pub fn new(has_own_factory: bool) -> Arc<Self> {
        let (threads, changed, all_are_gone) = Default::default();
        Arc::new(Self { threads, changed, all_are_gone, has_own_factory })
    }

    /// Has `spawn`, which must not unwind, start a thread that calls `body`.
    ///
    /// # Errors
    ///
    /// If `spawn` fails.
    pub fn spawn(
        self: &Arc<Self>,
        body: impl FnOnce() + Send + 'static,
        spawn: impl FnOnce(Box<dyn FnOnce() + Send>) -> io::Result<JoinHandle<()>>,
    ) -> io::Result<()> {
        let mut threads = self.threads.lock();
        threads.last_key += 1;
        let key = threads.last_key;
        threads.alive.insert(key, Thread::default());
        drop(threads);

        let witness = Witness { exits: Arc::clone(self), key };
        let spawned = spawn(Box::new(move || {
            let exits = Arc::clone(&witness.exits);
            exits.threads.lock().get(key).id = Some(thread::current().id());
            thread::outlast_locals(witness, || {
                if cfg!(windows) { exits.run_on_windows(key, body) } else { body() }
            });
        }));
        let mut threads = self.threads.lock();
        let result = spawned.map(|handle| threads.get(key).handle = Some(handle));
        self.note_half_gone(threads, key);
        result
    }

    fn run_on_windows(self: Arc<Self>, key: u64, body: impl FnOnce()) {
        std::thread_local!(static NEWEST: Cell<Option<ExitBegins>> = const { Cell::new(None) });
        self.note_moving(key, true);
        body();
        // There, a thread-local's destructor must not join: it holds the loader lock.
        self.join_exited(&mut self.threads.lock());
        self.note_moving(key, false);
        NEWEST.set(Some(ExitBegins(self, key)));
    }

    fn note_moving(&self, key: u64, is_moving: bool) {
        if let Some(thread) = self.threads.lock().alive.get_mut(&key) {
            thread.is_moving = is_moving;
            self.changed.notify_all();
        }
    }

    /// Notes that no more threads will be started. It may call wakers.
    pub fn close(&self) {
        let mut threads = self.threads.lock();
        threads.is_closed = true;
        self.tell_if_all_are_gone(threads);
    }

    /// Resolves once it is closed and every thread has dropped its thread-locals.
    pub fn terminated(&self) -> Terminated {
        Terminated(self.all_are_gone.token().cancelled())
    }

    /// How many threads have not dropped their thread-locals yet.
    pub fn count_alive(&self) -> usize {
        self.threads.lock().alive.len()
    }

    /// Waits until it is closed and every thread has exited, and says whether that came by
    /// `deadline`. On one of these threads it returns false at once.
    pub fn wait(self: &Arc<Self>, mut deadline: Deadline) -> bool {
        let mut threads = self.threads.lock();
        if threads.has_this_one() {
            return false;
        }
        while !threads.are_gone() || threads.is_being_joined || !threads.exited.is_empty() {
            if threads.are_gone() && !threads.is_being_joined {
                threads.is_being_joined = true;
                if !self.has_own_factory || deadline == Deadline::NEVER {
                    self.join_last(&mut threads);
                    continue;
                }
                let exits = Arc::clone(self);
                let join = move || exits.join_last(&mut exits.threads.lock());
                if thread::Builder::new().spawn(join).is_err() {
                    threads.is_being_joined = false;
                    return false;
                }
                deadline = deadline.max(Deadline::after(SHORTEST_JOIN));
            } else if deadline.has_passed() {
                return false;
            }
            self.changed.wait_until(&mut threads, deadline);
        }
        true
    }

    /// Like [`Self::wait`] with no deadline, for the drop of a pool or a timer.
    ///
    /// On Windows, that may be in a thread-local's destructor, during which no other thread can start
    /// or exit. Nothing says so but that they all stand still, and then this leaves them to it.
    pub fn wait_in_drop(self: &Arc<Self>) {
        if cfg!(windows) {
            let (mut threads, mut give_up_at) = (self.threads.lock(), Deadline::NEVER);
            while !threads.are_gone() && !threads.has_this_one() {
                if threads.alive.is_empty() || threads.alive.values().any(|it| it.is_moving) {
                    give_up_at = Deadline::NEVER;
                } else if give_up_at.has_passed() {
                    return;
                } else {
                    give_up_at = give_up_at.min(Deadline::after(LONGEST_STANDSTILL));
                }
                self.changed.wait_until(&mut threads, give_up_at);
            }
        }
        self.wait(Deadline::NEVER);
    }

    fn join_last(&self, threads: &mut MutexGuard<'_, Threads>) {
        self.join_exited(threads);
        threads.is_being_joined = false;
        self.changed.notify_all();
    }

    fn join_exited(&self, threads: &mut MutexGuard<'_, Threads>) {
        let exited = mem::take(&mut threads.exited);
        if !exited.is_empty() {
            // Only a factory's own code can panic here, and the panic hook has shown it.
            let join = |thread: JoinHandle<()>| _ = contain(|| drop(thread.join()));
            MutexGuard::unlocked(threads, || exited.into_iter().for_each(join));
        }
    }

    fn note_half_gone(&self, mut threads: MutexGuard<'_, Threads>, key: u64) {
        if !mem::replace(&mut threads.get(key).is_half_gone, true) {
            return;
        }
        let Thread { id, mut handle, .. } = threads.alive.remove(&key).unwrap_or_default();
        threads.exited.extend(handle.take_if(|handle| Some(handle.thread().id()) == id));
        if cfg!(windows) {
            // It may have been the last that was moving.
            self.changed.notify_all();
        }
        self.tell_if_all_are_gone(threads);
        // Another thread's handle may hold the payload of a panic.
        _ = contain(|| drop(handle));
    }

    fn tell_if_all_are_gone(&self, threads: MutexGuard<'_, Threads>) {
        if threads.are_gone() {
            self.changed.notify_all();
            drop(threads);
            self.all_are_gone.cancel();
        }
    }
}

impl Threads {
    fn get(&mut self, key: u64) -> &mut Thread {
        self.alive.get_mut(&key).expect("a thread is listed until its factory and witness are done")
    }

    fn has_this_one(&self) -> bool {
        let me = thread::current().id();
        self.alive.values().any(|it| it.id == Some(me))
            || self.exited.iter().any(|handle| handle.thread().id() == me)
    }

    fn are_gone(&self) -> bool {
        self.is_closed && self.alive.is_empty()
    }
}

impl Drop for ExitBegins {
    fn drop(&mut self) {
        self.0.note_moving(self.1, true);
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        let mut threads = self.exits.threads.lock();
        // A body that is dropped unrun may be on any thread, even one of those that have exited.
        if !cfg!(windows) && threads.get(self.key).id.is_some() {
            self.exits.join_exited(&mut threads);
        }
        self.exits.note_half_gone(threads, self.key);
    }
}

impl fmt::Debug for Exits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Exits").finish_non_exhaustive()
    }
}

/// The future of a pool's or a timer's `terminated`.
#[derive(Debug)]
#[must_use = "a future does nothing unless it is awaited"]
pub struct Terminated(WhenCancelled);

impl Future for Terminated {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        Pin::new(&mut self.0).poll(context)
    }
}
