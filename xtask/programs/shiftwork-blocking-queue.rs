use std::thread;

use shiftwork_blocking_queue::*;

fn main() {
    let queue = ArrayQueue::new(2);
    thread::scope(|scope| {
        scope.spawn(|| {
            (1..=100).for_each(|number| queue.push(number).unwrap());
            queue.close();
        });
        assert_eq!(std::iter::from_fn(|| queue.pop().ok()).sum::<u32>(), 5050);
    });
}
