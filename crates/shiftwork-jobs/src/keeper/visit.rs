//! One look at one job: a single change of its record, and what follows from that.

use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use shiftwork_timer::{Rejected, TimerGuard, TimerHandle};

use super::{Keeper, Phase, Slot, State};
use crate::error::StoreError;
use crate::lock;
use crate::observe::{self, JobFailure};
use crate::plan::Plan;
use crate::record::{Attempt, JobOutcome, Record};
use crate::rules::{Ending, Ran, Rules, Step, Takes};
use crate::run::{Launch, Run, Stop};

const FIRST_BACK_OFF: Duration = Duration::from_millis(100);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(5);

/// How long a shutdown goes on trying a store that fails.
const PATIENCE_AT_THE_END: Duration = Duration::from_secs(5);

const BETWEEN_LOOKS_AT_THE_END: Duration = Duration::from_millis(250);

/// How long the default store keeps a removed job's record, in case the job comes back.
const MEMORY_OF_THE_REMOVED: Duration = Duration::from_secs(3600);

/// When a job needs its next look.
enum Next {
    Now,
    /// Its run sees to that.
    WithRun,
    At {
        wall_time: Option<SystemTime>,
        delay: Option<Duration>,
    },
}

impl Keeper {
    pub(super) fn visit(self: &Arc<Self>, name: &Arc<str>) {
        let has_executor = !self.services.runs().is_shutdown();
        let mut state = lock(&self.state);
        let phase = state.phase;
        let Some(slot) = state.slots.get_mut(name) else { return };
        let (plan, run, grants) = (Arc::clone(&slot.plan), slot.run.clone(), slot.grants);
        let takes = match phase {
            _ if slot.body.is_none() || !has_executor => Takes::Nothing,
            Phase::Open => Takes::All,
            Phase::Ending if grants > 0 => Takes::Requested,
            Phase::Ending | Phase::Stopping => Takes::Nothing,
        };
        drop(state);
        if !has_executor && phase == Phase::Open {
            self.services
                .report(JobFailure::of_job(&plan, "its executor was shut down, so the jobs end"));
            self.shut_down();
        }

        let began = self.services.now();
        let ending = run.as_ref().and_then(|run| run.ending());
        let next = match (&run, &ending) {
            (Some(run), None) => self.renew(run, began),
            (Some(run), Some(ending)) => self.record(&plan, run, ending),
            (None, _) if takes == Takes::Nothing => Ok(self.give_up(name, grants)),
            (None, _) => self.step(&plan, takes, grants, began),
        };
        let may_give_up = run.is_none() || ending.is_some();
        let next = next.unwrap_or_else(|error| self.back_off(&plan, &error, began, may_give_up));
        if let Some(fault) = plan.fault.get()
            && !self.with_slot(name, |slot| mem::replace(&mut slot.has_reported_fault, true))
        {
            self.services.report(JobFailure::of_job(&plan, fault));
        }
        self.plan_next(name, next);
    }

    fn step(
        self: &Arc<Self>,
        plan: &Arc<Plan>,
        takes: Takes,
        grants: u64,
        began: Instant,
    ) -> Result<Next, StoreError> {
        let (step, record) = self.update(plan, |rules, record| rules.step(record, takes))?;
        let is_claimed = record.requested_at.is_none();
        let next = match step {
            Step::Start { attempt, start_by } => {
                self.launch(&plan.name, attempt, start_by, began);
                Next::WithRun
            }
            Step::Expired(attempt) => {
                observe::attempt_recorded(&plan.name, JobOutcome::Lost);
                let error = record.last_error.as_deref().unwrap_or_default();
                self.services.report(JobFailure::of_attempt(plan, attempt, error, Some(&record)));
                Next::Now
            }
            Step::Again => Next::Now,
            // The end waits for a granted run, and that for another process's. Nobody would advance
            // a manual clock meanwhile.
            Step::Wait { .. } if takes == Takes::Requested && !is_claimed => {
                match self.services.manual_clock {
                    Some(_) => self.give_up(&plan.name, grants),
                    None => Next::At { wall_time: None, delay: Some(BETWEEN_LOOKS_AT_THE_END) },
                }
            }
            Step::Wait { until, lease_left } => Next::At { wall_time: until, delay: lease_left },
        };
        if is_claimed {
            // A grant that came during the visit may be for another run.
            self.with_slot(&plan.name, |slot| slot.grants -= grants);
        }
        Ok(next)
    }

    fn launch(
        self: &Arc<Self>,
        name: &Arc<str>,
        attempt: Attempt,
        start_by: SystemTime,
        claimed: Instant,
    ) {
        let mut state = lock(&self.state);
        let is_stopping = state.phase == Phase::Stopping;
        let slot = slot_of(&mut state, name);
        // The job may have been replaced or removed since the visit began.
        let body = slot.body.clone().filter(|_| !is_stopping);
        let run = Arc::clone(slot.run.insert(Run::new(Arc::clone(&slot.plan), attempt)));
        drop(state);

        self.plan_renewal(&run, claimed);
        let services = Arc::clone(&self.services);
        let launch = Launch::new(Arc::clone(&run), services, start_by, self.waker(name));
        match body {
            Some(body) => body(launch),
            None => run.stop(Stop::Shutdown),
        }
    }

    fn renew(self: &Arc<Self>, run: &Arc<Run>, began: Instant) -> Result<Next, StoreError> {
        if self.update(&run.plan, |rules, record| rules.renew(record))?.0 {
            self.plan_renewal(run, began);
        } else {
            run.set_lease_alarm(run.stop_after(&self.services, Duration::ZERO, Stop::Lease));
        }
        Ok(Next::WithRun)
    }

    /// The lease is good from `since`. Unless it is renewed, the run is stopped after five sixths of
    /// it, which is before another process may take over.
    fn plan_renewal(self: &Arc<Self>, run: &Arc<Run>, since: Instant) {
        let lease = self.records.process.lease;
        if lease == Duration::MAX {
            return;
        }
        let left = move |part: Duration, now: Instant| part.saturating_sub(now - since);
        let (services, inner) = (Arc::clone(&self.services), Arc::clone(run));
        let wake = self.waker(&run.plan.name);
        let alarm = self.services.alarms.schedule(Duration::MAX, move || {
            // After a stall the claim may still be ours, so the store gets a moment to say.
            let delay = left(lease / 6 * 5, services.now()).max(lease / 30);
            inner.set_lease_alarm(inner.stop_after(&services, delay, Stop::Lease));
            wake();
        });
        // It must be in its place before it goes off, since it puts another there.
        let Ok(alarm) = alarm else { return };
        run.set_lease_alarm(Some(alarm.cancel_on_drop()));
        alarm.reset(left(lease / 3, self.services.now()));
    }

    fn record(&self, plan: &Plan, run: &Run, ending: &Ending) -> Result<Next, StoreError> {
        let updated = self.update(plan, |rules, record| rules.finish(record, ending));
        let report = |error: &str, record: Option<&Record>| {
            let failure = JobFailure::of_attempt(plan, run.attempt, error, record);
            run.reported.call_once(|| _ = run.enter(|| self.services.report(failure)));
        };
        if let Ending::Ran(Ran { error: Some(error), .. }) = ending {
            report(error, updated.as_ref().ok().map(|(_, record)| record));
        }
        let (had_claim, record) = updated?;
        if let Ending::Ran(ran) = ending {
            // An earlier try may have been taken, although it gave an error.
            if had_claim || record.last_start == Some(ran.started) && record.last_duration.is_some()
            {
                observe::attempt_recorded(&plan.name, ran.outcome);
            } else {
                report("lost its lease, so its success is not recorded", Some(&record));
            }
        }
        let mut state = lock(&self.state);
        slot_of(&mut state, &plan.name).run = None;
        if *ending == Ending::NeverStarted && state.phase != Phase::Open {
            state.given_up.insert(Arc::clone(&plan.name));
        }
        drop(state);
        run.settled.cancel();
        Ok(Next::Now)
    }

    fn back_off(&self, plan: &Plan, error: &StoreError, began: Instant, may_give_up: bool) -> Next {
        let mut state = lock(&self.state);
        let is_ending = state.phase != Phase::Open;
        let slot = slot_of(&mut state, &plan.name);
        let (since, failures) = slot.trouble.unwrap_or((began, 0));
        slot.trouble = Some((since, failures.saturating_add(1)));
        let grants = slot.grants;
        drop(state);
        if failures == 0 {
            self.services.report(JobFailure::of_job(plan, error));
        }

        // Nobody advances a manual clock while they wait for the end.
        let has_tried_enough = self.services.manual_clock.is_some()
            || self.services.now() - since >= PATIENCE_AT_THE_END;
        if is_ending && has_tried_enough && may_give_up {
            self.services
                .report(JobFailure::of_job(plan, format!("it ends without its store: {error}")));
            return self.give_up(&plan.name, grants);
        }
        let longest = LONGEST_BACK_OFF.min(self.records.process.lease / 10);
        let delay = FIRST_BACK_OFF.saturating_mul(2_u32.saturating_pow(failures)).min(longest);
        Next::At { wall_time: None, delay: Some(delay) }
    }

    /// Sets the job's alarms, or lets go of it if it is over.
    fn plan_next(self: &Arc<Self>, name: &Arc<str>, next: Next) {
        let guard = |alarm: Result<TimerHandle, Rejected>| Some(alarm.ok()?.cancel_on_drop());
        let timer = &self.services.alarms;
        let mut alarms: [Option<TimerGuard>; 2] = match next {
            Next::Now | Next::WithRun => [None, None],
            Next::At { wall_time, delay } => [
                wall_time
                    .and_then(|time| guard(timer.schedule_at_wall_time(time, self.waker(name)))),
                delay.and_then(|delay| guard(timer.schedule(delay, self.waker(name)))),
            ],
        };
        let mut state = lock(&self.state);
        if matches!(next, Next::Now) {
            state.enqueue(name);
        }
        let is_ending = state.phase != Phase::Open;
        let slot = slot_of(&mut state, name);
        mem::swap(&mut slot.alarms, &mut alarms);

        let has_work = slot.run.is_some() || slot.is_queued != [false; 2] || slot.grants > 0;
        if !has_work && (is_ending || slot.body.is_none()) {
            let slot = state.slots.remove(name).expect("it was there just now");
            state.spent.extend(slot.body.clone());
            drop(state);
            self.retire(slot);
        } else if is_ending && slot.run.as_ref().is_some_and(|it| it.is_awaiting_runtime()) {
            slot.left_to_runtime.cancel();
        }
    }

    fn retire(self: &Arc<Self>, slot: Slot) {
        slot.left_to_runtime.cancel();
        if let (Some(store), None) = (self.own_store.clone(), &slot.body) {
            let (this, name) = (Arc::clone(self), Arc::clone(&slot.plan.name));
            _ = self.services.alarms.schedule(MEMORY_OF_THE_REMOVED, move || {
                let state = lock(&this.state);
                if !state.slots.contains_key(&name) && !state.plans.contains_key(&name) {
                    store.forget(&name);
                }
            });
        }
    }

    /// Leaves whatever the job still owes to other processes, or to the next start.
    fn give_up(&self, name: &Arc<str>, grants: u64) -> Next {
        let mut state = lock(&self.state);
        let slot = slot_of(&mut state, name);
        let run = slot.run.take();
        let is_owed = grants > 0 && slot.owes_granted_run() && slot.body.is_some();
        slot.grants -= grants;
        if run.is_some() || is_owed {
            state.given_up.insert(Arc::clone(name));
        }
        drop(state);
        if let Some(run) = run {
            run.settled.cancel();
        }
        Next::At { wall_time: None, delay: None }
    }

    fn update<T>(
        &self,
        plan: &Plan,
        change: impl FnMut(Rules<'_>, &mut Record) -> T,
    ) -> Result<(T, Record), StoreError> {
        let (result, record) = self.records.update(plan, change)?;
        let lead = record.lead_over(self.services.wall_time());
        let has_reported_lead = self.with_slot(&plan.name, |slot| {
            (slot.record, slot.trouble) = (Some(record.clone()), None);
            mem::replace(&mut slot.has_reported_lead, lead.is_some())
        });
        if let (Some(lead), false) = (lead, has_reported_lead) {
            let hours = lead.as_secs() / 3600;
            let error = format!(
                "its record is {hours} hours ahead of the clock, so it waits that long, \
                 or until its row is deleted"
            );
            self.services.report(JobFailure::of_job(plan, error));
        }
        Ok((result, record))
    }

    fn with_slot<T>(&self, name: &str, change: impl FnOnce(&mut Slot) -> T) -> T {
        change(slot_of(&mut lock(&self.state), name))
    }
}

fn slot_of<'a>(state: &'a mut State, name: &str) -> &'a mut Slot {
    state.slots.get_mut(name).expect("only the end of a visit removes its slot")
}
