//! Priorities, and queues of the user's.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use shiftwork_pool::rejection::*;
use shiftwork_pool::*;

use crate::rig::*;

/// A queue that is bounded by the sum of its jobs' weights. It panics when asked
/// to take a job named "poison", or to give up one named "stuck".
struct ByWeight {
    limit: usize,
    jobs: Mutex<VecDeque<Job>>,
}

impl ByWeight {
    fn new(limit: usize) -> Self {
        Self { limit, jobs: Mutex::default() }
    }

    fn add(&self, job: Job, evicts: bool) -> Result<Vec<Job>, PushError<Job>> {
        let Some(allowed) = self.limit.checked_sub(job.info().weight()) else {
            return Err(PushError::TooLarge(job));
        };
        let (mut jobs, mut evicted) = (self.jobs.lock().unwrap(), Vec::new());
        while jobs.iter().map(|job| job.info().weight()).sum::<usize>() > allowed {
            if !evicts {
                return Err(PushError::Full(job));
            }
            evicted.extend(jobs.pop_front());
        }
        jobs.push_back(job);
        Ok(evicted)
    }
}

impl Queue<Job> for ByWeight {
    fn try_push(&self, job: Job) -> Result<(), PushError<Job>> {
        if job.info().name() == Some("poison") {
            fail("queue");
        }
        self.add(job, false).map(drop)
    }

    fn push_evicting(&self, job: Job) -> Result<Vec<Job>, PushError<Job>> {
        self.add(job, true)
    }

    fn try_pop(&self) -> Result<Job, PopError> {
        let is_stuck = |job: &Job| job.info().name() == Some("stuck");
        if self.jobs.lock().unwrap().front().is_some_and(is_stuck) {
            fail("queue");
        }
        self.jobs.lock().unwrap().pop_front().ok_or(PopError::Empty)
    }

    fn len(&self) -> usize {
        self.jobs.lock().unwrap().len()
    }

    fn remove_if(&self, picks: &mut dyn FnMut(&Job) -> bool) -> Vec<Job> {
        let mut jobs = self.jobs.lock().unwrap();
        let mut all = Vec::from_iter(jobs.drain(..));
        let picked = all.extract_if(.., |job| picks(job)).collect();
        jobs.extend(all);
        picked
    }
}

/// A queue that is always full.
struct Refusing;

impl Queue<Job> for Refusing {
    fn try_push(&self, job: Job) -> Result<(), PushError<Job>> {
        Err(PushError::Full(job))
    }

    fn push_evicting(&self, job: Job) -> Result<Vec<Job>, PushError<Job>> {
        Err(PushError::Full(job))
    }

    fn try_pop(&self) -> Result<Job, PopError> {
        Err(PopError::Empty)
    }

    fn len(&self) -> usize {
        0
    }

    fn remove_if(&self, _: &mut dyn FnMut(&Job) -> bool) -> Vec<Job> {
        Vec::new()
    }
}

#[test]
fn a_queue_can_be_bounded_by_bytes() {
    let pool = Rig::new(fixed(1).queue(ByWeight::new(100)));
    let gate = Gate::holding(&pool, 1);
    let submit = |weight| pool.task().weight(weight).submit(move || weight);
    let [a, b, c] = [50, 1, 40].map(|weight| submit(weight).unwrap());
    assert_eq!(refusal(submit(10)), RejectReason::Full);
    let d = submit(9).unwrap();
    let e = pool.task().weight(51).rejection(DiscardOldest).submit(|| 51).unwrap();
    assert_eq!([why(a), why(b)], [DropReason::Evicted; 2]);
    drop(gate);
    assert_eq!([c, d, e].map(|handle| handle.join().unwrap()), [40, 9, 51]);
}

#[test]
fn a_task_that_can_never_fit_fails_under_every_policy() {
    for pool in with_each_policy(|| fixed(1).queue(ByWeight::new(100))).map(Rig::new) {
        let _gate = Gate::holding(&pool, 1);
        pool.task().weight(1).execute(|| ()).unwrap();
        assert_eq!(refusal(pool.task().weight(101).execute(|| ())), RejectReason::TooLarge);
        assert_eq!(pool.counts().queued, 1);
    }
}

#[test]
fn a_task_too_large_for_the_queue_gets_a_thread_while_the_pool_can_grow() {
    for growth in GROWTHS {
        let pool = Rig::new(sized(1, 2).growth(growth).queue(ByWeight::new(100)));
        let gate = Gate::holding(&pool, 1);
        pool.task().weight(101).execute(gate.task()).unwrap();
        gate.await_arrivals(2);
        assert_eq!(refusal(pool.task().weight(101).execute(|| ())), RejectReason::TooLarge);
    }
}

#[test]
fn room_for_a_small_task_wakes_its_submitter_behind_a_large_one() {
    let pool = Rig::new(fixed(1).queue(ByWeight::new(100)).rejection(Block::forever()));
    let gate = Gate::holding(&pool, 1);
    let [_big, little] = [90, 10].map(|weight| pool.task().weight(weight).submit(|| ()).unwrap());
    let [large, small] = [50, 5].map(|weight| {
        let pool = pool.handle();
        blocked(move || pool.task().weight(weight).execute(|| ()))
    });
    assert!(little.cancel());
    small.join().unwrap().unwrap();
    assert!(!large.is_finished());
    drop(gate);
    large.join().unwrap().unwrap();
}

#[test]
fn a_queue_that_always_refuses_acts_as_a_hand_off() {
    for growth in GROWTHS {
        let pool = Rig::new(sized(1, 2).growth(growth).queue(Refusing).rejection(DiscardOldest));
        let gate = Gate::holding(&pool, 2);
        assert_eq!(refusal(pool.execute(|| ())), RejectReason::Full);
        let handle = pool.handle();
        let submitter = blocked(move || handle.task().rejection(Block::forever()).execute(|| ()));
        drop(gate);
        submitter.join().unwrap().unwrap();
        assert_eq!(pool.at_rest().completed, 3);
    }
}

#[test]
fn a_queue_that_panics_leaves_the_pool_whole() {
    let pool = Rig::new(fixed(1).queue(ByWeight::new(100)));
    let gate = Gate::holding(&pool, 1);
    let before = pool.submit(|| 1).unwrap();
    assert_eq!(panic_of(|| pool.task().name("poison").execute(|| ())), "queue");
    let after = pool.submit(|| 2).unwrap();
    drop(gate);
    assert_eq!([before.join().unwrap(), after.join().unwrap()], [1, 2]);
}

#[test]
fn a_task_that_a_queue_will_not_give_up_resolves_and_costs_no_worker() {
    let pool = Rig::new(fixed(1).queue(ByWeight::new(100)));
    let gate = Gate::holding(&pool, 1);
    let stuck = pool.task().name("stuck").submit(|| ()).unwrap();
    drop(gate);
    assert_eq!(stuck.join().unwrap_err().drop_reason(), Some(DropReason::Discarded));
    assert_eq!(on_worker(&pool, |_| thread_name()), "shiftwork-1");
}

#[test]
fn the_urgent_task_runs_first_and_equals_keep_their_order() {
    for builder in [fixed(1), fixed(1).queue_capacity(102), fixed(1).queue_capacity(usize::MAX)] {
        let pool = Rig::new(builder.priorities(true));
        let (gate, ran) = (Gate::holding(&pool, 1), Log::default());
        pool.task().priority(i32::MIN).execute(ran.noting(101)).unwrap();
        let handles: Vec<_> = (1..=100).map(|n| pool.submit(ran.noting(n)).unwrap()).collect();
        pool.task().priority(i32::MAX).execute(ran.noting(0)).unwrap();
        drop(gate);
        assert!(join_all(handles).iter().all(Result::is_ok));
        pool.wait_idle();
        assert_eq!(ran.take(), Vec::from_iter(0..=101));
    }
}

#[test]
fn eviction_takes_the_least_urgent_task_even_if_it_is_the_new_one() {
    let pool = Rig::new(fixed(1).priorities(true).queue_capacity(2).rejection(DiscardOldest));
    let _gate = Gate::holding(&pool, 1);
    let [high, low, middle, lowest] =
        [9, 1, 5, 0].map(|priority| pool.task().priority(priority).submit(|| ()).unwrap());
    assert_eq!([why(low), why(lowest)], [DropReason::Evicted; 2]);
    assert!(!high.is_finished() && !middle.is_finished());
}

#[test]
fn shutdown_now_returns_tasks_by_priority() {
    let pool = Rig::new(fixed(1).priorities(true));
    let _gate = Gate::holding(&pool, 1);
    (0..4).for_each(|n| pool.task().priority(n * 3 % 4).execute(|| ()).unwrap());
    assert!(pool.shutdown_now().iter().map(|job| job.info().priority()).eq([3, 2, 1, 0]));
}

#[test]
fn priorities_work_with_a_hand_off() {
    let pool = Rig::new(fixed(1).priorities(true).queue_capacity(0));
    pool.task().priority(1).submit(|| ()).unwrap().join().unwrap();
    let _gate = Gate::holding(&pool, 1);
    assert_eq!(refusal(pool.task().priority(1).execute(|| ())), RejectReason::Full);
}

#[test]
fn a_priority_on_a_first_in_first_out_pool_is_refused() {
    let pool = Rig::new(fixed(1));
    let rejected = pool.task().priority(0).execute_with(7, |_| fail("it ran")).unwrap_err();
    assert!(rejected.to_string().ends_with("built without priorities"), "{rejected}");
    assert_eq!((rejected.into_inner(), pool.at_rest().rejected), (7, 1));
}

/// A queue that panics when it is counted or searched.
struct Uncountable(ByWeight);

impl Queue<Job> for Uncountable {
    fn try_push(&self, job: Job) -> Result<(), PushError<Job>> {
        self.0.try_push(job)
    }

    fn push_evicting(&self, job: Job) -> Result<Vec<Job>, PushError<Job>> {
        self.0.push_evicting(job)
    }

    fn try_pop(&self) -> Result<Job, PopError> {
        self.0.try_pop()
    }

    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn len(&self) -> usize {
        std::panic::resume_unwind(Box::new("len"))
    }

    fn remove_if(&self, _picks: &mut dyn FnMut(&Job) -> bool) -> Vec<Job> {
        std::panic::resume_unwind(Box::new("remove_if"))
    }
}

#[test]
fn a_queue_that_panics_breaks_off_no_cancel_scope_or_shutdown() {
    let pool = Rig::new(fixed(1).queue(Uncountable(ByWeight::new(100))));
    let scoped = on_worker(&pool, |pool| {
        let mut ran = false;
        pool.scope(|scope| scope.execute(|| ran = true).is_ok()).unwrap() && ran
    });
    assert!(scoped);

    let gate = Gate::holding(&pool, 1);
    let (cancelled, kept) = (pool.submit(|| ()).unwrap(), pool.submit(|| 7).unwrap());
    assert!(cancelled.cancel());
    assert_eq!(why(cancelled), DropReason::Cancelled);
    assert!(pool.shutdown_now().is_empty());
    drop(gate);
    assert_eq!(kept.join().unwrap(), 7);
}

#[test]
fn a_cancelled_task_above_capacity_leaves_nothing_in_a_custom_queue() {
    let pool = Rig::new(fixed(1).queue(array(1)));
    let (gate, surplus) = (Gate::holding(&pool, 1), Log::default());
    // A fallback on the watch may not block, and its second task finds the queue full.
    let log = surplus.clone();
    pool.task().start_within(MILLI).execute_or_else(pool.handle(), drop, move |pool, _| {
        pool.execute(|| ()).unwrap();
        log.push(pool.task().rejection(rejection::Block::forever()).submit(|| ()).unwrap());
    });
    pool.clock.advance(SECOND);
    assert!(surplus.take()[0].cancel());
    assert_eq!(refusal(pool.execute(|| ())), RejectReason::Full);
    let running = Gate::default();
    pool.task().rejection(rejection::DiscardOldest).execute(running.task()).unwrap();
    drop(gate);
    running.await_arrivals(1);
    pool.execute(|| ()).unwrap();
}

/// Notes how many jobs each search looks at.
struct Searched(Arc<dyn Queue<Job>>, Log<usize>);

impl Queue<Job> for Searched {
    fn try_push(&self, job: Job) -> Result<(), PushError<Job>> {
        self.0.try_push(job)
    }

    fn push_evicting(&self, job: Job) -> Result<Vec<Job>, PushError<Job>> {
        self.0.push_evicting(job)
    }

    fn try_pop(&self) -> Result<Job, PopError> {
        self.0.try_pop()
    }

    fn len(&self) -> usize {
        self.0.len()
    }

    fn remove_if(&self, picks: &mut dyn FnMut(&Job) -> bool) -> Vec<Job> {
        self.1.push(self.len());
        self.0.remove_if(picks)
    }
}

#[test]
fn cancelled_tasks_leave_a_queue_in_few_searches_and_a_refusal_takes_none() {
    for count in [1000, 1001] {
        let (queue, searches) = (Arc::new(array(count)), Log::default());
        let pool = Rig::new(fixed(1).queue(Searched(queue.clone(), searches.clone())));
        let _gate = Gate::holding(&pool, 1);
        let mut tasks = Vec::from_iter((0..count).map(|_| pool.submit(|| ()).unwrap()));
        assert_eq!((refusal(pool.execute(|| ())), searches.len()), (RejectReason::Full, 0));
        while let Some(task) = tasks.pop() {
            assert!(task.cancel());
            assert!(queue.len() <= 2 * tasks.len().max(32), "{} for {}", queue.len(), tasks.len());
        }
        assert!(searches.take().iter().sum::<usize>() <= 2 * count);
    }
}

#[test]
fn a_queue_that_is_closed_refuses_as_a_pool_that_is_shut_down() {
    let queue = shiftwork_blocking_queue::ArrayQueue::new(1);
    shiftwork_blocking_queue::BlockingQueue::close(&queue);
    let pool = Rig::new(fixed(1).queue(queue));
    let _gate = Gate::holding(&pool, 1);
    assert_eq!(refusal(pool.execute(|| ())), RejectReason::ShutDown);
}

/// A queue that gives up its newest job first.
#[derive(Default)]
struct Stack(Mutex<Vec<Job>>);

impl Queue<Job> for Stack {
    fn try_push(&self, job: Job) -> Result<(), PushError<Job>> {
        self.push_evicting(job).map(drop)
    }

    fn push_evicting(&self, job: Job) -> Result<Vec<Job>, PushError<Job>> {
        self.0.lock().unwrap().push(job);
        Ok(Vec::new())
    }

    fn try_pop(&self) -> Result<Job, PopError> {
        self.0.lock().unwrap().pop().ok_or(PopError::Empty)
    }

    fn len(&self) -> usize {
        self.0.lock().unwrap().len()
    }

    fn remove_if(&self, picks: &mut dyn FnMut(&Job) -> bool) -> Vec<Job> {
        self.0.lock().unwrap().extract_if(.., |job| picks(job)).collect()
    }
}

#[test]
fn a_queues_order_holds_for_old_and_new_workers() {
    let pool = Rig::new(fixed(1).queue(Stack::default()));
    let (_gate, ran) = (Gate::holding(&pool, 1), Log::default());
    (0..4).for_each(|n| pool.execute(ran.noting(n)).unwrap());
    pool.resize(2, 2).unwrap();
    eventually(|| ran.len() == 4);
    assert_eq!(ran.take(), [3, 2, 1, 0]);
}
