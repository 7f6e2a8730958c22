//! Models of the delay queue's sleep-and-wake protocol. A lost wake-up shows as a deadlock.
//!
//! `pass_time` wakes every sleeper, so a model of a wake-up must do without it.

#![cfg(shiftwork_loom)]

use std::sync::Arc;
use std::time::Duration;

use shiftwork_delay_heap::{DelayQueue, ManualClock, PopError};
use shiftwork_sync::model::{check, pass_time};
use shiftwork_sync::thread::{self, JoinHandle};

const SECOND: Duration = Duration::from_secs(1);

fn consumer(queue: &Arc<DelayQueue<u8>>) -> JoinHandle<Option<u8>> {
    let queue = Arc::clone(queue);
    thread::spawn(move || queue.pop().ok())
}

#[test]
fn an_earlier_item_wakes_a_consumer_that_watches_a_later_one() {
    check([Some(1)], || {
        let queue = Arc::new(DelayQueue::new());
        queue.push_after(9 * SECOND, 9).unwrap();
        let consumer = consumer(&queue);
        queue.push_after(Duration::ZERO, 1).unwrap();
        consumer.join().unwrap()
    });
}

#[test]
fn a_consumer_that_leaves_with_an_item_hands_over_the_watch() {
    check([[Some(1), Some(9)], [Some(9), Some(1)]], || {
        let clock = ManualClock::new();
        let queue = Arc::new(DelayQueue::with_clock(&clock));
        queue.push_after(9 * SECOND, 9).unwrap();
        let consumers = [consumer(&queue), consumer(&queue)];
        queue.push_after(Duration::ZERO, 1).unwrap();
        clock.advance(9 * SECOND);
        consumers.map(|consumer| consumer.join().unwrap())
    });
}

#[test]
fn a_consumer_that_has_left_no_longer_counts_as_watching() {
    check([Some(2)], || {
        let queue = Arc::new(DelayQueue::new());
        queue.push_after(SECOND, 1).unwrap();
        let first = consumer(&queue);
        pass_time(SECOND);
        assert_eq!(first.join().unwrap(), Some(1));
        let second = consumer(&queue);
        queue.push_after(Duration::ZERO, 2).unwrap();
        second.join().unwrap()
    });
}

#[test]
fn a_push_racing_two_consumers_reaches_exactly_one() {
    check([None, Some(1)], || {
        let queue = Arc::new(DelayQueue::new());
        let patient = consumer(&queue);
        let helper = thread::spawn({
            let queue = Arc::clone(&queue);
            move || {
                queue.push_after(Duration::ZERO, 1).unwrap();
                queue.close();
            }
        });
        let hasty = queue.pop_timeout(Duration::ZERO).ok();
        helper.join().unwrap();
        assert_eq!(hasty.xor(patient.join().unwrap()), Some(1));
        hasty
    });
}

#[test]
fn a_time_out_racing_a_deadline_loses_no_item() {
    check([true, false], || {
        let queue = Arc::new(DelayQueue::new());
        queue.push_after(2 * SECOND, 1).unwrap();
        let hasty = thread::spawn({
            let queue = Arc::clone(&queue);
            move || queue.pop_timeout(SECOND)
        });
        let patient = consumer(&queue);
        pass_time(SECOND);
        queue.close();
        pass_time(SECOND);
        let hasty = hasty.join().unwrap();
        assert_eq!(hasty.ok().xor(patient.join().unwrap()), Some(1));
        hasty == Err(PopError::TimedOut)
    });
}

#[test]
fn removing_the_last_item_of_a_closed_queue_releases_every_consumer() {
    check([[None, None]], || {
        let queue = Arc::new(DelayQueue::new());
        let key = queue.push_after(SECOND, 1).unwrap();
        let consumers = [consumer(&queue), consumer(&queue)];
        queue.close();
        assert_eq!(queue.remove(key), Some(1));
        consumers.map(|consumer| consumer.join().unwrap())
    });
}

#[test]
fn reset_racing_pop_either_moves_the_item_or_finds_it_gone() {
    check([true, false], || {
        let queue = Arc::new(DelayQueue::new());
        let key = queue.push_after(SECOND, 1).unwrap();
        let consumer = consumer(&queue);
        pass_time(SECOND);
        let moved = queue.reset(key, SECOND);
        assert_eq!(queue.len(), usize::from(moved));
        pass_time(SECOND);
        assert_eq!(consumer.join().unwrap(), Some(1));
        moved
    });
}

#[test]
fn a_manual_clock_wakes_the_watcher_even_if_its_item_was_removed() {
    check([Some(2)], || {
        let clock = ManualClock::new();
        let queue = Arc::new(DelayQueue::with_clock(&clock));
        let key = queue.push_after(SECOND, 1).unwrap();
        let consumer = consumer(&queue);
        queue.remove(key);
        clock.advance(SECOND);
        queue.push_after(Duration::ZERO, 2).unwrap();
        consumer.join().unwrap()
    });
}
