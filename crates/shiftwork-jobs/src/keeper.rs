//! This process's jobs, and the order in which each gets a look at its record.
//!
//! Whatever concerns a job (an alarm, the end of its run, a call) only puts its name in a queue.
//! One chore at a time empties the queues, so a job's steps never race each other, and a thousand
//! jobs that are due together take one thread. Jobs with a run go first, so that no lease runs out
//! behind other jobs' claims. The chore gives up its role under the lock under which it found the
//! queues empty, and whoever fills one then starts the next. Nobody sleeps on them.

mod visit;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use shiftwork_pool::CancelSource;
use shiftwork_timer::TimerGuard;

use crate::error::{JobError, contain};
use crate::lock;
use crate::observe;
use crate::plan::Plan;
use crate::record::Record;
use crate::records::Records;
use crate::run::{Body, Run, Stop};
use crate::services::Services;
use crate::store::MemoryStore;

/// As often as the timer asks, so that a job follows new rules for its zone as soon as a task does.
const BETWEEN_REVIEWS: Duration = Duration::from_secs(4 * 60);

pub(crate) struct Keeper {
    pub(crate) records: Records,
    pub(crate) services: Arc<Services>,
    /// The store, if nobody else can read it.
    own_store: Option<MemoryStore>,
    state: Mutex<State>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Phase {
    #[default]
    Open,
    /// Running and granted runs finish.
    Ending,
    /// The time of a shutdown has run out.
    Stopping,
}

#[derive(Default)]
struct State {
    phase: Phase,
    /// The jobs that have not been removed. They stay after a shutdown, to be listed.
    plans: BTreeMap<Arc<str>, Arc<Plan>>,
    /// The jobs that may still need a look.
    slots: BTreeMap<Arc<str>, Slot>,
    /// Names of jobs with a run, and of those without one.
    queues: [VecDeque<Arc<str>>; 2],
    has_chore: bool,
    /// The jobs that have ended with a run that did not start, or is not recorded.
    given_up: BTreeSet<Arc<str>>,
    /// Repeats [`Keeper::review`] while there is a slot.
    reviews: Option<TimerGuard>,
    /// The bodies of jobs that have ended. They go last, so that no destructor delays a renewal.
    spent: Vec<Body>,
}

struct Slot {
    plan: Arc<Plan>,
    /// `None` once the job is removed.
    body: Option<Body>,
    run: Option<Arc<Run>>,
    /// How many calls of `run_now` in this process ask for a run that may not have been claimed.
    grants: u64,
    /// The record's revision after the last of those.
    granted_in: i64,
    is_queued: [bool; 2],
    alarms: [Option<TimerGuard>; 2],
    /// Since when the store has failed this job, and how often.
    trouble: Option<(Instant, u32)>,
    has_reported_fault: bool,
    has_reported_lead: bool,
    /// The record, and the revision of the schedule, that the alarms go by.
    record: Option<Record>,
    schedule_revision: u64,
    /// Is set once an ending job waits for nothing but an async body, if even for that.
    left_to_runtime: CancelSource,
}

impl Slot {
    /// A request can be claimed before its call has counted it.
    fn owes_granted_run(&self) -> bool {
        let is_claimed = |it: &Record| it.revision > self.granted_in && it.requested_at.is_none();
        self.grants > 0 && !self.record.as_ref().is_some_and(is_claimed)
    }
}

impl State {
    fn enqueue(&mut self, name: &str) {
        let Some(slot) = self.slots.get_mut(name) else { return };
        let queue = usize::from(slot.run.is_none());
        if !mem::replace(&mut slot.is_queued[queue], true) {
            self.queues[queue].push_back(Arc::clone(&slot.plan.name));
        }
    }

    fn dequeue(&mut self) -> Option<Arc<str>> {
        let queue = usize::from(self.queues[0].is_empty());
        let name = self.queues[queue].pop_front()?;
        if let Some(slot) = self.slots.get_mut(&name) {
            slot.is_queued[queue] = false;
        }
        Some(name)
    }

    fn admits(&self, name: &str, replaces: bool) -> Result<(), JobError> {
        if self.phase != Phase::Open {
            return Err(JobError::ShutDown);
        }
        let is_taken = !replaces && self.plans.contains_key(name);
        if is_taken { Err(JobError::Duplicate(name.to_owned())) } else { Ok(()) }
    }
}

impl Keeper {
    pub(crate) fn new(records: Records, own_store: Option<MemoryStore>) -> Arc<Self> {
        let services = Arc::clone(&records.services);
        Arc::new(Self { records, services, own_store, state: Mutex::default() })
    }

    pub(crate) fn plan(&self, name: &str) -> Result<Arc<Plan>, JobError> {
        lock(&self.state).plans.get(name).cloned().ok_or_else(|| JobError::Unknown(name.to_owned()))
    }

    pub(crate) fn plans(&self) -> Vec<Arc<Plan>> {
        Vec::from_iter(lock(&self.state).plans.values().cloned())
    }

    pub(crate) fn is_shut_down(&self) -> bool {
        self.services.runs().is_shutdown() || lock(&self.state).phase != Phase::Open
    }

    pub(crate) fn admits(&self, name: &str, replaces: bool) -> Result<(), JobError> {
        if self.is_shut_down() {
            return Err(JobError::ShutDown);
        }
        lock(&self.state).admits(name, replaces)
    }

    /// A job that takes the place of another takes over its slot, so that their runs never overlap.
    pub(crate) fn add(
        self: &Arc<Self>,
        plan: Arc<Plan>,
        body: Body,
        replaces: bool,
    ) -> Result<(), JobError> {
        let schedule_revision = contain(|| plan.schedule.revision()).unwrap_or_default();
        let mut state = lock(&self.state);
        state.admits(&plan.name, replaces)?;
        let old_plan = state.plans.insert(Arc::clone(&plan.name), Arc::clone(&plan));
        let slot = state.slots.entry(Arc::clone(&plan.name)).or_insert_with(|| Slot {
            plan: Arc::clone(&plan),
            body: None,
            run: None,
            grants: 0,
            granted_in: 0,
            is_queued: [false; 2],
            alarms: [None, None],
            trouble: None,
            has_reported_fault: false,
            has_reported_lead: false,
            record: None,
            schedule_revision,
            left_to_runtime: CancelSource::new(),
        });
        slot.has_reported_fault = false;
        let old =
            (old_plan, mem::replace(&mut slot.plan, Arc::clone(&plan)), slot.body.replace(body));
        self.look_at(state, &plan.name);
        drop(old);
        Ok(())
    }

    pub(crate) fn remove(self: &Arc<Self>, name: &str) -> Result<(), JobError> {
        let mut state = lock(&self.state);
        let plan = state.plans.remove(name).ok_or_else(|| JobError::Unknown(name.to_owned()))?;
        let body = state.slots.get_mut(name).and_then(|slot| slot.body.take());
        self.look_at(state, name);
        drop((plan, body));
        Ok(())
    }

    /// Notes that the job's record asks for a run, which a shutdown is to wait for.
    pub(crate) fn grant(self: &Arc<Self>, name: &str, revision: i64) -> Result<(), JobError> {
        let mut state = lock(&self.state);
        let is_open = state.phase == Phase::Open;
        let gone = || if is_open { JobError::Unknown(name.to_owned()) } else { JobError::ShutDown };
        let slot = state.slots.get_mut(name).ok_or_else(gone)?;
        slot.grants += 1;
        slot.granted_in = slot.granted_in.max(revision);
        self.look_at(state, name);
        Ok(())
    }

    /// A call has seen this revision of the job's record, which the alarms may not go by yet.
    pub(crate) fn notice(self: &Arc<Self>, name: &str, revision: i64) {
        let state = lock(&self.state);
        let known = state.slots.get(name).and_then(|slot| slot.record.as_ref());
        if known.is_none_or(|record| record.revision != revision) {
            self.look_at(state, name);
        }
    }

    pub(crate) fn shut_down(self: &Arc<Self>) {
        self.enter(Phase::Ending);
    }

    pub(crate) fn unfinished(&self) -> Vec<String> {
        let state = lock(&self.state);
        let busy =
            state.slots.iter().filter(|(_, slot)| slot.run.is_some() || slot.owes_granted_run());
        let names = BTreeSet::from_iter(busy.map(|(name, _)| name).chain(&state.given_up));
        Vec::from_iter(names.iter().map(|name| name.to_string()))
    }

    /// Asks the runs to stop, and starts no more.
    pub(crate) fn stop(self: &Arc<Self>) {
        self.enter(Phase::Stopping);
        let runs = Vec::from_iter(lock(&self.state).slots.values().filter_map(|it| it.run.clone()));
        runs.iter().for_each(|run| run.stop(Stop::Shutdown));
    }

    pub(crate) fn is_stopping(&self) -> bool {
        lock(&self.state).phase == Phase::Stopping
    }

    /// After a shutdown, waits for all but async bodies, and says whether none of those is left.
    #[cfg(feature = "tokio")]
    pub(crate) fn await_all_but_async_bodies(&self) -> bool {
        let token = |slot: &Slot| slot.left_to_runtime.token();
        let tokens = Vec::from_iter(lock(&self.state).slots.values().map(token));
        for token in tokens {
            _ = token.sleep(Duration::MAX);
        }
        lock(&self.state).slots.is_empty()
    }

    fn enter(self: &Arc<Self>, phase: Phase) {
        let mut state = lock(&self.state);
        if state.phase < phase {
            state.phase = phase;
            Vec::from_iter(state.slots.keys().cloned()).iter().for_each(|name| state.enqueue(name));
            self.ensure_chore(state);
        }
    }

    /// Notices what no alarm tells of: new rules for a schedule, a clock that is far behind a
    /// record, and a recorder that came late or has dropped a series. Only the first two cost a query.
    fn review(self: &Arc<Self>) {
        for plan in self.plans() {
            let revision = contain(|| plan.schedule.revision()).unwrap_or_default();
            let now = self.services.wall_time();
            let mut state = lock(&self.state);
            let Some(slot) = state.slots.get_mut(&plan.name) else { continue };
            let Some(record) = slot.record.clone() else { continue };
            if mem::replace(&mut slot.schedule_revision, revision) != revision
                || record.lead_over(now).is_some()
            {
                self.look_at(state, &plan.name);
            } else {
                drop(state);
                observe::record_seen(&plan.name, &record, &record);
            }
        }
    }

    /// What an alarm, or the end of a run, calls.
    fn waker(self: &Arc<Self>, name: &Arc<str>) -> impl FnOnce() + Send + Sync + use<> {
        let (this, name) = (Arc::clone(self), Arc::clone(name));
        move || this.look_at(lock(&this.state), &name)
    }

    fn look_at(self: &Arc<Self>, mut state: MutexGuard<'_, State>, name: &str) {
        if state.slots.contains_key(name) {
            state.enqueue(name);
            self.ensure_chore(state);
        }
    }

    fn ensure_chore(self: &Arc<Self>, mut state: MutexGuard<'_, State>) {
        if !mem::replace(&mut state.has_chore, true) {
            drop(state);
            let this = Arc::clone(self);
            self.services.chore(move || this.empty_queues());
        }
    }

    fn empty_queues(self: &Arc<Self>) {
        // Alarms inherit this span. Without it they would keep that of the first caller open for good.
        #[cfg(feature = "tracing")]
        let _span = contain(|| {
            tracing::error_span!(target: "shiftwork::jobs", parent: None, "jobs").entered()
        });
        let mut state = lock(&self.state);
        while let Some(name) = state.dequeue() {
            drop(state);
            // The destructor of a removed job's schedule may panic.
            _ = contain(|| self.visit(&name));
            state = lock(&self.state);
        }
        state.has_chore = false;
        state.queues = Default::default();
        if state.slots.is_empty() {
            let (reviews, has_ended) = (state.reviews.take(), state.phase != Phase::Open);
            let spent = mem::take(&mut state.spent);
            drop(state);
            drop(reviews);
            for body in spent {
                _ = contain(|| drop(body));
            }
            if has_ended {
                self.services.close();
            }
        } else if state.reviews.is_none() {
            let (this, period) = (Arc::clone(self), BETWEEN_REVIEWS);
            let review = move || this.review();
            let reviews = self.services.chores.schedule_with_fixed_delay(period, period, review);
            state.reviews = reviews.ok().map(|reviews| reviews.cancel_on_drop());
        }
    }
}
