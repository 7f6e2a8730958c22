//! Models of the timer's protocols. A lost wake-up shows as a deadlock.

#![cfg(shiftwork_loom)]

use std::io;
use std::sync::{Arc, Weak};
use std::task::{Poll, Wake, Waker};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use shiftwork_sync::atomic::{AtomicUsize, Ordering::Relaxed};
use shiftwork_sync::model::{check, check_with_preemptions, pass_time};
use shiftwork_sync::thread::{self, JoinHandle};
use shiftwork_sync::{Deadline, Mutex, Parker};
use shiftwork_task::WorkerLocal;
use shiftwork_task::internal::{Dispatch, Ending, HasTaskHandle, Owner, Task};
use shiftwork_timer::*;

const NOW: Duration = Duration::ZERO;
const SECOND: Duration = Duration::from_secs(1);

/// Counts runs. It is relaxed, so only the timer's own ordering makes a count visible.
#[derive(Clone, Default)]
struct Runs(Arc<AtomicUsize>);

impl Runs {
    fn task(&self) -> impl Fn() + Send + use<> {
        let runs = self.clone();
        move || _ = runs.0.fetch_add(1, Relaxed)
    }

    fn count(&self) -> usize {
        self.0.load(Relaxed)
    }
}

/// An executor with one place, which is free again after a job has run and
/// before its end is announced, as in a pool. Each job gets a new thread.
#[derive(Clone, Default)]
struct OnePlace {
    is_taken: Arc<Mutex<bool>>,
    threads: Arc<Mutex<Vec<JoinHandle<()>>>>,
}

impl OnePlace {
    fn join(&self) {
        let threads = std::mem::take(&mut *self.threads.lock());
        threads.into_iter().for_each(|thread| thread.join().unwrap());
    }
}

impl Executor for OnePlace {
    fn offer(&self, job: Job) -> Result<(), Rejected> {
        if std::mem::replace(&mut *self.is_taken.lock(), true) {
            return Err(Rejected::new(job, RejectReason::Full));
        }
        let is_taken = Arc::clone(&self.is_taken);
        let thread = thread::spawn(move || {
            let finished = job.dispatch(&drop);
            *is_taken.lock() = false;
            finished.announce(&drop);
        });
        self.threads.lock().push(thread);
        Ok(())
    }
}

/// A full executor with a line, which the model serves by hand. Like a pool, it
/// adopts a carrier, so that a cancel takes that out.
#[derive(Clone, Default)]
struct Line(Arc<LineState>);

#[derive(Default)]
struct LineState {
    waiters: Mutex<Vec<(Job, Waker)>>,
    arrived: Arc<Parker>,
}

impl Line {
    fn admit_next(&self) -> Job {
        loop {
            let waiter = self.0.waiters.lock().pop();
            if let Some((job, left_line)) = waiter {
                left_line.wake();
                return job;
            }
            self.0.arrived.park_until(Deadline::NEVER);
        }
    }
}

impl Executor for Line {
    fn offer(&self, _: Job) -> Result<(), Rejected> {
        unreachable!("an executor with a line is not polled")
    }

    fn offer_in_turn(&self, job: Job, left_line: &Waker) -> Poll<Result<(), Rejected>> {
        job.task().unwrap().adopt(self.0.clone());
        self.0.waiters.lock().insert(0, (job, left_line.clone()));
        self.0.arrived.wake_by_ref();
        Poll::Pending
    }
}

impl Owner for LineState {
    fn withdraw(&self, task: &Arc<Task>) -> bool {
        let is_it = |(job, _): &mut (Job, Waker)| Arc::ptr_eq(job.task().unwrap(), task);
        let waiter = self.waiters.lock().extract_if(.., is_it).next();
        waiter.map(|(_job, left_line)| left_line.wake()).is_some()
    }

    fn unobserved(&self, _: TaskError) {}
}

/// An executor that ends as a pool does: it tells its watcher, starts to refuse, and runs the rest.
#[derive(Clone, Default)]
struct Pool(Arc<Mutex<PoolState>>);

#[derive(Default)]
struct PoolState {
    watcher: Option<Weak<dyn Fn(ExecutorEnd) + Send + Sync>>,
    queue: Vec<Job>,
    is_closed: bool,
}

impl Pool {
    /// Returns how many jobs it ran.
    fn end(&self, how: ExecutorEnd) -> usize {
        let watcher = self.0.lock().watcher.take();
        if let Some(watcher) = watcher.and_then(|watcher| watcher.upgrade()) {
            watcher(how);
        }
        let mut state = self.0.lock();
        state.is_closed = true;
        let queue = std::mem::take(&mut state.queue);
        drop(state);
        queue.into_iter().map(Job::run).count()
    }
}

impl Executor for Pool {
    fn offer(&self, job: Job) -> Result<(), Rejected> {
        let mut state = self.0.lock();
        if state.is_closed {
            return Err(Rejected::new(job, RejectReason::ShutDown));
        }
        state.queue.push(job);
        Ok(())
    }

    fn watch_end(&self, watcher: Weak<dyn Fn(ExecutorEnd) + Send + Sync>) {
        self.0.lock().watcher = Some(watcher);
    }
}

/// A pool that the model works off by hand, and that has room for everything.
#[derive(Clone)]
struct Unbounded(Arc<UnboundedState>);

#[derive(Default)]
struct UnboundedState {
    queue: Mutex<Vec<Job>>,
    arrived: Arc<Parker>,
    /// Whether a worker finds that another task has come.
    has_other_work: bool,
    streak_runs: Runs,
}

impl Unbounded {
    /// A timer that holds back two due runs behind the two whose jobs this returns.
    fn in_a_hold(&self, log: &Arc<Mutex<Vec<u8>>>) -> (Timer, [Job; 2]) {
        let timer = Timer::builder().executor(self.clone()).build().unwrap();
        let schedule = |number| {
            let log = Arc::clone(log);
            timer.schedule(NOW, move || log.lock().push(number)).unwrap();
        };
        let jobs = [0, 1].map(|number| (schedule(number), self.next_job()).1);
        [2, 3].into_iter().for_each(schedule);
        (timer, jobs)
    }

    fn next_job(&self) -> Job {
        loop {
            if let Some(job) = self.0.queue.lock().pop() {
                return job;
            }
            self.0.arrived.park_until(Deadline::NEVER);
        }
    }
}

impl Executor for Unbounded {
    fn offer(&self, job: Job) -> Result<(), Rejected> {
        job.task().unwrap().adopt(self.0.clone());
        self.0.queue.lock().insert(0, job);
        self.0.arrived.wake_by_ref();
        Ok(())
    }

    fn as_pool(&self) -> Option<&dyn Owner> {
        Some(&*self.0)
    }
}

impl Owner for UnboundedState {
    fn withdraw(&self, _: &Arc<Task>) -> bool {
        false
    }

    fn unobserved(&self, _: TaskError) {}

    fn allows_streak(&self, carriers: usize) -> bool {
        carriers > 0 || !self.has_other_work
    }

    fn count_streak_run(&self, _: Ending) {
        self.streak_runs.task()();
    }
}

/// Lets the timer run its one-shots, and waits for its end.
fn drain(timer: &Timer) {
    timer.shutdown_after_pending();
    assert!(timer.await_termination(Duration::MAX));
}

#[test]
fn an_earlier_deadline_wakes_the_thread_as_it_falls_asleep() {
    check([7], || {
        let timer = Timer::new();
        timer.schedule(9 * SECOND, || unreachable!()).unwrap();
        let earlier = timer.submit_after(NOW, || 7).unwrap();
        earlier.join().unwrap()
    });
}

#[test]
fn the_alarm_of_a_cancelled_task_does_not_hide_a_later_deadline() {
    check([7], || {
        let timer = Timer::new();
        assert!(timer.schedule(SECOND, || unreachable!()).unwrap().cancel());
        let later = timer.submit_after(2 * SECOND, || 7).unwrap();
        pass_time(SECOND);
        let later = later.try_join().unwrap_err();
        pass_time(SECOND);
        later.join().unwrap()
    });
}

#[test]
fn cancel_racing_the_deadline_wins_or_lets_the_task_run() {
    check([(true, 0), (false, 1)], || {
        let (timer, runs) = (Timer::new(), Runs::default());
        let handle = timer.schedule(SECOND, runs.task()).unwrap();
        pass_time(SECOND);
        let prevented = handle.cancel();
        drain(&timer);
        (prevented, runs.count())
    });
}

#[test]
fn reset_racing_the_deadline_moves_the_task_or_finds_it_started() {
    check([true, false], || {
        let (timer, runs) = (Timer::new(), Runs::default());
        let handle = timer.schedule(SECOND, runs.task()).unwrap();
        pass_time(SECOND);
        let moved = handle.reset(SECOND);
        assert!(!moved || handle.state() == TimerState::Pending, "the task fired early");
        pass_time(SECOND);
        drain(&timer);
        assert_eq!(runs.count(), 1);
        moved
    });
}

#[test]
fn reset_racing_a_periodic_run_is_never_lost() {
    check([1, 2], || {
        let timer = Timer::new();
        let last = Runs::default();
        let stop_now = last.clone();
        let task =
            timer.schedule_repeating(NOW, move |run| match stop_now.0.fetch_add(0, Relaxed) {
                0 => Next::After(Duration::MAX),
                _ => Next::Stop(run.number()),
            });
        let task = task.unwrap();
        last.task()();
        task.reset(NOW);
        task.join().unwrap()
    });
}

#[test]
fn cancel_and_wait_outlasts_the_run() {
    check([0, 1], || {
        let (timer, runs) = (Timer::new(), Runs::default());
        timer.schedule(SECOND, || ()).unwrap();
        let handle = timer.schedule_at_fixed_rate(NOW, SECOND, runs.task()).unwrap();
        assert!(handle.cancel_and_wait());
        assert_eq!(Arc::strong_count(&runs.0), 1, "the closure is still alive");
        assert_eq!(runs.count() as u64, timer.stats().fired);
        runs.count()
    });
}

#[test]
fn termination_waits_for_the_thread() {
    check([(0, 1), (1, 0)], || {
        let (timer, runs) = (Timer::new(), Runs::default());
        timer.schedule(NOW, runs.task()).unwrap();
        let handed_back = timer.shutdown_now().len();
        assert!(timer.await_termination(Duration::MAX));
        (runs.count(), handed_back)
    });
}

#[test]
fn shutdown_releases_a_waiter_even_if_no_thread_ever_started() {
    check([true], || {
        let timer = Timer::new();
        let scheduler = timer.scheduler();
        let waiter = thread::spawn(move || scheduler.await_termination(Duration::MAX));
        timer.shutdown();
        waiter.join().unwrap()
    });
}

#[test]
fn a_first_task_racing_shutdown_is_refused_run_or_handed_back() {
    check([[1, 0, 0], [0, 1, 0], [0, 0, 1]], || {
        let (timer, runs) = (Timer::new(), Runs::default());
        let (scheduler, task) = (timer.scheduler(), runs.task());
        let first = thread::spawn(move || scheduler.schedule(NOW, task).is_err());
        let handed_back = timer.shutdown_now().len();
        assert!(timer.await_termination(Duration::MAX));
        [usize::from(first.join().unwrap()), runs.count(), handed_back]
    });
}

#[test]
fn two_first_tasks_start_one_thread() {
    check([[true, false], [false, true]], || {
        let factory = |new: NewThread| match new.number() {
            1 => Err(io::Error::other("not yet")),
            _ => Ok(thread::spawn(|| new.run())),
        };
        let timer = Timer::builder().thread_factory(factory).build().unwrap();
        let scheduler = timer.scheduler();
        let other = thread::spawn(move || scheduler.schedule(SECOND, || ()).is_ok());
        let accepted = [timer.schedule(SECOND, || ()).is_ok(), other.join().unwrap()];
        assert_eq!(timer.pending(), 1);
        accepted
    });
}

#[test]
fn cancel_racing_a_ticket_wins_or_lets_it_run() {
    check([(true, 0), (false, 1)], || {
        let (executor, runs) = (OnePlace::default(), Runs::default());
        let timer = Timer::builder().executor(executor.clone()).build().unwrap();
        let prevented = timer.schedule(NOW, runs.task()).unwrap().cancel_and_wait();
        let count = runs.count();
        drop(timer);
        executor.join();
        assert_eq!(runs.count(), count);
        (prevented, count)
    });
}

#[test]
fn a_run_on_an_executor_wakes_the_thread_for_the_next_one() {
    check([2], || {
        let (clock, executor, runs) = (ManualClock::new(), OnePlace::default(), Runs::default());
        let timer = Timer::builder().clock(&clock).executor(executor.clone()).build().unwrap();
        timer.schedule_with_fixed_delay(SECOND, SECOND, runs.task()).unwrap();
        clock.advance(2 * SECOND);
        assert_eq!(timer.stats().deferred, 0, "time moved before the executor was free");
        let count = runs.count();
        drop(timer);
        executor.join();
        count
    });
}

#[test]
fn advance_waits_for_every_run_that_comes_due() {
    check([2], || {
        let (clock, runs) = (ManualClock::new(), Runs::default());
        let timer = Timer::builder().clock(&clock).build().unwrap();
        timer.schedule_at_fixed_rate(SECOND, SECOND, runs.task()).unwrap();
        clock.advance(2 * SECOND);
        runs.count()
    });
}

#[test]
fn cancelling_a_due_task_releases_the_clock() {
    check([(true, 0), (false, 1)], || {
        let (clock, runs) = (ManualClock::new(), Runs::default());
        let timer = Timer::builder().clock(&clock).build().unwrap();
        let handle = timer.schedule(SECOND, runs.task()).unwrap();
        let canceller = thread::spawn(move || handle.cancel());
        clock.advance(SECOND);
        let count = runs.count();
        (canceller.join().unwrap(), count)
    });
}

#[test]
fn a_cancel_that_races_the_end_of_a_run_spares_the_next_task() {
    check([true, false], || {
        // Waiting at these two costs no preemption, which leaves both for the race.
        let (started, cancelled) = (Arc::<Parker>::default(), Arc::<Parker>::default());
        let (start, gate) = (Arc::clone(&started), Arc::clone(&cancelled));
        let timer = Timer::new();
        let is_cancelled = || CancelToken::current().is_cancelled();
        let first = timer.submit_after(NOW, move || (start.wake(), is_cancelled()).1).unwrap();
        let next = move || (gate.park_until(Deadline::NEVER), is_cancelled()).1;
        let next = timer.submit_after(NOW, next).unwrap();
        started.park_until(Deadline::NEVER);
        first.cancel();
        cancelled.wake();
        assert!(!next.join().unwrap());
        first.join().unwrap()
    });
}

#[test]
fn a_cancel_prevents_the_run_or_wakes_it_from_its_sleep() {
    for (on_executor, from_beneath) in [(false, false), (false, true), (true, false), (true, true)]
    {
        check([(true, 0), (false, 1)], move || {
            let (executor, builder) = (OnePlace::default(), Timer::builder());
            let builder = if on_executor { builder.executor(executor.clone()) } else { builder };
            let timer = builder.build().unwrap();
            let task = timer.submit_after(NOW, || CancelToken::current().sleep(Duration::MAX));
            let task = task.unwrap();
            let prevented = if from_beneath { task.task().cancel() } else { task.cancel() };
            assert_eq!(task.join().is_err(), prevented);
            let fired = timer.stats().fired;
            drop(timer);
            executor.join();
            (prevented, fired)
        });
    }
}

#[test]
fn runs_that_crowd_each_other_out_keep_their_time() {
    check_with_preemptions(1, [0, 1], || {
        let (clock, executor, runs) = (ManualClock::new(), OnePlace::default(), Runs::default());
        let timer = Timer::builder().clock(&clock).executor(executor.clone()).build().unwrap();
        (0..2).for_each(|_| _ = timer.schedule(SECOND, runs.task()).unwrap());
        clock.advance(SECOND);
        assert_eq!(runs.count(), 2);
        let deferred = timer.stats().deferred;
        drop(timer);
        executor.join();
        deferred
    });
}

#[test]
fn a_manual_clock_waits_for_a_run_that_has_left_the_line() {
    check([1], || {
        let (clock, line, runs) = (ManualClock::new(), Line::default(), Runs::default());
        let timer = Timer::builder().clock(&clock).executor(line.clone()).build().unwrap();
        timer.schedule(NOW, runs.task()).unwrap();
        let job = line.admit_next();
        let worker = thread::spawn(|| job.run());
        clock.advance(SECOND);
        let count = runs.count();
        worker.join().unwrap();
        count
    });
}

#[test]
fn a_manual_clock_does_not_wait_for_a_run_in_the_line() {
    check([2], || {
        let (clock, line) = (ManualClock::new(), Line::default());
        let timer = Timer::builder().clock(&clock).executor(line).build().unwrap();
        (0..2).for_each(|_| _ = timer.schedule(SECOND, || unreachable!()).unwrap());
        clock.advance(2 * SECOND);
        let deferred = timer.stats().deferred;
        drop(timer.shutdown_now());
        deferred
    });
}

#[test]
fn a_cancel_that_overtakes_its_carrier_still_frees_the_place() {
    check([0, 1], || {
        let line = Line::default();
        let timer = Timer::builder().executor(line.clone()).build().unwrap();
        assert!(timer.schedule(NOW, || unreachable!()).unwrap().cancel());
        drain(&timer);
        assert!(line.0.waiters.lock().is_empty(), "a dead carrier keeps its place");
        timer.stats().deferred
    });
}

#[test]
fn a_shutdown_that_overtakes_a_carrier_still_frees_the_place() {
    check([0, 1], || {
        let line = Line::default();
        let timer = Timer::builder().executor(line.clone()).build().unwrap();
        timer.schedule(NOW, || unreachable!()).unwrap();
        drop(timer.shutdown_now());
        assert!(timer.await_termination(Duration::MAX));
        assert!(line.0.waiters.lock().is_empty(), "a dead carrier keeps its place");
        timer.stats().deferred
    });
}

#[test]
fn every_waiter_for_termination_outlasts_the_thread() {
    check([[1, 1]], || {
        let exits = Runs::default();
        let count_exit = exits.clone();
        let factory = move |new: NewThread| {
            let count_exit = count_exit.task();
            Ok(thread::spawn(move || (new.run(), count_exit()).0))
        };
        let timer = Timer::builder().thread_factory(factory).build().unwrap();
        timer.schedule(SECOND, || ()).unwrap();
        timer.shutdown();
        let scheduler = timer.scheduler();
        let wait = move || (scheduler.await_termination(Duration::MAX), exits.count()).1;
        let other = thread::spawn(wait.clone());
        [wait(), other.join().unwrap()]
    });
}

#[test]
fn a_timed_shutdown_ends_with_the_last_due_run() {
    check([(1, 1)], || {
        let (timer, runs) = (Timer::new(), Runs::default());
        timer.schedule(NOW, runs.task()).unwrap();
        timer.schedule(9 * SECOND, || unreachable!()).unwrap();
        let report = timer.shutdown_timeout(SECOND);
        assert_eq!((report.still_running, report.threads_alive), (0, 0));
        (runs.count(), report.never_ran.len())
    });
}

#[test]
fn run_now_racing_a_run_is_never_lost() {
    check([1, 2], || {
        let (timer, requests) = (Timer::new(), Runs::default());
        let seen = requests.clone();
        let task = timer.schedule_repeating(NOW, move |run| match seen.0.fetch_add(0, Relaxed) {
            0 => Next::After(Duration::MAX),
            _ => Next::Stop(run.number()),
        });
        let task = task.unwrap();
        requests.task()();
        task.run_now();
        task.join().unwrap()
    });
}

#[test]
fn pause_racing_the_deadline_holds_the_task_or_finds_it_started() {
    check([true, false], || {
        let timer = Timer::new();
        let task = timer.submit_after(SECOND, || ()).unwrap();
        pass_time(SECOND);
        let is_held = task.pause();
        assert!(!is_held || task.state() == TimerState::Pending, "a paused task ran");
        assert_eq!(task.resume(), is_held);
        task.join().unwrap();
        is_held
    });
}

#[test]
fn a_wall_schedule_that_two_threads_ask_runs_once() {
    check([1], || {
        let (clock, runs) = (ManualClock::new(), Runs::default());
        clock.set_wall_time(UNIX_EPOCH);
        let timer = Timer::builder().clock(&clock).build().unwrap();
        let (only, count) = (UNIX_EPOCH + SECOND, runs.task());
        let schedule = move |time: SystemTime| (time < only).then_some(only);
        let task = timer.schedule_on(schedule, move |_| count()).unwrap();
        clock.advance(SECOND);
        task.join().unwrap();
        runs.count()
    });
}

#[test]
fn a_wall_schedule_that_answers_late_leaves_a_reset_standing() {
    check([Some(UNIX_EPOCH + 9 * SECOND)], || {
        let clock = ManualClock::new();
        clock.set_wall_time(UNIX_EPOCH);
        let timer = Timer::builder().clock(&clock).build().unwrap();
        let task = timer.schedule_on(|time| Some(time + 2 * SECOND), |_| ()).unwrap();
        assert!(task.reset(9 * SECOND));
        // The thread has given its answer by the time that it runs this.
        timer.submit_after(NOW, || ()).unwrap().join().unwrap();
        task.next_run()
    });
}

#[test]
fn a_timer_loses_nothing_to_the_drop_of_its_pool() {
    check([0, 1], || {
        let pool = Pool::default();
        let timer = Timer::builder().executor(pool.clone()).build().unwrap();
        let task = timer.submit_after(SECOND, || 7).unwrap();
        let dropper = thread::spawn(move || pool.end(ExecutorEnd::Dropped));
        pass_time(SECOND);
        let run_by_the_pool = dropper.join().unwrap();
        assert_eq!((task.join().unwrap(), timer.is_shutdown()), (7, false));
        run_by_the_pool
    });
}

#[test]
fn a_pool_that_is_shut_down_first_gets_the_run_that_is_due() {
    check([(1, 1)], || {
        let (pool, runs) = (Pool::default(), Runs::default());
        let timer = Timer::builder().executor(pool.clone()).build().unwrap();
        timer.schedule_at_fixed_rate(NOW, SECOND, runs.task()).unwrap();
        let ran = (pool.end(ExecutorEnd::ShutDown), runs.count());
        assert!(timer.await_termination(Duration::MAX));
        ran
    });
}

#[test]
fn a_timer_that_is_dropped_as_its_pool_is_leaves_it_the_run_that_is_due() {
    check([(1, 1)], || {
        let (pool, runs) = (Pool::default(), Runs::default());
        let timer = Timer::builder().executor(pool.clone()).build().unwrap();
        timer.schedule(NOW, runs.task()).unwrap();
        let scheduler = timer.scheduler();
        let dropper = thread::spawn(|| drop(timer));
        let ran = (pool.end(ExecutorEnd::Dropped), runs.count());
        dropper.join().unwrap();
        assert!(scheduler.await_termination(Duration::MAX));
        ran
    });
}

#[test]
fn the_drop_outlasts_the_run_that_is_due() {
    check([1], || {
        let (timer, runs) = (Timer::new(), Runs::default());
        timer.schedule_at_fixed_rate(NOW, SECOND, runs.task()).unwrap();
        drop(timer);
        runs.count()
    });
}

#[test]
fn a_dead_state_wakes_the_thread_to_drop_it() {
    struct State(Arc<Parker>);
    impl Drop for State {
        fn drop(&mut self) {
            self.0.wake_by_ref();
        }
    }
    check([true], || {
        let (timer, dropped) = (Timer::new(), Arc::<Parker>::default());
        let tell = Arc::clone(&dropped);
        let local = WorkerLocal::new(move || Ok::<_, ()>(State(Arc::clone(&tell))));
        let theirs = local.clone();
        timer.submit_after(NOW, move || theirs.with(|_| ())).unwrap().join().unwrap().unwrap();
        drop(local);
        dropped.park_until(Deadline::NEVER)
    });
}

#[test]
fn a_streak_keeps_the_order() {
    check_with_preemptions(1, [false, true], || {
        let (pool, log) = (Unbounded(Arc::default()), Arc::default());
        let (_timer, jobs) = pool.in_a_hold(&log);
        pass_time(SECOND);
        jobs.into_iter().for_each(Job::run);
        while log.lock().len() < 4 {
            pool.next_job().run();
        }
        assert_eq!(*log.lock(), [0, 1, 2, 3]);
        pool.0.streak_runs.count() > 0
    });
}

#[test]
fn a_streak_that_the_pool_refuses_ends_the_hold() {
    check_with_preemptions(1, [vec![0, 1, 2, 3]], || {
        let state = UnboundedState { has_other_work: true, ..Default::default() };
        let (pool, log) = (Unbounded(Arc::new(state)), Arc::default());
        let (_timer, jobs) = pool.in_a_hold(&log);
        jobs.into_iter().for_each(Job::run);
        (0..2).for_each(|_| pool.next_job().run());
        log.lock().clone()
    });
}

#[test]
fn the_drop_ends_a_hold() {
    check_with_preemptions(1, [2], || {
        let pool = Unbounded(Arc::default());
        let (timer, jobs) = pool.in_a_hold(&Arc::default());
        drop(timer);
        let handed_over = std::mem::take(&mut *pool.0.queue.lock());
        let count = handed_over.len();
        jobs.into_iter().chain(handed_over).for_each(Job::run);
        count
    });
}
