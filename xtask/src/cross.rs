//! `cargo xtask cross`: other systems, from one Linux machine.

use std::ffi::OsString;

use anyhow::{Result, bail};
use xshell::{Cmd, Shell, cmd};

use crate::{tool, workspace};

const BUILD: [&str; 3] = ["--all-features", "--target-dir", "target/cross"];

/// std imports `ProcessPrng` from a library that wine 8 lacks, and no program starts without it.
const PROCESS_PRNG: &str = "
    unsigned char SystemFunction036(void *buffer, unsigned long length);
    __declspec(dllexport) int ProcessPrng(void *buffer, unsigned long long length) {
        return SystemFunction036(buffer, length);
    }
";

pub(crate) fn run(sh: &Shell, system: Option<&str>, args: &[OsString]) -> Result<()> {
    match system {
        Some("aarch64") => aarch64(sh, args),
        Some("windows") => windows(sh, args),
        Some("macos") => macos(sh, args),
        _ => bail!("`cross` needs a system: aarch64, windows or macos"),
    }
}

fn aarch64(sh: &Shell, args: &[OsString]) -> Result<()> {
    let (gcc, qemu) = ("aarch64-linux-gnu-gcc", "qemu-aarch64");
    let install = "apt-get install qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross";
    [gcc, qemu].into_iter().try_for_each(|program| tool::require(sh, program, install))?;
    Ok(tests(sh, "aarch64-unknown-linux-gnu", args)?
        .env("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER", gcc)
        .env("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER", qemu)
        .env("QEMU_LD_PREFIX", "/usr/aarch64-linux-gnu")
        // Emulated and unoptimised, std included, the larger tests would be taken for hung.
        .env("CARGO_PROFILE_TEST_OPT_LEVEL", "1")
        .env("SHIFTWORK_SLOWDOWN", "5")
        .run()?)
}

fn windows(sh: &Shell, args: &[OsString]) -> Result<()> {
    let gcc = "x86_64-w64-mingw32-gcc";
    // Without the preloader, a start now and then finds an address that Windows fixes taken.
    let install = "apt-get install gcc-mingw-w64-x86-64-win32 wine wine64 wine64-preloader";
    let programs = [gcc, "wine", "wineserver"];
    programs.into_iter().try_for_each(|program| tool::require(sh, program, install))?;

    let prefix = sh.create_dir(workspace::root().join("target/cross/wine"))?;
    let _prefix = sh.push_env("WINEPREFIX", &prefix);
    let _quiet = sh.push_env("WINEDEBUG", "-all");
    // Without this, a new prefix offers to download .NET and a browser.
    let _offline = sh.push_env("WINEDLLOVERRIDES", "mscoree,mshtml=");
    let tests = tests(sh, "x86_64-pc-windows-gnu", args)?;
    // Left alone, the server quits between two tests, and one that starts just then fails.
    // An interrupted run leaves a server, and that one serves as well.
    cmd!(sh, "wineserver --persistent").ignore_status().run()?;
    cmd!(sh, "wine wineboot").run()?;
    let library = prefix.join("drive_c/windows/system32/bcryptprimitives.dll");
    if !library.exists() {
        cmd!(sh, "{gcc} -shared -x c - -o {library} -ladvapi32").stdin(PROCESS_PRNG).run()?;
    }
    let outcome = tests.env("CARGO_TARGET_X86_64_PC_WINDOWS_GNU_RUNNER", "wine").run();
    cmd!(sh, "wineserver --kill").run()?;
    Ok(outcome?)
}

/// Only type-checks, since linking needs Apple's SDK.
fn macos(sh: &Shell, args: &[OsString]) -> Result<()> {
    let check = ["check", "--all-targets", "--target", "aarch64-apple-darwin"];
    // So does compiling the SQLite that an example bundles. This has it expect the system's.
    let _sqlite = sh.push_env("LIBSQLITE3_SYS_USE_PKG_CONFIG", "1");
    Ok(tool::cargo_rebuilding_std(sh)?.args(check).args(BUILD).args(args).run()?)
}

/// nextest gives each test a process and a time limit. On Windows, one deadlock on the loader's
/// lock would otherwise hang every other test in the process.
fn tests<'a>(sh: &'a Shell, target: &str, args: &[OsString]) -> Result<Cmd<'a>> {
    tool::require(sh, "cargo-nextest", "cargo install cargo-nextest --locked")?;
    let run = ["nextest", "run", "--config-file", "xtask/nextest.toml", "--target", target];
    Ok(tool::cargo_rebuilding_std(sh)?.args(run).args(BUILD).args(args))
}
