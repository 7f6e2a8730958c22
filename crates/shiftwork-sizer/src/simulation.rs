//! A pool, its machine and its load as a seeded discrete-event simulation. Times are in seconds.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::time::Duration;

use shiftwork_sync::Tick;

use crate::{Reason, Sample, Sizer};

const REFUSAL_TIME: f64 = 0.004;

/// A task computes, then holds the one lock, then sleeps or calls the service.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Load {
    pub(crate) compute: f64,
    pub(crate) lock: f64,
    pub(crate) sleep: f64,
    /// With more callers than this, a sleep takes (callers / this)^1.5 times as long.
    pub(crate) service_limit: f64,
    /// The service takes this many callers at once, and fails any more after `REFUSAL_TIME`.
    pub(crate) places: usize,
    /// The share of tasks that fail however few run.
    pub(crate) flakiness: f64,
    pub(crate) spread: Spread,
    /// How many tasks in a row one simulated task stands for, so that tiny ones are affordable.
    pub(crate) batch: u64,
    /// Before all else, tasks wait until this many of them do.
    pub(crate) barrier: usize,
}

/// How the sizes of tasks vary around their mean of 1.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Spread {
    /// Evenly, by this much either way.
    Within(f64),
    Exponential,
    /// One in this many takes this many times as long as the others.
    FewSlow(f64),
}

impl Load {
    pub(crate) fn task_length(self) -> f64 {
        (self.compute + self.lock + self.sleep) / self.batch as f64
    }

    /// The most simulated tasks that `threads` could end in a second. Noise only lowers it.
    pub(crate) fn ideal_rate(self, threads: usize, cpus: f64) -> f64 {
        let threads = threads.min(self.places) as f64;
        let alone = self.compute + self.lock + self.sleep * self.overload(threads);
        (threads / alone).min(cpus / self.compute).min(1.0 / self.lock) * (1.0 - self.flakiness)
    }

    fn overload(self, callers: f64) -> f64 {
        (callers / self.service_limit).max(1.0).powf(1.5)
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Arrivals {
    /// Whenever fewer tasks than this are queued or running, as from a map with that window.
    Window(usize),
    /// From a submitter that waits for room in a queue of capacity 0.
    HandOff,
    /// This many a second, evenly or at random.
    Paced { rate: f64, is_random: bool },
    /// This many at once, every so many seconds.
    Bursts(usize, f64),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Machine {
    pub(crate) cpus: usize,
    /// How many CPUs' time the process really gets.
    pub(crate) quota: f64,
    /// How many CPUs the process's other threads keep busy.
    pub(crate) other_work: f64,
    /// How many threads of other processes compete for the CPUs.
    pub(crate) rivals: f64,
    pub(crate) tells_who_computes: bool,
    pub(crate) tells_cpu_time: bool,
    /// Further starts fail.
    pub(crate) most_threads: usize,
}

/// What happened during one call of [`Pool::run`].
#[derive(Clone, Debug, Default)]
pub(crate) struct Report {
    /// The sizes of the tasks that succeeded, for each second.
    pub(crate) rate: f64,
    pub(crate) ended: usize,
    pub(crate) failed: usize,
    pub(crate) mean_busy: f64,
    pub(crate) mean_queued: f64,
    pub(crate) highest_limit: usize,
    pub(crate) changes: Vec<(f64, usize, Reason)>,
}

#[derive(Clone, Copy)]
struct Task {
    load: Load,
    size: f64,
    is_refused: bool,
}

/// Tasks by when they finish a stage, in nanoseconds.
#[derive(Default)]
struct Agenda(BinaryHeap<Reverse<(u64, usize)>>);

impl Agenda {
    fn add(&mut self, at: f64, task: usize) {
        self.0.push(Reverse(((at * 1e9) as u64, task)));
    }

    fn next(&self) -> f64 {
        self.0.peek().map_or(f64::INFINITY, |first| first.0.0 as f64 / 1e9)
    }

    fn take(&mut self) -> usize {
        self.0.pop().unwrap().0.1
    }
}

pub(crate) struct Pool {
    pub(crate) load: Load,
    pub(crate) arrivals: Arrivals,
    pub(crate) machine: Machine,
    pub(crate) core: usize,
    pub(crate) max: usize,
    pub(crate) limit: usize,
    pub(crate) busy: usize,
    sizer: Sizer,
    random: u64,
    now: f64,
    threads: usize,
    queued: usize,
    ended: u64,
    succeeded: u64,
    /// How many of the sleeping tasks the service is refusing.
    refused: usize,
    cpu_time: f64,
    tasks: Vec<Task>,
    free_slots: Vec<usize>,
    at_barrier: Vec<usize>,
    /// These share the CPUs evenly, so their agenda counts in `cpu_share`.
    computing: Agenda,
    /// The CPU time that a task would have had if it had been computing all along.
    cpu_share: f64,
    /// The first one holds the lock, until `next_unlock`.
    locking: VecDeque<usize>,
    sleeping: Agenda,
    /// Of the CPUs, as the host's other guests come and go.
    speed: f64,
    next_unlock: f64,
    next_arrival: f64,
    next_speed: f64,
    /// Infinite while the pool is idle.
    next_sample: f64,
    report: Report,
}

impl Pool {
    pub(crate) fn new(load: Load, arrivals: Arrivals, machine: Machine, seed: u64) -> Self {
        Self {
            load,
            arrivals,
            machine,
            core: 1,
            max: 256,
            limit: 1,
            busy: 0,
            sizer: Sizer::new(1),
            random: seed,
            now: 0.0,
            threads: 0,
            queued: 0,
            ended: 0,
            succeeded: 0,
            refused: 0,
            cpu_time: 0.0,
            tasks: Vec::new(),
            free_slots: Vec::new(),
            at_barrier: Vec::new(),
            computing: Agenda::default(),
            cpu_share: 0.0,
            locking: VecDeque::new(),
            sleeping: Agenda::default(),
            speed: 1.0,
            next_unlock: f64::INFINITY,
            next_arrival: 0.0,
            next_speed: 0.0,
            next_sample: f64::INFINITY,
            report: Report::default(),
        }
    }

    pub(crate) fn run(&mut self, seconds: f64) -> Report {
        let end = self.now + seconds;
        self.next_arrival = self.next_arrival.max(self.now);
        self.report.highest_limit = self.limit;
        while self.now < end {
            self.start_tasks();
            if self.busy > 0 && self.next_sample == f64::INFINITY {
                self.sample(true);
            }
            self.step(end);
        }
        let mut report = std::mem::take(&mut self.report);
        for sum in [&mut report.rate, &mut report.mean_busy, &mut report.mean_queued] {
            *sum /= seconds;
        }
        report
    }

    /// Goes to the next event, or to `end`.
    fn step(&mut self, end: f64) {
        let computing = self.computing.0.len() as f64;
        let Machine { quota, other_work, rivals, .. } = self.machine;
        let share = (quota / (computing + other_work + rivals)).min(1.0);
        let work_left = (self.computing.next() - self.cpu_share).max(0.0);
        let computed = self.now + work_left / (share * self.speed);
        let woken = self.sleeping.next();
        let is_timed = matches!(self.arrivals, Arrivals::Paced { .. } | Arrivals::Bursts(..));
        let arrival = if is_timed { self.next_arrival } else { f64::INFINITY };
        let next = computed.min(woken).min(self.next_unlock).min(arrival);
        let next = next.min(self.next_speed).min(self.next_sample).min(end);

        let passed = next - self.now;
        self.now = next;
        self.cpu_share += passed * share * self.speed;
        self.cpu_time += passed * share * (computing + other_work);
        self.report.mean_busy += passed * self.busy as f64;
        self.report.mean_queued += passed * self.queued as f64;

        if next == computed {
            let task = self.computing.take();
            self.lock(task);
        } else if next == self.next_unlock {
            let task = self.locking.pop_front().unwrap();
            self.pass_lock();
            self.sleep(task);
        } else if next == woken {
            let task = self.sleeping.take();
            self.end(task);
        } else if next == arrival {
            self.arrive();
        } else if next == self.next_speed {
            self.speed = self.around_one(0.08);
            self.next_speed += 0.1 * self.exponential();
        } else if next == self.next_sample {
            self.sample(false);
        }
    }

    fn arrive(&mut self) {
        let (count, pause) = match self.arrivals {
            Arrivals::Paced { rate, is_random: true } => (1, self.exponential() / rate),
            Arrivals::Paced { rate, is_random: false } => (1, 1.0 / rate),
            Arrivals::Bursts(count, pause) => (count, pause),
            Arrivals::Window(_) | Arrivals::HandOff => unreachable!(),
        };
        self.queued += count;
        self.next_arrival += pause;
    }

    fn start_tasks(&mut self) {
        let room = self.limit.min(self.machine.most_threads).saturating_sub(self.busy);
        match self.arrivals {
            Arrivals::Window(window) => self.queued = window.saturating_sub(self.busy),
            Arrivals::HandOff => self.queued = room,
            _ => {}
        }
        for _ in 0..room.min(self.queued) {
            (self.queued, self.busy) = (self.queued - 1, self.busy + 1);
            let task = Task { load: self.load, size: self.size(), is_refused: false };
            let slot = self.free_slots.pop().unwrap_or(self.tasks.len());
            if slot == self.tasks.len() {
                self.tasks.push(task);
            }
            self.tasks[slot] = task;
            self.at_barrier.push(slot);
            if self.at_barrier.len() >= self.load.barrier {
                while let Some(task) = self.at_barrier.pop() {
                    self.compute(task);
                }
            }
        }
        self.threads = self.threads.min(self.limit).max(self.busy);
    }

    fn compute(&mut self, task: usize) {
        let Task { load, size, .. } = self.tasks[task];
        if load.compute == 0.0 {
            return self.lock(task);
        }
        self.computing.add(self.cpu_share + load.compute * size, task);
    }

    fn lock(&mut self, task: usize) {
        if self.tasks[task].load.lock == 0.0 {
            return self.sleep(task);
        }
        self.locking.push_back(task);
        if self.locking.len() == 1 {
            self.pass_lock();
        }
    }

    fn pass_lock(&mut self) {
        let holder = self.locking.front().map(|&task| self.tasks[task]);
        self.next_unlock = self.now + holder.map_or(f64::INFINITY, |it| it.load.lock * it.size);
    }

    fn sleep(&mut self, task: usize) {
        let Task { load, size, .. } = self.tasks[task];
        if load.sleep == 0.0 {
            return self.end(task);
        }
        if self.sleeping.0.len() - self.refused >= load.places {
            self.tasks[task].is_refused = true;
            self.refused += 1;
            return self.sleeping.add(self.now + REFUSAL_TIME, task);
        }
        let overload = load.overload(self.sleeping.0.len() as f64 + 1.0);
        self.sleeping.add(self.now + load.sleep * size * overload, task);
    }

    fn end(&mut self, task: usize) {
        let Task { load, size, is_refused } = self.tasks[task];
        self.free_slots.push(task);
        self.busy -= 1;
        self.ended += load.batch;
        self.report.ended += 1;
        self.refused -= usize::from(is_refused);
        if is_refused || load.flakiness > 0.0 && self.uniform() < load.flakiness {
            self.report.failed += 1;
        } else {
            self.succeeded += load.batch;
            self.report.rate += size;
        }
    }

    fn sample(&mut self, resumed: bool) {
        // Some systems count CPU time in hundredths of a second.
        let cpu_time = Duration::from_millis((self.cpu_time * 100.0) as u64 * 10);
        let tells_who_computes = self.machine.tells_who_computes && self.sizer.suspects_stall();
        let decision = self.sizer.decide(Sample {
            now: Tick((self.now * 1e9) as u64),
            resumed,
            ended: self.ended,
            succeeded: self.succeeded,
            queued: self.queued,
            lacked_room: matches!(self.arrivals, Arrivals::HandOff),
            busy: self.busy,
            threads: self.threads,
            core: self.core,
            max: self.max,
            cpu_time: self.machine.tells_cpu_time.then_some(cpu_time),
            computing: tells_who_computes.then_some(self.computing.0.len() as f64),
            cpus: self.machine.cpus,
        });
        assert!((self.core.max(1)..=self.max).contains(&decision.limit), "{decision:?}");
        assert_eq!(decision.reason.is_some(), decision.limit != self.limit, "{decision:?}");
        self.limit = decision.limit;
        // The watch wakes late, and more so when many threads want a CPU.
        let crowd = self.computing.0.len() as f64 / self.machine.quota;
        let lateness = (2e-4 + 1e-4 * crowd) * self.exponential();
        let due = decision.next_sample.0 as f64 / 1e9 + lateness;
        self.next_sample = if self.busy == 0 { f64::INFINITY } else { due };

        self.report.highest_limit = self.report.highest_limit.max(self.limit);
        self.report.changes.extend(decision.reason.map(|why| (self.now, self.limit, why)));
    }

    fn size(&mut self) -> f64 {
        match self.load.spread {
            Spread::Within(spread) => self.around_one(spread),
            Spread::Exponential => self.exponential(),
            Spread::FewSlow(times) => {
                let size = if self.uniform() < 1.0 / times { times } else { 1.0 };
                size * self.around_one(0.2) / (2.0 - 1.0 / times)
            }
        }
    }

    fn around_one(&mut self, spread: f64) -> f64 {
        1.0 + spread * (2.0 * self.uniform() - 1.0)
    }

    fn exponential(&mut self) -> f64 {
        -(1.0 - self.uniform()).ln()
    }

    /// SplitMix64.
    fn uniform(&mut self) -> f64 {
        self.random = self.random.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let bits = (self.random ^ (self.random >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((bits ^ (bits >> 31)) >> 11) as f64 / (1_u64 << 53) as f64
    }
}
