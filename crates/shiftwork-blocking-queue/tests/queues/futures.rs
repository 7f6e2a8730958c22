//! `push_async` and `pop_async`, polled by hand.

use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};
use std::{mem, panic, thread};

use shiftwork_blocking_queue::*;

use crate::support::{Inherent, Kind, OnDrop, Ranked, four_blocked};

test_each_queue!(
    future_that_is_never_polled_does_nothing,
    dropped_pop_takes_nothing,
    dropped_push_adds_nothing_and_drops_its_item,
    futures_are_woken_in_turn_one_for_each_item,
    futures_are_woken_one_for_each_place,
    overtaken_future_keeps_its_place,
    woken_future_that_is_dropped_passes_its_wake_up_on,
    wake_up_is_not_passed_on_when_the_item_is_gone,
    unpolled_future_holds_up_no_thread,
    unpolled_future_costs_other_futures_one_wake_up,
    sleeping_threads_do_not_take_every_wake_up,
    close_wakes_every_future,
    only_the_latest_waker_is_kept,
    wakers_may_use_the_queue,
    panicking_wakers_cost_no_item_and_no_wake_up,
    wakers_that_drop_their_futures_do_not_nest,
    futures_and_threads_exchange_every_item,
);

pub(crate) fn poll<F: Future + ?Sized>(future: Pin<&mut F>, waker: &Waker) -> Poll<F::Output> {
    future.poll(&mut Context::from_waker(waker))
}

struct OnWake<F>(F);

impl<F: Fn()> Wake for OnWake<F> {
    fn wake(self: Arc<Self>) {
        self.0();
    }
}

pub(crate) fn waker(on_wake: impl Fn() + Send + Sync + 'static) -> Waker {
    Arc::new(OnWake(on_wake)).into()
}

pub(crate) fn block_on<R>(future: impl Future<Output = R>) -> R {
    let (mut future, ours) = (pin!(future), thread::current());
    let waker = waker(move || ours.unpark());
    loop {
        match poll(future.as_mut(), &waker) {
            Poll::Ready(output) => return output,
            Poll::Pending => thread::park(),
        }
    }
}

#[derive(Default)]
struct Wakes(AtomicUsize);

impl Wake for Wakes {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, Relaxed);
    }
}

/// A future that has been pending, and how often it was woken.
pub(crate) struct Pending<F>(Pin<Box<F>>, Arc<Wakes>);

impl<F: Future> Pending<F> {
    #[track_caller]
    pub(crate) fn new(future: F) -> Self {
        let mut this = Self(Box::pin(future), Arc::default());
        assert!(this.poll().is_pending());
        this
    }

    pub(crate) fn poll(&mut self) -> Poll<F::Output> {
        poll(self.0.as_mut(), &Arc::clone(&self.1).into())
    }

    pub(crate) fn wakes(&self) -> usize {
        self.1.0.load(Relaxed)
    }
}

fn wakes<F: Future, const N: usize>(futures: &[Pending<F>; N]) -> [usize; N] {
    futures.each_ref().map(Pending::wakes)
}

fn future_that_is_never_polled_does_nothing<K: Kind>() {
    let queue = K::bounded(2);
    queue.push(9).unwrap();
    drop(queue.push_async(1));
    drop(queue.pop_async());
    assert_eq!(queue.drain(), [9]);
}

fn dropped_pop_takes_nothing<K: Kind>() {
    let queue = K::bounded(2);
    drop(Pending::new(queue.pop_async()));
    let woken = Pending::new(queue.pop_async());
    queue.push(1).unwrap();
    assert_eq!((woken.wakes(), queue.len()), (1, 1));
    drop(woken);
    assert_eq!(queue.drain(), [1]);
}

fn dropped_push_adds_nothing_and_drops_its_item<K: Kind>() {
    let token = Arc::new(());
    let item = || Ranked(0, Arc::clone(&token));
    let queue = K::holding([item()]);
    drop(Pending::new(queue.push_async(item())));
    let woken = Pending::new(queue.push_async(item()));
    queue.pop().unwrap();
    assert_eq!((woken.wakes(), queue.len(), Arc::strong_count(&token)), (1, 0, 2));
    drop(woken);
    assert_eq!((queue.len(), Arc::strong_count(&token)), (0, 1));
}

fn futures_are_woken_in_turn_one_for_each_item<K: Kind>() {
    let queue = K::bounded(3);
    let mut pops = [(); 4].map(|()| Pending::new(queue.pop_async()));
    queue.push(3).unwrap();
    assert_eq!(wakes(&pops), [1, 0, 0, 0]);
    queue.push_evicting(2).unwrap();
    block_on(queue.push_async(1)).unwrap();
    assert_eq!([0, 1, 2].map(|n| pops[n].poll()), [3, 2, 1].map(|n| Poll::Ready(Ok(n))));
    assert_eq!(wakes(&pops), [1, 1, 1, 0]);
}

fn futures_are_woken_one_for_each_place<K: Kind>() {
    let queue = K::holding([9, 8, 7, 6, 5, 4]);
    let mut pushes = [(); 6].map(|()| Pending::new(queue.push_async(1)));
    block_on(queue.pop_async()).unwrap();
    assert_eq!(wakes(&pushes), [1, 0, 0, 0, 0, 0]);
    queue.pop_batch(2).unwrap();
    assert_eq!(wakes(&pushes), [1, 1, 1, 0, 0, 0]);
    queue.retain(|&n| n == 4);
    assert!(pushes[..5].iter_mut().all(|push| push.poll() == Poll::Ready(Ok(()))));
    assert_eq!(wakes(&pushes), [1, 1, 1, 1, 1, 0]);
}

fn overtaken_future_keeps_its_place<K: Kind>() {
    let queue = K::bounded(1);
    let mut pops = [(); 2].map(|()| Pending::new(queue.pop_async()));
    queue.push(1).unwrap();
    assert_eq!(queue.try_pop(), Ok(1));
    assert!(pops[0].poll().is_pending());
    queue.push(2).unwrap();
    assert_eq!(wakes(&pops), [2, 0]);
}

fn woken_future_that_is_dropped_passes_its_wake_up_on<K: Kind>() {
    fn drop_all_but_two<F: Future>(futures: [F; 5], wake_one: impl FnOnce()) -> Poll<F::Output> {
        let [first, second, mut third, unwoken, last] = futures.map(Pending::new);
        wake_one();
        drop((unwoken, first, second));
        let output = third.poll();
        assert_eq!((third.wakes(), last.wakes()), (1, 0));
        output
    }

    let queue = K::bounded(1);
    let popped = drop_all_but_two([(); 5].map(|()| queue.pop_async()), || queue.push(7).unwrap());
    assert_eq!(popped, Poll::Ready(Ok(7)));
    queue.push(9).unwrap();
    let pushed = drop_all_but_two([1, 2, 3, 4, 5].map(|n| queue.push_async(n)), || queue.clear());
    assert_eq!((pushed, queue.drain()), (Poll::Ready(Ok(())), vec![3]));
}

fn wake_up_is_not_passed_on_when_the_item_is_gone<K: Kind>() {
    let queue = K::bounded(1);
    let [first, second] = [(); 2].map(|()| Pending::new(queue.pop_async()));
    queue.push(1).unwrap();
    queue.pop().unwrap();
    drop(first);
    assert_eq!(second.wakes(), 0);
}

fn unpolled_future_holds_up_no_thread<K: Kind>() {
    let (empty, full) = (K::bounded(4), K::holding([9; 4]));
    let _unpolled = (Pending::new(empty.pop_async()), Pending::new(full.push_async(1)));
    thread::scope(|scope| {
        four_blocked(scope, |_| empty.pop().unwrap());
        four_blocked(scope, |_| full.push(7).unwrap());
        (0..4).for_each(|_| empty.push(full.pop().unwrap()).unwrap());
    });
    assert_eq!((empty.drain(), full.drain()), (vec![], vec![7; 4]));
}

fn unpolled_future_costs_other_futures_one_wake_up<K: Kind>() {
    let queue = K::bounded(2);
    let [unpolled, mut polled] = [(); 2].map(|()| Pending::new(queue.pop_async()));
    queue.push(2).unwrap();
    queue.push(1).unwrap();
    assert_eq!((unpolled.wakes(), polled.wakes()), (1, 1));
    assert_eq!(polled.poll(), Poll::Ready(Ok(2)));
    assert_eq!(block_on(queue.pop_async()), Ok(1));
}

fn sleeping_threads_do_not_take_every_wake_up<K: Kind>() {
    let queue = K::bounded(8);
    thread::scope(|scope| {
        four_blocked(scope, |_| queue.pop().unwrap());
        let future = Pending::new(queue.pop_async());
        // There is an item for everyone, whoever is quickest.
        (0..5).for_each(|_| queue.push(1).unwrap());
        assert_eq!(future.wakes(), 1);
    });
}

fn close_wakes_every_future<K: Kind>() {
    let closings: [fn(&K::Of<u8>); _] = [BlockingQueue::close, |it| drop(it.close_and_drain())];
    for close in closings {
        let (empty, full) = (K::bounded(1), K::holding([9]));
        let pops = [(); 3].map(|()| Pending::new(empty.pop_async()));
        let pushes = [1, 2, 3].map(|n| Pending::new(full.push_async(n)));
        [&empty, &full].into_iter().for_each(close);
        assert_eq!((wakes(&pops), wakes(&pushes)), ([1; 3], [1; 3]));
        assert_eq!(pops.map(|mut pop| pop.poll()), [Poll::Ready(Err(PopError::Closed)); 3]);
        let refused = [1, 2, 3].map(|n| Poll::Ready(Err(PushError::Closed(n))));
        assert_eq!(pushes.map(|mut push| push.poll()), refused);
    }
}

fn only_the_latest_waker_is_kept<K: Kind>() {
    let queue = K::bounded(1);
    let mut pop = Pending::new(queue.pop_async());
    for _ in 0..3 {
        let earlier = mem::take(&mut pop.1);
        assert!(pop.poll().is_pending());
        assert_eq!([&earlier, &pop.1].map(Arc::strong_count), [1, 2]);
    }
    queue.push(1).unwrap();
    assert_eq!(pop.wakes(), 1);

    let Pending(push, wakes) = Pending::new(queue.push_async(2));
    drop(push);
    assert_eq!(Arc::strong_count(&wakes), 1);
}

fn wakers_may_use_the_queue<K: Kind>() {
    type Step<K> = fn(&<K as Kind>::Of<u8>);
    let for_pops: [Step<K>; _] =
        [|it| it.push(1).unwrap(), |it| drop(it.push_evicting(1)), |it| it.close()];
    let for_pushes: [Step<K>; _] =
        [|it| _ = it.pop(), |it| drop(it.pop_batch(1)), |it| it.clear(), |it| it.close()];
    let steps = for_pops.map(|step| (step, false)).into_iter();
    for (step, is_full) in steps.chain(for_pushes.map(|step| (step, true))) {
        let queue = Arc::new(if is_full { K::holding([9]) } else { K::bounded(1) });
        let calls = Arc::new(AtomicUsize::new(0));
        let (theirs, their_calls) = (Arc::clone(&queue), Arc::clone(&calls));
        let take_every_lock = move || {
            theirs.retain(|_| true);
            their_calls.fetch_add(1, Relaxed);
        };
        let wait_twice = || {
            let mut future: Pin<Box<dyn Future<Output = ()>>> = Box::pin(async {
                if is_full { _ = queue.push_async(1).await } else { _ = queue.pop_async().await }
            });
            for _ in 0..2 {
                let on_drop = Mutex::new(OnDrop::new(take_every_lock.clone()));
                let on_wake = take_every_lock.clone();
                let waker = waker(move || on_drop.lock().map(|_| on_wake()).unwrap());
                assert!(poll(future.as_mut(), &waker).is_pending());
            }
            future
        };
        drop(wait_twice());
        let _future = wait_twice();
        step(&queue);
        assert_eq!(calls.load(Relaxed), 5, "four drops and a wake-up");
    }
}

fn panicking_wakers_cost_no_item_and_no_wake_up<K: Kind>() {
    fn blow_up() {
        panic::resume_unwind(Box::new(OnDrop::new(|| panic::resume_unwind(Box::new(())))));
    }
    let panics_on_drop = || {
        let bomb = Mutex::new(OnDrop::new(blow_up));
        waker(move || drop(bomb.lock()))
    };

    let queue = K::holding([9]);
    let mut flawed = Box::pin(queue.push_async(1));
    assert!(poll(flawed.as_mut(), &panics_on_drop()).is_pending());
    assert!(poll(flawed.as_mut(), &waker(blow_up)).is_pending());
    let mut sound = Pending::new(queue.push_async(2));
    assert_eq!(queue.pop(), Ok(9));
    assert_eq!((sound.wakes(), sound.poll()), (1, Poll::Ready(Ok(()))));
    drop((flawed, sound));

    for _ in 0..2 {
        let mut leaked = mem::ManuallyDrop::new(queue.push_async(3));
        assert!(poll(Pin::new(&mut *leaked), &panics_on_drop()).is_pending());
    }
    drop(queue);
}

/// An executor that is gone does so. Nested, these wake-ups would overflow the stack.
fn wakers_that_drop_their_futures_do_not_nest<K: Kind>() {
    let queue = Arc::new(K::bounded(1));
    for _ in 0..20_000 {
        let queue = Arc::clone(&queue);
        let task = Arc::new(Mutex::new(Some(Box::pin(async move { queue.pop_async().await }))));
        let theirs = Arc::clone(&task);
        let waker = waker(move || drop(theirs.lock().unwrap().take()));
        assert!(poll(task.lock().unwrap().as_mut().unwrap().as_mut(), &waker).is_pending());
    }
    let mut last = Pending::new(queue.pop_async());
    queue.push(1).unwrap();
    assert_eq!((last.wakes(), last.poll()), (1, Poll::Ready(Ok(1))));
}

fn futures_and_threads_exchange_every_item<K: Kind>() {
    for capacity in [1, 16] {
        let queue = &K::bounded(capacity);
        let mut received = thread::scope(|scope| {
            let consumers = [0, 1, 2, 3].map(|id| {
                let next = move || match id {
                    0 => queue.pop().map(|item| vec![item]),
                    1 => queue.pop_batch(3),
                    _ => block_on(queue.pop_async()).map(|item| vec![item]),
                };
                scope.spawn(move || Vec::from_iter(std::iter::from_fn(|| next().ok()).flatten()))
            });
            let producers = [0, 1, 2].map(|id| {
                let send =
                    move |n| if id == 0 { queue.push(n) } else { block_on(queue.push_async(n)) };
                scope.spawn(move || (0..500).try_for_each(|n| send(3 * n + id)))
            });
            assert_eq!(producers.map(|producer| producer.join().unwrap()), [Ok(()); 3]);
            queue.close();
            consumers.map(|consumer| consumer.join().unwrap()).concat()
        });
        received.sort_unstable();
        assert!(received.into_iter().eq(0..1500));
    }
}
