//! The daemon with three jobs.

use std::io::Write;
use std::process::Stdio;

use temp_dir::TempDir;

use crate::program::{Lines, Running, example, run};

struct Daemon {
    process: Running,
    lines: Lines,
}

impl Daemon {
    /// Returns once it has listed its jobs.
    fn start(folder: &TempDir) -> Self {
        let mut command = example("jobs");
        command.arg("--file").arg(folder.child("jobs.db")).stdin(Stdio::piped());
        let mut process = Running::start(&mut command);
        let daemon = Self { lines: Lines::of(process.0.stdout.take().unwrap()), process };
        daemon.until("LAST ERROR");
        daemon
    }

    fn tell(&mut self, command: &str) {
        writeln!(self.process.0.stdin.as_mut().unwrap(), "{command}").unwrap();
    }

    /// The next line that holds `text`.
    #[track_caller]
    fn until(&self, text: &str) -> String {
        // The jobs go on printing, so a line that never comes would not show as a hang.
        (0..30).map(|_| self.lines.next()).find(|line| line.contains(text)).expect(text)
    }
}

#[test]
fn when_one_of_two_is_killed_in_a_run_the_other_makes_it() {
    let folder = TempDir::new().unwrap();
    let mut first = Daemon::start(&folder);
    first.tell("run backup");
    let line = first.until("backup for");
    let run = &line[line.find("backup").unwrap()..line.find(" starts").unwrap()];
    drop(first);

    let mut second = Daemon::start(&folder);
    assert!(second.until(r#"job "backup" failed on attempt 1"#).contains("ran out"));
    second.until(&format!("{run} is done"));
    second.tell("pause bakcup");
    second.until(r#"there is no job named "bakcup""#);
}

#[cfg(unix)]
#[test]
fn a_signal_lets_the_run_finish_and_a_pause_outlasts_the_restart() {
    let folder = TempDir::new().unwrap();
    let mut first = Daemon::start(&folder);
    first.tell("pause report\npause backup\nrun backup");
    first.until("backup for");
    let signal = format!("kill -TERM {}", first.process.0.id());
    assert!(std::process::Command::new("sh").args(["-c", &signal]).status().unwrap().success());
    assert!(first.until("backup for").ends_with("is done"));
    assert!(first.process.finish().status.success());

    let row = Daemon::start(&folder).until("backup ");
    assert!(row.contains(" paused ") && row.contains(" succeeded "), "{row}");
}

#[test]
fn a_bad_argument_or_file_is_an_error() {
    run(example("jobs").arg("--week")).assert_failed_with("either --file PATH or --postgres URL");
    let folder = TempDir::new().unwrap();
    let file = folder.child("missing/jobs.db");
    run(example("jobs").arg("--file").arg(file)).assert_failed_with("cannot open");
}
