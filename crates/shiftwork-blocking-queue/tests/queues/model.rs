//! Each queue against a `VecDeque`, under random steps.

use std::collections::VecDeque;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use shiftwork_blocking_queue::*;

use crate::support::{Inherent, Ranked};

/// The padding makes a linked queue's chunks short, so that steps cross them.
type Item = Ranked<(u32, [u8; 1000])>;

/// A rank and a serial number.
type Label = (u8, u32);

fn item((rank, serial): Label) -> Item {
    Ranked(rank, (serial, [0; _]))
}

fn label(item: Item) -> Label {
    (item.0, item.1.0)
}

fn labels(items: Vec<Item>) -> Vec<Label> {
    items.into_iter().map(label).collect()
}

#[derive(Clone, Debug)]
enum Step {
    Push(Vec<u8>),
    PushEvicting(Vec<u8>),
    Pop(usize),
    PopBatch(usize),
    RemoveMultiplesOf(u32),
    RetainMultiplesOf(u32),
    Clear,
    Drain,
    Close,
    CloseAndDrain,
}

fn step() -> impl Strategy<Value = Step> {
    let ranks = || prop::collection::vec(0..6_u8, 1..70);
    prop_oneof![
        60 => ranks().prop_map(Step::Push),
        30 => ranks().prop_map(Step::PushEvicting),
        40 => (1..70_usize).prop_map(Step::Pop),
        10 => prop_oneof![9 => 0..70_usize, 1 => Just(usize::MAX)].prop_map(Step::PopBatch),
        10 => (1..200_u32).prop_map(Step::RemoveMultiplesOf),
        4 => (1..4_u32).prop_map(Step::RetainMultiplesOf),
        1 => Just(Step::Clear),
        1 => Just(Step::Drain),
        1 => Just(Step::Close),
        1 => Just(Step::CloseAndDrain),
    ]
}

#[derive(Default)]
struct Model {
    /// In the order of popping.
    items: VecDeque<Label>,
    capacity: Option<usize>,
    by_rank: bool,
    closed: bool,
}

impl Model {
    fn push(&mut self, new: Label) -> Result<(), PushError<Label>> {
        if self.closed {
            return Err(PushError::Closed(new));
        }
        if self.capacity == Some(self.items.len()) {
            return Err(PushError::Full(new));
        }
        let overtaken = self.items.iter().rev().take_while(|old| self.by_rank && old.0 < new.0);
        self.items.insert(self.items.len() - overtaken.count(), new);
        Ok(())
    }

    fn push_evicting(&mut self, new: Label) -> Result<Vec<Label>, PushError<Label>> {
        let evicted = match self.push(new) {
            Err(PushError::Full(_)) if !self.by_rank => self.items.pop_front(),
            Err(PushError::Full(_)) if self.items.iter().all(|old| new.0 < old.0) => {
                return Ok(vec![new]);
            }
            Err(PushError::Full(_)) => self.items.pop_back(),
            other => return other.map(|()| Vec::new()),
        };
        self.push(new).map(|()| Vec::from_iter(evicted))
    }

    fn pop(&mut self) -> Result<Label, PopError> {
        self.items.pop_front().ok_or(if self.closed { PopError::Closed } else { PopError::Empty })
    }

    fn drain(&mut self) -> Vec<Label> {
        self.items.drain(..).collect()
    }
}

fn replay(queue: &impl Inherent<Item>, mut model: Model, steps: Vec<Step>) {
    let mut serials = 0..;
    for step in steps {
        match step {
            Step::Push(ranks) => {
                for new in ranks.into_iter().zip(&mut serials) {
                    let pushed = queue.try_push(item(new));
                    assert_eq!(pushed.map_err(|error| error.map(label)), model.push(new));
                }
            }
            Step::PushEvicting(ranks) => {
                for new in ranks.into_iter().zip(&mut serials) {
                    let pushed = queue.push_evicting(item(new)).map(labels);
                    assert_eq!(pushed.map_err(|error| error.map(label)), model.push_evicting(new));
                }
            }
            Step::Pop(count) => {
                (0..count).for_each(|_| assert_eq!(queue.try_pop().map(label), model.pop()));
            }
            Step::PopBatch(max) if max > 0 && model.items.is_empty() => {
                if model.closed {
                    assert_eq!(queue.pop_batch(max).map(labels), Err(PopError::Closed));
                }
            }
            Step::PopBatch(max) => {
                let batch = model.items.drain(..max.min(model.items.len())).collect();
                assert_eq!(queue.pop_batch(max).map(labels), Ok(batch));
            }
            Step::RemoveMultiplesOf(factor) => {
                let mut seen = Vec::new();
                let removed = queue.remove_if(&mut |&item| {
                    seen.push(label(item));
                    label(item).1.is_multiple_of(factor)
                });
                assert_eq!(model.items, seen);
                seen.retain(|label| label.1 % factor == 0);
                assert_eq!(labels(removed), seen);
                model.items.retain(|label| label.1 % factor != 0);
            }
            Step::RetainMultiplesOf(factor) => {
                queue.retain(|&item| label(item).1.is_multiple_of(factor));
                model.items.retain(|label| label.1 % factor == 0);
            }
            Step::Clear => {
                queue.clear();
                model.items.clear();
            }
            Step::Drain => assert_eq!(labels(queue.drain()), model.drain()),
            Step::Close => {
                queue.close();
                model.closed = true;
            }
            Step::CloseAndDrain => {
                assert_eq!(labels(queue.close_and_drain()), model.drain());
                model.closed = true;
            }
        }
        assert_eq!((queue.len(), queue.is_empty()), (model.items.len(), model.items.is_empty()));
        assert_eq!(queue.peek_with(|&item| label(item)), model.items.front().copied());
        assert_eq!((queue.capacity(), queue.is_closed()), (model.capacity, model.closed));
    }
    assert_eq!(labels(queue.drain()), model.drain());
}

fn check(capacities: impl Strategy<Value = Option<usize>>, run: impl Fn(Model, Vec<Step>)) {
    let mut config = Config { cases: 64, failure_persistence: None, ..Config::default() };
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(1);
    }
    let cases = (capacities, prop::collection::vec(step(), 0..40));
    let result = TestRunner::new(config).run(&cases, |(capacity, steps)| {
        run(Model { capacity, ..Model::default() }, steps);
        Ok(())
    });
    result.unwrap_or_else(|failure| panic!("{failure}"));
}

fn capacity() -> impl Strategy<Value = usize> {
    prop_oneof![1..4_usize, 4..300_usize]
}

#[test]
fn array_queue_matches_the_model() {
    check(capacity().prop_map(Some), |model, steps| {
        replay(&ArrayQueue::new(model.capacity.unwrap()), model, steps);
    });
}

#[test]
fn linked_queue_matches_the_model() {
    check(prop::option::of(capacity()), |model, steps| {
        let queue = model.capacity.map_or_else(LinkedQueue::unbounded, LinkedQueue::bounded);
        replay(&queue, model, steps);
    });
}

#[test]
fn priority_queue_matches_the_model() {
    check(prop::option::of(capacity()), |model, steps| {
        let queue = model.capacity.map_or_else(PriorityQueue::unbounded, PriorityQueue::bounded);
        replay(&queue, Model { by_rank: true, ..model }, steps);
    });
}

#[test]
fn long_priority_queue_keeps_the_greatest_in_a_stable_order() {
    // Enough for a tree of three levels.
    let mut items = Vec::from_iter((0..80_000_u32).map(|n| Ranked((n * 7919 % 251) as u8, n)));
    let queue = PriorityQueue::bounded(items.len());
    items.iter().for_each(|&item| queue.try_push(item).unwrap());
    items.sort_by(|a, b| b.cmp(a));

    for least in items.drain(10_000..).rev() {
        assert_eq!(queue.push_evicting(Ranked(u8::MAX, 0)).unwrap()[0].1, least.1);
    }
    assert!(queue.try_iter().skip(70_000).map(|item| item.1).eq(items.iter().map(|item| item.1)));
}
