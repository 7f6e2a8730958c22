//! A thread that waits for long is asleep, as the kernel sees it.

use std::sync::mpsc;
use std::{fs, thread};

use shiftwork_blocking_queue::*;

use crate::support::{Kind, MOMENT};

test_each_queue!(blocked_threads_fall_asleep_and_stay_so);

/// Runs `blocking` on a thread, and `release` once that has slept through a moment.
fn release_when_asleep(blocking: impl FnOnce() + Send, release: impl FnOnce()) {
    let (tell, told) = mpsc::channel();
    thread::scope(|scope| {
        scope.spawn(move || {
            tell.send(fs::canonicalize("/proc/thread-self").unwrap()).unwrap();
            blocking();
        });
        let path = told.recv().unwrap().join("status");
        let state_and_switches = || -> String {
            let status = fs::read_to_string(&path).unwrap();
            status.lines().filter(|line| line.contains("State") || line.contains("ctxt")).collect()
        };
        let mut before = String::new();
        while !(before.contains("sleeping") && before == state_and_switches()) {
            before = state_and_switches();
            thread::sleep(MOMENT);
        }
        release();
    });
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
