//! What the queues allocate, and when they give it back.

use allocation_counter::measure;
use shiftwork_blocking_queue::*;

const BURST: u64 = 300_000;

fn assert_burst_is_given_back<Q: Queue<u64>>(new: fn() -> Q) {
    let ways_to_empty: [fn(&Q); _] =
        [|queue| queue.try_iter().for_each(drop), Queue::clear, |queue| queue.retain(|&n| n == 7)];
    for empty in ways_to_empty {
        let queue = new();
        let used = measure(|| {
            (0..BURST).for_each(|n| queue.try_push(n).unwrap());
            empty(&queue);
        });
        assert!(used.bytes_max > 8 * BURST);
        assert!(used.bytes_current < 100 * 1024, "{} bytes are kept", used.bytes_current);
    }
}

#[test]
fn linked_queue_gives_memory_back_after_a_burst() {
    assert_burst_is_given_back(LinkedQueue::unbounded);
}

#[test]
fn priority_queue_gives_memory_back_after_a_burst() {
    assert_burst_is_given_back(PriorityQueue::unbounded);
}

#[test]
fn what_a_linked_queue_keeps_does_not_depend_on_the_burst() {
    // One item fills a chunk, so the list of chunks grows long.
    let kept_after = |burst| {
        let queue = LinkedQueue::unbounded();
        let used = measure(|| {
            (0..burst).for_each(|_| queue.try_push([0_u8; 20_000]).unwrap());
            queue.try_iter().for_each(drop);
        });
        used.bytes_current
    };
    assert_eq!(kept_after(1000), kept_after(50));
}

#[test]
fn huge_bounds_allocate_only_for_what_is_queued() {
    // On Windows, the first queue in a process also allocates parking_lot's table.
    drop(ArrayQueue::<u64>::new(1));
    let used = measure(|| {
        LinkedQueue::bounded(usize::MAX).push(1_u64).unwrap();
        PriorityQueue::bounded(usize::MAX).push(1_u64).unwrap();
    });
    assert!(used.bytes_max < 1024, "{} bytes were allocated", used.bytes_max);
}

#[test]
fn steady_flow_does_not_allocate() {
    let queues: [&dyn Queue<u64>; _] = [&ArrayQueue::new(50_000), &LinkedQueue::unbounded()];
    for queue in queues {
        for backlog in [0, 20_000] {
            (0..backlog).for_each(|n| queue.try_push(n).unwrap());
            let flow = || {
                for n in 0..30_000 {
                    queue.try_push(n).unwrap();
                    queue.try_pop().unwrap();
                }
            };
            flow();
            assert_eq!(measure(flow).count_total, 0);
        }
    }
}
