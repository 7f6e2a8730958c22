//! A task that returns can say that its run has failed.

use shiftwork_pool::rejection::CallerRuns;
use shiftwork_pool::*;

use crate::rig::*;

#[test]
fn every_form_of_a_marked_task_counts_as_completed_and_as_failed() {
    for pool in with_each_queue(100).map(Rig::new) {
        let (gate, wide) = (Gate::holding(&pool, 1), [0u8; 96]);
        pool.execute(mark_failed).unwrap();
        pool.execute(|| ()).unwrap();
        pool.execute(move || (mark_failed(), std::hint::black_box(wide)).0).unwrap();
        pool.task().name("named").execute(mark_failed).unwrap();
        pool.execute(|| (mark_failed(), fail("worse")).0).unwrap();
        let handle = pool.submit(|| (is_marked_failed(), mark_failed(), is_marked_failed()));
        drop(gate);
        assert_eq!(handle.unwrap().join().unwrap(), (false, (), true));
        pool.scope(|scope| scope.execute(mark_failed).unwrap()).unwrap();
        let counts = pool.at_rest();
        assert_eq!((counts.completed, counts.failed, counts.panicked), (7, 5, 1));
        assert_eq!(pool.panics.take(), ["worse"]);
    }
}

#[test]
fn the_hook_sees_each_mark_on_its_own_task_when_tasks_nest() {
    let outcomes = Log::default();
    let log = outcomes.clone();
    let builder = fixed(1).queue_capacity(0).rejection(CallerRuns);
    let pool = Rig::new(builder.after_task(move |_, outcome| log.push(outcome)));
    on_worker(&pool, |pool| pool.execute(mark_failed).unwrap());
    on_worker(&pool, |pool| (mark_failed(), pool.execute(|| ()).unwrap()));
    use Outcome::*;
    assert_eq!(outcomes.take(), [Failed, Completed, Completed, Failed]);
}
