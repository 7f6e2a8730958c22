//! What stands for the meters without the feature `metrics`: nothing, at no cost.

#![allow(missing_docs, reason = "the real ones have them")]

use std::marker::PhantomData;
use std::time::Duration;

use crate::{Histogram, Metric};

#[derive(Debug)]
pub struct Meters<S>(PhantomData<fn(&S)>);

#[derive(Debug)]
pub enum Unsent {}

impl<S> Meters<S> {
    pub fn new(_: (&'static str, &str), _: &'static [Metric<S>], _: &'static [Histogram]) -> Self {
        Self(PhantomData)
    }

    #[inline]
    pub fn find_recorder(&self) -> bool {
        false
    }

    #[inline]
    pub fn has_recorder(&self) -> bool {
        false
    }

    #[inline]
    pub fn note(&self, _: impl FnOnce() -> S) -> Option<Unsent> {
        None
    }

    pub fn send(&self, _: Unsent) {}

    #[inline]
    pub fn record(&self, _: &[Duration]) {}
}
