//! Constructors, errors, and what the types implement.

use std::cell::Cell;
use std::error::Error;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::time::Duration;

use shiftwork_blocking_queue::*;

use crate::support::{Kind, panic_text};

test_each_queue!(
    capacity_zero_panics_with_the_cause,
    items_without_size_are_counted,
    items_of_many_pages_pass_through,
    over_aligned_items_stay_aligned,
    debug_shows_the_state_but_no_items,
    try_iter_stops_at_an_empty_queue,
    queue_works_as_a_trait_object,
);

fn capacity_zero_panics_with_the_cause<K: Kind>() {
    assert_eq!(panic_text(|| K::bounded::<u8>(0)), "a queue's capacity must be at least 1, not 0");
}

fn items_without_size_are_counted<K: Kind>() {
    let queue = K::bounded(100_000);
    (0..100_000).for_each(|_| queue.push(()).unwrap());
    assert_eq!((queue.len(), queue.capacity()), (100_000, Some(100_000)));
    assert_eq!(queue.try_iter().count(), 100_000);
}

fn items_of_many_pages_pass_through<K: Kind>() {
    let queue = K::bounded(3);
    (1..=3).rev().for_each(|n| queue.push([n; 40_000]).unwrap());
    assert!(queue.try_iter().map(|item: [u8; _]| item[39_999]).eq([3, 2, 1]));
}

fn over_aligned_items_stay_aligned<K: Kind>() {
    #[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
    #[repr(align(4096))]
    struct Page(u8);

    let queue = K::holding([3, 2, 1].map(Page));
    let aligned = queue.remove_if(&mut |page| (&raw const *page).addr().is_multiple_of(4096));
    assert_eq!(aligned, [3, 2, 1].map(Page));
}

fn debug_shows_the_state_but_no_items<K: Kind>() {
    let text = format!("{:?}", K::holding([7, 7]));
    assert!(text.ends_with("Queue { len: 2, capacity: Some(2), closed: false }"), "{text}");
}

fn try_iter_stops_at_an_empty_queue<K: Kind>() {
    let queue = K::holding([2, 1]);
    let mut items = queue.try_iter();
    assert!(items.by_ref().eq([2, 1]));
    queue.push(3).unwrap();
    assert_eq!(items.next(), Some(3));
}

fn queue_works_as_a_trait_object<K: Kind>() {
    let queue: Arc<dyn BlockingQueue<u8>> = Arc::new(K::holding([2, 1]));
    queue.close();
    assert!((&*queue).into_iter().eq([2, 1]));
}

#[test]
fn capacity_zero_is_an_error() {
    assert_eq!(ArrayQueue::<u8>::try_new(0).unwrap_err(), CapacityError::Zero);
    assert_eq!(LinkedQueue::<u8>::try_bounded(0).unwrap_err(), CapacityError::Zero);
    assert_eq!(PriorityQueue::<u8>::try_bounded(0).unwrap_err(), CapacityError::Zero);
}

#[test]
fn array_that_cannot_be_allocated_is_an_error() {
    // The first overflows a size, and the second is more than the allocator has.
    let huge = [usize::MAX].into_iter().chain(usize::try_from(1_u64 << 56));
    for capacity in huge {
        let error = ArrayQueue::<u64>::try_new(capacity).unwrap_err();
        assert_eq!(error, CapacityError::CannotAllocate(capacity));
        let text = format!("cannot allocate a queue with a capacity of {capacity} items");
        assert_eq!(panic_text(|| ArrayQueue::<u64>::new(capacity)), text);
    }
}

#[test]
fn unbounded_is_the_default() {
    assert_eq!(LinkedQueue::<u8>::default().capacity(), None);
    assert_eq!(PriorityQueue::<u8>::default().capacity(), None);
}

#[test]
fn own_queue_is_unbounded_unless_it_says_otherwise() {
    struct Refusing;

    impl Queue<u8> for Refusing {
        fn try_push(&self, item: u8) -> Result<(), PushError<u8>> {
            Err(PushError::TooLarge(item))
        }

        fn try_pop(&self) -> Result<u8, PopError> {
            Err(PopError::Empty)
        }

        fn len(&self) -> usize {
            0
        }

        fn remove_if(&self, _: &mut dyn FnMut(&u8) -> bool) -> Vec<u8> {
            Vec::new()
        }

        fn push_evicting(&self, item: u8) -> Result<Vec<u8>, PushError<u8>> {
            Err(PushError::TooLarge(item))
        }
    }

    assert_eq!(Refusing.capacity(), None);
}

#[test]
fn own_blocking_queue_pops_batches() {
    struct Own(LinkedQueue<u8>);

    /// Implements each method by calling the inner queue's.
    macro_rules! forward {
        ($($method:ident($($argument:ident: $type:ty),*) -> $output:ty;)*) => {
            $(fn $method(&self, $($argument: $type),*) -> $output {
                self.0.$method($($argument),*)
            })*
        };
    }

    impl Queue<u8> for Own {
        forward! {
            try_push(item: u8) -> Result<(), PushError<u8>>;
            try_pop() -> Result<u8, PopError>;
            len() -> usize;
            remove_if(predicate: &mut dyn FnMut(&u8) -> bool) -> Vec<u8>;
            push_evicting(item: u8) -> Result<Vec<u8>, PushError<u8>>;
        }
    }

    impl BlockingQueue<u8> for Own {
        forward! {
            push(item: u8) -> Result<(), PushError<u8>>;
            push_timeout(item: u8, timeout: Duration) -> Result<(), PushError<u8>>;
            pop() -> Result<u8, PopError>;
            pop_timeout(timeout: Duration) -> Result<u8, PopError>;
            close() -> ();
            close_and_drain() -> Vec<u8>;
            is_closed() -> bool;
        }
    }

    let queue = Own(LinkedQueue::unbounded());
    (1..=5).for_each(|n| queue.push(n).unwrap());
    let batches = [0, 2, usize::MAX].map(|max| queue.pop_batch(max).unwrap());
    assert_eq!(batches, [vec![], vec![1, 2], vec![3, 4, 5]]);
    queue.close();
    assert_eq!(queue.pop_batch(1), Err(PopError::Closed));
}

#[test]
fn for_loop_pops_borrowed_items_until_closed() {
    let word = String::from("borrowed");
    let queue = LinkedQueue::unbounded();
    queue.push(word.as_str()).unwrap();
    queue.close();
    assert!((&queue).into_iter().eq(["borrowed"]));
    assert_eq!(format!("{:?} {:?}", queue.iter(), queue.try_iter()), "Iter { .. } TryIter { .. }");
}

#[test]
fn push_errors_name_the_cause_and_keep_the_item() {
    type Variant = fn(u8) -> PushError<u8>;
    let cases: [(Variant, _, _); _] = [
        (PushError::Full, "Full(..)", "the queue is full"),
        (PushError::TimedOut, "TimedOut(..)", "timed out waiting for room in the queue"),
        (PushError::Closed, "Closed(..)", "the queue is closed"),
        (PushError::TooLarge, "TooLarge(..)", "the item is too large for the queue"),
    ];
    for (variant, debug, display) in cases {
        let error = variant(7);
        assert_eq!(format!("{error:?}: {error}"), format!("{debug}: {display}"));
        assert_eq!(error.into_inner(), 7);
        assert_eq!(error.map(|n| n + 1), variant(8));
    }
}

#[test]
fn pop_errors_name_the_cause() {
    assert_eq!(PopError::Empty.to_string(), "the queue is empty");
    assert_eq!(PopError::TimedOut.to_string(), "timed out waiting for an item");
    assert_eq!(PopError::Closed.to_string(), "the queue is closed and empty");
}

/// Compiling is the check.
const _: () = {
    const fn shareable<T: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe>() {}
    const fn sendable<T: Send + Sync>() {}
    const fn error<T: Error + Send + Sync + UnwindSafe + 'static>() {}

    // A `Cell` is neither `Sync` nor `RefUnwindSafe`.
    shareable::<ArrayQueue<Cell<u8>>>();
    shareable::<LinkedQueue<Cell<u8>>>();
    shareable::<PriorityQueue<Cell<u8>>>();
    sendable::<Iter<'_, Cell<u8>>>();
    sendable::<TryIter<'_, Cell<u8>>>();
    error::<PushError<u8>>();
    error::<PopError>();
    error::<CapacityError>();
};
