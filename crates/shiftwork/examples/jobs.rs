//! A daemon with three jobs. Start two, kill one in the middle of a run, and see the other go on.
//!
//! ```text
//! cargo run --example jobs --features calendar,jobs-sqlite                 # or: -- --file jobs.db
//! cargo run --example jobs --features calendar,jobs-sqlite,jobs-postgres -- --postgres postgres://app@localhost/app
//! ```
//!
//! Type `list`, `run JOB`, `pause JOB` or `resume JOB`. Ctrl-C lets the runs in progress finish.

use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::time::{Duration, SystemTime};
use std::{env, io, thread};

use anyhow::{Result, bail, ensure};
use jiff::ZonedDateTime;
use shiftwork::calendar::Schedule;
use shiftwork::jobs::{JobRun, Jobs, JobsBuilder, Retry, SqliteStore, every};

const SECOND: Duration = Duration::from_secs(1);
const HOUR: Duration = Duration::from_secs(3600);

fn main() -> Result<()> {
    let (sender, stop) = mpsc::channel();
    ctrlc::set_handler(move || _ = sender.send(()))?;

    // The default lease of 30 seconds would make for a long wait after a kill.
    let jobs = on_the_chosen_store()?.lease(3 * SECOND).on_failure(|failure| log(failure));
    let jobs = Arc::new(jobs.build()?);
    start_jobs(&jobs)?;
    println!("{}", jobs.list()?);

    let console = Arc::clone(&jobs);
    thread::spawn(move || {
        for line in io::stdin().lines().map_while(Result::ok) {
            obey(&console, &line).unwrap_or_else(|error| println!("{error}"));
        }
    });
    stop.recv()?;
    log("finishing the runs in progress");
    Ok(jobs.shutdown_timeout(30 * SECOND)?)
}

fn on_the_chosen_store() -> Result<JobsBuilder> {
    let mut args = pico_args::Arguments::from_env();
    let file: Option<PathBuf> = args.opt_value_from_str("--file")?;
    let server: Option<String> = args.opt_value_from_str("--postgres")?;
    // A stray argument may be a connection string, so it is not repeated.
    let is_valid = args.finish().is_empty() && (file.is_none() || server.is_none());
    ensure!(is_valid, "the only arguments are either --file PATH or --postgres URL");

    match server {
        #[cfg(feature = "jobs-postgres")]
        Some(url) => Ok(Jobs::builder().store(shiftwork::jobs::PostgresStore::connect(url)?)),
        #[cfg(not(feature = "jobs-postgres"))]
        Some(_) => bail!("--postgres needs the feature jobs-postgres"),
        None => {
            let file = file.unwrap_or_else(|| env::temp_dir().join("shiftwork-jobs.db"));
            log(format_args!("process {} uses {}", std::process::id(), file.display()));
            Ok(Jobs::builder().store(SqliteStore::open(file)?))
        }
    }
}

fn start_jobs(jobs: &Jobs) -> Result<()> {
    jobs.job("backup", Schedule::cron("0 3 * * *", "Europe/Berlin")?)
        .start_within(4 * HOUR)
        .run_within(HOUR)
        .retry(Retry::times(2).first_delay(SECOND))
        .start(|run| work("backup", run, 2 * SECOND))?;

    jobs.job("report", every(15 * SECOND))
        .retry(Retry::times(1).first_delay(SECOND))
        .start(|run| work("report", run, 5 * SECOND))?;

    jobs.job("upload", every(30 * SECOND))
        .jitter(5 * SECOND)
        .retry(Retry::times(3).first_delay(SECOND))
        .start(|run| {
            ensure!(run.attempt() > 1, "connection reset");
            work("upload", run, Duration::ZERO)
        })?;
    Ok(())
}

fn work(job: &str, run: &JobRun, time: Duration) -> Result<()> {
    let (due, attempt, missed) = (on_the_clock(run.scheduled_for()), run.attempt(), run.missed());
    log(format_args!("{job} for {due} starts: attempt {attempt}, {missed} missed"));
    run.token().sleep(time)?;
    log(format_args!("{job} for {due} is done"));
    Ok(())
}

fn obey(jobs: &Jobs, command: &str) -> Result<()> {
    match Vec::from_iter(command.split_whitespace())[..] {
        ["list"] | [] => println!("{}", jobs.list()?),
        ["run", job] => jobs.run_now(job)?,
        ["pause", job] => jobs.pause(job)?,
        ["resume", job] => jobs.resume(job)?,
        _ => bail!("the commands are: list, run JOB, pause JOB, resume JOB"),
    }
    Ok(())
}

fn log(line: impl std::fmt::Display) {
    println!("{}  {line}", on_the_clock(SystemTime::now()));
}

fn on_the_clock(time: SystemTime) -> String {
    let text = ZonedDateTime::try_from(time).map(|time| time.strftime("%H:%M:%S").to_string());
    text.unwrap_or_else(|error| error.to_string())
}
