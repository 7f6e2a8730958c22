//! `cargo xtask mutants`: cargo-mutants on the files that `.cargo/mutants.toml` names.

use std::process::Command;

use anyhow::{Result, ensure};
use pico_args::Arguments;
use xshell::{Shell, cmd};

use crate::tool;

/// Each crate, the targets that are built for a mutant of it, and which of their tests run.
const SUITES: [(&str, &[&str], &[&str]); 4] = [
    ("shiftwork-pool", &["--lib"], &["rules::"]),
    ("shiftwork-delay-heap", &["--lib", "--test=delay"], &["--skip=queue::", "--skip=sleepers::"]),
    ("shiftwork-sizer", &["--lib"], &[]),
    ("shiftwork-backlog", &["--tests"], &[]),
];

/// The exit code when some mutant made the tests hang, whether or not another survived.
const SOME_HUNG: i32 = 3;

pub(crate) fn run(sh: &Shell, mut args: Arguments) -> Result<()> {
    let only: Option<String> = args.opt_value_from_str(["-p", "--package"])?;
    let (args, mut suites) = (&args.finish(), SUITES.to_vec());
    suites.retain(|&(package, ..)| only.as_ref().is_none_or(|only| only == package));
    ensure!(!suites.is_empty(), "only these are mutated: {:?}", SUITES.map(|it| it.0));

    let mutants = &tool::install(sh, "mutants", "27.1.0")?;
    let mut failed = Vec::new();
    for (package, targets, tests) in suites {
        let output = sh.create_dir(format!("target/mutants/{package}"))?;
        // Its tests are simulations, which run for longer than they take to optimise.
        let opt_level = if package == "shiftwork-sizer" { "1" } else { "0" };
        // The first failure is enough, and nobody reads it. `--fail-fast` is not stable yet.
        let command = cmd!(sh, "{mutants} mutants -p {package} --output {output} {args...}")
            .args(targets.iter().map(|target| format!("--cargo-arg={target}")))
            .args(["--", "--", "-Zunstable-options", "--fail-fast", "--test-threads=1"])
            .args(tests)
            .envs([("RUSTC_BOOTSTRAP", "1"), ("RUST_BACKTRACE", "0")])
            .envs([("PROPTEST_MAX_SHRINK_ITERS", "0"), ("CARGO_PROFILE_DEV_DEBUG", "false")])
            .env("CARGO_PROFILE_DEV_OPT_LEVEL", opt_level)
            .env("CARGO_MUTANTS_JOBS", std::thread::available_parallelism()?.to_string());
        let status = Command::from(command).status()?;
        // A hang does not go unnoticed.
        let only_hangs = status.code() == Some(SOME_HUNG)
            && sh.read_file(output.join("mutants.out/missed.txt"))?.is_empty();
        if !status.success() && !only_hangs {
            failed.push(package);
        }
    }
    ensure!(failed.is_empty(), "cargo-mutants failed for {failed:?}; see target/mutants");
    Ok(())
}
