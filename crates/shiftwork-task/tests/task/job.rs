//! What a job stores, and that it is used up exactly once.

use std::hint::black_box;
use std::panic;
use std::sync::mpsc;

use allocation_counter::measure;
use shiftwork_task::*;

use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(align(64))]
struct Aligned<T>(T);

/// Runs one job and drops another, which each own `value` and a word. Returns
/// how often making one allocates.
fn allocations<T: Copy + PartialEq + Send + 'static>(value: T) -> u64 {
    let (drops, (send, receive)) = (Count::new(), mpsc::channel());
    let mut jobs = Vec::with_capacity(2);
    let used = measure(|| {
        for _ in 0..2 {
            let guard = drops.guard();
            jobs.push(Job::new(move || {
                let (value, _guard) = (value, guard);
                assert!(black_box(&raw const value).is_aligned());
                // The payload shows what arrived, and takes no room in the closure.
                fail(value);
            }));
        }
    });
    assert_eq!(drops.get(), 0);
    let job = jobs.pop().unwrap();
    std::thread::spawn(move || send.send(panic::catch_unwind(|| job.run())));
    let payload = receive.recv_timeout(HANG).unwrap().unwrap_err();
    assert!(payload.downcast_ref() == Some(&value));
    assert_eq!(drops.get(), 1);
    drop(jobs);
    assert_eq!(drops.get(), 2);
    used.count_total / 2
}

#[test]
fn a_job_is_four_words() {
    assert_eq!(size_of::<Job>(), 4 * size_of::<usize>());
}

#[test]
fn up_to_three_words_are_stored_inline() {
    assert_eq!(measure(|| Job::new(|| ()).run()).count_total, 0);
    assert_eq!(allocations(()), 0);
    assert_eq!(allocations(7_u8), 0);
    assert_eq!(allocations((1_u8, 2_u16, 3_usize)), 0);
    assert_eq!(allocations([0_usize; 2]), 0);
    assert_eq!(allocations([usize::MAX; 2]), 0);
}

#[test]
fn a_larger_or_more_aligned_closure_is_boxed_once() {
    assert_eq!(allocations([9_u8; 2 * size_of::<usize>() + 1]), 1);
    assert_eq!(allocations([5_u64; 1000]), 1);
    assert_eq!(allocations(Aligned(7_u8)), 1);
    assert_eq!(allocations(Aligned(())), 1);
}

#[test]
fn a_small_closure_that_needs_more_alignment_is_not_stored_inline() {
    #[repr(align(16))]
    struct Wide(#[expect(dead_code)] u8);
    let wide = Wide(1);
    let used = measure(|| Job::new(move || _ = black_box(wide)).run());
    assert_eq!((used.count_total, used.count_current), (1, 0));
}

#[test]
fn nothing_is_left_of_a_job_and_its_handle() {
    let used = measure(|| {
        for (runs, cancels) in [(true, false), (true, true), (false, false), (false, true)] {
            let text = String::from("on the heap");
            let (job, handle) = Job::with_handle(move || text);
            assert!(!cancels || handle.cancel());
            runs.then(|| job.run());
        }
    });
    assert_eq!((used.count_total, used.count_current), (8, 0));
}

#[test]
fn dropping_jobs_never_panics() {
    fn owning(value: impl Send) -> impl FnOnce() + Send {
        || drop(value)
    }
    let ((job, handle), drops) = (Job::with_handle(owning(Bomb::<false>)), Count::new());
    let last = Job::with_fallback(drops.guard(), drop, |_, _| fail("fallback"));
    drop(vec![
        Job::new(owning(Bomb::<false>)),
        Job::new(owning(Bomb::<true>)),
        job,
        Job::new(owning(Bomb::<false>)),
        last,
    ]);
    assert_eq!((drop_reason(handle), drops.get()), (Some(DropReason::Discarded), 1));
}

#[test]
fn the_value_goes_to_the_task_or_else_to_the_fallback() {
    let (send, receive) = mpsc::channel();
    let job = || {
        let task = |send: mpsc::Sender<_>| send.send(None).unwrap();
        Job::with_fallback(send.clone(), task, |send, reason| send.send(Some(reason)).unwrap())
    };
    job().run();
    drop(job());
    assert!(receive.try_iter().eq([None, Some(DropReason::Discarded)]));
}

#[test]
fn a_panic_that_no_handle_takes_reaches_the_runner() {
    let with_fallback = Job::with_fallback("task", fail, |_, _| ());
    let (handle_dropped, _) = Job::with_handle(|| fail("task"));
    for job in [with_fallback, handle_dropped] {
        assert_eq!(panic::catch_unwind(|| job.run()).unwrap_err().downcast_ref(), Some(&"task"));
    }
}

#[test]
fn a_bare_job_has_default_info() {
    for job in [Job::new(|| ()), Job::with_handle(|| ()).0] {
        let it = job.info();
        assert_eq!((it.name(), it.priority(), it.weight(), it.location()), (None, 0, 0, None));
    }
}
