//! A scope whose tasks add tasks.

use std::sync::Barrier;
use std::sync::atomic::AtomicBool;

use super::*;

/// Visits `fanout` children of each node, `depth` levels down. Like most code, it ignores refusals.
fn walk<'scope>(
    scope: &'scope Scope<'scope, '_>,
    (fanout, depth): (u32, u32),
    visit: &'scope (dyn Fn(u32) + Sync),
) {
    visit(depth);
    for _ in 0..if depth == 0 { 0 } else { fanout } {
        _ = scope.execute(move || walk(scope, (fanout, depth - 1), visit));
    }
}

/// A scope's first closures are tasks of their own. After these, the rest wait in its stacks.
const SINGLES: u64 = 8;

fn add_singles<'scope>(scope: &'scope Scope<'scope, '_>) {
    (0..SINGLES).for_each(|_| scope.execute(|| ()).unwrap());
}

fn nodes_walked(pool: PoolHandle) -> usize {
    let nodes = Count::default();
    let visit = |_| nodes.add();
    pool.scope(|scope| walk(scope, (10, 3), &visit)).unwrap();
    nodes.get()
}

#[test]
fn a_full_pool_loses_no_node_under_any_policy() {
    let small = [0, 4].map(|room| with_each_policy(move || fixed(2).queue_capacity(room)));
    let seen_one_by_one = [fixed(2).queue(array(4)), fixed(2).queue_capacity(4).start_within(HOUR)];
    for pool in small.into_iter().flatten().chain(seen_one_by_one).map(Rig::new) {
        assert_eq!([nodes_walked(pool.handle()), on_worker(&pool, nodes_walked)], [1_111; 2]);
        assert_eq!(pool.at_rest().completed, 2 * 1_110 + 1);
    }
}

#[test]
fn a_walk_inside_a_task_finishes_while_the_pool_ends_gracefully() {
    let (pool, gate) = (Rig::new(fixed(2)), Gate::default());
    let (wait, handle) = (gate.task(), pool.handle());
    let walker = pool.submit(move || (wait(), nodes_walked(handle)).1).unwrap();
    pool.shutdown();
    drop(gate);
    assert_eq!(walker.join().unwrap(), 1_111);
}

#[test]
fn a_walk_keeps_few_tasks_waiting() {
    for builder in [fixed(1), fixed(3), fixed(3).priorities(true).timings(true)] {
        let (pool, waiting, most) = (Rig::new(builder), AtomicUsize::new(1), AtomicUsize::new(0));
        let visit = |depth| {
            let now = if depth == 0 {
                waiting.fetch_sub(1, Relaxed)
            } else {
                waiting.fetch_add(3, Relaxed)
            };
            most.fetch_max(now, Relaxed);
        };
        pool.scope(|scope| walk(scope, (4, 8), &visit)).unwrap();
        // Level by level, all 65,536 leaves would wait at once.
        assert!(most.load(Relaxed) < 1_000, "{most:?}");
    }
}

#[test]
fn each_task_has_its_hooks_its_count_and_its_panic() {
    let (started, outcomes) = (Log::default(), Log::default());
    let (before, after) = (started.clone(), outcomes.clone());
    let builder = fixed(2)
        .before_task(move |it| before.push(it.location().is_some_and(|at| at.file() == file!())))
        .after_task(move |_, outcome| after.push(outcome));
    let pool = Rig::new(builder);
    let visit = |depth| match depth {
        0 => fail("leaf"),
        1 => mark_failed(),
        _ => {}
    };
    assert!(pool.scope(|scope| walk(scope, (3, 3), &visit)).unwrap_err().is_panic());
    let (counts, outcomes) = (pool.counts(), outcomes.take());
    let seen = |outcome| outcomes.iter().filter(|&&it| it == outcome).count();
    assert_eq!([Outcome::Completed, Outcome::Failed, Outcome::Panicked].map(seen), [3, 9, 27]);
    assert_eq!(
        (counts.submitted, counts.completed, counts.failed, counts.panicked),
        (39, 12, 9, 27)
    );
    assert_eq!((started.take(), pool.panics.take().len()), (vec![true; 39], 26));
}

#[test]
fn tasks_are_counted_while_a_later_one_of_their_worker_is_stuck() {
    let (pool, gate) = (Rig::new(fixed(1)), Gate::default());
    let ahead = Gate::holding(&pool, 1);
    let scoped = pool.scope(|scope| {
        (0..10).for_each(|_| scope.execute(|| ()).unwrap());
        scope.execute(gate.task()).unwrap();
        drop(ahead);
        gate.await_arrivals(1);
        assert_eq!((pool.counts().completed, pool.counts().active), (11, 1));
        drop(gate);
    });
    scoped.unwrap();
}

#[test]
fn every_idle_worker_gets_a_task_from_behind_a_stuck_one() {
    let meet = |pool: PoolHandle| {
        let meeting = Barrier::new(5);
        let wait = || _ = meeting.wait();
        pool.scope(|scope| {
            add_singles(scope);
            scope.execute(|| ((0..4).for_each(|_| scope.execute(wait).unwrap()), wait()).0)
        })
        .is_ok()
    };
    for pool in [sized(0, 5), fixed(5).queue_capacity(0).rejection(CallerRuns)].map(Rig::new) {
        assert!(on_worker(&pool, meet));
    }
    assert!(meet(Rig::new(sized(0, 5)).handle()));
}

#[test]
fn tasks_that_a_worker_took_along_with_a_stuck_one_go_to_another() {
    for stuck in [500, 501] {
        let (pool, others, gate) = (Rig::new(fixed(2)), Count::default(), Gate::default());
        let (ahead, wait) = (Gate::holding(&pool, 2), gate.task());
        let run = |n| if n == stuck { wait() } else { others.add() };
        let scoped = pool.scope(|scope| {
            (0..1_000).for_each(|n| scope.execute(move || run(n)).unwrap());
            drop(ahead);
            eventually(|| others.get() == 999);
            drop(gate);
        });
        scoped.unwrap();
    }
}

#[test]
fn a_more_urgent_task_is_next_on_a_worker_that_is_in_a_walk() {
    let (pool, order) = (Rig::new(fixed(1).priorities(true)), Log::default());
    let visit = |depth| {
        order.push("node");
        if depth == 1 {
            pool.task().priority(1).execute(order.noting("urgent")).unwrap();
        }
    };
    pool.scope(|scope| (add_singles(scope), walk(scope, (2, 2), &visit))).unwrap();
    let order = order.take();
    assert_eq!(order, ["node", "node", "urgent", "node", "node", "node", "urgent", "node", "node"]);
}

#[test]
fn the_backlog_gets_a_turn_during_an_endless_walk() {
    fn grow<'scope>(scope: &'scope Scope<'scope, '_>, is_over: &'scope AtomicBool) {
        for _ in 0..if is_over.load(Relaxed) { 0 } else { 2 } {
            scope.execute(|| grow(scope, is_over)).unwrap();
        }
    }
    let (pool, is_over) = (Rig::new(fixed(1)), Arc::new(AtomicBool::new(false)));
    let scoped = pool.scope(|scope| {
        grow(scope, &is_over);
        eventually(|| pool.stats().completed > 100);
        pool.execute_with(Arc::clone(&is_over), |it| it.store(true, Relaxed)).unwrap();
    });
    scoped.unwrap();
}

#[test]
fn a_task_that_keeps_adding_itself_lets_those_beneath_it_run() {
    fn poll<'scope>(scope: &'scope Scope<'scope, '_>, runs: &'scope Count) {
        if runs.get() < 2 {
            scope.execute(|| poll(scope, runs)).unwrap();
        }
    }
    let (pool, runs) = (Rig::new(fixed(1)), Count::default());
    let scoped = pool.scope(|scope| {
        add_singles(scope);
        scope.execute(|| {
            (0..2).for_each(|_| scope.execute(|| runs.add()).unwrap());
            poll(scope, &runs);
        })
    });
    scoped.unwrap().unwrap();
}

#[test]
fn shutdown_now_ends_a_walk_and_each_task_is_counted_once() {
    let dropped = Log::default();
    let log = dropped.clone();
    let pool = Rig::new(fixed(1).on_task_dropped(move |_, reason| log.push(reason)));
    let nodes = Count::default();
    let visit = |depth| {
        nodes.add();
        if depth == 0 {
            assert!(pool.shutdown_now().is_empty());
            assert_eq!(CancelToken::current().reason(), Some(CancelReason::ShutDown));
        }
    };
    let gate = Gate::holding(&pool, 1);
    let scoped = pool.scope(|scope| (add_singles(scope), walk(scope, (5, 4), &visit), drop(gate)));
    assert_eq!((scoped.unwrap_err().drop_reason(), nodes.get()), (Some(DropReason::ShutDown), 5));
    assert_eq!(
        (pool.counts().submitted, dropped.take()),
        (1 + SINGLES + 20, vec![DropReason::ShutDown; 16])
    );
}

#[test]
fn a_stacked_closure_hears_of_its_owners_cancel_and_of_its_pools_shutdown_now() {
    for (is_at_home, reason) in [false, true]
        .into_iter()
        .flat_map(|it| [(it, CancelReason::Requested), (it, CancelReason::ShutDown)])
    {
        let (pool, other, seen) = (Rig::new(fixed(2)), Rig::new(fixed(1)), Log::default());
        let (handle, log) = (pool.handle(), seen.clone());
        let part = move || {
            log.push(None);
            _ = CancelToken::current().sleep(HOUR);
            log.push(CancelToken::current().reason());
        };
        let owner = move || handle.scope(|scope| (add_singles(scope), _ = scope.execute(part)));
        let owner = if is_at_home { &pool } else { &other }.submit(owner).unwrap();
        eventually(|| seen.len() == 1);
        match reason {
            CancelReason::Requested => assert!(!owner.cancel()),
            _ => assert!(pool.shutdown_now().is_empty()),
        }
        drop(owner.join().unwrap());
        assert_eq!(seen.take(), [None, Some(reason)]);
    }
}
