//! What the tests share.

use std::any::Any;
use std::cmp::Ordering;
use std::fmt::Debug;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, Scope, ScopedJoinHandle};
use std::time::Duration;

use shiftwork_blocking_queue::*;

use crate::sleepers::Sleepers;

/// A short time-out, or a time for which to watch.
pub(crate) const MOMENT: Duration = Duration::from_millis(10);

/// The methods that the three queues have outside their traits.
pub(crate) trait Inherent<T>: BlockingQueue<T> {
    fn push_async(&self, item: T) -> impl Future<Output = Result<(), PushError<T>>> + Send + Unpin
    where
        T: Unpin;

    fn pop_async(&self) -> impl Future<Output = Result<T, PopError>> + Send + Unpin;

    fn peek_with<R>(&self, look: impl FnOnce(&T) -> R) -> Option<R>;
}

/// One of the three queues, for any item.
pub(crate) trait Kind: 'static {
    type Of<T: Ord + Send + 'static>: Inherent<T> + Debug + 'static;

    fn bounded<T: Ord + Send + 'static>(capacity: usize) -> Self::Of<T>;

    /// A queue that is full of `items`.
    fn holding<T: Ord + Send + 'static, const N: usize>(items: [T; N]) -> Self::Of<T> {
        let queue = Self::bounded(N);
        items.into_iter().for_each(|item| queue.try_push(item).unwrap());
        queue
    }
}

macro_rules! kind {
    ($kind:ident, $queue:ident, $constructor:ident) => {
        pub(crate) struct $kind;

        impl<T: Ord + Send> Inherent<T> for $queue<T> {
            fn push_async(&self, item: T) -> impl Future<Output = Result<(), PushError<T>>> + Unpin
            where
                T: Unpin,
            {
                self.push_async(item)
            }

            fn pop_async(&self) -> impl Future<Output = Result<T, PopError>> + Unpin {
                self.pop_async()
            }

            fn peek_with<R>(&self, look: impl FnOnce(&T) -> R) -> Option<R> {
                self.peek_with(look)
            }
        }

        impl Kind for $kind {
            type Of<T: Ord + Send + 'static> = $queue<T>;

            fn bounded<T: Ord + Send + 'static>(capacity: usize) -> $queue<T> {
                $queue::$constructor(capacity)
            }
        }
    };
}

kind!(Array, ArrayQueue, new);
kind!(Linked, LinkedQueue, bounded);
kind!(Priority, PriorityQueue, bounded);

/// Turns each function, generic over a [`Kind`], into one test for each queue.
macro_rules! test_each_queue {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            use crate::support::{Array, Linked, Priority, without_hanging};

            #[test]
            fn array() {
                without_hanging(super::$test::<Array>);
            }

            #[test]
            fn linked() {
                without_hanging(super::$test::<Linked>);
            }

            #[test]
            fn priority() {
                without_hanging(super::$test::<Priority>);
            }
        }
    )*};
}

pub(crate) fn without_hanging(test: impl FnOnce() + Send + 'static) {
    let (running, ended) = mpsc::channel::<()>();
    let runner = thread::spawn(move || {
        let _running = running;
        test();
    });
    let waited = ended.recv_timeout(Duration::from_secs(60));
    assert_eq!(waited, Err(RecvTimeoutError::Disconnected), "the test hangs");
    runner.join().unwrap_or_else(|payload| panic::resume_unwind(payload));
}

/// Starts four threads, and returns once they are asleep in `call`.
pub(crate) fn four_blocked<'scope, R: Send + 'scope>(
    scope: &'scope Scope<'scope, '_>,
    call: impl Fn(u8) -> R + Copy + Send + 'scope,
) -> [ScopedJoinHandle<'scope, R>; 4] {
    let sleepers = Arc::new(Sleepers::default());
    let threads = [0, 1, 2, 3].map(|n| {
        let sleepers = Arc::clone(&sleepers);
        scope.spawn(move || {
            sleepers.enlist();
            call(n)
        })
    });
    sleepers.wait_for(threads.len());
    assert!(!threads.iter().any(ScopedJoinHandle::is_finished), "a call did not wait");
    threads
}

/// The text of the panic that `work` must end in.
#[track_caller]
pub(crate) fn panic_text<R>(work: impl FnOnce() -> R) -> String {
    let payload = panic::catch_unwind(AssertUnwindSafe(work)).err().expect("it must panic");
    text_of(&*payload)
}

fn text_of(payload: &(dyn Any + Send)) -> String {
    let literal = payload.downcast_ref::<&str>().map(|text| (*text).to_owned());
    literal.or_else(|| payload.downcast_ref().cloned()).expect("the payload is text")
}

/// Carries any value, and is ordered by its rank alone.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ranked<V>(pub(crate) u8, pub(crate) V);

impl<V> Ord for Ranked<V> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.cmp(&other.0)
    }
}

impl<V> PartialOrd for Ranked<V> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<V> PartialEq for Ranked<V> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl<V> Eq for Ranked<V> {}

/// Runs a closure when it is dropped.
pub(crate) struct OnDrop(Option<Box<dyn FnOnce() + Send>>);

impl OnDrop {
    pub(crate) fn new(action: impl FnOnce() + Send + 'static) -> Self {
        Self(Some(Box::new(action)))
    }
}

impl Drop for OnDrop {
    fn drop(&mut self) {
        self.0.take().unwrap()();
    }
}
