//! The names that programs are written against, spelled as they spell them.

use std::error::Error;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use shiftwork::{
    Growth, Job, ManualClock, NewThread, PoolHandle, RejectionPolicy, TaskHandle, ThreadFactory,
    ThreadPool, Timer, TimerHandle, rejection,
};
use shiftwork_tests::watch;

const SECOND: Duration = Duration::from_secs(1);
const MOMENT: Duration = Duration::from_millis(1);
const LONG: Duration = Duration::from_secs(20);

fn is_copy<T: Copy>(_: &T) {}
fn is_shareable<T: Send + Sync + 'static>(_: &T) {}
fn clone_to_share<T: Clone + Send + Sync>(value: &T) -> T {
    value.clone()
}

#[track_caller]
fn assert_fails<T, E: Error + Send + Sync + 'static>(result: Result<T, E>, cause: &str) {
    let message = result.err().expect("the call succeeded").to_string();
    assert!(message.contains(cause), "`{message}` does not name `{cause}`");
}

/// Compiles only if `$type` is not `Clone`: with both impls, the call is ambiguous.
macro_rules! assert_not_clone {
    ($type:ty) => {{
        trait Ambiguous<Marker> {
            fn call() {}
        }
        impl<T> Ambiguous<()> for T {}
        impl<T: Clone> Ambiguous<u8> for T {}
        <$type as Ambiguous<_>>::call();
    }};
}

#[test]
fn every_front_door_name_works_through_the_facade() -> Result<()> {
    watch(|progress| {
        let parts: [(_, fn() -> _); 6] = [
            ("queues", queues),
            ("delays", delays),
            ("pool settings", pool_settings),
            ("pool owner", pool_owner),
            ("pool handle", pool_handle),
            ("timer", timer),
        ];
        parts.into_iter().try_for_each(|(name, part)| {
            progress.begin(name);
            part()
        })
    })
}

fn queues() -> Result<()> {
    use shiftwork::queue::*;

    macro_rules! use_queue {
        ($queue:expr, is_bounded: $is_bounded:expr) => {{
            let queue = Arc::new($queue);
            let shared = Arc::clone(&queue);
            let () = thread::spawn(move || shared.push(1)).join().unwrap()?;
            let () = thread::scope(|scope| scope.spawn(|| queue.try_push(2)).join().unwrap())?;
            let () = queue.push_timeout(3, MOMENT)?;
            if $is_bounded {
                assert_eq!(queue.try_push(4).unwrap_err().into_inner(), 4);
                assert_eq!(queue.push_timeout(5, MOMENT).unwrap_err().into_inner(), 5);
            }
            queue.close();
            assert_eq!(queue.push(6).unwrap_err().into_inner(), 6);
            assert_eq!([queue.pop()?, queue.try_pop()?, queue.pop_timeout(MOMENT)?], [1, 2, 3]);
            assert_fails(queue.pop(), "closed");
        }};
    }
    use_queue!(ArrayQueue::new(3), is_bounded: true);
    use_queue!(LinkedQueue::bounded(3), is_bounded: true);
    use_queue!(LinkedQueue::unbounded(), is_bounded: false);
    Ok(())
}

fn delays() -> Result<()> {
    use shiftwork::delay::*;

    let mut heap = DelayHeap::new();
    let key: Key = heap.insert(7_u64, "removed");
    heap.insert(9, "due");
    is_copy(&key);
    assert_eq!(heap.len(), 2);
    assert_eq!([heap.remove(key), heap.remove(key)], [Some("removed"), None]);
    assert_eq!([heap.pop_due(8_u64), heap.pop_due(9)], [None, Some("due")]);

    let queue = DelayQueue::new();
    queue.push_after(MOMENT, "real")?;
    assert_eq!(queue.pop()?, "real");

    let manual_clock = ManualClock::new();
    let queue = DelayQueue::with_clock(&manual_clock);
    let key: Key = queue.push_after(SECOND, "removed")?;
    queue.push_after(SECOND, "first")?;
    queue.push_after(SECOND, "second")?;
    assert_eq!(queue.remove(key), Some("removed"));
    assert!(queue.try_pop().is_err());
    manual_clock.advance(SECOND);
    queue.close();
    assert_eq!([queue.try_pop()?, queue.pop_timeout(MOMENT)?], ["first", "second"]);
    assert_fails(queue.pop(), "closed");
    Ok(())
}

fn pool_settings() -> Result<()> {
    struct OwnPolicy;
    impl RejectionPolicy for OwnPolicy {
        fn reject(&self, job: Job, _: &rejection::FullPool<'_>) -> rejection::Verdict {
            rejection::Verdict::RunOnCaller(job)
        }
    }
    struct OwnFactory;
    impl ThreadFactory for OwnFactory {
        fn spawn(&self, thread: NewThread) -> std::io::Result<thread::JoinHandle<()>> {
            thread::Builder::new().name("own".into()).spawn(|| thread.run())
        }
    }
    let thread_name = || thread::current().name().map(str::to_owned);

    // An array compiles only if every setter returns the same type.
    let builder = ThreadPool::builder;
    for builder in [
        builder(),
        builder().growth(Growth::ThreadsFirst),
        builder().queue(shiftwork::queue::ArrayQueue::<Job>::new(5)),
        builder().rejection(rejection::CallerRuns),
        builder().rejection(rejection::Discard),
        builder().rejection(rejection::DiscardOldest),
        builder().rejection(rejection::Block::forever()),
        builder().rejection(rejection::Block::at_most(SECOND)),
        builder().rejection(OwnPolicy),
    ] {
        assert_eq!(builder.build()?.submit(|| 7)?.join()?, 7);
    }
    let pool = builder().thread_factory(OwnFactory).build()?;
    assert_eq!(pool.submit(thread_name)?.join()?.as_deref(), Some("own"));

    let manual_clock = ManualClock::new();
    let pool: ThreadPool = ThreadPool::builder()
        .core_threads(3)
        .max_threads(10)
        .keep_alive(SECOND)
        .core_timeout(false)
        .queue_capacity(5)
        .growth(Growth::QueueFirst)
        .rejection(rejection::Abort)
        .name("http")
        .stack_size(1 << 20)
        .clock(&manual_clock)
        .build()?;
    assert_eq!(pool.stats().threads, 0);
    assert_eq!(pool.submit(thread_name)?.join()?.as_deref(), Some("http-1"));

    assert_fails(builder().core_threads(2).max_threads(1).build(), "max_threads");
    assert_fails(builder().thread_factory(OwnFactory).name("http").build(), "thread_factory");
    let queue = shiftwork::queue::LinkedQueue::unbounded();
    assert_fails(builder().queue(queue).queue_capacity(5).build(), "queue_capacity");
    Ok(())
}

/// Calls every method that a pool and its handle share. The pool has one thread.
macro_rules! use_pool {
    ($pool:ident) => {{
        let started: usize = $pool.prestart()?;
        assert_eq!(started, 1);
        let () = $pool.resize(1, 1)?;
        assert_fails($pool.resize(2, 1), "max_threads");
        let () = $pool.set_core_timeout(false);

        let handle: TaskHandle<&str> = $pool.submit(|| "value")?;
        assert_eq!(handle.join()?, "value");
        let panics = || std::panic::resume_unwind(Box::new("its text"));
        assert_fails::<(), _>($pool.submit(panics)?.join(), "its text");
        assert!($pool.wait_idle());

        let (release, gate) = mpsc::channel::<()>();
        let (sender, order) = mpsc::channel();
        let () = $pool.execute(move || _ = gate.recv())?;
        for number in 0..2 {
            let sender = sender.clone();
            $pool.execute(move || _ = sender.send(number))?;
        }
        let stats = $pool.stats();
        assert_eq!([stats.threads, stats.active, stats.queued], [1_usize, 1, 2]);

        assert!(!$pool.is_shutdown());
        let () = $pool.shutdown();
        assert!($pool.is_shutdown() && !$pool.is_terminated());
        assert_fails($pool.execute(|| ()), "shut down");
        assert_fails($pool.submit(|| ()), "shut down");
        let jobs: Vec<Job> = $pool.shutdown_now();
        jobs.into_iter().for_each(|job| job.run());
        assert_eq!(Vec::from_iter(order.try_iter()), [0, 1]);
        drop(release);
        assert!($pool.await_termination(LONG) && $pool.is_terminated());
    }};
}

fn pool_owner() -> Result<()> {
    assert_not_clone!(ThreadPool);
    let pool = ThreadPool::new(1);
    use_pool!(pool);
    Ok(())
}

fn pool_handle() -> Result<()> {
    let pool = ThreadPool::new(1);
    let handle: PoolHandle = clone_to_share(&pool.handle());
    use_pool!(handle);
    Ok(())
}

fn timer() -> Result<()> {
    assert_not_clone!(Timer);
    let (sender, runs) = mpsc::channel();
    let say = |word| {
        let (sender, mut count) = (sender.clone(), 0);
        move || {
            count += 1;
            _ = sender.send((word, count));
        }
    };

    let timer: Timer = Timer::new();
    let (only_once, mut real) = (String::new(), say("real"));
    drop(timer.schedule(MOMENT, move || {
        drop(only_once);
        real();
    })?);
    assert_eq!(runs.recv()?, ("real", 1));

    let (manual_clock, pool) = (ManualClock::new(), ThreadPool::new(1));
    let timer: Timer = Timer::builder().clock(&manual_clock).executor(pool.handle()).build()?;
    let handles: [TimerHandle; 3] = [
        timer.schedule(SECOND, say("once"))?,
        timer.schedule_at_fixed_rate(2 * SECOND, 2 * SECOND, say("rate"))?,
        timer.schedule_with_fixed_delay(3 * SECOND, 2 * SECOND, say("delay"))?,
    ];
    is_shareable(&handles);
    assert_fails(timer.schedule_at_fixed_rate(SECOND, Duration::ZERO, || ()), "period");
    let () = clone_to_share(&manual_clock).advance(5 * SECOND);
    assert_eq!(manual_clock.elapsed(), 5 * SECOND);
    assert_eq!(
        Vec::from_iter(runs.try_iter()),
        [("once", 1), ("rate", 1), ("delay", 1), ("rate", 2), ("delay", 2)]
    );
    assert_eq!(handles.each_ref().map(|handle| handle.cancel()), [false, true, true]);
    assert_fails(Timer::builder().name("\0").build(), "NUL");
    Ok(())
}
