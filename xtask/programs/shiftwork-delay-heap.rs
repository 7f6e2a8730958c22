use std::time::Duration;

use shiftwork_delay_heap::*;

fn main() {
    let clock = ManualClock::new();
    let queue = DelayQueue::with_clock(&clock);
    queue.push_after(Duration::from_secs(60), "due").unwrap();
    assert!(queue.try_pop().is_err());
    clock.advance(Duration::from_secs(60));
    assert_eq!(queue.pop().unwrap(), "due");
}
