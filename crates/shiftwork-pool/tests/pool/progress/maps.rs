//! A map does not stall.

use std::cell::Cell;
use std::thread;

use super::*;

#[test]
fn a_map_fills_its_window_as_room_appears_while_its_first_item_is_slow() {
    for builder in
        [fixed(3).queue_capacity(0), fixed(3).queue_capacity(4), fixed(3).queue(array(4))]
    {
        let (pool, gate) = (Rig::new(builder), Gate::default());
        let (handle, wait) = (pool.handle(), gate.task());
        let slow_first = move |n| (n == 0).then(&wait);
        let consumer = thread::spawn(move || handle.map(0..900, slow_first).window(500).count());
        eventually(|| pool.stats().completed == 499);
        drop(gate);
        assert_eq!(consumer.join().unwrap(), 900);
    }
}

#[test]
fn a_ready_result_waits_for_at_most_one_slow_item_of_the_input() {
    for is_ordered in [true, false] {
        let (pool, taken) = (Rig::new(fixed(2)), Cell::new(0));
        let input = (0..12).inspect(|_| {
            pool.await_announcements();
            thread::sleep(5 * MILLI);
            taken.set(taken.get() + 1);
        });
        let map = pool.map(input, |n| n).window(16);
        for result in if is_ordered { map } else { map.unordered() } {
            let n = result.unwrap();
            assert!(taken.get() <= n + 2, "{} taken before result {n}", taken.get());
        }
    }
}
