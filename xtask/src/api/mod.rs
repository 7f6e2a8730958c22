//! `cargo xtask api`: keeps the released API whole, and makes every addition a deliberate one.

mod promises;

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use similar::TextDiff;
use xshell::{Shell, cmd};

use crate::workspace;

/// rustdoc's JSON is unstable, and the listings also differ from one release to the next.
const RUST: &str = "1.95";

const CURRENT: &str = "api";
const RELEASED: &str = "api/released";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Mode {
    Check,
    /// Rewrites the current listings.
    Update,
    /// Makes the current listings the released ones.
    Release,
}

/// Each crate's listing, by the name of its file.
type Listings = BTreeMap<String, String>;

pub(crate) fn run(sh: &Shell, mode: Mode) -> Result<()> {
    let listings = list(sh)?;
    check_released(sh, &listings)?;
    let mut changed = Vec::new();
    for (name, listing) in &listings {
        let file = format!("{CURRENT}/{name}");
        let committed = if sh.path_exists(&file) { sh.read_file(&file)? } else { String::new() };
        if mode == Mode::Update {
            sh.write_file(file, listing)?;
        } else if committed != *listing {
            let diff = TextDiff::from_lines(&committed, listing);
            print!("{}", diff.unified_diff().context_radius(0).header(&file, "the code"));
            changed.push(file);
        }
    }
    let changed = changed.join(", ");
    ensure!(
        changed.is_empty(),
        "the public API differs from {changed}; if that is meant, run `cargo xtask api --update`"
    );
    if mode == Mode::Release {
        for (name, listing) in &listings {
            sh.write_file(format!("{RELEASED}/{name}"), listing)?;
        }
    }
    println!("The listings in {CURRENT}/ match the code, and keep all that {RELEASED}/ promises.");
    Ok(())
}

fn check_released(sh: &Shell, listings: &Listings) -> Result<()> {
    let mut broken = 0;
    for file in sh.read_dir(RELEASED)? {
        let name = file.file_name().context("a listing has no name")?.to_string_lossy();
        let current = listings.get(&*name).map_or("", String::as_str);
        for line in promises::broken(&sh.read_file(&file)?, current) {
            println!("broken: {line}");
            broken += 1;
        }
    }
    ensure!(
        broken == 0,
        "the code no longer keeps {broken} of the lines in {RELEASED}/, which users' programs rely \
         on. The listings in target/api/doc/*.txt show what it has instead"
    );
    Ok(())
}

fn list(sh: &Shell) -> Result<Listings> {
    let rustdoc = cmd!(sh, "rustdoc --version").read()?;
    ensure!(
        rustdoc.starts_with(&format!("rustdoc {RUST}.")),
        "the listings need Rust {RUST}, and this is {rustdoc}: try `cargo +{RUST} xtask api`"
    );
    let crates = workspace::crates(sh)?;
    cmd!(sh, "cargo doc --no-deps --all-features --target-dir target/api")
        .args(workspace::select(&crates))
        .env("RUSTC_BOOTSTRAP", "1")
        .env("RUSTDOCFLAGS", "-Z unstable-options --output-format json --document-hidden-items")
        .run()?;

    let file = |name: &str, end| format!("target/api/doc/{}.{end}", name.replace('-', "_"));
    cmd!(sh, "cargo run --quiet -p xtask --features list-api --bin list-api")
        .args(crates.iter().map(|each| file(&each.name, "json")))
        .quiet()
        .run()?;
    let read = |name| Ok((format!("{name}.txt"), sh.read_file(file(name, "txt"))?));
    crates.iter().map(|each| read(&each.name)).collect()
}
