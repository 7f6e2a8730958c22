//! `cargo xtask asan`: the tests under AddressSanitizer, which also finds leaks.

use std::ffi::OsString;

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

/// Tests ask for impossible capacities, and a scope's bugs would touch a dead stack frame.
const OPTIONS: &str = "allocator_may_return_null=1:detect_stack_use_after_return=1";

pub(crate) fn run(sh: &Shell, args: &[OsString]) -> Result<()> {
    cmd!(sh, "rustup run nightly rustc --version").ignore_stderr().read().ok().context(
        "nothing was checked: AddressSanitizer needs nightly Rust, which is missing. \
         Install it with `rustup toolchain install nightly`",
    )?;
    let build = ["--target-dir", "target/asan"];
    Ok(cmd!(sh, "rustup run nightly cargo test --tests --all-features {build...} {args...}")
        // Naming the target keeps the sanitizer out of build scripts and macros. The
        // environment also reaches the tests that build the examples.
        .env("CARGO_BUILD_TARGET", "host-tuple")
        .env("RUSTFLAGS", "-Zsanitizer=address")
        .env("ASAN_OPTIONS", OPTIONS)
        .run()?)
}
