//! Background threads have a lower priority, and pass it on to no other pool, timer or watch.
//!
//! Each test gives up the right to raise a priority, which only root would have.

#![cfg(target_os = "linux")]
#![allow(unsafe_code)]

use std::error::Error;
use std::io::ErrorKind;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, mpsc};
use std::time::{Duration, Instant};
use std::{fs, thread};

use nix::libc;
use shiftwork::{
    ConfigError, NewThread, PoolBuilder, PoolHandle, RejectReason, ThreadPool, ThreadPriority,
    Timer,
};

const PATIENCE: Duration = Duration::from_secs(30);

fn nice() -> i32 {
    // SAFETY: it takes no pointer.
    unsafe { libc::getpriority(libc::PRIO_PROCESS, 0) }
}

/// The tests take turns, since they count the threads of the process.
struct Rig {
    usual: i32,
    lowered: i32,
    _turn: MutexGuard<'static, ()>,
}

fn unprivileged() -> Rig {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    let (mut this_thread, no_capabilities) = ([0x2008_0522_u32, 0], [0_u32; 6]);
    let usual = nice();
    // SAFETY: the arrays have the layout of version 3 of `capset`, and all outlive their calls.
    unsafe {
        assert_eq!(
            libc::syscall(libc::SYS_capset, &raw mut this_thread, &raw const no_capabilities),
            0
        );
        let none = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        assert_eq!(libc::setrlimit(libc::RLIMIT_NICE, &raw const none), 0);
        assert_eq!(libc::setpriority(libc::PRIO_PROCESS, 0, usual - 1), -1);
    }
    assert!(usual < 19, "there is no lower priority than that of these tests");
    Rig { usual, lowered: (usual + 10).min(19), _turn }
}

/// Has `setpriority` fail on this thread and those that it starts, as a service's sandbox may.
fn enter_sandbox() {
    let step = |code: u32, jf, k| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let mut filter = [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JEQ, 1, libc::SYS_setpriority as u32),
        step(libc::BPF_RET, 0, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32),
        step(libc::BPF_RET, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let program = libc::sock_fprog { len: 4, filter: filter.as_mut_ptr() };
    // SAFETY: the kernel copies `program` and its four steps during the call.
    unsafe {
        assert_eq!(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1_u64, 0_u64, 0_u64, 0_u64), 0);
        let mode = u64::from(libc::SECCOMP_MODE_FILTER);
        assert_eq!(libc::prctl(libc::PR_SET_SECCOMP, mode, &raw const program), 0);
    }
}

/// The nice value of each thread whose name starts with `prefix`.
fn threads_named(prefix: &str) -> Vec<i32> {
    let stats = fs::read_dir("/proc/self/task").unwrap();
    let stats = stats.filter_map(|task| fs::read_to_string(task.ok()?.path().join("stat")).ok());
    let nice_of = |stat: String| {
        let (name, fields) = stat.split_once('(')?.1.rsplit_once(") ")?;
        name.starts_with(prefix).then(|| fields.split(' ').nth(16).unwrap().parse().unwrap())
    };
    stats.filter_map(nice_of).collect()
}

/// A thread names itself after it has started, and stays listed for a moment after its join.
#[track_caller]
fn await_threads(prefix: &str, expected: &[i32]) {
    let start = Instant::now();
    while threads_named(prefix) != expected {
        assert!(start.elapsed() < PATIENCE, "{prefix}: {:?}", threads_named(prefix));
        thread::yield_now();
    }
}

fn background() -> PoolBuilder {
    ThreadPool::builder().thread_priority(ThreadPriority::Background)
}

fn plain_factory(thread: NewThread) -> std::io::Result<thread::JoinHandle<()>> {
    thread::Builder::new().spawn(|| thread.run())
}

/// Not by a join, which might run `work` in place.
fn on<R: Send + 'static>(pool: &PoolHandle, work: impl FnOnce() -> R + Send + 'static) -> R {
    let (sender, result) = mpsc::channel();
    pool.execute(move || _ = sender.send(work())).unwrap();
    result.recv_timeout(PATIENCE).unwrap()
}

fn on_timer<R: Send + 'static>(timer: &Timer, work: impl FnOnce() -> R + Send + 'static) -> R {
    timer.submit_after(Duration::ZERO, work).unwrap().join().unwrap()
}

#[test]
fn background_threads_are_lowered_once_whoever_starts_them() {
    let rig = unprivileged();
    for builder in [background(), background().thread_factory(plain_factory)] {
        let pool = builder.core_threads(2).max_threads(2).build().unwrap();
        let handle = pool.handle();
        assert_eq!(on(&pool, move || [nice(), on(&handle, nice)]), [rig.lowered; 2]);
        assert_eq!(on(&pool, || on(&background().build().unwrap(), nice)), rig.lowered);
    }
    let timer = Timer::builder().thread_priority(ThreadPriority::Background).build().unwrap();
    assert_eq!([on_timer(&timer, nice), nice()], [rig.lowered, rig.usual]);
}

#[test]
fn pools_and_timers_that_a_background_task_starts_have_the_usual_priority() {
    let rig = unprivileged();
    let use_others = |made_outside: ThreadPool| {
        let own_factory = ThreadPool::builder().thread_factory(plain_factory).build().unwrap();
        let prestarted = ThreadPool::new(1);
        prestarted.prestart().unwrap();
        let timers = [Timer::builder(), Timer::builder().thread_factory(plain_factory)];
        let pools = [made_outside, ThreadPool::new(1), own_factory, prestarted];
        let timers = timers.map(|timer| on_timer(&timer.build().unwrap(), nice));
        (pools.map(|pool| on(&pool, nice)), timers)
    };
    let expected = ([rig.usual; 4], [rig.usual; 2]);
    let [one, two, three] = [(); 3].map(|()| ThreadPool::new(1));
    let pool = background().build().unwrap();
    assert_eq!(on(&pool, move || use_others(one)), expected);
    let by_way_of_a_thread = move || thread::spawn(move || use_others(two)).join().unwrap();
    assert_eq!(on(&pool, by_way_of_a_thread), expected);
    drop(pool);
    let timer = Timer::builder().thread_priority(ThreadPriority::Background).build().unwrap();
    assert_eq!(on_timer(&timer, move || use_others(three)), expected);
}

#[test]
fn the_watch_of_a_background_pool_has_the_usual_priority() {
    let rig = unprivileged();
    let pool = background().name("low").core_threads(2).max_threads(2).build().unwrap();
    let handle = pool.handle();
    let (usual, limit) = (rig.usual, 2 * PATIENCE);
    let look = move || await_threads("low-watch", &[usual]);
    on(&pool, move || handle.task().run_within(limit).submit(look).unwrap()).join().unwrap();
}

#[test]
fn a_destructor_of_a_background_thread_passes_nothing_on() {
    struct Reporter(mpsc::Sender<i32>);

    impl Drop for Reporter {
        fn drop(&mut self) {
            _ = self.0.send(on(&ThreadPool::new(1), nice));
        }
    }
    thread_local!(static KEPT: OnceLock<Reporter> = const { OnceLock::new() });

    let (rig, (sender, seen)) = (unprivileged(), mpsc::channel());
    on(&background().build().unwrap(), || KEPT.with(|kept| _ = kept.set(Reporter(sender))));
    assert_eq!(seen.try_recv(), Ok(rig.usual));
}

#[test]
fn a_factory_may_use_its_own_pool_or_timer_on_behalf_of_a_background_task() {
    let _rig = unprivileged();
    let (sender, ran) = mpsc::channel();
    let (pool_slot, timer_slot) =
        (Arc::<Mutex<Option<PoolHandle>>>::default(), Arc::new(OnceLock::new()));
    let (slot, tell) = (Arc::clone(&pool_slot), sender.clone());
    let pool = ThreadPool::builder().max_threads(1).thread_factory(move |thread| {
        let (own, tell) = (slot.lock().unwrap().take().unwrap(), tell.clone());
        own.execute(move || _ = tell.send(())).unwrap();
        plain_factory(thread)
    });
    let slot: Arc<OnceLock<shiftwork::Scheduler>> = Arc::clone(&timer_slot);
    let timer = Timer::builder().thread_factory(move |thread| {
        let tell = sender.clone();
        slot.get().unwrap().schedule(Duration::ZERO, move || _ = tell.send(())).unwrap();
        plain_factory(thread)
    });
    let (pool, timer) = (pool.build().unwrap(), timer.build().unwrap());
    *pool_slot.lock().unwrap() = Some(pool.handle());
    _ = timer_slot.set(timer.scheduler());
    let low = background().build().unwrap();
    on(&low, move || (on(&pool, || ()), on_timer(&timer, || ())));
    assert_eq!(ran.try_iter().count(), 2);
}

#[test]
fn one_extra_thread_lives_for_as_long_as_background_threads_do() {
    let rig = unprivileged();
    let idle = background().build().unwrap();
    on(&ThreadPool::new(1), || await_threads("shiftwork-start", &[]));

    let pools = [(); 2].map(|()| background().build().unwrap());
    pools.iter().for_each(|pool| on(pool, || ()));
    await_threads("shiftwork-start", &[rig.usual]);
    drop(pools);
    await_threads("shiftwork-start", &[]);

    let retiring = background().core_threads(0).keep_alive(Duration::from_millis(1));
    let retiring = retiring.build().unwrap();
    let usual = rig.usual;
    on(&retiring, move || await_threads("shiftwork-start", &[usual]));
    await_threads("shiftwork-start", &[]);
    drop((idle, retiring));
}

#[test]
fn a_refusal_by_the_system_is_reported() {
    let _rig = unprivileged();
    let in_sandbox = || {
        let built_before = background().build().unwrap();
        enter_sandbox();
        let refused = Some(ConfigError::PriorityRefused(ErrorKind::PermissionDenied));
        assert_eq!(background().build().err(), refused);
        assert_eq!(
            Timer::builder().thread_priority(ThreadPriority::Background).build().err(),
            refused
        );

        let refusal = built_before.execute(|| ()).unwrap_err();
        assert_eq!(refusal.reason(), RejectReason::NoThread);
        assert!(refusal.source().unwrap().to_string().contains("refused `thread_priority`"));
        on(&ThreadPool::new(1), || ());
    };
    thread::spawn(in_sandbox).join().unwrap();
}
