//! Scopes.

use shiftwork_pool::CancelSource;
use shiftwork_sync::atomic::{AtomicUsize, Ordering::Relaxed};
use shiftwork_sync::model::{check, check_with_preemptions};

use crate::{Gate, meanwhile, sized};

struct CountsDrop<'a>(&'a AtomicUsize);

impl Drop for CountsDrop<'_> {
    fn drop(&mut self) {
        self.0.fetch_add(1, Relaxed);
    }
}

#[test]
fn scope_outlives_its_tasks() {
    check([false, true], || {
        let pool = sized(1, 1).build().unwrap();
        let drops = AtomicUsize::new(0);
        let was_finished = pool.scope(|scope| {
            let parent = scope.submit(|| {
                drop(scope.submit(|| CountsDrop(&drops)).unwrap());
                CountsDrop(&drops)
            });
            parent.unwrap().is_finished()
        });
        assert_eq!(drops.load(Relaxed), 2);
        was_finished.unwrap()
    });
}

/// The second closure comes before, while or after the first one's offer is taken.
#[test]
fn scope_outlives_its_closures() {
    check([()], || {
        let pool = sized(1, 1).build().unwrap();
        let ended = AtomicUsize::new(0);
        let end = || _ = ended.fetch_add(1, Relaxed);
        let scoped = pool.scope(|scope| {
            scope.execute(|| (scope.execute(end).unwrap(), end()).0).unwrap();
            scope.execute(end).unwrap();
        });
        assert_eq!((ended.load(Relaxed), pool.stats().completed), (3, 3));
        scoped.unwrap();
    });
}

#[test]
fn closure_behind_a_blocked_one_finds_a_worker() {
    check_with_preemptions(1, [()], || {
        let (pool, gate) = (sized(2, 2).build().unwrap(), Gate::new(1));
        let scoped = pool.scope(|scope| {
            scope.execute(gate.waiting()).unwrap();
            scope.execute(gate.knocking()).unwrap();
        });
        scoped.unwrap();
    });
}

/// The other worker waits for the task that it has added, so only the scope's own can run that.
#[test]
fn scope_on_a_worker_is_woken_for_a_new_task() {
    check_with_preemptions(1, [()], || {
        let pool = sized(2, 2).build().unwrap();
        let task = pool.submit_with(pool.handle(), |pool| {
            let (has_started, has_run) = (Gate::new(1), Gate::new(1));
            pool.scope(|scope| {
                let parent = scope.submit(|| {
                    has_started.knock();
                    drop(scope.submit(has_run.knocking()).unwrap());
                    has_run.wait();
                });
                drop(parent.unwrap());
                has_started.wait();
            })
        });
        task.unwrap().join().unwrap().unwrap();
    });
}

#[test]
fn scope_against_shutdown_now() {
    check([false, true], || {
        let pool = sized(1, 1).build().unwrap();
        pool.execute(|| ()).unwrap();
        let closer = meanwhile(&pool, |pool| assert!(pool.shutdown_now().is_empty()));
        let (drops, runs) = (AtomicUsize::new(0), AtomicUsize::new(0));
        let borrowed = (CountsDrop(&drops), &runs);
        let task = || {
            let (_dropped, runs) = { borrowed };
            runs.fetch_add(1, Relaxed);
        };
        let result = pool.scope(|scope| drop(scope.execute(task)));
        assert_eq!((drops.load(Relaxed), runs.load(Relaxed)), (1, result.is_ok().into()));
        closer.join().unwrap();
        result.is_ok()
    });
}

#[test]
fn callback_of_a_task_runs_once_within_its_scope() {
    check([false, true], || {
        let (pool, group) = (sized(1, 1).build().unwrap(), CancelSource::new());
        let calls = AtomicUsize::new(0);
        let scoped = pool.scope(|scope| {
            let task = scope.task().token(&group.token());
            task.on_end_or_cancel(|| _ = calls.fetch_add(1, Relaxed)).execute(|| ()).unwrap();
            group.cancel();
        });
        assert_eq!(calls.load(Relaxed), 1);
        scoped.is_ok()
    });
}
