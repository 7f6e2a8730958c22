//! State for each worker.

use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

use allocation_counter::measure;
use shiftwork_pool::*;

use crate::rig::*;

/// Not `Send`. It is numbered from 0, in the order of making.
struct State {
    number: usize,
    _on_drop: Rc<OnDrop<Box<dyn FnOnce()>>>,
}

type Local = WorkerLocal<State, Infallible>;

/// The log has the number of each state that was dropped on its own thread, before `then`.
fn numbered_then(then: impl Fn() + Send + Sync + 'static) -> (Local, Log<usize>) {
    let (dropped, made, then) = (Log::default(), AtomicUsize::new(0), Arc::new(then));
    let log = dropped.clone();
    let local = WorkerLocal::new(move || {
        let (number, home) = (made.fetch_add(1, Relaxed), thread::current().id());
        let (log, then) = (log.clone(), Arc::clone(&then));
        let note: Box<dyn FnOnce()> = Box::new(move || {
            assert_eq!(thread::current().id(), home);
            log.push(number);
            then();
        });
        Ok(State { number, _on_drop: Rc::new(on_drop(note)) })
    });
    (local, dropped)
}

fn numbered() -> (Local, Log<usize>) {
    numbered_then(|| ())
}

fn number(local: &Local) -> usize {
    local.with(|state| state.number).unwrap()
}

fn use_another() {
    WorkerLocal::new(|| Ok::<_, Infallible>(())).with(|()| ()).unwrap();
}

fn on_a_thread(work: impl FnOnce() + Send + 'static) {
    thread::spawn(work).join().unwrap();
}

#[test]
fn it_can_be_shared_whatever_its_state_and_error() {
    fn shareable<T: Clone + Send + Sync + UnwindSafe + RefUnwindSafe + 'static>() {}
    shareable::<WorkerLocal<Rc<Cell<u8>>, Rc<Cell<u8>>>>();
    assert_eq!(format!("{:?}", numbered().0), "WorkerLocal { .. }");
}

#[test]
fn each_worker_makes_one_state_and_drops_it_before_the_pool_is_dropped() {
    let ((local, dropped), seen) = (numbered_then(|| thread::sleep(20 * MILLI)), Log::default());
    let pool = Rig::new(fixed(3));
    for _ in 0..2 {
        let gate = Gate::default();
        for _ in 0..3 {
            let (local, seen, wait) = (local.clone(), seen.clone(), gate.task());
            pool.execute(move || (seen.push(number(&local)), wait()).1).unwrap();
        }
        gate.await_arrivals(3);
    }
    assert_eq!((seen.sorted(), dropped.len()), (vec![0, 0, 1, 1, 2, 2], 0));
    drop(pool);
    assert_eq!(dropped.sorted(), [0, 1, 2]);
}

#[test]
fn a_worker_that_retires_drops_its_state() {
    let ((local, dropped), pool) = (numbered(), Rig::new(sized(0, 1).keep_alive(SECOND)));
    let on_the_worker = || pool.submit_with(local.clone(), |it| number(&it)).unwrap().join();
    assert_eq!(on_the_worker().unwrap(), 0);
    pool.at_rest();
    assert_eq!(pool.threads_after(SECOND), 0);
    eventually(|| dropped.len() == 1);
    assert_eq!(on_the_worker().unwrap(), 1);
}

#[test]
fn a_state_keeps_its_changes_apart_from_others_of_its_type() {
    let [a, b] = [10, 20].map(|start| WorkerLocal::new(move || Ok::<u8, ()>(start)));
    a.with(|a| b.with(|b| (*a, *b) = (*a + 1, *b + 2))).unwrap().unwrap();
    assert_eq!([a.clone(), b].map(|local| local.with(|it| *it)), [Ok(11), Ok(22)]);
}

#[test]
fn a_task_that_is_joined_in_place_gets_a_state_of_its_own() {
    let ((local, dropped), pool) = (numbered(), Rig::new(fixed(1)));
    for local in [local.clone(), local] {
        let numbers = on_worker(&pool, move |pool| {
            let child = || pool.submit_with(local.clone(), |it| number(&it)).unwrap().join();
            local.with(|outer| [child().unwrap(), child().unwrap(), outer.number]).unwrap()
        });
        assert_eq!(numbers, [1, 1, 0]);
    }
    drop(pool);
    assert_eq!(dropped.take(), [1, 0]);
}

#[test]
fn a_failed_start_is_the_callers_error_and_the_next_use_tries_again() {
    let tries = AtomicUsize::new(0);
    let local = WorkerLocal::new(move || match tries.fetch_add(1, Relaxed) {
        0 => Err("refused"),
        1 => Ok((fail("start"), 1).1),
        number => Ok(number),
    });
    assert_eq!(local.with(|_| fail("there is no state")), Err("refused"));
    assert_eq!(panic_of(|| local.with(|_| ())), "start");
    assert_eq!([(); 2].map(|()| local.with(|it| *it)), [Ok(2); 2]);
}

#[test]
fn a_start_may_use_another() {
    let (inner, _) = numbered();
    let theirs = inner.clone();
    let outer = WorkerLocal::new(move || theirs.with(|state| state.number + 7));
    assert_eq!((outer.with(|it| *it), number(&inner)), (Ok(7), 0));
}

#[test]
fn a_panic_discards_only_the_states_that_it_unwinds_through() {
    let (local, dropped) = numbered_then(|| fail("destructor"));
    let inner_panic = local.with(|_| panic_of(|| local.with(|_| fail("inner"))));
    assert_eq!(
        (inner_panic.unwrap(), dropped.take(), number(&local)),
        ("inner".into(), vec![1], 0)
    );
    assert_eq!(panic_of(|| local.with(|_| local.with(|_| fail("both")))), "both");
    assert_eq!((dropped.take(), number(&local)), (vec![2, 0], 3));
}

#[test]
fn after_the_last_clone_its_thread_and_an_idle_worker_drop_their_states_at_once() {
    let ((local, dropped), pool) = (numbered(), Rig::new(fixed(1)));
    let last = on_worker(&pool, move |_| (number(&local), local).1);
    number(&last);
    drop(last.clone());
    use_another();
    assert!(pool.wait_idle() && dropped.len() == 0);
    drop(last);
    eventually(|| dropped.len() == 2);
    assert_eq!((dropped.sorted(), pool.stats().threads), (vec![0, 1], 1));
}

#[test]
fn a_thread_that_is_not_ours_drops_a_dead_state_at_its_next_use_of_any() {
    let (local, dropped) = numbered();
    number(&local);
    thread::spawn(|| drop(local)).join().unwrap();
    assert_eq!(dropped.len(), 0);
    use_another();
    assert_eq!(dropped.take(), [0]);
}

#[test]
fn a_worker_with_a_backlog_drops_a_dead_state_before_its_next_task() {
    for builder in with_each_queue(100) {
        let ((local, dropped), pool) = (numbered(), Rig::new(builder));
        let last = on_worker(&pool, move |_| (number(&local), local).1);
        let (first, second, seen) = (Gate::holding(&pool, 1), Gate::default(), Log::default());
        let (log, dropped) = (seen.clone(), dropped.clone());
        pool.execute(second.task()).unwrap();
        pool.execute(move || log.push(dropped.len())).unwrap();
        drop(first);
        second.await_arrivals(1);
        drop((last, second));
        pool.wait_idle();
        assert_eq!(seen.take(), [1]);
    }
}

#[test]
fn a_state_is_dropped_as_ordinary_code_that_may_use_any_thread_local() {
    thread_local!(static BUFFER: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) });
    let (local, dropped) = numbered_then(|| BUFFER.with_borrow_mut(|it| it.push(0)));
    let flushed = Log::default();
    let log = flushed.clone();
    let (second, _) = numbered_then(move || log.push(BUFFER.try_with(|_| ()).is_ok()));
    let (pool, locals) = (Rig::new(fixed(1)), [local.clone(), second.clone()]);
    // On Linux, what is first used after the states goes before them.
    on_worker(&pool, move |_| (locals.each_ref().map(number), BUFFER.set(vec![1])).1);
    drop(pool);
    assert_eq!((dropped.take(), flushed.take()), (vec![0], vec![true]));
}

#[test]
fn a_state_that_owned_the_last_clone_of_another_takes_that_ones_state_along() {
    let (inner, dropped) = numbered();
    let outer = WorkerLocal::new(move || inner.with(|_| inner.clone()));
    outer.with(|_| ()).unwrap();
    drop(outer);
    use_another();
    assert_eq!(dropped.take(), [0]);
}

#[test]
fn destructors_that_panic_harm_neither_each_other_nor_the_thread() {
    let [(dead, swept), (live, ended)] = [(); 2].map(|()| numbered_then(|| fail("destructor")));
    let (theirs, log) = (live.clone(), swept.clone());
    on_a_thread(move || {
        dead.with(|_| number(&dead)).unwrap();
        drop(dead);
        theirs.with(|_| number(&theirs)).unwrap();
        assert_eq!(log.len(), 2);
    });
    assert_eq!([swept.take(), ended.take()], [[1, 0]; 2]);
}

#[test]
fn a_destructor_may_use_another_whether_the_thread_lives_on_or_ends() {
    for lives_on in [true, false] {
        let ((other, dropped), seen) = (numbered(), Log::default());
        let log = seen.clone();
        let (local, _) = numbered_then(move || log.push(number(&other)));
        on_a_thread(move || {
            number(&local);
            drop(local);
            lives_on.then(use_another);
        });
        assert_eq!([seen.take(), dropped.take()], [[0]; 2]);
    }
}

#[test]
fn a_destructor_that_uses_its_own_lets_the_thread_end() {
    static DROPS: AtomicUsize = AtomicUsize::new(0);
    static LOCAL: std::sync::LazyLock<WorkerLocal<Restless, ()>> =
        std::sync::LazyLock::new(|| WorkerLocal::new(|| Ok(Restless)));

    /// Of no size, so that leaking one leaks no memory.
    struct Restless;

    impl Drop for Restless {
        fn drop(&mut self) {
            DROPS.fetch_add(1, Relaxed);
            LOCAL.with(|_| ()).unwrap();
        }
    }
    on_a_thread(|| LOCAL.with(|_| ()).unwrap());
    assert_eq!(DROPS.load(Relaxed), 8);
}

#[test]
fn it_works_in_the_destructor_of_any_thread_local() {
    thread_local!(static AT_EXIT: RefCell<Option<Box<dyn Send>>> = const { RefCell::new(None) });

    for (is_used_before, is_used_after) in [(false, false), (true, false), (false, true)] {
        let ((local, dropped), seen) = (numbered(), Log::default());
        let (theirs, log) = (local.clone(), seen.clone());
        on_a_thread(move || {
            is_used_before.then(|| number(&local));
            AT_EXIT.set(Some(Box::new(on_drop(move || log.push(number(&theirs))))));
            is_used_after.then(|| number(&local));
        });
        let [last] = seen.take()[..] else { panic!("it was not used once") };
        assert_eq!(dropped.sorted(), Vec::from_iter(0..=last));
    }
}

#[test]
fn a_use_costs_the_same_however_many_came_and_went() {
    let (local, _) = numbered();
    let churn = |count| {
        let many = Vec::from_iter((0..count).map(|_| numbered().0));
        many.iter().for_each(|it| _ = number(it));
        drop(many);
        (0..count).for_each(|_| use_another());
        number(&local);
    };
    churn(1);
    let kept = measure(|| churn(5_000)).bytes_current;
    assert!(kept < 1_000, "{kept} bytes");
    assert_eq!(measure(|| _ = number(&local)).count_total, 0);
}
