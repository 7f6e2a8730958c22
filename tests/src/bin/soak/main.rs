//! Random load on real threads and the real clock, with every task accounted for.
//!
//! The load comes in rounds. Every other round goes to one veteran pool and timer,
//! which would show a slow leak. The rest each get a new pair with random settings,
//! which is shut down during the round or after it. Each round ends with a [`relay`], which
//! shows starvation, and some with a [`burst`]. A seed repeats the settings and each submitter's
//! choices, but not the order in which threads run.

mod audit;
mod burst;
mod ledger;
mod load;
mod relay;
mod site;

use std::alloc::System;
use std::process::{self, ExitCode};
use std::sync::{Arc, Mutex};
use std::time::Instant;
use std::{panic, thread};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use shiftwork_tests::{Progress, watch};
use stats_alloc::{INSTRUMENTED_SYSTEM, StatsAlloc};

use crate::ledger::{Planned, ROUND_TASKS};
use crate::site::{Owners, Site};

const USAGE: &str = "\
Usage: soak [--seed NUMBER] [--tasks NUMBER] [--one-cpu]

  --seed     Repeats an earlier run's choices (default: random)
  --tasks    How many tasks and timers to make (default: 10000000)
  --one-cpu  Pins the process to one CPU (Linux only)";

/// How far the heap at rest may rise above its size after the first round.
const HEAP_SLACK: usize = 256 * 1024;

const ROUNDS_PER_BURST: usize = 4;

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

/// The site of the round under way, for the report of a failure.
static CURRENT: Mutex<Option<Arc<Site>>> = Mutex::new(None);

fn main() -> ExitCode {
    let mut args = pico_args::Arguments::from_env();
    if args.contains(["-h", "--help"]) {
        println!("{USAGE}");
        return ExitCode::SUCCESS;
    }
    let Err(error) = run(args) else { return ExitCode::SUCCESS };
    report(&format!("{error:#}"));
    ExitCode::FAILURE
}

fn run(mut args: pico_args::Arguments) -> Result<()> {
    let seed = args.opt_value_from_str("--seed").context("--seed")?;
    let seed = seed.unwrap_or_else(|| fastrand::u64(..));
    let tasks = args.opt_value_from_str("--tasks").context("--tasks")?.unwrap_or(10_000_000);
    let one_cpu = args.contains("--one-cpu");
    let rest = args.finish();
    ensure!(rest.is_empty(), "unexpected argument {:?}\n\n{USAGE}", rest[0]);
    ensure!(tasks > 0, "--tasks must not be zero");
    if one_cpu {
        pin_to_one_cpu()?;
    }
    println!(
        "soak: seed {seed}, {tasks} tasks and timers, CPUs: {}",
        thread::available_parallelism()?
    );

    // The library would contain a failed assertion like any other panic.
    panic::set_hook(Box::new(move |panic| {
        if !panic.payload().is::<Planned>() {
            report(&format!("seed {seed}: {panic}"));
            process::exit(1);
        }
    }));
    watch(move |progress| soak(Rng::with_seed(seed), tasks, progress))
        .with_context(|| format!("seed {seed}"))
}

fn soak(mut rng: Rng, tasks: usize, progress: &Progress) -> Result<()> {
    let start = Instant::now();
    let mut summary = audit::Summary::default();
    let veteran = Owners::new(&mut rng)?;
    let (mut first_heap, mut most_heap) = (None, 0);
    for (round, done) in (0..tasks).step_by(ROUND_TASKS).enumerate() {
        let fresh = (round % 2 == 1).then(|| Owners::new(&mut rng)).transpose()?;
        let site = &fresh.as_ref().unwrap_or(&veteran).site;
        *CURRENT.lock().unwrap() = Some(Arc::clone(site));
        let begin = |stage| progress.begin(format!("round {round}, {stage}"));

        begin("under load");
        let ends_early = fresh.is_some() && rng.bool();
        load::round(site, &mut rng, ROUND_TASKS.min(tasks - done), ends_early);
        begin("coming to rest");
        audit::at_rest(site)?;
        if let Some(owners) = fresh {
            begin("terminating");
            audit::terminate(owners, &mut summary)?;
        }

        *CURRENT.lock().unwrap() = None;
        begin("in a relay");
        relay::race(&mut rng)?;
        if round % ROUNDS_PER_BURST == 0 {
            begin("after a burst");
            burst::leaves_little(&mut rng)?;
        }

        let heap = heap_size();
        let first = *first_heap.get_or_insert(heap);
        most_heap = most_heap.max(heap);
        ensure!(heap <= first + HEAP_SLACK, "the heap at rest grew from {first} to {heap} bytes");
    }
    progress.begin("terminating the veteran");
    *CURRENT.lock().unwrap() = Some(Arc::clone(&veteran.site));
    audit::terminate(veteran, &mut summary)?;
    ensure!(summary.tasks == tasks as u64, "only {} tasks were made", summary.tasks);

    print!("{summary}");
    println!("heap at rest: {} bytes at first, {most_heap} at most", first_heap.unwrap_or(0));
    println!("soak: passed in {:.1?}", start.elapsed());
    Ok(())
}

fn heap_size() -> usize {
    let heap = ALLOCATOR.stats();
    heap.bytes_allocated.saturating_sub(heap.bytes_deallocated)
}

fn report(failure: &str) {
    eprintln!("soak: {failure}");
    let Some(site) = CURRENT.lock().unwrap().clone() else { return };
    // The stats need locks, which a hung pool may hold.
    match watch(move |_| Ok(site.describe())) {
        Ok(description) => eprintln!("{description}"),
        Err(error) => eprintln!("the stats cannot be read: {}", error.root_cause()),
    }
}

/// Threads started from now on inherit the setting.
#[cfg(target_os = "linux")]
fn pin_to_one_cpu() -> Result<()> {
    use nix::sched::{CpuSet, sched_getcpu, sched_setaffinity};

    let mut cpus = CpuSet::new();
    cpus.set(sched_getcpu()?)?;
    sched_setaffinity(nix::unistd::Pid::from_raw(0), &cpus).context("cannot pin to one CPU")
}

#[cfg(not(target_os = "linux"))]
fn pin_to_one_cpu() -> Result<()> {
    println!("soak: --one-cpu has no effect on this system");
    Ok(())
}
