//! `cargo xtask bench`: builds and runs `benches/`.

use std::ffi::OsString;

use anyhow::Result;
use xshell::{Shell, cmd};

pub(crate) fn run(args: &[OsString]) -> Result<()> {
    // A new shell is in the caller's directory, where the paths among the arguments start.
    let sh = Shell::new()?;
    Ok(cmd!(sh, "cargo run --release -p shiftwork-benches -- {args...}").run()?)
}
