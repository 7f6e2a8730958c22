//! What programs do with a pool, beyond handing it bare closures.

use std::hint::black_box;
use std::time::{Duration, Instant};

use shiftwork_pool::{PoolBuilder, Shedding, ThreadPool};
use tokio::runtime::Builder;

use super::contenders::{Blocking, Channel, Pool, Qubit, Size};
use super::workloads::{capturing, stream_from, tiny, tiny_tasks, warm, warmed};
use crate::row::{Build, Row, Target};
use crate::tally::{self, Receipt};
use crate::{cores, load};

/// Tasks that are joined together, or share a scope.
const GROUP: u64 = 1_000;

pub(super) fn row(name: &str, title: &str, target: Target) -> Row {
    Row::new(format!("pool/everyday/{name}"), title, "ns/task", target)
}

pub(super) fn rows() -> Vec<Row> {
    let beside_plain_peer = |name, title| {
        row(name, title, Target::LeadOver("rusty_pool", 1.0))
            .peer("rusty_pool", plain::<rusty_pool::ThreadPool>)
    };
    vec![
        all_pools!(row("large", "`execute`, capturing 96 bytes", Target::Lead(2.5)), large()),
        all_pools!(
            row("join-all", "`submit` 1,000, then join them all", Target::Lead(2.5)),
            join_all()
        ),
        row("bounded", "Tiny tasks, queue of 100, `Block`", Target::Lead(1.5))
            .ours(bounded::<ThreadPool>)
            .peer("crossbeam", bounded::<Channel>)
            .peer("threadfin", bounded::<threadfin::ThreadPool>)
            .peer("qubit", bounded::<Qubit>),
        beside_plain_peer("options", "Timings, tracking, deadline and shedding; peer has none")
            .ours(all_options),
        beside_plain_peer("priorities", "Four priorities at random; peer has none")
            .ours(priorities),
        row("scope", "A scope of 1,000 tiny borrowing tasks", Target::Lead(2.0))
            .ours(our_scope)
            .peer("rayon", rayon_scope),
        row(
            "async",
            "64 async tasks, each awaiting call after call",
            Target::LeadOver("tokio", 3.0),
        )
        .ours(|| {
            let pool = warm::<ThreadPool>(cores::workers());
            awaited(move |id| async move { pool.submit(move || id).unwrap().await.unwrap() })
        })
        .peer("tokio", || {
            awaited(|id| async move { tokio::task::spawn_blocking(move || id).await.unwrap() })
        })
        .peer("blocking", || {
            warm::<Blocking>(cores::workers());
            awaited(|id| blocking::unblock(move || id))
        }),
        all_pools!(row("fan-out", "Each task submits two more", Target::Lead(0.9)), fan_out()),
        row(
            "instrumented",
            "`tracing` and `metrics` built in, nobody listening",
            Target::Lead(0.9),
        )
        .ours_in(Build::Instrumented, plain::<ThreadPool>)
        .peer("built without them", plain::<ThreadPool>),
    ]
}

fn plain<P: Pool>() -> f64 {
    tiny_tasks::<P>(cores::scale(), cores::workers())
}

fn large<P: Pool>() -> f64 {
    let pool = warm::<P>(cores::workers());
    stream_from(cores::scale(), |id| pool.execute(capturing::<12>(id)))
}

fn bounded<P: Pool>() -> f64 {
    let workers = cores::workers();
    let size = Size { core: workers, max: workers, capacity: Some(100) };
    let pool = warmed(P::start(size), workers);
    stream_from(cores::scale(), |id| pool.execute(tiny(id)))
}

pub(super) fn ours_with(options: PoolBuilder) -> &'static ThreadPool {
    let workers = cores::workers();
    warmed(options.core_threads(workers).max_threads(workers).build().unwrap(), workers)
}

fn all_options() -> f64 {
    // Every task is stamped and checked, but none may be dropped, since the peer runs them all.
    let long = Duration::from_secs(10);
    let shedding = Shedding::new().target(long).interval(2 * long);
    let observed = ThreadPool::builder().timings(true).track_tasks(true);
    let pool = ours_with(observed.start_within(long).shedding(shedding));
    stream_from(cores::scale(), |id| Pool::execute(pool, tiny(id)))
}

fn priorities() -> f64 {
    let pool = ours_with(ThreadPool::builder().priorities(true));
    stream_from(cores::scale(), |id| {
        let priority = fastrand::Rng::with_seed(id).i32(0..4);
        pool.task().priority(priority).execute(tiny(id)).unwrap();
    })
}

/// Times `run` on one group of numbers after another. It must record them all before it returns.
fn in_groups(mut run: impl FnMut(&[u64])) -> f64 {
    let mut group = Vec::new();
    let start = Instant::now();
    let sent = load::stream(0, 500 * GROUP, |id| {
        group.push(id);
        if group.len() as u64 == GROUP {
            run(&group);
            group.clear();
        }
    });
    run(&group);
    let time = start.elapsed();
    tally::wait_for(sent);
    load::nanos_each(time, sent.count)
}

fn join_all<P: Pool>() -> f64 {
    let pool = warm::<P>(cores::workers());
    in_groups(|ids| pool.call_all(ids.iter().map(|&id| move || id), tally::record))
}

fn our_scope() -> f64 {
    let pool = warm::<ThreadPool>(cores::workers());
    in_groups(|ids| {
        let scoped = pool.scope(|scope| {
            for id in ids {
                scope.execute(move || tally::record(*black_box(id))).unwrap();
            }
        });
        scoped.unwrap();
    })
}

fn rayon_scope() -> f64 {
    let pool = warm::<rayon_core::ThreadPool>(cores::workers());
    in_groups(|ids| {
        pool.in_place_scope(|scope| {
            for id in ids {
                scope.spawn(move |_| tally::record(*black_box(id)));
            }
        });
    })
}

/// Each of 64 tasks on one tokio thread awaits `call` again and again. It must echo its number.
pub(super) fn awaited<F>(call: impl Fn(u64) -> F + Copy + Send + 'static) -> f64
where
    F: Future<Output = u64> + Send + 'static,
{
    const TASKS: u64 = 64;
    let mut builder = Builder::new_current_thread();
    let runtime = builder.max_blocking_threads(cores::workers()).build().unwrap();
    let run = |calls: u64| {
        let start = Instant::now();
        runtime.block_on(async {
            let echo = |task| async move {
                for id in task * calls..(task + 1) * calls {
                    assert_eq!(call(id).await, id);
                }
            };
            for task in Vec::from_iter((0..TASKS).map(|task| tokio::spawn(echo(task)))) {
                task.await.unwrap();
            }
        });
        load::nanos_each(start.elapsed(), TASKS * calls)
    };
    // The first run starts tokio's blocking threads.
    run(20);
    run(2_000)
}

fn fan_out<P: Pool>() -> f64 {
    const TASKS: u64 = 500_000;
    fn submit<P: Pool>(pool: &'static P, id: u64) {
        pool.execute(move || {
            (2 * id + 1..TASKS).take(2).for_each(|child| submit(pool, child));
            tally::record(id);
        });
    }
    let (pool, sent) = (warm::<P>(cores::workers()), Receipt::from_iter(0..TASKS));
    let start = Instant::now();
    submit(pool, 0);
    tally::wait_for(sent);
    load::nanos_each(start.elapsed(), TASKS)
}
