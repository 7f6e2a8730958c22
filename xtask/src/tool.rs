//! The tools that checks need. Pinned ones are installed under `target/` on first use.

use std::env::consts::EXE_SUFFIX;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use xshell::{Cmd, Shell, cmd};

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

/// Fails with the command that installs `program`, unless it is on the `PATH`.
pub(crate) fn require(sh: &Shell, program: &str, install: &str) -> Result<()> {
    let answer = cmd!(sh, "{program} --version").quiet().ignore_status().output();
    ensure!(answer.is_ok(), "nothing was checked: {program} is missing. Try `{install}`");
    Ok(())
}

/// A `cargo` that builds std from source, and so can build for any target.
pub(crate) fn cargo_rebuilding_std(sh: &Shell) -> Result<Cmd<'_>> {
    let sysroot = PathBuf::from(cmd!(sh, "rustc --print sysroot").read()?);
    ensure!(
        sysroot.join("lib/rustlib/src/rust/library").exists(),
        "nothing was checked: std's source is missing from {}. Try `rustup component add rust-src`",
        sysroot.display()
    );
    // Unlike a flag, the environment also reaches a `cargo` that a test or a tool starts.
    Ok(cmd!(sh, "cargo").env("RUSTC_BOOTSTRAP", "1").env("CARGO_UNSTABLE_BUILD_STD", "std"))
}
