//! Real processes on the real clock, which are killed and stopped, and a server that goes away.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use std::{env, io, thread};

use shiftwork::jobs::{JobRun, JobStatus, Jobs, Retry, every};

use crate::place::Place;
use crate::rig::{LIMIT, eventually, never, succeed};

const ADDRESS: &str = "SHIFTWORK_TEST_STORE";
const TIME: &str = "SHIFTWORK_TEST_TIME";

/// Long enough that a busy machine still renews it.
const LEASE: Duration = Duration::from_secs(3);

on_stores!([sqlite, #[ignore = "needs a server"] postgres]:
    ten_processes_that_start_at_once_make_one_table_and_share_the_runs,
    the_run_of_a_killed_process_is_retried_by_another,
);

#[cfg(unix)]
on_stores!([sqlite, #[ignore = "needs a server"] postgres]:
    a_process_that_is_stopped_past_its_lease_is_told_and_overwrites_nothing,
);

/// Runs one test of this program.
pub(crate) fn this_program(test: &str) -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", test, "--include-ignored", "--nocapture", "--quiet"]);
    command
}

fn millis(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap().as_millis() as u64
}

/// What the other tests start. It begins at a line on its input, and ends with that.
///
/// Given a time, its job is due then, and its first attempt lasts until it is asked to stop.
/// Otherwise it is quick, and due five times a second.
#[test]
#[ignore = "the other tests start it"]
fn daemon() {
    let Ok(address) = env::var(ADDRESS) else { return };
    io::stdin().read_line(&mut String::new()).unwrap();
    let store = Place::at(address).open().unwrap();
    let jobs = Jobs::builder().store(store).on_failure(|it| println!("> {}", it.error));
    let time =
        env::var(TIME).ok().map(|it| UNIX_EPOCH + Duration::from_millis(it.parse().unwrap()));
    let jobs = jobs.lease(if time.is_some() { LEASE } else { LIMIT / 2 }).build().unwrap();
    let job = match time {
        Some(time) => jobs.job("job", move |now| (now < time).then_some(time)),
        None => jobs.job("job", every(Duration::from_millis(200))),
    };
    let body = move |run: &JobRun| {
        println!("> run {} {}", millis(run.scheduled_for()), run.attempt());
        if time.is_some() && run.attempt() == 1 && run.token().sleep(LIMIT).is_err() {
            println!("> stopped");
        }
        succeed(run)
    };
    job.retry(Retry::times(1).first_delay(Duration::ZERO)).start(body).unwrap();
    println!("> ready");
    io::read_to_string(io::stdin()).unwrap();
}

/// It does not outlive its test.
struct Daemon {
    child: Child,
    lines: mpsc::Receiver<String>,
}

impl Daemon {
    fn spawn(place: &Place, time: Option<u64>) -> Self {
        let mut command = this_program("processes::daemon");
        command.env(ADDRESS, place.address()).envs(time.map(|time| (TIME, time.to_string())));
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (sender, lines) = mpsc::channel();
        let output = BufReader::new(child.stdout.take().unwrap()).lines().map_while(Result::ok);
        let output = output.filter_map(|line| Some(line.strip_prefix("> ")?.to_owned()));
        thread::spawn(move || output.for_each(|line| _ = sender.send(line)));
        Self { child, lines }
    }

    fn begin(mut self) -> Self {
        io::Write::write_all(self.child.stdin.as_mut().unwrap(), b"\n").unwrap();
        self
    }

    /// Returns the lines up to the first that starts with `start`.
    #[track_caller]
    fn until(&self, start: &str) -> Vec<String> {
        let mut lines = Vec::new();
        while !lines.last().is_some_and(|line: &String| line.starts_with(start)) {
            let line = self.lines.recv_timeout(LIMIT);
            lines.push(line.unwrap_or_else(|_| panic!("no {start:?} after {lines:?}")));
        }
        lines
    }

    /// Ends it gracefully, and returns the rest of its lines.
    fn end(mut self) -> Vec<String> {
        drop(self.child.stdin.take());
        assert!(self.child.wait().unwrap().success());
        Vec::from_iter(self.lines.iter())
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

#[cfg(unix)]
fn signal(name: &str, process: impl std::fmt::Display) {
    let status = Command::new("sh").args(["-c", &format!("kill -{name} {process}")]).status();
    assert!(status.unwrap().success());
}

/// Reads the record, and takes no run.
fn status(place: &Place) -> JobStatus {
    let jobs = Jobs::builder().store(place.open().unwrap()).build().unwrap();
    jobs.job("job", never).start(succeed).unwrap();
    jobs.status("job").unwrap()
}

#[track_caller]
fn assert_no_time_ran_twice(lines: &[String]) {
    let mut runs = Vec::from_iter(lines.iter().filter(|line| line.starts_with("run")));
    runs.sort();
    assert!(runs.iter().all(|run| run.ends_with(" 1")), "{runs:?}");
    assert!(runs.len() > 1 && runs.windows(2).all(|pair| pair[0] != pair[1]), "{runs:?}");
}

/// A daemon in the middle of its first attempt, another that looks on, and the run's time.
fn one_running_and_one_waiting(place: &Place) -> (Daemon, Daemon, u64) {
    // The record starts from before that time, however slowly the daemons do.
    let time = millis(at_the_start(place)) + 1;
    let first = Daemon::spawn(place, Some(time)).begin();
    assert_eq!(first.until("run").pop(), Some(format!("run {time} 1")));
    let second = Daemon::spawn(place, Some(time)).begin();
    second.until("ready");
    (first, second, time)
}

fn at_the_start(place: &Place) -> SystemTime {
    let (clock, now) = (shiftwork::ManualClock::new(), SystemTime::now());
    let now = UNIX_EPOCH + Duration::from_millis(millis(now));
    clock.set_wall_time(now);
    let jobs = Jobs::builder().store(place.open().unwrap()).clock(&clock).build().unwrap();
    jobs.job("job", every(Duration::from_millis(1))).start(succeed).unwrap();
    now
}

fn ten_processes_that_start_at_once_make_one_table_and_share_the_runs(place: &Place) {
    let daemons = [(); 10].map(|()| Daemon::spawn(place, None)).map(Daemon::begin);
    let mut lines = Vec::from_iter(daemons.iter().flat_map(|daemon| daemon.until("ready")));
    eventually(|| {
        lines.extend(daemons.iter().flat_map(|daemon| daemon.lines.try_iter()));
        lines.len() > 15
    });
    lines.extend(daemons.into_iter().flat_map(Daemon::end));
    assert!(lines.iter().all(|line| line == "ready" || line.starts_with("run")), "{lines:?}");
    assert_no_time_ran_twice(&lines);
    assert_eq!(place.number("SELECT count(*) FROM shiftwork_jobs_format"), 1);
}

fn the_run_of_a_killed_process_is_retried_by_another(place: &Place) {
    let (first, second, time) = one_running_and_one_waiting(place);
    let lost = format!(":{} ran out", first.child.id());
    drop(first);
    let mut lines = second.until("run");
    lines.extend(second.end());
    lines.sort();
    assert!(lines.len() == 2 && lines[1].ends_with(&lost), "{lines:?}");
    assert_eq!(lines[0], format!("run {time} 2"));
    assert!(status(place).last_success.is_some());
}

#[cfg(unix)]
fn a_process_that_is_stopped_past_its_lease_is_told_and_overwrites_nothing(place: &Place) {
    let (first, second, time) = one_running_and_one_waiting(place);
    // Stopped in the middle of a write, it would keep SQLite's lock.
    let lock = place.execute("BEGIN; UPDATE shiftwork_jobs SET missed = missed");
    signal("STOP", first.child.id());
    drop(lock);
    assert_eq!(second.until("run").pop(), Some(format!("run {time} 2")));
    second.end();
    let revision = place.number("SELECT revision FROM shiftwork_jobs");

    signal("CONT", first.child.id());
    first.until("stopped");
    assert!(first.end().contains(&"lost its lease, so its success is not recorded".to_owned()));
    assert_eq!(place.number("SELECT revision FROM shiftwork_jobs"), revision);
}

/// These disturb the whole server, so `cargo xtask postgres` runs one test at a time.
#[cfg(unix)]
mod server {
    use super::*;

    fn control(action: &str) {
        let script = env::var("SHIFTWORK_TEST_PG_CTL").unwrap();
        let status = Command::new("sh").args([&script, action]).stdout(Stdio::null()).status();
        assert!(status.unwrap().success());
    }

    #[test]
    #[ignore = "needs a server"]
    fn while_postgres_restarts_nothing_runs_and_then_the_jobs_go_on() {
        let place = Place::postgres();
        let daemon = Daemon::spawn(&place, None).begin();
        let mut lines = daemon.until("run");
        control("stop");
        lines.extend(daemon.until("cannot use PostgreSQL"));
        // A run that was claimed just before may still start.
        let stopped = millis(SystemTime::now());
        thread::sleep(Duration::from_secs(1));
        let is_older =
            |line: &str| line.split(' ').nth(1).unwrap().parse::<u64>().unwrap() <= stopped;
        let meanwhile = Vec::from_iter(daemon.lines.try_iter().filter(|it| it.starts_with("run")));
        control("start");
        assert!(meanwhile.iter().all(|line| is_older(line)), "{meanwhile:?}");

        lines.extend(daemon.until("run").into_iter().chain(daemon.until("run")));
        lines.extend(daemon.end());
        assert_no_time_ran_twice(&lines);
        assert!(status(&place).missed >= 3);
    }

    #[test]
    #[ignore = "needs a server"]
    fn a_postgres_connection_that_hangs_is_replaced() {
        let place = Place::postgres();
        let daemon = Daemon::spawn(&Place::at(place.address() + " application_name=hung"), None);
        let daemon = daemon.begin();
        let mut lines = daemon.until("run");
        let backend = "SELECT pid::bigint FROM pg_stat_activity WHERE application_name = 'hung'";
        let backend = place.number(backend);
        // Stopped in the middle of a write, it would keep the row's lock.
        let lock = place.execute("BEGIN; UPDATE shiftwork_jobs SET missed = missed");
        signal("STOP", backend);
        drop(lock);
        lines.extend(daemon.until("cannot use PostgreSQL: no answer"));
        lines.extend(daemon.until("run"));
        signal("CONT", backend);
        lines.extend(daemon.end());
        assert_no_time_ran_twice(&lines);
    }
}
