//! Hashes real directories.

use std::path::Path;
use std::process::Command;
use std::{fs, io};

use temp_dir::TempDir;

use crate::program::{Lines, Running, example, run};

// The test vectors of FIPS 180-2, and the hash of nothing.
const ABC: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
const MILLION_A: &str = "cdc76e5c9914fb9281a1c7e284d73e67f1809a48a497200e046d39ccc7112cd0";
const EMPTY: &str = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";

/// Each file holds "abc".
fn tree(names: impl IntoIterator<Item: AsRef<Path>>) -> TempDir {
    let directory = TempDir::new().unwrap();
    for name in names {
        let path = directory.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, "abc").unwrap();
    }
    directory
}

const MANY: usize = 1000;

fn more_than_a_pipe_holds() -> TempDir {
    tree((0..MANY).map(|number| format!("{number:0100}")))
}

fn checksum(directory: &TempDir) -> Command {
    let mut command = example("checksum");
    command.current_dir(directory).arg(".");
    command
}

/// Sorted, and with the paths of Windows spelt as on Unix.
fn lines(output: &str) -> Vec<String> {
    let mut lines = Vec::from_iter(output.lines().map(|line| match cfg!(windows) {
        true => line.trim_start_matches('\\').replace(r"\\", "/"),
        false => line.to_owned(),
    }));
    lines.sort();
    lines
}

#[test]
fn every_file_gets_its_hash() {
    let directory = tree(["deep/er/abc"]);
    fs::write(directory.child("empty"), "").unwrap();
    fs::write(directory.child("large"), "a".repeat(1_000_000)).unwrap();
    let finished = run(&mut checksum(&directory));
    assert!(finished.stderr.contains("hashed 3 files"), "{}", finished.stderr);
    assert_eq!(
        lines(&finished.text()),
        [
            format!("{ABC}  ./deep/er/abc"),
            format!("{MILLION_A}  ./large"),
            format!("{EMPTY}  ./empty")
        ]
    );
}

#[test]
fn the_default_directory_is_crates() {
    let directory = tree(["crates/in", "out"]);
    let output = run(example("checksum").current_dir(&directory)).text();
    assert_eq!(lines(&output), [format!("{ABC}  crates/in")]);
}

#[test]
fn empty_directory_is_an_empty_list() {
    assert_eq!(run(&mut checksum(&TempDir::new().unwrap())).text(), "");
}

#[test]
fn anything_but_one_directory_is_an_error() {
    let directory = tree(["file"]);
    for (args, message) in [
        (&["missing\n\x1b"][..], r#"cannot list "missing\n\u{1b}""#),
        (&["file"], r#"cannot list "file""#),
        (&[".", "."], "usage: checksum"),
    ] {
        let finished = run(example("checksum").current_dir(&directory).args(args));
        finished.assert_failed_with(message);
        assert_eq!(finished.stdout, b"");
    }
}

#[test]
fn closed_output_is_an_error() {
    let directory = more_than_a_pipe_holds();
    let (reader, writer) = io::pipe().unwrap();
    drop(reader);
    run(checksum(&directory).stdout(writer)).assert_failed_with("cannot write to standard output");
}

#[test]
fn progress_goes_on_while_nobody_reads_the_output() {
    let directory = more_than_a_pipe_holds();
    let mut process = Running::start(&mut checksum(&directory));

    let progress = Lines::of(process.0.stderr.take().unwrap());
    assert!(progress.next().ends_with("so far"));
    assert_eq!(process.finish().text().lines().count(), MANY);
}

#[cfg(unix)]
mod unix {
    use std::fs::Permissions;
    use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
    use std::os::unix::process::CommandExt;

    use super::*;
    use crate::program::{command, path_of};

    #[test]
    fn awkward_names_are_escaped_as_sha256sum_does() {
        let directory = tree([" a b ", "*", "-", "--help", "back\\slash", "new\nline", "return\r"]);
        let output = run(&mut checksum(&directory)).text();
        let plain = [" a b ", "*", "-", "--help"].map(|name| format!("{ABC}  ./{name}"));
        let escaped =
            [r"back\\slash", r"new\nline", r"return\r"].map(|name| format!(r"\{ABC}  ./{name}"));
        assert_eq!(lines(&output), [&escaped[..], &plain].concat());
    }

    #[cfg(target_os = "linux")] // Other systems have another `sha256sum`, or none.
    #[test]
    fn sha256sum_accepts_the_list() {
        let directory = tree([" a b ", "*", "-", "--help", "back\\slash", "new\nline"]);
        fs::write(directory.child("SUMS"), run(&mut checksum(&directory)).text()).unwrap();
        let mut check = command("sha256sum".as_ref());
        check.args(["--check", "--strict", "SUMS"]).current_dir(&directory);
        assert_eq!(run(&mut check).text().matches(": OK\n").count(), 6);
    }

    #[cfg(target_os = "linux")] // The file system of macOS refuses such a name.
    #[test]
    fn name_that_is_not_utf8_keeps_its_bytes() {
        use std::os::unix::ffi::OsStrExt;

        let directory = tree([std::ffi::OsStr::from_bytes(b"\xff\xfe")]);
        let finished = run(&mut checksum(&directory));
        assert_eq!(finished.stdout, [ABC.as_bytes(), b"  ./\xff\xfe\n"].concat());
    }

    #[test]
    fn links_and_pipes_are_left_alone() {
        let directory = tree(["file"]);
        for (target, link) in [("file", "link"), (".", "loop"), ("missing", "dangling")] {
            symlink(target, directory.child(link)).unwrap();
        }
        run(command("mkfifo".as_ref()).arg(directory.child("pipe"))).text();
        assert_eq!(run(&mut checksum(&directory)).text(), format!("{ABC}  ./file\n"));
    }

    #[test]
    fn what_is_unreadable_is_reported_and_the_rest_is_hashed() {
        const NOBODY: u32 = 65534;
        let set_mode = |path: &Path, mode| fs::set_permissions(path, Permissions::from_mode(mode));
        let directory = tree(["tree/open", "tree/secret\n", "tree/vault\x1b/file"]);
        let inside = |name| directory.child(name);

        // Root reads anything, so it runs the example as another user, who needs a copy within
        // reach. `cp` makes it: a file that this process has open leaks into the other tests'
        // children for a moment, and cannot be executed meanwhile.
        run(command("cp".as_ref()).arg(path_of("checksum")).arg(directory.path())).text();
        let mut checksum = command(&inside("checksum"));
        if directory.path().metadata().unwrap().uid() == 0 {
            checksum.uid(NOBODY).gid(NOBODY);
        }
        for name in [".", "checksum", "tree", "tree/open"] {
            set_mode(&inside(name), 0o755).unwrap();
        }
        for name in ["tree/secret\n", "tree/vault\x1b"] {
            set_mode(&inside(name), 0).unwrap();
        }

        let finished = run(checksum.current_dir(&directory).arg("tree"));
        set_mode(&inside("tree/vault\x1b"), 0o700).unwrap();
        finished.assert_failed_with(r#"cannot read "tree/secret\n": Permission denied"#);
        finished.assert_failed_with(r#"cannot list "tree/vault\u{1b}": Permission denied"#);
        assert_eq!(finished.stdout, format!("{ABC}  tree/open\n").as_bytes());
    }
}
