//! A timer that hands its tasks to a real pool.

#![cfg(not(shiftwork_loom))]

use std::panic::resume_unwind;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

use shiftwork::rejection::{Abort, Block, CallerRuns, Discard, DiscardOldest};
use shiftwork::{
    CancelToken, DropReason, ManualClock, Next, Periodic, PoolBuilder, ScheduledTask, ThreadPool,
    Timer, TimerHandle,
};

const NOW: Duration = Duration::ZERO;
const MILLI: Duration = Duration::from_millis(1);
const SECOND: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(30);

struct Rig {
    timer: Timer,
    pool: ThreadPool,
    clock: ManualClock,
}

/// Runs `test` with a timer on a pool of one worker, and fails if it hangs.
fn on_one_worker(pool: PoolBuilder, test: impl FnOnce(&Rig) + Send + 'static) {
    let clock = ManualClock::new();
    let pool = pool.core_threads(1).name("worker").clock(&clock).build().unwrap();
    let timer = Timer::builder().clock(&clock).executor(pool.handle()).build().unwrap();
    let (alive, ended) = mpsc::channel::<()>();
    let runner = thread::spawn(move || {
        let _alive = alive;
        test(&Rig { timer, pool, clock });
    });
    assert_eq!(ended.recv_timeout(PATIENCE), Err(RecvTimeoutError::Disconnected), "it hangs");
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
            assert_eq!(Vec::from_iter(runs.try_iter()), [1001, 2001]);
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
            assert_eq!(Vec::from_iter(runs.try_iter()), [1, 1001]);
        });
    }
}

#[test]
fn a_task_ends_with_a_reason_when_it_finds_the_pool_shut_down() {
    on_one_worker(ThreadPool::builder(), |rig| {
        let (task, runs) = rig.ticker(SECOND);
        rig.clock.advance(SECOND);
        rig.pool.shutdown();
        rig.clock.advance(SECOND);
        assert_eq!(task.join().unwrap_err().drop_reason(), Some(DropReason::ShutDown));
        assert_eq!((runs.iter().count(), rig.timer.pending()), (1, 0));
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
