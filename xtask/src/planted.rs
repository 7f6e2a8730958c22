//! `cargo xtask planted`: shows that the loom models can fail.
//!
//! Each `[[bug]]` in `xtask/planted/*.toml` removes a wake-up or weakens an
//! ordering. It counts as caught only if its model passes without the bug, and
//! compiles and fails with it. All edits go to a copy under `target/planted`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;

use anyhow::{Context, Result, bail, ensure};
use xshell::Shell;

use crate::{loom, workspace};

struct Bug {
    /// The list's file stem and the bug's name, as in `queue: push does not wake`.
    name: String,
    package: String,
    file: String,
    find: String,
    replace: String,
    model: String,
}

/// Checks, without building, that every bug can still be planted.
pub(crate) fn check(sh: &Shell) -> Result<()> {
    let bugs = load(sh)?;
    let stale: Vec<_> = bugs.iter().filter_map(|bug| bug.planted_source(sh).err()).collect();
    stale.iter().for_each(|error| eprintln!("{error:#}"));
    ensure!(stale.is_empty(), "{} of {} bugs no longer apply", stale.len(), bugs.len());
    Ok(())
}

pub(crate) fn run(sh: &Shell, filter: &str) -> Result<()> {
    let mut bugs = load(sh)?;
    bugs.retain(|bug| bug.name.contains(filter) || bug.package == filter);
    ensure!(!bugs.is_empty(), "no planted bug matches `{filter}`");

    let copy = sh.create_dir("target/planted")?;
    // Two runs at once would plant their bugs in each other's build.
    let turn = File::create(copy.with_extension("lock"))?;
    turn.lock()?;
    workspace::mirror(sh, &copy)?;
    let _inside = sh.push_dir(&copy);
    // A backtrace of each expected failure would only cost time.
    let _terse = sh.push_env("RUST_BACKTRACE", "0");
    // With no optimising across units, a rebuild is several times as fast.
    let _quick = sh.push_env("CARGO_PROFILE_LOOM_LTO", "off");

    let models = passing_models(sh, &bugs)?;
    let mut missed = 0;
    for (bug, model) in bugs.iter().zip(&models) {
        match bug.try_out(sh, model) {
            Ok(()) => println!("caught  {}", bug.name),
            Err(error) => {
                println!("MISSED  {}: {error:#}", bug.name);
                missed += 1;
            }
        }
    }
    ensure!(missed == 0, "{missed} of {} planted bugs were not caught", bugs.len());
    println!("All {} planted bugs were caught.", bugs.len());
    Ok(())
}

/// Returns the full name of each bug's model, having seen it pass on the sound code.
fn passing_models(sh: &Shell, bugs: &[Bug]) -> Result<Vec<String>> {
    let mut listed = BTreeMap::new();
    for package in BTreeSet::from_iter(bugs.iter().map(|bug| &bug.package)) {
        listed.insert(package, loom::models(sh, &["-p", package])?);
    }
    let mut passed = BTreeSet::new();
    let mut models = Vec::new();
    for bug in bugs {
        let in_module = format!("::{}", bug.model);
        let is_named = |model: &&String| **model == bug.model || model.ends_with(&in_module);
        let named: Vec<_> =
            listed[&bug.package].iter().map(|it| &it.name).filter(is_named).collect();
        let [model] = named[..] else {
            bail!("{}: {} models are named `{}`", bug.name, named.len(), bug.model);
        };
        if passed.insert((&bug.package, model)) {
            ensure!(bug.passes(sh, model)?, "`{model}` fails with no bug planted");
        }
        models.push(model.clone());
    }
    Ok(models)
}

impl Bug {
    fn planted_source(&self, sh: &Shell) -> Result<String> {
        let Self { name, file, find, replace, .. } = self;
        let source = sh.read_file(file).context(name.clone())?;
        let count = source.matches(find).count();
        ensure!(count == 1, "{name}: `find` occurs {count} times in {file}, and must occur once");
        Ok(source.replace(find, replace))
    }

    fn try_out(&self, sh: &Shell, model: &str) -> Result<()> {
        let sound = sh.read_file(&self.file)?;
        sh.write_file(&self.file, self.planted_source(sh)?)?;
        let passed = self.passes(sh, model);
        sh.write_file(&self.file, sound)?;
        ensure!(!passed?, "`{model}` still passes");
        Ok(())
    }

    fn passes(&self, sh: &Shell, model: &str) -> Result<bool> {
        let test = || loom::test(sh, &["-p", &self.package]).arg("--quiet").ignore_status();
        let build = test().arg("--no-run").output()?;
        let messages = String::from_utf8_lossy(&build.stderr);
        ensure!(build.status.success(), "it does not compile:\n{messages}");
        Ok(test().args(["--", "--exact", model]).output()?.status.success())
    }
}

fn load(sh: &Shell) -> Result<Vec<Bug>> {
    let mut bugs = Vec::new();
    let paths = sh.read_dir("xtask/planted")?;
    for path in paths.iter().filter(|path| path.extension().is_some_and(|end| end == "toml")) {
        let list = path.file_stem().unwrap_or_default().to_string_lossy();
        let parsed = parse(&list, &sh.read_file(path)?);
        bugs.extend(parsed.with_context(|| format!("cannot read {}", path.display()))?);
    }
    Ok(bugs)
}

fn parse(list: &str, text: &str) -> Result<Vec<Bug>> {
    let table: toml::Table = text.parse()?;
    let entries = table.get("bug").and_then(toml::Value::as_array).context("it has no [[bug]]")?;
    let bugs = entries.iter().zip(1..).map(|(entry, number)| {
        let field = |key| {
            let text = entry.get(key).and_then(toml::Value::as_str).map(str::to_owned);
            text.with_context(|| format!("bug {number} has no `{key}`"))
        };
        Ok(Bug {
            name: format!("{list}: {}", field("name")?),
            package: field("package")?,
            file: field("file")?,
            find: field("find")?,
            replace: field("replace")?,
            model: field("model")?,
        })
    });
    bugs.collect()
}
