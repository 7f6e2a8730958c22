//! The project's checks and chores, run as `cargo xtask COMMAND`.

mod loom;
mod planted;
mod tool;
mod verify;
mod workspace;

use std::process::ExitCode;

use anyhow::{Result, bail};
use pico_args::Arguments;
use xshell::{Shell, cmd};

const USAGE: &str = "\
Usage: cargo xtask COMMAND

  verify                  Format, lints, tests, docs, dependency rules and loom models
  loom [--deep] [FILTER]  The loom models: all, one crate's, or those whose name holds FILTER
                          --deep allows each model one more preemption
  planted [FILTER]        Plant each bug of xtask/planted in a copy; its model must fail
  bench [ARGS]            Measure beside the peers; `bench --help` says more
  soak [ARGS]             Random load with every task accounted for, on all CPUs and on one
";

fn main() -> ExitCode {
    match run(Arguments::from_env()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(mut args: Arguments) -> Result<()> {
    let sh = &Shell::new()?;
    sh.change_dir(workspace::root());
    match args.subcommand()?.as_deref() {
        Some("bench") => {
            // Stays in the caller's directory, where the paths among the arguments start.
            let (sh, args) = (Shell::new()?, args.finish());
            Ok(cmd!(sh, "cargo run --release -p shiftwork-benches -- {args...}").run()?)
        }
        Some("soak") => {
            let args = &args.finish();
            for cpus in [None, Some("--one-cpu")] {
                cmd!(
                    sh,
                    "cargo run --release -p shiftwork-tests --bin soak -- {args...} {cpus...}"
                )
                .run()?;
            }
            Ok(())
        }
        _ if args.contains(["-h", "--help"]) => {
            print!("{USAGE}");
            Ok(())
        }
        Some("verify") => finish(args).and_then(|()| verify::run(sh)),
        Some("loom") => loom::run(sh, args.contains("--deep"), &filter(args)?),
        Some("planted") => planted::run(sh, &filter(args)?),
        Some(unknown) => bail!("there is no command `{unknown}`\n\n{USAGE}"),
        None => bail!("a command is needed\n\n{USAGE}"),
    }
}

/// Takes the last, optional argument. The empty filter matches everything.
fn filter(mut args: Arguments) -> Result<String> {
    let filter = args.subcommand()?.unwrap_or_default();
    finish(args).map(|()| filter)
}

fn finish(args: Arguments) -> Result<()> {
    match args.finish().first() {
        Some(extra) => bail!("unexpected argument `{}`\n\n{USAGE}", extra.display()),
        None => Ok(()),
    }
}
