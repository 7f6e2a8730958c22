//! Splits a trace into scenarios, and a line into words.

use std::str::SplitAsciiWhitespace;

use anyhow::{Context, Result, bail, ensure};
use shiftwork_tests::Progress;

#[derive(PartialEq)]
pub(super) struct Scenario {
    name: String,
    pub(super) header: Line,
    pub(super) body: Vec<Line>,
}

#[derive(PartialEq)]
pub(super) struct Line {
    number: usize,
    text: String,
}

pub(super) fn scenarios(text: &str) -> Result<Vec<Scenario>> {
    let mut lines = text.lines().zip(1..).map(|(text, number)| Line { number, text: text.into() });
    let has_words = |line: &Line| !line.text.trim().is_empty();
    let mut scenarios = Vec::new();
    while let Some(Line { number, text }) = lines.find(has_words) {
        let ["scenario", name] = *Vec::from_iter(text.split_ascii_whitespace()) else {
            bail!("line {number}: expected `scenario NAME`, found `{text}`");
        };
        let mut rest = lines.by_ref().take_while(has_words);
        let header = rest.next().with_context(|| format!("line {number}: a header must follow"))?;
        scenarios.push(Scenario { name: name.into(), header, body: rest.collect() });
    }
    Ok(scenarios)
}

impl Scenario {
    /// Makes `line` the one that any error or hang is blamed on.
    pub(super) fn begin<'a>(&self, line: &'a Line, progress: &Progress) -> Words<'a> {
        progress.begin(format!("line {}, scenario {}, `{}`", line.number, self.name, line.text));
        Words(line.text.split_ascii_whitespace())
    }
}

pub(super) struct Words<'a>(pub(super) SplitAsciiWhitespace<'a>);

impl<'a> Words<'a> {
    pub(super) fn word(&mut self) -> Result<&'a str> {
        self.0.next().context("the line ends too early")
    }

    pub(super) fn expect(&mut self, word: &str) -> Result<()> {
        self.one_of(&[(word, ())])
    }

    pub(super) fn one_of<T: Copy>(&mut self, meanings: &[(&str, T)]) -> Result<T> {
        one_of(self.word()?, meanings)
    }

    /// The value of `name=value`.
    pub(super) fn field(&mut self, name: &str) -> Result<&'a str> {
        let word = self.word()?;
        let value = word.strip_prefix(name).and_then(|rest| rest.strip_prefix('='));
        value.with_context(|| format!("expected `{name}=`, found `{word}`"))
    }

    /// The id of a new task, of which there are `tasks` so far.
    pub(super) fn new_id(&mut self, tasks: usize) -> Result<usize> {
        let id = number(self.word()?)?;
        ensure!(id == tasks, "expected task {tasks}, found task {id}");
        Ok(id)
    }

    pub(super) fn end(mut self) -> Result<()> {
        self.0.next().map_or(Ok(()), |word| bail!("expected the end of the line, found `{word}`"))
    }
}

pub(super) fn one_of<T: Copy>(word: &str, meanings: &[(&str, T)]) -> Result<T> {
    let meaning = meanings.iter().find(|(known, _)| *known == word);
    meaning.map(|&(_, meaning)| meaning).with_context(|| {
        let known = Vec::from_iter(meanings.iter().map(|(known, _)| format!("`{known}`")));
        format!("expected {}, found `{word}`", known.join(" or "))
    })
}

/// The limit keeps sums of ticks from overflowing.
pub(super) fn number<T: From<u16>>(word: &str) -> Result<T> {
    let number = word.parse::<u16>().ok().map(T::from);
    number.with_context(|| format!("expected a number up to {}, found `{word}`", u16::MAX))
}

pub(super) fn numbers<T: From<u16>>(list: &str) -> Result<Vec<T>> {
    if list.is_empty() { Ok(Vec::new()) } else { list.split(',').map(number).collect() }
}

/// The id of one of the `tasks` so far.
pub(super) fn known_id(id: usize, tasks: usize) -> Result<usize> {
    ensure!(id < tasks, "there is no task {id}");
    Ok(id)
}
