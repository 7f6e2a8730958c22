use std::error::Error;
use std::time::Duration;

use shiftwork_pool::{ManualClock, ThreadPool, rejection};

fn main() -> Result<(), Box<dyn Error>> {
    let pool = ThreadPool::builder()
        .max_threads(2)
        .queue_capacity(4)
        .rejection(rejection::Block::forever())
        .clock(&ManualClock::new())
        .build()?;
    assert_eq!(pool.submit(|| 6 * 7)?.join()?, 42);
    pool.shutdown();
    assert!(pool.await_termination(Duration::from_secs(60)));
    Ok(())
}
