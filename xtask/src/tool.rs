//! Pinned tools, installed under `target/` on first use.

use std::env::consts::EXE_SUFFIX;
use std::path::PathBuf;

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::workspace;

/// Returns the path of the program `name` at `version`.
pub(crate) fn install(sh: &Shell, name: &str, version: &str) -> Result<PathBuf> {
    let root = workspace::root().join("target/tools");
    let installed = cmd!(sh, "cargo install --list --root {root}").read()?;
    if !installed.contains(&format!("{name} v{version}:")) {
        // An unoptimised build saves minutes, and these tools mostly wait for cargo.
        cmd!(sh, "cargo install {name}@{version} --debug --locked --root {root}").run()?;
    }
    Ok(root.join(format!("bin/{name}{EXE_SUFFIX}")))
}
