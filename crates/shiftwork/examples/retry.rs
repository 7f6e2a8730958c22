//! Retries flaky jobs with exponential back-off. The timer does the waiting and
//! the pool does the work, so two threads serve six jobs and never sleep between attempts.
//!
//! ```text
//! cargo run --example retry
//! ```

use std::time::Duration;
use std::{io, thread};

use shiftwork::{Next, ThreadPool, Timer};

const MAX_ATTEMPTS: u64 = 5;
const FIRST_BACK_OFF: Duration = Duration::from_millis(50);

fn main() -> anyhow::Result<()> {
    let pool = ThreadPool::new(2);
    let timer = Timer::builder().executor(pool.handle()).build()?;

    let mut uploads = Vec::new();
    for job in 1..=6 {
        let mut back_off = FIRST_BACK_OFF;
        let outcome = timer.schedule_repeating(Duration::ZERO, move |run| {
            match upload(job, run.number()) {
                Err(error) if run.number() < MAX_ATTEMPTS => {
                    println!("job {job}, attempt {}: {error}; again in {back_off:?}", run.number());
                    let next = Next::After(back_off);
                    back_off *= 2;
                    next
                }
                result => Next::Stop((run.number(), result)),
            }
        })?;
        uploads.push((job, outcome));
    }

    for (job, outcome) in uploads {
        match outcome.join()? {
            (attempt, Ok(())) => println!("job {job} succeeded at attempt {attempt}"),
            (attempt, Err(error)) => println!("job {job} gave up at attempt {attempt}: {error}"),
        }
    }
    Ok(())
}

/// Stands in for a flaky service: job N gets through at its Nth attempt.
fn upload(job: u64, attempt: u64) -> io::Result<()> {
    thread::sleep(Duration::from_millis(10));
    if attempt < job { Err(io::ErrorKind::ConnectionReset.into()) } else { Ok(()) }
}
