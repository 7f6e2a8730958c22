//! Shows where 16 slow tasks go in a pool of 3 to 10 threads with a queue of 5,
//! under each of the two growth rules.
//!
//! ```text
//! cargo run --example staffing
//! ```

use std::sync::{Arc, Once, mpsc};
use std::time::Duration;
use std::{io, thread};

use anyhow::Result;
use shiftwork::{Growth, NewThread, ThreadPool};

const CORE: usize = 3;
const MAX: usize = 10;
const KEEP_ALIVE: Duration = Duration::from_millis(500);

fn main() -> Result<()> {
    staff(Growth::QueueFirst)?;
    println!();
    staff(Growth::ThreadsFirst)
}

fn staff(growth: Growth) -> Result<()> {
    println!("{growth:?}: {CORE} core threads, {MAX} at most, a queue of 5");
    let (retired, retirements) = mpsc::channel();
    let pool = ThreadPool::builder()
        .core_threads(CORE)
        .max_threads(MAX)
        .queue_capacity(5)
        .keep_alive(KEEP_ALIVE)
        .growth(growth)
        .thread_factory(hire)
        .on_thread_stop(move || _ = retired.send(thread_name()))
        .build()?;

    // No task ends before the last is submitted, so each one takes the same way every time.
    let all_submitted = Arc::new(Once::new());
    let submissions = Vec::from_iter((1..=16).map(|number| {
        let (all_submitted, queued_before) = (all_submitted.clone(), pool.stats().queued);
        let submission = pool.submit(move || {
            all_submitted.wait();
            thread::sleep(Duration::from_millis(200));
            thread_name()
        });
        (number, submission, pool.stats().queued > queued_before)
    }));
    all_submitted.call_once(|| ());

    for (number, submission, was_queued) in submissions {
        let way = if was_queued { "waited in the queue for" } else { "started" };
        match submission {
            Ok(task) => println!("task {number:2} {way} {}", task.join()?),
            Err(rejected) => println!("task {number:2} was refused: {}", rejected.reason()),
        }
    }

    // A thread's name tells only why it was started. Any that stays idle may retire.
    for name in retirements.iter().take(MAX - CORE) {
        println!("{name} retired after {KEEP_ALIVE:?} without work");
    }
    println!(
        "{} threads remain: the pool keeps a number, not particular ones",
        pool.stats().threads
    );
    Ok(())
}

fn hire(new: NewThread) -> io::Result<thread::JoinHandle<()>> {
    let contract = if new.is_above_core() { "temporary" } else { "permanent" };
    thread::Builder::new().name(format!("{contract}-{}", new.number())).spawn(|| new.run())
}

fn thread_name() -> String {
    thread::current().name().unwrap_or_default().to_owned()
}
