//! The one way in which a record is read and changed.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use crate::error::{StoreError, contain};
use crate::observe;
use crate::plan::Plan;
use crate::record::Record;
use crate::rules::{Process, Rules};
use crate::services::Services;
use crate::store::{LoadedRow, Store};

/// Each conflict is another's progress, so this many in a row mean a faulty store.
const MOST_CONFLICTS: usize = 1000;

pub(crate) struct Records {
    pub(crate) store: Box<dyn Store>,
    pub(crate) process: Process,
    pub(crate) services: Arc<Services>,
}

impl Records {
    /// Applies `change` to the job's record, which it makes if there is none, and saves what that
    /// altered. If another's change came first, it starts again from that.
    pub(crate) fn update<T>(
        &self,
        plan: &Plan,
        mut change: impl FnMut(Rules<'_>, &mut Record) -> T,
    ) -> Result<(T, Record), StoreError> {
        for _ in 0..MOST_CONFLICTS {
            let LoadedRow { row, now: store_now } = ask(plan, || self.store.load(&plan.name))?;
            let now = self.services.wall_time();
            let store_now = store_now.unwrap_or(now);
            let rules = Rules { plan, process: &self.process, now, store_now };
            let before = match row {
                Some(row) => Record::from_row(row).ok_or_else(|| unusable(plan, "is damaged"))?,
                None => Record { next_time: plan.time_after(now), ..Record::new(now, random()) },
            };

            let mut record = before.clone();
            let result = change(rules, &mut record);
            if record != before || record.revision == 0 {
                record.revision += 1;
                if !ask(plan, || self.store.save(&plan.name, &record.to_row()))? {
                    continue;
                }
            }
            observe::record_seen(&plan.name, &before, &record);
            return Ok((result, record));
        }
        Err(unusable(plan, "was changed by another at every try"))
    }
}

fn ask<T>(plan: &Plan, call: impl FnOnce() -> Result<T, StoreError>) -> Result<T, StoreError> {
    let answer = contain(call).unwrap_or_else(|panic| Err(StoreError::new("the store", panic)));
    answer.inspect_err(|_| observe::store_failed(&plan.name))
}

fn unusable(plan: &Plan, why: &str) -> StoreError {
    StoreError::new(format_args!("cannot use the record of {:?}", plan.name), format!("it {why}"))
}

pub(crate) fn random() -> i64 {
    RandomState::new().hash_one(()) as i64
}
