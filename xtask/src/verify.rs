//! `cargo xtask verify`: what every change must pass, quickest checks first.

use std::time::Instant;

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::{loom, planted, tool, workspace};

const DENY_WARNINGS: [&str; 3] = ["--", "-D", "warnings"];

type Step = fn(&Shell) -> Result<()>;

const STEPS: [(&str, Step); 8] = [
    ("format", format),
    ("planted bugs still apply", planted::check),
    ("dependency rules", dependencies),
    ("clippy", clippy),
    ("tests", tests),
    ("portable timer", portable_timer),
    ("docs", docs),
    ("loom models", |sh| loom::run(sh, false, "")),
];

pub(crate) fn run(sh: &Shell) -> Result<()> {
    let mut summary = String::new();
    let mut failed = Vec::new();
    for (name, step) in STEPS {
        eprintln!("\n== {name}");
        let start = Instant::now();
        let mut verdict = "ok";
        // Going on shows all that is wrong in one run.
        if let Err(error) = step(sh) {
            eprintln!("error: {error:#}");
            failed.push(name);
            verdict = "FAILED";
        }
        summary += &format!("{verdict:6} {:6.1} s  {name}\n", start.elapsed().as_secs_f64());
    }
    eprint!("\n{summary}");
    ensure!(failed.is_empty(), "these steps failed: {}", failed.join(", "));
    Ok(())
}

fn format(sh: &Shell) -> Result<()> {
    Ok(cmd!(sh, "cargo fmt --all --check").run()?)
}

fn dependencies(sh: &Shell) -> Result<()> {
    let deny = tool::install(sh, "deny", "0.22.3")?;
    // `deny.toml` lists every arrow that is allowed, whether or not a crate uses it.
    let rules = ["--allow", "unused-wrapper", "bans", "licenses", "sources"];
    Ok(cmd!(sh, "{deny} --workspace --locked check {rules...}").run()?)
}

fn clippy(sh: &Shell) -> Result<()> {
    let crates = workspace::crates(sh)?;
    cmd!(sh, "cargo clippy --workspace --all-targets --all-features {DENY_WARNINGS...}").run()?;
    cmd!(sh, "cargo clippy").args(workspace::select(&crates)).args(DENY_WARNINGS).run()?;
    // A feature that leans on another would compile among all of them, and fail for a user.
    for facade in crates.iter().filter(|each| each.name == workspace::FACADE) {
        for feature in &facade.features {
            cmd!(sh, "cargo check -p").args([&facade.name, "--features", feature]).run()?;
        }
    }
    let modelled = crates.iter().filter(|each| each.has_models || each.name == workspace::SYNC);
    let clippy = loom::cargo(sh, "clippy").args(workspace::select(modelled));
    Ok(clippy.args(["--all-targets", "--all-features"]).args(DENY_WARNINGS).run()?)
}

fn tests(sh: &Shell) -> Result<()> {
    // Takes in the doc tests and builds the examples.
    cmd!(sh, "cargo test --all-features --no-fail-fast").run()?;

    // Of the features, only tracing and metrics change the code that is there without them.
    let mut crates = workspace::crates(sh)?;
    crates.retain(|each| each.features.iter().any(|feature| feature == "tracing"));
    crates.retain(|each| each.name != workspace::FACADE);
    cmd!(sh, "cargo test --tests").args(workspace::select(&crates)).run()?;

    cmd!(sh, "cargo test -p xtask --all-features").run()?;
    Ok(cmd!(sh, "cargo test -p shiftwork-benches --no-default-features").run()?)
}

/// Checks the code that systems other than Linux get.
fn portable_timer(sh: &Shell) -> Result<()> {
    let _flags = sh.push_env("RUSTFLAGS", "--cfg shiftwork_portable");
    let timer = ["-p", "shiftwork-timer", "--target-dir", "target/portable"];
    cmd!(sh, "cargo clippy {timer...} {DENY_WARNINGS...}").run()?;
    Ok(cmd!(sh, "cargo test {timer...} --tests").run()?)
}

fn docs(sh: &Shell) -> Result<()> {
    let crates = workspace::crates(sh)?;
    let doc = cmd!(sh, "cargo doc --no-deps --all-features").args(workspace::select(&crates));
    Ok(doc.env("RUSTDOCFLAGS", "-D warnings").run()?)
}
