//! `cargo xtask mutants`: cargo-mutants on the files that `.cargo/mutants.toml` names.

use std::ffi::OsString;
use std::process::Command;

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::tool;

/// The exit code when some mutant made the tests hang, whether or not another survived.
const SOME_HUNG: i32 = 3;

pub(crate) fn run(sh: &Shell, args: &[OsString]) -> Result<()> {
    let mutants = tool::install(sh, "mutants", "27.1.0")?;
    let status = Command::from(cmd!(sh, "{mutants} mutants --output target {args...}")).status()?;
    // A mutant of a blocking queue often hangs, and a hang does not go unnoticed.
    let only_hangs = status.code() == Some(SOME_HUNG)
        && sh.read_file("target/mutants.out/missed.txt")?.is_empty();
    ensure!(status.success() || only_hangs, "cargo-mutants failed; see target/mutants.out");
    Ok(())
}
