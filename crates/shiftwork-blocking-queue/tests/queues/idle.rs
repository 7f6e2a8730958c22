//! A thread that waits for long is asleep, as the kernel sees it.

use std::thread;

use shiftwork_blocking_queue::*;

use crate::sleepers::Sleepers;
use crate::support::{Kind, MOMENT};

test_each_queue!(
    blocked_threads_fall_asleep_and_stay_so,
    long_wait_for_the_lock_sleeps_until_woken,
    removal_wakes_one_thread_for_each_place,
);

/// Runs `blocking` on a thread, and `release` once that has slept through a moment.
fn release_when_asleep(blocking: impl FnOnce() + Send, release: impl FnOnce()) {
    let sleepers = Sleepers::default();
    thread::scope(|scope| {
        scope.spawn(|| {
            sleepers.enlist();
            blocking();
        });
        while wake_ups_in_a_moment(&sleepers, 1) != 0 {}
        release();
    });
}

fn wake_ups_in_a_moment(sleepers: &Sleepers, count: usize) -> u64 {
    let sleeps = || sleepers.wait_for(count).iter().sum::<u64>();
    let before = sleeps();
    thread::sleep(MOMENT);
    sleeps() - before
}

fn blocked_threads_fall_asleep_and_stay_so<K: Kind>() {
    let queue = K::bounded(1);
    // Brisk traffic teaches waiters to stay awake for a while.
    thread::scope(|scope| {
        scope.spawn(|| (0..200).for_each(|_| queue.push(1).unwrap()));
        assert_eq!(queue.iter().take(200).count(), 200);
    });
    release_when_asleep(|| assert_eq!(queue.pop(), Ok(2)), || queue.push(2).unwrap());
    queue.push(3).unwrap();
    release_when_asleep(|| queue.push(4).unwrap(), || assert_eq!(queue.pop(), Ok(3)));
}

fn long_wait_for_the_lock_sleeps_until_woken<K: Kind>() {
    let (queue, sleepers) = (K::holding([9]), Sleepers::default());
    let call = |n: usize| {
        sleepers.enlist();
        if n.is_multiple_of(2) { queue.try_push(1).is_ok() } else { queue.try_pop().is_ok() }
    };
    let mut wake_ups = 0;
    thread::scope(|scope| {
        queue.retain(|_| {
            (0..1_000).for_each(|n| _ = scope.spawn(move || call(n)));
            wake_ups = (0..3).map(|_| wake_ups_in_a_moment(&sleepers, 1_000)).sum();
            true
        });
    });
    // The one nap at each end of the queue may end late.
    assert!(wake_ups <= 2, "{wake_ups} wake-ups");
}

fn removal_wakes_one_thread_for_each_place<K: Kind>() {
    let (queue, sleepers) = (K::holding([9, 8]), Sleepers::default());
    let (before, after) = thread::scope(|scope| {
        for _ in 0..50 {
            scope.spawn(|| {
                sleepers.enlist();
                // It lives on, so that its sleeps can still be counted.
                while queue.push(1).is_ok() {}
            });
        }
        let before = sleepers.wait_for(50);
        queue.retain(|&n| n == 9);
        let after = sleepers.wait_for(50);
        queue.close();
        (before, after)
    });
    // One thread may sleep many times on its way, as for a page fault or an emulator's locks.
    let woken = before.iter().zip(&after).filter(|(before, after)| before != after).count();
    assert_eq!(woken, 1, "sleeps went from {before:?} to {after:?}");
}
