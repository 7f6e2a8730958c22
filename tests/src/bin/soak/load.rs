//! What the submitters do, and what their tasks do.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Poll, Waker};
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use shiftwork::rejection::{Block, CallerRuns, DiscardOldest};
use shiftwork::{
    CancelSource, DropReason, RejectReason, Rejected, ScheduledTask, TaskBuilder, TaskError,
    TaskHandle, TimerHandle,
};
use shiftwork_tests::pick;

use crate::ledger::{Count, End, Seen, Token};
use crate::site::{CAPACITIES, KEYS, Site, random_size};

const HOUR: Duration = Duration::from_secs(3600);

/// How many handles of one kind a submitter keeps before it deals with one.
const HELD: usize = 48;

type Run = Pin<Box<dyn Future<Output = Result<usize, TaskError>> + Send>>;

/// Makes `tasks` tasks and timers. With `ends_early`, a shutdown races the last of them.
pub(crate) fn round(site: &Arc<Site>, rng: &mut Rng, tasks: usize, ends_early: bool) {
    site.ledger.open_round(tasks);
    resize(site, rng);
    let shutdown_at = if ends_early { rng.usize(..=tasks / 10) + 1 } else { 0 };
    thread::scope(|scope| {
        for number in 0..rng.usize(1..=4) {
            let submitter = Submitter::new(site, rng.fork());
            scope.spawn(move || submitter.work(if number == 0 { shutdown_at } else { 0 }));
        }
    });
}

fn resize(site: &Site, rng: &mut Rng) {
    let (core, max) = random_size(rng);
    site.pool.resize(core, max).expect("the size is valid");
    if !site.settings.custom_queue && rng.u8(..4) == 0 {
        let capacity = pick(rng, CAPACITIES).unwrap_or(usize::MAX);
        site.pool.set_queue_capacity(capacity).expect("the queue is the pool's own");
    }
}

struct Submitter<'a> {
    site: &'a Arc<Site>,
    rng: Rng,
    tasks: Vec<(usize, TaskHandle<usize>)>,
    runs: Vec<(usize, Run)>,
    source: CancelSource,
    timers: Vec<TimerHandle>,
    scheduled_tasks: Vec<(usize, ScheduledTask<usize>)>,
}

impl<'a> Submitter<'a> {
    fn new(site: &'a Arc<Site>, rng: Rng) -> Self {
        Self {
            site,
            rng,
            tasks: Vec::new(),
            runs: Vec::new(),
            source: CancelSource::new(),
            timers: Vec::new(),
            scheduled_tasks: Vec::new(),
        }
    }

    /// Unless `shutdown_at` is zero, it shuts down when that many tasks are left to make.
    fn work(mut self, shutdown_at: usize) {
        self.act_until(shutdown_at);
        if shutdown_at > 0 {
            self.shut_down();
            self.act_until(0);
        }
        self.release(0);
    }

    fn act_until(&mut self, tasks_left: usize) {
        while self.site.ledger.left_to_issue() > tasks_left {
            match self.rng.u16(..1000) {
                0..600 => self.submit(),
                600..780 => self.submit_with_options(),
                780..790 => std::mem::replace(&mut self.source, CancelSource::new()).cancel(),
                790..985 => self.schedule(),
                985..995 => scope(self.site, &mut self.rng),
                995..997 => resize(self.site, &mut self.rng),
                997 => self.site.pool.set_core_timeout(self.rng.bool()),
                998 => _ = self.site.pool.prestart(),
                _ => _ = self.site.pool.wait_idle_timeout(Duration::from_micros(200)),
            }
            self.release(HELD);
        }
    }

    fn submit(&mut self) {
        let (site, rng) = (self.site, &mut self.rng);
        let (pool, seen) = (&site.pool, &site.tallies.pool);
        let Some(token) = Token::issue(site, &seen.made) else { return };
        let id = token.id;
        let handle = match rng.u8(..18) {
            0..9 => accepted(seen, pool.execute(|| _ = pool_task(token))).and(None),
            9 => accepted(seen, pool.try_execute(|| _ = pool_task(token))).and(None),
            10 => accepted(seen, pool.execute_with(token, |token| _ = pool_task(token))).and(None),
            11 => {
                pool.execute_or_else(token, |token| _ = pool_task(token), fall_back);
                None
            }
            12..16 => accepted(seen, pool.submit(|| pool_task(token))),
            16 => accepted(seen, pool.try_submit(|| pool_task(token))),
            _ => accepted(seen, pool.submit_with(token, pool_task)),
        };
        self.tasks.extend(handle.map(|handle| (id, handle)));
    }

    fn submit_with_options(&mut self) {
        let Self { site, rng, source, .. } = self;
        let (tallies, seen) = (&site.tallies, &site.tallies.pool);
        let Some(token) = Token::issue(site, &seen.made) else { return };
        let lane =
            site.lanes.as_ref().filter(|_| rng.u8(..4) > 0).map(|it| (it, rng.usize(..KEYS)));
        let options = lane.map_or_else(|| site.pool.task(), |(lanes, key)| lanes.task(key));
        let mut options = with_random_option(options, site, rng);
        let (has_token, is_awaited) = (rng.u8(..4) == 0, rng.u8(..3) == 0);
        if has_token {
            options = options.token(&source.token());
        }
        tally(&tallies.maybe_cancelled, has_token || is_awaited);
        let (id, key) = (token.id, lane.map(|(_, key)| key));
        let task = move || lane_task(token, key);
        if is_awaited {
            let mut run: Run = Box::pin(options.run(task));
            if !has_ended(site, id, &mut run) {
                self.runs.push((id, run));
            }
        } else {
            self.tasks.extend(accepted(seen, options.submit(task)).map(|handle| (id, handle)));
        }
    }

    fn schedule(&mut self) {
        let (site, rng) = (self.site, &mut self.rng);
        let (timer, seen) = (&site.timer, &site.tallies.timer);
        let Some(token) = Token::issue(site, &seen.made) else { return };
        let (id, delay) = (token.id, Duration::from_micros(rng.u64(..1000)));
        let (due, period) = (Instant::now() + delay, delay + Duration::from_micros(200));
        let run = move |token| _ = one_shot(token, due);
        let scheduled = match rng.u8(..40) {
            0..16 => return drop(accepted(seen, timer.schedule(delay, move || run(token)))),
            16..24 => timer.schedule_at(due, move || run(token)),
            24..36 => timer.schedule(HOUR, move || run(token)),
            36 => timer.schedule_at_fixed_rate(delay, period, periodic(token)),
            37 => timer.schedule_with_fixed_delay(delay, period, periodic(token)),
            _ => {
                let task = accepted(seen, timer.submit_after(delay, move || one_shot(token, due)));
                return self.scheduled_tasks.extend(task.map(|task| (id, task)));
            }
        };
        self.timers.extend(accepted(seen, scheduled));
    }

    /// Joins, cancels or drops random handles, until `keep` of each kind are left.
    fn release(&mut self, keep: usize) {
        let Self { site, rng, .. } = self;
        let tallies = &site.tallies;
        while let Some((id, handle)) = take_surplus(&mut self.tasks, keep, rng) {
            let choice = rng.u8(..16);
            if choice < 6 && tally(&tallies.pool.cancelled, handle.cancel()) {
                assert_eq!(site.ledger.end_of(id), Some(End::Dropped), "cancelled task {id}");
            }
            let result = match choice {
                0 | 6 => Ok(handle.join()),
                7 => handle.join_timeout(Duration::from_micros(20)),
                1..4 | 8..12 => handle.try_join(),
                _ => Err(handle),
            };
            result.into_iter().for_each(|result| check_result(site, id, result));
        }
        while let Some((id, mut run)) = take_surplus(&mut self.runs, keep, rng) {
            _ = rng.bool() && has_ended(site, id, &mut run);
        }
        while let Some(handle) = take_surplus(&mut self.timers, keep, rng) {
            let prevented = match rng.u8(..8) {
                0 => handle.cancel_and_wait(),
                1 => handle.reset(HOUR) && handle.cancel(),
                _ => handle.cancel(),
            };
            tally(&tallies.timer.cancelled, prevented);
        }
        while let Some((id, task)) = take_surplus(&mut self.scheduled_tasks, keep, rng) {
            if rng.u8(..4) == 0 {
                tally(&tallies.timer.cancelled, task.cancel());
            }
            check_result(site, id, task.join());
        }
    }

    fn shut_down(&mut self) {
        let Site { pool, timer, tallies, .. } = &**self.site;
        let mut order = [true, false];
        self.rng.shuffle(&mut order);
        for is_pool in order {
            match (is_pool, self.rng.bool()) {
                (true, true) => pool.shutdown(),
                (true, false) => tallies.pool.returned.add(pool.shutdown_now().len() as u64),
                (false, true) => timer.shutdown(),
                (false, false) => tallies.timer.returned.add(timer.shutdown_now().len() as u64),
            }
        }
    }
}

fn with_random_option<'a>(task: TaskBuilder<'a>, site: &Site, rng: &mut Rng) -> TaskBuilder<'a> {
    match rng.u8(..12) {
        0 => task.rejection(Block::forever()),
        1 => task.rejection(CallerRuns),
        2 => task.rejection(DiscardOldest),
        3 | 4 => task.start_within(Duration::from_micros(rng.u64(..500))),
        5 => task.run_within(Duration::from_micros(rng.u64(..50))),
        6..9 if site.settings.priorities => task.priority(rng.i32(-2..=2)),
        6..9 => task.name("named"),
        _ => task,
    }
}

fn has_ended(site: &Site, id: usize, run: &mut Run) -> bool {
    let poll = run.as_mut().poll(&mut Context::from_waker(Waker::noop()));
    let Poll::Ready(result) = poll else { return false };
    let reason = result.as_ref().err().and_then(TaskError::drop_reason);
    if let Some(DropReason::Rejected(reason)) = reason {
        // Its closure may still be on its way to a thread of the pool, which drops it.
        assert_ne!(site.ledger.end_of(id), Some(End::Ran), "refused task {id}");
        let is_by_policy = matches!(reason, RejectReason::Full | RejectReason::CallerCannotRun);
        tally(&site.tallies.pool.refused, is_by_policy);
    } else {
        check_result(site, id, result);
    }
    true
}

fn take_surplus<T>(held: &mut Vec<T>, keep: usize, rng: &mut Rng) -> Option<T> {
    (held.len() > keep).then(|| held.swap_remove(rng.usize(..held.len())))
}

fn tally(count: &Count, happened: bool) -> bool {
    count.add(happened.into());
    happened
}

fn accepted<T, W>(seen: &Seen, submitted: Result<T, Rejected<W>>) -> Option<T> {
    submitted.inspect_err(|_| seen.refused.add(1)).ok()
}

fn fall_back(token: Token, reason: DropReason) {
    tally(&token.site.tallies.pool.refused, matches!(reason, DropReason::Rejected(_)));
}

/// A handle must agree with the ledger.
fn check_result(site: &Site, id: usize, result: Result<usize, TaskError>) {
    let end = match &result {
        Ok(value) => {
            assert_eq!(*value, id, "a handle gave another task's value");
            End::Ran
        }
        Err(error) => {
            site.tallies.note(error);
            if error.is_panic() { End::Ran } else { End::Dropped }
        }
    };
    assert_eq!(site.ledger.end_of(id), Some(end), "task {id}, whose handle gave {result:?}");
}

/// Like [`pool_task`], and checks the cap of its lane, if it has one.
fn lane_task(token: Token, key: Option<usize>) -> usize {
    struct Inside<'a>(&'a AtomicUsize);

    impl Drop for Inside<'_> {
        fn drop(&mut self) {
            self.0.fetch_sub(1, SeqCst);
        }
    }
    let site = Arc::clone(&token.site);
    let _inside = key.map(|key| {
        let others = site.inside_lanes[key].fetch_add(1, SeqCst);
        assert!(others < site.settings.max_running, "lane {key} is above its cap");
        Inside(&site.inside_lanes[key])
    });
    pool_task(token)
}

fn pool_task(mut token: Token) -> usize {
    token.start(|tallies| &tallies.pool.ran);
    let site = &token.site;
    let mut rng = Rng::with_seed(site.tallies.pool.ran.get());
    match rng.u16(..1000) {
        0..5 => token.panic(|tallies| &tallies.pool.panicked),
        5..25 => {
            if let Some(child) = Token::issue(site, &site.tallies.pool.made) {
                let id = child.id;
                let handle = accepted(&site.tallies.pool, site.pool.submit(|| pool_task(child)));
                handle.into_iter().for_each(|handle| check_result(site, id, handle.join()));
            }
        }
        25..28 => scope(site, &mut rng),
        28 => thread::sleep(Duration::from_micros(50)),
        29 => thread::yield_now(),
        _ => {}
    }
    token.id
}

fn scope(site: &Arc<Site>, rng: &mut Rng) {
    let seen = &site.tallies.pool;
    let started = [const { AtomicBool::new(false) }; 6];
    let mut ids = Vec::new();
    let result = site.pool.scope(|scope| {
        for has_started in &started[..rng.usize(1..=started.len())] {
            let Some(token) = Token::issue(site, &seen.made) else { break };
            let id = token.id;
            ids.push(id);
            let task = scope.submit(move || {
                has_started.store(true, SeqCst);
                pool_task(token)
            });
            match (accepted(seen, task), rng.u8(..4)) {
                (Some(handle), 0) => check_result(site, id, handle.join()),
                (Some(handle), 1) => _ = tally(&seen.cancelled, handle.cancel()),
                _ => {}
            }
        }
    });
    _ = result.inspect_err(|error| site.tallies.note(error));
    for (id, has_started) in ids.into_iter().zip(started) {
        let end = if has_started.into_inner() { End::Ran } else { End::Dropped };
        assert_eq!(site.ledger.end_of(id), Some(end), "task {id}, after the end of its scope");
    }
}

fn one_shot(mut token: Token, due: Instant) -> usize {
    assert!(Instant::now() >= due, "timer {} fired early", token.id);
    token.start(|tallies| &tallies.timer.ran);
    if token.id.is_multiple_of(100) {
        token.panic(|tallies| &tallies.timer.panicked);
    }
    token.id
}

fn periodic(mut token: Token) -> impl FnMut() + Send + 'static {
    let mut runs = 0;
    move || {
        token.start(|tallies| &tallies.periodic_runs);
        runs += 1;
        if runs == 3 {
            token.panic(|tallies| &tallies.timer.panicked);
        }
    }
}
