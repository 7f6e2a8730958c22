//! What the two real stores promise of their tables, files and connections.

use std::time::{Duration, SystemTime};
use std::{fs, thread};

use shiftwork::jobs::{
    JobOutcome, JobRow, JobState, Jobs, PostgresStore, Retry, SqliteStore, Store,
};
use temp_dir::TempDir;

use crate::place::{Place, server};
use crate::rig::{HOUR, MINUTE, Process, Seen, at, never, secs, succeed};

on_stores!([sqlite, #[ignore = "needs a server"] postgres]:
    what_format_1_stored_still_opens,
    a_newer_format_is_refused_and_left_unchanged,
    another_table_of_our_name_is_refused_and_left_unchanged,
    a_damaged_record_is_an_error_of_that_job_alone,
    a_call_does_not_wait_for_ever_for_a_lock,
);

fn refusal(place: &Place) -> String {
    place.open().err().expect("the store should be refused").to_string()
}

fn what_format_1_stored_still_opens(place: &Place) {
    place.execute(include_str!("format-1.sql"));
    let process = Process::start(place, 2 * HOUR + 5);
    process.add(|job| job.retry(Retry::times(2)));
    let status = process.status();
    assert_eq!((status.state, status.next_run), (JobState::Retrying, Some(at(2 * HOUR + 12))));
    assert_eq!((status.last_start, status.last_duration), (Some(at(2 * HOUR)), Some(secs(2))));
    assert_eq!(
        (status.last_outcome, status.last_success),
        (Some(JobOutcome::TimedOut), Some(at(7)))
    );
    assert_eq!(
        (status.runner.unwrap(), status.last_error.unwrap()),
        ("db-1:412".into(), "slow".into())
    );
    assert_eq!((status.failures_in_a_row, status.missed, status.left_out), (1, 4, 5));
    let retry = Seen { scheduled_for: 2 * HOUR, attempt: 2, started: 2 * HOUR + 12, missed: 3 };
    assert_eq!(process.pass(MINUTE), [retry]);

    process.jobs.job("claimed", never).retry(Retry::times(2)).start(process.body()).unwrap();
    let status = process.jobs.status("claimed").unwrap();
    assert_eq!((status.is_paused, status.running_since), (true, Some(at(2 * HOUR + 1))));
    // Its lease ends, the request is served, and after the pause comes the retry.
    assert_eq!(process.pass(MINUTE)[0].started, 2 * HOUR + 100);
    process.jobs.resume("claimed").unwrap();
    let seen = process.pass(0);
    assert_eq!((seen[0].scheduled_for, seen[0].attempt), (2 * HOUR, 3));
}

/// Two releases on one table must agree on a time's delay.
#[test]
fn the_jitter_of_format_1_stays_the_same() {
    let place = Place::sqlite();
    place.execute(include_str!("format-1.sql"));
    let process = Process::start(&place, 2 * HOUR + 5);
    process.add(|job| job.jitter(secs(HOUR)));
    assert_eq!(process.pass(2 * HOUR - 5)[1].started, 3 * HOUR + 3373);
}

fn a_newer_format_is_refused_and_left_unchanged(place: &Place) {
    let process = Process::hourly(place, 0);
    process.pass(0);
    let row = process.link.load("job").unwrap().row.unwrap();
    place.execute("UPDATE shiftwork_jobs_format SET version = 2");
    // As from a process that stalled between its read and its write.
    assert_eq!(process.link.save("job", &JobRow { revision: 2, ..row }), Ok(false));
    let cause = "the table of jobs has a newer format: it has version 2, and this release knows 1";
    assert!(refusal(place).ends_with(cause), "{}", refusal(place));

    // A process that was running already stops writing too.
    assert_eq!(process.times(HOUR), []);
    assert!(process.errors()[0].ends_with(cause));
    assert_eq!(
        place.number("SELECT version * 10 + revision FROM shiftwork_jobs_format, shiftwork_jobs"),
        21
    );
}

fn another_table_of_our_name_is_refused_and_left_unchanged(place: &Place) {
    place.execute("CREATE TABLE shiftwork_jobs (n bigint); INSERT INTO shiftwork_jobs VALUES (7)");
    assert!(refusal(place).contains("already exists"), "{}", refusal(place));
    assert_eq!(place.number("SELECT * FROM shiftwork_jobs"), 7);
    place.execute("CREATE TABLE shiftwork_jobs_format (left_behind bigint)");
}

fn a_damaged_record_is_an_error_of_that_job_alone(place: &Place) {
    let process = Process::hourly(place, 0);
    process.jobs.job("other", shiftwork::jobs::every(secs(HOUR))).start(process.body()).unwrap();
    process.pass(0);
    place.execute("UPDATE shiftwork_jobs SET settled_until = NULL WHERE name = 'other'");
    assert_eq!(process.times(HOUR), [HOUR]);
    assert_eq!(process.errors(), [r#"cannot use the record of "other": it is damaged"#]);

    // The manual's way to start a job afresh.
    place.execute("DELETE FROM shiftwork_jobs WHERE name = 'other'");
    assert_eq!(process.times(HOUR), [2 * HOUR; 2]);
}

fn a_call_does_not_wait_for_ever_for_a_lock(place: &Place) {
    let process = Process::hourly(place, 0);
    process.pass(0);
    let lock = place.execute("BEGIN; UPDATE shiftwork_jobs SET missed = 0");
    let errors = thread::scope(|scope| {
        let calls = [(); 4].map(|()| scope.spawn(|| process.jobs.pause("job")));
        calls.map(|call| call.join().unwrap().unwrap_err().to_string())
    });
    let count = |cause: &str| errors.iter().filter(|error| error.contains(cause)).count();
    let timed_out = count("database is locked") + count("statement timeout") + count("no answer");
    // Nor do those that wait for their turns add their waits up.
    let behind = count("earlier calls");
    assert!(timed_out > 0 && behind > 0 && timed_out + behind == 4, "{errors:?}");
    drop(lock);
    process.jobs.pause("job").unwrap();
}

#[cfg(unix)]
#[test]
fn a_file_that_is_deleted_or_replaced_doubles_no_run() {
    let place = Place::sqlite();
    let old = Process::hourly(&place, 0);
    old.pass(0);
    for ending in ["", "-wal", "-shm"] {
        fs::remove_file(place.address() + ending).unwrap();
    }
    assert_eq!(old.times(HOUR), []);
    assert!(old.errors()[0].contains("No such file"));

    let new = Process::hourly(&place, HOUR);
    assert_eq!((new.times(HOUR), old.times(HOUR)), (vec![2 * HOUR], vec![]));
    assert_eq!((old.times(HOUR), new.times(HOUR)), (vec![3 * HOUR], vec![]));
}

#[test]
fn the_manual_describes_every_column() {
    let page = fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/jobs-table.md"));
    let page = page.unwrap();
    assert_eq!(JobRow::columns().find(|column| !page.contains(&format!("`{column}`"))), None);
}

#[test]
fn a_file_that_is_no_database_is_refused_and_left_unchanged() {
    let folder = TempDir::new().unwrap();
    let file = folder.child("notes.txt");
    for text in [1, 5, 5000].map(|length| "x".repeat(length)) {
        fs::write(&file, &text).unwrap();
        let error = SqliteStore::open(&file).unwrap_err().to_string();
        assert!(error.contains("notes.txt") && error.contains("not a database"), "{error}");
        assert_eq!(fs::read_to_string(&file).unwrap(), text);
    }
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);

    assert!(SqliteStore::open("").unwrap_err().to_string().ends_with("the path is empty"));
    let error = SqliteStore::open(folder.child("missing/jobs.db")).unwrap_err().to_string();
    assert!(error.contains("unable to open"), "{error}");
}

#[test]
fn a_database_with_other_tables_keeps_its_journal() {
    let is_wal = "SELECT journal_mode = 'wal' FROM pragma_journal_mode";
    let (new, old) = (Place::sqlite(), Place::sqlite());
    old.execute("CREATE TABLE users (name)");
    assert_eq!([&new, &old].map(|place| Process::hourly(place, 0).times(HOUR)), [[HOUR]; 2]);
    assert_eq!((new.number(is_wal), old.number(is_wal)), (1, 0));
}

#[cfg(unix)]
#[test]
fn no_error_shows_a_password() {
    let folder = TempDir::new().unwrap();
    let host = folder.path().display();
    for (text, cause) in [
        (format!("host={host} user=app password=hunter2"), "error connecting"),
        (format!("postgres://app:hunter2@/app?host={host}"), "error connecting"),
        (format!("host={host} password=my hunter2=x"), "an unknown option"),
        (format!("host={host} password=hunter2 port=x"), "invalid value for option `port`"),
        (format!("host={host} password='hunter2"), "neither a URL"),
    ] {
        let error = PostgresStore::connect(&text).unwrap_err();
        let shown = format!("{error} {error:?}");
        assert!(shown.contains(cause) && !shown.contains("hunter2"), "{text}: {shown}");
    }
}

#[cfg(unix)]
#[test]
fn a_server_that_never_answers_is_an_error() {
    let folder = TempDir::new().unwrap();
    let _silent = std::os::unix::net::UnixListener::bind(folder.child(".s.PGSQL.5432")).unwrap();
    let error = PostgresStore::connect(format!("host={} user=app", folder.path().display()));
    assert_eq!(error.unwrap_err().to_string(), "cannot use PostgreSQL: no answer in 5s");
}

#[test]
#[ignore = "needs a server"]
fn postgres_can_be_reached_the_users_own_way_and_from_async_code() {
    let address = format!("{} password=hunter2", Place::postgres().address());
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
        let connect = move || postgres::Client::connect(&address, postgres::NoTls);
        let store = PostgresStore::connect_with(connect).unwrap();
        assert!(!format!("{store:?}").contains("hunter2"));
        let jobs = Jobs::builder().store(store).build().unwrap();
        jobs.job("job", never).start(succeed).unwrap();
        jobs.pause("job").unwrap();
        assert!(jobs.status("job").unwrap().is_paused);
    });
}

#[test]
#[ignore = "needs a server"]
fn postgres_leases_go_by_the_servers_clock() {
    let place = Place::postgres();
    let start = || {
        let process =
            Process::with(&place, 0, |it| it.store(place.open().unwrap()).lease(secs(HOUR)));
        process.add(|job| job);
        process
    };
    let (first, hours_ahead) = (start(), start());
    first.during_run(HOUR, |_| {
        assert_eq!((hours_ahead.times(9 * HOUR), hours_ahead.errors()), (vec![], vec![]));
        let lease_until = place.number("SELECT lease_until FROM shiftwork_jobs");
        let lease_until = SystemTime::UNIX_EPOCH + Duration::from_nanos(lease_until as u64);
        assert_eq!(lease_until.duration_since(SystemTime::now()).unwrap().as_secs() / 600, 5);
    });
}

#[test]
#[ignore = "needs a server"]
fn postgres_connections_that_were_closed_while_idle_are_no_failure() {
    let place = Place::postgres();
    let store = PostgresStore::connect(place.address() + " application_name=idle").unwrap();
    let close = "SELECT count(pg_terminate_backend(pid, 60000)) FROM pg_stat_activity \
                 WHERE application_name = 'idle'";
    assert_eq!(place.number(close), 1);
    assert_eq!(store.load("job").unwrap().row, None);
}

#[test]
#[ignore = "needs a server"]
fn postgres_needs_no_right_to_create_once_the_tables_are_there_and_refuses_latin1() {
    let place = Place::postgres();
    place.open().unwrap();
    place.execute(
        "CREATE ROLE app LOGIN; GRANT SELECT ON shiftwork_jobs_format TO app;
         GRANT SELECT, INSERT, UPDATE ON shiftwork_jobs TO app;
         DO $$ BEGIN EXECUTE format('GRANT USAGE ON SCHEMA %I TO app', current_schema()); END $$",
    );
    assert_eq!(
        Process::hourly(&Place::at(place.address() + " user=app dbname=postgres"), 0).times(HOUR),
        [HOUR]
    );

    place.execute("CREATE DATABASE latin ENCODING LATIN1 TEMPLATE template0");
    let error = refusal(&Place::at(server() + " dbname=latin"));
    assert!(error.ends_with("the database is in LATIN1, and jobs' texts need UTF8"), "{error}");
}
