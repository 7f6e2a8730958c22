//! Whether a listing keeps what a released one promised.
//!
//! Every released line must still be there. It may have fewer conditions after its `where`, other
//! names for its lifetimes and one-letter type parameters, and have become `const`.

use std::collections::BTreeSet;

/// The lines of `released` that `current` does not keep.
pub(crate) fn broken<'a>(released: &'a str, current: &str) -> Vec<&'a str> {
    let without_const = current.replace("pub const fn ", "pub fn ");
    let offered = Vec::from_iter(current.lines().chain(without_const.lines()).map(Fact::new));
    let is_kept = |line: &str| {
        let old = Fact::new(line);
        offered
            .iter()
            .any(|new| new.claim == old.claim && new.conditions.is_subset(&old.conditions))
    };
    released.lines().filter(|line| is_promise(line) && !is_kept(line)).collect()
}

/// A type may gain an auto trait, and lose its destructor.
fn is_promise(line: &str) -> bool {
    !line.contains(" !core::") && !line.contains(" core::ops::drop::Drop for ")
}

struct Fact {
    claim: String,
    conditions: BTreeSet<String>,
}

impl Fact {
    fn new(line: &str) -> Self {
        let line = number_parameters(line);
        match line.split_once(" where ") {
            // Users' implementations repeat the bounds of a trait's method, so those are fixed.
            Some((claim, conditions)) if !line.starts_with("trait ") => {
                Self { claim: claim.to_owned(), conditions: split_outside_brackets(conditions) }
            }
            _ => Self { claim: line, conditions: BTreeSet::new() },
        }
    }
}

/// Names each parameter by its first appearance, and elides a lifetime that ties nothing together.
fn number_parameters(line: &str) -> String {
    let mut line = line.to_owned();
    // An `impl` declares its lifetimes first, unless it elides them.
    while line.starts_with("impl<'") {
        let end = line.find([',', '>']).expect("the list of parameters is closed");
        let next = if line[end..].starts_with(',') { "impl<" } else { "impl" };
        line.replace_range(..end + next.len() - "impl".len() + 1, next);
    }
    let ends_word = |c: char| !c.is_alphanumeric() && c != '_' && c != '\'';
    let mut seen = Vec::new();
    let rename = |piece: &str| {
        let (word, end) = piece.split_at(piece.find(ends_word).unwrap_or(piece.len()));
        let is_lifetime = word.starts_with('\'') && !["'static", "'_"].contains(&word);
        if is_lifetime && line.split(ends_word).filter(|other| *other == word).count() == 1 {
            return format!("'_{end}");
        }
        if !is_lifetime && !matches!(word.as_bytes(), [b'A'..=b'Z']) {
            return piece.to_owned();
        }
        let number = seen.iter().position(|other| other == word).unwrap_or_else(|| {
            seen.push(word.to_owned());
            seen.len() - 1
        });
        format!("${number}{end}")
    };
    line.split_inclusive(ends_word).map(rename).collect()
}

fn split_outside_brackets(list: &str) -> BTreeSet<String> {
    let mut depth = 0;
    let is_separator = |c| {
        depth += i32::from("<([".contains(c)) - i32::from(">)]".contains(c));
        c == ',' && depth == 0
    };
    list.replace("->", "→").split(is_separator).map(|part| part.trim().to_owned()).collect()
}
