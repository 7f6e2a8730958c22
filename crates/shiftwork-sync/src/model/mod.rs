//! Runs loom models, with real time as part of the model.

pub(crate) mod primitives;
mod real_time;

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::sync::{Arc, Mutex};

pub use real_time::pass_time;

#[doc(hidden)]
pub use loom;

/// Explores `model`, and asserts that its runs returned exactly the `outcomes`,
/// so that a race which one side always wins cannot pass for a checked one.
///
/// The preemption bound is 2, plus `SHIFTWORK_LOOM_EXTRA_PREEMPTIONS`.
///
/// # Panics
///
/// If a run panics or deadlocks, or the outcomes differ.
pub fn check<O>(
    outcomes: impl IntoIterator<Item = O>,
    model: impl Fn() -> O + Send + Sync + 'static,
) where
    O: Ord + Debug + Send + 'static,
{
    check_with_preemptions(2, outcomes, model);
}

/// Like [`check`], for a model that needs or can afford another bound.
///
/// # Panics
///
/// If a run panics or deadlocks, or the outcomes differ.
pub fn check_with_preemptions<O>(
    preemptions: usize,
    outcomes: impl IntoIterator<Item = O>,
    model: impl Fn() -> O + Send + Sync + 'static,
) where
    O: Ord + Debug + Send + 'static,
{
    let extra: usize = std::env::var("SHIFTWORK_LOOM_EXTRA_PREEMPTIONS")
        .map_or(0, |text| text.parse().expect("extra preemptions must be a number"));
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(preemptions + extra);
    builder.max_branches = 20_000;
    // Loom reads these from the environment, and reaching one counts as a pass.
    builder.max_permutations = None;
    builder.max_duration = None;
    builder.checkpoint_file = None;

    let seen = Arc::new(Mutex::new(BTreeSet::new()));
    let record = Arc::clone(&seen);
    builder.check(move || {
        real_time::reset();
        let outcome = model();
        record.lock().unwrap().insert(outcome);
    });
    let expected = BTreeSet::from_iter(outcomes);
    assert_eq!(*seen.lock().unwrap(), expected, "the outcomes seen are not those expected");
}
