//! Builds the examples, and runs them so that a hang fails with a message.

use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{LazyLock, mpsc};
use std::time::{Duration, Instant};
use std::{env, thread};

/// Only a hang takes this long.
pub(crate) const LIMIT: Duration = Duration::from_secs(60);

/// Cargo tells a test where binaries are, but not examples, and `cargo test --tests` leaves
/// them missing or stale. After a plain `cargo test -p shiftwork`, this has nothing to build.
static EXAMPLES: LazyLock<PathBuf> = LazyLock::new(|| {
    let this = env::current_exe().unwrap();
    let output = this.ancestors().nth(2).expect("tests run from TARGET/PROFILE/deps");
    let profile = output.file_name().unwrap();
    // With a target named, the output lies one level deeper: TARGET/TRIPLE/PROFILE.
    let depth = if env::var_os("CARGO_BUILD_TARGET").is_some() { 2 } else { 1 };
    let features = [
        ("calendar", cfg!(feature = "calendar")),
        ("futures-core", cfg!(feature = "futures-core")),
        ("jobs", cfg!(feature = "jobs")),
        ("jobs-postgres", cfg!(feature = "jobs-postgres")),
        ("jobs-sqlite", cfg!(feature = "jobs-sqlite")),
        ("metrics", cfg!(feature = "metrics")),
        ("tokio", cfg!(feature = "tokio")),
        ("tracing", cfg!(feature = "tracing")),
    ];
    let build = Command::new(env!("CARGO"))
        .args(["build", "--offline", "--examples", "--manifest-path", env!("CARGO_MANIFEST_PATH")])
        .args(features.iter().filter(|(_, on)| *on).flat_map(|(name, _)| ["--features", name]))
        .args(["--profile".as_ref(), if profile == "debug" { "dev".as_ref() } else { profile }])
        .args(["--target-dir".as_ref(), output.ancestors().nth(depth).unwrap()])
        .output()
        .unwrap();
    assert!(build.status.success(), "{}", String::from_utf8_lossy(&build.stderr));
    output.join("examples")
});

pub(crate) fn path_of(example: &str) -> PathBuf {
    EXAMPLES.join(example).with_extension(env::consts::EXE_EXTENSION)
}

pub(crate) fn example(name: &str) -> Command {
    command(&path_of(name))
}

pub(crate) fn command(program: &Path) -> Command {
    let mut command = Command::new(program);
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// A process that does not outlive its test.
pub(crate) struct Running(pub(crate) Child);

impl Running {
    pub(crate) fn start(command: &mut Command) -> Self {
        Self(command.spawn().unwrap())
    }

    /// Reads the pipes that the test has not taken, and waits for the exit.
    pub(crate) fn finish(mut self) -> Finished {
        let (stdout, stderr) = (collect(self.0.stdout.take()), collect(self.0.stderr.take()));
        let deadline = Instant::now() + LIMIT;
        let status = loop {
            if let Some(status) = self.0.try_wait().unwrap() {
                break status;
            }
            assert!(Instant::now() < deadline, "the program did not end");
            thread::sleep(Duration::from_millis(5));
        };
        let stderr = String::from_utf8(stderr.join().unwrap()).expect("messages are text");
        Finished { status, stdout: stdout.join().unwrap(), stderr }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

fn collect(pipe: Option<impl Read + Send + 'static>) -> thread::JoinHandle<Vec<u8>> {
    thread::spawn(|| {
        let mut bytes = Vec::new();
        if let Some(mut pipe) = pipe {
            pipe.read_to_end(&mut bytes).unwrap();
        }
        bytes
    })
}

pub(crate) struct Finished {
    pub(crate) status: ExitStatus,
    pub(crate) stdout: Vec<u8>,
    pub(crate) stderr: String,
}

impl Finished {
    /// The output of a program that succeeded.
    #[track_caller]
    pub(crate) fn text(self) -> String {
        assert!(self.status.success(), "{}: {}", self.status, self.stderr);
        String::from_utf8(self.stdout).unwrap()
    }

    /// A panic would exit with 101.
    #[track_caller]
    pub(crate) fn assert_failed_with(&self, message: &str) {
        assert_eq!(self.status.code(), Some(1), "{}", self.stderr);
        assert!(self.stderr.contains(message), "no {message:?} in {:?}", self.stderr);
    }
}

pub(crate) fn run(command: &mut Command) -> Finished {
    Running::start(command).finish()
}

/// The lines of a pipe, as they come.
pub(crate) struct Lines(mpsc::Receiver<String>);

impl Lines {
    pub(crate) fn of(pipe: impl Read + Send + 'static) -> Self {
        let (sender, lines) = mpsc::channel();
        let read = BufReader::new(pipe).lines().map_while(Result::ok);
        thread::spawn(move || read.for_each(|line| _ = sender.send(line)));
        Self(lines)
    }

    #[track_caller]
    pub(crate) fn next(&self) -> String {
        self.0.recv_timeout(LIMIT).expect("the program should print another line")
    }
}
