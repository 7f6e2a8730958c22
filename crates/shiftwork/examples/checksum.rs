//! Hashes every regular file under a directory, for `sha256sum --check`.
//!
//! ```text
//! cargo run --release --example checksum -- [DIR] > SHA256SUMS
//! ```
//!
//! DIR is `crates` by default. Symbolic links inside it are not followed.

use std::env;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base16ct::HexDisplay;
use indicatif::{HumanBytes, ProgressBar};
use sha2::{Digest, Sha256};
use shiftwork::{CancelToken, Growth, ThreadPool, Timer};
use walkdir::{DirEntry, WalkDir};

/// Together with the walk's, they stay within macOS's default limit of 256.
const MOST_OPEN_FILES: usize = 128;

static FILES: AtomicU64 = AtomicU64::new(0);
static BYTES: AtomicU64 = AtomicU64::new(0);

fn main() -> Result<ExitCode> {
    ensure!(env::args_os().len() <= 2, "usage: checksum [DIR]");
    let root = PathBuf::from(env::args_os().nth(1).unwrap_or("crates".into()));
    root.read_dir().with_context(|| format!("cannot list {root:?}"))?;

    // One thread for each CPU, and more while they pay: with a cold cache or a distant disk.
    let pool = ThreadPool::builder()
        .growth(Growth::Adaptive)
        .max_threads(MOST_OPEN_FILES)
        .queue_capacity(64)
        .build()?;
    let timer = Timer::new();
    let bar = show_progress(&timer)?;

    // The map takes a file only when the pool has room, so the walk never runs ahead.
    let files = WalkDir::new(&root)
        .max_open(64) // Any deeper, and the rest of a directory is listed into memory.
        .into_iter()
        .filter(|entry| entry.as_ref().map_or(true, |entry| entry.file_type().is_file()));
    let mut failures = 0;
    for result in pool.map(files, checksum).unordered() {
        match result? {
            Ok(line) => bar
                .suspend(|| io::stdout().write_all(&line))
                .context("cannot write to standard output")?,
            Err(error) => {
                bar.suspend(|| eprintln!("{error:#}"));
                failures += 1;
            }
        }
    }

    drop(timer);
    bar.finish_and_clear();
    eprintln!("{}, {failures} unreadable", progress());
    Ok(if failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Shows a spinner on a terminal, and a line each second in a log.
fn show_progress(timer: &Timer) -> Result<ProgressBar> {
    let bar = ProgressBar::new_spinner();
    if bar.is_hidden() {
        let period = Duration::from_secs(1);
        timer.schedule_at_fixed_rate(period, period, || eprintln!("{} so far", progress()))?;
    } else {
        let (bar, period) = (bar.clone(), Duration::from_millis(100));
        timer.schedule_at_fixed_rate(period, period, move || bar.set_message(progress()))?;
    }
    Ok(bar)
}

fn progress() -> String {
    format!("hashed {} files ({})", FILES.load(Relaxed), HumanBytes(BYTES.load(Relaxed)))
}

/// The line of output for one file. Errors quote its name, which may hold control characters.
fn checksum(entry: Result<DirEntry, walkdir::Error>) -> Result<Vec<u8>> {
    let path = entry.map_err(unreadable)?.into_path();
    let digest = hash(&path).with_context(|| format!("cannot read {path:?}"))?;
    FILES.fetch_add(1, Relaxed);
    Ok(line(&digest, &path))
}

fn unreadable(error: walkdir::Error) -> anyhow::Error {
    let what = format!("cannot list {:?}", error.path().unwrap_or(Path::new("a directory")));
    // The only other kind of error is a loop, which takes following links.
    anyhow::Error::new(error.into_io_error().unwrap_or(io::ErrorKind::Other.into())).context(what)
}

fn hash(path: &Path) -> Result<[u8; 32]> {
    let (mut file, mut hasher, mut buffer) = (File::open(path)?, Sha256::new(), [0; 64 * 1024]);
    let token = CancelToken::current();
    while let length @ 1.. = file.read(&mut buffer)? {
        token.check()?; // Leaving the loop in `main` drops the map, which cancels its tasks.
        hasher.update(&buffer[..length]);
        BYTES.fetch_add(length as u64, Relaxed);
    }
    Ok(hasher.finalize().into())
}

/// In `sha256sum`'s format, a leading backslash says that the name has escapes.
fn line(digest: &[u8], path: &Path) -> Vec<u8> {
    let name = path.as_os_str().as_encoded_bytes();
    let mut escaped = Vec::new();
    for byte in name {
        match byte {
            b'\\' | b'\n' | b'\r' => escaped.extend(byte.escape_ascii()),
            _ => escaped.push(*byte),
        }
    }
    let marker = if escaped == name { "" } else { "\\" };
    [format!("{marker}{:x}  ", HexDisplay(digest)).as_bytes(), &escaped, b"\n"].concat()
}
