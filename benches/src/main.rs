//! Measures shiftwork beside its peers. `--help` says how.

// Each family of rows uses only part of what they share.
#![cfg_attr(not(all(feature = "pool", feature = "queue", feature = "timer")), allow(dead_code))]

mod allocator;
mod cache_line;
#[cfg(feature = "chart")]
mod chart;
mod cores;
mod csv;
mod headline;
#[cfg(feature = "jobs")]
mod jobs;
#[cfg(target_os = "linux")]
mod linux;
mod load;
#[cfg(feature = "locks")]
mod lock_holds;
mod outputs;
#[cfg(feature = "pool")]
mod pool;
#[cfg(feature = "queue")]
mod queue;
mod results;
mod row;
mod runner;
mod table;
mod tally;
#[cfg(feature = "timer")]
mod timer;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use pico_args::Arguments;

use crate::outputs::Outputs;
use crate::row::Row;

const USAGE: &str = "\
Measures shiftwork beside its peers. Run it as `cargo xtask bench ARGS`, which also takes:

  --features LIST  Builds these families, and not the default ones: pool, locks, queue, timer and
                   chart. There is also jobs, which compiles SQLite and waits for the disk.
  --build          Builds what ARGS need, and stops. Then run target/release/shiftwork-benches ARGS.

  [FILTER] [--quick] [--rounds N] [--only CONTENDERS] [OUTPUTS]
      Measures the rows whose name holds FILTER, or any of its parts between commas.
      The part `headline` stands for the twenty rows that lead docs/performance.md.
      --quick            For tuning: 3 rounds, and after the first only the peer to beat goes on
      --rounds N         Samples of each contender in each row (default 7)
      --only CONTENDERS  Leaves out the peers that this list, with commas between, does not name.
                         `--only shiftwork` leaves out all of them.

  list [FILTER]
      Names the rows, with their targets and contenders.

  report [FILTER] --from FILE [--from FILE]... [OUTPUTS]
      Reads saved samples. A row in a later file replaces the same row in an earlier one.

  sample ROW CONTENDER
      Takes one sample in this process, for a profiler.

OUTPUTS are any of:
  --csv FILE    Saves every sample
  --svg FILE    Draws the ratios of the headline rows
  --table FILE  Rewrites the tables of a Markdown page: that of the headline rows, between
                `<!-- headline -->` and `<!-- /headline -->`, and that of the `others` likewise.
                A table for which there is no row stays as it is.

The pool's rows about throughput are stated for two cores, as are the targets. With more cores, they
multiply their workers, and the submitters of their streams, by half the count. Every command takes
`--cores N` to assume another count. Give `report` the one that the samples were taken with.

Every sample runs in a fresh process, and checks by count and checksum that each item arrived once.
Contenders take turns, round by round. Lower is better in every row; a ratio is the peer's median
over ours. A stream ends after its count or 0.2 s, whichever comes first. A sample that overruns
its row's time limit is cut off. Rows that count bytes, allocations or wake-ups take one sample.
Build nothing else while measuring.

Each round also times a cache line's round trip between two cores. Under about 170 ns the cores
share a cache, which helps the peers more than us, so compare ratios only between like hosts.

These filters cover the rows, in parts of under 90 s each on two cores:
  pool/plain  pool/busy  pool/one-cpu  everyday  pool/burst,pool/locks  pool/growth,pool/cost,pool/lanes
  queue/cap,queue/unbounded  queue/growth,queue/cost,heap/  timer/cancel,timer/lateness,timer/cost  timer/fire
The exception is `sizing/`, whose rows take at most three rounds, and about ten minutes in all.
";

fn main() -> ExitCode {
    let result = run(Arguments::from_env()).inspect_err(|error| eprintln!("error: {error:#}"));
    result.map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn run(mut args: Arguments) -> Result<()> {
    if args.contains(["-h", "--help"]) {
        print!("{USAGE}");
        return Ok(());
    }
    if let Some(count) = args.opt_value_from_str("--cores")? {
        cores::assume(count);
    }
    match std::env::args().nth(1).as_deref() {
        Some(command @ ("list" | "report" | "sample")) => {
            args.subcommand()?;
            match command {
                "list" => list(args),
                "report" => report(args),
                _ => sample(args),
            }
        }
        _ => measure(args),
    }
}

/// What to measure, and how.
struct Plan {
    rows: Vec<Row>,
    rounds: usize,
    is_quick: bool,
    outputs: Outputs,
}

fn plan(mut args: Arguments) -> Result<Plan> {
    let is_quick = args.contains("--quick");
    let rounds = args.opt_value_from_str("--rounds")?;
    let rounds = rounds.map_or(if is_quick { 3 } else { 7 }, NonZeroUsize::get);
    let only: Option<String> = args.opt_value_from_str("--only")?;
    let outputs = Outputs::take(&mut args)?;
    let mut rows = filtered_rows(args)?;
    if let Some(only) = only {
        keep_peers(&mut rows, &Vec::from_iter(only.split(',')))?;
    }
    Ok(Plan { rows, rounds, is_quick, outputs })
}

fn measure(args: Arguments) -> Result<()> {
    let Plan { rows, rounds, is_quick, outputs } = plan(args)?;
    ensure!(!cfg!(debug_assertions), "an unoptimised build measures nothing: add --release");
    // A missing build should end the run now, not after minutes.
    for contender in rows.iter().flat_map(|row| &row.contenders) {
        runner::program_for(contender)?;
    }

    let mut all = Vec::new();
    // Saving before each row finds a bad path early, and keeps what an interrupted run measured.
    for row in &rows {
        outputs.save_samples(&all)?;
        let results = runner::measure(row, rounds, is_quick)?;
        println!("{}", table::in_full(&results));
        all.push(results);
    }
    outputs.write(&all)?;
    ensure!(!all.iter().any(results::Results::has_failure), "a sample failed its checks");
    Ok(())
}

fn keep_peers(rows: &mut [Row], names: &[&str]) -> Result<()> {
    for name in names {
        let known = *name == row::OURS || rows.iter().any(|row| row.contender(name).is_some());
        ensure!(known, "none of these rows has a contender named `{name}`");
    }
    for row in rows {
        row.contenders.retain(|each| each.role == row::Role::Ours || names.contains(&&*each.name));
    }
    Ok(())
}

fn list(args: Arguments) -> Result<()> {
    for row in plan(args)?.rows {
        let names = Vec::from_iter(row.contenders.iter().map(|each| &*each.name));
        println!("{}: {} ({})", row.name, row.title, row.unit);
        println!("    target {}; {}", table::target(&row), names.join(", "));
    }
    Ok(())
}

fn report(mut args: Arguments) -> Result<()> {
    let sources: Vec<PathBuf> = args.values_from_str("--from")?;
    let outputs = Outputs::take(&mut args)?;
    let rows = filtered_rows(args)?;
    ensure!(!sources.is_empty(), "a report needs at least one `--from FILE`");

    let all = csv::load(&sources, &rows)?;
    ensure!(!all.is_empty(), "the files hold no sample of these rows");
    print!("{}", table::markdown(&Vec::from_iter(&all)));
    outputs.write(&all)
}

fn sample(mut args: Arguments) -> Result<()> {
    let (row, contender): (String, String) = (args.free_from_str()?, args.free_from_str()?);
    let rows = filtered_rows(args)?;
    let row = rows.iter().find(|each| each.name == row).context("there is no such row")?;
    runner::sample(row, row.contender(&contender).context("the row has no such contender")?)
}

/// The rows that the last, optional argument picks.
fn filtered_rows(mut args: Arguments) -> Result<Vec<Row>> {
    let filter = args.subcommand()?.unwrap_or_default();
    if let Some(extra) = args.finish().first() {
        bail!("unexpected argument `{}`; see --help", extra.display());
    }
    let families: &[fn() -> Vec<Row>] = &[
        #[cfg(feature = "pool")]
        pool::rows,
        #[cfg(feature = "locks")]
        lock_holds::rows,
        #[cfg(feature = "queue")]
        queue::rows,
        #[cfg(feature = "timer")]
        timer::rows,
        #[cfg(feature = "jobs")]
        jobs::rows,
    ];
    let mut rows = Vec::from_iter(families.iter().flat_map(|family| family()));
    let picks = |part, name: &str| match part {
        headline::FILTER => headline::has(name),
        _ => name.contains(part),
    };
    rows.retain(|row| filter.split(',').any(|part| picks(part, &row.name)));
    ensure!(!rows.is_empty(), "no row of this build matches `{filter}`; `list` names them");
    Ok(rows)
}
