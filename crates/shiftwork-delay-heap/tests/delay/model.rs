//! The heap against a sorted map.

use std::collections::{BTreeMap, HashSet};

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use shiftwork_delay_heap::{DelayHeap, Key};

#[derive(Clone, Debug)]
enum Step {
    Insert(u64),
    /// Enough entries, due within `spread`, to fill pages and form a backlog.
    Burst {
        count: u64,
        spread: u64,
    },
    Pop,
    PopDue {
        now: u64,
        times: usize,
    },
    Remove {
        first: Index,
        count: usize,
    },
    Reschedule(Index, u64),
}

fn due() -> impl Strategy<Value = u64> {
    prop_oneof![9 => 0..64u64, 1 => u64::MAX - 1..=u64::MAX]
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        4 => due().prop_map(Step::Insert),
        1 => (1..600u64, 1..64u64).prop_map(|(count, spread)| Step::Burst { count, spread }),
        1 => Just(Step::Pop),
        3 => (due(), 1..200usize).prop_map(|(now, times)| Step::PopDue { now, times }),
        2 => (any::<Index>(), 1..300usize).prop_map(|(first, count)| Step::Remove { first, count }),
        4 => (any::<Index>(), due()).prop_map(|(entry, due)| Step::Reschedule(entry, due)),
    ]
}

/// Each value is its own insertion number.
#[derive(Default)]
struct Pair {
    heap: DelayHeap<usize>,
    model: BTreeMap<(u64, usize), Key>,
    /// The key and latest deadline of every entry ever inserted.
    issued: Vec<(Key, u64)>,
}

impl Pair {
    fn insert(&mut self, due: u64) {
        let id = self.issued.len();
        let key = self.heap.insert(due, id);
        self.model.insert((due, id), key);
        self.issued.push((key, due));
    }

    fn pop_model(&mut self, now: u64) -> Option<usize> {
        let first = self.model.first_entry().filter(|first| first.key().0 <= now)?;
        Some(first.remove_entry().0.1)
    }

    fn apply(&mut self, step: Step) {
        match step {
            Step::Insert(due) => self.insert(due),
            Step::Burst { count, spread } => (0..count).for_each(|n| self.insert(n * 37 % spread)),
            Step::Pop => assert_eq!(self.heap.pop(), self.pop_model(u64::MAX)),
            Step::PopDue { now, times } => {
                (0..times).for_each(|_| assert_eq!(self.heap.pop_due(now), self.pop_model(now)));
            }
            Step::Remove { first, count } => {
                let first = first.index(self.issued.len());
                for (id, &(key, due)) in self.issued.iter().enumerate().skip(first).take(count) {
                    assert_eq!(self.heap.remove(key), self.model.remove(&(due, id)).map(|_| id));
                }
            }
            Step::Reschedule(entry, new_due) => {
                let id = entry.index(self.issued.len());
                let (key, due) = self.issued[id];
                let present = self.model.remove(&(due, id)).is_some();
                assert_eq!(self.heap.due(key), present.then_some(due));
                assert_eq!(self.heap.get_mut(key).copied(), present.then_some(id));
                assert_eq!(self.heap.reschedule(key, new_due), present);
                if present {
                    self.model.insert((new_due, id), key);
                    self.issued[id].1 = new_due;
                }
            }
        }
        let first = self.model.first_key_value();
        assert_eq!(self.heap.len(), self.model.len());
        assert_eq!(self.heap.is_empty(), self.model.is_empty());
        assert_eq!(self.heap.next_due(), first.map(|((due, _), _)| *due));
        assert_eq!(self.heap.peek(), first.map(|((_, id), _)| id));
        assert_eq!(
            self.heap.peek_due_key(0),
            first.filter(|((due, _), _)| *due == 0).map(|e| *e.1)
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 96,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_time: 2000,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_heap_behaves_like_a_sorted_map(steps in prop::collection::vec(step(), 1..60)) {
        let mut pair = Pair::default();
        pair.insert(0);
        steps.into_iter().for_each(|step| pair.apply(step));
        assert_eq!(pair.heap.keys().collect::<HashSet<_>>(), pair.model.values().copied().collect());
        pair.apply(Step::PopDue { now: u64::MAX, times: pair.model.len() + 1 });
    }
}
