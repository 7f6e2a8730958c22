//! The listing, the metrics, and where a failure is told.

use std::env;
use std::sync::{Arc, OnceLock, Weak, mpsc};

use shiftwork::jobs::{JobFailure, Jobs, Retry};

use crate::place::Place;
use crate::processes::this_program;
use crate::rig::{HOUR, LIMIT, Process, never, succeed};

#[test]
fn the_listing_prints_as_a_table() {
    let process = Process::with(&Place::memory(), 0, |jobs| jobs.runner("db-1"));
    process.add(|job| job.retry(Retry::times(1)));
    process.jobs.job("by hand", never).start(succeed).unwrap();
    process.pass(HOUR);
    process.fail_next(1);
    process.during_run(HOUR, |run| run.take(75));
    process.pass(3);
    let table = "\
JOB      STATE     NEXT RUN  LAST START  TOOK    OUTCOME  LAST SUCCESS  FAILURES  RUNNER  LAST ERROR
by hand  idle      -         -           -       -        -             0         -       -
job      retrying  in 7s     1m 18s ago  1m 15s  failed   1h 1m ago     1         db-1    disk full";
    assert_eq!(process.jobs.list().unwrap().to_string(), table);
}

#[test]
fn the_hook_finds_its_failure_in_the_status() {
    let (owner, (sender, counts)) = (Arc::new(OnceLock::<Weak<Jobs>>::new()), mpsc::channel());
    let inner = Arc::clone(&owner);
    let hook = move |failure: &JobFailure| {
        let status = inner.get().unwrap().upgrade().unwrap().status(&failure.job).unwrap();
        sender.send(status.failures_in_a_row).unwrap();
    };
    let jobs = Arc::new(Jobs::builder().on_failure(hook).build().unwrap());
    owner.set(Arc::downgrade(&jobs)).unwrap();
    jobs.job("job", never).start(|_| Err("no")).unwrap();
    jobs.run_now("job").unwrap();
    assert_eq!(counts.recv_timeout(LIMIT), Ok(1));
}

/// Calls `scene` in a process of its own, where it may install what is global, and returns what
/// that printed as errors.
fn alone(test: &str, scene: impl FnOnce()) -> Option<String> {
    const MARK: &str = "SHIFTWORK_TEST_ALONE";
    if env::var_os(MARK).is_some() {
        scene();
        return None;
    }
    let output = this_program(&format!("observing::{test}")).env(MARK, "1").output().unwrap();
    let errors = String::from_utf8(output.stderr).unwrap();
    assert!(
        output.status.success() && output.stdout.windows(8).any(|it| it == b"1 passed"),
        "{errors}"
    );
    Some(errors)
}

fn fail_once(jobs: Jobs, error: &'static str) {
    jobs.job("backup", never).start(move |_| Err(error)).unwrap();
    jobs.run_now("backup").unwrap();
}

#[test]
fn a_failure_is_printed_only_if_no_hook_hears_it() {
    let errors = alone("a_failure_is_printed_only_if_no_hook_hears_it", || {
        fail_once(Jobs::builder().on_failure(|_| ()).build().unwrap(), "heard");
        fail_once(Jobs::builder().build().unwrap(), "disk\nfull");
    });
    let line = "shiftwork: job \"backup\" failed on attempt 1: \"disk\\nfull\"\n";
    assert!(errors.as_ref().is_none_or(|errors| errors == line), "{errors:?}");
}

#[cfg(feature = "tracing")]
#[test]
fn a_subscriber_gets_the_failure_in_the_span_of_its_run() {
    let errors = alone("a_subscriber_gets_the_failure_in_the_span_of_its_run", || {
        tracing_subscriber::fmt().without_time().with_writer(std::io::stderr).init();
        fail_once(Jobs::builder().build().unwrap(), "disk full");
    });
    let line = "ERROR job{job=\"backup\" attempt=1}: shiftwork::jobs: job failed job=\"backup\" \
                attempt=1 will_retry=false error=\"disk full\"\n";
    assert!(errors.as_ref().is_none_or(|errors| errors == line), "{errors:?}");
}

#[cfg(feature = "metrics")]
#[test]
fn the_metrics_tell_of_the_last_success_also_after_a_restart() {
    alone("the_metrics_tell_of_the_last_success_also_after_a_restart", || {
        let place = Place::memory();
        Process::hourly(&place, 0).pass(HOUR);
        let exporter = metrics_exporter_prometheus::PrometheusBuilder::new();
        let exporter = exporter.install_recorder().unwrap();

        let process = Process::start(&place, 3 * HOUR);
        process.fail_next(1);
        process.add(|job| job);
        process.jobs.job("a\"}\nb", never).start(succeed).unwrap();
        process.pass(0);
        let page = exporter.render();
        let success = crate::rig::START + HOUR;
        for line in [
            &format!(r#"last_success_timestamp_seconds{{job_name="job"}} {success}"#),
            r#"last_success_timestamp_seconds{job_name="a\"}\nb"} 0"#,
            r#"failures_in_a_row{job_name="job"} 1"#,
            r#"attempts_total{job_name="job",outcome="failed"} 1"#,
            r#"missed_total{job_name="job"} 1"#,
            r#"running{job_name="job"} 0"#,
        ] {
            assert!(page.contains(&format!("\nshiftwork_job_{line}\n")), "no {line} in {page}");
        }
    });
}

#[cfg(feature = "metrics")]
#[test]
fn a_recorder_that_comes_late_gets_the_gauges_without_a_query() {
    use std::sync::atomic::Ordering::SeqCst;

    alone("a_recorder_that_comes_late_gets_the_gauges_without_a_query", || {
        let process = Process::hourly(&Place::memory(), 0);
        process.pass(HOUR);
        let exporter = metrics_exporter_prometheus::PrometheusBuilder::new();
        let exporter = exporter.install_recorder().unwrap();
        let calls = process.link.calls.load(SeqCst);
        process.pass(4 * 60);
        let success = crate::rig::START + HOUR;
        let line = format!(r#"last_success_timestamp_seconds{{job_name="job"}} {success}"#);
        assert!(exporter.render().contains(&line));
        assert_eq!(process.link.calls.load(SeqCst), calls);
    });
}
