//! A lane with a long backlog, where entries that have no name share their nodes.

use allocation_counter::measure;
use shiftwork_backlog::*;
use shiftwork_sync::Tick;

use crate::rig::*;

const LEN: usize = 100;

/// Its one worker runs entry 0 of a serial lane, and `LEN` more are queued there.
fn long_lane(
    settings: Settings<Numbers>,
    mut entry: impl FnMut(usize, Terms) -> Entry<Numbers>,
) -> (Rig, Run, Terms) {
    let (mut rig, terms) = (Rig::with(1, settings), within(&lane(1, NONE)));
    rig.is_checked = true;
    rig.add(0, terms.clone());
    let run = rig.pop(None).unwrap();
    (1..=LEN).for_each(|number| assert!(rig.push(entry(number, terms.clone()))));
    rig.change(|_| ());
    (rig, run, terms)
}

fn bare(number: usize, terms: Terms) -> Entry<Numbers> {
    Entry::new(nameless(number), terms)
}

/// What the worker takes after `run`, if each entry takes that many `nanos`.
fn rest(rig: &mut Rig, run: Run, nanos: u64) -> Vec<usize> {
    let (mut run, mut numbers) = (Some(run), Vec::new());
    while let Some(next) = rig.pop(run) {
        assert!(!next.taken.is_shed && next.taken.stamp.lane.is_some());
        numbers.push(next.number);
        (run, rig.now.0) = (Some(next), rig.now.0 + nanos);
    }
    numbers
}

#[test]
fn it_keeps_its_order_however_long_its_entries_take() {
    let mixed = |number: usize, stamp| match number % 45 {
        7 => Entry::new(job(number), stamp),
        9 => Entry { work: Work::Wide(number), stamp },
        _ => bare(number, stamp),
    };
    for nanos in [0, 7000, MILLI] {
        let (mut rig, run, _) = long_lane(settings(NONE), mixed);
        assert_eq!(rest(&mut rig, run, nanos), Vec::from_iter(1..=LEN));
    }
}

#[test]
fn it_keeps_its_order_while_entries_come_as_fast_as_they_go() {
    let (mut rig, mut run, terms) = long_lane(settings(NONE), bare);
    // So few are left that they soon share one node.
    for number in 1..3 * LEN {
        if number > LEN - 10 {
            assert!(rig.push(bare(number + 10, terms.clone())));
        }
        rig.now.0 += MILLI;
        run = rig.pop(Some(run)).unwrap();
        assert_eq!(run.number, number);
    }
}

#[test]
fn it_is_given_back_whole_and_in_order() {
    let (mut rig, ..) = long_lane(settings(NONE), bare);
    let queued = rig.change(|backlog| backlog.remove_queued(false));
    assert!(queued.iter().map(|entry| number_of(&entry.work)).eq(1..=LEN));
}

#[test]
fn any_entry_in_it_can_be_cancelled_or_expire() {
    let name = job(50);
    let (mut rig, run, _) = long_lane(settings(NONE), |number, terms| match number {
        50 => Entry::new(name.clone(), terms),
        60 => bare(number, Terms { expires_at: Some(Tick(1)), ..terms }),
        _ => bare(number, terms),
    });
    rig.now = Tick(1);
    let gone = [rig.cancel(&name), rig.change(|backlog| backlog.remove_expired())];
    assert_eq!(gone.map(|it| it.map(|it| number_of(&it.entry.work))), [Some(50), Some(60)]);
    assert_eq!(rest(&mut rig, run, 0), Vec::from_iter((1..=LEN).filter(|n| ![50, 60].contains(n))));
}

#[test]
fn it_gives_up_its_oldest_entries_or_with_priorities_its_last() {
    for (has_priorities, victims) in [(false, 1..=10), (true, LEN..=LEN + 9)] {
        let (mut rig, _, terms) = long_lane(Settings { has_priorities, ..settings(NONE) }, bare);
        rig.change(|backlog| backlog.set_capacity(LEN));
        let evict = |n| rig.change(|it| it.push_evicting(bare(n, terms.clone()))).ok().unwrap();
        assert!((LEN + 1..=LEN + 10).flat_map(evict).map(|it| number_of(&it.work)).eq(victims));
    }
}

#[test]
fn the_place_of_an_entry_does_not_pass_to_the_next() {
    let (mut rig, mut run, terms) = long_lane(settings(NONE), bare);
    let last = rig.add(LEN + 1, terms);
    let last = rig.place_of(&last);
    for _ in 0..LEN {
        let first = rig.peek().standing(last).unwrap().first_in_order;
        run = rig.pop(Some(run)).unwrap();
        assert!(rig.peek().standing(first).is_none());
    }
}

#[test]
fn nameless_entries_take_less_memory() {
    let bytes = |job: fn(usize) -> _| {
        let ((mut rig, _run, terms), job) = (long_lane(settings(NONE), bare), job(0));
        rig.is_checked = false;
        let push = |_| assert!(rig.push(Entry::new(Clone::clone(&job), terms.clone())));
        measure(|| (0..10_000).for_each(push)).bytes_current
    };
    assert!(3 * bytes(nameless) < 2 * bytes(job));
}
