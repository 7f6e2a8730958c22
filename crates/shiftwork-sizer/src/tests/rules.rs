//! Single rules, on readings without noise. In a simulation, one often makes up for another.

use std::f64::consts::LN_2;
use std::time::Duration;

use shiftwork_sync::Tick;

use crate::evidence::{Gain, change_of_load};
use crate::meter::{Reading, Slice};
use crate::{Reason, Sample, Sizer};

/// Four workers are busy on two CPUs, and tasks wait.
pub(crate) const BACKLOG: Sample = Sample {
    now: Tick::ZERO,
    resumed: false,
    ended: 0,
    succeeded: 0,
    queued: 5,
    lacked_room: false,
    busy: 4,
    threads: 4,
    core: 1,
    max: 1000,
    cpu_time: Some(Duration::ZERO),
    computing: None,
    cpus: 2,
};

/// `last`, after `millis` in which that many tasks have `ended` and `cpus` were in use.
fn later(last: Sample, millis: u64, ended: u64, cpus: f64) -> Sample {
    let time = Duration::from_millis(millis);
    let cpu_time = last.cpu_time.map(|before| before + time.mul_f64(cpus));
    let ended = last.ended + ended;
    Sample { now: last.now.after(time), ended, succeeded: ended, cpu_time, ..last }
}

pub(crate) fn slice(millis: u64, ended: u64, cpus: f64) -> Slice {
    Slice::between(&BACKLOG, &later(BACKLOG, millis, ended, cpus))
}

/// The changes, while the pool goes on from `sample`. Each of `ended` stands for 10 ms.
fn changes(limit: usize, mut sample: Sample, ended: &[u64], cpus: f64) -> Vec<(usize, Reason)> {
    let mut sizer = Sizer::new(limit);
    sizer.decide(sample);
    let change = |&ended: &u64| {
        sample = later(sample, 10, ended, cpus);
        let reason = sizer.decide(sample).reason?;
        Some((sizer.limit(), reason))
    };
    ended.iter().filter_map(change).collect()
}

#[test]
fn a_reading_has_the_means_of_its_slices() {
    let reading = Reading::of(&[slice(1000, 30, 1.0), slice(3000, 90, 2.0)]);
    assert_eq!((reading.rate, reading.busy, reading.cpus), (30.0, 4.0, 1.75));
    assert!(reading.is_backlogged);
}

#[test]
fn a_stall_is_suspected_only_after_a_silence_and_while_tasks_wait() {
    let is_suspected = |(millis, queued)| {
        let (mut sizer, first) = (Sizer::new(4), Sample { queued, ..BACKLOG });
        sizer.decide(first);
        sizer.decide(later(first, millis, 0, 0.0));
        sizer.suspects_stall()
    };
    assert_eq!([(60, 5), (40, 5), (60, 0)].map(is_suspected), [true, false, false]);
}

#[test]
fn nothing_is_measured_while_more_tasks_run_than_the_limit_allows() {
    assert_eq!(changes(2, BACKLOG, &[100; 50], 0.0), []);
    assert_eq!(changes(4, BACKLOG, &[100; 9], 0.0), [(8, Reason::TryMore)]);
}

#[test]
fn a_stall_ends_a_trial_of_fewer_threads() {
    let changes =
        changes(4, Sample { max: 4, ..BACKLOG }, &[&[100; 9][..], &[0; 40]].concat(), 0.0);
    assert_eq!(changes, [(2, Reason::TryFewer), (4, Reason::FewerWereSlower)]);
}

#[test]
fn threads_that_do_not_start_are_asked_for_in_ever_smaller_steps() {
    let changes = changes(5, Sample { core: 5, busy: 5, threads: 5, ..BACKLOG }, &[100; 100], 0.0);
    let tries = [10, 7, 6].map(|limit| [(limit, Reason::TryMore), (5, Reason::NoThreads)]);
    assert_eq!(changes, tries.as_flattened());
    assert_eq!(Reason::NoThreads.to_string(), "no more threads could start");
}

#[test]
fn on_full_cpus_many_threads_are_given_up_when_the_pace_falls_to_an_eighth() {
    let many = Sample { busy: 100, threads: 100, queued: 0, ..BACKLOG };
    let after = |before, then| changes(100, many, &[&[before; 30][..], &[then; 45]].concat(), 2.0);
    assert_eq!((after(100, 4), after(10, 2)), (vec![(2, Reason::CpusFull)], vec![]));
}

/// Three slices of a second.
fn reading(rate: u64, cpus: f64, error: f64) -> Reading {
    Reading { error, ..Reading::of(&[slice(1000, rate, cpus); 3]) }
}

fn doubling(fewer: Reading, more: Reading) -> Gain {
    Gain::between(fewer, more, more, LN_2, &BACKLOG)
}

#[test]
fn cpu_use_gives_the_gain_only_where_the_counts_bear_it_out() {
    let gain = |rate| doubling(reading(100, 0.5, 0.1), reading(rate, 0.8, 0.1)).size.exp();
    assert_eq!([150, 100].map(|rate| (10.0 * gain(rate)).round()), [16.0, 10.0]);
}

#[test]
fn a_gain_on_full_cpus_is_measured_for_longer() {
    let is_certain = |(cpus, slices)| {
        doubling(reading(100, cpus, 0.0), Reading { slices, ..reading(200, cpus, 0.0) }).is_certain
    };
    assert_eq!([(1.9, 3), (1.9, 8), (0.1, 3)].map(is_certain), [false, true, true]);
}

#[test]
fn threads_are_kept_while_too_few_tasks_end_to_tell() {
    let are_kept = |rate| doubling(reading(rate, 0.1, 0.3), reading(rate, 0.1, 0.3)).is_worth_it;
    assert_eq!([10, 100].map(are_kept), [true, false]);
}

#[test]
fn a_load_has_changed_if_its_tasks_differ_by_more_than_their_noise() {
    let change = |now| {
        let slices = [800, 1000, 1200, now, now, now].map(|ended| slice(1000, ended, 0.0));
        change_of_load(&slices, &BACKLOG)
    };
    assert_eq!([400, 800, 2500].map(change), [Some(true), None, Some(false)]);
}
