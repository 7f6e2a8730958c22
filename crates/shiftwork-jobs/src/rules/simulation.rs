//! Several processes on one record, in any order of their reads and writes.
//!
//! They crash, stall between a read and its write, lose answers and have them arrive late. Their
//! clocks differ, and are set. An operator pauses, resumes and asks for runs.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};

use super::{Ending, Process, Ran, Rules, Step, Takes};
use crate::plan::{Plan, every, random_part};
use crate::record::{Attempt, JobOutcome, Record, time};
use crate::retry::Retry;
use crate::store::{MemoryStore, Store};

const SECOND: Duration = Duration::from_secs(1);
const PERIOD: Duration = Duration::from_secs(60);
const RETRIES: u32 = 2;

/// A process, and what it is in the middle of.
struct Replica {
    process: Process,
    /// In seconds ahead of the store's clock.
    skew: i64,
    stalled_until: SystemTime,
    run: Option<Attempt>,
    /// How its run has ended, until that is recorded.
    ending: Option<Ending>,
    write: Option<Write>,
}

/// A change that has been worked out, and has not reached the store.
struct Write {
    record: Record,
    by: i64,
    effect: Effect,
}

#[derive(Clone, Copy)]
enum Effect {
    Step(Step),
    Finish,
    Other,
}

struct World {
    plan: Plan,
    store: MemoryStore,
    dice: Record,
    throws: i64,
    is_stormy: bool,
    now: SystemTime,
    replicas: Vec<Replica>,
    /// Writes whose callers have given up on them.
    stragglers: Vec<Write>,
    /// Who claimed each attempt of each scheduled time.
    claims: BTreeMap<(SystemTime, u32), i64>,
    started: BTreeSet<(SystemTime, u32)>,
    succeeded: BTreeSet<SystemTime>,
    seen: BTreeSet<&'static str>,
}

impl World {
    fn new(seed: i64) -> Self {
        let now = time(1_800_000_000_000_000_001);
        let mut plan = Plan::new("job", every(PERIOD));
        plan.retry = Retry::times(RETRIES).first_delay(2 * SECOND);
        plan.jitter = [Duration::ZERO, PERIOD / 2, 3 * PERIOD][seed as usize % 3];
        plan.start_within = [Duration::MAX, 20 * SECOND][seed as usize % 2];
        let first =
            Record { revision: 1, next_time: plan.time_after(now), ..Record::new(now, seed) };
        let store = MemoryStore::new();
        assert_eq!(store.save("job", &first.to_row()), Ok(true));
        let mut world = Self {
            plan,
            store,
            dice: Record::new(now, seed << 32),
            throws: 0,
            is_stormy: true,
            now,
            replicas: Vec::new(),
            stragglers: Vec::new(),
            claims: BTreeMap::new(),
            started: BTreeSet::new(),
            succeeded: BTreeSet::new(),
            seen: BTreeSet::new(),
        };
        world.replicas = Vec::from_iter((0..2 + seed % 3).map(|_| world.new_replica()));
        world
    }

    fn below(&mut self, limit: u32) -> u32 {
        self.throws += 1;
        random_part(&self.dice, time(self.throws * 100), limit * SECOND).as_secs() as u32
    }

    fn new_replica(&mut self) -> Replica {
        let skew = i64::from(self.below(200)) - 100;
        let process = Process { id: self.throws, name: String::new(), lease: 30 * SECOND };
        Replica { process, skew, stalled_until: self.now, run: None, ending: None, write: None }
    }

    fn record(&self) -> Record {
        Record::from_row(self.store.load("job").unwrap().row.unwrap()).unwrap()
    }

    fn rules(&self, index: usize) -> Rules<'_> {
        let Replica { process, skew, .. } = &self.replicas[index];
        let now = self.now - 10_000 * SECOND + (10_000 + skew) as u32 * SECOND;
        Rules { plan: &self.plan, process, now, store_now: self.now }
    }

    fn trouble(&mut self, index: usize) {
        let (mut record, by) = (self.record(), self.replicas[index].process.id);
        match self.below(8) {
            0 => self.replicas[index] = self.new_replica(),
            1 => self.replicas[index].stalled_until = self.now + self.below(200) * SECOND,
            2 => self.replicas[index].skew = i64::from(self.below(600)) - 300,
            3 => self.stragglers.extend(self.replicas[index].write.take()),
            4 => self.rules(index).pause(&mut record),
            5 => self.rules(index).request(&mut record),
            _ => self.rules(index).resume(&mut record),
        }
        if record != self.record() {
            self.save(Write { record, by, effect: Effect::Other });
        }
    }

    /// Half of a visit: the read with its decision, or the write with its effect.
    fn act(&mut self, index: usize) {
        if self.replicas[index].stalled_until > self.now {
            return;
        }
        if let Some(write) = self.replicas[index].write.take() {
            let effect = write.effect;
            let is_answered = self.below(10) > 0 || !self.is_stormy;
            if self.save(write) && is_answered {
                self.take_effect(index, effect);
            }
            return;
        }
        let (rules, mut record) = (self.rules(index), self.record());
        let Replica { run, ending, .. } = &self.replicas[index];
        let effect = match (run, ending) {
            (None, _) => Effect::Step(rules.step(&mut record, Takes::All)),
            (Some(_), Some(ending)) => {
                rules.finish(&mut record, ending);
                Effect::Finish
            }
            (Some(_), None) => {
                if !rules.renew(&mut record) {
                    self.seen.insert("a run has lost its lease");
                }
                Effect::Other
            }
        };
        if record == self.record() {
            self.take_effect(index, effect);
        } else {
            let by = self.replicas[index].process.id;
            self.replicas[index].write = Some(Write { record, by, effect });
        }
    }

    fn take_effect(&mut self, index: usize, effect: Effect) {
        let replica = &mut self.replicas[index];
        match effect {
            Effect::Step(Step::Start { attempt, .. }) => {
                let key = (attempt.scheduled_for, attempt.number);
                assert!(attempt.is_by_hand || self.started.insert(key), "{key:?} starts twice");
                replica.run = Some(attempt);
            }
            Effect::Finish => (replica.run, replica.ending) = (None, None),
            Effect::Step(_) | Effect::Other => {}
        }
    }

    fn end_run(&mut self, index: usize, outcome: JobOutcome) {
        let now = self.rules(index).now;
        let ran = Ran { started: now, ended: now, duration: None, outcome, error: None };
        let replica = &mut self.replicas[index];
        if replica.run.is_some() {
            replica.ending.get_or_insert(Ending::Ran(ran));
        }
    }

    /// Holds every write that the store takes against the one before it.
    fn save(&mut self, Write { mut record, by, effect }: Write) -> bool {
        let old = self.record();
        record.revision += 1;
        if !self.store.save("job", &record.to_row()).unwrap() {
            self.seen.insert("a write has lost a race");
            return false;
        }
        assert_eq!(self.record(), record, "a row must hold the whole record");
        assert!(record.settled_until >= old.settled_until);

        if let Some(claim) = old.claim.filter(|_| old.claim != record.claim) {
            let key = (claim.attempt.scheduled_for, claim.attempt.number);
            if claim.process != by {
                assert!(claim.lease_until <= self.now, "{key:?} is taken over within its lease");
                assert_eq!((record.claim, record.last_outcome), (None, Some(JobOutcome::Lost)));
                self.seen.insert("a lease has run out");
            } else if matches!(effect, Effect::Step(Step::Start { .. })) {
                self.seen.insert("a claim's answer was lost");
            } else if record.failures_in_a_row == 0 && matches!(effect, Effect::Finish) {
                self.succeeded.extend(Some(key.0).filter(|_| !claim.attempt.is_by_hand));
            }
        }
        if matches!(effect, Effect::Finish) {
            assert_eq!(old.claim.map(|it| it.process), Some(by), "a result without a claim");
        }
        if let (None, Some(claim)) = (old.claim, record.claim.filter(|it| !it.attempt.is_by_hand)) {
            let key = (claim.attempt.scheduled_for, claim.attempt.number);
            assert_eq!(self.claims.insert(key, by), None, "{key:?} is claimed twice");
            assert!(!old.is_paused, "{key:?} is claimed in a pause");
            assert!(!self.succeeded.contains(&key.0), "{key:?} follows a success");
            assert!(key.1 == 1 || self.claims.contains_key(&(key.0, key.1 - 1)));
            assert!(key.1 <= 1 + RETRIES && key.0 > old.registered_at);
            assert_eq!(self.claims.last_key_value().unwrap().0, &key, "claims must go forward");
            self.seen.insert(if key.1 > 1 { "a retry" } else { "a run" });
        }
        true
    }

    fn storm(&mut self) {
        for _ in 0..2000 {
            let index = self.below(self.replicas.len() as u32) as usize;
            match self.below(100) {
                0..4 => self.trouble(index),
                4..6 => _ = self.stragglers.pop().map(|write| self.save(write)),
                6..9 => self.end_run(index, JobOutcome::Failed),
                9..12 => self.end_run(index, JobOutcome::Succeeded),
                12..30 => {
                    let step = self.below(10) * SECOND;
                    self.now += step;
                }
                _ => self.act(index),
            }
        }
    }

    /// With nothing going wrong, lets each replica act a few times in every five seconds.
    fn calm(&mut self, periods: u32) {
        self.is_stormy = false;
        for _ in 0..periods * 12 {
            self.now += PERIOD / 12;
            for index in (0..self.replicas.len()).cycle().take(6 * self.replicas.len()) {
                self.end_run(index, JobOutcome::Succeeded);
                self.act(index);
            }
        }
    }
}

#[test]
fn each_time_is_claimed_once_whatever_befalls_the_processes() {
    let mut seen = BTreeSet::new();
    for seed in 0..60 {
        println!("seed {seed}");
        let mut world = World::new(seed);
        world.storm();

        // Once the trouble is over, and the clock furthest ahead is caught up with, no time is lost.
        world.replicas.iter_mut().for_each(|replica| replica.skew = 0);
        let mut record = world.record();
        world.rules(0).resume(&mut record);
        world.save(Write { record, by: 0, effect: Effect::Other });
        world.calm(8);
        let from = world.now;
        // A jitter takes up to a period, and a look that comes late takes a little of it again.
        world.calm(5);
        assert_eq!(world.succeeded.range(from + SECOND..from + SECOND + 3 * PERIOD).count(), 3);
        seen.append(&mut world.seen);
    }
    assert_eq!(seen.len(), 6, "the simulation has only reached {seen:?}");
}
