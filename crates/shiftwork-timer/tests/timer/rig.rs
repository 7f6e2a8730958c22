//! What the tests share.

use std::collections::VecDeque;
use std::io::Write;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{io, mem, panic, process, thread};

use shiftwork_timer::{
    DropReason, Executor, Job, ManualClock, RejectReason, Rejected, ScheduledTask, Timer,
    TimerBuilder, TimerRun,
};

pub(crate) const NOW: Duration = Duration::ZERO;
pub(crate) const MILLI: Duration = Duration::from_millis(1);
pub(crate) const SECOND: Duration = Duration::from_secs(1);
pub(crate) const MINUTE: Duration = Duration::from_secs(60);
pub(crate) const HOUR: Duration = Duration::from_secs(3600);

/// A timer on a manual clock, which notes the panics reported to it.
pub(crate) struct Rig {
    pub(crate) timer: Timer,
    pub(crate) clock: ManualClock,
    pub(crate) panics: Log<String>,
    pub(crate) runs: Log<(char, u64)>,
    _watchdog: Watchdog,
}

impl Rig {
    pub(crate) fn new() -> Self {
        Self::with(Timer::builder())
    }

    /// One that runs tasks on its own thread, and one with an executor.
    pub(crate) fn both() -> [Self; 2] {
        [Self::new(), Puppet::rig(Mode::Spawn).1]
    }

    pub(crate) fn with(builder: TimerBuilder) -> Self {
        let (clock, panics) = (ManualClock::new(), Log::default());
        let log = panics.clone();
        let timer = builder
            .clock(&clock)
            .on_panic(move |panic| log.push(panic.message().unwrap_or("?").to_owned()))
            .build()
            .unwrap();
        Self { timer, clock, panics, runs: Log::default(), _watchdog: Watchdog::start() }
    }

    /// A task that notes its name and the clock's whole seconds.
    pub(crate) fn task(&self, name: char) -> impl Fn() + Send + use<> {
        let (runs, clock) = (self.runs.clone(), self.clock.clone());
        move || runs.push((name, clock.elapsed().as_secs()))
    }

    /// The same, for a method that tells the task about its run.
    pub(crate) fn run(&self, name: char) -> impl Fn(&TimerRun) + Send + use<> {
        let task = self.task(name);
        move |_| task()
    }

    /// Advances the clock, and returns the runs noted since the last call.
    pub(crate) fn advance(&self, duration: Duration) -> Vec<(char, u64)> {
        self.clock.advance(duration);
        let stats = self.timer.stats();
        let ended = stats.spent + stats.cancelled + stats.abandoned;
        assert_eq!(stats.scheduled, stats.pending as u64 + ended, "{stats:?}");
        self.runs.take()
    }
}

/// Ends the process with a message, unless it is dropped in time.
pub(crate) struct Watchdog {
    _alive: Sender<()>,
}

impl Watchdog {
    pub(crate) fn start() -> Self {
        let (sender, receiver) = mpsc::channel();
        let test = thread::current();
        thread::spawn(move || {
            if receiver.recv_timeout(30 * SECOND) == Err(RecvTimeoutError::Timeout) {
                _ = writeln!(io::stderr(), "{} hangs", test.name().unwrap_or("a test"));
                process::exit(1);
            }
        });
        Self { _alive: sender }
    }
}

pub(crate) struct Log<T>(Arc<Mutex<Vec<T>>>);

impl<T> Log<T> {
    pub(crate) fn push(&self, entry: T) {
        self.0.lock().unwrap().push(entry);
    }

    pub(crate) fn take(&self) -> Vec<T> {
        mem::take(&mut self.0.lock().unwrap())
    }
}

impl<T> Default for Log<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T> Clone for Log<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

/// Holds a task in its run until it is dropped.
pub(crate) struct Gate {
    reached: Receiver<()>,
    _closed: Sender<()>,
}

impl Gate {
    /// The gate, and the task that stops at it.
    pub(crate) fn new() -> (Self, impl Fn() + Send) {
        let (reach, reached) = mpsc::channel();
        let (closed, opened) = mpsc::channel();
        let task = move || {
            _ = reach.send(());
            _ = opened.recv();
        };
        (Self { reached, _closed: closed }, task)
    }

    pub(crate) fn await_task(&self) {
        self.reached.recv_timeout(20 * SECOND).expect("the task did not start");
    }
}

pub(crate) struct OnDrop(Option<Box<dyn FnOnce() + Send>>);

pub(crate) fn on_drop(action: impl FnOnce() + Send + 'static) -> OnDrop {
    OnDrop(Some(Box::new(action)))
}

impl Drop for OnDrop {
    fn drop(&mut self) {
        self.0.take().unwrap()();
    }
}

/// A task that does nothing but own `value`.
pub(crate) fn owning(value: impl Send) -> impl Fn() + Send {
    let value = Mutex::new(value);
    move || _ = &value
}

/// Panics without calling the panic hook, which would print.
pub(crate) fn fail(message: &'static str) {
    panic::resume_unwind(Box::new(message));
}

pub(crate) fn drop_reason<T>(task: ScheduledTask<T>) -> Option<DropReason> {
    task.try_join().expect("the handle has not resolved").err()?.drop_reason()
}

pub(crate) fn await_that(condition: impl Fn() -> bool) {
    while !condition() {
        thread::sleep(MILLI / 10);
    }
}

/// An executor that does as the test says.
#[derive(Clone, Default)]
pub(crate) struct Puppet(Arc<Mutex<(Mode, VecDeque<Job>)>>);

#[derive(Clone, Copy, Default)]
pub(crate) enum Mode {
    /// Runs each job on a thread of its own.
    #[default]
    Spawn,
    /// Keeps jobs for [`Puppet::next_job`].
    Hold,
    Refuse(RejectReason),
    Panic,
}

impl Puppet {
    pub(crate) fn rig(mode: Mode) -> (Self, Rig) {
        let puppet = Self::default();
        puppet.set(mode);
        (puppet.clone(), Rig::with(Timer::builder().executor(puppet)))
    }

    pub(crate) fn set(&self, mode: Mode) {
        self.0.lock().unwrap().0 = mode;
    }

    pub(crate) fn next_job(&self) -> Job {
        await_that(|| !self.0.lock().unwrap().1.is_empty());
        self.0.lock().unwrap().1.pop_front().unwrap()
    }
}

impl Executor for Puppet {
    fn offer(&self, job: Job) -> Result<(), Rejected> {
        let mode = self.0.lock().unwrap().0;
        match mode {
            Mode::Spawn => _ = thread::spawn(|| job.run()),
            Mode::Hold => self.0.lock().unwrap().1.push_back(job),
            Mode::Refuse(reason) => return Err(Rejected::new(job, reason)),
            Mode::Panic => fail("executor"),
        }
        Ok(())
    }
}
