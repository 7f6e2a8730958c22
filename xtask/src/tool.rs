//! Pinned tools, installed under `target/` on first use.

use std::env::consts::EXE_SUFFIX;
use std::path::PathBuf;

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::workspace;

/// Returns the program behind `cargo subcommand` at `version`.
/// One on the `PATH` serves, if it is that version.
pub(crate) fn install(sh: &Shell, subcommand: &str, version: &str) -> Result<PathBuf> {
    let name = &format!("cargo-{subcommand}");
    let root = workspace::root().join("target/tools");
    let ours = root.join(format!("bin/{name}{EXE_SUFFIX}"));
    for program in [ours.clone(), name.into()] {
        let answer = cmd!(sh, "{program} {subcommand} --version").ignore_stderr().read();
        if answer.is_ok_and(|answer| answer == format!("{name} {version}")) {
            return Ok(program);
        }
    }
    // An unoptimised build saves minutes, and these tools mostly wait for cargo.
    cmd!(sh, "cargo install {name}@{version} --debug --locked --force --root {root}").run()?;
    Ok(ours)
}
