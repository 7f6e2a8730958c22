//! Compares the library's counts with the soak's own books.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::RangeInclusive;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use shiftwork_tests::eventually;

use crate::site::{KEYS, MOST_THREADS, Owners, Site};

/// How long what is left of a round may take, once the submitters are done.
pub(crate) const PATIENCE: Duration = Duration::from_secs(20);

pub(crate) fn at_rest(site: &Site) -> Result<()> {
    eventually(PATIENCE, || {
        let lost = site.ledger.outstanding().next();
        lost.map_or(Ok(()), |id| bail!("task {id} has neither run nor been dropped"))
    })?;
    site.pool.set_core_timeout(false);
    site.pool.wait_idle();
    // A count may come just after the drop of its task's closure.
    eventually(PATIENCE, || {
        pool_adds_up(site)?;
        timer_adds_up(site)?;
        let tallies = &site.tallies;
        let panics = tallies.pool.panicked.get() + tallies.timer.panicked.get();
        equal("panics reported", tallies.panics_reported.get(), panics)
    })
}

fn pool_adds_up(site: &Site) -> Result<()> {
    let (stats, tallies, seen) = (site.pool.stats(), &site.tallies, &site.tallies.pool);
    let (taken, refused) = (tallies.offers_taken.get(), tallies.offers_refused.get());
    let dropped = stats.cancelled + stats.discarded + stats.evicted + stats.expired + stats.shed;
    let ran = stats.completed + stats.panicked;

    equal("active and queued", (stats.active + stats.queued) as u64, 0)?;
    equal("waiting for room", stats.waiting_for_room as u64, 0)?;
    for (lanes, key) in site.lanes.iter().flat_map(|it| (0..KEYS).map(move |key| (it, key))) {
        equal("tasks in a lane", (lanes.queued(&key) + lanes.running(&key)) as u64, 0)?;
    }
    equal("submitted", stats.submitted, seen.made.get() + taken + refused)?;
    equal("ended", ran + dropped + stats.rejected + stats.returned, stats.submitted)?;
    // The pool may drop a timer's run, and the timer contains its panic.
    within("run", ran, seen.ran.get()..=seen.ran.get() + taken)?;
    equal("panicked", stats.panicked, seen.panicked.get())?;
    // Tasks queued behind a thread that then fails to start are refused late.
    let refusals = seen.refused.get() + refused;
    // So are futures in the line at a shutdown, and nobody hears of one that was dropped.
    let unheard = if site.pool.is_shutdown() { tallies.maybe_cancelled.get() } else { 0 };
    let stranded = if stats.failed_starts == 0 { unheard } else { stats.submitted };
    within("rejected", stats.rejected, refusals..=refusals + stranded)?;
    // A task can still be cancelled on its way out of the queue for another reason.
    // A run that the timer takes back counts too.
    let runs_not_started = taken - (ran - seen.ran.get());
    let cancels = seen.cancelled.get() + tallies.maybe_cancelled.get() + runs_not_started;
    within("cancelled", stats.cancelled, 0..=cancels)?;
    within("returned", stats.returned, seen.returned.get()..=u64::MAX)?;
    equal("failed starts", stats.failed_starts, tallies.failed_starts.get())?;

    within("threads", stats.threads as u64, 0..=stats.core_threads as u64)?;
    within("peak threads", stats.peak_threads as u64, 0..=MOST_THREADS as u64)?;
    equal("threads started", stats.threads_started, stats.threads_retired + stats.threads as u64)?;
    let alive = tallies.threads_spawned.get().saturating_sub(tallies.threads_ended.get());
    within("threads alive, with the timer's", alive, 0..=stats.threads as u64 + 1)
}

fn timer_adds_up(site: &Site) -> Result<()> {
    let (stats, tallies, seen) = (site.timer.stats(), &site.tallies, &site.tallies.timer);
    equal("timers pending and running", (stats.pending + stats.active) as u64, 0)?;
    equal("timers made", stats.scheduled + stats.rejected, seen.made.get())?;
    equal("timers ended", stats.spent + stats.cancelled + stats.abandoned, stats.scheduled)?;
    equal("timers rejected", stats.rejected, seen.refused.get())?;
    equal("timers spent", stats.spent, seen.ran.get())?;
    equal("timers cancelled", stats.cancelled, seen.cancelled.get())?;
    equal("timer runs", stats.fired, seen.ran.get() + tallies.periodic_runs.get())?;
    equal("timer panics", stats.panicked, seen.panicked.get())?;
    let most = if site.timer.is_shutdown() { u64::MAX } else { 0 };
    within("timers abandoned", stats.abandoned, seen.returned.get()..=most)
}

pub(crate) fn terminate(owners: Owners, summary: &mut Summary) -> Result<()> {
    let Owners { site, pool, timer } = owners;
    drop((timer, pool));
    ensure!(site.pool.is_terminated() && site.timer.is_terminated(), "a drop did not wait");
    equal("threads ended", site.tallies.threads_ended.get(), site.tallies.threads_spawned.get())?;
    summary.add(&site);
    Ok(())
}

fn equal(what: &str, actual: u64, expected: u64) -> Result<()> {
    within(what, actual, expected..=expected)
}

fn within(what: &str, actual: u64, expected: RangeInclusive<u64>) -> Result<()> {
    ensure!(expected.contains(&actual), "{what}: {actual}, and not {expected:?}");
    Ok(())
}

/// Totals over all sites, which show that the load reached every way to end.
#[derive(Default)]
pub(crate) struct Summary {
    pub(crate) tasks: u64,
    totals: BTreeMap<&'static str, u64>,
}

impl Summary {
    fn add(&mut self, site: &Site) {
        let (pool, timer) = (site.pool.stats(), site.timer.stats());
        self.tasks += site.tallies.pool.made.get() + site.tallies.timer.made.get();
        for (name, count) in [
            ("pools", 1),
            ("tasks cancelled", pool.cancelled),
            ("tasks completed", pool.completed),
            ("tasks discarded", pool.discarded),
            ("tasks evicted", pool.evicted),
            ("tasks expired", pool.expired),
            ("tasks panicked", pool.panicked),
            ("tasks rejected", pool.rejected),
            ("tasks returned", pool.returned),
            ("tasks shed", pool.shed),
            ("thread starts", pool.threads_started),
            ("thread starts that failed", pool.failed_starts),
            ("timer runs", timer.fired),
            ("timer runs deferred", timer.deferred),
            ("timers cancelled", timer.cancelled),
            ("timers abandoned", timer.abandoned),
            ("timers rejected", timer.rejected),
        ] {
            *self.totals.entry(name).or_default() += count;
        }
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.totals.iter().try_for_each(|(name, count)| writeln!(f, "{count:>10} {name}"))
    }
}
