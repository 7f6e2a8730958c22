//! Destructors, predicates and comparisons that panic or call back in.

use std::cell::{Cell, OnceCell};
use std::cmp::Ordering;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::thread;

use shiftwork_blocking_queue::*;

use crate::support::{
    Inherent, Kind, MOMENT, OnDrop, Ranked, four_blocked, panic_text, without_hanging,
};

test_each_queue!(
    each_item_is_dropped_exactly_once,
    destructors_may_use_the_queue,
    panicking_destructors_spare_no_item,
    panicking_predicate_changes_nothing,
    queue_works_in_a_thread_local_destructor,
);

fn each_item_is_dropped_exactly_once<K: Kind>() {
    let token = Arc::new(());
    let alive = || Arc::strong_count(&token) - 1;
    let queue = K::bounded(10_000);
    let push = |count| (0..count).for_each(|n| queue.push(Ranked(0, (n, token.clone()))).unwrap());

    push(10_000);
    queue.try_iter().take(3000).for_each(drop);
    assert_eq!(alive(), 7000);
    queue.retain(|item| item.1.0 % 2 == 0);
    assert_eq!(alive(), 3500);
    queue.clear();
    assert_eq!(alive(), 0);
    push(10_000);
    queue.pop().unwrap();
    assert_eq!(alive(), 9999);
    drop(queue);
    assert_eq!(alive(), 0);
}

/// Counts its drop, after a call that takes every lock of `queue`.
fn calling_back<T, Q: Queue<T> + 'static>(queue: &Arc<Q>, drops: &Arc<AtomicUsize>) -> OnDrop {
    let (queue, drops) = (Arc::downgrade(queue), Arc::clone(drops));
    OnDrop::new(move || {
        Weak::upgrade(&queue).inspect(|queue| queue.retain(|_| true));
        drops.fetch_add(1, Relaxed);
    })
}

fn destructors_may_use_the_queue<K: Kind>() {
    let (queue, drops) = (Arc::new(K::bounded(1)), Arc::default());
    let item = || Ranked(0, calling_back(&queue, &drops));

    queue.push(item()).unwrap();
    queue.try_push(item()).unwrap_err();
    queue.push_evicting(item()).unwrap();
    queue.retain(|_| false);
    queue.push(item()).unwrap();
    queue.clear();
    queue.push(item()).unwrap();
    drop(queue.close_and_drain());
    queue.push(item()).unwrap_err();
    assert!(queue.push_evicting(item()).is_err());
    assert_eq!(drops.load(Relaxed), 7);
}

/// A panic payload that panics with another of its kind when dropped.
struct Endless;

impl Drop for Endless {
    fn drop(&mut self) {
        panic::resume_unwind(Box::new(Self));
    }
}

fn panicking_destructors_spare_no_item<K: Kind>() {
    let drops = Arc::new(AtomicUsize::new(0));
    let queue = K::bounded(5);
    let fill = || {
        let actions: [fn(); _] = [
            || (),
            || panic!("first"),
            || panic::panic_any(OnDrop::new(|| panic!("from a payload"))),
            || panic::panic_any(Endless),
            || panic!("last"),
        ];
        for action in actions {
            let drops = Arc::clone(&drops);
            let count_then_act = move || {
                drops.fetch_add(1, Relaxed);
                action();
            };
            queue.push(Ranked(0, OnDrop::new(count_then_act))).unwrap();
        }
    };

    fill();
    assert_eq!(panic_text(|| queue.clear()), "first");
    fill();
    assert_eq!(panic_text(|| queue.retain(|_| false)), "first");
    fill();
    assert_eq!(panic_text(|| drop(queue)), "first");
    assert_eq!(drops.load(Relaxed), 15);
}

fn panicking_predicate_changes_nothing<K: Kind>() {
    for fatal in 1..=4 {
        let queue = K::holding([4, 3, 2, 1]);
        let keep = |&n: &u8| if n == fatal { panic!("predicate") } else { n % 2 == 1 };
        assert_eq!(panic_text(|| queue.retain(keep)), "predicate");
        assert_eq!(panic_text(|| queue.peek_with(|_| panic!("look"))), "look");
        assert_eq!(queue.drain(), [4, 3, 2, 1]);
    }
}

fn queue_works_in_a_thread_local_destructor<K: Kind>() {
    thread_local!(static ON_EXIT: OnceCell<OnDrop> = const { OnceCell::new() });

    let queue = Arc::new(K::bounded(1));
    let theirs = Arc::clone(&queue);
    let exiting = thread::spawn(move || {
        let queue = Arc::clone(&theirs);
        let wait_both_ways = move || {
            queue.push(1).unwrap();
            queue.push_timeout(2, MOMENT).unwrap_err();
            queue.push(queue.pop().unwrap() + 1).unwrap();
        };
        ON_EXIT.with(|cell| _ = cell.set(OnDrop::new(wait_both_ways)));
        // What this wait creates is younger, and so is destroyed first.
        theirs.pop_timeout(MOMENT).unwrap_err();
    });
    exiting.join().unwrap();
    assert_eq!(queue.drain(), [2]);
}

thread_local!(static COMPARISONS_LEFT: Cell<usize> = const { Cell::new(usize::MAX) });

/// Panics when its thread has no comparisons left.
struct Fragile<V>(Ranked<V>);

impl<V> Ord for Fragile<V> {
    fn cmp(&self, other: &Self) -> Ordering {
        COMPARISONS_LEFT.set(COMPARISONS_LEFT.get().checked_sub(1).expect("no comparisons left"));
        self.0.cmp(&other.0)
    }
}

impl<V> PartialOrd for Fragile<V> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<V> PartialEq for Fragile<V> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl<V> Eq for Fragile<V> {}

/// Whether `work` gets by on `allowed` comparisons.
fn manages_with<R>(allowed: usize, work: impl FnOnce() -> R) -> bool {
    COMPARISONS_LEFT.set(allowed);
    let result = panic::catch_unwind(AssertUnwindSafe(work));
    COMPARISONS_LEFT.set(usize::MAX);
    result.is_ok()
}

#[test]
fn panic_in_any_comparison_drops_only_the_new_item() {
    without_hanging(|| {
        for capacity in [200, 201] {
            let (queue, drops) = (Arc::new(PriorityQueue::bounded(capacity)), Arc::default());
            let item = |rank| Fragile(Ranked(rank, calling_back(&queue, &drops)));
            (0..200).for_each(|rank| queue.push(item(rank)).unwrap());

            let mut panics = 0;
            while !manages_with(panics, || queue.push_evicting(item(99))) {
                panics += 1;
                assert_eq!((drops.load(Relaxed), queue.len()), (panics, 200));
            }
            assert!(panics > 5);
            let mut expected = Vec::from_iter((0..200).chain([99]));
            expected.sort_by(|a, b| b.cmp(a));
            expected.truncate(capacity);
            assert_eq!(Vec::from_iter(queue.try_iter().map(|item| item.0.0)), expected);
            assert_eq!(drops.load(Relaxed), panics + 201);
        }
    });
}

#[test]
fn panicking_comparison_strands_no_producer() {
    without_hanging(|| {
        let queue = PriorityQueue::bounded(2);
        let push = || queue.push(Fragile(Ranked(0, ()))).unwrap();
        (0..2).for_each(|_| push());
        thread::scope(|scope| {
            let producers = four_blocked(scope, |_| manages_with(0, push));
            queue.pop().unwrap();
            assert_eq!(producers.map(|producer| producer.join().unwrap()), [false; 4]);
        });
        assert_eq!(queue.len(), 1);
    });
}

#[test]
fn evicting_takes_logarithmically_many_comparisons() {
    let queue = PriorityQueue::bounded(1 << 15);
    let item = |n: u32| Fragile(Ranked((n * 7919 % 251) as u8, ()));
    (0..1 << 15).for_each(|n| queue.push(item(n)).unwrap());
    assert!((0..1000).all(|n| manages_with(25, || queue.push_evicting(item(n)))));
}
