//! `cargo xtask bench`: builds and runs `benches/`.

use std::env::consts::EXE_SUFFIX;

use anyhow::Result;
use pico_args::Arguments;
use xshell::{Shell, cmd};

use crate::workspace;

/// The row that compares the program with a second build of itself.
const INSTRUMENTED_ROW: &str = "pool/everyday/instrumented:";

pub(crate) fn run(mut args: Arguments) -> Result<()> {
    let only_builds = args.contains("--build");
    let families: String = args.opt_value_from_str("--features")?.unwrap_or("default".to_owned());
    let args = &args.finish();

    // A new shell is in the caller's directory, where the paths among the arguments start.
    let sh = Shell::new()?;
    let target = workspace::root().join("target");
    let built = |name| target.join(format!("release/shiftwork-benches{name}{EXE_SUFFIX}"));
    let build = |features: &str| {
        cmd!(sh, "cargo build --release -p shiftwork-benches --target-dir {target}")
            .args(["--no-default-features", "--features", features])
            .run()
    };
    build(&families)?;
    let program = built("");
    let rows = cmd!(sh, "{program} list {args...}").ignore_status().ignore_stderr().read()?;
    if rows.lines().any(|row| row.starts_with(INSTRUMENTED_ROW)) {
        build(&format!("{families},instrumented"))?;
        // Removing it first gives the copy a new time, by which the program knows it is fresh.
        sh.remove_path(built("-instrumented"))?;
        sh.copy_file(&program, built("-instrumented"))?;
        // Cargo has kept both builds, so this only puts the first one back.
        build(&families)?;
    }
    if !only_builds {
        cmd!(sh, "{program} {args...}").run()?;
    }
    Ok(())
}
