//! Tiny tasks in order by key: our serial lanes, and the usual way to make them by hand.

use std::collections::{HashMap, VecDeque};
use std::sync::Mutex;
use std::time::Instant;

use shiftwork_pool::ThreadPool;

use super::contenders::{Blocking, Pool, Qubit};
use super::workloads::{tiny, warm};
use crate::row::{Row, Target};
use crate::{cores, load, tally};

const KEYS: u64 = 1_000;

pub(super) fn rows() -> Vec<Row> {
    let row = |name: &str, title: &str, target| {
        Row::new(format!("pool/lanes/{name}"), title, "ns/task", target)
    };
    vec![
        row("serial", "Tiny tasks on 1,000 serial keys", Target::Lead(1.0))
            .ours(|| in_lanes(KEYS))
            .peer("rayon", by_hand::<rayon_core::ThreadPool>)
            .peer("threadpool", by_hand::<threadpool::ThreadPool>)
            .peer("rusty_pool", by_hand::<rusty_pool::ThreadPool>)
            .peer("threadfin", by_hand::<threadfin::ThreadPool>)
            .peer("qubit", by_hand::<Qubit>)
            .peer("blocking", by_hand::<Blocking>)
            .peer("tokio", by_hand::<tokio::runtime::Runtime>),
        row("keys", "Tiny tasks on more serial keys", Target::Growth(2.0))
            .variant("1k", || in_lanes(KEYS))
            .variant("100k", || in_lanes(100 * KEYS)),
    ]
}

/// Gives `send` a random key and a number for each task of a stream.
fn stream(keys: u64, send: impl Fn(u64, u64)) -> f64 {
    let (mut random, start) = (fastrand::Rng::with_seed(1), Instant::now());
    let sent = load::stream(0, 500_000, |id| send(random.u64(..keys), id));
    tally::wait_for(sent);
    load::nanos_each(start.elapsed(), sent.count)
}

fn in_lanes(keys: u64) -> f64 {
    let lanes = warm::<ThreadPool>(cores::workers()).lanes().max_running(1).build().unwrap();
    stream(keys, |key, id| lanes.task(key).execute(tiny(id)).unwrap())
}

/// A key is in the map for as long as a task of the pool drains its deque.
type Deques = Mutex<HashMap<u64, VecDeque<Box<dyn FnOnce() + Send>>>>;

fn by_hand<P: Pool>() -> f64 {
    let (pool, deques) = (warm::<P>(cores::workers()), &*Box::leak(Box::<Deques>::default()));
    stream(KEYS, |key, id| {
        let (task, mut is_new) = (Box::new(tiny(id)), false);
        let new_deque = || {
            is_new = true;
            VecDeque::new()
        };
        deques.lock().unwrap().entry(key).or_insert_with(new_deque).push_back(task);
        if is_new {
            pool.execute(move || drain(deques, key));
        }
    })
}

fn drain(deques: &Deques, key: u64) {
    loop {
        let mut deques = deques.lock().unwrap();
        let Some(task) = deques.get_mut(&key).and_then(VecDeque::pop_front) else {
            return drop(deques.remove(&key));
        };
        drop(deques);
        task();
    }
}
