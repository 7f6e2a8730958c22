//! `cargo xtask imports`: no crate's source files import each other in a circle.
//!
//! A `use` counts towards the file that defines the name, through any re-exports. Imports between
//! a module and those inside it do not count, and neither do those of `#[cfg(test)]` modules.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use syn::visit::{self, Visit};
use syn::{Attribute, ItemMod, ItemUse, UseTree};
use walkdir::WalkDir;
use xshell::Shell;

use crate::workspace;

/// A path from the crate's root.
type Name = Vec<String>;

pub(crate) fn check(sh: &Shell) -> Result<()> {
    let mut found = 0;
    for each in workspace::crates(sh)? {
        let root = sh.current_dir().join("crates").join(&each.name).join("src");
        let mut imports = Imports::default();
        for entry in WalkDir::new(&root) {
            let file = entry?.into_path();
            if file.extension().is_some_and(|end| end == "rs") {
                let added = imports.add(file.strip_prefix(&root)?, &sh.read_file(&file)?);
                added.with_context(|| format!("cannot parse {}", file.display()))?;
            }
        }
        for circle in imports.circles() {
            eprintln!("{}: {circle}", each.name);
            found += 1;
        }
    }
    ensure!(found == 0, "files import each other in a circle; {found} found");
    Ok(())
}

#[derive(Default)]
struct Imports {
    /// What each file imports, by the file's module.
    files: BTreeMap<Name, Vec<Name>>,
    /// What each name that a `use` binds stands for.
    aliases: BTreeMap<Name, Name>,
}

impl Imports {
    fn add(&mut self, file: &Path, source: &str) -> Result<()> {
        let file = file.with_extension("");
        let mut module = Name::from_iter(file.iter().map(|part| part.to_string_lossy().into()));
        module.pop_if(|last| ["lib", "mod"].contains(&last.as_str()));
        let imported = self.files.entry(module.clone()).or_default();
        Reader { module, imported, aliases: &mut self.aliases }
            .visit_file(&syn::parse_file(source)?);
        Ok(())
    }

    fn defining_file(&self, name: &Name) -> &Name {
        let file_of = |name: &Name| {
            let enclosing = self.files.keys().filter(|module| name.starts_with(module));
            enclosing.max_by_key(|module| module.len()).expect("a crate has a root")
        };
        let mut name = name.clone();
        // The bound ends a chain of aliases that leads back to itself.
        for _ in 0..self.aliases.len() {
            let depth = file_of(&name).len() + 1;
            let Some(target) = name.get(..depth).and_then(|head| self.aliases.get(head)) else {
                break;
            };
            name = [target, &name[depth..]].concat();
        }
        file_of(&name)
    }

    /// The shortest circle through each file that no earlier circle has named.
    fn circles(&self) -> Vec<String> {
        let mut named = BTreeSet::new();
        let mut circles = Vec::new();
        for start in self.files.keys() {
            if !named.contains(start)
                && let Some(circle) = self.way_back_to(start)
            {
                circles.push(Vec::from_iter(circle.iter().map(|m| m.join("::"))).join(" -> "));
                named.extend(circle);
            }
        }
        circles
    }

    fn way_back_to<'a>(&'a self, start: &'a Name) -> Option<Vec<&'a Name>> {
        let mut ways = VecDeque::from([vec![start]]);
        let mut seen = BTreeSet::new();
        while let Some(way) = ways.pop_front() {
            let from = way[way.len() - 1];
            for to in self.files[from].iter().map(|name| self.defining_file(name)) {
                if !to.starts_with(from) && !from.starts_with(to) && seen.insert(to) {
                    let longer = [&way[..], &[to]].concat();
                    if to == start {
                        return Some(longer);
                    }
                    ways.push_back(longer);
                }
            }
        }
        None
    }
}

struct Reader<'a> {
    module: Name,
    imported: &'a mut Vec<Name>,
    aliases: &'a mut BTreeMap<Name, Name>,
}

impl Reader<'_> {
    /// Another crate's path is taken for a name in this module, where it makes no circle.
    fn read(&mut self, mut path: Name, tree: &UseTree) {
        let step = |path: &mut Name, word: &syn::Ident| match &*word.to_string() {
            "crate" => path.clear(),
            "super" => _ = path.pop(),
            "self" => {}
            word => path.push(word.to_owned()),
        };
        let alias = match tree {
            UseTree::Path(next) => {
                step(&mut path, &next.ident);
                return self.read(path, &next.tree);
            }
            UseTree::Group(group) => {
                return group.items.iter().for_each(|tree| self.read(path.clone(), tree));
            }
            UseTree::Name(name) => {
                step(&mut path, &name.ident);
                path.last().cloned()
            }
            UseTree::Rename(name) => {
                step(&mut path, &name.ident);
                Some(name.rename.to_string())
            }
            UseTree::Glob(_) => None,
        };
        if let Some(alias) = alias {
            self.aliases.insert([&self.module[..], &[alias]].concat(), path.clone());
        }
        self.imported.push(path);
    }
}

impl Visit<'_> for Reader<'_> {
    fn visit_item_use(&mut self, item: &ItemUse) {
        self.read(self.module.clone(), &item.tree);
    }

    fn visit_item_mod(&mut self, item: &ItemMod) {
        let is_for_tests = |attribute: &Attribute| {
            attribute.meta.require_list().is_ok_and(|list| {
                let condition = list.tokens.to_string();
                list.path.is_ident("cfg") && (condition == "test" || condition.contains("(test ,"))
            })
        };
        if !item.attrs.iter().any(is_for_tests) {
            self.module.push(item.ident.to_string());
            visit::visit_item_mod(self, item);
            self.module.pop();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn circles(files: &[(&str, &str)]) -> Vec<String> {
        let mut imports = Imports::default();
        files.iter().for_each(|(file, source)| imports.add(Path::new(file), source).unwrap());
        imports.circles()
    }

    #[test]
    fn a_circle_is_found_however_its_imports_are_spelt() {
        let files = [
            ("lib.rs", "pub use a::A as First;"),
            ("a.rs", "use crate::{b::{self, B}};"),
            ("b/mod.rs", "pub(crate) use inner::B;"),
            ("b/inner.rs", "fn f() { use super::super::c::*; }"),
            ("c.rs", "use crate::First;"),
        ];
        assert_eq!(circles(&files), ["a -> b::inner -> c -> a"]);
    }

    #[test]
    fn a_parent_and_its_children_are_no_circle_but_two_children_are() {
        let mut files = [
            ("lib.rs", ""),
            ("a/mod.rs", "use self::b::B; use c::C; struct A;"),
            ("a/b.rs", "use super::{A, C};"),
            ("a/c.rs", "use super::A;"),
        ];
        assert_eq!(circles(&files), [""; 0]);
        files[3].1 = "use super::b::B;";
        assert_eq!(circles(&files), ["a::b -> a::c -> a::b"]);
    }

    #[test]
    fn tests_and_other_crates_make_no_circle() {
        let files = [
            ("lib.rs", ""),
            ("time.rs", "use crate::b::B;"),
            (
                "b.rs",
                "use std::time; use time::Instant;
                      #[cfg(test)] mod tests { use crate::time::T; }
                      #[cfg(all(test, unix))] mod more { use crate::time::T; }",
            ),
        ];
        assert_eq!(circles(&files), [""; 0]);
    }
}
