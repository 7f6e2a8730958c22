//! Models of the queues' protocols. A lost wake-up shows as a deadlock, and a
//! missing ordering as a race on a slot.

#![cfg(shiftwork_loom)]

use std::cmp::Ordering;
use std::panic::{self, AssertUnwindSafe};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use shiftwork_blocking_queue::*;
use shiftwork_sync::atomic::{AtomicBool, Ordering::Relaxed};
use shiftwork_sync::model::{check, pass_time};
use shiftwork_sync::thread::{self, JoinHandle};
use shiftwork_sync::{Condvar, Mutex};

use self::source::error::CapacityError;
#[cfg(feature = "futures-core")]
use self::source::stream;
use self::source::{budget, engine, fifo, futures, level, patience, waiters, waiting};

/// The first-in-first-out queues compiled once more: `cfg(test)` gives them their real lock.
#[allow(dead_code, unreachable_pub)]
#[path = "../src"]
mod source {
    pub mod array;
    pub mod budget;
    pub mod engine;
    pub mod error;
    pub mod fifo;
    pub mod futures;
    pub mod level;
    pub mod linked;
    pub mod patience;
    #[cfg(feature = "futures-core")]
    pub mod stream;
    pub mod waiters;
    pub mod waiting;
}

const SECOND: Duration = Duration::from_secs(1);

type Boxed<'a, R> = Pin<Box<dyn Future<Output = R> + Send + 'a>>;

trait Awaitable: BlockingQueue<u8> {
    fn push_async(&self, item: u8) -> Boxed<'_, Result<(), PushError<u8>>>;

    fn pop_async(&self) -> Boxed<'_, Result<u8, PopError>>;
}

macro_rules! awaitable {
    ($($queue:ty),*) => {$(
        impl Awaitable for $queue {
            fn push_async(&self, item: u8) -> Boxed<'_, Result<(), PushError<u8>>> {
                Box::pin(self.push_async(item))
            }

            fn pop_async(&self) -> Boxed<'_, Result<u8, PopError>> {
                Box::pin(self.pop_async())
            }
        }
    )*};
}

awaitable!(ArrayQueue<u8>, LinkedQueue<u8>, PriorityQueue<u8>);
awaitable!(source::array::ArrayQueue<u8>, source::linked::LinkedQueue<u8>);

type Shared = Arc<dyn Awaitable>;

/// Makes a queue of the given capacity.
type New = fn(usize) -> Shared;

/// Makes a module in which each model runs on the queues that `$new` makes.
macro_rules! models {
    ($module:ident, $new:path, $($model:ident),*) => {
        mod $module {
            use super::*;

            $(#[test]
            fn $model() {
                super::$model(|capacity| Arc::new($new(capacity)));
            })*
        }
    };
}

macro_rules! model_each_queue {
    (also_on_the_real_lock: [$($small:ident,)*], on_a_mutex_only: [$($large:ident,)*],) => {
        models!(array, ArrayQueue::new, $($small,)* $($large),*);
        models!(linked, LinkedQueue::bounded, $($small,)* $($large),*);
        models!(priority, PriorityQueue::bounded, $($small,)* $($large),*);
        models!(real_lock_array, source::array::ArrayQueue::new, $($small),*);
        models!(real_lock_linked, source::linked::LinkedQueue::bounded, $($small),*);
    };
}

// The real lock makes a model several times as long, and moves the clock that time-outs read.
model_each_queue! {
    also_on_the_real_lock: [
        item_crosses_a_sleep_on_either_side,
        counted_item_can_be_popped,
        queue_is_not_both_full_and_empty,
        queue_is_not_both_full_and_of_length_zero,
        queue_is_not_both_full_and_timing_out_a_pop,
        refusal_is_ordered_before_the_call_that_it_missed,
        close_wakes_every_consumer,
        push_racing_close_is_popped_or_refused,
        close_and_drain_accounts_for_every_item,
        evicting_push_wakes_a_consumer,
        eviction_racing_a_pop_loses_nothing,
        item_wakes_a_future,
        room_wakes_a_future,
    ],
    on_a_mutex_only: [
        item_wakes_a_consumer,
        room_wakes_a_producer,
        items_pass_through_a_reused_slot,
        item_racing_a_time_out_reaches_a_consumer,
        room_racing_a_time_out_reaches_a_producer,
        time_out_racing_close_ends_either_way,
        close_wakes_every_producer,
        drain_wakes_every_producer,
        batch_wakes_a_producer_for_each_place,
        close_wakes_every_future,
        dropped_future_passes_its_wake_up_on,
        drops_that_race_pass_on_every_wake_up,
        needless_poll_swallows_no_wake_up,
        unpolled_future_holds_up_no_thread,
    ],
}

fn spawn<Q: ?Sized + Send + Sync + 'static, R: Send + 'static>(
    queue: &Arc<Q>,
    work: impl FnOnce(&Q) -> R + Send + 'static,
) -> JoinHandle<R> {
    let queue = Arc::clone(queue);
    thread::spawn(move || work(&queue))
}

fn join<R>(thread: JoinHandle<R>) -> R {
    thread.join().unwrap()
}

fn full(new: New, capacity: usize) -> Shared {
    let queue = new(capacity);
    (0..capacity).for_each(|_| queue.push(9).unwrap());
    queue
}

fn item_wakes_a_consumer(new: New) {
    check([[2, 1], [1, 2]], move || {
        let queue = new(2);
        let consumers = [(); 2].map(|()| spawn(&queue, |queue| queue.pop().unwrap()));
        queue.push(2).unwrap();
        queue.push(1).unwrap();
        consumers.map(join)
    });
}

fn room_wakes_a_producer(new: New) {
    check([[9, 1, 2], [9, 2, 1]], move || {
        let queue = full(new, 1);
        let producers = [1, 2].map(|n| spawn(&queue, move |queue| queue.push(n).unwrap()));
        let popped = [(); 3].map(|()| queue.pop().unwrap());
        producers.into_iter().for_each(join);
        popped
    });
}

fn items_pass_through_a_reused_slot(new: New) {
    check([[3, 2, 1]], move || {
        let queue = new(1);
        let consumer = spawn(&queue, |queue| [(); 3].map(|()| queue.pop().unwrap()));
        [3, 2, 1].into_iter().for_each(|n| queue.push(n).unwrap());
        join(consumer)
    });
}

fn counted_item_can_be_popped(new: New) {
    check([(0, None), (0, Some(1)), (1, Some(1))], move || {
        let queue = new(1);
        let prepared = Arc::new(AtomicBool::new(false));
        let theirs = Arc::clone(&prepared);
        let producer = spawn(&queue, move |queue| {
            theirs.store(true, Relaxed);
            queue.push(1).unwrap();
        });
        let len = queue.len();
        assert!(len == 0 || prepared.load(Relaxed));
        let seen = (len, queue.try_pop().ok());
        assert!(queue.len() <= usize::from(seen.1.is_none()));
        join(producer);
        seen
    });
}

fn item_crosses_a_sleep_on_either_side(new: New) {
    check([[9, 1]], move || {
        let queue = full(new, 1);
        let producer = spawn(&queue, |queue| queue.push(1).unwrap());
        let popped = [(); 2].map(|()| queue.pop().unwrap());
        join(producer);
        popped
    });
}

fn queue_is_not_both_full_and_empty(new: New) {
    one_side_sees_the_other(new, |queue| queue.try_pop().is_err());
}

fn queue_is_not_both_full_and_of_length_zero(new: New) {
    one_side_sees_the_other(new, |queue| queue.is_empty());
}

fn queue_is_not_both_full_and_timing_out_a_pop(new: New) {
    one_side_sees_the_other(new, |queue| queue.pop_timeout(Duration::ZERO).is_err());
}

/// A push and a pop race on a half-full queue. Whichever came second saw the other,
/// so the queue cannot then look full to the producer and empty to the consumer.
fn one_side_sees_the_other(new: New, looks_empty: fn(&dyn BlockingQueue<u8>) -> bool) {
    check([(false, false), (false, true), (true, false)], move || {
        let queue = new(2);
        queue.push(9).unwrap();
        let producer = spawn(&queue, |queue| {
            queue.try_push(1).unwrap();
            queue.try_push(1).is_err()
        });
        queue.try_pop().unwrap();
        let empty = looks_empty(&*queue);
        (join(producer), empty)
    });
}

/// One thread acts and then reads a flag, and the other raises the flag and then looks.
/// A user's own wake-up protocol needs one of them to notice the other.
fn refusal_is_ordered_before_the_call_that_it_missed(new: New) {
    type Call = fn(&dyn BlockingQueue<u8>) -> bool;
    let (push, pop): (Call, Call) = (|it| it.try_push(1).is_ok(), |it| it.try_pop().is_ok());
    let has_items: Call = |it| !it.is_empty();
    let timed_pop: Call = |it| it.pop_timeout(Duration::ZERO).is_ok();
    let races = [(0, push, pop), (0, push, timed_pop), (0, push, has_items), (1, pop, push)];
    for (items, act, look) in races {
        check([(true, true), (true, false), (false, true)], move || {
            let (queue, flag) = (new(1), Arc::new(AtomicBool::new(false)));
            (0..items).for_each(|_| queue.push(9).unwrap());
            let theirs = Arc::clone(&flag);
            let actor = spawn(&queue, move |queue| act(queue) && theirs.load(Relaxed));
            flag.store(true, Relaxed);
            let saw_the_act = look(&*queue);
            (join(actor), saw_the_act)
        });
    }
}

/// Whoever succeeds closes the queue, which releases the other.
fn item_racing_a_time_out_reaches_a_consumer(new: New) {
    check(["Ok(1)", "Err(TimedOut)", "Err(Closed)"].map(String::from), move || {
        let queue = new(1);
        let hasty = spawn(&queue, |queue| queue.pop_timeout(SECOND).inspect(|_| queue.close()));
        let patient = spawn(&queue, |queue| queue.pop().inspect(|_| queue.close()));
        pass_time(SECOND);
        queue.push(1).unwrap();
        let (hasty, patient) = (join(hasty), join(patient));
        assert_eq!(hasty.ok().xor(patient.ok()), Some(1));
        format!("{hasty:?}")
    });
}

fn room_racing_a_time_out_reaches_a_producer(new: New) {
    check(["Ok(())", "Err(TimedOut(..))", "Err(Closed(..))"].map(String::from), move || {
        let queue = full(new, 1);
        let hasty =
            spawn(&queue, |queue| queue.push_timeout(1, SECOND).inspect(|()| queue.close()));
        let patient = spawn(&queue, |queue| queue.push(2).inspect(|()| queue.close()));
        pass_time(SECOND);
        assert_eq!(queue.try_pop(), Ok(9));
        let (hasty, patient) = (join(hasty), join(patient));
        assert_ne!(hasty.is_ok(), patient.is_ok());
        assert_eq!(queue.drain(), [if hasty.is_ok() { 1 } else { 2 }]);
        format!("{hasty:?}")
    });
}

fn time_out_racing_close_ends_either_way(new: New) {
    check([true, false], move || {
        let queue = new(1);
        let consumer = spawn(&queue, |queue| queue.pop_timeout(SECOND));
        pass_time(SECOND);
        queue.close();
        let error = join(consumer).unwrap_err();
        assert_ne!(error, PopError::Empty);
        error == PopError::TimedOut
    });
}

fn close_wakes_every_consumer(new: New) {
    check([()], move || {
        let queue = new(1);
        let consumers = [(); 2].map(|()| spawn(&queue, |queue| queue.pop()));
        queue.close();
        assert_eq!(consumers.map(join), [Err(PopError::Closed); 2]);
    });
}

fn close_wakes_every_producer(new: New) {
    check([()], move || {
        let queue = full(new, 1);
        let producers = [1, 2].map(|n| spawn(&queue, move |queue| queue.push(n)));
        queue.close();
        assert_eq!(producers.map(join), [1, 2].map(|n| Err(PushError::Closed(n))));
    });
}

fn push_racing_close_is_popped_or_refused(new: New) {
    check([true, false], move || {
        let queue = new(1);
        let consumer = spawn(&queue, |queue| queue.pop());
        let producer = spawn(&queue, |queue| queue.push(1));
        queue.close();
        let accepted = join(producer).is_ok();
        assert_eq!(join(consumer), if accepted { Ok(1) } else { Err(PopError::Closed) });
        accepted
    });
}

fn close_and_drain_accounts_for_every_item(new: New) {
    check(["refused", "popped", "drained"], move || {
        let queue = new(1);
        let consumer = spawn(&queue, |queue| queue.pop());
        let producer = spawn(&queue, |queue| queue.push(1));
        let drained = queue.close_and_drain();
        match (join(producer), join(consumer), &drained[..]) {
            (Err(PushError::Closed(1)), Err(PopError::Closed), []) => "refused",
            (Ok(()), Ok(1), []) => "popped",
            (Ok(()), Err(PopError::Closed), [1]) => "drained",
            other => panic!("the item is not in exactly one place: {other:?}"),
        }
    });
}

fn drain_wakes_every_producer(new: New) {
    check([vec![7, 7]], move || {
        let queue = full(new, 2);
        let producers = [(); 2].map(|()| spawn(&queue, |queue| queue.push(7).unwrap()));
        assert_eq!(queue.drain(), [9, 9]);
        producers.into_iter().for_each(join);
        queue.drain()
    });
}

fn evicting_push_wakes_a_consumer(new: New) {
    check([1], move || {
        let queue = new(1);
        let consumer = spawn(&queue, |queue| queue.pop().unwrap());
        assert_eq!(queue.push_evicting(1), Ok(vec![]));
        join(consumer)
    });
}

fn eviction_racing_a_pop_loses_nothing(new: New) {
    check([(vec![9], 10, vec![]), (vec![], 9, vec![10])], move || {
        let queue = full(new, 1);
        let consumer = spawn(&queue, |queue| (queue.len(), queue.try_pop().unwrap()));
        let evicted = queue.push_evicting(10).unwrap();
        let (len, popped) = join(consumer);
        assert_eq!(len, 1);
        (evicted, popped, queue.drain())
    });
}

fn batch_wakes_a_producer_for_each_place(new: New) {
    check([vec![7, 7]], move || {
        let queue = full(new, 2);
        let producers = [(); 2].map(|()| spawn(&queue, |queue| queue.push(7).unwrap()));
        assert_eq!(queue.pop_batch(5), Ok(vec![9, 9]));
        producers.into_iter().for_each(join);
        queue.drain()
    });
}

/// A future, and the least of executors.
struct Task<'a, R>(Boxed<'a, R>, Arc<Signal>);

#[derive(Default)]
struct Signal(Mutex<bool>, Condvar);

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        *self.0.lock() = true;
        self.1.notify_one();
    }
}

impl<'a, R> Task<'a, R> {
    fn new(future: Boxed<'a, R>) -> Self {
        Self(future, Arc::default())
    }

    fn pending(future: Boxed<'a, R>) -> Self {
        let mut task = Self::new(future);
        assert!(task.poll().is_pending());
        task
    }

    fn poll(&mut self) -> Poll<R> {
        self.0.as_mut().poll(&mut Context::from_waker(&Waker::from(Arc::clone(&self.1))))
    }

    fn run(mut self) -> R {
        match self.poll() {
            Poll::Ready(output) => output,
            Poll::Pending => self.run_when_woken(),
        }
    }

    fn run_when_woken(self) -> R {
        let mut woken = self.1.0.lock();
        while !std::mem::take(&mut *woken) {
            self.1.1.wait(&mut woken);
        }
        drop(woken);
        self.run()
    }
}

fn item_wakes_a_future(new: New) {
    check([Some(1)], move || {
        let queue = new(1);
        let consumer = spawn(&queue, |queue| Task::new(queue.pop_async()).run());
        queue.push(1).unwrap();
        join(consumer).ok()
    });
}

fn room_wakes_a_future(new: New) {
    check([vec![1]], move || {
        let queue = full(new, 1);
        let producer = spawn(&queue, |queue| Task::new(queue.push_async(1)).run().unwrap());
        assert_eq!(queue.pop(), Ok(9));
        join(producer);
        queue.drain()
    });
}

fn close_wakes_every_future(new: New) {
    check([()], move || {
        let queue = new(1);
        let early = Task::pending(queue.pop_async());
        let late = spawn(&queue, |queue| Task::new(queue.pop_async()).run());
        queue.close();
        assert_eq!([early.run_when_woken(), join(late)], [Err(PopError::Closed); 2]);
    });
}

fn dropped_future_passes_its_wake_up_on(new: New) {
    check([1], move || {
        let queue = new(1);
        let [first, second] = [(); 2].map(|()| Task::pending(queue.pop_async()));
        let producer = spawn(&queue, |queue| queue.push(1).unwrap());
        drop(first);
        let item = second.run_when_woken().unwrap();
        join(producer);
        item
    });
}

fn drops_that_race_pass_on_every_wake_up(new: New) {
    check([[1, 1]], move || {
        let queue = new(2);
        let ours = Task::pending(queue.pop_async());
        let waiting = Arc::new(Signal::default());
        let (theirs, gate) = (Arc::clone(&waiting), Arc::new(Mutex::new(())));
        let (closed, their_gate) = (gate.lock(), Arc::clone(&gate));
        let rival = spawn(&queue, move |queue| {
            let _future = Task::pending(queue.pop_async());
            theirs.wake();
            drop(their_gate.lock());
        });
        Task(Box::pin(async {}), waiting).run_when_woken();
        let heirs = [(); 2].map(|()| Task::pending(queue.pop_async()));
        (0..2).for_each(|_| queue.push(1).unwrap());
        drop((closed, ours));
        join(rival);
        heirs.map(|heir| heir.run_when_woken().unwrap())
    });
}

/// The second future is polled although the first was woken, while that one goes and an item comes.
fn needless_poll_swallows_no_wake_up(new: New) {
    check([[1, 1]], move || {
        let queue = new(2);
        let theirs = Arc::clone(&queue);
        let first = Task::pending(Box::pin(async move { theirs.pop_async().await }));
        let [mut second, third] = [(); 2].map(|()| Task::pending(queue.pop_async()));
        queue.push(1).unwrap();
        let producer = spawn(&queue, |queue| {
            drop(first);
            queue.push(1).unwrap();
        });
        let Poll::Ready(Ok(taken)) = second.poll() else { panic!("there was an item") };
        let last = third.run_when_woken().unwrap();
        join(producer);
        [taken, last]
    });
}

fn unpolled_future_holds_up_no_thread(new: New) {
    check([1], move || {
        let queue = new(1);
        let _unpolled = Task::pending(queue.pop_async());
        let consumer = spawn(&queue, |queue| queue.pop().unwrap());
        queue.push(1).unwrap();
        join(consumer)
    });
}

// The model's clock orders no memory, so this and the next hold only for the
// queue that decides under one lock. All three share the loop that they check.
#[test]
fn item_that_came_in_time_is_delivered() {
    check([1], || {
        let queue = Arc::new(PriorityQueue::bounded(1));
        let consumer = spawn(&queue, |queue| queue.pop_timeout(SECOND).unwrap());
        queue.push(1).unwrap();
        pass_time(SECOND);
        join(consumer)
    });
}

#[test]
fn room_that_came_in_time_is_used() {
    check([vec![1]], || {
        let queue = full(|capacity| Arc::new(PriorityQueue::bounded(capacity)), 1);
        let producer = spawn(&queue, |queue| queue.push_timeout(1, SECOND).unwrap());
        queue.pop().unwrap();
        pass_time(SECOND);
        join(producer);
        queue.drain()
    });
}

#[test]
fn panicking_comparison_passes_its_wake_up_on() {
    /// Comparing a flawed item panics.
    #[derive(PartialEq, Eq)]
    struct Item {
        flawed: bool,
    }

    impl Ord for Item {
        fn cmp(&self, other: &Self) -> Ordering {
            if self.flawed || other.flawed {
                panic::resume_unwind(Box::new("flawed"));
            }
            Ordering::Equal
        }
    }

    impl PartialOrd for Item {
        fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
            Some(self.cmp(other))
        }
    }

    check([true, false], || {
        let queue = Arc::new(PriorityQueue::bounded(2));
        (0..2).for_each(|_| queue.push(Item { flawed: false }).unwrap());
        let flawed = spawn(&queue, |queue| {
            panic::catch_unwind(AssertUnwindSafe(|| queue.push(Item { flawed: true }))).is_err()
        });
        let sound = spawn(&queue, |queue| queue.push(Item { flawed: false }).unwrap());
        assert!(queue.pop().is_ok());
        join(sound);
        queue.close();
        join(flawed)
    });
}
