use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};
use std::{panic, thread};

use shiftwork_delay_heap::{DelayQueue, ManualClock, PopError, PushError};

use crate::sleepers::Sleepers;

const SECOND: Duration = Duration::from_secs(1);

struct Bomb(mpsc::Sender<()>);

impl Drop for Bomb {
    fn drop(&mut self) {
        self.0.send(()).unwrap();
        panic::resume_unwind(Box::new("bomb"));
    }
}

/// Starts `count` consumers that pop once each, and lets them fall asleep. The result
/// waits for the next of them, and lets the others fall asleep again.
fn consumers(queue: &Arc<DelayQueue<u32>>, count: usize) -> impl Fn() -> Result<u32, PopError> {
    let ((sender, results), sleepers) = (mpsc::channel(), Arc::new(Sleepers::default()));
    for _ in 0..count {
        let (queue, sender, sleepers) = (Arc::clone(queue), sender.clone(), Arc::clone(&sleepers));
        thread::spawn(move || {
            sleepers.enlist();
            sender.send(queue.pop())
        });
    }
    sleepers.wait_for(count);
    move || {
        let result = results.recv_timeout(10 * SECOND).expect("a consumer was left asleep");
        sleepers.wait_for(count);
        result
    }
}

#[test]
fn an_item_never_comes_early_on_the_system_clock() {
    let queue = DelayQueue::new();
    let start = Instant::now();
    let delay = Duration::from_millis(5);
    queue.push_at(start + 2 * delay, 2).unwrap();
    assert_eq!(queue.pop_timeout(10 * SECOND), Ok(2));
    assert!(start.elapsed() >= 2 * delay);

    let start = Instant::now();
    queue.push_after(delay, 1).unwrap();
    assert_eq!(queue.pop_timeout(10 * SECOND), Ok(1));
    assert!(start.elapsed() >= delay);
}

#[test]
fn each_item_goes_to_one_of_many_consumers_as_it_comes_due() {
    let clock = ManualClock::new();
    let queue = Arc::new(DelayQueue::with_clock(&clock));
    let next = consumers(&queue, 8);
    for n in (1..=6).rev() {
        queue.push_after(n * SECOND, n).unwrap();
    }
    queue.close();
    for n in 1..=5 {
        clock.advance(SECOND);
        assert_eq!(next(), Ok(n));
    }
    clock.advance(SECOND);
    let last = [next(), next(), next()];
    assert!(last.contains(&Ok(6)));
    assert_eq!(last.iter().filter(|&&result| result == Err(PopError::Closed)).count(), 2);
}

#[test]
fn a_sleeping_consumer_is_woken_by_a_push_and_by_the_clock() {
    let clock = ManualClock::new();
    let queue = Arc::new(DelayQueue::with_clock(&clock));
    queue.push_after(SECOND, 2).unwrap();
    let next = consumers(&queue, 2);
    queue.push_after(Duration::ZERO, 1).unwrap();
    assert_eq!(next(), Ok(1));
    clock.advance(SECOND);
    assert_eq!(next(), Ok(2));
}

#[test]
fn a_closed_queue_refuses_pushes_and_keeps_its_deadlines() {
    let clock = ManualClock::new();
    let queue = DelayQueue::with_clock(&clock);
    queue.push_after(SECOND, 'a').unwrap();
    queue.push_at(clock.now() + SECOND, 'b').unwrap();
    assert!(!queue.is_closed());
    queue.close();
    assert!(queue.is_closed());
    assert_eq!(queue.push_after(SECOND, 'c').map_err(PushError::into_inner), Err('c'));
    assert_eq!(queue.try_pop(), Err(PopError::Empty));
    clock.advance(SECOND);
    assert_eq!(queue.iter().collect::<String>(), "ab");
    assert_eq!(queue.try_pop(), Err(PopError::Closed));
}

#[test]
fn close_and_drain_returns_everything_in_order_and_releases_consumers() {
    let queue = Arc::new(DelayQueue::new());
    let next = consumers(&queue, 2);
    queue.push_after(Duration::MAX, 2).unwrap();
    queue.push_after(3600 * SECOND, 1).unwrap();
    assert_eq!(queue.close_and_drain(), [1, 2]);
    assert_eq!([next(), next()], [Err(PopError::Closed); 2]);
}

#[test]
fn an_item_can_be_removed_or_reset_until_it_is_popped() {
    let clock = ManualClock::new();
    let queue = DelayQueue::with_clock(&clock);
    let removed = queue.push_after(SECOND, "removed").unwrap();
    let moved = queue.push_after(2 * SECOND, "moved").unwrap();
    assert_eq!(queue.remove(removed), Some("removed"));
    assert_eq!((queue.len(), queue.is_empty()), (1, false));

    clock.advance(SECOND);
    assert!(queue.reset(moved, 2 * SECOND));
    clock.advance(SECOND);
    assert_eq!(queue.try_pop(), Err(PopError::Empty));
    clock.advance(SECOND);
    assert_eq!(queue.try_pop(), Ok("moved"));
    assert!(!queue.reset(moved, SECOND));
    assert_eq!(queue.remove(moved), None);
    assert!(queue.is_empty());
}

#[test]
fn a_huge_delay_means_never_and_a_time_out_stays_real() {
    let clock = ManualClock::new();
    let queue = DelayQueue::with_clock(&clock);
    queue.push_after(Duration::MAX, 1).unwrap();
    queue.push_after(Duration::from_secs(1 << 62), 2).unwrap();
    clock.advance(Duration::MAX);
    assert_eq!(queue.pop_timeout(Duration::from_millis(1)), Err(PopError::TimedOut));
    queue.push_after(Duration::ZERO, 3).unwrap();
    assert_eq!(queue.pop_timeout(Duration::MAX), Ok(3));
}

#[test]
fn deadlines_from_before_the_clock_began_keep_their_order() {
    let clock = ManualClock::new();
    for queue in [DelayQueue::new(), DelayQueue::with_clock(&clock)] {
        for seconds_ago in [20, 40, 30] {
            let deadline = clock.now().checked_sub(seconds_ago * SECOND).unwrap();
            queue.push_at(deadline, seconds_ago).unwrap();
        }
        assert_eq!(queue.close_and_drain(), [40, 30, 20]);
    }
}

#[test]
fn dropping_the_queue_drops_every_item_although_several_panic() {
    let (queue, (sender, drops)) = (DelayQueue::new(), mpsc::channel());
    (0..3).for_each(|_| _ = queue.push_after(SECOND, Bomb(sender.clone())).unwrap());
    let payload = panic::catch_unwind(|| drop(queue)).unwrap_err();
    assert_eq!((payload.downcast_ref(), drops.try_iter().count()), (Some(&"bomb"), 3));
}

#[test]
fn try_iter_takes_only_what_is_due_and_a_loop_takes_the_rest() {
    let clock = ManualClock::new();
    let queue = DelayQueue::with_clock(&clock);
    (1..=3).for_each(|n| _ = queue.push_after(n * SECOND, n).unwrap());
    clock.advance(2 * SECOND);
    assert_eq!(Vec::from_iter(queue.try_iter()), [1, 2]);
    queue.close();
    clock.advance(SECOND);
    assert_eq!(Vec::from_iter(&queue), [3]);
}

#[test]
fn retain_asks_in_order_and_keeps_keys_and_deadlines() {
    let clock = ManualClock::new();
    let queue = DelayQueue::with_clock(&clock);
    let keys = [(3, 'e'), (1, 'a'), (2, 'c'), (1, 'b'), (2, 'd')]
        .map(|(seconds, item)| queue.push_after(seconds * SECOND, item).unwrap());
    let mut seen = String::new();
    queue.retain(|&item| {
        seen.push(item);
        item != 'a' && item != 'd'
    });
    assert_eq!(seen, "abcde");
    assert_eq!([keys[1], keys[0]].map(|key| queue.remove(key)), [None, Some('e')]);
    clock.advance(SECOND);
    assert_eq!((String::from_iter(queue.try_iter()), queue.len()), ("b".into(), 1));
}

#[test]
fn a_panicking_predicate_changes_nothing() {
    let queue = DelayQueue::new();
    (1..=3).for_each(|n| _ = queue.push_after(n * SECOND, n).unwrap());
    let keep = |&n: &u32| if n < 3 { false } else { panic::resume_unwind(Box::new(())) };
    panic::catch_unwind(|| queue.retain(keep)).unwrap_err();
    assert_eq!(queue.close_and_drain(), [1, 2, 3]);
}

fn ways_to_empty<T>() -> [fn(&DelayQueue<T>); 2] {
    [DelayQueue::clear, |queue| queue.retain(|_| false)]
}

#[test]
fn emptying_leaves_the_queue_open_and_releases_consumers_once_it_is_closed() {
    for empty in ways_to_empty() {
        let queue = Arc::new(DelayQueue::new());
        let old = queue.push_after(3600 * SECOND, 9).unwrap();
        let next = consumers(&queue, 3);
        empty(&queue);
        queue.push_after(Duration::MAX, 9).unwrap();
        assert_eq!(queue.remove(old), None);
        queue.push_after(Duration::ZERO, 1).unwrap();
        assert_eq!(next(), Ok(1));
        queue.close();
        empty(&queue);
        assert_eq!([next(), next()], [Err(PopError::Closed); 2]);
    }
}

#[test]
fn emptying_drops_every_item_outside_the_lock_although_several_panic() {
    struct CallsBack(Arc<DelayQueue<(CallsBack, Bomb)>>);

    impl Drop for CallsBack {
        fn drop(&mut self) {
            assert!(self.0.is_empty());
        }
    }

    for empty in ways_to_empty() {
        let (queue, (sender, drops)) = (Arc::new(DelayQueue::new()), mpsc::channel());
        let item = || (CallsBack(Arc::clone(&queue)), Bomb(sender.clone()));
        (0..3).for_each(|_| _ = queue.push_after(SECOND, item()).unwrap());
        let payload = panic::catch_unwind(|| empty(&queue)).unwrap_err();
        assert_eq!((payload.downcast_ref(), drops.try_iter().count()), (Some(&"bomb"), 3));
    }
}
