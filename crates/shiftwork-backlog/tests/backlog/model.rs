//! Random steps, held against a list that is searched for every answer. Where fair shares
//! choose between lanes, the model follows the backlog, and holds the choice to all other rules.

use std::cmp::Reverse;
use std::sync::Arc;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use shiftwork_backlog::*;
use shiftwork_sync::Tick;

use crate::rig::*;

/// The cap and the bound of each lane. The first stands for no lane.
const LANES: [(usize, usize); 6] =
    [(NONE, NONE), (1, NONE), (NONE, NONE), (2, 2), (1, 0), (NONE, 1)];

#[derive(Clone)]
struct Item {
    name: Arc<Name>,
    kind: Kind,
    lane: usize,
    terms: Terms,
    stage: Stage,
}

struct Model {
    rig: Rig,
    lanes: Vec<Option<Arc<Lane>>>,
    capacity: usize,
    /// In the order in which they came to their stage.
    items: Vec<Item>,
    running: Vec<(usize, Run)>,
    /// Whether any lane had an entry when the step began.
    had_lanes: bool,
}

impl Model {
    fn of(&self, lane: usize, stage: Stage) -> impl DoubleEndedIterator<Item = &Item> {
        self.items.iter().filter(move |it| it.lane == lane && it.stage == stage)
    }

    fn count(&self, stage: Stage) -> usize {
        self.items.iter().filter(|it| it.stage == stage).count()
    }

    fn seats(&self, lane: usize) -> usize {
        self.of(lane, Stage::Promised).count()
            + self.running.iter().filter(|it| it.0 == lane).count()
    }

    fn first(&self, lane: usize, stage: Stage) -> Option<&Item> {
        let goes_by_priority = LANES[lane].0 != 1 || stage == Stage::Waiting;
        self.of(lane, stage).min_by_key(|it| goes_by_priority.then_some(Reverse(it.terms.priority)))
    }

    fn next_of(&self, lane: usize) -> Option<&Item> {
        self.first(lane, Stage::Queued).filter(|_| self.seats(lane) < LANES[lane].0)
    }

    fn is_full_for(&self, lane: usize) -> bool {
        let queued = self.of(lane, Stage::Queued).count();
        self.count(Stage::Queued) >= self.capacity || queued >= LANES[lane].1
    }

    fn has_room(&self, lane: usize) -> bool {
        let (queued, all) = (self.of(lane, Stage::Queued).count(), self.count(Stage::Queued));
        let leaves_room = lane == 0 || LANES[lane].1 != NONE || queued + all < self.capacity;
        let has_worker =
            self.count(Stage::Promised) < self.rig.free && self.seats(lane) < LANES[lane].0;
        !self.is_full_for(lane) && leaves_room || has_worker
    }

    fn remove(&mut self, number: usize) -> Item {
        self.items.remove(self.items.iter().position(|it| it.name.number == number).unwrap())
    }

    fn advance(&mut self, number: usize, stage: Stage) {
        let item = self.remove(number);
        self.items.push(Item { stage, ..item });
    }

    fn admit(&mut self) {
        for number in std::mem::take(&mut self.rig.admitted) {
            let lane = self.items.iter().find(|it| it.name.number == number).unwrap().lane;
            assert_eq!(self.first(lane, Stage::Waiting).unwrap().name.number, number);
            self.advance(number, Stage::Queued);
        }
    }

    /// Follows what the backlog has done with its waiters and workers, one of which may have
    /// taken `run`, and checks that it has left nothing undone.
    fn follow(&mut self, run: Option<Run>) {
        // Without lanes a worker goes to the queue, and the place that this frees to the line.
        if self.had_lanes || self.of(0, Stage::Queued).all(|it| it.terms.is_surplus) {
            self.admit();
        }
        let mut chosen = Vec::new();
        if let Some(run) = run {
            let item = self.items.iter().find(|it| it.name.number == run.number).unwrap();
            assert_eq!(run.taken.stamp.priority, item.terms.priority);
            if item.stage != Stage::Promised {
                // One that was let in since may be more urgent.
                let earlier =
                    self.of(item.lane, Stage::Queued).take_while(|it| it.name.number != run.number);
                let passes =
                    |it: &Item| LANES[item.lane].0 != 1 && it.terms.priority < item.terms.priority;
                assert!(
                    earlier.into_iter().all(passes) && self.seats(item.lane) < LANES[item.lane].0
                );
                chosen.push(item.terms.priority);
            }
            let lane = self.remove(run.number).lane;
            self.running.push((lane, run));
        }
        for lane in (0..LANES.len()).rev() {
            let seats = self.lanes[lane].as_ref().map(|it| self.rig.peek().counts_of(it).running);
            while seats
                .map_or(self.count(Stage::Promised) < self.rig.free, |it| self.seats(lane) < it)
                && let Some(next) = self.next_of(lane)
            {
                chosen.push(next.terms.priority);
                self.advance(next.name.number, Stage::Promised);
            }
            assert!(seats.is_none_or(|seats| seats == self.seats(lane)));
        }
        assert!(self.count(Stage::Promised) <= self.rig.free);
        for passed in (0..LANES.len()).filter_map(|lane| self.next_of(lane)) {
            assert!(chosen.iter().all(|&priority| priority >= passed.terms.priority));
        }
        self.admit();
        for lane in 0..LANES.len() {
            assert!(self.first(lane, Stage::Waiting).is_none() || !self.has_room(lane));
            let is_any_idle = self.count(Stage::Promised) < self.rig.free;
            assert!(!is_any_idle || self.next_of(lane).is_none(), "a worker idles");
        }
        self.had_lanes =
            self.items.iter().any(|it| it.lane > 0) || self.running.iter().any(|it| it.0 > 0);
    }

    fn submit(&mut self, mut item: Item, when_full: WhenFull) {
        let entry = |item: &Item| Entry::<Numbers> {
            work: if item.kind == Kind::Wide {
                Work::Wide(item.name.number)
            } else {
                Work::Job(item.name.clone())
            },
            stamp: item.terms.clone(),
        };
        let has_room = self.has_room(item.lane);
        assert_eq!(self.rig.try_push(entry(&item)).is_none(), has_room);
        match when_full {
            _ if has_room => {}
            WhenFull::Wait => {
                assert!(!self.rig.push(entry(&item)));
                item.stage = Stage::Waiting;
            }
            WhenFull::Exceed => {
                item.terms.is_surplus = true;
                self.rig.change(|backlog| backlog.push(entry(&item)));
            }
            WhenFull::Evict => {
                let length = |lane| self.of(lane, Stage::Queued).count();
                let (lengths, is_full) =
                    ([0, 1, 2, 3, 4, 5].map(length), self.is_full_for(item.lane));
                let most = lengths.into_iter().max().unwrap();
                let is_own = lengths[item.lane] >= most.min(LANES[item.lane].1);
                let Ok(evicted) = self.rig.change(|backlog| backlog.push_evicting(entry(&item)))
                else {
                    return assert_eq!(if is_own { lengths[item.lane] } else { most }, 0);
                };
                self.items.push(item.clone());
                assert_eq!(evicted.len(), usize::from(is_full));
                for victim in evicted {
                    let victim = self.remove(number_of(&victim.work));
                    assert!(if is_own {
                        victim.lane == item.lane
                    } else {
                        lengths[victim.lane] == most
                    });
                    let mut rest = self.of(victim.lane, Stage::Queued);
                    assert_eq!(victim.stage, Stage::Queued);
                    assert!(
                        LANES[victim.lane].0 == 1
                            || rest.all(|it| it.terms.priority >= victim.terms.priority)
                    );
                }
                return;
            }
        }
        self.items.push(item);
    }

    fn take(&mut self, step: Step, number: usize, is_timed: bool) {
        let (mut run, now) = (None, self.rig.now);
        match step {
            Step::Submit { lane, priority, kind, lasts, when_full } => {
                let terms = Terms {
                    priority,
                    lane: self.lanes[lane].clone(),
                    submitted_at: is_timed.then_some(now),
                    expires_at: lasts.map(|nanos| Tick(now.0 + nanos)),
                    ..Terms::default()
                };
                let name = if kind == Kind::Nameless { nameless(number) } else { job(number) };
                self.submit(Item { name, kind, lane, terms, stage: Stage::Queued }, when_full);
            }
            Step::Look if self.rig.free > 0 => run = self.rig.pop(None),
            Step::End(which) if !self.running.is_empty() => {
                let (_, ended) = self.running.remove(which.index(self.running.len()));
                run = self.rig.pop(Some(ended));
            }
            Step::Cancel(which) if !self.items.is_empty() => {
                let item = which.get(&self.items).clone();
                let removed = self.rig.cancel(&item.name);
                assert_eq!(removed.is_some(), item.kind == Kind::Named);
                if let Some(removed) = removed {
                    assert_eq!(removed.waiter.is_some(), item.stage == Stage::Waiting);
                    self.remove(number_of(&removed.entry.work));
                }
            }
            Step::Pass(nanos) => {
                self.rig.now.0 += nanos;
                while let Some(removed) = self.rig.change(|backlog| backlog.remove_expired()) {
                    assert!(
                        self.remove(number_of(&removed.entry.work)).terms.expires_at()
                            <= self.rig.now
                    );
                    self.follow(None);
                }
                assert!(self.items.iter().all(|it| it.terms.expires_at() > self.rig.now));
            }
            Step::Resize(capacity) => {
                self.capacity = capacity;
                self.rig.change(|backlog| backlog.set_capacity(capacity));
            }
            Step::AddWorker => self.rig.change(|backlog| backlog.free += 1),
            Step::Count => {
                let (counts, oldest) = self.rig.change(|it| (it.counts(), it.oldest_queued()));
                let accepted = self.count(Stage::Queued) + self.count(Stage::Promised);
                assert_eq!(
                    (counts.pending + counts.held, counts.waiting),
                    (accepted, self.count(Stage::Waiting))
                );
                let queued = || self.items.iter().filter(|it| it.stage == Stage::Queued);
                let first = queued().next().map_or(Tick::NEVER, |it| it.terms.submitted_at());
                assert!(
                    oldest <= first
                        && (oldest == first
                            || queued().any(|it| it.terms.submitted_at() == oldest))
                );
            }
            Step::Clear => {
                let (waiters, queued) = self.rig.change(|backlog| {
                    (
                        backlog.remove_waiters(|_, number| number % 2 == 0),
                        backlog.remove_queued(false),
                    )
                });
                for waiter in waiters {
                    assert_eq!(self.remove(waiter.waiter.unwrap()).stage, Stage::Waiting);
                }
                for entry in queued {
                    let lane = self.lanes.iter().position(|it| {
                        it.as_deref().map(Lane::address) == entry.stamp.lane().map(Lane::address)
                    });
                    let first = self.first(lane.unwrap(), Stage::Queued).unwrap().name.number;
                    assert_eq!(self.remove(first).name.number, number_of(&entry.work));
                }
                assert_eq!(self.count(Stage::Queued), 0);
            }
            Step::Look | Step::End(_) | Step::Cancel(_) => {}
        }
        self.follow(run);
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Named,
    Nameless,
    Wide,
}

#[derive(Clone, Copy, Debug)]
enum WhenFull {
    Wait,
    Exceed,
    Evict,
}

#[derive(Clone, Copy, Debug)]
enum Step {
    Submit {
        lane: usize,
        priority: i32,
        kind: Kind,
        lasts: Option<u64>,
        when_full: WhenFull,
    },
    /// A free worker looks for an entry.
    Look,
    End(Index),
    Cancel(Index),
    Pass(u64),
    Resize(usize),
    AddWorker,
    Count,
    Clear,
}

const CAPACITIES: &[usize] = &[0, 1, 2, 7, NONE, NONE];

/// No priorities, a few, or more than have streams. Steps that need both halves may be rare.
fn steps() -> impl Strategy<Value = (i32, Vec<Step>)> {
    (select(&[0, 0, 2, 9]), select(vec![1, 2, LANES.len()]), select(&[1, 20])).prop_flat_map(
        |(most, lanes, often)| {
            let lasts = proptest::option::weighted(0.2, 1..5 * MILLI);
            let when_full =
                select(&[WhenFull::Wait, WhenFull::Wait, WhenFull::Exceed, WhenFull::Evict]);
            let kind = select(&[Kind::Named, Kind::Nameless, Kind::Nameless, Kind::Wide]);
            let submit = (0..lanes, -most..=most, kind, lasts, when_full).prop_map(
                |(lane, priority, kind, lasts, when_full)| Step::Submit {
                    lane,
                    priority,
                    kind,
                    lasts,
                    when_full,
                },
            );
            let step = prop_oneof![
                20 * often => submit,
                8 * often => Just(Step::Look),
                14 * often => any::<Index>().prop_map(Step::End),
                6 => any::<Index>().prop_map(Step::Cancel),
                6 => select(&[1, MILLI, SECOND]).prop_map(Step::Pass),
                1 => select(CAPACITIES).prop_map(Step::Resize),
                1 => Just(Step::AddWorker),
                4 => Just(Step::Count),
                1 => Just(Step::Clear),
            ];
            (Just(most), vec(step, 0..200))
        },
    )
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn entries_get_room_and_workers_as_the_rules_say(
        (most, steps) in steps(),
        workers in 1..=3_usize,
        capacity in select(CAPACITIES),
        is_timed: bool,
    ) {
        let mut rig = Rig::new(workers, capacity, most > 0);
        rig.is_checked = true;
        let lanes = LANES.iter().enumerate().map(|(id, it)| (id > 0).then(|| lane(it.0, it.1)));
        let (items, running, had_lanes) = Default::default();
        let mut model = Model { rig, lanes: lanes.collect(), capacity, items, running, had_lanes };
        for (number, step) in steps.into_iter().enumerate() {
            model.take(step, number, is_timed);
        }
    }
}
