//! `cargo xtask oldest`: a user's build on the oldest Rust that we promise.

use std::env;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::workspace::{self, Crate, FACADE};

/// A project of edition 2021 takes the newest dependencies, whatever Rust they need.
const EDITIONS: [&str; 2] = ["2021", "2024"];

/// A new project depends on every crate with every feature, and the old cargo picks the versions.
pub(crate) fn run(sh: &Shell, toolchain: Option<PathBuf>) -> Result<()> {
    let crates = workspace::crates(sh)?;
    let facade = crates.iter().find(|each| each.name == FACADE).context("there is no facade")?;
    let rust = &facade.rust_version;
    let mut dependencies = String::new();
    for Crate { name, features, .. } in crates.iter().filter(|each| each.is_public()) {
        let path = format!("../workspace/crates/{name}");
        dependencies += &format!("{name} = {{ path = '{path}', features = {features:?} }}\n");
    }
    workspace::mirror(sh, &sh.create_dir("target/oldest/workspace")?)?;
    let program = sh.read_file("xtask/programs/shiftwork.rs")?;
    let _inside = sh.push_dir(sh.create_dir("target/oldest/user")?);
    sh.write_file("src/main.rs", program)?;

    let bin = toolchain.map(|directory| directory.join("bin"));
    let path = env::var_os("PATH").unwrap_or_default();
    let path = env::join_paths(bin.into_iter().chain(env::split_paths(&path)))?;
    let _path = sh.push_env("PATH", path);
    let _rustup = sh.push_env("RUSTUP_TOOLCHAIN", format!("{rust}.0"));
    let version = cmd!(sh, "rustc --version").ignore_stderr().read().unwrap_or_default();
    ensure!(
        version.starts_with(&format!("rustc {rust}.")),
        "nothing was checked: Rust {rust} is missing. Try `rustup toolchain install {rust}.0`, \
         or name its directory with `--toolchain`"
    );
    for edition in EDITIONS {
        let package = format!("[workspace]\n[package]\nname = 'user'\nedition = '{edition}'");
        sh.write_file("Cargo.toml", format!("{package}\n[dependencies]\n{dependencies}"))?;
        sh.remove_path("Cargo.lock")?;
        let context = || format!("a project of edition {edition} fails on Rust {rust}");
        cmd!(sh, "cargo run").run().with_context(context)?;
    }
    Ok(())
}
