//! Takes samples, each in a process of its own.

use std::env::consts::EXE_SUFFIX;
use std::path::{Path, PathBuf};
use std::process::{self, Command, Stdio};
use std::sync::mpsc::{self, TryRecvError};
use std::{env, hint, io, panic, thread};

use anyhow::{Context, Result, ensure};

use crate::results::{Results, Sample};
use crate::row::{Build, Contender, Machine, Role, Row};
use crate::{cache_line, cores};

pub(crate) fn measure(row: &Row, rounds: usize, is_quick: bool) -> Result<Results<'_>> {
    let _busy = (row.machine == Machine::BesideBusyLoop).then(busy_loop);
    let mut results = Results::new(row);
    for round in 0..rounds.min(row.most_rounds) {
        results.line_trips.extend(cache_line::round_trip());
        let only_peer = (is_quick && round > 0).then(|| results.rival()).flatten();
        let only_peer = only_peer.map(|series| &series.contender.name);
        let takes_part = |each: &Contender| {
            each.role == Role::Ours || only_peer.is_none_or(|name| *name == each.name)
        };
        // The order rotates, so that nobody always runs in the wake of the same neighbour.
        for turn in 0..results.series.len() {
            let series = &mut results.series[(round + turn) % row.contenders.len()];
            if takes_part(series.contender) && !series.is_hopeless() {
                series.samples.push(sample_in_child(row, series.contender)?);
            }
        }
    }
    Ok(results)
}

/// Keeps one CPU busy until the result is dropped. The loop runs in this
/// process, so that its CPU time is not charged to a sample.
fn busy_loop() -> mpsc::Sender<()> {
    let (keep_going, signal) = mpsc::channel();
    thread::spawn(move || {
        while signal.try_recv() == Err(TryRecvError::Empty) {
            (0..10_000).for_each(|step| _ = hint::black_box(step));
        }
    });
    keep_going
}

pub(crate) fn program_for(contender: &Contender) -> Result<PathBuf> {
    let this = env::current_exe()?;
    let name = match contender.build {
        Build::Plain => return Ok(this),
        Build::Instrumented => "instrumented",
        Build::TimedLocks => "timed-locks",
    };
    let other = this.with_file_name(format!("shiftwork-benches-{name}{EXE_SUFFIX}"));
    let built = |program: &Path| program.metadata()?.modified();
    let this_built = built(&this)?;
    ensure!(
        built(&other).is_ok_and(|other_built| other_built >= this_built),
        "{} is missing or stale: `cargo xtask bench --build` builds it",
        other.display()
    );
    Ok(other)
}

fn sample_in_child(row: &Row, contender: &Contender) -> Result<Sample> {
    let mut child = Command::new(program_for(contender)?)
        .args(["sample", &row.name, &contender.name, "--cores", &cores::count().to_string()])
        .stdout(Stdio::piped())
        .spawn()
        .context("cannot start a sample")?;
    let stdout = child.stdout.take().expect("stdout is piped");
    let (sender, output) = mpsc::channel();
    thread::spawn(move || sender.send(io::read_to_string(stdout)));

    let Ok(text) = output.recv_timeout(row.time_limit) else {
        child.kill()?;
        child.wait()?;
        return Ok(Sample::CutOff);
    };
    Ok(if child.wait()?.success() { text?.trim().parse()? } else { Sample::Failed })
}

/// Takes one sample in this process, and prints it.
pub(crate) fn sample(row: &Row, contender: &Contender) -> Result<()> {
    ensure!(contender.build == Build::THIS, "this contender needs the {:?} build", contender.build);
    // A check that fails on a worker must not be contained by its pool, and pass for a hang.
    let label = format!("{} in {}", contender.name, row.name);
    panic::set_hook(Box::new(move |panic| {
        eprintln!("{label} {panic}");
        process::exit(1);
    }));
    #[cfg(target_os = "linux")]
    if row.machine == Machine::OneCpu {
        crate::linux::pin_to_one_cpu()?;
    }
    println!("{}", (contender.sample)());
    Ok(())
}
