//! `cargo xtask soak`: the soak test on all CPUs, then pinned to one.

use std::ffi::OsString;

use anyhow::Result;
use xshell::{Shell, cmd};

pub(crate) fn run(sh: &Shell, args: &[OsString]) -> Result<()> {
    let soak = || cmd!(sh, "cargo run --release -p shiftwork-tests --bin soak -- {args...}");
    soak().run()?;
    Ok(soak().arg("--one-cpu").run()?)
}
