//! Trees of tasks that submit tasks, and a way to end that comes while they are under way.
//!
//! A seed repeats the case, but not the order in which threads run. What is checked holds in
//! any order.

mod case;
mod gate;
mod stage;
mod tasks;
mod verdict;

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use fastrand::Rng;
use shiftwork_tests::watch;

use self::case::Case;
use super::settings::Settings;

const TIME_FOR_SHRINKING: Duration = Duration::from_secs(5);
/// A fault may need a certain order of threads.
const TRIES_WHILE_SHRINKING: usize = 4;

pub(super) fn run(settings: Settings, mut rng: Rng) -> Result<()> {
    let mut case = Case::random(settings, &mut rng);
    let Err(mut error) = check(&case) else { return Ok(()) };
    let start = Instant::now();
    let still_fails = |smaller: Case| {
        let error = (0..TRIES_WHILE_SHRINKING).find_map(|_| check(&smaller).err())?;
        Some((smaller, error))
    };
    let has_time = |_: &Case| start.elapsed() < TIME_FOR_SHRINKING;
    while let Some(found) = case.smaller().into_iter().take_while(has_time).find_map(still_fails) {
        (case, error) = found;
    }
    Err(error).with_context(|| format!("the smallest case found:\n{case}"))
}

fn check(case: &Case) -> Result<()> {
    let case = case.clone();
    watch(move |progress| verdict::judge(&case, &stage::play(&case, progress)?))
}
