//! Edits two small crates as a contributor might, and looks for each edit in their listing.

use xshell::{Shell, cmd};

use crate::listing;

const BASE: &str = "
    mod first { pub struct Job(u8); pub trait Seal {} impl Seal for Job {} }
    pub use first::Job;
    #[doc(hidden)] pub mod internal { pub use crate::first::Seal; }
    pub trait Joinable: internal::Seal { fn join(&self); }
    pub trait Executor { fn offer(&self, job: Job); fn flush(&self) {} }
    pub enum Order { Oldest, Newest { limit: u8 } }
    #[non_exhaustive] pub enum Reason { Full }
    pub struct Limits { pub low: u8 }
    pub struct Refused<T = Job>(T);
";

const USER: &str = "
    pub struct Map<'a, T>(&'a u8, std::sync::Arc<T>);
    impl<'a, T: Clone> Map<'a, T> { pub fn push(&self, job: base::Job) {} pub fn join(&self) {} }
    impl<T> base::internal::Seal for Map<'_, T> {}
    impl<T> base::Joinable for Map<'_, T> { fn join(&self) { } }
";

/// The listing of both crates after `edits`, each a text and what replaces it.
fn listing_after(edits: &[(&str, &str)]) -> String {
    let sh = Shell::new().unwrap();
    let directory = tempfile::tempdir().unwrap();
    sh.change_dir(&directory);
    sh.set_var("RUSTC_BOOTSTRAP", "1");
    for (old, _) in edits {
        assert!(BASE.contains(old) || USER.contains(old), "`{old}` is in neither crate");
    }
    for (file, source) in [("base.rs", BASE), ("user.rs", USER)] {
        let source =
            edits.iter().fold(source.to_owned(), |text, (old, new)| text.replace(old, new));
        sh.write_file(file, source).unwrap();
    }
    let common = ["--edition=2024", "--crate-type=lib", "-Awarnings"];
    let json = ["-Zunstable-options", "--output-format=json", "--document-hidden-items", "-o."];
    for command in [
        cmd!(sh, "rustc {common...} --emit=metadata base.rs"),
        cmd!(sh, "rustdoc {common...} {json...} base.rs"),
        cmd!(sh, "rustdoc {common...} {json...} --extern base=libbase.rmeta user.rs"),
    ] {
        command.quiet().run().unwrap();
    }
    let files = ["base.json", "user.json"].map(|file| directory.path().join(file));
    listing::of_files(&files).unwrap().concat()
}

#[test]
fn private_changes_leave_the_listing_as_it_is() {
    let edits = [
        ("first", "second"),
        ("Job(u8);", "Job { id: u16 }"),
        ("Seal", "Sealed"),
        ("job: base::Job", "mut renamed: base::Job"),
        (
            "pub fn join(&self) {}",
            "} impl<'a, T> Map<'a, T> where T: Clone { pub fn join(&self) {}",
        ),
    ];
    assert_eq!(listing_after(&edits), listing_after(&[]));
}

#[test]
fn each_kind_of_break_takes_a_line_out_of_the_listing() {
    // The edits of a round touch different items, so they can share a run of rustdoc.
    let rounds: [&[_]; 3] = [
        &[
            ("pub fn push", "pub fn add", "Map<'a, T>::push"),
            ("Job(u8)", "Job(*const u8)", "Send for base::Job"),
            ("Oldest,", "Oldest, Random,", "exhaustive base::Order {"),
            ("pub low: u8", "pub low: u8, high: u8", "exhaustive base::Limits"),
            ("fn flush(&self) {}", "fn flush(&self);", "implementable base::Executor"),
            ("job: Job);", "job: Job); fn with<T>(&self) {}", "dyn base::Executor"),
        ],
        &[
            ("pub fn join(&self) {}", "", "Map<'a, T>::join"),
            ("job: base::Job", "job: &base::Job", "Map<'a, T>::push"),
            ("Job(u8)", "Job(std::cell::Cell<u8>)", "RefUnwindSafe for base::Job"),
            ("Oldest,", "Oldest, #[doc(hidden)] Random,", "exhaustive base::Order {"),
            ("job: Job);", "job: Job); #[doc(hidden)] fn f(&self);", "implementable base::Exec"),
        ],
        &[
            ("T: Clone", "T: Clone + Send", "Map<'a, T>::push"),
            ("limit: u8", "limit: u8, step: u8", "exhaustive base::Order::Newest"),
            ("trait Executor", "trait Executor: internal::Seal", "implementable base::Executor"),
            ("<T = Job>", "<T>", "default base::Refused"),
        ],
    ];
    let before = listing_after(&[]);
    for round in rounds {
        let edits = Vec::from_iter(round.iter().map(|&(old, new, _)| (old, new)));
        let after = listing_after(&edits);
        let is_gone = |line: &&str| after.lines().all(|other| other != *line);
        let gone = Vec::from_iter(before.lines().filter(is_gone)).join("\n");
        for (old, new, named) in round {
            assert!(gone.contains(named), "`{old}` became `{new}`, and only these went: {gone}");
        }
    }
}
