//! State that each thread makes for itself.
//!
//! A thread owns its states, since only it may drop them. The last clone of a
//! [`WorkerLocal`] leaves a notice for each thread that holds one, so no use has to search
//! for dead states, and wakes those that are a pool's or a timer's. A thread that ends takes
//! itself off those lists.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::task::Waker;
use std::{fmt, mem};

use shiftwork_sync::Mutex;
use shiftwork_sync::tally::{AtomicBool, AtomicU64, Relaxed};

use crate::panic::contain;

/// State that each thread makes on first use and keeps for its later tasks, such as a connection.
///
/// It works on any thread, and the state need not be `Send`. Clones share their states.
///
/// A state is dropped on its own thread. A pool's or a timer's thread does that as soon as the last
/// clone is gone and it has no task, or else as it ends, after its stop hook. The destructor is
/// ordinary code there, and may use any thread-local. Its panic goes no further than the
/// process's panic hook.
///
/// Any other thread drops a state when it drops the last clone, or at its next use of any
/// `WorkerLocal` after that. If it ends first, the state is dropped among its thread-locals: others
/// may be gone by then, and the main thread's may never be dropped.
///
/// ```
/// use std::fs::File;
/// use shiftwork_task::WorkerLocal;
///
/// let program = WorkerLocal::new(|| File::open(std::env::current_exe()?));
/// // In any task:
/// assert!(program.with(|file| file.metadata())??.len() > 0);
/// # Ok::<(), std::io::Error>(())
/// ```
pub struct WorkerLocal<S, E>(Arc<Shared<S, E>>);

struct Shared<S, E> {
    id: Id,
    holders: Arc<Holders>,
    make: Box<dyn Fn() -> Result<S, E> + Send + Sync>,
}

/// Names a [`WorkerLocal`]. Later ones are greater.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Id(u64);

/// The notices of the threads that hold a state, by their addresses.
type Holders = Mutex<BTreeMap<usize, Arc<Notices>>>;

impl<S: 'static, E> WorkerLocal<S, E> {
    /// Creates one whose states come from `make`, which is not called yet.
    #[must_use]
    pub fn new(make: impl Fn() -> Result<S, E> + Send + Sync + 'static) -> Self {
        static IDS_GIVEN: AtomicU64 = AtomicU64::new(0);
        let id = Id(IDS_GIVEN.fetch_add(1, Relaxed));
        Self(Arc::new(Shared { id, holders: Arc::default(), make: Box::new(make) }))
    }

    /// Lends this thread's state to `work`, and makes it first if there is none.
    ///
    /// - An error that `work` returns leaves the state as it is. To replace a broken one, assign to it.
    /// - A nested use, as when `work` joins a task that then runs in place, gets a state of
    ///   its own. The thread keeps that for later nested uses.
    /// - On a thread whose states are already being dropped, the state lasts for this one call.
    ///
    /// # Errors
    ///
    /// If the state cannot be made. Then `work` is not called, and the next use tries again.
    ///
    /// # Panics
    ///
    /// If `make` or `work` does. The state is dropped, and the next use makes a new one.
    pub fn with<R>(&self, work: impl FnOnce(&mut S) -> R) -> Result<R, E> {
        drop_dead_states();
        let Shared { id, holders, make } = &*self.0;
        let mut loan = Loan(with_store(|store| store.take(*id)).flatten());
        let state = match &mut loan.0 {
            Some(state) => state,
            none => none.insert(Box::new(make()?)),
        };
        let output = work(state.downcast_mut().expect("an id has states of one type"));
        with_store(|store| store.slot(*id, holders).map(|slot| slot.idle.extend(loan.0.take())));
        Ok(output)
    }
}

impl<S, E> Drop for Shared<S, E> {
    fn drop(&mut self) {
        let holders = mem::take(&mut *self.holders.lock());
        holders.into_values().for_each(|notices| notices.post(self.id));
        // Inside a state's destructor, the loop that called it goes on to this one's states.
        if DISCARDS_UNDER_WAY.with(Cell::get) == 0 {
            drop_dead_states();
        }
    }
}

impl<S, E> Clone for WorkerLocal<S, E> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<S, E> fmt::Debug for WorkerLocal<S, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WorkerLocal").finish_non_exhaustive()
    }
}

// A state that has seen a panic is never lent again.
impl<S, E> UnwindSafe for WorkerLocal<S, E> {}
impl<S, E> RefUnwindSafe for WorkerLocal<S, E> {}

/// Tells one thread which of its states are dead.
#[derive(Default)]
struct Notices {
    dead: Mutex<Dead>,
    /// Changes only under the lock, and saves taking it.
    has_notices: AtomicBool,
}

#[derive(Default)]
struct Dead {
    ids: Vec<Id>,
    host: Option<Waker>,
}

impl Notices {
    fn post(&self, id: Id) {
        let mut dead = self.dead.lock();
        dead.ids.push(id);
        self.has_notices.store(true, Relaxed);
        let host = dead.host.clone();
        drop(dead);
        if let Some(host) = host {
            host.wake();
        }
    }

    fn take(&self) -> Option<Vec<Id>> {
        self.has_notices.load(Relaxed).then(|| {
            let mut dead = self.dead.lock();
            self.has_notices.store(false, Relaxed);
            mem::take(&mut dead.ids)
        })
    }
}

/// A thread's states. No user code runs while it is borrowed.
struct Store {
    slots: BTreeMap<Id, Slot>,
    notices: Option<Arc<Notices>>,
    /// Whether the thread is ending, so that no new state is kept.
    is_closed: bool,
}

struct Slot {
    /// The state of the outermost use comes last.
    idle: Vec<Box<dyn Any>>,
    holders: Arc<Holders>,
}

shiftwork_sync::thread_local! {
    static STORE: RefCell<Store> = RefCell::new(Store { slots: BTreeMap::new(), notices: None, is_closed: false });
}

/// Calls `body`, which must not unwind, as the life of one of our own threads, and then drops the
/// thread's states. `dead_states` is woken, with no lock held, when [`drop_dead_states`] is due.
pub fn host_states<R>(dead_states: Waker, body: impl FnOnce() -> R) -> R {
    with_store(|store| {
        store.is_closed = false;
        store.notices.get_or_insert_default().dead.lock().host = Some(dead_states);
    });
    let result = body();
    close_store();
    result
}

fn close_store() {
    while let Some(slot) = with_store(Store::take_newest).flatten() {
        slot.idle.into_iter().for_each(discard);
    }
}

/// Returns nothing once the thread has begun to drop its store.
fn with_store<R>(visit: impl FnOnce(&mut Store) -> R) -> Option<R> {
    STORE.try_with(|store| visit(&mut store.borrow_mut())).ok()
}

impl Store {
    fn take(&mut self, id: Id) -> Option<Box<dyn Any>> {
        self.slots.get_mut(&id)?.idle.pop()
    }

    fn slot(&mut self, id: Id, holders: &Arc<Holders>) -> Option<&mut Slot> {
        if self.is_closed {
            return self.slots.get_mut(&id);
        }
        Some(self.slots.entry(id).or_insert_with(|| {
            let notices = self.notices.get_or_insert_default();
            holders.lock().insert(Arc::as_ptr(notices).addr(), Arc::clone(notices));
            Slot { idle: Vec::new(), holders: Arc::clone(holders) }
        }))
    }

    /// Closes the store. The newest goes first, since it may use the older ones as it is dropped.
    fn take_newest(&mut self) -> Option<Slot> {
        self.is_closed = true;
        let (notices, (_, slot)) = (self.notices.as_ref()?, self.slots.pop_last()?);
        slot.holders.lock().remove(&Arc::as_ptr(notices).addr());
        Some(slot)
    }

    fn take_dead(&mut self) -> Option<Vec<Slot>> {
        let dead = self.notices.as_ref()?.take()?;
        Some(dead.iter().filter_map(|id| self.slots.remove(id)).collect())
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        while let Some(slot) = self.take_newest() {
            slot.idle.into_iter().for_each(discard);
        }
    }
}

/// Drops this thread's states whose `WorkerLocal` has gone. It never unwinds.
pub fn drop_dead_states() {
    // A dead state may own the last clone of another `WorkerLocal`.
    while let Some(dead) = with_store(Store::take_dead).flatten() {
        dead.into_iter().flat_map(|slot| slot.idle).for_each(discard);
    }
}

/// A state in use, which is discarded unless it is put back.
struct Loan(Option<Box<dyn Any>>);

impl Drop for Loan {
    #[inline]
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(discard);
    }
}

/// How deep states' destructors may nest on a thread that is ending, before the next state is
/// leaked. One that uses its own `WorkerLocal` there would make and drop states without end.
const DEEPEST_DISCARD: usize = 8;

shiftwork_sync::thread_local! {
    static DISCARDS_UNDER_WAY: Cell<usize> = Cell::new(0);
}

#[cold]
fn discard(state: Box<dyn Any>) {
    let depth = DISCARDS_UNDER_WAY.with(Cell::get);
    if depth >= DEEPEST_DISCARD && with_store(|store| store.is_closed).unwrap_or(true) {
        return mem::forget(state);
    }
    DISCARDS_UNDER_WAY.with(|it| it.set(depth + 1));
    _ = contain(|| drop(state));
    DISCARDS_UNDER_WAY.with(|it| it.set(depth));
}

#[cfg(test)]
#[cfg(not(shiftwork_loom))]
mod tests {
    use std::thread;

    use super::*;

    #[test]
    fn nothing_is_kept_of_threads_that_have_ended() {
        let local = WorkerLocal::new(|| Ok::<_, ()>(0));
        local.with(|_| ()).unwrap();
        for local in vec![local.clone(); 10] {
            thread::spawn(move || local.with(|_| ())).join().unwrap().unwrap();
        }
        assert_eq!(local.0.holders.lock().len(), 1);
    }
}
