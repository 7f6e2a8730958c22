//! The daemon with three jobs.

use crate::program::{example, run};

/// The times of the lines that `job` wrote, with what follows its name.
fn runs_of(job: &str, output: &str) -> Vec<String> {
    let lines = output.lines().filter_map(|line| line.split_once("  "));
    lines.filter_map(|(time, text)| Some(format!("{time}{}", text.strip_prefix(job)?))).collect()
}

#[test]
fn a_week_has_one_backup_a_night_across_the_change_of_the_clocks_and_a_suspend() {
    let output = run(example("jobs").arg("--week")).text();
    let backups = [
        "Fri 27 Mar 02:30 CET",
        "Sat 28 Mar 02:30 CET",
        "Sun 29 Mar 03:00 CEST",
        "Mon 30 Mar 02:30 CEST",
        "Wed 01 Apr 13:01 CEST, with 1 more missed",
        "Thu 02 Apr 02:30 CEST",
    ];
    assert_eq!(runs_of("backup", &output), backups, "{output}");

    // Jitter stays within ten minutes, and nothing runs in the pause or is made up after it.
    let syncs = Vec::from_iter(runs_of("sync", &output).iter().map(|time| time[..15].to_owned()));
    let days = ["Thu 26 Mar 13", "Fri 27 Mar 01", "Fri 27 Mar 13", "Sat 28 Mar 01"];
    let days = days.iter().chain(&["Wed 01 Apr 14", "Thu 02 Apr 02"]);
    assert_eq!(syncs, Vec::from_iter(days.map(|hour| format!("{hour}:0"))), "{output}");

    let failures = output.matches(r#"task "upload" panicked: connection reset"#).count();
    assert_eq!((runs_of("upload", &output).len(), failures), (5, 2), "{output}");
    assert!(output.contains("\nsync    paused   -  "), "{output}");
    assert!(output.ends_with("all tasks ended in time\n"), "{output}");
    assert_eq!(run(example("jobs").arg("--week")).text(), output);
}

#[test]
fn without_a_flag_it_lists_the_jobs_runs_each_once_and_ends() {
    let output = run(&mut example("jobs")).text();
    let (listing, log) = output.split_once("\n\n").unwrap();
    let names = Vec::from_iter(listing.lines().map(|line| line.split(' ').next().unwrap()));
    assert_eq!(names, ["TASK", "backup", "sync", "upload"]);
    assert!(names[1..].iter().all(|job| runs_of(job, log).len() == 1), "{output}");
    assert!(log.contains("connection reset") && log.ends_with("ended in time\n"), "{output}");
}

#[test]
fn an_unknown_argument_is_an_error() {
    run(example("jobs").arg("--month")).assert_failed_with("unexpected argument \"--month\"");
}
