//! A flood of tiny runs on a pool, where handing one over costs several times as much as making it.
//!
//! The worker that ends the last offered run then goes on with those that are due, straight from the
//! agenda. That is a streak. The pool counts each run, and agrees only while it has no hook to call
//! and no other task waiting. So that there are runs to take, the timer's thread holds back its
//! offers, but only for a moment, which a streak renews for as long as its runs are tiny.
//!
//! Timer thread: in a flood, hold back; when the hold ends or runs out, offer what is due.
//! Worker:       under the lock, take a due run only during a hold and with no offer open, which
//!               keeps the order. Unless the flood goes on, end the hold at the end.
//! So a run that blocks keeps the others from idle workers for two holds at most.
//! Checked by `a_streak_keeps_the_order`, `a_streak_that_the_pool_refuses_ends_the_hold` and
//! `the_drop_ends_a_hold`.

use std::time::Duration;

use shiftwork_sync::Tick;
use shiftwork_task::internal::{FailureMark, Owner, current_task, with_token};
use shiftwork_task::{CancelSource, CancelToken};

use crate::engine::{Change, Engine};
use crate::run::firing::{SharedToken, fire};
use crate::run::thread_id::ThreadId;

/// This many runs are a flood, if they wait in the pool or come due within one hold.
const FLOOD: usize = if cfg!(shiftwork_loom) { 1 } else { 128 };

const HOLD: Duration = Duration::from_micros(250);

/// How many runs a streak makes between two looks at the clock and the pool.
const RUNS_PER_STEP: usize = 32;

/// The runs of a step that takes longer are better spread over the workers.
const LONGEST_STEP: Duration = Duration::from_micros(64);

/// After this many runs the worker goes back to its pool, which may have an errand for it.
const LONGEST_STREAK: usize = 1 << 16;

/// Says how many runs the timer's thread is to offer before it holds back, if it is to.
/// It may unlock, to ask the `pool`.
pub(crate) fn offers_before_hold<'a>(
    engine: &'a Engine,
    mut change: Change<'a>,
    pool: Option<&dyn Owner>,
) -> (Option<usize>, Change<'a>) {
    let offers = &mut change.agenda.offers;
    let (expects_flood, waiting) = (offers.end_hold(), offers.len());
    // On a manual clock a hold would never run out.
    let is_flood = (expects_flood || waiting >= FLOOD) && !engine.clock.is_manual();
    let Some(pool) = pool.filter(|_| is_flood) else {
        return (None, change);
    };
    change.commit_from(Tick::NEVER);
    let is_allowed = pool.allows_streak(waiting);
    let change = engine.begin();
    let may_hold = is_allowed && change.catch_up_to.is_none() && !change.has_taken_over;
    // After a long streak, one carrier is enough to begin the next. Otherwise the runs may be slow
    // ones, and each hold must let enough of them through to keep every worker busy.
    (may_hold.then_some(if expects_flood { 1 } else { RUNS_PER_STEP }), change)
}

/// Call it once those runs have been taken.
pub(crate) fn hold(engine: &Engine, change: &mut Change<'_>) {
    change.agenda.offers.hold_until(engine.clock.now().after(HOLD));
}

/// Commits the end of a carried run, and makes further runs if it is the time for a streak.
#[inline]
pub(crate) fn follow(engine: &Engine, change: Change<'_>, me: ThreadId) {
    let is_time = change.agenda.offers.leaves_runs_to_a_streak();
    change.commit();
    if is_time
        && let Some(carrier) = current_task()
        && let Some(pool) = carrier.owner()
    {
        make_streak(engine, pool, me);
    }
}

fn make_streak(engine: &Engine, pool: &dyn Owner, me: ThreadId) {
    let source = CancelSource::child_of(&CancelToken::current());
    engine.state.lock().agenda.runs.begin_streak(me, &source);
    let tiny_runs = with_token(&source.token(), || make_runs(engine, pool, &source, me));
    engine.change(|state| {
        state.agenda.runs.end_streak(me);
        if tiny_runs < FLOOD {
            state.agenda.offers.end_hold();
        }
    });
}

/// Returns how many runs it made, or zero if it stopped because the next are better offered.
fn make_runs(engine: &Engine, pool: &dyn Owner, source: &CancelSource, me: ThreadId) -> usize {
    let (token, mut endings) = (SharedToken::of(source), Vec::with_capacity(RUNS_PER_STEP));
    let (mut made, mut now) = (0, engine.clock.now());
    // One slow step among quick ones is more likely a lost time slice.
    let mut may_be_slow = false;
    while pool.allows_streak(0) {
        let mut change = engine.begin();
        change.agenda.offers.renew_hold(now.after(HOLD), made >= FLOOD);
        while endings.len() < RUNS_PER_STEP
            && token.is_fresh()
            && let Some(key) = change.agenda.peek_due_for_a_streak(now)
        {
            let mark = FailureMark::begin();
            change = fire(engine, change, key, me);
            endings.push(mark.end(true));
        }
        change.commit();
        made += endings.len();
        let has_more = endings.len() == RUNS_PER_STEP;
        endings.drain(..).for_each(|ending| pool.count_streak_run(ending));

        let began = std::mem::replace(&mut now, engine.clock.now());
        let is_quick = now.since(began) <= LONGEST_STEP;
        if !(is_quick || may_be_slow) || !token.is_fresh() {
            break;
        }
        may_be_slow = is_quick;
        if !has_more || made >= LONGEST_STREAK {
            return made;
        }
    }
    0
}
