//! A process of a daemon, played on a manual clock of its own. Times are seconds from `START`.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};
use std::{io, mem, thread};

use shiftwork::jobs::{
    JobBuilder, JobFailure, JobRow, JobRun, JobStatus, Jobs, JobsBuilder, LoadedRow, Store,
    StoreError, every,
};
use shiftwork::{CancelToken, ManualClock};

use crate::place::Place;

pub(crate) const MINUTE: u64 = 60;
pub(crate) const HOUR: u64 = 3600;
pub(crate) const DAY: u64 = 24 * HOUR;

/// Midnight in UTC, in January 2027.
pub(crate) const START: u64 = 20_833 * DAY;

/// Only a hang takes this long.
pub(crate) const LIMIT: Duration = Duration::from_secs(60);

pub(crate) const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub(crate) fn at(seconds: u64) -> SystemTime {
    UNIX_EPOCH + secs(START + seconds)
}

pub(crate) fn never(_: SystemTime) -> Option<SystemTime> {
    None
}

pub(crate) fn succeed(_: &JobRun) -> io::Result<()> {
    Ok(())
}

#[track_caller]
pub(crate) fn eventually(mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + LIMIT;
    while !holds() {
        assert!(Instant::now() < deadline, "it never came true");
        thread::sleep(Duration::from_millis(2));
    }
}

/// One attempt, as its body saw it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Seen {
    pub(crate) scheduled_for: u64,
    pub(crate) attempt: u32,
    pub(crate) started: u64,
    pub(crate) missed: u64,
}

/// The way from one process to its store.
pub(crate) struct Link {
    store: Box<dyn Store>,
    pub(crate) is_down: AtomicBool,
    /// The next write takes effect, and gives an error.
    pub(crate) loses_answer: AtomicBool,
    pub(crate) calls: AtomicU32,
    pub(crate) writes: AtomicU32,
}

impl Link {
    fn call(&self) -> Result<(), StoreError> {
        self.calls.fetch_add(1, SeqCst);
        if self.is_down.load(SeqCst) {
            Err(StoreError::new("no store", "unplugged"))
        } else {
            Ok(())
        }
    }
}

impl Store for Link {
    /// It hides a server's clock, so that leases follow the manual ones.
    fn load(&self, name: &str) -> Result<LoadedRow, StoreError> {
        self.call()?;
        Ok(LoadedRow { now: None, ..self.store.load(name)? })
    }

    fn save(&self, name: &str, row: &JobRow) -> Result<bool, StoreError> {
        self.call()?;
        let is_saved = self.store.save(name, row)?;
        self.writes.fetch_add(1, SeqCst);
        if self.loses_answer.swap(false, SeqCst) {
            return Err(StoreError::new("no store", "the answer was lost"));
        }
        Ok(is_saved)
    }
}

/// What the bodies of a process share with the test.
#[derive(Default)]
pub(crate) struct Script {
    seen: Mutex<Vec<Seen>>,
    failures: Mutex<Vec<JobFailure>>,
    /// How many of the next attempts fail.
    pub(crate) to_fail: AtomicU32,
    /// The next attempt sends its token, and then takes as long as it is told.
    hold: Mutex<Option<(mpsc::Sender<CancelToken>, mpsc::Receiver<u64>)>>,
}

impl Script {
    pub(crate) fn take_seen(&self) -> Vec<Seen> {
        mem::take(&mut self.seen.lock().unwrap())
    }

    pub(crate) fn take_failures(&self) -> Vec<JobFailure> {
        mem::take(&mut self.failures.lock().unwrap())
    }
}

/// A run in progress, which succeeds once this is dropped.
pub(crate) struct Held {
    pub(crate) token: CancelToken,
    commands: mpsc::Sender<u64>,
}

impl Held {
    /// Moves the clock, without waiting for what that makes due.
    pub(crate) fn take(&self, seconds: u64) {
        self.commands.send(seconds).unwrap();
    }
}

pub(crate) struct Process {
    pub(crate) jobs: Jobs,
    pub(crate) clock: ManualClock,
    pub(crate) link: Arc<Link>,
    pub(crate) script: Arc<Script>,
}

impl Process {
    pub(crate) fn start(place: &Place, time: u64) -> Self {
        Self::with(place, time, |builder| builder)
    }

    /// With the job that most tests have.
    pub(crate) fn hourly(place: &Place, time: u64) -> Self {
        let process = Self::start(place, time);
        process.add(|job| job);
        process
    }

    pub(crate) fn with(
        place: &Place,
        time: u64,
        settings: impl FnOnce(JobsBuilder) -> JobsBuilder,
    ) -> Self {
        let (clock, script) = (ManualClock::new(), Arc::<Script>::default());
        clock.set_wall_time(at(time));
        let link = Arc::new(Link {
            store: place.open().unwrap(),
            is_down: false.into(),
            loses_answer: false.into(),
            calls: 0.into(),
            writes: 0.into(),
        });
        let hook = Arc::clone(&script);
        let builder = Jobs::builder().store(Arc::clone(&link)).clock(&clock);
        let builder = builder.on_failure(move |it| hook.failures.lock().unwrap().push(it.clone()));
        Self { jobs: settings(builder).build().unwrap(), clock, link, script }
    }

    /// Starts "job", on the hour. It does not wait for a run that is due.
    pub(crate) fn add(&self, options: impl FnOnce(JobBuilder<'_>) -> JobBuilder<'_>) {
        options(self.jobs.job("job", every(secs(HOUR)))).start(self.body()).unwrap();
    }

    pub(crate) fn body(&self) -> impl FnMut(&JobRun) -> io::Result<()> + Send + use<> {
        let (script, clock) = (Arc::clone(&self.script), self.clock.clone());
        let offset = |time: SystemTime| time.duration_since(at(0)).unwrap().as_secs();
        move |run| {
            script.seen.lock().unwrap().push(Seen {
                scheduled_for: offset(run.scheduled_for()),
                attempt: run.attempt(),
                started: offset(clock.wall_time()),
                missed: run.missed(),
            });
            let hold = script.hold.lock().unwrap().take();
            if let Some((token, commands)) = hold {
                token.send(CancelToken::current()).unwrap();
                commands.iter().for_each(|seconds| clock.advance(secs(seconds)));
            }
            match script.to_fail.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1)) {
                Ok(_) => Err(io::Error::other("disk full")),
                Err(_) => Ok(()),
            }
        }
    }

    /// Advances the clock, and returns the attempts since the last call.
    pub(crate) fn pass(&self, seconds: u64) -> Vec<Seen> {
        self.clock.advance(secs(seconds));
        self.script.take_seen()
    }

    /// Like `pass`, with only the times that the attempts were for.
    pub(crate) fn times(&self, seconds: u64) -> Vec<u64> {
        Vec::from_iter(self.pass(seconds).iter().map(|it| it.scheduled_for))
    }

    /// Sets the wall clock, which is noticed within the next minute.
    pub(crate) fn jump_to(&self, time: u64) {
        self.clock.advance(Duration::ZERO);
        self.clock.set_wall_time(at(time));
    }

    /// Advances the clock, and calls `meanwhile` during the first run.
    pub(crate) fn during_run(&self, seconds: u64, meanwhile: impl FnOnce(&Held)) {
        let ((sender, tokens), (commands, receiver)) = (mpsc::channel(), mpsc::channel());
        *self.script.hold.lock().unwrap() = Some((sender, receiver));
        thread::scope(|scope| {
            scope.spawn(|| self.clock.advance(secs(seconds)));
            meanwhile(&Held { token: tokens.recv_timeout(LIMIT).unwrap(), commands });
        });
    }

    pub(crate) fn fail_next(&self, attempts: u32) {
        self.script.to_fail.store(attempts, SeqCst);
    }

    pub(crate) fn status(&self) -> JobStatus {
        self.jobs.status("job").unwrap()
    }

    /// What the hook was told since the last call.
    pub(crate) fn errors(&self) -> Vec<String> {
        Vec::from_iter(self.script.take_failures().into_iter().map(|it| it.error))
    }
}
