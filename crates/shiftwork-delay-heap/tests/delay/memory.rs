use allocation_counter::measure;
use shiftwork_delay_heap::{DelayHeap, Key};

const BURST: u64 = 1 << 16;

/// A hundredth of what the burst needs.
const LITTLE: i64 = 48 * BURST as i64 / 100;

fn scattered(n: u64) -> u64 {
    n * 40_503 % BURST
}

#[test]
fn an_entry_costs_28_bytes_besides_its_value() {
    let mut heap = DelayHeap::new();
    let held = measure(|| (0..BURST).for_each(|n| _ = heap.insert(n, [n; 4]))).bytes_current;
    assert_eq!(held as u64 / BURST, 28 + 32);
}

#[test]
fn memory_is_given_back_after_a_burst_even_if_its_last_entry_stays() {
    let mut heap = DelayHeap::new();
    let held = measure(|| {
        let keys: Vec<Key> = (0..BURST).map(|n| heap.insert(scattered(n), n)).collect();
        heap.insert(u64::MAX, 0);
        (0..BURST).for_each(|n| _ = heap.remove(keys[scattered(n) as usize]));
    });
    assert_eq!(heap.len(), 1);
    assert!(held.bytes_current < LITTLE + 16_384, "{held:?}");
}

#[test]
fn memory_is_given_back_after_a_backlog() {
    let mut heap = DelayHeap::new();
    let held = measure(|| {
        (0..BURST).for_each(|n| _ = heap.insert(scattered(n), n));
        while heap.pop_due(BURST).is_some() {}
    });
    assert!(held.bytes_current < LITTLE, "{held:?}");
}

#[test]
fn memory_is_given_back_if_a_sorted_backlog_is_removed_by_key() {
    let mut heap = DelayHeap::new();
    let held = measure(|| {
        let keys: Vec<Key> = (0..BURST).map(|n| heap.insert(n, n)).collect();
        (0..1000).for_each(|_| _ = heap.pop_due(BURST));
        keys[1002..].iter().for_each(|&key| _ = heap.remove(key));
    });
    assert!(held.bytes_current < LITTLE + 32_768, "{held:?}");
    assert!(heap.into_sorted_iter().eq([1000, 1001]));
}

#[test]
fn an_entry_that_comes_and_goes_does_not_allocate() {
    for len in [0, 1, 255, 256, 512, 1024, 2048, 4097] {
        let mut heap = DelayHeap::new();
        (0..len).for_each(|n| _ = heap.insert(n, n));
        let mut come_and_go = || {
            let key = heap.insert(5, 5);
            heap.remove(key);
        };
        come_and_go();
        assert_eq!(measure(|| (0..10).for_each(|_| come_and_go())).count_total, 0, "at {len}");
    }
}

#[test]
fn replacing_entries_reuses_their_slots() {
    let mut heap = DelayHeap::new();
    let mut keys: Vec<Key> = (0..1024).map(|n| heap.insert(n, n)).collect();
    let used = measure(|| {
        for n in 0..10_000 {
            let key = &mut keys[scattered(n) as usize % 1024];
            heap.remove(*key);
            *key = heap.insert(n, n);
        }
    });
    assert_eq!(used.count_total, 0);
}

#[test]
fn replacing_an_entry_does_not_allocate_at_any_length() {
    // What a burst leaves behind makes the slots and their order run out at different lengths.
    for (burst, kept) in [(1, 1), (4096, 100), (4096, 700)] {
        let mut heap = DelayHeap::new();
        let keys: Vec<Key> = (0..burst).map(|n| heap.insert(n, n)).collect();
        keys[kept..].iter().rev().for_each(|&key| _ = heap.remove(key));
        let mut key = heap.insert(BURST, 0);
        for n in 0..1500 {
            heap.insert(BURST + 1 + n, n);
            let used = measure(|| {
                // Each is due before the last, so that it does not stay at the heap's end.
                for sooner in 40 * n..40 * (n + 1) {
                    heap.remove(key);
                    key = heap.insert(BURST - sooner, 0);
                }
            });
            assert_eq!(used.count_total, 0, "at {} after {burst}", heap.len());
        }
    }
}

#[test]
fn rescheduling_does_not_allocate_even_out_of_a_backlog() {
    let mut heap = DelayHeap::new();
    let keys: Vec<Key> = (0..1024).map(|n| heap.insert(n, n)).collect();
    (0..20).for_each(|_| _ = heap.pop_due(1024));
    (0..1000).for_each(|n| _ = heap.insert(n, n));
    let used = measure(|| keys[20..].iter().for_each(|&key| assert!(heap.reschedule(key, 9))));
    assert_eq!(used.count_total, 0);
}

#[test]
fn rescheduling_does_not_allocate_even_right_after_removals() {
    for removed in (1..32).chain(3060..3100) {
        let mut heap = DelayHeap::new();
        let keys: Vec<Key> = (0..4096).map(|n| heap.insert(n, n)).collect();
        (1..=removed).for_each(|n| _ = heap.remove(keys[n * 257 % 4096]));
        let used = measure(|| assert!(heap.reschedule(keys[0], 9999)));
        assert_eq!(used.count_total, 0, "after {removed}");
    }
}
