//! Full lanes, and lanes in a full pool.

use std::thread::JoinHandle;

use shiftwork_pool::rejection::{Block, Discard, DiscardOldest};

use super::*;
use crate::factories::failing;

fn bounded(pool: &PoolHandle, max_queued: usize) -> Lanes<char> {
    pool.lanes().max_running(1).max_queued(max_queued).build().unwrap()
}

fn waiting(lanes: &Lanes<char>, key: char, task: impl FnOnce() + Send + 'static) -> JoinHandle<()> {
    let lanes = lanes.clone();
    blocked(move || lanes.task(key).rejection(Block::forever()).execute(task).unwrap())
}

#[test]
fn the_policy_decides_on_a_full_lane_for_that_key_alone() {
    let pool = Rig::new(fixed(1));
    let lanes = bounded(&pool, 2);
    let _gate = holding(&lanes, 'a');
    let submit = |key| lanes.task(key).submit(|| ());
    let [_, oldest, _] = ['b', 'a', 'a'].map(|key| submit(key).unwrap());
    assert_eq!(refusal(submit('a')), RejectReason::Full);
    let timed = lanes.task('a').rejection(Block::at_most(MILLI));
    assert_eq!(refusal(timed.execute(|| ())), RejectReason::TimedOut);
    assert_eq!(
        why(lanes.task('a').rejection(Discard).submit(|| ()).unwrap()),
        DropReason::Discarded
    );
    (0..5).for_each(|_| pool.execute(|| ()).unwrap());
    lanes.task('a').rejection(DiscardOldest).execute(|| ()).unwrap();
    assert_eq!(why(oldest), DropReason::Evicted);
    _ = submit('b').unwrap();
    assert_eq!((lanes.queued(&'a'), lanes.queued(&'b'), pool.counts().queued), (2, 2, 9));
}

#[test]
fn a_lane_with_no_queue_takes_only_what_starts_at_once() {
    let pool = Rig::new(fixed(2).rejection(DiscardOldest));
    let lanes = bounded(&pool, 0);
    let _a = holding(&lanes, 'a');
    assert_eq!(refusal(lanes.task('a').execute(|| ())), RejectReason::Full);
    let _b = holding(&lanes, 'b');
    pool.execute(|| ()).unwrap();
    assert_eq!(refusal(lanes.task('c').execute(|| ())), RejectReason::Full);
}

#[test]
fn a_submitter_that_waits_for_its_lane_holds_up_no_other() {
    let (pool, log) = (Rig::new(fixed(2).queue_capacity(2)), Log::default());
    let lanes = bounded(&pool, 1);
    let (a, b) = (holding(&lanes, 'a'), holding(&lanes, 'b'));
    lanes.task('a').execute(log.noting(1)).unwrap();
    let first = waiting(&lanes, 'a', log.noting(2));
    lanes.task('b').execute(|| ()).unwrap();
    let second = waiting(&lanes, 'c', || ());
    drop(b);
    second.join().unwrap();
    assert!(!first.is_finished());
    drop(a);
    first.join().unwrap();
    pool.at_rest();
    assert_eq!(log.take(), [1, 2]);
}

#[test]
fn a_task_that_can_start_passes_the_hung_tenant_that_fills_the_pool() {
    let pool = Rig::new(fixed(2).queue_capacity(3));
    let lanes = bounded(&pool, 9);
    let hung = holding(&lanes, 'a');
    (0..3).for_each(|_| lanes.task('a').execute(|| ()).unwrap());
    assert_eq!(refusal(lanes.task('a').execute(|| ())), RejectReason::Full);
    let stuck = waiting(&lanes, 'a', || ());
    let newcomer = holding(&lanes, 'b');
    let behind = waiting(&lanes, 'c', || ());
    drop(newcomer);
    behind.join().unwrap();
    assert!(!stuck.is_finished());
    drop(hung);
    stuck.join().unwrap();
}

#[test]
fn room_goes_to_the_waiting_lanes_in_turn() {
    let (pool, log) = (Rig::new(fixed(1).queue_capacity(0)), Log::default());
    let (lanes, gate) = (pool.lanes().build().unwrap(), Gate::holding(&pool, 1));
    let waiters = Vec::from_iter("aaaabbc".chars().map(|it| waiting(&lanes, it, log.noting(it))));
    drop(gate);
    waiters.into_iter().for_each(|waiter| waiter.join().unwrap());
    pool.at_rest();
    assert_eq!(String::from_iter(log.take()), "abcabaa");
}

#[test]
fn a_full_pool_evicts_from_its_longest_lane() {
    let pool = Rig::new(fixed(1).queue_capacity(6).rejection(DiscardOldest));
    let (lanes, _gate) = (capped(&pool, 1), Gate::holding(&pool, 1));
    let tasks = Vec::from_iter("baaaaacb".chars().map(|it| lanes.task(it).submit(|| ()).unwrap()));
    let evicted = Vec::from_iter((0..8).filter(|&n| tasks[n].is_finished()));
    assert_eq!((evicted, ['a', 'b', 'c'].map(|key| lanes.queued(&key))), (vec![1, 2], [3, 2, 1]));
}

#[test]
fn the_newcomer_counts_towards_the_longest_lane() {
    for keys in ["nqn", "qnn"] {
        let pool = Rig::new(fixed(1).queue_capacity(2).rejection(DiscardOldest));
        let (lanes, _gate) = (capped(&pool, 1), Gate::holding(&pool, 1));
        keys.chars().for_each(|key| lanes.task(key).execute(|| ()).unwrap());
        assert_eq!(['n', 'q'].map(|key| lanes.queued(&key)), [1, 1]);
    }
}

#[test]
fn a_waiter_for_a_lane_with_no_queue_takes_turns_with_the_queued_tasks() {
    let (pool, log) = (Rig::new(fixed(1).priorities(true)), Log::default());
    let (lanes, gate) = (bounded(&pool, 0), Gate::holding(&pool, 1));
    (0..4).for_each(|_| pool.execute(log.noting('-')).unwrap());
    let waiters = Vec::from_iter("aab".chars().map(|it| waiting(&lanes, it, log.noting(it))));
    pool.task().priority(1).execute(log.noting('!')).unwrap();
    drop(gate);
    waiters.into_iter().for_each(|waiter| waiter.join().unwrap());
    pool.at_rest();
    assert_eq!(String::from_iter(log.take()), "!a-b-a--");
}

#[test]
fn tasks_that_keep_resubmitting_to_their_full_lane_do_not_keep_its_waiters_out() {
    fn again(lanes: Lanes<char>, number: usize, ran: Log<usize>, served: Log<()>) {
        ran.push(number);
        if served.len() < 3 && number < 500 {
            let next = move |lanes| again(lanes, number + 2, ran, served);
            lanes.task('a').execute_with(lanes.clone(), next).unwrap();
        }
    }
    for (capacity, max_queued) in [(9, 0), (9, 1), (9, 2), (0, 1), (0, usize::MAX)] {
        let pool = Rig::new(fixed(1).queue_capacity(capacity).rejection(Block::forever()));
        let (lanes, gate) = (bounded(&pool, max_queued), Gate::default());
        let (ran, served) = (Log::default(), Log::default());
        let (same, logs) = (lanes.clone(), (ran.clone(), served.clone()));
        let wait = gate.task();
        let first = move || {
            (0..2).for_each(|number| again(same.clone(), number, logs.0.clone(), logs.1.clone()));
            wait();
        };
        lanes.task('a').execute(first).unwrap();
        gate.await_arrivals(1);
        let waiters = [(); 3].map(|()| waiting(&lanes, 'a', served.noting(())));
        drop(gate);
        waiters.into_iter().for_each(|waiter| waiter.join().unwrap());
        pool.at_rest();
        let ran = ran.take();
        assert!(ran.len() < 20 && ran.is_sorted(), "{capacity}, {max_queued}: {ran:?}");
    }
}

#[test]
fn the_lane_that_has_waited_longest_gets_room_first_and_not_the_oldest_lane() {
    let (pool, log) = (Rig::new(fixed(2).queue_capacity(0)), Log::default());
    let lanes = pool.lanes().build().unwrap();
    let (_older, gate) = (holding(&lanes, 'a'), Gate::holding(&pool, 1));
    let waiters = ['b', 'a'].map(|key| waiting(&lanes, key, log.noting(key)));
    drop(gate);
    waiters.into_iter().for_each(|waiter| waiter.join().unwrap());
    eventually(|| log.len() == 2);
    assert_eq!(log.take(), ['b', 'a']);
}

#[test]
fn a_waiter_that_its_cap_holds_back_leaves_a_free_worker_to_another_lanes() {
    let pool = Rig::new(fixed(2));
    let lanes = bounded(&pool, 0);
    let (at_cap, gate) = (holding(&lanes, 'a'), Gate::holding(&pool, 1));
    let [held, other] = ['a', 'b'].map(|key| waiting(&lanes, key, || ()));
    drop(gate);
    other.join().unwrap();
    assert_eq!((counts(&lanes, 'a'), pool.stats().waiting_for_room), ((0, 1), 1));
    drop(at_cap);
    held.join().unwrap();
}

#[test]
fn a_lane_that_has_gone_is_not_asked_to_give_up_a_task() {
    let pool = Rig::new(fixed(1).queue_capacity(0).rejection(DiscardOldest));
    let lanes = capped(&pool, 1);
    for key in [Some('a'), None, Some('b'), None] {
        let gate = key.map_or_else(|| Gate::holding(&pool, 1), |key| holding(&lanes, key));
        assert_eq!(refusal(pool.execute(|| ())), RejectReason::Full);
        drop(gate);
        pool.wait_idle();
    }
}

#[test]
fn a_waiter_starts_after_the_tasks_that_its_serial_lane_took_above_capacity() {
    let pool = Rig::new(fixed(1).rejection(Block::forever()));
    let (lanes, gate, log) = (bounded(&pool, 0), Gate::default(), Log::default());
    let (wait, inner) = (gate.task(), log.clone());
    let parent = move |lanes: Lanes<char>| {
        (0..4).for_each(|n| lanes.task('a').execute(inner.noting(n)).unwrap());
        wait();
    };
    lanes.task('a').execute_with(lanes.clone(), parent).unwrap();
    gate.await_arrivals(1);
    let waiter = waiting(&lanes, 'a', log.noting(4));
    drop(gate);
    waiter.join().unwrap();
    pool.at_rest();
    assert_eq!(log.take(), [0, 1, 2, 3, 4]);
}

#[test]
fn a_task_above_capacity_whose_thread_fails_to_start_takes_no_room_afterwards() {
    let builder = fixed(1).priorities(true).queue_capacity(1).rejection(Block::forever());
    let pool = Rig::new(builder.thread_factory(failing(|call| call > 1)));
    let (lanes, urgent) = (bounded(&pool, 0), Gate::default());
    let (handle, wait) = (pool.handle(), urgent.task());
    let submit_both = move |lanes: Lanes<char>| {
        handle.task().priority(1).execute(wait).unwrap();
        lanes.task('a').execute(|| ()).unwrap();
    };
    lanes.task('a').execute_with(lanes.clone(), submit_both).unwrap();
    urgent.await_arrivals(1);
    pool.resize(2, 2).unwrap();
    assert_eq!((counts(&lanes, 'a'), pool.stats().failed_starts), ((1, 0), 1));
    let waiter = waiting(&lanes, 'a', || ());
    drop(urgent);
    waiter.join().unwrap();
    assert_eq!(pool.at_rest().completed, 4);
}
