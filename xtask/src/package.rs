//! `cargo xtask package`: uses the crates as a stranger would, from outside the checkout.
//!
//! Each public crate is the only dependency of its program in `xtask/programs`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::workspace::{self, Crate, FACADE};

/// All that the facade without features brings into a user's build, on Linux.
const OUTSIDE_CRATES: [&str; 11] = [
    "bitflags",
    "cfg-if",
    "crossbeam-utils",
    "libc",
    "linux-raw-sys",
    "lock_api",
    "parking_lot",
    "parking_lot_core",
    "rustix",
    "scopeguard",
    "smallvec",
];

pub(crate) fn run(sh: &Shell) -> Result<()> {
    let crates = workspace::crates(sh)?;
    // Cargo keeps unpacked siblings by the path of the target directory, and would verify
    // against stale ones if two runs used the same path, as xshell's temporary directories do.
    let scratch = tempfile::tempdir()?;
    let scratch = scratch.path();
    let _target = sh.push_env("CARGO_TARGET_DIR", scratch.join("target"));

    let repository = scratch.join("repository");
    workspace::mirror(sh, &repository)?;
    {
        let _inside = sh.push_dir(&repository);
        commit_all(sh)?;
        // All in one call, since none of them can find the others in a registry.
        cmd!(sh, "cargo package").args(workspace::select(&crates)).run()?;
    }

    let mut patches = "[patch.crates-io]\n".to_owned();
    for each in &crates {
        let unpacked = scratch.join(format!("target/package/{}-{}", each.name, each.version));
        check_contents(sh, each, &unpacked)?;
        patches += &format!("{}.path = '{}'\n", each.name, unpacked.display());
    }

    for each @ Crate { name, version, features, .. } in crates.iter().filter(|it| it.is_public()) {
        let user = User { sh, dependency: each, directory: scratch.join(format!("uses-{name}")) };
        let packaged =
            |features| format!("version = '{version}'\nfeatures = {features}\n{patches}");
        user.run("with no features", &packaged("[]".to_owned()))?;
        if name == FACADE {
            user.has_no_new_dependency()?;
        }
        if !features.is_empty() {
            user.run("with all features", &packaged(format!("{features:?}")))?;
        }
        if name == FACADE {
            user.run("from a git URL", &format!("git = 'file://{}'", repository.display()))?;
            let _flags = sh.push_env("RUSTFLAGS", "--cfg loom");
            user.run("under the user's own `--cfg loom`", &packaged("[]".to_owned()))?;
        }
    }
    println!("All {} packages work from outside the checkout.", crates.len());
    Ok(())
}

fn commit_all(sh: &Shell) -> Result<()> {
    cmd!(sh, "git init --quiet").run()?;
    cmd!(sh, "git add --all").run()?;
    let settings = ["-c", "user.name=xtask", "-c", "user.email=", "-c", "commit.gpgsign=false"];
    Ok(cmd!(sh, "git {settings...} commit --quiet --message Snapshot").run()?)
}

fn check_contents(sh: &Shell, Crate { name, .. }: &Crate, unpacked: &Path) -> Result<()> {
    for licence in ["LICENSE-APACHE", "LICENSE-MIT"] {
        // A checkout without symbolic links has only the link's path in such a file.
        let is_whole = sh.read_file(unpacked.join(licence))? == sh.read_file(licence)?;
        ensure!(is_whole, "the {licence} of {name} is not the workspace's");
    }
    let has_readme = sh.path_exists(unpacked.join("README.md"));
    ensure!(has_readme, "the package of {name} has no README.md");
    let lacks_manual = name == FACADE && !sh.path_exists(unpacked.join("docs/pools.md"));
    ensure!(!lacks_manual, "the package of {name} has no manual");
    Ok(())
}

/// A project with one dependency.
struct User<'a> {
    sh: &'a Shell,
    dependency: &'a Crate,
    directory: PathBuf,
}

impl User<'_> {
    /// Looks at the project as the last run left it.
    fn has_no_new_dependency(&self) -> Result<()> {
        let _inside = self.sh.push_dir(&self.directory);
        let tree =
            cmd!(self.sh, "cargo tree --prefix none --target x86_64-unknown-linux-gnu").read()?;
        for name in tree.lines().skip(1).filter_map(|line| line.split(' ').next()) {
            let is_known = name.starts_with(FACADE) || OUTSIDE_CRATES.contains(&name);
            ensure!(is_known, "without any feature, a user's build gains {name}");
        }
        Ok(())
    }

    /// `source` is the rest of the manifest, from inside the dependency's table.
    fn run(&self, how: &str, source: &str) -> Result<()> {
        let (sh, name) = (self.sh, &self.dependency.name);
        eprintln!("== {name} {how}");
        let program = sh.read_file(format!("xtask/programs/{name}.rs"))?;
        sh.remove_path(&self.directory)?;
        let _inside = sh.push_dir(sh.create_dir(&self.directory)?);
        let package = "[workspace]\n[package]\nname = 'user'\nedition = '2024'";
        sh.write_file("Cargo.toml", format!("{package}\n[dependencies.{name}]\n{source}"))?;
        sh.write_file("src/main.rs", program)?;
        cmd!(sh, "cargo run --quiet").run().with_context(|| format!("{name} fails {how}"))?;

        let lock = sh.read_file("Cargo.lock")?;
        for tool in ["loom", "proptest"] {
            let is_locked = lock.contains(&format!("name = \"{tool}\""));
            ensure!(!is_locked, "{name} {how} puts {tool} in the user's lock file");
        }
        Ok(())
    }
}
