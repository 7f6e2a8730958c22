//! A timer that hands its tasks to a real pool.

#![cfg(not(shiftwork_loom))]

use std::panic::resume_unwind;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Barrier, Mutex, OnceLock, Weak};
use std::task::{Poll, Waker};
use std::thread;
use std::time::{Duration, Instant};

use shiftwork::rejection::{Abort, Block, CallerRuns, Discard, DiscardOldest};
use shiftwork::{
    CancelToken, DropReason, Executor, ExecutorEnd, Job, ManualClock, Next, Periodic, PoolBuilder,
    PoolHandle, Rejected, ScheduledTask, Shedding, ThreadPool, Timer, TimerHandle, mark_failed,
};
use shiftwork_tests::step_limit;

const NOW: Duration = Duration::ZERO;
const MILLI: Duration = Duration::from_millis(1);
const SECOND: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(30);

struct Rig {
    timer: Timer,
    pool: ThreadPool,
    clock: ManualClock,
    offers: Arc<AtomicU64>,
}

/// A pool that counts what it is offered.
struct Counted(PoolHandle, Arc<AtomicU64>);

impl Executor for Counted {
    fn offer(&self, _: Job) -> Result<(), Rejected> {
        unreachable!("a timer asks for its turn")
    }

    fn offer_in_turn(&self, job: Job, left_line: &Waker) -> Poll<Result<(), Rejected>> {
        self.1.fetch_add(1, SeqCst);
        self.0.offer_in_turn(job, left_line)
    }

    fn watch_end(&self, watcher: Weak<dyn Fn(ExecutorEnd) + Send + Sync>) {
        self.0.watch_end(watcher);
    }
}

/// Releases blocked submitters, even if the test fails.
struct ShutDownOnDrop<'a>(&'a ThreadPool);

impl Drop for ShutDownOnDrop<'_> {
    fn drop(&mut self) {
        self.0.shutdown();
    }
}

/// Runs `test` with a timer on a pool of one worker, and fails if it hangs.
fn on_one_worker(pool: PoolBuilder, test: impl FnOnce(&Rig) + Send + 'static) {
    on_pool(pool.core_threads(1), test);
}

fn on_pool(pool: PoolBuilder, test: impl FnOnce(&Rig) + Send + 'static) {
    owning_the_rig(pool, |rig| test(&rig));
}

fn owning_the_rig(pool: PoolBuilder, test: impl FnOnce(Rig) + Send + 'static) {
    let (clock, offers) = (ManualClock::new(), Arc::default());
    let pool = pool.name("worker").clock(&clock).build().unwrap();
    let executor = Counted(pool.handle(), Arc::clone(&offers));
    let timer = Timer::builder().clock(&clock).executor(executor).build().unwrap();
    let (alive, ended) = mpsc::channel::<()>();
    let runner = thread::spawn(move || {
        let _alive = alive;
        test(Rig { timer, pool, clock, offers });
    });
    assert_eq!(ended.recv_timeout(step_limit()), Err(RecvTimeoutError::Disconnected), "it hangs");
    runner.join().unwrap_or_else(|panic| resume_unwind(panic));
}

impl Rig {
    /// Keeps the worker busy until the result is dropped.
    fn occupy(&self) -> Sender<()> {
        let ((started, running), (gate, opened)) = (mpsc::channel(), mpsc::channel());
        self.pool.execute(move || _ = started.send(()).map(|()| opened.recv())).unwrap();
        running.recv().unwrap();
        gate
    }

    /// A task that repeats every second, and the clock's milliseconds at its runs.
    fn ticker(&self, first_delay: Duration) -> (ScheduledTask<()>, Receiver<u128>) {
        let ((sender, runs), clock) = (mpsc::channel(), self.clock.clone());
        let periodic = Periodic::fixed_delay(SECOND).first_delay(first_delay);
        let task = self.timer.schedule_periodic(periodic, move |_| {
            let on_worker = thread::current().name() == Some("worker-1");
            sender.send(if on_worker { clock.elapsed().as_millis() } else { u128::MAX }).unwrap();
        });
        (task.unwrap(), runs)
    }

    fn await_queued(&self) {
        while self.pool.stats().queued == 0 {
            thread::sleep(MILLI);
        }
    }
}

#[test]
fn virtual_time_waits_for_each_run_even_on_a_pool_without_a_queue() {
    for pool in [ThreadPool::builder(), ThreadPool::builder().queue_capacity(0)] {
        on_one_worker(pool, |rig| {
            let (_, runs) = rig.ticker(SECOND);
            rig.clock.advance(100 * SECOND);
            assert!(runs.try_iter().eq((1..=100).map(|second| second * 1000)));
        });
    }
}

#[test]
fn a_schedule_survives_a_full_pool_under_every_policy() {
    for pool in [
        ThreadPool::builder().rejection(Abort),
        ThreadPool::builder().rejection(CallerRuns),
        ThreadPool::builder().rejection(Discard),
        ThreadPool::builder().rejection(DiscardOldest),
        ThreadPool::builder().rejection(Block::forever()),
    ] {
        on_one_worker(pool.queue_capacity(1), |rig| {
            let gate = rig.occupy();
            let bystander = rig.pool.submit(|| 7).unwrap();
            let (_, runs) = rig.ticker(SECOND);
            rig.clock.advance(SECOND);
            assert_eq!((rig.timer.stats().deferred, rig.timer.stats().fired), (1, 0));

            drop(gate);
            assert_eq!(bystander.join().unwrap(), 7);
            rig.clock.advance(2 * SECOND);
            assert_eq!(Vec::from_iter(runs.try_iter()), [1000, 2000, 3000]);
        });
    }
}

#[test]
fn a_schedule_survives_eviction() {
    let evicting = || ThreadPool::builder().queue_capacity(1).rejection(DiscardOldest);
    for pool in [evicting(), evicting().timings(true)] {
        on_one_worker(pool, |rig| {
            let gate = rig.occupy();
            let (_, runs) = rig.ticker(NOW);
            rig.await_queued();
            let usurper = rig.pool.submit(|| ()).unwrap();
            assert_eq!(rig.timer.stats().deferred, 1);

            drop(gate);
            usurper.join().unwrap();
            rig.clock.advance(2 * SECOND);
            assert_eq!(Vec::from_iter(runs.try_iter()), [0, 1000, 2000]);
        });
    }
}

#[test]
fn a_pool_that_is_shut_down_by_a_call_shuts_its_timer_down_at_once() {
    on_one_worker(ThreadPool::builder(), |rig| {
        let (task, runs) = rig.ticker(SECOND);
        rig.clock.advance(SECOND);
        rig.pool.shutdown();
        assert_eq!((rig.timer.is_shutdown(), rig.timer.pending()), (true, 0));
        assert_eq!(task.join().unwrap_err().drop_reason(), Some(DropReason::ShutDown));
        assert_eq!(runs.iter().count(), 1);
        assert!(Timer::builder().executor(rig.pool.handle()).build().unwrap().is_shutdown());
    });
}

#[test]
fn a_task_ends_with_a_reason_when_the_pool_hands_back_its_run() {
    on_one_worker(ThreadPool::builder(), |rig| {
        let _gate = rig.occupy();
        let (task, runs) = rig.ticker(NOW);
        rig.await_queued();
        drop(rig.pool.shutdown_now());
        assert_eq!(task.join().unwrap_err().drop_reason(), Some(DropReason::ShutDown));
        assert_eq!(runs.iter().count(), 0);
    });
}

#[test]
fn a_retry_holds_no_worker_between_its_attempts() {
    on_one_worker(ThreadPool::builder(), |rig| {
        let retry = rig.timer.schedule_repeating(NOW, |run| match run.number() {
            ..3 => Next::After(SECOND),
            attempts => Next::Stop(attempts),
        });
        rig.clock.advance(SECOND);
        assert!(rig.pool.wait_idle());
        rig.clock.advance(SECOND);
        assert_eq!(retry.unwrap().join().unwrap(), 3);
    });
}

#[test]
fn a_burst_on_the_system_clock_gets_through_a_small_queue_in_order() {
    let pool = ThreadPool::builder().core_threads(1).queue_capacity(4).build().unwrap();
    let timer = Timer::builder().executor(pool.handle()).build().unwrap();
    let (sender, ran) = mpsc::channel();
    for n in 0..200 {
        let sender = sender.clone();
        timer.schedule(MILLI, move || sender.send(n).unwrap()).unwrap();
    }
    timer.shutdown_after_pending();
    assert!(timer.await_termination(PATIENCE));
    assert!(ran.try_iter().eq(0..200));
}

#[test]
fn tasks_of_one_instant_all_run_at_that_instant_even_on_a_pool_without_a_queue() {
    let hand_off = || ThreadPool::builder().queue_capacity(0);
    for pool in [hand_off(), hand_off().timings(true)] {
        on_one_worker(pool, |rig| {
            let tickers = [(); 3].map(|()| rig.ticker(SECOND).1);
            rig.clock.advance(50 * SECOND);
            for runs in tickers {
                assert!(runs.try_iter().eq((1..=50).map(|second| second * 1000)));
            }
        });
    }
}

#[test]
fn the_token_of_a_run_follows_both_its_handle_and_the_pool() {
    let stoppers: [fn(&Rig, &TimerHandle); 2] =
        [|_, handle| _ = handle.cancel(), |rig, _| drop(rig.pool.shutdown_now())];
    for stop in stoppers {
        on_one_worker(ThreadPool::builder().timings(true), move |rig| {
            let sleep = |_: &_| Next::Stop(CancelToken::current().sleep(PATIENCE / 3));
            let task = rig.timer.schedule_repeating(NOW, sleep).unwrap();
            while rig.timer.stats().fired == 0 {
                thread::sleep(MILLI);
            }
            stop(rig, &task);
            assert!(task.join().unwrap().is_err());
        });
    }
}

#[test]
fn a_full_pool_is_offered_each_run_once_however_long_it_stays_full() {
    on_one_worker(ThreadPool::builder().queue_capacity(0), |rig| {
        let gate = rig.occupy();
        let tickers = [(); 3].map(|()| rig.ticker(SECOND).1);
        rig.clock.advance(3600 * SECOND);
        assert_eq!((rig.offers.load(SeqCst), rig.timer.stats().deferred), (3, 3));
        assert_eq!(rig.pool.stats().queued, 0);

        drop(gate);
        assert_eq!(tickers.map(|runs| runs.recv().unwrap()), [3_600_000; 3]);
        assert_eq!(rig.offers.load(SeqCst), 3);
    });
}

#[test]
fn a_heartbeat_waits_for_no_more_than_its_turn_while_producers_keep_the_pool_full() {
    const THREADS: usize = 16;
    const QUEUE: usize = 100;
    const PRODUCERS: usize = 4;
    let pool = ThreadPool::builder().core_threads(2).max_threads(THREADS);
    on_pool(pool.queue_capacity(QUEUE).rejection(Block::forever()), |rig| {
        // Each task tells of its start, and ends only when the test lets it. So one starts at a time.
        let (started, starts) = mpsc::channel();
        let task = |is_beat: bool| {
            let started = started.clone();
            move || {
                let (gate, opened) = mpsc::channel::<()>();
                _ = started.send((is_beat, gate));
                _ = opened.recv();
            }
        };
        thread::scope(|scope| {
            let _stop = ShutDownOnDrop(&rig.pool);
            for _ in 0..PRODUCERS {
                scope.spawn(|| while rig.pool.execute(task(false)).is_ok() {});
            }
            let starts = starts;
            let mut running = Vec::from_iter(starts.iter().take(THREADS));
            let mut start_next = || {
                running.pop();
                running.push(starts.recv().unwrap());
                running[THREADS - 1].0
            };
            rig.timer.schedule_at_fixed_rate(100 * MILLI, 100 * MILLI, task(true)).unwrap();
            for beats in 1..=20 {
                while rig.pool.stats().queued < QUEUE {
                    thread::sleep(MILLI);
                }
                rig.clock.advance(100 * MILLI);
                assert_eq!((rig.offers.load(SeqCst), rig.timer.stats().deferred), (beats, beats));
                let has_turn = (0..=QUEUE + PRODUCERS).any(|_| start_next());
                assert!(has_turn, "a task that came later passed the heartbeat");
                assert!(!start_next());
            }
        });
    });
}

#[test]
fn twenty_thousand_timers_pass_a_queue_of_eight_with_one_offer_each_and_no_time() {
    on_pool(ThreadPool::builder().core_threads(4).queue_capacity(8), |rig| {
        (0..20_000).for_each(|_| _ = rig.timer.schedule(SECOND, || ()).unwrap());
        rig.clock.advance(SECOND);
        assert_eq!((rig.timer.stats().fired, rig.offers.load(SeqCst)), (20_000, 20_000));
        assert_eq!(rig.pool.stats().rejected, 0);
    });
}

#[test]
fn runs_are_neither_shed_nor_expired_so_each_is_offered_once_and_in_order() {
    const TIMERS: u64 = 100_000;
    let pool = ThreadPool::builder().start_within(20 * MILLI).shedding(Shedding::default());
    on_one_worker(pool, |rig| {
        let order = Arc::new(Mutex::new(Vec::new()));
        for n in 0..TIMERS {
            let (order, clock) = (Arc::clone(&order), rig.clock.clone());
            let task = move || {
                order.lock().unwrap().push(n);
                clock.advance(Duration::from_micros(20));
            };
            rig.timer.schedule(SECOND, task).unwrap();
        }
        rig.clock.advance(SECOND);
        assert!(order.lock().unwrap().iter().copied().eq(0..TIMERS));
        let stats = rig.pool.stats();
        assert_eq!((rig.offers.load(SeqCst), stats.expired, stats.shed), (TIMERS, 0, 0));
    });
}

#[test]
fn what_a_timer_leaves_in_a_pool_is_bounded_by_its_live_tasks() {
    let take_backs: [fn(&Rig, &TimerHandle); 4] = [
        |_, handle| assert!(handle.cancel()),
        |_, handle| assert!(handle.reset(SECOND)),
        |_, handle| assert!(handle.pause()),
        |rig, _| drop(rig.timer.shutdown_now()),
    ];
    on_one_worker(ThreadPool::builder(), move |rig| {
        let _gate = rig.occupy();
        for take_back in take_backs {
            let handle = rig.timer.schedule(NOW, || unreachable!()).unwrap();
            rig.await_queued();
            take_back(rig, &handle);
            assert_eq!(rig.pool.stats().queued, 0);
        }
    });
    on_one_worker(ThreadPool::builder(), |rig| {
        let _gate = rig.occupy();
        let idle = rig.timer.schedule(NOW, || unreachable!()).unwrap();
        while rig.offers.load(SeqCst) < 300 {
            idle.reset(NOW);
            thread::yield_now();
        }
        idle.cancel();
        rig.clock.advance(NOW);
        rig.timer.shutdown();
        assert!(rig.timer.await_termination(PATIENCE));
        assert_eq!(rig.pool.stats().queued, 0);
    });
}

#[test]
fn a_cancelled_run_leaves_the_line_and_the_next_keeps_its_place() {
    on_one_worker(ThreadPool::builder().queue_capacity(0), |rig| {
        let gate = rig.occupy();
        let first = rig.timer.schedule(NOW, || unreachable!()).unwrap();
        let second = rig.timer.submit_after(NOW, || 7).unwrap();
        rig.clock.advance(NOW);
        assert!(first.cancel());
        rig.clock.advance(NOW);
        assert_eq!((rig.offers.load(SeqCst), rig.timer.stats().deferred), (2, 2));
        drop(gate);
        assert_eq!(second.join().unwrap(), 7);
    });
}

#[test]
fn runs_in_the_line_are_made_when_the_pool_shuts_down_and_end_with_a_reason_when_it_stops() {
    for is_graceful in [true, false] {
        on_one_worker(ThreadPool::builder().queue_capacity(0), move |rig| {
            let gate = rig.occupy();
            let tickers = [(); 2].map(|()| rig.ticker(NOW));
            rig.clock.advance(NOW);
            if is_graceful {
                rig.pool.shutdown()
            } else {
                drop(rig.pool.shutdown_now())
            }
            drop(gate);
            for (task, runs) in tickers {
                assert_eq!(task.join().unwrap_err().drop_reason(), Some(DropReason::ShutDown));
                assert_eq!(Vec::from_iter(runs), if is_graceful { vec![0] } else { vec![] });
            }
        });
    }
}

#[test]
fn runs_that_crowd_a_pool_keep_their_virtual_time_even_if_the_pool_has_another_clock() {
    let clock = ManualClock::new();
    let pool = ThreadPool::builder().core_threads(2).queue_capacity(0).build().unwrap();
    let timer = Timer::builder().clock(&clock).executor(pool.handle()).build().unwrap();
    (0..5).for_each(|_| _ = timer.schedule_at_fixed_rate(SECOND, SECOND, || ()).unwrap());
    for second in 1..=200 {
        clock.advance(SECOND);
        assert_eq!(timer.stats().fired, 5 * second);
    }
}

#[test]
fn a_run_shows_in_the_pool_under_its_name_and_where_it_was_scheduled() {
    on_one_worker(ThreadPool::builder().track_tasks(true), |rig| {
        let (sender, seen) = mpsc::channel();
        let look = || {
            let (sender, pool) = (sender.clone(), rig.pool.handle());
            move || sender.send(pool.running_tasks()[0].info.clone()).unwrap()
        };
        let (timer, first_line) = (&rig.timer, line!() + 1);
        timer.schedule(NOW, look()).unwrap();
        _ = timer.submit_after(NOW, look()).unwrap();
        timer.schedule_at_fixed_rate(NOW, SECOND, look()).unwrap();
        timer.task().name("once").schedule(NOW, look()).unwrap();
        timer.task().name("sync").schedule_with_fixed_delay(NOW, SECOND, look()).unwrap();
        for (line, name) in (first_line..).zip([None, None, None, Some("once"), Some("sync")]) {
            let info = seen.recv().unwrap();
            let place = info.location().unwrap();
            assert_eq!((info.name(), place.file(), place.line()), (name, file!(), line));
        }
    });
}

#[test]
fn what_is_due_runs_on_the_pool_in_whichever_order_the_two_end() {
    let ends: [fn(Timer, &ThreadPool); 5] = [
        |timer, _| drop(timer),
        |timer, _| timer.detach(),
        |timer, _| timer.shutdown(),
        |timer, pool| (pool.shutdown(), drop(timer)).0,
        // The pool is dropped while the timer is still open.
        |timer, _| std::mem::forget(timer),
    ];
    for (end, capacity) in ends.into_iter().flat_map(|end| [0, 3, 100].map(|it| (end, it))) {
        owning_the_rig(
            ThreadPool::builder().core_threads(1).queue_capacity(capacity),
            move |rig| {
                let gate = rig.occupy();
                let tickers = [(); 10].map(|()| rig.ticker(NOW).1);
                end(rig.timer, &rig.pool);
                drop((gate, rig.pool));
                assert_eq!(tickers.map(|runs| Vec::from_iter(runs.try_iter())), [[0]; 10]);
            },
        );
    }
}

#[test]
fn a_timer_whose_pool_is_dropped_or_detached_goes_on_with_its_own_thread() {
    for end in [drop, ThreadPool::detach] {
        owning_the_rig(ThreadPool::builder().core_threads(1), move |rig| {
            let (_, runs) = rig.ticker(SECOND);
            let earlier = rig.timer.submit_after(2 * SECOND, || 7).unwrap();
            rig.clock.advance(SECOND);
            let handle = rig.pool.handle();
            end(rig.pool);
            let later = rig.timer.submit_after(SECOND, || 8).unwrap();
            rig.clock.advance(SECOND);
            assert_eq!(Vec::from_iter(runs.try_iter()), [1000, u128::MAX]);
            assert_eq!((earlier.join().unwrap(), later.join().unwrap()), (7, 8));

            let built_later = Timer::builder().executor(handle).build().unwrap();
            assert_eq!(built_later.submit_after(NOW, || 9).unwrap().join().unwrap(), 9);
        });
    }
}

#[test]
fn a_pending_task_runs_although_both_are_detached() {
    for is_the_timer_first in [true, false] {
        owning_the_rig(ThreadPool::builder(), move |rig| {
            let task = rig.timer.submit_after(SECOND, || 7).unwrap();
            match is_the_timer_first {
                true => (rig.timer.detach(), rig.pool.detach()),
                false => (rig.pool.detach(), rig.timer.detach()),
            };
            rig.clock.advance(SECOND);
            assert_eq!(task.join().unwrap(), 7);
        });
    }
}

#[test]
fn the_drop_of_a_timer_that_owns_its_pool_waits_for_what_is_due() {
    let (timer, runs) =
        (Timer::builder().executor(ThreadPool::new(1)), Arc::new(AtomicU64::new(0)));
    let timer = timer.build().unwrap();
    for runs in vec![Arc::clone(&runs); 1000] {
        timer.schedule(NOW, move || _ = runs.fetch_add(1, SeqCst)).unwrap();
    }
    drop(timer);
    assert_eq!(runs.load(SeqCst), 1000);
}

#[test]
fn a_worker_may_drop_the_timer_that_owns_its_pool() {
    let pool = ThreadPool::new(1);
    let (handle, timer) = (pool.handle(), Timer::builder().executor(pool).build().unwrap());
    timer.submit_after(NOW, || ()).unwrap().join().unwrap();
    assert!(handle.submit(|| drop(timer)).unwrap().join_timeout(step_limit()).is_ok(), "it hangs");
}

#[test]
fn a_pool_that_stops_hands_back_the_runs_in_its_queue() {
    on_one_worker(ThreadPool::builder(), |rig| {
        let _gate = rig.occupy();
        let [due, later] = [NOW, SECOND].map(|it| rig.timer.submit_after(it, || 7).unwrap());
        rig.await_queued();
        let jobs = rig.pool.shutdown_now();
        assert!(rig.timer.is_shutdown() && later.try_join().unwrap().is_err());
        assert_eq!(jobs.into_iter().map(Job::run).count(), 1);
        assert_eq!(due.join().unwrap(), 7);
    });
}

#[test]
fn a_backup_that_was_asked_for_just_before_a_timed_shutdown_is_made() {
    let (sender, backups) = mpsc::channel();
    let pool = ThreadPool::new(2);
    let timer = Timer::builder().executor(pool.handle()).build().unwrap();
    let minute = 60 * SECOND;

    let nightly = move |time| Some(time + 24 * 60 * minute);
    let backup = timer.task().name("backup").schedule_on(nightly, move |_| _ = sender.send(()));
    let sync = timer.task().name("sync").jitter(minute);
    let sync = sync.schedule_at_fixed_rate(minute, 15 * minute, || unreachable!()).unwrap();

    sync.pause();
    assert!(backup.unwrap().run_now());
    assert_eq!(timer.shutdown_timeout(minute).to_string(), "all tasks ended in time");
    assert_eq!(backups.try_iter().count(), 1);
}

#[test]
fn a_run_that_fails_or_panics_counts_as_failed_in_the_pool() {
    on_one_worker(ThreadPool::builder(), |rig| {
        rig.timer.schedule(SECOND, mark_failed).unwrap();
        rig.timer.schedule(SECOND, || resume_unwind(Box::new(()))).unwrap();
        rig.timer.schedule_with_fixed_delay(SECOND, SECOND, mark_failed).unwrap();
        rig.timer.schedule(SECOND, || ()).unwrap();
        rig.clock.advance(SECOND);
        let (pool, timer) = (rig.pool.stats(), rig.timer.stats());
        assert_eq!((pool.completed, pool.failed, timer.failed, timer.panicked), (4, 3, 2, 1));
    });
}

#[test]
fn runs_that_came_due_in_a_full_pool_start_before_tasks_that_came_later() {
    on_one_worker(ThreadPool::builder().queue_capacity(1).rejection(Block::forever()), |rig| {
        let gate = rig.occupy();
        rig.pool.execute(|| ()).unwrap();
        (0..200).for_each(|_| _ = rig.timer.schedule(SECOND, || ()).unwrap());
        rig.clock.advance(SECOND);
        let timer = rig.timer.scheduler();
        thread::scope(|scope| {
            let later = scope.spawn(|| rig.pool.submit(move || timer.stats().fired).unwrap());
            drop(gate);
            assert_eq!(later.join().unwrap().join().unwrap(), 200);
        });
    });
}

const FLOOD: u64 = 20_000;

/// Has `FLOOD` runs come due on the system's clock, and waits for them. Each gets its number and handle.
fn flood(pool: &ThreadPool, task: impl Fn(u64, &TimerHandle) + Send + Sync + 'static) {
    flood_on(&timer_on(pool.handle()), task);
    assert!(pool.wait_idle_timeout(step_limit()));
}

fn timer_on(executor: impl Executor + 'static) -> Timer {
    Timer::builder().executor(executor).build().unwrap()
}

fn flood_on(timer: &Timer, task: impl Fn(u64, &TimerHandle) + Send + Sync + 'static) {
    let (task, handles) = (Arc::new(task), Arc::new(OnceLock::<Vec<TimerHandle>>::new()));
    let due = Instant::now() + 100 * MILLI;
    let schedule = |n| {
        let (task, handles) = (Arc::clone(&task), Arc::clone(&handles));
        timer.schedule_at(due, move || task(n, &handles.wait()[n as usize])).unwrap()
    };
    handles.set((0..FLOOD).map(schedule).collect()).unwrap();
    timer.shutdown_after_pending();
    assert!(timer.await_termination(step_limit()));
}

#[test]
fn each_run_of_a_flood_keeps_its_order_its_token_and_its_count_in_the_pool() {
    let (pool, (sender, runs)) = (ThreadPool::new(1), mpsc::channel());
    flood(&pool, move |n, handle| {
        match n % 1000 {
            1 => _ = handle.cancel(),
            2 => mark_failed(),
            _ => {}
        }
        let kept = (n % 1000 == 0).then(CancelToken::current);
        sender.send((n, CancelToken::current().is_cancelled(), kept)).unwrap();
    });
    let runs = runs.try_iter().map(|(n, was_set, kept)| {
        assert!(!kept.is_some_and(|token| token.is_cancelled()), "a later cancel reached run {n}");
        (n, was_set)
    });
    assert!(runs.eq((0..FLOOD).map(|n| (n, n % 1000 == 1))));
    let stats = pool.stats();
    assert_eq!((stats.submitted, stats.completed, stats.failed), (FLOOD, FLOOD, FLOOD / 1000));
}

#[test]
fn runs_of_a_flood_that_block_keep_no_later_one_from_an_idle_worker() {
    let together = Barrier::new(4);
    flood(&ThreadPool::new(4), move |n, _| {
        if n >= FLOOD / 2 && n % 10 == 0 {
            together.wait();
        }
    });
}

#[test]
fn a_pools_hook_sees_every_run_of_a_flood() {
    let seen = Arc::new(AtomicU64::new(0));
    let count = Arc::clone(&seen);
    let pool = ThreadPool::builder().before_task(move |_| _ = count.fetch_add(1, SeqCst));
    flood(&pool.build().unwrap(), |_, _| ());
    assert_eq!(seen.load(SeqCst), FLOOD);
}

#[test]
fn an_executor_that_wraps_a_pool_is_offered_every_run_of_a_flood() {
    let (pool, offers) = (ThreadPool::new(1), Arc::default());
    flood_on(&timer_on(Counted(pool.handle(), Arc::clone(&offers))), |_, _| ());
    assert_eq!(offers.load(SeqCst), FLOOD);
}

#[test]
fn a_flood_makes_way_for_a_task_that_is_submitted_to_its_pool() {
    let (pool, (sender, waits)) = (ThreadPool::new(1), mpsc::channel());
    let (handle, latest) = (pool.handle(), Arc::new(AtomicU64::new(0)));
    flood(&pool, move |n, _| {
        latest.store(n, SeqCst);
        if n % 1000 == 0 {
            let latest = Arc::clone(&latest);
            let passed_by = handle.submit(move || latest.load(SeqCst) - n).unwrap();
            sender.send((passed_by, handle.stats().queued as u64)).unwrap();
        }
    });
    let waits = Vec::from_iter(waits.try_iter().map(|(it, queued)| (it.join().unwrap(), queued)));
    assert_eq!(waits.len() as u64, FLOOD / 1000);
    assert!(waits.iter().all(|&(passed_by, queued)| passed_by <= queued + 32), "{waits:?}");
}

#[test]
fn shutdown_now_of_the_timer_or_its_pool_stops_a_flood_at_once() {
    const LAST: u64 = FLOOD / 2;
    for is_the_pool in [false, true] {
        let (pool, (sender, runs)) = (ThreadPool::new(1), mpsc::channel());
        let timer = timer_on(pool.handle());
        let (handle, scheduler) = (pool.handle(), timer.scheduler());
        flood_on(&timer, move |n, _| {
            if n == LAST {
                drop(if is_the_pool { handle.shutdown_now() } else { scheduler.shutdown_now() });
            }
            sender.send((n, CancelToken::current().is_cancelled())).unwrap();
        });
        assert!(runs.try_iter().eq((0..=LAST).map(|n| (n, n == LAST))));
        let stats = timer.stats();
        assert_eq!((stats.fired, stats.abandoned), (LAST + 1, FLOOD - LAST - 1));
    }
}

#[tokio::test]
async fn a_run_that_needs_a_current_thread_runtime_ends_while_the_timers_end_is_awaited() {
    let pool = ThreadPool::new(1);
    for builder in [Timer::builder(), Timer::builder().executor(pool.handle())] {
        let (timer, runtime) = (builder.build().unwrap(), tokio::runtime::Handle::current());
        let task = timer.submit_after(NOW, move || runtime.block_on(runtime.spawn(async { 7 })));
        timer.shutdown();
        tokio::time::timeout(step_limit(), timer.terminated()).await.expect("it hangs");
        drop(timer);
        assert_eq!(task.unwrap().try_join().unwrap().unwrap().unwrap(), 7);
    }
}
