//! A small daemon with three jobs: a nightly backup, a jittered sync and a flaky upload.
//!
//! ```text
//! cargo run --example jobs --features calendar             # runs each job once, and lists them
//! cargo run --example jobs --features calendar -- --week   # plays a week in a moment
//! ```

use std::sync::mpsc;
use std::time::{Duration, SystemTime};

use anyhow::ensure;
use jiff::Timestamp;
use shiftwork::calendar::Schedule;
use shiftwork::{LastRun, ManualClock, Outcome, ThreadPool, Timer, TimerBuilder, TimerHandle};

const ZONE: &str = "Europe/Berlin";
const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3600);
const DAY: Duration = Duration::from_secs(24 * 3600);

fn main() -> anyhow::Result<()> {
    let mut args = pico_args::Arguments::from_env();
    let plays_a_week = args.contains("--week");
    let rest = args.finish();
    ensure!(rest.is_empty(), "unexpected argument {:?}; the only one is --week", rest[0]);

    // `on_panic` tells of each failure, so the standard message would only repeat it.
    std::panic::set_hook(Box::new(|_| ()));
    let pool = ThreadPool::new(2);
    let timer = Timer::builder().executor(pool.handle()).on_panic(|panic| println!("{panic}"));
    if plays_a_week { play_a_week(timer) } else { run_each_once(timer) }
}

struct Jobs {
    backup: TimerHandle,
    sync: TimerHandle,
    upload: TimerHandle,
}

/// Each run passes a line to `log`.
fn schedule_jobs(
    timer: &Timer,
    log: impl Fn(&str) + Clone + Send + 'static,
) -> anyhow::Result<Jobs> {
    let (log_backup, log_sync, log_upload) = (log.clone(), log.clone(), log);

    let nightly = Schedule::cron("30 2 * * *", ZONE)?;
    let backup =
        timer.task().name("backup").schedule_on(nightly, move |run| match run.missed() {
            0 => log_backup("backup"),
            missed => log_backup(&format!("backup, with {missed} more missed")),
        })?;

    let sync = timer.task().name("sync").jitter(10 * MINUTE);
    let sync = sync.schedule_at_fixed_rate(HOUR, 12 * HOUR, move || log_sync("sync"))?;

    let sooner_after_a_failure = |last: &LastRun| match last.outcome {
        Outcome::Completed => Some(last.ended + 2 * DAY),
        _ => Some(last.ended + 5 * MINUTE),
    };
    let upload = timer.task().name("upload");
    let upload = upload.schedule_custom(3 * HOUR, sooner_after_a_failure, move |run| {
        log_upload("upload");
        assert!(run.number() % 3 != 1, "connection reset");
    })?;

    Ok(Jobs { backup: TimerHandle::clone(&backup), sync, upload: TimerHandle::clone(&upload) })
}

/// What an operator might do after a deployment.
fn run_each_once(timer: TimerBuilder) -> anyhow::Result<()> {
    let (timer, (sender, lines)) = (timer.build()?, mpsc::channel());
    let jobs = schedule_jobs(&timer, move |line| _ = sender.send(line.to_owned()))?;
    println!("{}\n", timer.named_tasks());

    for job in [&jobs.backup, &jobs.sync, &jobs.upload] {
        job.run_now();
        println!("{}  {}", in_zone(SystemTime::now()), lines.recv()?);
    }
    if let Some(time) = jobs.backup.next_run() {
        println!("the next backup is at {}", in_zone(time));
    }
    println!("{}", timer.shutdown_timeout(5 * MINUTE));
    Ok(())
}

/// On the Sunday of this week, Berlin's clocks skip from 02:00 to 03:00.
fn play_a_week(timer: TimerBuilder) -> anyhow::Result<()> {
    let clock = ManualClock::new();
    clock.set_wall_time("2026-03-26T12:00+01:00".parse::<Timestamp>()?.try_into()?);
    let timer = timer.clock(&clock).jitter_seed(1).build()?;
    let wall_clock = clock.clone();
    let log = move |line: &str| println!("{}  {line}", in_zone(wall_clock.wall_time()));
    let jobs = schedule_jobs(&timer, log.clone())?;

    clock.advance(2 * DAY);
    log("-- the operator pauses the sync for the weekend");
    jobs.sync.pause();
    clock.advance(DAY);
    println!("\n{}\n", timer.named_tasks());
    clock.advance(DAY);
    log("-- the operator resumes the sync, and the machine is suspended for two days");
    jobs.sync.resume();
    clock.set_wall_time(clock.wall_time() + 2 * DAY);
    clock.advance(DAY);

    println!("\n{}\n", timer.named_tasks());
    println!("{}", timer.shutdown_timeout(5 * MINUTE));
    Ok(())
}

fn in_zone(time: SystemTime) -> String {
    let local = Timestamp::try_from(time).and_then(|time| time.in_tz(ZONE));
    local.map_or_else(|error| error.to_string(), |it| it.strftime("%a %d %b %H:%M %Z").to_string())
}
