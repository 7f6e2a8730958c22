//! `cargo xtask postgres`: the tests of jobs that need a server, against a throw-away one.
//!
//! The server listens only on a socket in its own folder, and goes with that.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

/// Where Debian's package puts each version's programs.
const VERSIONS: &str = "/usr/lib/postgresql";

pub(crate) fn run(sh: &Shell, args: &[OsString]) -> Result<()> {
    let programs = newest_version(sh).with_context(|| {
        format!("nothing was checked: {VERSIONS} has no server. Try `apt-get install postgresql`")
    })?;
    let tests = || cmd!(sh, "cargo test -p shiftwork --all-features --test jobs");
    // First the build, which is when people press Ctrl-C, and that would leave the server running.
    tests().arg("--no-run").run()?;

    let folder = tempfile::tempdir()?;
    let server = Server::start(sh, &programs, folder.path())?;
    let address = format!("host='{}' user=postgres", folder.path().display());
    let tests = tests().env("SHIFTWORK_TEST_POSTGRES", address);
    let tests = tests.env("SHIFTWORK_TEST_PG_CTL", &server.control);
    // Some of them stop the server.
    Ok(tests.args(["--", "--ignored", "--test-threads=1"]).args(args).run()?)
}

fn newest_version(sh: &Shell) -> Option<PathBuf> {
    let number = |folder: &PathBuf| folder.file_name()?.to_str()?.parse::<u32>().ok();
    let folders = sh.read_dir(VERSIONS).ok()?.into_iter();
    let with_server = folders.filter(|folder| folder.join("bin/initdb").exists());
    Some(with_server.max_by_key(number)?.join("bin"))
}

struct Server<'a> {
    sh: &'a Shell,
    /// A script that takes `start` or `stop`.
    control: PathBuf,
}

impl<'a> Server<'a> {
    fn start(sh: &'a Shell, programs: &Path, folder: &Path) -> Result<Self> {
        let control = folder.join("control.sh");
        // The server refuses to run as root.
        let script = r#"set -eu
            cd "$(dirname "$0")"
            as=
            if [ "$(id -u)" = 0 ]; then chown postgres .; as='runuser -u postgres --'; fi
            [ -d data ] || $as PROGRAMS/initdb -D data -U postgres -A trust -E UTF8 --no-locale -N >/dev/null
            $as PROGRAMS/pg_ctl "$1" -D data -l log -m fast -w -s -o "-F -k '$PWD' -c listen_addresses="
        "#;
        sh.write_file(&control, script.replace("PROGRAMS", &programs.to_string_lossy()))?;
        let server = Self { sh, control };
        let log = || sh.read_file(folder.join("log")).unwrap_or_default();
        server.tell("start").with_context(|| format!("the server did not start\n{}", log()))?;
        Ok(server)
    }

    fn tell(&self, action: &str) -> xshell::Result<()> {
        self.sh.cmd("sh").arg(&self.control).arg(action).run()
    }
}

impl Drop for Server<'_> {
    fn drop(&mut self) {
        _ = self.tell("stop");
    }
}
