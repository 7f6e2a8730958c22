//! `cargo xtask asan` and `cargo xtask tsan`: the tests under a sanitizer.

use std::ffi::OsString;

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::tool;

/// Naming the target keeps the sanitizer out of build scripts and macros. The environment also
/// reaches the tests that build the examples.
const TARGET: (&str, &str) = ("CARGO_BUILD_TARGET", "host-tuple");

/// How many times as long a test may take before it counts as hung.
const SLOWDOWN: (&str, &str) = ("SHIFTWORK_SLOWDOWN", "10");

/// AddressSanitizer, which also finds leaks.
pub(crate) fn address(sh: &Shell, args: &[OsString]) -> Result<()> {
    cmd!(sh, "rustup run nightly rustc --version").ignore_stderr().read().ok().context(
        "nothing was checked: AddressSanitizer needs nightly Rust, which is missing. \
         Install it with `rustup toolchain install nightly`",
    )?;
    let build = ["--target-dir", "target/asan"];
    Ok(cmd!(sh, "rustup run nightly cargo test --tests --all-features {build...}")
        // It moves locals off the stack, so their addresses say nothing of its depth.
        .args(skipping(["progress::stack::", "ten_times_the_load"], args))
        .envs([TARGET, SLOWDOWN, ("RUSTFLAGS", "-Zsanitizer=address")])
        // Tests ask for impossible capacities, and a scope's bugs would touch a dead stack frame.
        .env("ASAN_OPTIONS", "allocator_may_return_null=1:detect_stack_use_after_return=1")
        .run()?)
}

fn skipping(tests: [&str; 2], args: &[OsString]) -> Vec<OsString> {
    let dashes = (!args.iter().any(|arg| arg == "--")).then_some("--");
    let skips = tests.into_iter().flat_map(|test| ["--skip", test]);
    args.iter().cloned().chain(dashes.into_iter().chain(skips).map(OsString::from)).collect()
}

/// ThreadSanitizer. It must see inside std too, or it reports false races in `Arc`.
pub(crate) fn thread(sh: &Shell, args: &[OsString]) -> Result<()> {
    Ok(tool::cargo_rebuilding_std(sh)?
        .args(["test", "--tests", "--all-features", "--target-dir", "target/tsan"])
        // Its own record of calls overflows before a thread's stack does. And it holds back a signal
        // until the thread calls into the C library, which one that is parked never does.
        .args(skipping(["too_deep_fails_clearly", "a_signal_lets_the_run_finish"], args))
        .envs([TARGET, SLOWDOWN, ("RUSTFLAGS", "-Zsanitizer=thread")])
        // Instrumented and unoptimised, frames outgrow the limits of the tests that measure a stack.
        .env("CARGO_PROFILE_DEV_OPT_LEVEL", "1")
        .env("TSAN_OPTIONS", "allocator_may_return_null=1")
        .run()?)
}
