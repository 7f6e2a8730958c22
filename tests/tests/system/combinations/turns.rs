//! Unequal clients keep a pool overloaded, and none may wait much longer than a round of all.
//!
//! Time is a manual clock's: a task holds its worker until the clock has reached its end.

use std::collections::{BTreeMap, HashMap};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{self, Receiver, Sender};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use fastrand::Rng;
use shiftwork::{CancelSource, Executor, Job, ManualClock, PoolHandle, Rejected, TaskError, Timer};
use shiftwork_tests::{Progress, eventually, pick};

use super::settings::{Options, Settings, Target};
use crate::pool::PATIENCE;

const THREADS: usize = 3;
const SHORT: Duration = Duration::from_millis(5);
const LONG: Duration = SHORT.saturating_mul(1000);
const ENDLESS: Duration = Duration::from_secs(1 << 30);
/// The timer wants a twentieth of one worker.
const TIMER_PERIOD: Duration = SHORT.saturating_mul(20);
/// What a lane's past may add to its wait.
const LONGEST_DEBT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Plain,
    OneLane,
    LaneForEachTask,
    /// One run of the timer, which has no next.
    Timer,
}

#[derive(Debug)]
struct Client {
    kind: Kind,
    /// The length of its next task. Those after the first are short.
    length: Duration,
    running: usize,
    /// When it came, or its last task ended. `None` once it wants nothing more.
    unserved_since: Option<Duration>,
}

/// A task on a worker, which goes on when this is dropped.
struct Started {
    client: usize,
    task: usize,
    _release: Sender<()>,
}

type Run = Pin<Box<dyn Future<Output = Result<(), TaskError>>>>;

struct Simulation {
    target: Target,
    clock: ManualClock,
    clients: Vec<Client>,
    tasks_made: usize,
    /// Dropping one would cancel its task.
    futures: HashMap<usize, Run>,
    /// By the time of their end.
    running: BTreeMap<(Duration, usize), Started>,
    starts: (Sender<Started>, Receiver<Started>),
}

struct Counted(PoolHandle, Arc<AtomicUsize>);

impl Executor for Counted {
    fn offer(&self, _: Job) -> Result<(), Rejected> {
        unreachable!("a timer waits its turn")
    }

    fn offer_in_turn(&self, job: Job, left_line: &Waker) -> Poll<Result<(), Rejected>> {
        let answer = self.0.offer_in_turn(job, left_line);
        self.1.fetch_add(1, SeqCst);
        answer
    }
}

pub(super) fn run(settings: Settings, mut rng: Rng, progress: &Progress) -> Result<()> {
    let settings = Settings {
        core: THREADS,
        max: THREADS,
        has_lanes: true,
        custom_queue: false,
        start_within: None,
        shedding: false,
        ..settings
    };
    let (clock, offers) = (ManualClock::new(), Arc::<AtomicUsize>::default());
    let pool = settings.builder(&clock).build()?;
    // On the manual clock, time would wait for its runs.
    let timer = Timer::builder().executor(Counted(pool.handle(), Arc::clone(&offers))).build()?;
    let mut simulation = Simulation {
        target: settings.target(&pool)?,
        clock,
        clients: Vec::new(),
        tasks_made: 0,
        futures: HashMap::new(),
        running: BTreeMap::new(),
        starts: mpsc::channel(),
    };

    // One worker is always left for the short tasks.
    let hogs = [(); THREADS - 1]
        .map(|()| (pick(&mut rng, [Kind::Plain, Kind::OneLane]), pick(&mut rng, [LONG, ENDLESS])));
    let crowds = [Kind::Plain, Kind::OneLane, Kind::LaneForEachTask]
        .map(|kind| (kind, pick(&mut rng, [1, 8, 40, 150])));
    let cast = format!("beside {hogs:?}, with {crowds:?}");
    let mut clients =
        Vec::from_iter(crowds.iter().flat_map(|&(kind, size)| vec![(kind, SHORT); size]));
    rng.shuffle(&mut clients);
    for (kind, length) in hogs.into_iter().chain(clients) {
        let client = simulation.add_client(kind, length);
        simulation.submit(client);
        simulation.come_to_rest()?;
        // With a second task, a lane is never empty, and so keeps its past.
        if rng.bool() || length > SHORT {
            simulation.submit(client);
        }
    }

    let round = SHORT * u32::try_from(simulation.tasks_made)?;
    let longest_wait = 3 * round + LONGEST_DEBT;
    let mut timer_runs = 0;
    while simulation.clock.elapsed() < LONG + longest_wait + round {
        progress.begin(format!("{cast}, at {:?}", simulation.clock.elapsed()));
        if simulation.clock.elapsed() >= TIMER_PERIOD * timer_runs {
            let client = simulation.add_client(Kind::Timer, SHORT);
            _ = timer.schedule(Duration::ZERO, simulation.task(client))?;
            timer_runs += 1;
            // A timer may hold runs back while others wait for room. If its thread is merely
            // slow, this keeps the manual clock from running away from it.
            _ = eventually(Duration::from_millis(20), || {
                ensure!(offers.load(SeqCst) >= timer_runs as usize);
                Ok(())
            });
        }
        simulation.come_to_rest()?;
        simulation.end_next_task()?;
        simulation.nobody_has_waited(longest_wait)?;
    }
    Ok(())
}

impl Simulation {
    fn add_client(&mut self, kind: Kind, length: Duration) -> usize {
        let unserved_since = Some(self.clock.elapsed());
        self.clients.push(Client { kind, length, running: 0, unserved_since });
        self.clients.len() - 1
    }

    fn task(&mut self, client: usize) -> impl FnOnce() + Send + use<> {
        self.tasks_made += 1;
        let (task, starts) = (self.tasks_made, self.starts.0.clone());
        move || {
            let (_release, released) = mpsc::channel();
            _ = starts.send(Started { client, task, _release });
            _ = released.recv();
        }
    }

    fn submit(&mut self, client: usize) {
        let task = self.task(client);
        let lane = match self.clients[client].kind {
            Kind::OneLane => Some(2 * client),
            Kind::LaneForEachTask => Some(2 * self.tasks_made + 1),
            Kind::Plain | Kind::Timer => None,
        };
        let options = Options { lane, ..Options::default() };
        let mut run: Run =
            Box::pin(self.target.task(options, &CancelSource::new().token()).run(task));
        let answer = run.as_mut().poll(&mut Context::from_waker(Waker::noop()));
        assert!(answer.is_pending(), "a task that was never released gave {answer:?}");
        self.futures.insert(self.tasks_made, run);
    }

    /// Waits until every task that has a worker has said so.
    fn come_to_rest(&mut self) -> Result<()> {
        eventually(PATIENCE, || {
            while self.target.pool.stats().active != self.running.len() {
                let started = self.starts.1.recv_timeout(Duration::from_micros(200))?;
                let client = &mut self.clients[started.client];
                let end = self.clock.elapsed() + std::mem::replace(&mut client.length, SHORT);
                client.running += 1;
                self.running.insert((end, started.task), started);
            }
            Ok(())
        })
    }

    fn end_next_task(&mut self) -> Result<()> {
        let ((end, _), started) = self.running.pop_first().context("no task runs")?;
        ensure!(
            end - self.clock.elapsed() <= SHORT,
            "a worker idles: {:?}",
            self.target.pool.stats()
        );
        self.clock.advance(end - self.clock.elapsed());
        let Started { client: id, task, .. } = started;
        drop(started);
        self.futures.remove(&task);
        let client = &mut self.clients[id];
        client.running -= 1;
        client.unserved_since = (client.kind != Kind::Timer).then_some(end);
        if client.kind != Kind::Timer {
            self.come_to_rest()?;
            self.submit(id);
        }
        Ok(())
    }

    fn nobody_has_waited(&self, limit: Duration) -> Result<()> {
        let now = self.clock.elapsed();
        for (id, client) in self.clients.iter().enumerate().filter(|(_, it)| it.running == 0) {
            let is_in_time = client.unserved_since.is_none_or(|since| now - since <= limit);
            ensure!(is_in_time, "client {id} has waited more than {limit:?}: {client:?}");
        }
        Ok(())
    }
}
