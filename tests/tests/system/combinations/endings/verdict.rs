//! Every node ran once, or has a reason not to that the manual allows.

use std::collections::HashSet;
use std::thread::ThreadId;

use anyhow::{Context, Result, bail, ensure};
use shiftwork::{DropReason, PoolStats, RejectReason, TimerStats};
use shiftwork_tests::Policy;

use super::case::{Act, Case, Form, Origin, Way};
use super::stage::Outcome;
use super::tasks::Record;

/// How a cancel bears on a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Reach {
    Spared,
    /// The manual leaves it open, or the order of threads decides.
    Perhaps,
    /// For as long as the node runs.
    WhileRunning,
    /// Through tokens alone, which follow their source even after their task has ended.
    ByGroup,
}

struct Judge<'a> {
    case: &'a Case,
    outcome: &'a Outcome,
    /// Tasks that are gone, and of which only the pool's counts can tell.
    unexplained: u64,
    /// Tasks in their own right that ran, and said that they had failed.
    failed_tasks: u64,
    /// A thread may have claimed one task just before the cancel.
    late_starters: HashSet<ThreadId>,
}

pub(super) fn judge(case: &Case, outcome: &Outcome) -> Result<()> {
    ensure!(outcome.lies.is_empty(), "{}", outcome.lies.join("\n"));
    ensure!(outcome.records.iter().all(|it| it.runs <= 1), "a node ran twice");
    counts_add_up(outcome)?;
    if outcome.pool_gave_up {
        ensure!(case.ending.contains(&Act::Pool(Way::ZeroTimeout)), "ample time was not enough");
        return Ok(());
    }
    let mut judge =
        Judge { case, outcome, unexplained: 0, failed_tasks: 0, late_starters: HashSet::new() };
    for &(origin, id) in &case.roots {
        let is_given_up = outcome.timer_gave_up && origin != Origin::Thread;
        let is_owed = origin != Origin::Later || timer_outlasts_an_advance(case);
        let has_run = outcome.records[id].has_finished;
        ensure!(
            has_run == is_owed || is_given_up && is_owed,
            "{origin:?} root {id} has run: {has_run}; {:?}",
            outcome.timer
        );
        judge.tree(id, if is_given_up { Reach::Perhaps } else { Reach::Spared })?;
    }
    let PoolStats { discarded, evicted, failed, .. } = outcome.pool;
    // Several parts may share one task, and so one mark.
    let marks = case
        .nodes
        .iter()
        .zip(&outcome.records)
        .filter(|(it, seen)| it.marks_failed && seen.runs > 0);
    let expected = judge.failed_tasks..=marks.count() as u64;
    ensure!(expected.contains(&failed), "{failed} tasks count as failed, and not {expected:?}");
    let unexplained = judge.unexplained;
    ensure!(unexplained <= discarded + evicted, "{unexplained} tasks vanished: {:?}", outcome.pool);
    Ok(())
}

fn counts_add_up(Outcome { pool, timer, .. }: &Outcome) -> Result<()> {
    let dropped = pool.cancelled + pool.discarded + pool.evicted + pool.rejected + pool.returned;
    ensure!(pool.submitted == pool.completed + dropped, "the pool does not add up: {pool:?}");
    let TimerStats { scheduled, spent, abandoned, .. } = *timer;
    ensure!(scheduled == spent + abandoned, "the timer does not add up: {timer:?}");
    Ok(())
}

/// Time passes at the end of every case, and may also in the middle.
fn timer_outlasts_an_advance(case: &Case) -> bool {
    let mut before = case.ending.iter().take_while(|&&act| act != Act::Advance);
    before.all(|act| match act {
        Act::Timer(way) => *way == Way::Detach,
        Act::Pool(way) => !case.timer_is_on_pool || matches!(way, Way::Drop | Way::Detach),
        _ => true,
    })
}

impl Judge<'_> {
    fn tree(&mut self, id: usize, reach: Reach) -> Result<()> {
        let record = &self.outcome.records[id];
        let Some(form) = record.form else { return Ok(()) };
        let is_shielded = self.case.nodes[id].shields && form.owns_parts();
        let below = if is_shielded { Reach::Spared } else { reach };
        self.run(record, reach, below)
            .with_context(|| format!("node {id}, {reach:?}: {record:?}"))?;
        for &child in &self.case.nodes[id].children {
            let its_record = &self.outcome.records[child];
            let inherited = self.reach_of_children(id, form, below);
            let aimed = if its_record.was_aimed_at { Reach::WhileRunning } else { Reach::Spared };
            if its_record.runs > 0 {
                self.failed_tasks +=
                    u64::from(!form.has_parts() && self.case.nodes[child].marks_failed);
                let is_too_late = inherited > Reach::Perhaps && record.cancel_had_returned;
                ensure!(!is_too_late, "node {child} was made after the cancel, and ran");
            } else if !form.has_parts() && inherited.max(aimed) == Reach::Spared {
                self.loss(record, form, child).with_context(|| {
                    format!("node {child} did not run; its parent is {record:?}")
                })?;
            }
            self.tree(child, inherited.max(aimed))?;
        }
        Ok(())
    }

    fn is_cancelled_as_group(&self, form: Form) -> bool {
        matches!(form, Form::TieToGroup | Form::TiedTryScope)
            && self.case.ending.contains(&Act::CancelGroup)
    }

    fn reach_of_children(&self, id: usize, form: Form, reach: Reach) -> Reach {
        let record = &self.outcome.records[id];
        match form {
            _ if self.is_cancelled_as_group(form) => Reach::ByGroup,
            Form::TieToOwnToken if reach == Reach::ByGroup || record.finished_after_cancel => reach,
            Form::TieToOwnToken => reach.min(Reach::Perhaps),
            // A scope or a map that fails may give up its other parts.
            _ if record.failure.is_some() => reach.clamp(Reach::Perhaps, Reach::WhileRunning),
            _ if form.has_parts() => reach.min(Reach::WhileRunning),
            _ => Reach::Spared,
        }
    }

    fn run(&mut self, record: &Record, reach: Reach, below: Reach) -> Result<()> {
        if reach > Reach::Perhaps {
            ensure!(record.token_was_set || !record.cancel_had_returned, "the cancel missed it");
            let is_first =
                record.started_after_cancel.is_none_or(|it| self.late_starters.insert(it));
            ensure!(is_first, "its thread goes on starting cancelled work");
        }
        if reach == Reach::Spared {
            ensure!(!record.token_was_set, "a cancel reached it that was meant for others");
        }
        if below == Reach::Spared && !record.form.is_some_and(|it| self.is_cancelled_as_group(it)) {
            // A part that is missing has been checked against the scope's or the map's claim.
            let may_fail = |reason| {
                is_outsider_refused(record, reason)
                    || reason == DropReason::Evicted && self.policy() == Some(Policy::DiscardOldest)
            };
            ensure!(record.failure.is_none_or(may_fail), "its scope or map had no cause to fail");
        }
        Ok(())
    }

    /// Judges why a task in its own right, which no cancel reached, did not run.
    fn loss(&mut self, parent: &Record, form: Form, id: usize) -> Result<()> {
        use DropReason::{Discarded, Evicted, Rejected};
        use Policy::*;
        let reason = self.outcome.records[id].loss;
        // Unless it has a policy of its own, a future waits for room, and then is a task like any other.
        let policy = self.policy().filter(|_| form != Form::KeepFutures || reason == Some(Evicted));
        match (reason, policy) {
            (Some(Rejected(RejectReason::Full)), _)
                if self.case.nodes[id].aborts && self.policy().is_some() => {}
            (Some(reason), _) if is_outsider_refused(parent, reason) => {}
            (Some(Rejected(RejectReason::Full)), Some(Abort | DiscardOldest))
            | (Some(Rejected(RejectReason::TimedOut)), Some(BlockBriefly))
            | (Some(Discarded), Some(Discard))
            | (Some(Evicted), Some(DiscardOldest)) => {}
            // Its lane may forbid it to run in place.
            (Some(Rejected(RejectReason::Full)), Some(CallerRuns))
                if self.case.settings.has_lanes => {}
            (None, Some(Discard | DiscardOldest)) => self.unexplained += 1,
            _ => bail!("the reason is {reason:?}"),
        }
        Ok(())
    }

    /// `None` if the pool is never full.
    fn policy(&self) -> Option<Policy> {
        let settings = self.case.settings;
        let has_bounded_lanes = settings.has_lanes && settings.max_queued < usize::MAX;
        (settings.capacity.is_some() || has_bounded_lanes).then_some(settings.policy)
    }
}

fn is_outsider_refused(submitter: &Record, reason: DropReason) -> bool {
    !submitter.is_on_worker
        && matches!(reason, DropReason::ShutDown | DropReason::Rejected(RejectReason::ShutDown))
}
