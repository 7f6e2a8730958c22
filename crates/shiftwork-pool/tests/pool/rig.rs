//! What the tests share.

use std::fmt::Debug;
use std::io::Write;
use std::ops::Deref;
use std::panic::AssertUnwindSafe;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Condvar, Mutex, OnceLock};
use std::task::{Wake, Waker};
use std::thread::JoinHandle;
use std::time::Duration;
use std::{env, fs, io, panic, process, thread};

use shiftwork_pool::rejection::*;
use shiftwork_pool::*;

pub(crate) const NANO: Duration = Duration::from_nanos(1);
pub(crate) const MILLI: Duration = Duration::from_millis(1);
pub(crate) const SECOND: Duration = Duration::from_secs(1);
pub(crate) const HOUR: Duration = Duration::from_secs(3600);

/// No test takes this long unless it hangs. The variable is for a sanitizer or an emulator.
fn hang() -> Duration {
    30 * SECOND * env::var("SHIFTWORK_SLOWDOWN").map_or(1, |text| text.parse().unwrap())
}

pub(crate) fn sized(core: usize, max: usize) -> PoolBuilder {
    ThreadPool::builder().core_threads(core).max_threads(max)
}

pub(crate) fn fixed(threads: usize) -> PoolBuilder {
    sized(threads, threads)
}

pub(crate) const GROWTHS: [Growth; 2] = [Growth::ThreadsFirst, Growth::QueueFirst];

pub(crate) fn with_each_policy(builder: impl Fn() -> PoolBuilder) -> [PoolBuilder; 6] {
    [
        builder().rejection(Abort),
        builder().rejection(CallerRuns),
        builder().rejection(Discard),
        builder().rejection(DiscardOldest),
        builder().rejection(Block::forever()),
        builder().rejection(Block::at_most(MILLI)),
    ]
}

/// One worker before each kind of queue that keeps arrival order.
pub(crate) fn with_each_queue(capacity: usize) -> [PoolBuilder; 3] {
    [
        fixed(1).queue_capacity(capacity),
        fixed(1).queue_capacity(capacity).priorities(true),
        fixed(1).queue(array(capacity)),
    ]
}

/// A pool that notes the panics reported to it. Dropping it checks that the pool
/// ends, that its counts add up, and that the test expected every panic.
pub(crate) struct Rig {
    pool: ThreadPool,
    pub(crate) clock: ManualClock,
    pub(crate) panics: Log<String>,
    _watchdog: Watchdog,
}

impl Rig {
    pub(crate) fn new(builder: PoolBuilder) -> Self {
        let clock = ManualClock::new();
        let mut rig = Self::in_real_time(builder.clock(&clock));
        rig.clock = clock;
        rig
    }

    pub(crate) fn in_real_time(builder: PoolBuilder) -> Self {
        let panics = Log::default();
        let log = panics.clone();
        let note = move |panic: Panic| log.push(panic.message().unwrap_or("?").to_owned());
        let pool = builder.on_panic(note).build().unwrap();
        Self { pool, clock: ManualClock::new(), panics, _watchdog: Watchdog::start() }
    }

    /// For settings that call back into the pool.
    pub(crate) fn reentrant(builder: impl FnOnce(Later) -> PoolBuilder) -> Self {
        let later = Later::default();
        let rig = Self::new(builder(later.clone()));
        later.0.set(rig.handle()).unwrap();
        // The pool now holds a handle to itself.
        leak(later);
        rig
    }

    /// Advances the clock, and returns how many threads are left.
    pub(crate) fn threads_after(&self, duration: Duration) -> usize {
        self.clock.advance(duration);
        self.stats().threads
    }

    /// Waits until no task is left and their wakers have been called, which only the clock awaits.
    pub(crate) fn await_announcements(&self) {
        self.wait_idle();
        self.clock.advance(Duration::ZERO);
    }

    /// Waits for what a future has left to the pool's own threads.
    pub(crate) fn await_aides(&self) {
        self.clock.advance(Duration::ZERO);
    }

    /// The counts, once no task is left.
    #[track_caller]
    pub(crate) fn at_rest(&self) -> PoolStats {
        assert!(self.wait_idle());
        self.counts()
    }

    /// The counts, which must account for every task.
    #[track_caller]
    pub(crate) fn counts(&self) -> PoolStats {
        let it = self.stats();
        let unrun = it.rejected + it.cancelled + it.discarded + it.evicted + it.expired + it.shed;
        let ended = it.completed + it.panicked + it.returned + unrun;
        assert_eq!(it.submitted, (it.queued + it.active) as u64 + ended, "{it:?}");
        assert_eq!(it.threads, it.idle + it.active, "{it:?}");
        it
    }
}

impl Deref for Rig {
    type Target = ThreadPool;

    fn deref(&self) -> &ThreadPool {
        &self.pool
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        if !thread::panicking() {
            self.shutdown();
            assert!(self.await_termination(HOUR));
            let end = self.counts();
            assert_eq!((end.threads, end.queued), (0, 0), "{end:?}");
            assert_eq!(end.threads_started, end.threads_retired, "{end:?}");
            assert_eq!(self.panics.take(), [""; 0], "these panics were not expected");
        }
    }
}

/// A handle to a pool that has not been built yet.
#[derive(Clone, Default)]
pub(crate) struct Later(Arc<OnceLock<PoolHandle>>);

impl Deref for Later {
    type Target = PoolHandle;

    fn deref(&self) -> &PoolHandle {
        self.0.get().unwrap()
    }
}

/// Ends the process with the test's name, unless it is dropped in time.
pub(crate) struct Watchdog {
    _leash: Sender<()>,
}

impl Watchdog {
    pub(crate) fn start() -> Self {
        let ((leash, held), test, limit) = (mpsc::channel(), thread::current(), hang());
        thread::spawn(move || {
            if let Err(RecvTimeoutError::Timeout) = held.recv_timeout(limit) {
                _ = writeln!(io::stderr(), "\n{:?} hangs", test.name());
                process::exit(1);
            }
        });
        Self { _leash: leash }
    }
}

pub(crate) struct Log<T>(Arc<Mutex<Vec<T>>>);

impl<T: Send> Log<T> {
    pub(crate) fn push(&self, entry: T) {
        self.0.lock().unwrap().push(entry);
    }

    /// A task that pushes `entry`.
    pub(crate) fn noting(&self, entry: T) -> impl FnOnce() + Send + use<T> {
        let log = self.clone();
        move || log.push(entry)
    }

    pub(crate) fn len(&self) -> usize {
        self.0.lock().unwrap().len()
    }

    pub(crate) fn take(&self) -> Vec<T> {
        self.0.lock().unwrap().split_off(0)
    }

    pub(crate) fn sorted(&self) -> Vec<T>
    where
        T: Ord,
    {
        self.0.lock().unwrap().sort();
        self.take()
    }
}

impl<T> Clone for Log<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Default for Log<T> {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(Vec::new())))
    }
}

/// Holds any number of tasks until it is dropped.
#[derive(Default)]
pub(crate) struct Gate(Arc<(Mutex<Crowd>, Condvar)>);

#[derive(Default)]
struct Crowd {
    arrived: usize,
    may_pass: bool,
}

impl Gate {
    /// Occupies `workers` threads of `pool`.
    pub(crate) fn holding(pool: &PoolHandle, workers: usize) -> Self {
        let gate = Self::default();
        (0..workers).for_each(|_| pool.execute(gate.task()).unwrap());
        gate.await_arrivals(workers);
        gate
    }

    pub(crate) fn task(&self) -> impl Fn() + Send + Sync + use<> {
        let shared = Arc::clone(&self.0);
        move || {
            let (crowd, changed) = &*shared;
            let mut crowd = crowd.lock().unwrap();
            crowd.arrived += 1;
            changed.notify_all();
            drop(changed.wait_while(crowd, |crowd| !crowd.may_pass));
        }
    }

    pub(crate) fn await_arrivals(&self, tasks: usize) {
        let (crowd, changed) = &*self.0;
        drop(changed.wait_while(crowd.lock().unwrap(), |crowd| crowd.arrived < tasks));
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        self.0.0.lock().unwrap().may_pass = true;
        self.0.1.notify_all();
    }
}

/// Runs `call` on a new thread, and returns once that thread is asleep or has ended.
pub(crate) fn blocked<T: Send + 'static>(
    call: impl FnOnce() -> T + Send + 'static,
) -> JoinHandle<T> {
    let (tell, told) = mpsc::channel();
    let thread = thread::spawn(move || {
        tell.send(status_file()).unwrap();
        call()
    });
    match told.recv().unwrap() {
        Some(status) => _ = await_sleep(&status),
        None => thread::sleep(200 * MILLI),
    }
    thread
}

/// Where Linux describes the current thread. Under wine the path exists, but leads to another.
pub(crate) fn status_file() -> Option<PathBuf> {
    fs::canonicalize("/proc/thread-self/status").ok().filter(|_| cfg!(target_os = "linux"))
}

/// Whether a thread sleeps, and how often it has been switched out.
pub(crate) fn scheduling(status_file: &Path) -> Option<String> {
    let status = fs::read_to_string(status_file).ok()?;
    Some(status.lines().filter(|it| it.starts_with("State") || it.contains("ctxt")).collect())
}

/// Waits until a thread has slept through a few milliseconds, and returns its [`scheduling`].
pub(crate) fn await_sleep(status_file: &Path) -> Option<String> {
    loop {
        let before = scheduling(status_file)?;
        thread::sleep(5 * MILLI);
        if before.contains("sleeping") && before == scheduling(status_file)? {
            return Some(before);
        }
    }
}

pub(crate) fn eventually(condition: impl Fn() -> bool) {
    while !condition() {
        thread::sleep(MILLI / 5);
    }
}

pub(crate) struct OnDrop<F: FnOnce()>(Option<F>);

pub(crate) fn on_drop<F: FnOnce()>(action: F) -> OnDrop<F> {
    OnDrop(Some(action))
}

impl<F: FnOnce()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(|action| action());
    }
}

/// A task that does nothing but own `value`.
pub(crate) fn owning(value: impl Send) -> impl FnOnce() + Send {
    || drop(value)
}

/// Like `mem::forget`, but a leak checker can still reach the value.
pub(crate) fn leak<T>(value: T) {
    static LEAKED: Mutex<Vec<usize>> = Mutex::new(Vec::new());
    LEAKED.lock().unwrap().push(Box::into_raw(Box::new(value)).addr());
}

pub(crate) fn waker(on_wake: impl Fn() + Send + Sync + 'static) -> Waker {
    struct Calls<F>(F);

    impl<F: Fn()> Wake for Calls<F> {
        fn wake(self: Arc<Self>) {
            (self.0)();
        }
    }
    Arc::new(Calls(on_wake)).into()
}

/// Panics without calling the panic hook, which would print.
pub(crate) fn fail(message: &'static str) {
    panic::resume_unwind(Box::new(message));
}

/// The text of the panic that `call` must end in.
#[track_caller]
pub(crate) fn panic_of<R>(call: impl FnOnce() -> R) -> String {
    let Err(payload) = panic::catch_unwind(AssertUnwindSafe(call)) else { panic!("no panic") };
    payload.downcast().map_or_else(|it| (*it.downcast::<&str>().unwrap()).to_owned(), |it| *it)
}

/// Why the task never ran. Its handle must have resolved already.
#[track_caller]
pub(crate) fn why<T: Debug>(handle: TaskHandle<T>) -> DropReason {
    handle.try_join().expect("unresolved").unwrap_err().drop_reason().expect("it panicked")
}

#[track_caller]
pub(crate) fn refusal<T: Debug, W>(submitted: Result<T, Rejected<W>>) -> RejectReason {
    submitted.unwrap_err().reason()
}

/// What `task` returns on `pool`.
#[track_caller]
pub(crate) fn on_worker<T: Send + 'static>(
    pool: &ThreadPool,
    task: impl FnOnce(PoolHandle) -> T + Send + 'static,
) -> T {
    pool.submit_with(pool.handle(), task).unwrap().join().unwrap()
}

pub(crate) fn thread_name() -> String {
    thread::current().name().unwrap_or_default().to_owned()
}

pub(crate) fn array(capacity: usize) -> impl Queue<Job> {
    shiftwork_blocking_queue::ArrayQueue::new(capacity)
}
