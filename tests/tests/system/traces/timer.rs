//! Plays a timer scenario on a manual clock.
//!
//! A run takes its time by moving the clock itself, so it also makes the cancels
//! that fall within it. The driver makes those that fall between runs.

use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use shiftwork::{ManualClock, Timer, TimerHandle};
use shiftwork_tests::Progress;

use super::syntax::{Line, Scenario, Words, known_id, number, numbers, one_of};

const TICK: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
enum Kind {
    Once,
    FixedRate,
    FixedDelay,
}

struct Cancel {
    id: usize,
    at: Duration,
}

#[derive(Default)]
struct Stage {
    clock: ManualClock,
    horizon: Duration,
    handles: Vec<TimerHandle>,
    cancels: Vec<Cancel>,
    /// What each cancel made so far returned.
    prevented: Vec<bool>,
    starts: Vec<(Duration, usize)>,
}

impl Stage {
    /// Makes the cancels whose tick is before `end`.
    fn cancel_before(&mut self, end: Duration) {
        let waiting = &self.cancels[self.prevented.len()..];
        for cancel in waiting.iter().take_while(|cancel| cancel.at < end) {
            self.advance_to(cancel.at);
            self.prevented.push(self.handles[cancel.id].cancel());
        }
    }

    /// Outside a run, `time` must not be ahead of the clock: runs need the stage.
    fn advance_to(&self, time: Duration) {
        if time > self.clock.elapsed() {
            self.clock.advance(time - self.clock.elapsed());
        }
    }

    fn run(&mut self, id: usize, duration: Duration) {
        let start = self.clock.elapsed();
        // Later runs take no time, so that a task that is always behind catches up.
        if start <= self.horizon {
            self.starts.push((start, id));
            self.cancel_before(start + duration);
            self.advance_to(start + duration);
        }
    }
}

pub(super) fn replay(
    scenario: &Scenario,
    mut header: Words<'_>,
    progress: &Progress,
) -> Result<()> {
    let horizon = ticks(header.field("horizon")?)?;
    header.end()?;
    let is_ours = |line: &&Line| scenario.begin(line, progress).expect("ours").is_ok();
    let ours = scenario.body.last().filter(is_ours);
    let recorded = &scenario.body[..scenario.body.len() - usize::from(ours.is_some())];
    let (last, lines) = recorded.split_last().context("a `starts` line must follow")?;
    let clock = ManualClock::new();
    let stage = Arc::new(Mutex::new(Stage { clock: clock.clone(), horizon, ..Stage::default() }));
    let timer = Timer::builder().clock(&clock).build()?;

    // This holds the timer's thread until everything is scheduled.
    let (curtain, raised) = mpsc::channel::<()>();
    timer.schedule(Duration::ZERO, move || _ = raised.recv())?;
    let mut cancels: Vec<(&Line, bool)> = Vec::new();
    for line in lines {
        let mut words = scenario.begin(line, progress);
        if words.one_of(&[("schedule", true), ("cancel", false)])? {
            ensure!(cancels.is_empty(), "`schedule` lines come first");
            schedule(words, &timer, &stage)?;
        } else {
            cancels.push((line, plan_cancel(words, &mut stage.lock().unwrap())?));
        }
    }
    let mut starts = starts_after("starts", scenario.begin(last, progress))?;
    if let Some(line) = ours {
        let ours = starts_after("ours", scenario.begin(line, progress))?;
        ensure!(ours != starts, "`ours` must differ from `starts`");
        starts = ours;
    }
    drop(curtain);

    clock.advance(Duration::ZERO);
    while clock.elapsed() <= horizon {
        stage.lock().unwrap().cancel_before(clock.elapsed() + TICK);
        clock.advance(TICK);
    }

    let stage = stage.lock().unwrap();
    ensure!(stage.starts == starts, "the starts were `{}`", show(&stage.starts));
    for (index, (line, expected)) in cancels.into_iter().enumerate() {
        scenario.begin(line, progress);
        let actual = *stage.prevented.get(index).context("the cancel was never made")?;
        ensure!(actual == expected, "`cancel` returned {actual}");
    }
    Ok(())
}

fn schedule(mut words: Words<'_>, timer: &Timer, stage: &Arc<Mutex<Stage>>) -> Result<()> {
    let kinds =
        [("once", Kind::Once), ("fixed-rate", Kind::FixedRate), ("fixed-delay", Kind::FixedDelay)];
    let id = words.new_id(stage.lock().unwrap().handles.len())?;
    let kind = one_of(words.field("kind")?, &kinds)?;
    let (delay, period) = (ticks(words.field("delay")?)?, ticks(words.field("period")?)?);
    let durations: Vec<u32> = numbers(words.field("durations")?)?;
    let last = *durations.last().context("`durations` must not be empty")?;
    words.end()?;

    // Weak, because the stage holds the handles.
    let (weak_stage, mut durations) = (Arc::downgrade(stage), durations.into_iter());
    let run = move || {
        if let Some(stage) = weak_stage.upgrade() {
            stage.lock().unwrap().run(id, durations.next().unwrap_or(last) * TICK);
        }
    };
    let handle = match kind {
        Kind::Once => {
            ensure!(period.is_zero(), "a one-shot has `period=0`");
            timer.schedule(delay, run)?
        }
        Kind::FixedRate => timer.schedule_at_fixed_rate(delay, period, run)?,
        Kind::FixedDelay => timer.schedule_with_fixed_delay(delay, period, run)?,
    };
    stage.lock().unwrap().handles.push(handle);
    Ok(())
}

/// Returns whether the cancel should prevent a run.
fn plan_cancel(mut words: Words<'_>, stage: &mut Stage) -> Result<bool> {
    let id = known_id(number(words.word()?)?, stage.handles.len())?;
    let at = ticks(words.field("at")?)?;
    words.expect("=>")?;
    let prevents = words.one_of(&[("cancelled", true), ("too-late", false)])?;
    words.end()?;
    ensure!(at <= stage.horizon, "the cancel is after the horizon");
    ensure!(stage.cancels.last().is_none_or(|last| last.at <= at), "cancels come in time order");
    stage.cancels.push(Cancel { id, at });
    Ok(prevents)
}

fn starts_after(keyword: &str, mut words: Words<'_>) -> Result<Vec<(Duration, usize)>> {
    words.expect(keyword)?;
    let start = |word: &str| {
        let (tick, id) =
            word.split_once(':').with_context(|| format!("expected `TICK:ID`, found `{word}`"))?;
        Ok((ticks(tick)?, number(id)?))
    };
    words.0.map(start).collect()
}

fn show(starts: &[(Duration, usize)]) -> String {
    let start = |(time, id): &(Duration, _)| format!("{}:{id}", time.div_duration_f64(TICK));
    Vec::from_iter(starts.iter().map(start)).join(" ")
}

fn ticks(word: &str) -> Result<Duration> {
    Ok(number::<u32>(word)? * TICK)
}
