//! Where the workspace is, and which crates it publishes.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;
use walkdir::{DirEntry, WalkDir};
use xshell::{Shell, cmd};

pub(crate) fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask lies inside the workspace")
}

pub(crate) const FACADE: &str = "shiftwork";
pub(crate) const SYNC: &str = "shiftwork-sync";

/// Published, but only for the other crates' sake.
const INTERNAL: [&str; 4] = [SYNC, "shiftwork-backlog", "shiftwork-monitor", "shiftwork-sizer"];

/// A published crate.
pub(crate) struct Crate {
    pub(crate) name: String,
    pub(crate) version: String,
    pub(crate) rust_version: String,
    pub(crate) features: Vec<String>,
    pub(crate) has_models: bool,
}

impl Crate {
    /// Whether users may depend on it.
    pub(crate) fn is_public(&self) -> bool {
        !INTERNAL.contains(&&*self.name)
    }
}

pub(crate) fn crates(sh: &Shell) -> Result<Vec<Crate>> {
    let metadata = cmd!(sh, "cargo metadata --no-deps --format-version 1").read()?;
    let metadata: Value = serde_json::from_str(&metadata)?;
    let packages = metadata["packages"].as_array().context("cargo listed no packages")?;
    let published = packages.iter().filter(|package| package["publish"].is_null());
    published.map(parse).collect::<Option<_>>().context("cargo's metadata has an unknown shape")
}

fn parse(package: &Value) -> Option<Crate> {
    Some(Crate {
        name: package["name"].as_str()?.to_owned(),
        version: package["version"].as_str()?.to_owned(),
        rust_version: package["rust_version"].as_str()?.to_owned(),
        features: package["features"].as_object()?.keys().cloned().collect(),
        has_models: package["targets"].as_array()?.iter().any(|target| target["name"] == "loom"),
    })
}

/// The arguments that make cargo work on `crates`.
pub(crate) fn select<'a>(crates: impl IntoIterator<Item = &'a Crate>) -> Vec<&'a str> {
    crates.into_iter().flat_map(|each| ["-p", &each.name]).collect()
}

/// Makes `copy` hold the working tree's files, committed or not, apart from those git ignores.
///
/// Files that are already right keep their times, so that cargo rebuilds no more than it must.
pub(crate) fn mirror(sh: &Shell, copy: &Path) -> Result<()> {
    let listing = cmd!(sh, "git ls-files -z --cached --others --exclude-standard").read()?;
    let files = listing.split_terminator('\0').filter(|file| sh.path_exists(file));
    let (root, mut wanted) = (sh.current_dir(), BTreeMap::new());
    // The facade has a link to the manual's folder.
    for entry in files.flat_map(|file| WalkDir::new(root.join(file)).follow_links(true)) {
        let file = entry?.into_path();
        if file.is_file() {
            wanted.insert(copy.join(file.strip_prefix(&root)?), file);
        }
    }

    let outside_build = |entry: &DirEntry| entry.depth() != 1 || entry.file_name() != "target";
    for entry in WalkDir::new(sh.create_dir(copy)?).into_iter().filter_entry(outside_build) {
        let entry = entry?;
        if entry.file_type().is_file() && !wanted.contains_key(entry.path()) {
            sh.remove_path(entry.path())?;
        }
    }
    for (path, file) in wanted {
        let contents = sh.read_binary_file(file)?;
        if !sh.read_binary_file(&path).is_ok_and(|old| old == contents) {
            sh.write_file(path, contents)?;
        }
    }
    Ok(())
}
