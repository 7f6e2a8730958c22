//! Takes samples, each in a process of its own.

use std::process::{self, Command, Stdio};
use std::sync::mpsc::{self, TryRecvError};
use std::{env, hint, io, panic, thread};

use anyhow::{Context, Result};

use crate::results::{Results, Sample};
use crate::row::{Contender, Machine, Row};

pub(crate) fn measure(row: &Row, rounds: usize) -> Result<Results<'_>> {
    let _busy = (row.machine == Machine::BesideBusyLoop).then(busy_loop);
    let mut results = Results::new(row);
    for round in 0..if row.is_count { 1 } else { rounds } {
        // The order rotates, so that nobody always runs in the wake of the same neighbour.
        for turn in 0..results.series.len() {
            let series = &mut results.series[(round + turn) % row.contenders.len()];
            if !series.is_hopeless() {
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

fn sample_in_child(row: &Row, contender: &Contender) -> Result<Sample> {
    let mut child = Command::new(env::current_exe()?)
        .args(["sample", &row.name, &contender.name])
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
