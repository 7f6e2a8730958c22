//! What a step costs, and what stays. A step is a visit to an entry of a slab.

use allocation_counter::measure;
use shiftwork_backlog::*;
use shiftwork_sync::{Tick, steps_taken};

use crate::rig::*;

/// With its one worker in a task.
fn busy() -> (Rig, Run) {
    let mut rig = Rig::new(1, NONE, false);
    rig.push(Entry::new(job(0), Terms::default()));
    let run = rig.pop(None).unwrap();
    (rig, run)
}

#[test]
fn lanes_that_are_no_longer_in_use_cost_nothing() {
    let (mut rig, mut run) = busy();
    rig.push(Entry::new(job(1), Terms { lane: Some(lane(1, NONE)), ..Terms::default() }));
    run = rig.pop(Some(run)).unwrap();
    assert!(rig.pop(Some(run)).is_none());

    let before = steps_taken();
    (0..5000).for_each(|n| assert!(rig.push(Entry::new(job(n), Terms::default()))));
    let mut run = None;
    for n in 0..5000 {
        run = rig.pop(run);
        assert!(run.as_ref().is_some_and(|run| run.number == n && run.taken.seat.is_none()));
    }
    assert_eq!(steps_taken() - before, 0);
}

#[test]
fn no_search_or_expiry_sorts_a_long_backlog_at_once() {
    let most_steps = |size: usize, expires: bool| {
        let ((mut rig, _run), last) = (busy(), job(size));
        (0..size).for_each(|n| _ = rig.push(Entry::new(job(n), Terms::default())));
        rig.push(Entry::new(last.clone(), Terms { expires_at: Some(Tick(1)), ..Terms::default() }));
        rig.now = Tick(1);
        let (mut most, mut is_found) = (0, false);
        while !is_found {
            let before = steps_taken();
            is_found = rig.change(|backlog| match expires {
                true => backlog.remove_expired().is_some(),
                false => matches!(backlog.find(&last, true), Found::At(_)),
            });
            most = most.max(steps_taken() - before);
        }
        most
    };
    for expires in [false, true] {
        assert!(most_steps(50_000, expires) <= most_steps(5000, expires));
    }
}

#[test]
fn what_a_burst_took_goes_with_it_while_one_of_its_entries_is_held() {
    const BURST: usize = 25_000;
    let (mut rig, mut run) = busy();
    let hung = lane(1, NONE);
    let _seat = rig.change(|backlog| backlog.take_seat(&hung));
    let used = measure(|| {
        for n in 0..=BURST {
            let lane = if n == BURST { hung.clone() } else { lane(1, NONE) };
            let (submitted_at, expires_at) = (Some(Tick(0)), Some(Tick(SECOND)));
            let stamp = Terms { lane: Some(lane), submitted_at, expires_at, ..Terms::default() };
            rig.push(Entry { work: Work::Wide(n), stamp });
        }
        while let Some(next) = rig.pop(Some(run)) {
            run = next;
        }
    });
    assert_eq!(rig.change(|backlog| backlog.counts().held), 1);
    assert!(used.bytes_max > 10_000_000 && used.bytes_current < 500_000, "{used:?}");
}

#[test]
fn a_burst_leaves_no_batches_for_each_of_its_priorities() {
    let mut rig = Rig::new(1, NONE, true);
    let used = measure(|| {
        (0..50_000).for_each(|n| _ = rig.push(Entry::new(job(n), Terms::plain(n as i32 % 8))));
        let mut run = rig.pop(None);
        while run.is_some() {
            run = rig.pop(run);
        }
    });
    assert!(used.bytes_max > 1_000_000 && used.bytes_current < 120_000, "{used:?}");
}

#[test]
fn a_priority_gives_back_a_single_large_batch_too() {
    let (mut rig, job) = (Rig::busy(Settings { has_priorities: true, ..settings(NONE) }), job(0));
    rig.is_checked = false;
    // This opens the stream.
    rig.add(0, Terms::plain(1));
    rig.change(|_| ());
    let used = measure(|| {
        (0..1000).for_each(|_| _ = rig.push(Entry::new(job.clone(), Terms::plain(1))));
        rig.drain();
    });
    assert!(used.bytes_current < 4000, "{used:?}");
}

#[test]
fn no_eviction_sorts_a_long_backlog_at_once() {
    const SIZE: usize = 5000;
    let mut rig = Rig::new(0, SIZE, true);
    (0..SIZE).for_each(|n| _ = rig.add(n, Terms::plain(i32::from(n == 0))));
    for newest in (1..SIZE).rev() {
        let before = steps_taken();
        let evicted = rig.change(|it| it.push_evicting(Entry::new(job(SIZE), Terms::plain(1))));
        assert!(evicted.ok().unwrap().iter().map(|it| number_of(&it.work)).eq([newest]));
        assert!(steps_taken() - before < 100);
    }
}

#[test]
fn idle_workers_take_plain_entries_straight_from_their_stream() {
    let (mut rig, before) = (Rig::new(4, NONE, false), steps_taken());
    rig.add(0, Terms::default());
    rig.change(|_| ());
    assert!(rig.pop(None).is_some());
    assert_eq!(steps_taken() - before, 0);
}

#[test]
fn a_load_that_comes_again_needs_no_new_batches() {
    for (priority, size) in [(0, 3500), (1, 100)] {
        let (mut rig, job) = (Rig::new(1, NONE, true), job(0));
        let mut burst = || {
            (0..size).for_each(|_| _ = rig.push(Entry::new(job.clone(), Terms::plain(priority))));
            let mut run = rig.pop(None);
            while run.is_some() {
                run = rig.pop(run);
            }
        };
        (0..8).for_each(|_| burst());
        assert_eq!(measure(burst).count_total, 0);
    }
}

#[test]
fn judging_a_stream_sorts_only_its_head() {
    let mut rig = Rig::with(0, shedding(500));
    let timed = Terms { submitted_at: Some(Tick::ZERO), ..Terms::default() };
    let names = Vec::from_iter((0..500).map(|number| rig.add(number, timed.clone())));
    assert!(rig.change(|it| it.remove_shed(None)).is_none());
    assert_eq!(rig.change(|it| it.find(&names[1], false)), Found::Nowhere);
}
