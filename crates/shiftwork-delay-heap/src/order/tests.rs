use std::collections::HashMap;

use super::*;

impl Slots for HashMap<u32, usize> {
    fn index(&self, slot: u32) -> usize {
        self[&slot]
    }

    fn record(&mut self, slot: u32, index: usize) {
        self.insert(slot, index);
    }

    fn release(&mut self, slot: u32) {
        self.remove(&slot);
    }

    fn fetch(&self, _slot: u32) {}

    fn fetch_index(&self, _slot: u32) {}
}

fn filled(dues: impl IntoIterator<Item = u64>) -> (Order, HashMap<u32, usize>) {
    let (mut order, mut slots) = (Order::new(), HashMap::new());
    for (slot, due) in (0..).zip(dues) {
        order.insert(due, slot, &mut slots);
    }
    (order, slots)
}

fn pop_due(order: &mut Order, now: u64, slots: &mut HashMap<u32, usize>) -> Option<u32> {
    let slot = order.first_due(now, slots)?.slot();
    order.remove(slot, slots);
    Some(slot)
}

#[test]
fn insertion_order_survives_the_end_of_the_ranks() {
    let (mut order, mut slots) = (Order::new(), HashMap::new());
    order.next_rank = u32::MAX - 600;
    // Slots descend, so that only the ranks can give the right order.
    for slot in (400..1000).rev() {
        order.insert(u64::from(slot % 2), slot, &mut slots);
    }
    order.sort(&mut slots);
    order.remove(500, &mut slots);
    for slot in (0..400).rev() {
        order.insert(u64::from(slot % 2), slot, &mut slots);
    }
    assert_eq!(order.next_rank, 999);

    let mut expected: Vec<u32> = (0..1000).rev().filter(|&slot| slot != 500).collect();
    expected.sort_by_key(|slot| slot % 2);
    let popped: Vec<u32> = std::iter::from_fn(|| pop_due(&mut order, 1, &mut slots)).collect();
    assert_eq!(popped, expected);
}

#[test]
fn a_backlog_is_sorted_after_a_streak_of_due_pops() {
    let (mut order, mut slots) = filled(0..1100);
    (0..5).for_each(|_| _ = pop_due(&mut order, 499, &mut slots));
    assert_eq!(pop_due(&mut order, 0, &mut slots), None);
    (0..7).for_each(|_| _ = pop_due(&mut order, 499, &mut slots));
    assert!(order.run.is_empty());
    pop_due(&mut order, 499, &mut slots);
    assert_eq!((order.run.len(), order.heap.len()), (1087, 0));
}

#[test]
fn a_small_backlog_a_small_heap_or_plain_popping_sorts_nothing() {
    for (len, now) in [(1100, 100), (200, 199), (1100, u64::MAX)] {
        let (mut order, mut slots) = filled(0..len);
        while pop_due(&mut order, now, &mut slots).is_some() {
            assert!(order.run.is_empty());
        }
    }
}

#[test]
fn a_run_whose_nodes_have_left_is_closed_up() {
    let (mut order, mut slots) = filled(0..2048);
    order.sort(&mut slots);
    (2..2048).for_each(|slot| order.reschedule(slot, 9, &mut slots));
    order.remove(1, &mut slots);
    assert_eq!(order.run.capacity(), 1);
    assert_eq!(pop_due(&mut order, 0, &mut slots), Some(0));
}

#[test]
fn the_heap_shrinks_to_half_full_once_it_is_under_a_quarter_full() {
    let (mut order, mut slots) = filled(0..4096);
    for (len, capacity) in [(1024, 4096), (1023, 2046), (0, 1020)] {
        while order.len > len {
            pop_due(&mut order, u64::MAX, &mut slots);
        }
        assert_eq!(order.heap.capacity(), capacity);
    }
}
