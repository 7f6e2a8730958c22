//! Shutting down, and waiting for idleness and termination.

use std::sync::Arc;
use std::time::Duration;

use shiftwork_pool::{CancelToken, DropReason, PoolHandle, RejectReason, WorkerLocal};
use shiftwork_sync::atomic::{AtomicUsize, Ordering::Relaxed};
use shiftwork_sync::model::{check, check_with_preemptions};

use crate::{Gate, meanwhile, sized};

#[test]
fn submit_against_shutdown() {
    check([false, true], || {
        let pool = sized(1, 1).build().unwrap();
        pool.submit(|| ()).unwrap().join().unwrap();
        let closer = meanwhile(&pool, |pool| pool.shutdown());
        let submitted = pool.submit(|| ());
        closer.join().unwrap();
        assert!(pool.await_termination(Duration::MAX));
        assert_eq!(pool.stats().completed, 1 + u64::from(submitted.is_ok()));
        submitted.is_ok()
    });
}

#[test]
fn submit_against_shutdown_now() {
    check(["ran", "refused", "returned"], || {
        let pool = sized(1, 1).build().unwrap();
        pool.execute(|| ()).unwrap();
        let closer = meanwhile(&pool, |pool| pool.shutdown_now().len());
        let result = pool.submit(|| ()).map_err(Into::into).and_then(|handle| handle.join());
        match (result.map_err(|error| error.drop_reason().unwrap()), closer.join().unwrap()) {
            (Ok(()), 0) => "ran",
            (Err(DropReason::Rejected(RejectReason::ShutDown)), 0) => "refused",
            (Err(DropReason::ShutDown), 1) => "returned",
            other => panic!("{other:?}"),
        }
    });
}

#[test]
fn shutdown_now_wakes_a_task_that_sleeps_on_its_token() {
    check([0, 1], || {
        let pool = sized(1, 1).build().unwrap();
        let sleeper = pool.submit(|| CancelToken::current().sleep(Duration::MAX)).unwrap();
        let had_started = pool.stats().threads_started;
        assert!(pool.shutdown_now().is_empty());
        assert!(sleeper.join().unwrap().is_err());
        had_started
    });
}

#[test]
fn wait_idle_sees_the_idle_moment() {
    check([false, true], || {
        let pool = sized(1, 1).build().unwrap();
        let first = pool.submit(|| ()).unwrap();
        let was_finished = first.is_finished();
        assert!(pool.wait_idle());
        assert!(first.is_finished());
        was_finished
    });
}

#[test]
fn terminated_pool_shows_its_tasks_effects() {
    check([false, true], || {
        let pool = sized(1, 1).build().unwrap();
        let effect = Arc::new(AtomicUsize::new(0));
        let seen = Arc::clone(&effect);
        pool.execute(move || effect.store(1, Relaxed)).unwrap();
        pool.shutdown();
        let is_terminated = pool.is_terminated();
        assert!(!is_terminated || seen.load(Relaxed) == 1);
        is_terminated
    });
}

#[test]
fn both_waiters_for_termination_outlast_the_thread() {
    check([false, true], || {
        let stops = Arc::new(AtomicUsize::new(0));
        let counted = Arc::clone(&stops);
        let pool = sized(1, 1).on_thread_stop(move || counted.store(1, Relaxed)).build().unwrap();
        pool.prestart().unwrap();
        pool.shutdown();
        let wait = move |pool: PoolHandle| {
            let came_late = pool.is_terminated();
            assert!(pool.await_termination(Duration::MAX));
            assert_eq!(stops.load(Relaxed), 1);
            came_late
        };
        let other = meanwhile(&pool, wait.clone());
        let came_late = wait(pool.handle());
        other.join().unwrap();
        came_late
    });
}

#[test]
fn termination_waits_for_a_thread_that_is_just_being_started() {
    check_with_preemptions(3, [false, true], || {
        let stopped = Arc::new(AtomicUsize::new(0));
        let counted = Arc::clone(&stopped);
        let pool = sized(1, 1).on_thread_stop(move || counted.store(1, Relaxed)).build().unwrap();
        let submitter = meanwhile(&pool, |pool| pool.execute(|| ()).is_ok());
        drop(pool);
        let has_stopped = stopped.load(Relaxed) == 1;
        assert_eq!(submitter.join().unwrap(), has_stopped);
        has_stopped
    });
}

#[test]
fn timed_shutdown_is_woken_by_the_last_exit() {
    check([0, 1], || {
        let pool = sized(1, 1).build().unwrap();
        pool.prestart().unwrap();
        let had_started = pool.stats().threads_started;
        assert_eq!(pool.shutdown_timeout(Duration::MAX).threads_alive, 0);
        had_started
    });
}

/// The parent waits on a gate, since a join would run the child itself.
#[test]
fn child_against_the_last_idle_worker_leaving() {
    check([2, 3], || {
        let (pool, both) = (sized(2, 2).build().unwrap(), Gate::new(2));
        pool.prestart().unwrap();
        let (child, meet) = (both.meeting(), both.meeting());
        let parent = move |pool: PoolHandle| {
            pool.execute(move || _ = child()).unwrap();
            meet();
        };
        let handle = pool.handle();
        pool.execute_with(pool.handle(), parent).unwrap();
        drop(pool);
        let stats = handle.stats();
        assert_eq!(stats.completed, 2);
        stats.threads_started
    });
}

#[test]
fn worker_that_lingers_for_children_leaves_with_the_last_task() {
    check([()], || {
        let (pool, is_shut_down, child_ran) =
            (sized(2, 2).build().unwrap(), Gate::new(1), Gate::new(1));
        let (wait, child, wait_for_child) =
            (is_shut_down.waiting(), child_ran.knocking(), child_ran.waiting());
        let parent = move |pool: PoolHandle| {
            wait();
            pool.execute(child).unwrap();
            wait_for_child();
        };
        pool.execute_with(pool.handle(), parent).unwrap();
        pool.shutdown();
        is_shut_down.knock();
    });
}

struct CallsOnDrop<F: Fn()>(F);

impl<F: Fn()> Drop for CallsOnDrop<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}

#[test]
fn idle_worker_drops_the_state_of_a_worker_local_that_has_gone() {
    check([()], || {
        let (pool, dropped) = (sized(1, 1).build().unwrap(), Gate::new(1));
        let gate = dropped.clone();
        let local = WorkerLocal::new(move || Ok::<_, ()>(CallsOnDrop(gate.knocking())));
        let last = pool.submit(move || local.with(|_| ()).map(|()| local)).unwrap().join();
        drop(last);
        dropped.wait();
    });
}

#[test]
fn errand_against_the_aide_falling_asleep() {
    check([()], || {
        let pool = sized(1, 1).build().unwrap();
        for _ in 0..2 {
            let dropped = Gate::new(1);
            let witness = CallsOnDrop(dropped.knocking());
            drop(pool.run(move || drop(witness)));
            dropped.wait();
        }
    });
}
