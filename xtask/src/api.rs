//! `cargo xtask api`: makes every change of the public API show in review.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use similar::TextDiff;
use xshell::{Shell, cmd};

use crate::workspace;

/// rustdoc's JSON is unstable, and the listings also differ from one release to the next.
const RUST: &str = "1.95";

/// Each crate's listing, by the path of its file.
type Listings = BTreeMap<String, String>;

pub(crate) fn update(sh: &Shell) -> Result<()> {
    let listings = list(sh)?;
    sh.remove_path("api")?;
    Ok(listings.iter().try_for_each(|(file, listing)| sh.write_file(file, listing))?)
}

pub(crate) fn check(sh: &Shell) -> Result<()> {
    let mut changed = Vec::new();
    for (file, listing) in list(sh)? {
        let committed = if sh.path_exists(&file) { sh.read_file(&file)? } else { String::new() };
        if committed != listing {
            let diff = TextDiff::from_lines(&committed, &listing);
            print!("{}", diff.unified_diff().context_radius(0).header(&file, "the code"));
            changed.push(file);
        }
    }
    let changed = changed.join(", ");
    ensure!(
        changed.is_empty(),
        "the public API differs from {changed}; if that is meant, run `cargo xtask api --update`"
    );
    println!("The listings in api/ match the code.");
    Ok(())
}

fn list(sh: &Shell) -> Result<Listings> {
    let rustdoc = cmd!(sh, "rustdoc --version").read()?;
    ensure!(
        rustdoc.starts_with(&format!("rustdoc {RUST}.")),
        "the listings need Rust {RUST}, and this is {rustdoc}: try `cargo +{RUST} xtask api`"
    );
    let mut crates = workspace::crates(sh)?;
    // It is internal, but has `ManualClock`.
    crates.retain(|each| each.is_public() || each.name == workspace::SYNC);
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
    let read = |name| Ok((format!("api/{name}.txt"), sh.read_file(file(name, "txt"))?));
    crates.iter().map(|each| read(&each.name)).collect()
}
