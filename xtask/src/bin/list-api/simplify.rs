//! Takes out of rustdoc's account of a crate what users cannot see or tell apart.

use std::collections::{HashMap, HashSet};
use std::mem;

use rustdoc_types::{
    Attribute, Crate, GenericBound, GenericParamDefKind, Generics, Id, Item, ItemEnum, ItemSummary,
    StructKind, TraitBoundModifier, Type, WherePredicate,
};

/// The internal crate, and the one name in it that the others re-export. A re-export is listed by
/// name only, so its methods must be listed where it is defined.
const INTERNAL: (&str, &str) = ("shiftwork_sync", "ManualClock");

type Paths = HashMap<Id, ItemSummary>;

/// Our crates, each with the paths where the items that a user can name are defined.
#[derive(Default)]
pub(crate) struct Names(HashMap<String, HashSet<Vec<String>>>);

impl Names {
    pub(crate) fn add(&mut self, docs: &Crate, public: impl Iterator<Item = Id>) {
        let paths = public.filter_map(|id| Some(docs.paths.get(&id)?.path.clone()));
        self.0.insert(docs.paths[&docs.root].path[0].clone(), paths.collect());
    }

    fn is_private(&self, paths: &Paths, id: &Id) -> bool {
        paths.get(id).is_none_or(|ItemSummary { path, .. }| {
            self.0.get(&path[0]).is_some_and(|public| !public.contains(path))
        })
    }

    /// Whether `bound` is a trait that users cannot name, and so cannot implement.
    pub(crate) fn is_seal(&self, paths: &Paths, bound: &GenericBound) -> bool {
        matches!(bound, GenericBound::TraitBound { trait_, .. } if self.is_private(paths, &trait_.id))
    }
}

pub(crate) fn without_hidden(docs: &Crate) -> Crate {
    let is_internal = docs.paths[&docs.root].path[0] == INTERNAL.0;
    let is_hidden = |item: &Item| match &item.inner {
        ItemEnum::Use(import) if is_internal => import.name != INTERNAL.1,
        ItemEnum::Module(module) if is_internal => !module.is_crate,
        ItemEnum::Macro(_) if is_internal => true,
        _ => item.attrs.contains(&Attribute::Other("#[doc(hidden)]".to_owned())),
    };
    let mut docs = docs.clone();
    docs.index.retain(|_, item| !is_hidden(item));
    docs
}

/// Gives one spelling to what can be written in several ways.
pub(crate) fn respell(docs: &mut Crate, names: &Names) {
    let Crate { index, paths, .. } = docs;
    let mut dropped = HashSet::new();
    let mut conditions = HashMap::new();
    for item in index.values_mut() {
        item.attrs.retain(|attribute| *attribute == Attribute::NonExhaustive);
        match &mut item.inner {
            ItemEnum::Impl(block) => {
                block.is_unsafe = false;
                move_bounds_to_where(&mut block.generics);
                match &block.trait_ {
                    Some(name) if names.is_private(paths, &name.id) => _ = dropped.insert(item.id),
                    Some(_) => {}
                    None => {
                        let predicates = &block.generics.where_predicates;
                        conditions.extend(block.items.iter().map(|id| (*id, predicates.clone())));
                    }
                }
            }
            ItemEnum::Trait(definition) => {
                definition.bounds.retain(|bound| !names.is_seal(paths, bound));
            }
            ItemEnum::Struct(definition) => {
                if let StructKind::Tuple(fields) = &definition.kind
                    && fields.iter().all(Option::is_none)
                {
                    definition.kind = StructKind::Unit;
                }
            }
            _ => {}
        }
    }
    index.retain(|id, _| !dropped.contains(id));
    for item in index.values_mut() {
        if let ItemEnum::Function(function) = &mut item.inner {
            // With its block's bounds, a method's line stands alone.
            let inherited = conditions.remove(&item.id).unwrap_or_default();
            function.generics.where_predicates.extend(inherited);
            move_bounds_to_where(&mut function.generics);
        }
    }
    // Another crate's item is known by where it is defined, which may be a private module.
    for ItemSummary { path, .. } in paths.values_mut() {
        if names.0.contains_key(&path[0]) && path.len() > 2 {
            path.drain(1..path.len() - 1);
        }
    }
}

/// Leaves one bound to a predicate, so that a relaxed item has a subset of its old predicates.
fn move_bounds_to_where(generics: &mut Generics) {
    let mut predicates = Vec::new();
    for parameter in &mut generics.params {
        if let GenericParamDefKind::Type { bounds, is_synthetic: false, .. } = &mut parameter.kind {
            // `?Sized` allows more, where every other bound allows less.
            let restricts = |bound: &mut GenericBound| {
                !matches!(
                    bound,
                    GenericBound::TraitBound { modifier: TraitBoundModifier::Maybe, .. }
                )
            };
            let bounds = bounds.extract_if(.., restricts).collect();
            let type_ = Type::Generic(parameter.name.clone());
            predicates.push(WherePredicate::BoundPredicate {
                type_,
                bounds,
                generic_params: vec![],
            });
        }
    }
    for predicate in predicates.into_iter().chain(mem::take(&mut generics.where_predicates)) {
        let WherePredicate::BoundPredicate { type_, bounds, generic_params } = predicate else {
            generics.where_predicates.push(predicate);
            continue;
        };
        generics.where_predicates.extend(bounds.into_iter().map(|bound| {
            let (type_, generic_params) = (type_.clone(), generic_params.clone());
            WherePredicate::BoundPredicate { type_, bounds: vec![bound], generic_params }
        }));
    }
}
