//! Plays a case on a real pool and timer, until every thread has ended.

use std::mem;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use shiftwork::{
    CancelSource, ManualClock, PoolHandle, PoolStats, RejectReason, Scheduler, ThreadPool,
    ThreadPriority, Timer, TimerStats,
};
use shiftwork_tests::{Progress, eventually, step_limit};

use super::case::{Act, Case, Origin, Way};
use super::gate::Gate;
use super::tasks::{Record, World};
use crate::combinations::probe::WORKER_NAME;
use crate::pool::PATIENCE;

const LATER: Duration = Duration::from_secs(3600);
const NEVER: Duration = Duration::from_secs(1000 * 3600);

pub(super) struct Outcome {
    pub(super) records: Vec<Record>,
    pub(super) lies: Vec<String>,
    /// Whether a report said that a time-out had left work undone.
    pub(super) pool_gave_up: bool,
    pub(super) timer_gave_up: bool,
    pub(super) pool: PoolStats,
    pub(super) timer: TimerStats,
}

/// Whoever ends things, one act after another.
struct Owner<'a> {
    case: &'a Case,
    world: &'a World,
    clock: ManualClock,
    scheduler: Scheduler,
    pool: Option<ThreadPool>,
    timer: Option<Timer>,
    pool_gave_up: bool,
    timer_gave_up: bool,
}

pub(super) fn play(case: &Case, progress: &Progress) -> Result<Outcome> {
    // The pool's clock stands still, so that nothing expires or is shed.
    let mut pool = case.settings.builder(&ManualClock::new()).name(WORKER_NAME);
    if case.is_in_background {
        pool = pool.thread_priority(ThreadPriority::Background);
    }
    let pool = pool.build()?;
    let clock = ManualClock::new();
    let timer = Timer::builder().clock(&clock);
    let timer =
        if case.timer_is_on_pool { timer.executor(pool.handle()) } else { timer }.build()?;
    let (handle, scheduler) = (pool.handle(), timer.scheduler());
    let world = &Arc::new(World {
        nodes: case.nodes.clone(),
        target: case.settings.target(&pool)?,
        gate: Gate::new(case.steps),
        group: CancelSource::new(),
        cancel_has_returned: false.into(),
        handles: Mutex::default(),
        futures: Mutex::default(),
        records: Mutex::new(vec![Record::default(); case.nodes.len()]),
        lies: Mutex::default(),
    });
    let mut owner = Owner {
        case,
        world,
        clock,
        scheduler: scheduler.clone(),
        pool: Some(pool),
        timer: Some(timer),
        pool_gave_up: false,
        timer_gave_up: false,
    };

    let mut threads = Vec::new();
    for &(origin, id) in &case.roots {
        let root = world.root(id);
        match origin {
            Origin::Thread => threads.push(thread::spawn(root)),
            Origin::DueOnce => _ = scheduler.schedule(Duration::ZERO, root)?,
            Origin::DuePeriodic => {
                _ = scheduler.schedule_at_fixed_rate(Duration::ZERO, NEVER, root)?
            }
            Origin::RunNow => {
                ensure!(scheduler.schedule_at_fixed_rate(NEVER, NEVER, root)?.run_now())
            }
            Origin::Later => _ = scheduler.schedule(LATER, root)?,
        }
    }
    progress.begin("before the ending");
    eventually(PATIENCE, || {
        let is_over = threads.iter().all(|it| it.is_finished()) && handle.stats().active == 0;
        ensure!(is_over || world.gate.has_held_somebody(), "it is stuck: {:?}", handle.stats());
        Ok(())
    })?;

    let act_under_way = Mutex::new(None);
    thread::scope(|scope| {
        let ending = scope.spawn(|| {
            for &act in &case.ending {
                progress.begin(format!("in {act:?}"));
                *act_under_way.lock().unwrap() = Some(act);
                owner.act(act);
            }
        });
        let has_begun = eventually(PATIENCE, || {
            let act = *act_under_way.lock().unwrap();
            let waits = act.is_some_and(|act| waits_for_nodes(case, act, &handle, &scheduler));
            ensure!(waits || ending.is_finished(), "it waits, and should not");
            Ok(())
        });
        world.gate.open();
        has_begun
    })?;

    progress.begin("after the ending");
    owner.act(Act::Advance);
    drop((owner.timer.take(), owner.pool.take()));
    threads.into_iter().for_each(|thread| thread.join().expect("no node panics"));
    ensure!(scheduler.await_termination(PATIENCE), "the timer goes on: {:?}", scheduler.stats());
    ensure!(handle.await_termination(PATIENCE), "the pool goes on: {:?}", handle.stats());
    for (id, handle) in take(&world.handles) {
        world.check_result(id, handle.join());
    }
    for (id, mut run) in take(&world.futures) {
        ensure!(world.has_resolved(id, &mut run), "the future of node {id} outlasts its pool");
    }
    Ok(Outcome {
        records: take(&world.records),
        lies: take(&world.lies),
        pool_gave_up: owner.pool_gave_up,
        timer_gave_up: owner.timer_gave_up,
        pool: handle.stats(),
        timer: scheduler.stats(),
    })
}

/// Whether `act` has taken effect, and may now be waiting for a node at the gate.
fn waits_for_nodes(case: &Case, act: Act, pool: &PoolHandle, timer: &Scheduler) -> bool {
    match act {
        Act::Advance => true,
        Act::Pool(Way::Drop | Way::AmpleTimeout) => pool.is_shutdown(),
        Act::Timer(Way::AmpleTimeout) => timer.is_shutdown(),
        // It does not wait for the runs that are owed to a pool.
        Act::Timer(Way::Drop) => {
            let has_own_runs = !case.timer_is_on_pool || pool.is_shutdown();
            timer.is_shutdown() && (has_own_runs || timer.stats().active > 0)
        }
        // The pool's end may have shut the timer down first, which makes this an ordinary drop.
        Act::DropTimerAfterPending => case.timer_is_on_pool && pool.is_shutdown(),
        _ => false,
    }
}

fn take<T>(list: &Mutex<Vec<T>>) -> Vec<T> {
    mem::take(&mut list.lock().unwrap())
}

impl Owner<'_> {
    fn act(&mut self, act: Act) {
        let world = self.world;
        match act {
            Act::CancelGroup => world.group.cancel(),
            Act::CancelHandles => {
                let handles = take(&world.handles);
                for (id, handle) in &handles {
                    world.records()[*id].was_aimed_at = true;
                    _ = handle.cancel();
                }
                world.handles.lock().unwrap().extend(handles);
            }
            Act::DropFutures => {
                for (id, _run) in take(&world.futures) {
                    world.records()[id].was_aimed_at = true;
                }
            }
            Act::Pool(way) => return self.end_pool(way),
            Act::Timer(way) => return self.end_timer(way),
            Act::DropTimerAfterPending => {
                self.scheduler.shutdown_after_pending();
                return self.timer = None;
            }
            Act::Advance => return self.clock.advance(LATER),
        }
        world.cancel_has_returned.store(true, SeqCst);
    }

    fn end_pool(&mut self, way: Way) {
        let (world, pool) = (self.world, self.pool.take().expect("it ends once"));
        let mut has_waited = way == Way::Drop;
        match way {
            Way::Drop => drop(pool),
            Way::Shutdown => self.pool.insert(pool).shutdown(),
            Way::Detach => pool.detach(),
            Way::AmpleTimeout | Way::ZeroTimeout => {
                has_waited = pool.shutdown_timeout(time_limit(way)).is_complete();
                self.pool_gave_up = !has_waited;
            }
        }
        let is_running = |it: &Record| it.is_on_worker && !it.has_finished;
        if let Some(id) = world.records().iter().position(is_running).filter(|_| has_waited) {
            world.lie(format!("the pool has ended by {way:?}, and node {id} still runs"));
        }
        let answer = world.target.pool.try_execute(|| ()).map_err(|refusal| refusal.reason());
        if answer != Err(RejectReason::ShutDown) {
            world.lie(format!("after {way:?}, an outsider's submit gave {answer:?}"));
        }
        let is_by_a_call = !matches!(way, Way::Drop | Way::Detach);
        if is_by_a_call && self.case.timer_is_on_pool && !self.scheduler.is_shutdown() {
            world.lie(format!("the timer still takes tasks after its pool's {way:?}"));
        }
    }

    fn end_timer(&mut self, way: Way) {
        let timer = self.timer.take().expect("it ends once");
        match way {
            Way::Drop => drop(timer),
            Way::Shutdown => self.timer.insert(timer).shutdown(),
            Way::Detach => timer.detach(),
            Way::AmpleTimeout | Way::ZeroTimeout => {
                let is_complete = timer.shutdown_timeout(time_limit(way)).is_complete();
                self.timer_gave_up = !is_complete && way == Way::ZeroTimeout;
                let records = self.world.records();
                let is_owed = |&&(origin, id): &&(Origin, usize)| {
                    !matches!(origin, Origin::Thread | Origin::Later) && !records[id].has_finished
                };
                // What the pool's time-out gave up, the pool's report has told of.
                if let Some(root) = self.case.roots.iter().find(is_owed)
                    && is_complete
                    && !self.pool_gave_up
                {
                    self.world.lie(format!("the timer's report is complete without {root:?}"));
                }
            }
        }
    }
}

fn time_limit(way: Way) -> Duration {
    if way == Way::ZeroTimeout { Duration::ZERO } else { 2 * step_limit() }
}
