//! Long backlogs in two lanes, where tasks that nothing can single out lie between those that leave early.

use std::sync::{Arc, Mutex, RwLock};
use std::time::Duration;

use anyhow::{Result, ensure};
use fastrand::Rng;
use shiftwork::{CancelSource, Job, ManualClock, PoolStats, TaskHandle};
use shiftwork_tests::{Policy, Progress, pick};

use super::settings::{Options, Settings, TICK};

const KEYS: usize = 2;
const TASKS: usize = 200;

/// How long the gate stays shut.
const WAIT: Duration = TICK.saturating_mul(3);

struct Accepted {
    id: usize,
    options: Options,
    handle: Option<TaskHandle<()>>,
    is_cancelled: bool,
}

fn with_long_lanes(settings: Settings, rng: &mut Rng) -> Settings {
    // Any of three settings gives every task a node of its own.
    let may_single_out = rng.u8(..4) == 0;
    Settings {
        priorities: settings.priorities && may_single_out,
        start_within: settings.start_within.filter(|_| may_single_out),
        shedding: settings.shedding && may_single_out,
        has_lanes: true,
        custom_queue: false,
        capacity: settings.capacity.map(|it| 40 * (it + 1)),
        max_queued: settings.max_queued.saturating_add(30),
        // The submitter may neither wait nor run a task while the gate is shut.
        policy: pick(rng, [Policy::Abort, Policy::DiscardOldest]),
        ..settings
    }
}

pub(super) fn run(settings: Settings, mut rng: Rng, progress: &Progress) -> Result<()> {
    progress.begin("while the backlog grows");
    let settings = with_long_lanes(settings, &mut rng);
    let (clock, source) = (ManualClock::new(), CancelSource::new());
    let pool = settings.builder(&clock).build()?;
    let target = settings.target(&pool)?;
    let (gate, starts) = (Arc::new(RwLock::new(())), Arc::new(Mutex::new(Vec::new())));
    let (shut, mut tasks) = (gate.write().unwrap(), Vec::new());
    for id in 0..TASKS {
        let (any, is_bare) = (settings.options(&mut rng, KEYS), rng.u8(..4) > 0);
        let options = if is_bare { Options::default() } else { any };
        let options = Options { lane: any.lane, priority: 0, ..options };
        let (task, gate, starts) =
            (target.task(options, &source.token()), Arc::clone(&gate), Arc::clone(&starts));
        // With more than three words of captures, it would get a node of its own.
        let run = move || {
            starts.lock().unwrap().push(id);
            drop(gate.read());
        };
        let answer = if is_bare {
            task.execute(run).map(|()| None).ok()
        } else {
            task.submit(run).map(Some).ok()
        };
        tasks.extend(answer.map(|handle| Accepted { id, options, handle, is_cancelled: false }));
    }

    progress.begin("while tasks leave");
    for task in tasks.iter_mut().filter(|_| rng.bool()) {
        task.is_cancelled = task.handle.as_ref().is_some_and(TaskHandle::cancel);
    }
    source.cancel();
    clock.advance(WAIT);

    progress.begin("while the pool ends");
    let mut returned = Vec::new();
    match rng.u8(..3) {
        0 => returned = pool.shutdown_now(),
        1 => pool.shutdown(),
        _ => {}
    }
    drop(shut);
    drop(pool);
    returned.into_iter().for_each(Job::run);

    ensure!(Arc::strong_count(&starts) == 1, "a closure outlives the pool");
    let starts = starts.lock().unwrap();
    judge(settings, &tasks, &starts, &target.pool.stats())
}

fn judge(
    settings: Settings,
    tasks: &[Accepted],
    starts: &[usize],
    stats: &PoolStats,
) -> Result<()> {
    let runs = |task: &Accepted| starts.iter().filter(|&&id| id == task.id).count();
    let count = |fits: &dyn Fn(&Accepted) -> bool| tasks.iter().filter(|&it| fits(it)).count();
    ensure!(count(&|it| runs(it) > usize::from(!it.is_cancelled)) == 0, "a task ran too often");

    let is_overdue = |Accepted { options, .. }: &Accepted| {
        options.start_within.or(settings.start_within).is_some_and(|limit| limit < WAIT)
    };
    let must_leave = |it: &Accepted| it.is_cancelled || it.options.has_token || is_overdue(it);
    // Each worker may have started one before it came to the gate.
    ensure!(count(&|it| must_leave(it) && runs(it) > 0) <= settings.max, "a stale task ran");

    let lost = count(&|it| !must_leave(it) && runs(it) == 0) as u64;
    ensure!(lost <= stats.evicted + stats.shed, "{lost} tasks are lost: {stats:?}");
    let unrun = count(&|it| runs(it) == 0) as u64;
    let dropped = stats.evicted + stats.shed + stats.cancelled + stats.expired;
    ensure!(unrun == dropped, "{unrun} tasks did not run: {stats:?}");

    for lane in (0..KEYS).map(Some).filter(|_| settings.max_running == 1) {
        let is_in_lane = |&&id: &&usize| count(&|it| (it.id, it.options.lane) == (id, lane)) > 0;
        ensure!(starts.iter().filter(is_in_lane).is_sorted(), "lane {lane:?} is out of order");
    }
    Ok(())
}
