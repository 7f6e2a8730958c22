use super::Admission::*;
use super::Growth::*;
use super::*;

fn limits(growth: Growth, core: usize, max: usize) -> Limits {
    let keep_alive = Duration::from_nanos(10);
    Limits { core, max, limit: max, growth, keep_alive, core_timeout: false }
}

fn load(threads: usize, free: usize, pending: usize) -> Load {
    Load { threads, free, pending, held: 0 }
}

/// Every small pool in every small state, also with more threads than its maximum.
fn every_case(mut check: impl FnMut(Limits, Load)) {
    let sizes = (1..4).flat_map(|max| (0..=max).map(move |core| (core, max)));
    let staffs = (0..5).flat_map(|threads| (0..=threads).map(move |free| (threads, free)));
    for ((core, max), growth) in sizes.flat_map(|it| [(it, ThreadsFirst), (it, QueueFirst)]) {
        for (threads, free) in staffs.clone() {
            (0..8)
                .for_each(|pending| check(limits(growth, core, max), load(threads, free, pending)));
        }
    }
}

#[test]
fn a_job_promised_to_a_free_worker_counts_as_running() {
    let counts = |load: Load| (load.idle(), load.active(), load.queued(), load.has_no_work());
    assert_eq!(counts(load(0, 0, 0)), (0, 0, 0, true));
    assert_eq!(counts(load(5, 5, 0)), (5, 0, 0, true));
    assert_eq!(counts(load(5, 4, 0)), (4, 1, 0, false));
    assert_eq!(counts(load(5, 5, 2)), (3, 2, 0, false));
    assert_eq!(counts(load(5, 2, 6)), (0, 5, 4, false));
    assert_eq!(counts(Load { held: 2, ..load(5, 5, 2) }), (3, 2, 2, false));
}

#[test]
fn a_size_needs_a_thread_and_a_core_within_max() {
    assert_eq!([check_size(0, 1), check_size(2, 2)], [Ok(()), Ok(())]);
    assert_eq!(check_size(3, 2), Err(ConfigError::CoreAboveMax { core: 3, max: 2 }));
    assert_eq!(check_size(0, 0), Err(ConfigError::Zero("max_threads")));
}

#[test]
fn a_missing_size_follows_the_other_and_the_cpus() {
    let on_four_cpus = |core, max| size(core, max, ThreadsFirst, 4);
    assert_eq!(on_four_cpus(None, None), (4, 4));
    assert_eq!([0, 9].map(|core| on_four_cpus(Some(core), None)), [(0, 1), (9, 9)]);
    assert_eq!([2, 9].map(|max| on_four_cpus(None, Some(max))), [(2, 2), (4, 9)]);
    assert_eq!(on_four_cpus(Some(9), Some(2)), (9, 2));
    assert_eq!(size(None, None, Adaptive, 4), (4, ADAPTIVE_MAX));
}

#[test]
fn a_resize_leaves_only_an_adaptive_limit_below_max() {
    let resized = |growth, (core, max)| {
        let mut limits = limits(growth, 1, 4);
        limits.resize(core, max);
        (limits.core, limits.max, limits.limit)
    };
    assert_eq!(resized(ThreadsFirst, (2, 9)), (2, 9, 9));
    let bounds = [(2, 9), (6, 9), (0, 3)];
    assert_eq!(bounds.map(|it| resized(Adaptive, it)), [(2, 9, 4), (6, 9, 6), (0, 3, 3)]);
}

#[test]
fn a_job_takes_the_first_step_of_its_growth_rule_that_applies() {
    every_case(|limits, load| {
        for is_full in [false, true] {
            let idle = (load.free > load.pending, IdleWorker);
            let (grow, queue) = ((load.threads < limits.max, NewThread), (!is_full, Queue));
            let (below_core, alone) = (load.threads < limits.core, load.threads == 0);
            let steps = match limits.growth {
                ThreadsFirst | Adaptive => vec![idle, grow, queue],
                QueueFirst => vec![(below_core, NewThread), idle, (alone, NewThread), queue, grow],
            };
            let expected = steps.into_iter().find(|step| step.0).map_or(Nowhere, |step| step.1);
            assert_eq!(limits.admit(load, is_full), expected, "{limits:?}, {load:?}, {is_full}");
        }
    });
}

#[test]
fn after_a_failed_start_a_job_goes_to_the_threads_that_exist() {
    every_case(|limits, load| {
        for (is_full, otherwise) in [(false, Queue), (true, Nowhere)] {
            let expected = if load.free > load.pending { IdleWorker } else { otherwise };
            let admission = limits.without_growth(load).admit(load, is_full);
            assert!(load.threads == 0 || admission == expected, "{limits:?}, {load:?}");
        }
    });
}

#[test]
fn the_opening_is_exactly_where_no_thread_starts_and_no_job_is_refused() {
    every_case(|limits, load| {
        for capacity in [0, 2, usize::MAX] {
            let admission = limits.admit(load, load.queued() >= capacity);
            let is_sure = match limits.opening(load) {
                Opening::Closed => false,
                Opening::IdleWorkers => load.idle() > 0,
                Opening::Queue => load.idle() > 0 || load.queued() < capacity,
            };
            assert_eq!(is_sure, matches!(admission, IdleWorker | Queue), "{limits:?}, {load:?}");
        }
    });
}

#[test]
fn a_backlog_gets_the_threads_that_its_growth_rule_would_have_started() {
    assert_eq!(limits(ThreadsFirst, 4, 9).threads_for_backlog(load(2, 0, 20)), 7);
    assert_eq!(limits(QueueFirst, 4, 9).threads_for_backlog(load(2, 0, 20)), 2);
    assert_eq!(limits(ThreadsFirst, 4, 9).threads_for_backlog(load(2, 1, 4)), 3);
    assert_eq!(limits(ThreadsFirst, 1, 1).threads_for_backlog(load(2, 0, 20)), 0);
}

#[test]
fn only_idle_workers_above_max_leave_at_once() {
    let surplus = |load| limits(ThreadsFirst, 1, 3).idle_above_limit(load);
    assert_eq!([load(2, 2, 0), load(5, 5, 0), load(9, 4, 1)].map(surplus), [0, 2, 3]);
}

#[test]
fn a_worker_retires_above_core_or_with_core_timeout() {
    let limits = limits(ThreadsFirst, 2, 9);
    let retirements = [1, 2, 3].map(|threads| limits.retirement(threads, Tick(5)));
    assert_eq!(retirements, [Tick::NEVER, Tick::NEVER, Tick(15)]);
    assert_eq!(Limits { core_timeout: true, ..limits }.retirement(1, Tick(5)), Tick(15));
    assert_eq!(Limits { keep_alive: Duration::MAX, ..limits }.retirement(3, Tick(5)), Tick::NEVER);
}
