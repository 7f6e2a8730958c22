//! Lanes: order by key, and fair shares between keys, on one pool.

use std::borrow::Borrow;
use std::collections::HashMap;
use std::fmt;
use std::hash::Hash;
use std::marker::PhantomData;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::{Arc, Weak};

use shiftwork_backlog::{LaneCounts, LaneLimits};
use shiftwork_sync::Mutex;
use shiftwork_sync::tally::{AtomicBool, Relaxed};
use shiftwork_task::ConfigError;

use crate::api::handle::PoolHandle;
use crate::api::task_builder::TaskBuilder;
use crate::engine::Engine;
use crate::entry::lane::Lane;

/// A table with room for no more keys than this is not worth shrinking.
const SMALL_TABLE: usize = 1024;

/// How many lanes are counted in one hold of the pool's locks.
const COUNTED_AT_ONCE: usize = 1024;

impl PoolHandle {
    /// Starts on [`Lanes`]: one lane for each key, all on this pool's threads.
    pub fn lanes<K: Hash + Eq + Clone + Send + 'static>(&self) -> LanesBuilder<'_, K> {
        LanesBuilder { engine: &self.engine, limits: LaneLimits::default(), keys: PhantomData }
    }
}

/// The settings of [`Lanes`]. [`PoolHandle::lanes`] makes it.
#[must_use = "a builder does nothing until `build` is called"]
pub struct LanesBuilder<'a, K> {
    engine: &'a Arc<Engine>,
    limits: LaneLimits,
    keys: PhantomData<fn(K)>,
}

impl<K: Hash + Eq + Clone + Send + 'static> LanesBuilder<'_, K> {
    /// Sets how many tasks of one key may run at once. By default there is no cap.
    ///
    /// With 1 a lane is serial: its tasks run in the order in which they were accepted,
    /// whatever their priority, and each sees what the one before it wrote.
    pub fn max_running(mut self, tasks: usize) -> Self {
        self.limits.max_running = tasks;
        self
    }

    /// Sets how many tasks of one key may be queued. A full lane is treated like a full pool,
    /// for that key alone.
    ///
    /// By default a key may queue while it holds fewer of the pool's places than are free. So
    /// it always leaves room for the others, and alone it is full at half the capacity.
    pub fn max_queued(mut self, tasks: usize) -> Self {
        self.limits.max_queued = tasks;
        self
    }

    /// Builds the lanes.
    ///
    /// # Errors
    ///
    /// If `max_running` is zero, or the pool has a custom queue.
    pub fn build(self) -> Result<Lanes<K>, ConfigError> {
        if self.limits.max_running == 0 {
            return Err(ConfigError::Zero("max_running"));
        }
        if self.engine.config.has_custom_queue {
            return Err(ConfigError::Conflict("lanes", "queue"));
        }
        Ok(Lanes { engine: Arc::clone(self.engine), limits: self.limits, table: Arc::default() })
    }
}

/// Submits tasks by key, so that those of one key keep their order, and no key can
/// take the pool from the others.
///
/// ```
/// let pool = shiftwork_pool::ThreadPool::new(4);
/// let accounts = pool.lanes::<u64>().max_running(1).build()?;
/// accounts.task(7).execute(|| println!("opened"))?;
/// accounts.task(7).submit(|| println!("closed"))?.join()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// A lane comes into being with its first task, and leaves nothing behind after its
/// last. Among the tasks that may start, priority decides first, and then which lane
/// has had the least worker time for its [share](Self::set_share). Tasks in no lane
/// together get as much as all lanes together. Clones have the same lanes.
pub struct Lanes<K: Hash + Eq> {
    engine: Arc<Engine>,
    limits: LaneLimits,
    table: Arc<Table<K>>,
}

/// The tasks of one key. [`Lanes::stats`] lists these.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LaneStats<K> {
    /// The lane's key.
    pub key: K,
    /// As [`Lanes::running`].
    pub running: usize,
    /// As [`Lanes::queued`].
    pub queued: usize,
    /// Tasks that are not accepted yet, since the lane or the pool is full.
    pub waiting_for_room: usize,
}

/// The keys that have a task, or a share other than 1.
type Table<K> = Mutex<HashMap<K, Known<K>>>;

type KeyedLane<K> = Lane<Membership<K>>;

struct Known<K: Hash + Eq> {
    lane: Option<Weak<KeyedLane<K>>>,
    share: u32,
}

/// Takes its key out of the table when the lane's last task has gone.
struct Membership<K: Hash + Eq> {
    /// The mutex only makes it `Sync`.
    key: Mutex<K>,
    table: Arc<Table<K>>,
    /// Until it is, a drop must not hash the key, since that may be what has just panicked.
    is_listed: AtomicBool,
}

impl<K: Hash + Eq + Clone + Send + 'static> Lanes<K> {
    /// Starts on a task in the lane of `key`.
    pub fn task(&self, key: K) -> TaskBuilder<'_> {
        let lane = self.find(&key).unwrap_or_else(|| self.open(key));
        TaskBuilder::new(&self.engine, Some(lane))
    }

    /// Sets the lane's share of worker time, relative to the others. The default is 1.
    ///
    /// Any other share is remembered while the lane has no task.
    ///
    /// # Errors
    ///
    /// If `share` is zero.
    pub fn set_share(&self, key: K, share: u32) -> Result<(), ConfigError> {
        if share == 0 {
            return Err(ConfigError::Zero("share"));
        }
        // While this is held, the table has the key.
        let lane = self.find(&key).unwrap_or_else(|| self.open(key.clone()));
        if let Some(known) = self.table.lock().get_mut(&key) {
            known.share = share;
            lane.0.set_share(share);
        }
        self.engine.with_backlog(|backlog| backlog.renew_share(&lane.0));
        Ok(())
    }

    /// How many tasks of `key` wait for a worker or for their turn in the lane.
    ///
    /// ```
    /// let pool = shiftwork_pool::ThreadPool::new(2);
    /// let tenants = pool.lanes::<String>().max_running(1).build()?;
    /// let (finish, finished) = std::sync::mpsc::channel::<()>();
    /// tenants.task("acme".to_owned()).execute(move || _ = finished.recv())?;
    /// tenants.task("acme".to_owned()).execute(|| println!("next"))?;
    /// assert_eq!((tenants.running("acme"), tenants.queued("acme")), (1, 1));
    /// drop(finish);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[must_use]
    pub fn queued<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> usize
    where
        K: Borrow<Q>,
    {
        self.counts(key).queued
    }

    /// How many tasks of `key` are running, or have a worker on its way.
    #[must_use]
    pub fn running<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> usize
    where
        K: Borrow<Q>,
    {
        self.counts(key).running
    }

    /// The lanes that have tasks, those with the most first.
    ///
    /// ```
    /// let pool = shiftwork_pool::ThreadPool::new(2);
    /// let tenants = pool.lanes::<&str>().max_running(1).build()?;
    /// let (finish, finished) = std::sync::mpsc::channel::<()>();
    /// tenants.task("noisy").execute(move || _ = finished.recv())?;
    /// tenants.task("noisy").execute(|| println!("next"))?;
    /// let busiest = &tenants.stats()[0];
    /// assert_eq!((busiest.key, busiest.running, busiest.queued), ("noisy", 1, 1));
    /// drop(finish);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[must_use]
    pub fn stats(&self) -> Vec<LaneStats<K>> {
        let lanes: Vec<_> =
            self.table.lock().values().filter_map(|known| known.lane.as_ref()?.upgrade()).collect();
        let mut counts = Vec::with_capacity(lanes.len());
        for some in lanes.chunks(COUNTED_AT_ONCE) {
            let engine = &self.engine;
            engine.with_backlog(|it| counts.extend(some.iter().map(|lane| it.counts_of(&lane.0))));
        }
        let busy = lanes.iter().zip(counts).filter(|(_, counts)| *counts != LaneCounts::default());
        let mut stats = Vec::from_iter(busy.map(|(lane, counts)| LaneStats {
            key: lane.0.key.key.lock().clone(),
            running: counts.running,
            queued: counts.queued,
            waiting_for_room: counts.waiting,
        }));
        stats.sort_by_key(|it| std::cmp::Reverse(it.running + it.queued + it.waiting_for_room));
        stats
    }

    fn counts<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> LaneCounts
    where
        K: Borrow<Q>,
    {
        let Some(lane) = self.find(key) else { return LaneCounts::default() };
        self.engine.with_backlog(|backlog| backlog.counts_of(&lane.0))
    }

    fn find<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> Option<Arc<KeyedLane<K>>>
    where
        K: Borrow<Q>,
    {
        self.table.lock().get(key)?.lane.as_ref()?.upgrade()
    }

    /// A key is cloned and dropped outside the lock, since both are user code.
    fn open(&self, key: K) -> Arc<KeyedLane<K>> {
        let (its_key, table) = (Mutex::new(key.clone()), Arc::clone(&self.table));
        let membership = Membership { key: its_key, table, is_listed: false.into() };
        let new = Arc::new(Lane(shiftwork_backlog::Lane::new(self.limits, membership)));
        let mut table = self.table.lock();
        if let Some(known) = table.get_mut(&key) {
            if let Some(lane) = known.lane.as_ref().and_then(Weak::upgrade) {
                return lane;
            }
            new.0.set_share(known.share);
            known.lane = Some(Arc::downgrade(&new));
        } else {
            table.insert(key, Known { lane: Some(Arc::downgrade(&new)), share: 1 });
        }
        new.0.key.is_listed.store(true, Relaxed);
        new
    }
}

impl<K: Hash + Eq> Drop for Membership<K> {
    fn drop(&mut self) {
        if !self.is_listed.load(Relaxed) {
            return;
        }
        let (key, mut table) = (self.key.get_mut(), self.table.lock());
        let Some((key, known)) = table.remove_entry(key) else { return };
        // A new lane may have taken the key since.
        let lane = known.lane.filter(|it| it.strong_count() > 0);
        if lane.is_some() || known.share != 1 {
            table.insert(key, Known { lane, share: known.share });
            return;
        }
        if table.capacity() > SMALL_TABLE.max(8 * table.len()) {
            let room = 2 * table.len();
            table.shrink_to(room);
        }
        drop(table); // The key's destructor is user code.
    }
}

impl<K: Hash + Eq> Clone for Lanes<K> {
    fn clone(&self) -> Self {
        Self {
            engine: Arc::clone(&self.engine),
            limits: self.limits,
            table: Arc::clone(&self.table),
        }
    }
}

impl<K: Hash + Eq> fmt::Debug for Lanes<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let keys = self.table.lock().len();
        f.debug_struct("Lanes")
            .field("limits", &self.limits)
            .field("keys", &keys)
            .finish_non_exhaustive()
    }
}

impl<K> fmt::Debug for LanesBuilder<'_, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LanesBuilder").field("limits", &self.limits).finish_non_exhaustive()
    }
}

// A key's `Hash` or `Eq` that panics leaves the table whole.
impl<K: Hash + Eq> UnwindSafe for Lanes<K> {}
impl<K: Hash + Eq> RefUnwindSafe for Lanes<K> {}
