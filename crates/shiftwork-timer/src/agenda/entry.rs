//! What the agenda keeps for one task.

use std::mem;
use std::panic::Location;

use shiftwork_delay_heap::Key;
use shiftwork_sync::Tick;
use shiftwork_task::internal::Describe;
use shiftwork_task::{Job, TaskInfo};

use crate::agenda::action::Action;
use crate::repeat::timing::{Time, Timing};

pub(super) struct Entry {
    pub(super) form: Form,
    pub(super) handover: Handover,
}

pub(super) enum Form {
    /// A one-shot with no option. Its deadline is all its timing, and it takes no allocation.
    Plain(Job, &'static Location<'static>),
    Full(Box<Record>),
}

/// How far the next run has got with the executor.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Handover {
    Waiting,
    /// It waits to be offered again.
    Deferred,
    /// With its key in [`Offers`](super::offers::Offers).
    Offered(u32),
}

pub(crate) struct Record {
    /// `None` while the thread that runs it has it.
    pub(super) action: Option<Action>,
    pub(super) timing: Timing,
    pub(super) info: TaskInfo,
    pub(super) wall_key: Option<Key>,
    /// Its place in the listing.
    pub(super) row: Option<u64>,
}

impl Record {
    pub(crate) fn new(action: Action, timing: Timing, info: TaskInfo) -> Box<Self> {
        Box::new(Self { action: Some(action), timing, info, wall_key: None, row: None })
    }
}

impl Entry {
    #[inline]
    pub(super) fn new(form: Form) -> Self {
        Self { form, handover: Handover::Waiting }
    }

    pub(super) fn record(&self) -> Option<&Record> {
        if let Form::Full(record) = &self.form { Some(record) } else { None }
    }

    pub(super) fn record_mut(&mut self) -> Option<&mut Record> {
        if let Form::Full(record) = &mut self.form { Some(record) } else { None }
    }

    /// Gives a plain task, which is due at `due`, a record.
    pub(super) fn make_full(&mut self, due: Tick) {
        if let Form::Plain(job, location) = &mut self.form {
            let action = Action::Once(mem::replace(job, Job::new(|| ())));
            let timing = Timing::new(Time::Monotonic(due), None);
            self.form = Form::Full(Record::new(action, timing, TaskInfo::at(location)));
        }
    }

    pub(super) fn repeats(&self) -> bool {
        self.record().is_some_and(|record| !matches!(record.action, Some(Action::Once(_))))
    }

    /// Whether it is neither offered nor running.
    pub(super) fn is_waiting(&self) -> bool {
        !matches!(self.handover, Handover::Offered(_))
            && self.record().is_none_or(|record| record.action.is_some())
    }

    pub(super) fn info(&self) -> TaskInfo {
        match &self.form {
            Form::Plain(_, location) => TaskInfo::at(location),
            Form::Full(record) => record.info.clone(),
        }
    }

    pub(super) fn into_action(self) -> Option<Action> {
        match self.form {
            Form::Plain(job, _) => Some(Action::Once(job)),
            Form::Full(record) => record.action,
        }
    }
}
