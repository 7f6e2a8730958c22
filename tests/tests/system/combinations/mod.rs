//! The promises of progress, under random combinations of settings and features.
//!
//! `SHIFTWORK_SEEDS=100..5000` chooses a longer or a different run.

mod driver;
mod endings;
mod long_lanes;
mod probe;
mod promises;
mod scale;
mod settings;
mod turns;

use std::env;
use std::ops::Range;

use anyhow::{Context, Result};
use fastrand::Rng;
use shiftwork_tests::{Progress, watch};

use self::settings::Settings;

fn for_each_seed(default: Range<u64>, check: impl Fn(Settings, Rng) -> Result<()>) -> Result<()> {
    let seeds = match env::var("SHIFTWORK_SEEDS") {
        Ok(range) => {
            let (start, end) = range.split_once("..").context("SHIFTWORK_SEEDS is START..END")?;
            start.parse()?..end.parse()?
        }
        Err(_) => default,
    };
    for seed in seeds {
        let mut rng = Rng::with_seed(seed);
        let settings = Settings::random(&mut rng);
        check(settings, rng).with_context(|| format!("seed {seed}: {settings:?}"))?;
    }
    Ok(())
}

fn watched(
    check: fn(Settings, Rng, &Progress) -> Result<()>,
) -> impl Fn(Settings, Rng) -> Result<()> {
    move |settings, rng| watch(move |progress| check(settings, rng, progress))
}

#[test]
fn however_it_ends_no_work_is_lost_and_no_success_is_false() -> Result<()> {
    for_each_seed(0..1000, endings::run)
}

#[test]
fn everybody_gets_a_turn_in_order_and_on_time() -> Result<()> {
    for_each_seed(0..300, watched(driver::run))
}

#[test]
fn beside_long_tasks_and_hundreds_of_lanes_nobody_starves() -> Result<()> {
    for_each_seed(0..10, watched(turns::run))
}

#[test]
fn long_lanes_keep_their_order_and_lose_nothing() -> Result<()> {
    for_each_seed(0..100, watched(long_lanes::run))
}

#[test]
fn ten_times_the_load_costs_no_more_for_each_task() -> Result<()> {
    for_each_seed(0..24, watched(scale::run))
}
