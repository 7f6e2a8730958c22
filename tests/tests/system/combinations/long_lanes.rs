//! Long backlogs in two lanes, where tasks that nothing can single out lie between those that leave early.

use std::sync::{Arc, Mutex, RwLock};

use anyhow::{Result, ensure};
use fastrand::Rng;
use shiftwork::{CancelSource, ManualClock, TaskHandle};
use shiftwork_tests::{Policy, Progress, pick};

use super::settings::{Options, Settings, TICK};

const KEYS: usize = 2;
const TASKS: usize = 200;

/// What the submitter knows of a task that was accepted.
struct Accepted {
    id: usize,
    lane: Option<usize>,
    may_leave_early: bool,
    handle: Option<TaskHandle<()>>,
}

pub(super) fn run(settings: Settings, mut rng: Rng, progress: &Progress) -> Result<()> {
    let settings = Settings {
        has_lanes: true,
        custom_queue: false,
        capacity: settings.capacity.map(|it| 40 * it),
        max_queued: settings.max_queued.saturating_mul(20),
        // The submitter may neither wait nor run a task while the gate is shut.
        policy: pick(&mut rng, [Policy::Abort, Policy::DiscardOldest]),
        ..settings
    };
    progress.begin("while the backlog grows");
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
        let run = move || {
            starts.lock().unwrap().push(id);
            drop(gate.read());
        };
        let answer = if is_bare {
            task.execute(run).map(|()| None).ok()
        } else {
            task.submit(run).map(Some).ok()
        };
        let may_leave_early = options.has_token
            || options.start_within.or(settings.start_within).is_some()
            || settings.shedding;
        tasks.extend(answer.map(|handle| Accepted { id, lane: any.lane, may_leave_early, handle }));
    }

    progress.begin("while tasks leave");
    for task in tasks.iter_mut().filter(|_| rng.bool()) {
        task.may_leave_early |= task.handle.as_ref().is_some_and(TaskHandle::cancel);
    }
    source.cancel();
    clock.advance(3 * TICK);

    progress.begin("while the pool ends");
    let returned = match rng.u8(..3) {
        0 => pool.shutdown_now().len(),
        1 => (pool.shutdown(), 0).1,
        _ => 0,
    };
    drop(shut);
    drop(pool);

    ensure!(Arc::strong_count(&starts) == 1, "a closure outlives the pool");
    let (starts, stats) = (starts.lock().unwrap(), target.pool.stats());
    let runs = |task: &Accepted| starts.iter().filter(|&&id| id == task.id).count();
    ensure!(tasks.iter().all(|task| runs(task) <= 1), "a task ran twice");
    let (given_up, unrun) = (stats.evicted + returned as u64, (tasks.len() - starts.len()) as u64);
    let lost = tasks.iter().filter(|&task| !task.may_leave_early && runs(task) == 0).count();
    ensure!(lost as u64 <= given_up, "{lost} tasks are lost: {stats:?}");
    let counted = given_up + stats.cancelled + stats.expired + stats.shed;
    ensure!(unrun == counted, "{unrun} tasks did not run: {stats:?}");
    for key in (0..KEYS).filter(|_| settings.max_running == 1) {
        let is_in_lane = |&&id: &&usize| tasks.iter().any(|it| (it.id, it.lane) == (id, Some(key)));
        ensure!(starts.iter().filter(is_in_lane).is_sorted(), "lane {key} is out of order");
    }
    Ok(())
}
