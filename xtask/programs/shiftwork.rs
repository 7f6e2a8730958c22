use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use shiftwork::queue::*;
use shiftwork::{ThreadPool, Timer};

fn main() -> Result<(), Box<dyn Error>> {
    let pool = ThreadPool::new(2);
    assert_eq!(pool.submit(|| 6 * 7)?.join()?, 42);

    let timer = Timer::builder().executor(pool.handle()).build()?;
    let news = Arc::new(LinkedQueue::unbounded());
    let outbox = Arc::clone(&news);
    timer.schedule(Duration::from_millis(1), move || outbox.push("fired").unwrap())?;
    assert_eq!(news.pop_timeout(Duration::from_secs(60))?, "fired");
    Ok(())
}
