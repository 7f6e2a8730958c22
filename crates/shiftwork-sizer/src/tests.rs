//! The sizer's targets, on simulated pools.
//!
//! `SIZER_SEEDS=200` runs each case on that many seeds, and `--nocapture` lists the misses.

pub(crate) mod rules;

use std::env;
use std::ops::Range;
use std::time::Duration;

use shiftwork_sync::Tick;

use crate::simulation::{Arrivals, Load, Machine, Pool, Report, Spread};
use crate::{Reason, Sample, Sizer};

const MS: f64 = 1e-3;
const FULL_QUEUE: Arrivals = Arrivals::Window(10_000);

const NOTHING: Load = Load {
    compute: 0.0,
    lock: 0.0,
    sleep: 0.0,
    service_limit: f64::INFINITY,
    places: usize::MAX,
    flakiness: 0.0,
    spread: Spread::Within(0.2),
    batch: 1,
    barrier: 0,
};

fn computes(ms: f64) -> Load {
    mixed(ms, 0.0)
}

fn sleeps(ms: f64) -> Load {
    mixed(0.0, ms)
}

fn mixed(compute_ms: f64, sleep_ms: f64) -> Load {
    Load { compute: compute_ms * MS, sleep: sleep_ms * MS, ..NOTHING }
}

fn locks(compute_ms: f64, lock_ms: f64) -> Load {
    Load { lock: lock_ms * MS, ..computes(compute_ms) }
}

fn service(ms: f64, service_limit: f64) -> Load {
    Load { service_limit, ..sleeps(ms) }
}

fn spread(spread: Spread, load: Load) -> Load {
    Load { spread, ..load }
}

fn cpus(cpus: usize) -> Machine {
    Machine {
        cpus,
        quota: cpus as f64,
        other_work: 0.0,
        rivals: 0.0,
        tells_who_computes: true,
        tells_cpu_time: true,
        most_threads: usize::MAX,
    }
}

fn with_cpu_time_only(machine: Machine) -> Machine {
    Machine { tells_who_computes: false, ..machine }
}

fn without_cpu_time(machine: Machine) -> Machine {
    Machine { tells_cpu_time: false, ..with_cpu_time_only(machine) }
}

type Verdict = Result<(), String>;

macro_rules! ensure {
    ($holds:expr, $($message:tt)*) => {
        let holds: bool = $holds;
        if !holds {
            return Err(format!($($message)*));
        }
    };
}

fn seeds() -> Range<u64> {
    0..env::var("SIZER_SEEDS").map_or(3, |seeds| seeds.parse().unwrap())
}

/// Runs `check` on each case with each seed. Noise can mislead any search, so one run in 20 may
/// miss, though no case may miss on most seeds.
fn hold<C: Copy>(cases: &[(&str, C)], check: impl Fn(C, u64) -> Verdict) {
    let (seed_count, mut total, mut worst) = (seeds().count(), 0, 0);
    for &(name, case) in cases {
        let misses: Vec<_> =
            seeds().filter_map(|seed| Some((seed, check(case, seed).err()?))).collect();
        if let Some((seed, why)) = misses.first() {
            println!("{name}: {} of {seed_count} seeds miss, such as {seed}: {why}", misses.len());
        }
        (total, worst) = (total + misses.len(), worst.max(misses.len()));
    }
    let runs = cases.len() * seed_count;
    assert!(total <= (runs + 10) / 20 && 2 * worst < seed_count, "{total} of {runs} runs miss");
}

/// The time in which the pool must find its size.
fn allowance(load: Load) -> f64 {
    (100.0 * load.task_length()).max(4.0)
}

/// The best rate of any fixed size, and the fewest threads, from 2, that give 90% of it.
fn best(pool: &Pool) -> (f64, usize) {
    let window = if let Arrivals::Window(window) = pool.arrivals { window } else { usize::MAX };
    let sizes = 1..=pool.max.min(window).min(pool.machine.most_threads);
    let rate = |threads| pool.load.ideal_rate(threads, pool.machine.quota);
    let best = sizes.clone().map(rate).fold(0.0, f64::max);
    (best, sizes.into_iter().find(|&threads| rate(threads) >= 0.9 * best).unwrap().max(2))
}

fn is_near_best(pool: &Pool, report: &Report, share: f64) -> Verdict {
    let ((best, fewest), Report { rate, mean_busy, .. }) = (best(pool), report);
    ensure!(
        *rate >= share * best && *mean_busy <= 2.0 * fewest as f64,
        "{:.1}% on {mean_busy:.1} threads, where {fewest} give 90%",
        100.0 * rate / best
    );
    Ok(())
}

fn finds_its_size(pool: &mut Pool) -> Verdict {
    let time = allowance(pool.load);
    pool.run(time);
    let report = pool.run(time);
    is_near_best(pool, &report, 0.9)
}

fn hold_loads(machine: Machine, loads: &[(&str, Load)]) {
    hold(loads, |load, seed| finds_its_size(&mut Pool::new(load, FULL_QUEUE, machine, seed)));
}

fn five_kinds() -> [(&'static str, Load); 5] {
    [
        ("computes", computes(1.0)),
        ("sleeps", sleeps(10.0)),
        ("mixed", mixed(0.2, 2.0)),
        ("locks", locks(0.05, 0.5)),
        ("service", service(4.0, 16.0)),
    ]
}

#[test]
fn finds_the_size_for_each_kind_of_load() {
    hold_loads(cpus(2), &five_kinds());
}

#[test]
fn finds_the_size_for_short_and_long_tasks() {
    hold_loads(
        cpus(2),
        &[
            ("computes 2 µs", Load { batch: 500, ..computes(1.0) }),
            ("locks 20 µs", Load { batch: 50, ..locks(0.5, 1.0) }),
            ("mixed 100 µs", Load { batch: 50, ..mixed(1.0, 4.0) }),
            ("computes 30 ms", computes(30.0)),
            ("computes 100 ms", computes(100.0)),
            ("computes 100 ms in step", spread(Spread::Within(0.0), computes(100.0))),
            ("sleeps 40 ms", sleeps(40.0)),
            ("sleeps 100 ms", sleeps(100.0)),
            ("sleeps 100 ms in step", spread(Spread::Within(0.0), sleeps(100.0))),
            ("mixed 30 ms", mixed(5.0, 25.0)),
            ("mixed 100 ms", mixed(4.0, 96.0)),
            ("locks 100 ms", locks(20.0, 80.0)),
            ("service 100 ms", service(100.0, 16.0)),
            ("service 100 ms in step", spread(Spread::Within(0.0), service(100.0, 24.0))),
        ],
    );
}

#[test]
fn finds_the_size_for_services_with_other_limits() {
    hold_loads(
        cpus(2),
        &[
            ("1", service(4.0, 1.0)),
            ("3", service(2.0, 3.0)),
            ("6", service(4.0, 6.0)),
            ("11", service(10.0, 11.0)),
            ("23", service(8.0, 23.0)),
            ("45", service(20.0, 45.0)),
            ("100", service(25.0, 100.0)),
            ("180", service(60.0, 180.0)),
        ],
    );
}

#[test]
fn finds_the_size_for_tasks_of_uneven_length() {
    hold_loads(
        cpus(2),
        &[
            ("computes", spread(Spread::Exponential, computes(2.0))),
            ("sleeps", spread(Spread::Exponential, sleeps(30.0))),
            ("mixed", spread(Spread::Exponential, mixed(1.0, 10.0))),
            ("locks", spread(Spread::Exponential, locks(0.2, 1.0))),
            ("service", spread(Spread::Exponential, service(8.0, 20.0))),
            ("1 in 10 slow, mixed", spread(Spread::FewSlow(10.0), mixed(0.4, 4.0))),
            ("1 in 10 slow, service", spread(Spread::FewSlow(10.0), service(4.0, 16.0))),
            ("1 in 20 slow, sleeps", spread(Spread::FewSlow(20.0), sleeps(20.0))),
            ("1 in 50 slow, sleeps", spread(Spread::FewSlow(50.0), sleeps(10.0))),
            ("1 in 50 slow, computes", spread(Spread::FewSlow(50.0), computes(1.0))),
            ("1 in 50 slow, locks", spread(Spread::FewSlow(50.0), locks(0.05, 0.5))),
            ("1 in 100 slow, computes", spread(Spread::FewSlow(100.0), computes(2.0))),
        ],
    );
}

/// These often miss the target. In the first two, half of the work lies in tasks of 0.1 s, which
/// leaves a count over a whole second wrong by 5%. In the third, a trial spans only a few ticks of
/// CPU time, and the limit wanders around twice the threads needed.
#[test]
fn the_noisiest_loads_still_come_close() {
    let uneven = |load| spread(Spread::FewSlow(50.0), load);
    for (machine, load, least_share, most_excess) in [
        (cpus(2), uneven(mixed(0.4, 4.0)), 0.8, 3.0),
        (cpus(2), uneven(service(4.0, 16.0)), 0.65, 3.0),
        (Machine { quota: 0.5, ..cpus(1) }, mixed(1.0, 20.0), 0.9, 2.5),
    ] {
        let (mut share, mut excess, count) = (0.0, 0.0, seeds().count() as f64);
        for seed in seeds() {
            let mut pool = Pool::new(load, FULL_QUEUE, machine, seed);
            pool.run(4.0);
            let (report, (best, fewest)) = (pool.run(8.0), best(&pool));
            share += report.rate / best / count;
            excess += report.mean_busy / fewest as f64 / count;
        }
        println!("{share:.2} of the best, on {excess:.1} times the threads");
        assert!(share > least_share && excess < most_excess);
    }
}

#[test]
fn finds_the_size_on_other_machines() {
    let cases = [
        ("16 CPUs", (cpus(16), computes(5.0))),
        ("16 CPUs, long tasks", (cpus(16), computes(100.0))),
        ("16 CPUs, mixed", (cpus(16), mixed(4.0, 16.0))),
        ("16 CPUs, locks", (cpus(16), locks(5.0, 1.0))),
        ("12 CPUs", (cpus(12), computes(5.0))),
        ("1 CPU", (cpus(1), computes(5.0))),
        ("a quota of 3 in 16", (Machine { quota: 3.0, ..cpus(16) }, computes(2.0))),
        ("a quota of a half", (Machine { quota: 0.5, ..cpus(1) }, computes(2.0))),
        ("no CPU time", (without_cpu_time(cpus(2)), computes(1.0))),
        ("other threads fill the CPUs", (Machine { other_work: 2.0, ..cpus(2) }, sleeps(30.0))),
    ];
    hold(&cases, |(machine, load), seed| {
        finds_its_size(&mut Pool::new(load, FULL_QUEUE, machine, seed))
    });
}

#[test]
fn finds_the_size_when_few_tasks_can_queue() {
    let cases = [
        ("window 8, computes", (Arrivals::Window(8), computes(1.0))),
        ("window 40, sleeps", (Arrivals::Window(40), sleeps(10.0))),
        ("window 24, service", (Arrivals::Window(24), service(8.0, 16.0))),
        ("hand-off, computes", (Arrivals::HandOff, computes(1.0))),
        ("hand-off, sleeps", (Arrivals::HandOff, sleeps(30.0))),
    ];
    hold(&cases, |(arrivals, load), seed| {
        finds_its_size(&mut Pool::new(load, arrivals, cpus(2), seed))
    });
}

#[test]
fn follows_a_load_that_changes_its_kind_and_back() {
    let (two, window) = (cpus(2), Arrivals::Window(64));
    let cases = [
        ("computes, sleeps", (two, FULL_QUEUE, computes(1.0), sleeps(10.0))),
        ("no CPU time", (without_cpu_time(two), FULL_QUEUE, computes(1.0), sleeps(20.0))),
        ("equally long", (two, FULL_QUEUE, computes(10.0), sleeps(10.0))),
        ("16 CPUs", (cpus(16), FULL_QUEUE, computes(20.0), sleeps(40.0))),
        ("locks, sleeps", (two, FULL_QUEUE, locks(0.05, 0.5), sleeps(20.0))),
        ("service, sleeps", (two, FULL_QUEUE, service(4.0, 16.0), sleeps(20.0))),
        ("two services", (two, FULL_QUEUE, service(10.0, 8.0), service(10.0, 40.0))),
        ("computes, mixed", (two, FULL_QUEUE, computes(1.0), mixed(1.0, 10.0))),
        ("a map computes", (two, window, computes(1.0), sleeps(20.0))),
        ("a map calls a service", (two, window, service(10.0, 12.0), sleeps(10.0))),
    ];
    hold(&cases, |(machine, arrivals, first, second), seed| {
        let mut pool = Pool::new(first, arrivals, machine, seed);
        pool.run(4.0 + seed as f64 % 7.0 * 0.3);
        [second, first].into_iter().try_for_each(|load| {
            pool.load = load;
            finds_its_size(&mut pool)
        })
    });
}

#[test]
fn a_steady_load_does_not_creep_and_probing_is_cheap() {
    let cases = [
        ("computes", computes(2.0)),
        ("computes 100 ms", computes(100.0)),
        ("sleeps", sleeps(100.0)),
        ("mixed", mixed(2.0, 20.0)),
        ("locks", locks(0.5, 2.0)),
        ("service", service(16.0, 16.0)),
        ("service of 2", service(50.0, 2.0)),
    ];
    hold(&cases, |load, seed| {
        let mut pool = Pool::new(load, FULL_QUEUE, cpus(2), seed);
        pool.run(allowance(load));
        let report = pool.run(60.0);
        is_near_best(&pool, &report, 0.95)
    });
}

#[test]
fn a_stall_is_rescued() {
    let cases = [
        ("2 CPUs", (cpus(2), Arrivals::Bursts(100, 1e3))),
        ("1 CPU", (cpus(1), Arrivals::Bursts(100, 1e3))),
        ("16 CPUs", (cpus(16), Arrivals::Bursts(100, 1e3))),
        ("no CPU time", (without_cpu_time(cpus(2)), Arrivals::Bursts(100, 1e3))),
        ("a busy thread", (Machine { other_work: 1.0, ..cpus(2) }, Arrivals::Bursts(100, 1e3))),
        ("hand-off", (cpus(2), Arrivals::HandOff)),
    ];
    hold(&cases, |(machine, arrivals), seed| {
        // Afresh, and after tasks that made long silences usual.
        [0.0, 30.0].into_iter().try_for_each(|warm_up| {
            let mut pool = Pool::new(sleeps(9e3), Arrivals::Window(1), machine, seed);
            pool.run(warm_up + MS);
            pool.arrivals = Arrivals::Window(0);
            while pool.busy > 0 {
                pool.run(0.01);
            }
            (pool.load, pool.arrivals) = (Load { barrier: 100, ..sleeps(50.0) }, arrivals);
            let ended = pool.run(5.0).ended;
            ensure!(ended >= 100, "{ended} ended, at a limit of {}", pool.limit);
            Ok(())
        })
    });
}

#[test]
fn cpu_time_that_the_process_used_beside_the_idle_pool_does_not_slow_a_rescue() {
    let cases = [
        ("2 of 8 CPUs", Machine { other_work: 2.0, ..cpus(8) }),
        ("a fifth of 1 CPU", Machine { other_work: 0.2, ..cpus(1) }),
    ];
    hold(&cases, |machine, seed| {
        let mut pool = Pool::new(sleeps(1.0), Arrivals::Bursts(1, 1.0), machine, seed);
        pool.run(0.9);
        (pool.load.barrier, pool.arrivals) = (100, Arrivals::Bursts(100, 1e3));
        let ended = pool.run(5.0).ended;
        ensure!(ended == 100, "{ended} ended, at a limit of {}", pool.limit);
        Ok(())
    });
}

#[test]
fn a_large_core_on_full_cpus_still_grows_when_its_tasks_slow_down() {
    hold(&[("2 CPUs", Machine { other_work: 2.0, ..cpus(2) })], |machine, seed| {
        let mut pool = Pool::new(sleeps(10.0), Arrivals::Window(16), machine, seed);
        pool.core = 16;
        pool.run(1.0);
        (pool.load, pool.arrivals) = (sleeps(500.0), FULL_QUEUE);
        finds_its_size(&mut pool)
    });
}

#[test]
fn long_tasks_that_compute_cause_no_rush() {
    let cases = [
        ("2 CPUs", (cpus(2), 8)),
        ("16 CPUs", (cpus(16), 40)),
        ("a quota of a half", (Machine { quota: 0.5, ..cpus(1) }, 6)),
        ("a quota of 4 in 16", (Machine { quota: 4.0, ..cpus(16) }, 48)),
    ];
    hold(&cases, |(machine, most), seed| {
        [machine, with_cpu_time_only(machine)].into_iter().try_for_each(|machine| {
            let report = Pool::new(computes(3e3), FULL_QUEUE, machine, seed).run(30.0);
            ensure!((machine.cpus..=most).contains(&report.highest_limit), "{:?}", report.changes);
            Ok(())
        })
    });
}

#[test]
fn waiting_for_a_cpu_is_no_stall() {
    let cases = [
        ("moved to one of 2 CPUs", (Machine { quota: 1.0, ..cpus(2) }, computes(1e3))),
        ("moved to one of 16 CPUs", (Machine { quota: 1.0, ..cpus(16) }, computes(1e3))),
        ("beside 12 busy processes", (Machine { rivals: 12.0, ..cpus(2) }, computes(1e3))),
        ("short tasks beside 100", (Machine { rivals: 100.0, ..cpus(2) }, computes(100.0))),
    ];
    hold(&cases, |(machine, load), seed| {
        let report = Pool::new(load, FULL_QUEUE, machine, seed).run(15.0);
        ensure!(report.highest_limit <= machine.cpus + 4, "{:?}", report.changes);
        Ok(())
    });
}

#[test]
fn a_service_that_refuses_more_callers_is_sent_few_more() {
    let refusing = |ms, places| Load { places, ..sleeps(ms) };
    let cases = [
        ("8 for 10 ms", refusing(10.0, 8)),
        ("8 for 20 ms", refusing(20.0, 8)),
        ("8 for 20 ms, in step", spread(Spread::Within(0.0), refusing(20.0, 8))),
        ("8 for 40 ms", refusing(40.0, 8)),
        ("8 for 40 ms, in step", spread(Spread::Within(0.0), refusing(40.0, 8))),
        ("8 of random length", spread(Spread::Exponential, refusing(10.0, 8))),
        ("5 for 20 ms", refusing(20.0, 5)),
        ("50 for 20 ms", refusing(20.0, 50)),
    ];
    hold(&cases, |load, seed| {
        let mut pool = Pool::new(load, FULL_QUEUE, cpus(2), seed);
        pool.core = 2;
        // The search counts too.
        let Report { rate, ended, failed, changes, .. } = pool.run(10.0);
        let (share, served) = (rate / best(&pool).0, ended - failed);
        ensure!(share >= 0.9 && failed < served, "{share:.2}, {served} to {failed}: {changes:.2?}");
        Ok(())
    });
}

#[test]
fn failures_that_more_threads_do_not_cause_hold_no_growth_back() {
    let flaky = |flakiness, load| Load { flakiness, ..load };
    hold_loads(
        cpus(2),
        &[
            ("a tenth fail", flaky(0.1, service(4.0, 16.0))),
            ("half fail", flaky(0.5, sleeps(20.0))),
            ("most fail", flaky(0.8, sleeps(10.0))),
        ],
    );
}

#[test]
fn tasks_that_all_fail_bring_the_limit_down_until_they_succeed_again() {
    hold(&[("sleeps", sleeps(20.0))], |load, seed| {
        let mut pool = Pool::new(load, FULL_QUEUE, cpus(2), seed);
        pool.run(4.0);
        pool.load.places = 0;
        pool.run(6.0);
        let report = pool.run(10.0);
        ensure!(report.mean_busy < 3.0, "{:.2?}", report.changes);
        pool.load = load;
        pool.run(2.0);
        finds_its_size(&mut pool)
    });
}

#[test]
fn a_paced_load_soon_stops_waiting_for_good() {
    let cases = [
        ("even", (200.0, false, sleeps(50.0))),
        ("random", (200.0, true, sleeps(50.0))),
        ("just under a power of two", (310.0, false, sleeps(50.0))),
        ("random lengths", (200.0, true, spread(Spread::Exponential, sleeps(50.0)))),
        ("few slow", (400.0, true, spread(Spread::FewSlow(50.0), sleeps(20.0)))),
        ("fast", (1000.0, true, sleeps(3.0))),
        ("slow", (20.0, true, sleeps(100.0))),
    ];
    hold(&cases, |(rate, is_random, load), seed| {
        let mut pool = Pool::new(load, Arrivals::Paced { rate, is_random }, cpus(2), seed);
        pool.run(allowance(load));
        let report = pool.run(30.0);
        let wait = report.mean_queued / rate;
        ensure!(wait < 0.02 * load.task_length(), "tasks wait for {wait} s: {:?}", report.changes);
        let lowered = report.changes.iter().any(|change| change.2 == Reason::TryFewer);
        ensure!(!lowered, "{:?}", report.changes);
        Ok(())
    });
}

#[test]
fn short_bursts_between_idle_times_add_up() {
    let cases = [("sleeps", (sleeps(10.0), 64, 256)), ("computes", (computes(1.0), 2, 4))];
    hold(&cases, |(load, least, most), seed| {
        let mut pool = Pool::new(load, Arrivals::Bursts(200, 1.0), cpus(2), seed);
        pool.run(40.0);
        let mut limits = [(); 21].map(|()| {
            pool.run(1.0);
            pool.limit
        });
        limits.sort();
        ensure!((least..=most).contains(&limits[10]), "{limits:?}");
        Ok(())
    });
}

#[test]
fn odd_samples_give_a_limit_within_the_bounds() {
    let mut state = 1_u64;
    let mut pick = |values: &[usize]| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        values[(state >> 33) as usize % values.len()]
    };
    for (core, max) in [(0, 1), (0, usize::MAX), (3, 3), (2, 9), (usize::MAX, usize::MAX)] {
        let (mut sizer, mut now, mut ended) = (Sizer::new(core), Tick::ZERO, 0);
        for _ in 0..20_000 {
            now = now.after(Duration::from_millis(pick(&[0, 0, 10, 10, 10, 300, 1 << 24]) as u64));
            ended += pick(&[0, 0, 1, 50, 1 << 30]) as u64;
            let busy = pick(&[0, 1, 300, sizer.limit().min(1 << 20)]);
            let decision = sizer.decide(Sample {
                now,
                resumed: pick(&[0, 0, 0, 1]) == 1,
                ended,
                succeeded: pick(&[0, 1, 1, 1]) as u64 * ended,
                queued: pick(&[0, 5, 5]),
                lacked_room: pick(&[0, 1]) == 1,
                busy,
                threads: busy + pick(&[0, 1]),
                core,
                max,
                cpu_time: (pick(&[0, 1, 1]) == 1)
                    .then(|| now.since(Tick::ZERO) * pick(&[0, 2]) as u32),
                computing: (pick(&[0, 1]) == 1).then(|| pick(&[0, busy]) as f64),
                cpus: pick(&[1, 2]),
            });
            assert!((core.max(1)..=max).contains(&decision.limit) && decision.next_sample > now);
        }
    }
}

#[test]
fn failed_starts_neither_inflate_the_limit_nor_cap_it_for_good() {
    hold(&[("sleeps", sleeps(30.0)), ("service", service(10.0, 40.0))], |load, seed| {
        let mut pool = Pool::new(load, FULL_QUEUE, Machine { most_threads: 11, ..cpus(2) }, seed);
        finds_its_size(&mut pool)?;
        let highest = pool.run(10.0).highest_limit;
        ensure!(highest <= 22, "the limit reached {highest}");
        pool.machine = cpus(2);
        finds_its_size(&mut pool)
    });
}

#[test]
fn new_bounds_hold_at_once_and_new_room_is_used() {
    hold(&[("sleeps", sleeps(30.0))], |load, seed| {
        let mut pool = Pool::new(load, FULL_QUEUE, cpus(2), seed);
        // The simulation checks every limit against the bounds.
        [(0, 20), (100, 150), (3, 3), (1, 60)].into_iter().try_for_each(|bounds| {
            (pool.core, pool.max) = bounds;
            finds_its_size(&mut pool)
        })
    });
}
