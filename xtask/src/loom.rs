//! `cargo xtask loom`: runs the `loom` test target of every crate that has one.

use anyhow::{Result, ensure};
use xshell::{Cmd, Shell, cmd};

use crate::workspace;

pub(crate) fn run(sh: &Shell, deep: bool, filter: &str) -> Result<()> {
    let mut crates = workspace::crates(sh)?;
    crates.retain(|each| each.has_models);
    ensure!(!crates.is_empty(), "no crate has a test target named `loom`");
    let (packages, name) = match crates.iter().find(|each| each.name == filter) {
        Some(named) => (workspace::select([named]), ""),
        None => (workspace::select(&crates), filter),
    };
    let found = models(sh, &packages)?.iter().any(|model| model.contains(name));
    ensure!(found, "no model matches `{filter}`");

    let _deep = deep.then(|| sh.push_env("SHIFTWORK_LOOM_EXTRA_PREEMPTIONS", "1"));
    Ok(test(sh, &packages).args(["--no-fail-fast", "--", name]).run()?)
}

/// Builds the models of `packages`, and returns their names.
pub(crate) fn models(sh: &Shell, packages: &[&str]) -> Result<Vec<String>> {
    let list = test(sh, packages).args(["--quiet", "--", "--list"]).read()?;
    Ok(list.lines().filter_map(|line| line.strip_suffix(": test")).map(str::to_owned).collect())
}

pub(crate) fn test<'a>(sh: &'a Shell, packages: &[&str]) -> Cmd<'a> {
    cargo(sh, "test").args(packages).args(["--test", "loom"])
}

/// Builds in a directory of its own, so that the flag does not evict ordinary builds.
pub(crate) fn cargo<'a>(sh: &'a Shell, subcommand: &str) -> Cmd<'a> {
    cmd!(sh, "cargo {subcommand} --profile loom --target-dir target/loom")
        .env("RUSTFLAGS", "--cfg shiftwork_loom")
}
