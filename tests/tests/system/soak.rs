//! The soak, in small. It stops by itself if it hangs.

use std::process::{Command, Output};

fn soak(args: &[&str]) -> (Output, String) {
    let output = Command::new(env!("CARGO_BIN_EXE_soak")).args(args).output().unwrap();
    let text = String::from_utf8_lossy(&[&output.stdout[..], &output.stderr].concat()).into_owned();
    (output, text)
}

#[test]
fn a_short_soak_accounts_for_every_task() {
    for args in [&["--seed", "1"][..], &["--seed", "2", "--one-cpu"]] {
        let (output, text) = soak(&[args, &["--tasks", "55000"]].concat());
        assert!(output.status.success(), "{text}");
        assert!(text.contains(&format!("seed {}, 55000 tasks", args[1])), "{text}");
    }
}

#[test]
fn the_soak_names_a_bad_argument() {
    for args in [&["--seed", "x"][..], &["--tasks", "0"], &["--tasks"], &["--fast"]] {
        let (output, text) = soak(args);
        assert!(!output.status.success() && text.contains(args[0]), "{args:?}: {text}");
    }
}
