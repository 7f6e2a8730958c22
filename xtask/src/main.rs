//! The project's checks and chores, run as `cargo xtask COMMAND`.

mod api;
mod bench;
mod cross;
mod loom;
mod mutants;
mod oldest;
mod package;
mod planted;
mod postgres;
mod sanitizers;
mod soak;
mod tool;
mod verify;
mod workspace;

use std::process::ExitCode;

use anyhow::{Result, bail};
use pico_args::Arguments;
use xshell::Shell;

const USAGE: &str = "\
Usage: cargo xtask COMMAND

  verify                  Format, lints, tests, docs, dependency rules and loom models
  loom [--deep] [FILTER]  The loom models: all, one crate's, or those whose name holds FILTER
                          --deep allows each model one more preemption
  planted [FILTER]        Plant each bug of xtask/planted in a copy; its model must fail
  mutants [ARGS]          cargo-mutants on the files that .cargo/mutants.toml names
  asan [ARGS]             The tests under AddressSanitizer; needs nightly
  tsan [ARGS]             The tests under ThreadSanitizer; needs rust-src
  cross SYSTEM [ARGS]     The tests for aarch64 under qemu or windows under wine; type-check macos
  oldest [--toolchain DIR]
                          A user's build on the oldest Rust, in both editions
  api [--update]          Compare the public API with the listings in api/, or rewrite them
  package                 Build the packages, and use them from outside the checkout
  bench [ARGS]            Measure beside the peers; `bench --help` says more
  postgres [ARGS]         The jobs' tests on a throw-away server; needs Debian's postgresql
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
        // These hand their arguments on, `--help` among them.
        Some("asan") => sanitizers::address(sh, &args.finish()),
        Some("bench") => bench::run(args),
        Some("cross") => cross::run(sh, args.subcommand()?.as_deref(), &args.finish()),
        Some("tsan") => sanitizers::thread(sh, &args.finish()),
        Some("mutants") => mutants::run(sh, args),
        Some("postgres") => postgres::run(sh, &args.finish()),
        Some("soak") => soak::run(sh, &args.finish()),
        _ if args.contains(["-h", "--help"]) => {
            print!("{USAGE}");
            Ok(())
        }
        Some("verify") => finish(args).and_then(|()| verify::run(sh)),
        Some("loom") => loom::run(sh, args.contains("--deep"), &filter(args)?),
        Some("planted") => planted::run(sh, &filter(args)?),
        Some("api") if args.contains("--update") => finish(args).and_then(|()| api::update(sh)),
        Some("api") => finish(args).and_then(|()| api::check(sh)),
        Some("oldest") => {
            let toolchain = args.opt_value_from_str("--toolchain")?;
            finish(args).and_then(|()| oldest::run(sh, toolchain))
        }
        Some("package") => finish(args).and_then(|()| package::run(sh)),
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
