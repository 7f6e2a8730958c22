use std::iter;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::rc::Rc;

use shiftwork_delay_heap::{DelayHeap, DelayQueue, Key};

#[test]
fn an_entry_is_due_at_its_deadline_and_not_before() {
    let mut heap = DelayHeap::new();
    heap.insert(10, "soon");
    heap.insert(u64::MAX, "last");
    assert_eq!(heap.pop_due(9), None);
    assert_eq!(heap.pop_due(10), Some("soon"));
    assert_eq!(heap.pop_due(u64::MAX - 1), None);
    assert_eq!(heap.pop(), Some("last"));
    assert!(heap.is_empty());
}

#[test]
fn equal_deadlines_leave_in_insertion_order() {
    let mut heap = DelayHeap::new();
    let keys: Vec<Key> = (0..1000).map(|n| heap.insert(7, n)).collect();
    for &key in keys.iter().step_by(3) {
        heap.remove(key);
    }
    // These reuse the slots of the removed entries.
    for n in 1000..1100 {
        heap.insert(7, n);
    }
    let expected = (0..1100).filter(|n| n % 3 != 0 || *n >= 1000);
    assert!(iter::from_fn(|| heap.pop_due(7)).eq(expected));
}

#[test]
fn a_stale_key_does_not_touch_the_entry_that_reuses_its_slot() {
    let mut heap = DelayHeap::new();
    let stale = heap.insert(1, 0);
    heap.pop();
    for n in 1..3000 {
        heap.insert(1, n);
        assert_eq!(heap.remove(stale), None);
        assert_eq!(heap.get_mut(stale), None);
        assert!(!heap.reschedule(stale, 9));
        assert_eq!(heap.pop_due(1), Some(n));
    }
}

#[test]
fn a_key_from_another_heap_matches_nothing() {
    let mut other = DelayHeap::new();
    let mut foreign = Vec::new();
    let mut heap = DelayHeap::new();
    for n in 0..3000 {
        foreign.push(other.insert(1, n));
        other.pop();
        heap.insert(1, n);
        assert!(foreign.iter().step_by(64).all(|&key| heap.get(key).is_none()));
        assert_eq!(heap.remove(foreign[n]), None);
        assert_eq!(heap.pop(), Some(n));
    }
}

#[test]
fn dropping_the_heap_drops_each_value_once() {
    let value = Rc::new(());
    let mut heap = DelayHeap::default();
    for due in 0..600 {
        heap.insert(due, Rc::clone(&value));
    }
    heap.pop();
    assert_eq!(Rc::strong_count(&value), 600);
    drop(heap);
    assert_eq!(Rc::strong_count(&value), 1);
}

#[test]
fn debug_shows_the_state_without_the_values() {
    struct Opaque;
    let mut heap = DelayHeap::new();
    heap.insert(4, Opaque);
    assert_eq!(format!("{heap:?}"), "DelayHeap { len: 1, next_due: Some(4), .. }");
    let queue = DelayQueue::<Opaque>::default();
    assert_eq!(format!("{queue:?}"), "DelayQueue { len: 0, closed: false, .. }");
    assert_eq!(format!("{:?}", queue.iter()), format!("Iter({queue:?})"));
    assert_eq!(format!("{:?}", queue.try_iter()), format!("TryIter({queue:?})"));
}

const _: () = {
    const fn shareable<T: Send + Sync + UnwindSafe + RefUnwindSafe>() {}
    shareable::<Key>();
    shareable::<DelayHeap<String>>();
    shareable::<DelayQueue<std::cell::Cell<u8>>>();
};

#[test]
fn the_last_entry_can_leave_while_a_removed_ones_node_remains() {
    let mut heap = DelayHeap::new();
    let fillers: Vec<Key> = (0..256).map(|_| heap.insert(u64::MAX, 0)).collect();
    let earliest = heap.insert(0, 7);
    // That leaves the earliest entry on the second page, and the next one goes to the first.
    fillers.into_iter().for_each(|key| _ = heap.remove(key));
    let keys: Vec<Key> = (1..600).map(|n| heap.insert(n, n)).collect();
    heap.remove(keys[0]);
    keys[1..].iter().rev().for_each(|&key| _ = heap.remove(key));
    assert_eq!((heap.remove(earliest), heap.len(), heap.next_due()), (Some(7), 0, None));
}
