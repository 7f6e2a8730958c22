//! Running in place keeps the stack small.

use std::cell::Cell;

use shiftwork_pool::rejection::{Block, CallerRuns};

use super::*;

/// Where the stack has got to.
#[inline(never)]
fn stack_address() -> usize {
    std::ptr::from_ref(std::hint::black_box(&0_u8.wrapping_add(std::hint::black_box(1)))).addr()
}

fn span(addresses: &Log<usize>) -> usize {
    let addresses = addresses.sorted();
    addresses[addresses.len() - 1] - addresses[0]
}

#[test]
fn a_task_that_resubmits_itself_to_a_full_pool_nests_no_deeper_for_a_longer_chain() {
    fn step(pool: PoolHandle, left: usize, addresses: Log<usize>) {
        addresses.push(stack_address());
        // It keeps the queue full.
        _ = pool.try_execute(|| ());
        if left > 0 {
            pool.execute_with(pool.clone(), move |pool| step(pool, left - 1, addresses)).unwrap();
        }
    }
    let queues = || with_each_queue(1).into_iter().chain([fixed(1).queue_capacity(0)]);
    let blocking = queues().map(|builder| builder.rejection(Block::forever()));
    for pool in blocking.chain(queues().map(|it| it.rejection(CallerRuns))).map(Rig::new) {
        let [short, long] = [300, 3000].map(|steps| {
            let addresses = Log::default();
            let log = addresses.clone();
            on_worker(&pool, move |pool| step(pool, steps, log));
            pool.at_rest();
            assert_eq!(addresses.len(), steps + 1);
            span(&addresses)
        });
        assert!(long <= short + short / 10 && long < 256 << 10, "{short}, then {long} bytes");
    }
}

/// Each page links to the next, and to enough others to fill the queue.
#[test]
fn a_crawl_of_a_long_chain_by_several_workers_keeps_each_stack_small() {
    fn visit(pool: PoolHandle, left: usize, spans: Log<usize>) {
        thread_local!(static HIGHEST: Cell<usize> = const { Cell::new(0) });
        let address = stack_address();
        HIGHEST.set(HIGHEST.get().max(address));
        spans.push(HIGHEST.get() - address);
        (0..8).for_each(|_| pool.execute(|| ()).unwrap());
        if left > 0 {
            pool.execute_with(pool.clone(), move |pool| visit(pool, left - 1, spans)).unwrap();
        }
    }
    // The others are as slow as a blocking call.
    for others in [0, 3] {
        let pool = Rig::new(sized(1, 4).queue_capacity(4).rejection(Block::forever()));
        let (gate, spans) = (Gate::holding(&pool, others), Log::default());
        let log = spans.clone();
        on_worker(&pool, |pool| visit(pool, 10_000, log));
        eventually(|| spans.len() == 10_001);
        drop(gate);
        assert_eq!(pool.at_rest().completed, 9 * 10_001 + others as u64);
        let deepest = spans.sorted()[10_000];
        assert!(deepest < 256 << 10, "{deepest} bytes");
    }
}

#[test]
fn fallbacks_that_evict_one_another_do_not_nest() {
    fn submit(pool: PoolHandle, left: usize, addresses: Log<usize>) {
        addresses.push(stack_address());
        pool.clone().execute_or_else(pool, drop, move |pool, _| {
            (left > 0).then(|| submit(pool, left - 1, addresses));
        });
    }
    let pool = Rig::new(fixed(1).queue_capacity(1).rejection(rejection::DiscardOldest));
    let (_gate, addresses) = (Gate::holding(&pool, 1), Log::default());
    (0..2).for_each(|_| submit(pool.handle(), 5000, addresses.clone()));
    let (submits, bytes) = (addresses.len(), span(&addresses));
    assert!(submits > 10_000 && bytes < 512 << 10, "{submits} submits in {bytes} bytes");
}

#[test]
fn a_chain_of_joins_goes_deep_on_the_default_stack() {
    fn descend(pool: PoolHandle, left: usize, addresses: Log<usize>) {
        addresses.push(stack_address());
        if left > 0 {
            let same = pool.clone();
            pool.submit(move || descend(same, left - 1, addresses)).unwrap().join().unwrap();
        }
    }
    let (pool, addresses) = (Rig::new(fixed(1)), Log::default());
    let log = addresses.clone();
    on_worker(&pool, |pool| descend(pool, 100, log));
    // The last sixteenth is left to the deepest task.
    let depth = (2 << 20) / 16 * 15 / (span(&addresses) / 100);
    println!("a stack of 2 MiB holds {depth} joins");
    let in_debug = if cfg!(windows) { 350 } else { 500 };
    assert!(depth >= if cfg!(debug_assertions) { in_debug } else { 2000 }, "{depth}");
}

/// How far the chain got, and whether it then failed for its depth.
type Depth = (usize, bool);

fn passing_on(below: Result<Depth, TaskError>) -> Depth {
    below.map_or_else(
        |error| (0, error.drop_reason() == Some(DropReason::TooDeep)),
        |(depth, failed)| (depth + 1, failed),
    )
}

#[test]
fn a_chain_of_joins_or_scopes_that_is_too_deep_fails_clearly() {
    fn join(pool: PoolHandle, left: usize) -> Depth {
        let next = move |pool| join(pool, left - 1);
        if left == 0 {
            (0, false)
        } else {
            passing_on(pool.submit_with(pool.clone(), next).unwrap().join())
        }
    }
    fn scope(pool: PoolHandle, left: usize) -> Depth {
        let mut below = (0, false);
        if left == 0 {
            return below;
        }
        let mut next = || below = scope(pool.clone(), left - 1);
        let ended = pool.scope(|scope| scope.execute(&mut next).unwrap());
        passing_on(ended.map(|()| below))
    }
    for threads in [1, 3] {
        for chain in [join, scope] {
            let pool = Rig::new(fixed(threads));
            let (depth, is_too_deep) = on_worker(&pool, move |pool| chain(pool, 100_000));
            assert!(depth > 100 && is_too_deep, "{depth}");
            assert_eq!(pool.at_rest().discarded, 1);
        }
    }
    let roomy = Rig::new(fixed(1).stack_size(128 << 20));
    assert_eq!(on_worker(&roomy, |pool| join(pool, 10_000)), (10_000, false));
}

#[test]
fn a_chain_through_serial_lanes_never_overflows_the_stack() {
    let pool = Rig::new(fixed(1));
    let (gate, lanes) = (Gate::holding(&pool, 1), pool.lanes().max_running(1).build().unwrap());
    let link = |key: u32| {
        let next = move |lanes: Lanes<u32>| lanes.task(key + 1).submit(|| ()).unwrap().join().err();
        lanes.task(key).submit_with(lanes.clone(), next).unwrap()
    };
    let links = Vec::from_iter((0..10_000).map(link));
    drop(gate);
    let errors = Vec::from_iter(join_all(links).into_iter().filter_map(Result::unwrap));
    assert!(
        errors.len() < 100 && errors.iter().all(|it| it.drop_reason() == Some(DropReason::TooDeep))
    );
}
