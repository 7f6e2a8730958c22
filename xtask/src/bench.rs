//! `cargo xtask bench`: builds and runs `benches/`.

use std::env::consts::EXE_SUFFIX;
use std::path::Path;

use anyhow::Result;
use pico_args::Arguments;
use xshell::{Shell, cmd};

use crate::workspace;

/// The rows that are sampled in another build of the program.
const INSTRUMENTED_ROW: &str = "pool/everyday/instrumented:";
const TIMED_LOCKS_ROWS: &str = "pool/locks/";

pub(crate) fn run(mut args: Arguments) -> Result<()> {
    let only_builds = args.contains("--build");
    let families: String = args.opt_value_from_str("--features")?.unwrap_or("default".to_owned());
    let args = &args.finish();

    // A new shell is in the caller's directory, where the paths among the arguments start.
    let sh = Shell::new()?;
    let target = &workspace::root().join("target");
    let build = |target: &Path, features: &str| {
        cmd!(sh, "cargo build --release -p shiftwork-benches --target-dir {target}")
            .args(["--no-default-features", "--features", features])
            .run()
            .map(|()| target.join(format!("release/shiftwork-benches{EXE_SUFFIX}")))
    };
    let program = build(target, &families)?;
    let keep_as = |built: &Path, name| {
        let copy = program.with_file_name(format!("shiftwork-benches-{name}{EXE_SUFFIX}"));
        // Removing it first gives the copy a new time, by which the program knows it is fresh.
        sh.remove_path(&copy)?;
        sh.copy_file(built, copy)
    };
    let rows = cmd!(sh, "{program} list {args...}").ignore_status().ignore_stderr().read()?;
    let is_wanted = |name| rows.lines().any(|row| row.starts_with(name));
    if is_wanted(INSTRUMENTED_ROW) {
        keep_as(&build(target, &format!("{families},instrumented"))?, "instrumented")?;
        // Cargo has kept both builds, so this only puts the first one back.
        build(target, &families)?;
    }
    if is_wanted(TIMED_LOCKS_ROWS) {
        let _flags = sh.push_env("RUSTFLAGS", "--cfg shiftwork_timed_locks");
        keep_as(&build(&target.join("timed-locks"), "locks")?, "timed-locks")?;
    }
    if !only_builds {
        cmd!(sh, "{program} {args...}").run()?;
    }
    Ok(())
}
