//! Runs the snippets of the README and the manual as doc tests, and checks their links.

use std::fs;
use std::path::{Path, PathBuf};

macro_rules! pages {
    ($($name:ident: $path:literal,)*) => {
        $(#[doc = include_str!(concat!("../../", $path))] mod $name {})*
        const TESTED: &[&str] = &[$($path),*];
    };
}

pages! {
    readme: "README.md",
    cancelling: "docs/cancelling.md",
    lanes: "docs/lanes.md",
    maps: "docs/maps.md",
    jobs: "docs/jobs.md",
    asynchronous: "docs/async.md",
    migrating: "docs/migrating.md",
    overload: "docs/overload.md",
    pools: "docs/pools.md",
    queues: "docs/queues.md",
    recipes: "docs/recipes.md",
    scopes: "docs/scopes.md",
    shutdown: "docs/shutdown.md",
    sizing: "docs/sizing.md",
    tasks: "docs/tasks.md",
    testing: "docs/testing.md",
    timers: "docs/timers.md",
    workers: "docs/workers.md",
}

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

fn files_in(folder: &str) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(Path::new(ROOT).join(folder)).unwrap().map(|entry| entry.unwrap().path())
}

fn pages_in(folder: &str) -> impl Iterator<Item = PathBuf> {
    files_in(folder).filter(|path| path.extension().is_some_and(|it| it == "md"))
}

/// The lines outside code blocks.
fn prose(page: &Path) -> Vec<String> {
    let text = fs::read_to_string(page).unwrap();
    text.split("\n```").step_by(2).flat_map(str::lines).map(str::to_owned).collect()
}

fn links(page: &Path) -> Vec<String> {
    let text = prose(page).join(" ");
    text.split("](").skip(1).map(|rest| rest.split(')').next().unwrap().to_owned()).collect()
}

fn has_anchor(page: &Path, anchor: &str) -> bool {
    prose(page).iter().filter(|line| line.starts_with('#')).any(|heading| {
        let words = heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
        words.replace(|letter: char| !letter.is_alphanumeric() && !"-_".contains(letter), "")
            == anchor
    })
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let readmes = files_in("crates").map(|folder| folder.join("README.md"));
    let mut broken = Vec::new();
    for page in pages_in(".").chain(pages_in("docs")).chain(readmes) {
        for link in links(&page).iter().filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            if !target.exists() || !anchor.is_empty() && !has_anchor(&target, anchor) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn every_page_is_in_the_readme_and_has_its_snippets_run() {
    let in_readme = links(&Path::new(ROOT).join("README.md"));
    for page in pages_in("docs") {
        let name = format!("docs/{}", page.file_name().unwrap().display());
        assert!(in_readme.contains(&name), "the README has no link to {name}");
        let has_snippets = fs::read_to_string(&page).unwrap().contains("```rust");
        assert_eq!(TESTED.contains(&&*name), has_snippets, "whether `pages!` lists {name}");
    }
}
