//! `cargo xtask api`: makes every change to the public API a deliberate one.

use anyhow::{Result, ensure};
use similar::TextDiff;
use xshell::{Shell, cmd};

use crate::workspace::{self, INTERNAL};

/// rustdoc's JSON is unstable, and the listings also differ from one release to the next.
const RUST: &str = "1.95";

/// Auto traits that stable code cannot name, and so cannot rely on.
const UNSTABLE_TRAITS: [&str; 2] = ["core::marker::Freeze for", "core::marker::UnsafeUnpin for"];

pub(crate) fn run(sh: &Shell, update: bool) -> Result<()> {
    let rustdoc = cmd!(sh, "rustdoc --version").read()?;
    ensure!(
        rustdoc.starts_with(&format!("rustdoc {RUST}.")),
        "the listings need Rust {RUST}, and this is {rustdoc}: try `cargo +{RUST} xtask api`"
    );
    let crates = workspace::crates(sh)?;
    cmd!(sh, "cargo doc --no-deps --all-features --target-dir target/api")
        .args(workspace::select(&crates))
        .env("RUSTC_BOOTSTRAP", "1")
        .env("RUSTDOCFLAGS", "-Z unstable-options --output-format json")
        .run()?;

    let mut changed = Vec::new();
    for each in &crates {
        let (file, listing) = (format!("api/{}.txt", each.name), list(sh, &each.name)?);
        let committed = if sh.path_exists(&file) { sh.read_file(&file)? } else { String::new() };
        if update {
            sh.write_file(file, listing)?;
        } else if committed != listing {
            let diff = TextDiff::from_lines(&committed, &listing);
            print!("{}", diff.unified_diff().context_radius(0).header(&file, "the code"));
            changed.push(&*each.name);
        }
    }
    let changed = changed.join(", ");
    ensure!(
        changed.is_empty(),
        "the public API of {changed} has changed; if that is meant, run `cargo xtask api --update`"
    );
    println!("The listings in api/ match the code.");
    Ok(())
}

fn list(sh: &Shell, name: &str) -> Result<String> {
    let json = format!("target/api/doc/{}.json", name.replace('-', "_"));
    let all = cmd!(sh, "cargo run --quiet -p xtask --features list-api --bin list-api {json}");
    let all = all.read()?;
    let stable = all.lines().filter(|line| !UNSTABLE_TRAITS.iter().any(|t| line.contains(t)));
    // A re-export is listed by name only, so its methods must be listed where it is defined.
    let public = stable.filter(|line| name != INTERNAL || line.contains("ManualClock"));
    Ok(public.flat_map(|line| [line, "\n"]).collect())
}
