//! `cargo xtask oldest`: the oldest Rust that users may have, and both ends of parking_lot.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use pico_args::Arguments;
use xshell::{Shell, cmd};

use crate::workspace::{self, Crate, SYNC};

/// What shiftwork-sync asks of parking_lot, and the lowest and the highest that this allows.
const RANGE: &str = ">=0.12, <0.14";
const ENDS: [&str; 2] = ["=0.12.0", "0.13"];

pub(crate) fn run(sh: &Shell, mut args: Arguments) -> Result<()> {
    let toolchain = args.opt_value_from_str("--toolchain")?;
    let copy = sh.create_dir("target/oldest/workspace")?;
    workspace::mirror(sh, &copy)?;
    build_as_a_user(sh, toolchain)?;
    let _inside = sh.push_dir(copy);
    test_both_ends(sh, &args.finish())
}

/// A new project depends on every crate with every feature, and the old cargo picks the versions.
fn build_as_a_user(sh: &Shell, toolchain: Option<PathBuf>) -> Result<()> {
    let manifest: toml::Table = sh.read_file("Cargo.toml")?.parse()?;
    let rust = manifest["workspace"]["package"]["rust-version"].as_str();
    let rust = rust.context("the workspace names no rust-version")?;
    let mut manifest = "[workspace]\n[package]\nname = 'user'\nedition = '2024'\n".to_owned();
    for Crate { name, features, .. } in workspace::crates(sh)?.into_iter().filter(Crate::is_public)
    {
        let path = format!("../workspace/crates/{name}");
        manifest += &format!("[dependencies.{name}]\npath = '{path}'\nfeatures = {features:?}\n");
    }
    let program = sh.read_file("xtask/programs/shiftwork.rs")?;
    let _inside = sh.push_dir(sh.create_dir("target/oldest/user")?);
    sh.write_file("Cargo.toml", manifest)?;
    sh.write_file("src/main.rs", program)?;
    sh.remove_path("Cargo.lock")?;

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
    cmd!(sh, "cargo run").run().with_context(|| format!("a user's build fails on Rust {rust}"))
}

fn test_both_ends(sh: &Shell, args: &[OsString]) -> Result<()> {
    // The benchmarks' peers have needs of their own for parking_lot.
    sh.write_file("Cargo.toml", sh.read_file("Cargo.toml")?.replace(r#""benches", "#, ""))?;
    let file = format!("crates/{SYNC}/Cargo.toml");
    let manifest = sh.read_file(&file)?;
    ensure!(manifest.contains(RANGE), "{file} no longer asks for parking_lot `{RANGE}`");
    for end in ENDS {
        eprintln!("== parking_lot {end}");
        sh.write_file(&file, manifest.replace(RANGE, end))?;
        cmd!(sh, "cargo test --tests --all-features {args...}").run()?;
    }
    Ok(())
}
