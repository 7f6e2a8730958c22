//! Takes random steps on a real pool, and lets it come to rest after each.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};
use fastrand::Rng;
use shiftwork::{
    CancelSource, DropReason, Executor, Job, ManualClock, PoolHandle, Rejected, TaskHandle, Timer,
};
use shiftwork_tests::{Policy, Progress, Wakes, eventually, pick};

use super::probe::{Order, Probe, Seen, WORKER_NAME};
use super::promises::{Moment, State, Submitter, Task};
use super::settings::{CAPACITIES, KEEP_ALIVE, Options, Settings, TICK, Target};
use crate::pool::PATIENCE;

const KEYS: usize = 3;

#[derive(Clone, Copy, Debug)]
enum Step {
    Submit(Submitter, Options),
    Finish(usize),
    /// A running task waits for work of its own, which passes the queue.
    Join(usize),
    Map(usize),
    BatchedMap(usize),
    Cancel(usize),
    SetToken,
    Advance(Duration),
    Resize(usize, usize),
    SetCapacity(Option<usize>),
}

type Admitted = Result<TaskHandle<()>, Rejected<()>>;

/// How the driver learns that a task has been accepted, and how it ended.
enum Receipt {
    Future(Pin<Box<dyn Future<Output = Admitted>>>),
    Handle(TaskHandle<()>),
    TimerInLine,
    None,
}

/// What the driver holds of one task.
struct Leash {
    seen: Arc<Seen>,
    orders: Option<Sender<Order>>,
    receipt: Receipt,
    wakes: Arc<Wakes>,
}

struct Driver {
    target: Target,
    clock: ManualClock,
    /// On a manual clock, time would wait for its runs.
    timer: Timer,
    offers: Receiver<Option<Arc<Wakes>>>,
    source: CancelSource,
    leashes: Vec<Leash>,
    moment: Moment,
    steps: usize,
}

/// The pool as the timer's executor. It tells of each offer, with its wakes if it is in the line.
struct Announced(PoolHandle, Sender<Option<Arc<Wakes>>>);

impl Executor for Announced {
    fn offer(&self, _: Job) -> Result<(), Rejected> {
        unreachable!("a timer waits its turn")
    }

    fn offer_in_turn(&self, job: Job, left_line: &Waker) -> Poll<Result<(), Rejected>> {
        let wakes = Wakes::passed_on_to(left_line);
        let answer = self.0.offer_in_turn(job, &Arc::clone(&wakes).into());
        _ = self.1.send(answer.is_pending().then_some(wakes));
        answer
    }
}

pub(super) fn run(settings: Settings, mut rng: Rng, progress: &Progress) -> Result<()> {
    let (clock, (announce, offers)) = (ManualClock::new(), mpsc::channel());
    let pool = settings.builder(&clock).name(WORKER_NAME).build()?;
    let (now, stats) = (Duration::ZERO, pool.stats());
    let mut driver = Driver {
        target: settings.target(&pool)?,
        clock,
        timer: Timer::builder().executor(Announced(pool.handle(), announce)).build()?,
        offers,
        source: CancelSource::new(),
        leashes: Vec::new(),
        moment: Moment { settings, now, quiet_since: now, stats, tasks: Vec::new() },
        steps: 0,
    };
    let mut story = String::from("after these steps:\n");
    let mut take = |driver: &mut Driver, step| {
        story += &format!("  {} {step:?}\n", driver.leashes.len());
        progress.begin(&story);
        let before = driver.moment.clone();
        driver.take(step)?;
        driver.come_to_rest(&before)?;
        driver.moment.check(&before).with_context(|| driver.describe())
    };
    let mut steps = || {
        for _ in 0..80 {
            driver.choose(&mut rng).into_iter().try_for_each(|step| take(&mut driver, step))?;
        }
        while let Some(id) = driver.moment.tasks.iter().position(Task::is_running) {
            take(&mut driver, Step::Finish(id))?;
        }
        take(&mut driver, Step::Advance(KEEP_ALIVE))
    };
    let result = steps();
    // The timer waits for its runs as it goes.
    driver.leashes.clear();
    result
}

impl Driver {
    fn choose(&self, rng: &mut Rng) -> Option<Step> {
        let Moment { settings, tasks, .. } = &self.moment;
        let any = |rng: &mut Rng, fits: fn(&Task) -> bool| {
            rng.choice(Vec::from_iter((0..tasks.len()).filter(|&id| fits(&tasks[id]))))
        };
        let timer_waits = self.leashes.iter().any(|it| matches!(it.receipt, Receipt::TimerInLine));
        // The timer offers an evicted run again at a moment of its own. `scale` has that.
        let timer_is_free = !timer_waits && settings.policy != Policy::DiscardOldest;
        Some(match rng.u8(..100) {
            0..22 if settings.policy != Policy::BlockForever => {
                Step::Submit(Submitter::Thread, settings.options(rng, KEYS))
            }
            0..44 => Step::Submit(Submitter::Future, settings.options(rng, KEYS)),
            44..50 if timer_is_free => Step::Submit(Submitter::Timer, Options::default()),
            44..72 => Step::Finish(any(rng, Task::is_running)?),
            72..75 => Step::Join(any(rng, Task::is_running)?),
            75..77 => Step::Map(any(rng, Task::is_running)?),
            77 => Step::BatchedMap(any(rng, Task::is_running)?),
            78..83 => Step::Cancel(any(rng, |task| {
                task.submitter != Submitter::Timer
                    && (task.is_running() || matches!(task.state, State::Queued | State::Waiting))
            })?),
            83..85 => Step::SetToken,
            85..95 => Step::Advance(rng.u32(1..=4) * TICK),
            95..98 if !settings.custom_queue => Step::SetCapacity(pick(rng, CAPACITIES)),
            _ => {
                let max = rng.usize(1..=3);
                Step::Resize(rng.usize(..=max), max)
            }
        })
    }

    fn take(&mut self, step: Step) -> Result<()> {
        let pool = self.target.pool.clone();
        self.steps += 1;
        for task in &mut self.moment.tasks {
            if matches!(task.state, State::Waiting | State::Queued) {
                task.unstarted_at = self.moment.now;
            }
        }
        match step {
            Step::Submit(submitter, options) => self.submit(submitter, options)?,
            Step::Finish(id) => {
                self.leashes[id].orders = None;
                self.moment.tasks[id].state = State::Ran;
            }
            Step::Join(id) => {
                self.on_worker(id, move || _ = pool.submit(|| ()).map(|it| it.join()))?
            }
            Step::Map(id) => self.on_worker(id, move || _ = pool.map(0..5, drop).count())?,
            Step::BatchedMap(id) => {
                self.on_worker(id, move || _ = pool.map(0..50, drop).batched().count())?
            }
            Step::Cancel(id) => {
                self.moment.tasks[id].was_cancelled = true;
                match &self.leashes[id].receipt {
                    Receipt::Handle(handle) => _ = handle.cancel(),
                    _ => self.leashes[id].receipt = Receipt::None,
                }
            }
            Step::SetToken => {
                self.moment
                    .tasks
                    .iter_mut()
                    .for_each(|it| it.was_cancelled |= it.options.has_token);
                std::mem::replace(&mut self.source, CancelSource::new()).cancel();
            }
            Step::Advance(time) => {
                self.clock.advance(time);
                return Ok(());
            }
            Step::Resize(core, max) => {
                (self.moment.settings.core, self.moment.settings.max) = (core, max);
                pool.resize(core, max)?;
            }
            Step::SetCapacity(capacity) => {
                self.moment.settings.capacity = capacity;
                pool.set_queue_capacity(capacity.unwrap_or(usize::MAX))?;
            }
        }
        self.moment.quiet_since = self.moment.now;
        Ok(())
    }

    fn on_worker(&self, id: usize, order: impl FnOnce() + Send + 'static) -> Result<()> {
        let ((done, is_done), orders) = (mpsc::channel(), self.leashes[id].orders.as_ref());
        _ = orders.context("it has ended")?.send(Box::new(move || (order(), done.send(())).0));
        Ok(is_done.recv()?)
    }

    fn submit(&mut self, submitter: Submitter, options: Options) -> Result<()> {
        let ((probe, seen, orders), mut state) = (Probe::new(&self.clock), State::Waiting);
        let (task, run) = (self.target.task(options, &self.source.token()), || probe.run());
        let mut wakes = Wakes::passed_on_to(Waker::noop());
        let receipt = match submitter {
            Submitter::Thread => task.submit(run).map(Receipt::Handle).unwrap_or_else(|_| {
                state = State::Refused;
                Receipt::None
            }),
            Submitter::Future => {
                let mut future = Box::pin(task.submit_async(run));
                match future.as_mut().poll(&mut Context::from_waker(&Arc::clone(&wakes).into())) {
                    Poll::Ready(Err(_)) if options.aborts => {
                        state = State::Refused;
                        Receipt::None
                    }
                    Poll::Ready(handle) => Receipt::Handle(handle?),
                    Poll::Pending => Receipt::Future(future),
                }
            }
            Submitter::Timer => {
                self.timer.schedule(Duration::ZERO, run)?;
                self.offers.recv()?.map_or(Receipt::None, |its_own| {
                    wakes = its_own;
                    Receipt::TimerInLine
                })
            }
        };
        self.leashes.push(Leash { seen, orders: Some(orders), receipt, wakes });
        let (came_at, accepted_in, was_cancelled) = (self.moment.now, None, false);
        let task = Task {
            submitter,
            options,
            came_at,
            unstarted_at: came_at,
            state,
            accepted_in,
            was_cancelled,
            wakes: 0,
        };
        self.moment.tasks.push(task);
        Ok(())
    }

    /// Waits until every worker is asleep or inside a probe, and notes where each task is.
    fn come_to_rest(&mut self, before: &Moment) -> Result<()> {
        eventually(PATIENCE, || {
            let is_running = |it: &&Leash| it.orders.is_some() && it.seen.start.get().is_some();
            let running = self.leashes.iter().filter(is_running).count();
            for _ in 0..2 {
                self.moment.stats = self.target.pool.stats();
                ensure!(self.moment.stats.active == running, "{running} run\n{}", self.describe());
                self.clock.advance(Duration::ZERO);
            }
            Ok(())
        })?;
        (self.moment.now, self.moment.stats) = (self.clock.elapsed(), self.target.pool.stats());
        if self.moment.stats.shed > before.stats.shed {
            // A worker that an adaptive pool added has found nothing else to do.
            self.moment.quiet_since = self.moment.now;
        }
        for (id, (task, leash)) in self.moment.tasks.iter_mut().zip(&mut self.leashes).enumerate() {
            task.wakes = leash.wakes.count();
            if task.is_running() || matches!(task.state, State::Waiting | State::Queued) {
                task.state = leash.look(task.was_cancelled)?;
            }
            if task.state != State::Waiting {
                task.accepted_in.get_or_insert((self.steps, id >= before.tasks.len()));
            }
        }
        for (lanes, key) in
            self.target.lanes.iter().flat_map(|it| (0..KEYS).map(move |key| (it, key)))
        {
            let counts = (lanes.queued(&key), lanes.running(&key));
            ensure!(counts == self.moment.counts(Some(key)), "lane {key} counts {counts:?}");
        }
        Ok(())
    }

    fn describe(&self) -> String {
        let states = self.moment.tasks.iter().map(|task| task.state).enumerate();
        format!("{:?}\n{:?}", Vec::from_iter(states), self.moment.stats)
    }
}

impl Leash {
    /// A future is polled only once it has been woken, so a lost wake-up shows as a waiter.
    fn look(&mut self, was_cancelled: bool) -> Result<State> {
        match &mut self.receipt {
            Receipt::Future(_) | Receipt::TimerInLine if self.wakes.count() == 0 => {
                return Ok(State::Waiting);
            }
            Receipt::Future(future) => {
                let answer = future.as_mut().poll(&mut Context::from_waker(Waker::noop()));
                let Poll::Ready(handle) = answer else { bail!("a future was woken in vain") };
                self.receipt = Receipt::Handle(handle?);
            }
            Receipt::TimerInLine => self.receipt = Receipt::None,
            Receipt::Handle(_) | Receipt::None => {}
        }
        Ok(match (self.seen.start.get(), self.seen.end.get()) {
            (Some((since, token)), _) => {
                State::Running { since: *since, is_cancelled: token.is_cancelled() }
            }
            (None, None) => State::Queued,
            (None, Some(_)) if self.seen.ran_on_caller.get().is_some() => State::RanOnCaller,
            (None, Some(&at)) => {
                let reason = match std::mem::replace(&mut self.receipt, Receipt::None) {
                    Receipt::Handle(handle) => handle.join().err().and_then(|it| it.drop_reason()),
                    _ if was_cancelled => Some(DropReason::Cancelled),
                    _ => Some(DropReason::Evicted),
                };
                State::Dropped { reason: reason.context("it never ran, and has a result")?, at }
            }
        })
    }
}
