//! Async tasks that await room in a short queue.

use shiftwork_pool::ThreadPool;
use shiftwork_pool::rejection::Block;
use tokio::sync::Semaphore;

use super::everyday::{self, awaited, ours_with};
use crate::cores;
use crate::row::{Row, Target};

const QUEUE: usize = 16;

pub(super) fn row() -> Row {
    let title = "64 async tasks, `run` on a queue of 16; peer behind a semaphore";
    everyday::row("run-bounded", title, Target::LeadOver("tokio", 2.0))
        .ours(run)
        .peer("tokio", behind_a_semaphore)
}

fn run() -> f64 {
    // The policy serves the warm-up. `run` waits for room under any.
    let pool = ours_with(ThreadPool::builder().queue_capacity(QUEUE).rejection(Block::forever()));
    awaited(move |id| async move { pool.run(move || id).await.unwrap() })
}

fn behind_a_semaphore() -> f64 {
    // A permit covers the run too, so both sides have as many tasks under way.
    let room: &Semaphore = Box::leak(Box::new(Semaphore::new(QUEUE + cores::workers())));
    awaited(move |id| async move {
        let _permit = room.acquire().await.unwrap();
        tokio::task::spawn_blocking(move || id).await.unwrap()
    })
}
