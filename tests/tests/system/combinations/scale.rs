//! One mixed load at two sizes, with its steps, wake-ups and stack counted.
//!
//! A step is a visit to an entry of a slab, which is where tasks, waiters, queues and lanes lie.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, RwLock};
use std::task::{Context, Poll, Waker};
use std::time::Duration;
use std::{hint, ptr, thread};

use anyhow::{Result, ensure};
use fastrand::Rng;
use shiftwork::rejection::Block;
use shiftwork::{CancelSource, Executor, Job, ManualClock, NewThread, PoolHandle, Rejected, Timer};
use shiftwork_sync::steps_taken;
use shiftwork_tests::{Policy, Progress, Wakes, eventually};

use super::settings::{KEEP_ALIVE, Options, Settings, TICK, Target};
use crate::pool::PATIENCE;

const SIZE: usize = 100;

/// Enough for the deepest nesting that is allowed, and far too little for a chain of `10 * SIZE`.
const STACK: usize = 512 << 10;

#[derive(Debug, Default)]
struct Costs {
    steps: AtomicU64,
    offers: AtomicUsize,
    stack: AtomicUsize,
    threads_alive: AtomicUsize,
}

impl Costs {
    /// Adds what this thread has spent since it last came here.
    fn note(&self) {
        thread_local! {
            static NOTED: Cell<u64> = const { Cell::new(0) };
            static HIGHEST: Cell<usize> = const { Cell::new(0) };
        }
        self.steps.fetch_add(steps_taken() - NOTED.replace(steps_taken()), SeqCst);
        let local = 0_u8;
        let address = ptr::from_ref(hint::black_box(&local)).addr();
        HIGHEST.set(HIGHEST.get().max(address));
        self.stack.fetch_max(HIGHEST.get() - address, SeqCst);
    }
}

struct Counted(PoolHandle, Arc<Costs>);

impl Executor for Counted {
    fn offer(&self, _: Job) -> Result<(), Rejected> {
        unreachable!("a timer waits its turn")
    }

    fn offer_in_turn(&self, job: Job, left_line: &Waker) -> Poll<Result<(), Rejected>> {
        self.1.offers.fetch_add(1, SeqCst);
        self.1.note();
        self.0.offer_in_turn(job, left_line)
    }
}

pub(super) fn run(settings: Settings, rng: Rng, progress: &Progress) -> Result<()> {
    // A full custom queue has to be searched for the place of a task that has left it.
    let is_roomy = rng.clone().bool() && !settings.custom_queue;
    let [small, large] = [SIZE, 10 * SIZE].map(|size| {
        progress.begin(format!("at size {size}"));
        let capacity = settings.capacity.map(|it| if is_roomy { it * size / 10 } else { it });
        steps_of_load(Settings { capacity, ..settings }, rng.clone(), size)
    });
    let (small, large) = (small?, large?);
    // How much has to be put in order varies with the timing of the threads.
    ensure!(large <= 20 * small, "{small} steps, and {large} at ten times the size");
    Ok(())
}

fn steps_of_load(settings: Settings, mut rng: Rng, size: usize) -> Result<u64> {
    let (clock, costs) = (ManualClock::new(), Arc::<Costs>::default());
    let (in_factory, in_hook) = (Arc::clone(&costs), Arc::clone(&costs));
    let factory = move |new: NewThread| {
        let costs = Arc::clone(&in_factory);
        costs.threads_alive.fetch_add(1, SeqCst);
        thread::Builder::new().spawn(move || {
            new.run();
            costs.note();
            costs.threads_alive.fetch_sub(1, SeqCst);
        })
    };
    let builder = settings.builder(&clock).thread_factory(factory);
    let pool = builder.on_task_dropped(move |_, _| in_hook.note()).build()?;
    let timer = Timer::builder().executor(Counted(pool.handle(), Arc::clone(&costs))).build()?;
    let (target, source) = (settings.target(&pool)?, CancelSource::new());

    // No task ends before the whole load has come.
    let gate = Arc::new(RwLock::new(()));
    let shut = gate.write().unwrap();
    let task = || {
        let (gate, costs, submitter) =
            (Arc::clone(&gate), Arc::clone(&costs), thread::current().id());
        move || {
            (thread::current().id() != submitter).then(|| drop(gate.read()));
            costs.note();
        }
    };
    let (mut futures, mut handles, mut runs) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..size {
        let [awaited, submitted] = [(); 2].map(|()| settings.options(&mut rng, size / 4));
        let mut future = Box::pin(target.task(awaited, &source.token()).run(task()));
        let wakes = Wakes::passed_on_to(Waker::noop());
        if future.as_mut().poll(&mut Context::from_waker(&Arc::clone(&wakes).into())).is_pending() {
            futures.push((future, wakes));
        }
        if settings.policy != Policy::BlockForever {
            handles.extend(target.task(submitted, &source.token()).submit(task()).ok());
        }
        runs.push(timer.submit_after(Duration::ZERO, task())?);
    }
    handles.iter().step_by(3).for_each(|handle| _ = handle.cancel());
    source.cancel();
    clock.advance(3 * TICK);
    drop(shut);

    let (inner, in_task) = (target.clone(), Arc::clone(&costs));
    let nested = pool.task().rejection(Block::forever());
    _ = nested.submit(move || nested_load(&inner, &in_task, settings, rng, size))?.join();
    runs.into_iter().for_each(|run| _ = run.join());
    pool.wait_idle();
    clock.advance(KEEP_ALIVE);
    costs.note();

    eventually(PATIENCE, || {
        let alive = costs.threads_alive.load(SeqCst);
        ensure!(alive <= settings.core, "{alive} threads outlast their keep-alive");
        Ok(())
    })?;
    let most_offers = size + usize::try_from(pool.stats().evicted)?;
    drop((timer, pool));
    ensure!(futures.iter().all(|(_, wakes)| wakes.count() == 1), "a future was not woken once");
    ensure!(
        costs.offers.load(SeqCst) <= most_offers && costs.stack.load(SeqCst) < STACK,
        "{costs:?}"
    );
    Ok(costs.steps.load(SeqCst))
}

/// What a task does on its own pool: joins, maps, and a chain of tasks that each submit the next.
fn nested_load(target: &Target, costs: &Arc<Costs>, settings: Settings, mut rng: Rng, size: usize) {
    let token = CancelSource::new().token();
    let submit = |_| target.task(settings.options(&mut rng, 2), &token).submit(|| ()).ok();
    Vec::from_iter((0..size).filter_map(submit)).into_iter().rev().for_each(|it| _ = it.join());
    let map = || target.pool.map(0..size, drop).window(size);
    let maps = [map(), map().unordered(), map().batched(), map().batched().unordered()];
    assert_eq!(maps.map(Iterator::count), [size; 4]);
    chain(target.clone(), Arc::clone(costs), settings.options(&mut rng, 2), size);
}

fn chain(target: Target, costs: Arc<Costs>, options: Options, left: usize) {
    costs.note();
    // It keeps a short queue full.
    _ = target.pool.try_execute(|| ());
    if left > 0 {
        let task = target.task(options, &CancelSource::new().token());
        _ = task.execute_with(target.clone(), move |it| chain(it, costs, options, left - 1));
    }
}
