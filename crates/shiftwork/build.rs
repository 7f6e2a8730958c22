//! Makes a module of each page of the manual, for rustdoc.
//!
//! The pages link to each other as files, which works on a forge. Rustdoc needs other addresses.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

/// Other crates' front pages, and the modules that show them here.
const FRONT_PAGES: [(&str, &str, bool); 3] = [
    ("../crates/shiftwork-blocking-queue/README.md", "queue", true),
    ("../crates/shiftwork-calendar/README.md", "calendar", cfg!(feature = "calendar")),
    ("../crates/shiftwork-delay-heap/README.md", "delay", true),
];

fn main() -> io::Result<()> {
    // In a checkout without symbolic links, `docs` is a plain file.
    let docs = ["docs", "../../docs"].map(Path::new).into_iter().find(|path| path.is_dir());
    println!("cargo::rerun-if-changed={}", docs.unwrap_or(Path::new("build.rs")).display());

    let mut modules = String::new();
    if let Some(docs) = docs {
        for entry in fs::read_dir(docs)? {
            let path = entry?.path();
            if let Some(module) = path.file_name().and_then(|name| module_of(name.to_str()?)) {
                let page = relink(&fs::read_to_string(&path)?, docs)?;
                modules += &format!("#[doc = {page:?}]\npub mod r#{module} {{}}\n");
            }
        }
    }
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets it"));
    fs::write(out.join("manual.rs"), modules)
}

fn module_of(file: &str) -> Option<String> {
    let page = file.strip_suffix(".md").filter(|page| !page.starts_with('.'))?;
    Some(page.replace('-', "_"))
}

/// A link to a file that rustdoc does not show becomes its text.
fn relink(mut page: &str, docs: &Path) -> io::Result<String> {
    let mut done = String::new();
    while let Some((before, rest)) = page.split_once("](")
        && let Some((target, after)) = rest.split_once(')')
    {
        done += before;
        match address(target, docs)? {
            Some(address) => done += &format!("]({address})"),
            None => _ = done.rfind('[').map(|bracket| done.remove(bracket)),
        }
        page = after;
    }
    Ok(done + page)
}

fn address(target: &str, docs: &Path) -> io::Result<Option<String>> {
    let (file, anchor) = target.split_at(target.find('#').unwrap_or(target.len()));
    Ok(if file.starts_with("../") {
        let shown = FRONT_PAGES.iter().find(|&&(page, _, is_on)| is_on && page == file);
        shown.map(|(_, module, _)| format!("../../{module}/index.html{anchor}"))
    } else if file.contains("://") {
        Some(target.to_owned())
    } else if file.ends_with(".svg") {
        let escape = |byte: &u8| format!("%{byte:02X}");
        let image: String = fs::read(docs.join(file))?.iter().map(escape).collect();
        Some(format!("data:image/svg+xml,{image}"))
    } else {
        let page = module_of(file).map(|module| format!("../{module}/index.html{anchor}"));
        Some(page.unwrap_or_else(|| target.to_owned()))
    })
}
