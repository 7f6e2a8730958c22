//! Reads the lines of a pool scenario as steps and predictions for the rig.

use anyhow::{Result, bail, ensure};
use shiftwork::{DropReason, Growth, RejectReason};
use shiftwork_tests::{Policy, Progress};

use super::syntax::{Scenario, Words, known_id, number, numbers, one_of};
use crate::pool::{Fate, PATIENCE, Phase, Reply, Rig, Settings, State, Step, Task};

const KEEP_ALIVE: u32 = 60;
const BOOLS: &[(&str, bool)] = &[("true", true), ("false", false)];

pub(super) fn replay(scenario: &Scenario, header: Words<'_>, progress: &Progress) -> Result<()> {
    let settings = settings(header)?;
    let rig = Rig::new(settings, PATIENCE)?;
    let state = State { threads: 0, phase: Phase::Running, fates: Vec::new() };
    let mut reader = Reader { settings, state, queue: Vec::new() };
    for line in &scenario.body {
        let (step, reply) = reader.read(scenario.begin(line, progress))?;
        rig.check(step, &reply, &reader.state)?;
    }

    // Only emptying the queue shows the order of what is left in it.
    let reply = reader.hand_back(reader.queue.clone())?;
    let state = &mut reader.state;
    state.threads = state.fates.iter().filter(|&&fate| fate == Fate::Running).count();
    state.phase = if state.threads == 0 { Phase::Terminated } else { Phase::ShutDown };
    rig.check(Step::ShutdownNow, &reply, state)
}

fn settings(mut words: Words<'_>) -> Result<Settings> {
    let growths = [("queue-first", Growth::QueueFirst), ("threads-first", Growth::ThreadsFirst)];
    let policies = [
        ("abort", Policy::Abort),
        ("caller-runs", Policy::CallerRuns),
        ("discard", Policy::Discard),
        ("discard-oldest", Policy::DiscardOldest),
    ];
    let settings = Settings {
        core: number(words.field("core")?)?,
        max: number(words.field("max")?)?,
        capacity: match words.field("queue")? {
            "unbounded" => None,
            capacity => Some(number(capacity)?),
        },
        growth: one_of(words.field("growth")?, &growths)?,
        policy: one_of(words.field("reject")?, &policies)?,
        core_timeout: one_of(words.field("core_timeout")?, BOOLS)?,
        keep_alive: KEEP_ALIVE,
        custom_queue: false,
        priorities: false,
        start_within: None,
    };
    words.end().map(|()| settings)
}

/// What the lines so far say about the pool.
struct Reader {
    settings: Settings,
    state: State,
    queue: Vec<usize>,
}

impl Reader {
    fn read(&mut self, mut words: Words<'_>) -> Result<(Step, Reply)> {
        let step = self.step(&mut words)?;
        words.expect("=>")?;
        let reply = self.outcome(step, words.word()?)?;
        words.expect("|")?;
        self.read_state(&mut words)?;
        words.end().map(|()| (step, reply))
    }

    fn step(&mut self, words: &mut Words<'_>) -> Result<Step> {
        let Settings { core, max, .. } = self.settings;
        Ok(match words.word()? {
            "execute" => {
                words.new_id(self.state.fates.len())?;
                self.state.fates.push(Fate::Queued);
                Step::Submit(Task::default())
            }
            "finish" => {
                let id = number(words.word()?)?;
                ensure!(*self.fate(id)? == Fate::Running, "task {id} is not running");
                *self.fate(id)? = Fate::Completed;
                Step::Finish { id, panics: false }
            }
            "expire" => Step::Advance(KEEP_ALIVE + 1),
            "prestart" => Step::Prestart,
            "set_core" => Step::Resize { core: number(words.word()?)?, max },
            "set_max" => Step::Resize { core, max: number(words.word()?)? },
            "core_timeout" => Step::CoreTimeout(words.one_of(BOOLS)?),
            "shutdown" => Step::Shutdown,
            "shutdown_now" => Step::ShutdownNow,
            word => bail!("`{word}` is not a step"),
        })
    }

    fn outcome(&mut self, step: Step, word: &str) -> Result<Reply> {
        let newest = self.state.fates.len().saturating_sub(1);
        let is_open = self.state.phase == Phase::Running;
        match (step, word, word.split_once(':')) {
            (Step::Submit(_), "accepted", _) => {}
            // On purpose, no policy hides a refusal after shutdown.
            (Step::Submit(_), "rejected" | "discarded", _) if word == "rejected" || !is_open => {
                *self.fate(newest)? = Fate::Refused;
                let reason = if is_open { RejectReason::Full } else { RejectReason::ShutDown };
                return Ok(Reply::Refused(reason));
            }
            (Step::Submit(_), "caller-ran", _) => *self.fate(newest)? = Fate::RanOnCaller,
            (Step::Submit(_), "discarded", _) => {
                *self.fate(newest)? = Fate::Dropped(DropReason::Discarded);
            }
            (Step::Submit(_), _, Some(("evicted", id))) => {
                *self.fate(number(id)?)? = Fate::Dropped(DropReason::Evicted);
            }
            (Step::Prestart, _, Some(("started", count))) => {
                return Ok(Reply::Started(number(count)?));
            }
            (Step::ShutdownNow, _, Some(("returned", ids))) => {
                return self.hand_back(numbers(ids)?);
            }
            (Step::Resize { .. }, "invalid", _) => return Ok(Reply::Invalid),
            (Step::Resize { core, max }, "ok", _) => {
                (self.settings.core, self.settings.max) = (core, max);
            }
            (
                Step::Finish { .. } | Step::Advance(_) | Step::CoreTimeout(_) | Step::Shutdown,
                "ok",
                _,
            ) => {}
            _ => bail!("`{word}` is not an outcome of this step"),
        }
        Ok(Reply::Ok)
    }

    fn read_state(&mut self, words: &mut Words<'_>) -> Result<()> {
        let phases = [
            ("running", Phase::Running),
            ("shutdown", Phase::ShutDown),
            ("terminated", Phase::Terminated),
        ];
        self.state.threads = number(words.field("threads")?)?;
        let running = numbers(words.field("running")?)?;
        self.queue = numbers(words.field("queued")?)?;
        self.state.phase = one_of(words.field("state")?, &phases)?;

        let fates = &mut self.state.fates;
        let is_live = |&id: &usize| matches!(fates[id], Fate::Queued | Fate::Running);
        let live = Vec::from_iter((0..fates.len()).filter(is_live));
        let mut listed = [&running[..], &self.queue[..]].concat();
        listed.sort_unstable();
        ensure!(listed == live, "`running` and `queued` must list each of {live:?} once");
        ensure!(self.queue.is_sorted(), "`queued` must be in the order of submission");
        running.iter().for_each(|&id| fates[id] = Fate::Running);
        self.queue.iter().for_each(|&id| fates[id] = Fate::Queued);
        Ok(())
    }

    fn hand_back(&mut self, ids: Vec<usize>) -> Result<Reply> {
        for &id in &ids {
            *self.fate(id)? = Fate::Returned;
        }
        Ok(Reply::Returned(ids))
    }

    fn fate(&mut self, id: usize) -> Result<&mut Fate> {
        let id = known_id(id, self.state.fates.len())?;
        Ok(&mut self.state.fates[id])
    }
}
