//! `cargo xtask loom`: runs the `loom` test target of every crate that has one.

use std::sync::Mutex;
use std::time::Instant;
use std::{iter, thread};

use anyhow::{Result, ensure};
use xshell::{Cmd, Shell, cmd};

use crate::workspace;

pub(crate) fn run(sh: &Shell, deep: bool, filter: &str) -> Result<()> {
    let mut crates = workspace::crates(sh)?;
    crates.retain(|each| each.has_models);
    ensure!(!crates.is_empty(), "no crate has a test target named `loom`");
    let (packages, name) = match crates.iter().find(|each| each.name == filter) {
        Some(named) => (workspace::select([named]), ""),
        None => (workspace::select(&crates), filter),
    };
    let mut models = models(sh, &packages)?;
    models.retain(|model| model.name.contains(name));
    ensure!(!models.is_empty(), "no model matches `{filter}`");

    // Each gets a process. loom maps stacks for every run, which stalls the process's other threads.
    let (count, waiting, failed) =
        (models.len(), Mutex::new(models.into_iter()), Mutex::new(vec![]));
    let next = || waiting.lock().unwrap().next();
    let work = || {
        let failures =
            Vec::from_iter(iter::from_fn(next).filter_map(|model| model.run(deep).err()));
        failed.lock().unwrap().extend(failures.iter().map(|error| format!("{error:#}")));
    };
    let cpus = thread::available_parallelism()?.get();
    thread::scope(|scope| (0..cpus).for_each(|_| _ = scope.spawn(work)));
    let failed = failed.into_inner()?;
    ensure!(failed.is_empty(), "{} of {count} models failed:\n{}", failed.len(), failed.join("\n"));
    println!("All {count} models passed.");
    Ok(())
}

pub(crate) struct Model {
    pub(crate) name: String,
    program: String,
}

impl Model {
    fn run(&self, deep: bool) -> Result<()> {
        let (Self { name, program }, sh, start) = (self, Shell::new()?, Instant::now());
        let _deep = deep.then(|| sh.push_env("SHIFTWORK_LOOM_EXTRA_PREEMPTIONS", "1"));
        let output = cmd!(sh, "{program} --exact {name} --include-ignored --nocapture")
            .ignore_status()
            .output()?;
        let (status, messages) = (output.status, String::from_utf8_lossy(&output.stderr));
        ensure!(status.success(), "{name}, {status}:\n{messages}");
        println!("ok {:6.1} s  {name}", start.elapsed().as_secs_f64());
        Ok(())
    }
}

/// Builds the models of `packages`.
pub(crate) fn models(sh: &Shell, packages: &[&str]) -> Result<Vec<Model>> {
    let build = test(sh, packages).args(["--no-run", "--message-format=json-render-diagnostics"]);
    let mut models = Vec::new();
    for message in build.read()?.lines() {
        let message: serde_json::Value = serde_json::from_str(message)?;
        let Some(program) = message["executable"].as_str() else { continue };
        let list = cmd!(sh, "{program} --list").read()?;
        let names = list.lines().filter_map(|line| line.strip_suffix(": test"));
        models.extend(names.map(|name| Model { name: name.into(), program: program.into() }));
    }
    Ok(models)
}

pub(crate) fn test<'a>(sh: &'a Shell, packages: &[&str]) -> Cmd<'a> {
    cargo(sh, "test").args(packages).args(["--test", "loom"])
}

/// Builds in a directory of its own, so that the flag does not evict ordinary builds.
pub(crate) fn cargo<'a>(sh: &'a Shell, subcommand: &str) -> Cmd<'a> {
    cmd!(sh, "cargo {subcommand} --profile loom --target-dir target/loom")
        .env("RUSTFLAGS", "--cfg shiftwork_loom")
}
