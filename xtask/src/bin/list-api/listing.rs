//! What a user's program can rely on, one fact to a line.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use public_api::{PublicApi, PublicItem};
use rustdoc_types::{
    Attribute, Crate, GenericParamDefKind, Id, Item, ItemEnum, StructKind, Type, VariantKind,
};

use crate::simplify::{self, Names};

/// Auto traits that stable code cannot name, and so cannot rely on.
const UNSTABLE_TRAITS: [&str; 2] = ["core::marker::Freeze for", "core::marker::UnsafeUnpin for"];

/// Takes all crates at once, since one may implement a trait that another hides.
pub(crate) fn of_files(files: &[PathBuf]) -> Result<Vec<String>> {
    let mut crates = Vec::new();
    let mut names = Names::default();
    for file in files {
        let context = || format!("cannot read {}", file.display());
        let whole: Crate = serde_json::from_slice(&fs::read(file).with_context(context)?)?;
        let shown = simplify::without_hidden(&whole);
        names.add(&shown, render(&shown)?.items().map(PublicItem::id));
        crates.push((whole, shown));
    }
    crates.into_iter().map(|(whole, shown)| list(&whole, shown, &names)).collect()
}

fn render(docs: &Crate) -> Result<PublicApi> {
    let file = tempfile::NamedTempFile::new()?;
    fs::write(&file, serde_json::to_vec(docs)?)?;
    // Auto traits stay in: losing `Send` breaks users as surely as losing a method.
    Ok(public_api::Builder::from_rustdoc_json(file.path()).omit_blanket_impls(true).build()?)
}

fn list(whole: &Crate, mut shown: Crate, names: &Names) -> Result<String> {
    simplify::respell(&mut shown, names);
    let mut lines = BTreeSet::new();
    for public in render(&shown)?.items() {
        let (item, mut line) = (&whole.index[&public.id()], public.to_string());
        let parent = public.parent_id().map(|id| &whole.index[&id].inner);
        match (&item.inner, parent) {
            _ if UNSTABLE_TRAITS.iter().any(|name| line.contains(name)) => continue,
            (ItemEnum::Impl(block), _) if block.trait_.is_none() => continue,
            // The trait fixes its signature, and it could pass for an inherent method.
            (ItemEnum::Function(_), Some(ItemEnum::Impl(block))) if block.trait_.is_some() => {
                continue;
            }
            (_, Some(ItemEnum::Trait(_))) => line = line.replacen("pub", "trait", 1),
            _ => {}
        }
        let path = subject(&line).to_owned();
        let facts = unwritten_facts(whole, item, &path, names);
        lines.extend(facts.into_iter().chain([line]).map(|line| (path.clone(), line)));
    }
    Ok(lines.iter().flat_map(|(_, line)| [line, "\n"]).collect())
}

/// The path of the item that `line` is about, which keeps a type's lines together.
fn subject(line: &str) -> &str {
    let about = line.strip_prefix("impl").and_then(|rest| rest.split_once(" for "));
    let about = about.map_or(line, |(_, implementor)| implementor);
    let mut paths = about.split(|c: char| !c.is_alphanumeric() && c != '_' && c != ':');
    paths.find(|path| path.contains("::")).unwrap_or_default().trim_end_matches(':')
}

/// What an item's signature does not say. Hidden members count, since they bind users too.
fn unwritten_facts(docs: &Crate, item: &Item, path: &str, names: &Names) -> Vec<String> {
    let mut facts = Vec::new();
    let mut members_are_fixed = |members: &[Id]| {
        if !item.attrs.contains(&Attribute::NonExhaustive) {
            let members = sorted_names(members.iter().map(|id| &docs.index[id]));
            facts.push(format!("exhaustive {path} {{{members}}}"));
        }
    };
    let generics = match &item.inner {
        ItemEnum::Enum(definition) => {
            members_are_fixed(&definition.variants);
            &definition.generics
        }
        ItemEnum::Struct(definition) => {
            match &definition.kind {
                StructKind::Unit => members_are_fixed(&[]),
                StructKind::Plain { fields, has_stripped_fields: false } => {
                    members_are_fixed(fields);
                }
                // A tuple's signature shows every field.
                StructKind::Plain { .. } | StructKind::Tuple(_) => {}
            }
            &definition.generics
        }
        ItemEnum::Variant(variant) => {
            match &variant.kind {
                VariantKind::Struct { fields, .. } => members_are_fixed(fields),
                VariantKind::Plain => members_are_fixed(&[]),
                VariantKind::Tuple(_) => {}
            }
            return facts;
        }
        ItemEnum::Trait(definition) => {
            if !definition.bounds.iter().any(|bound| names.is_seal(&docs.paths, bound)) {
                let members = definition.items.iter().map(|id| &docs.index[id]);
                let required = sorted_names(members.filter(|member| is_required(member)));
                let conditions = if required.is_empty() { "" } else { " where " };
                facts.push(format!("implementable {path}{conditions}{required}"));
                facts.extend(definition.is_dyn_compatible.then(|| format!("dyn {path}")));
            }
            &definition.generics
        }
        _ => return facts,
    };
    for parameter in &generics.params {
        if let GenericParamDefKind::Type { default: Some(default), .. } = &parameter.kind {
            let default = match default {
                Type::ResolvedPath(named) => named.path.rsplit("::").collect::<Vec<_>>()[0].into(),
                Type::Tuple(fields) if fields.is_empty() => "()".to_owned(),
                other => format!("{other:?}"),
            };
            facts.push(format!("default {path}<{} = {default}>", parameter.name));
        }
    }
    facts
}

fn is_required(member: &Item) -> bool {
    match &member.inner {
        ItemEnum::Function(function) => !function.has_body,
        ItemEnum::AssocConst { value, .. } => value.is_none(),
        _ => true,
    }
}

fn sorted_names<'a>(items: impl Iterator<Item = &'a Item>) -> String {
    let mut names = Vec::from_iter(items.filter_map(|item| item.name.as_deref()));
    names.sort_unstable();
    names.join(", ")
}
