//! Tracing's feature `log`, which works only in a process that has never had a subscriber.

#![cfg(all(feature = "tracing", not(shiftwork_loom)))]

use std::panic;
use std::sync::Mutex;

use shiftwork_pool::ThreadPool;

struct Lines(Mutex<Vec<String>>);

impl log::Log for Lines {
    fn enabled(&self, _: &log::Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &log::Record<'_>) {
        self.0.lock().unwrap().push(format!("{} {}", record.target(), record.args()));
    }

    fn flush(&self) {}
}

#[test]
fn events_reach_a_logger_without_any_subscriber() {
    static LINES: Lines = Lines(Mutex::new(Vec::new()));
    log::set_logger(&LINES).unwrap();
    log::set_max_level(log::LevelFilter::Debug);

    let pool = ThreadPool::builder().name("p").max_threads(1).build().unwrap();
    let fail = || panic::resume_unwind(Box::new(()));
    pool.task().name("export").execute(fail).unwrap();
    pool.execute(fail).unwrap();
    let handle = pool.handle();
    drop(pool);
    handle.execute(|| ()).unwrap_err();

    let lines = LINES.0.lock().unwrap();
    let expected = [
        r#"thread started pool="p" number=1"#,
        r#"task panicked pool="p" task="export""#,
        r#"task panicked pool="p""#,
        r#"thread retired pool="p" number=1"#,
        r#"task rejected pool="p" reason=the pool or timer is shut down"#,
    ];
    assert_eq!(*lines, expected.map(|line| format!("shiftwork::pool {line}")));
}
