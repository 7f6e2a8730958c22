//! Sources, their children, and callbacks.

use std::collections::VecDeque;
use std::pin::pin;
use std::sync::{Arc, Mutex, mpsc};
use std::task::Context;
use std::thread;
use std::time::Duration;

use allocation_counter::measure;
use shiftwork_task::{CancelReason, CancelSource, CancelToken, Job, OnCancelGuard, WhenCancelled};

use crate::support::*;

fn child(parent: &CancelSource) -> CancelSource {
    CancelSource::child_of(&parent.token())
}

fn counting(token: &CancelToken, calls: &Arc<Count>) -> OnCancelGuard {
    let waker = calls.waker();
    token.on_cancel(|| waker.wake())
}

#[test]
fn a_cancel_goes_down_the_tree_and_never_up_or_across() {
    let root = CancelSource::new();
    let (left, right) = (child(&root), child(&root));
    // The source between them is gone at once.
    let (below_left, below_right) = (child(&left), child(&child(&right)));
    let are_set =
        || [&root, &left, &below_left, &right, &below_right].map(|it| it.token().is_cancelled());

    left.clone().cancel();
    assert_eq!(are_set(), [false, true, true, false, false]);
    root.cancel();
    assert_eq!(are_set(), [true; 5]);
    assert!(child(&below_right).token().is_cancelled());
}

#[test]
fn dropping_a_source_sets_nothing() {
    let token = CancelSource::new().token();
    assert_eq!((token.check(), token.sleep(Duration::ZERO)), (Ok(()), Ok(())));
}

#[test]
fn a_cancel_wakes_whoever_sleeps_on_a_childs_token() {
    let source = CancelSource::new();
    let token = child(&source).token();
    let sleeper = elsewhere(move || token.sleep(Duration::MAX));
    source.cancel();
    assert!(sleeper().is_err());
}

#[test]
fn the_whole_tree_is_set_before_any_callback_runs() {
    let (source, (tell, told)) = (CancelSource::new(), mpsc::channel());
    let leaf = child(&child(&source)).token();
    let _guard = source.token().on_cancel(move || tell.send(leaf.is_cancelled()).unwrap());
    source.cancel();
    assert_eq!(told.try_recv(), Ok(true));
}

#[test]
fn a_chain_of_any_length_is_cancelled_and_dropped_on_a_flat_stack() {
    let root = CancelSource::new();
    let chain = std::iter::successors(Some(child(&root)), |parent| Some(child(parent)));
    let chain = Vec::from_iter(chain.take(100_000));
    root.cancel();
    assert!(chain[99_999].token().is_cancelled());
}

#[test]
fn a_chain_keeps_only_the_sources_that_are_in_use() {
    for in_use in [1, 3] {
        let root = CancelSource::new();
        let mut newest = VecDeque::from([child(&root)]);
        let mut lengthen = || {
            for _ in 0..1_000 {
                newest.push_front(child(&newest[0]));
                newest.truncate(in_use);
            }
        };
        lengthen();
        assert_eq!(measure(lengthen).bytes_current, 0);
        root.cancel();
        assert!(newest.iter().all(|source| source.token().is_cancelled()));
    }
}

#[test]
fn a_chain_whose_links_each_had_a_second_child_goes_with_those() {
    let root = CancelSource::new();
    let mut last = child(&root);
    let mut lengthen = || {
        for _ in 0..1_000 {
            let _branch = child(&last);
            last = child(&last);
        }
    };
    lengthen();
    assert_eq!(measure(lengthen).bytes_current, 0);
    root.cancel();
    assert!(last.token().is_cancelled());
}

#[test]
fn a_token_says_why_it_was_set() {
    let source = CancelSource::new();
    let token = child(&source).token();
    assert_eq!(token.reason(), None);
    source.cancel();
    assert_eq!(token.reason(), Some(CancelReason::Requested));
}

#[test]
fn a_token_can_be_awaited_and_wakes_only_the_latest_waker() {
    fn nameable<F: Future<Output = ()> + Send + Sync + Unpin + 'static>() {}
    nameable::<WhenCancelled>();

    let (source, [stale, latest, dropped]) = (CancelSource::new(), [(); 3].map(|()| Count::new()));
    let mut cancelled = pin!(child(&source).token().cancelled());
    let mut is_ready = |wakes: &Arc<Count>| {
        cancelled.as_mut().poll(&mut Context::from_waker(&wakes.waker())).is_ready()
    };
    assert!(!is_ready(&stale) && !is_ready(&latest));
    _ = pin!(source.token().cancelled()).poll(&mut Context::from_waker(&dropped.waker()));
    source.cancel();
    assert_eq!([stale.get(), latest.get(), dropped.get()], [0, 1, 0]);
    assert!(is_ready(&latest));
}

#[test]
fn a_shield_hides_a_cancel_until_it_ends() {
    let (give, own_handle) = mpsc::channel::<shiftwork_task::TaskHandle<()>>();
    let (tell, told) = mpsc::channel();
    let (job, handle) = Job::with_handle(move || {
        own_handle.recv().unwrap().cancel();
        let is_cancelled = || CancelToken::current().is_cancelled();
        tell.send([is_cancelled(), CancelToken::shield(is_cancelled), is_cancelled()]).unwrap();
    });
    give.send(handle).unwrap();
    job.run();
    assert_eq!(told.try_recv(), Ok([true, false, true]));
}

#[test]
fn a_token_keeps_nothing_of_children_and_callbacks_that_have_gone() {
    let (job, handle) = Job::with_handle(CancelToken::current);
    job.run();
    for token in [CancelSource::new().token(), handle.join().unwrap()] {
        let round = || drop((child(&CancelSource::child_of(&token)), token.on_cancel(|| ())));
        round();
        assert_eq!(measure(|| (0..100).for_each(|_| round())).bytes_current, 0);
    }
}

#[test]
fn a_callback_runs_once_on_the_cancelling_thread_or_at_once() {
    let (source, (tell, told)) = (CancelSource::new(), mpsc::channel());
    let register = || {
        let tell = tell.clone();
        source.token().on_cancel(move || tell.send(thread::current().id()).unwrap())
    };
    let (_early, clone) = (register(), source.clone());
    assert!(told.try_recv().is_err());
    let canceller = elsewhere(move || (clone.cancel(), thread::current().id()).1)();
    let _late = register();
    source.cancel();
    assert_eq!(Vec::from_iter(told.try_iter()), [canceller, thread::current().id()]);
}

#[test]
fn dropping_the_guard_drops_the_callback_uncalled() {
    let (source, calls) = (CancelSource::new(), Count::new());
    drop(counting(&source.token(), &calls));
    assert_eq!(Arc::strong_count(&calls), 1);
    source.cancel();
    assert_eq!(calls.get(), 0);
}

#[test]
fn dropping_the_guard_waits_for_a_callback_that_is_running() {
    let (source, ended) = (CancelSource::new(), Count::new());
    let ((enter, entered), (leave, may_leave)) = (mpsc::channel(), mpsc::channel::<()>());
    let end = ended.guard();
    let guard = source.token().on_cancel(move || drop((enter.send(()), may_leave.recv(), end)));
    let canceller = elsewhere(move || source.cancel());
    entered.recv().unwrap();

    let (tell, told) = mpsc::channel();
    thread::spawn(move || (drop(guard), tell.send(ended.get())));
    assert!(told.recv_timeout(Duration::from_millis(20)).is_err());
    drop(leave);
    assert_eq!(told.recv_timeout(HANG), Ok(1));
    canceller();
}

#[test]
fn a_callback_may_drop_any_guard_and_use_its_source() {
    let (source, calls) = (CancelSource::new(), Count::new());
    let guards = Arc::new(Mutex::new(Vec::new()));
    let (own, clone, late_calls) = (Arc::clone(&guards), source.clone(), Arc::clone(&calls));
    let first = source.token().on_cancel(move || {
        own.lock().unwrap().clear();
        clone.cancel();
        drop(counting(&child(&clone).token(), &late_calls));
    });
    guards.lock().unwrap().extend([first, counting(&source.token(), &calls)]);
    elsewhere(move || source.cancel())();
    assert_eq!(calls.get(), 1);
}

#[test]
fn a_callback_that_panics_stops_no_other() {
    let (source, calls) = (CancelSource::new(), Count::new());
    let guards =
        (source.token().on_cancel(|| fail(Bomb::<true>)), counting(&source.token(), &calls));
    source.cancel();
    elsewhere(|| drop(guards))();
    assert_eq!(calls.get(), 1);
}
