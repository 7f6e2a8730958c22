//! The `tracing` feature, as a subscriber prints it.

use std::{io, thread};

use shiftwork_pool::*;
use tracing::dispatcher::with_default;
use tracing::{Dispatch, Level, info, info_span};
use tracing_subscriber::fmt::format::FmtSpan;

use crate::factories::failing;
use crate::rig::*;

/// A subscriber writes each line in one call.
struct Lines(Log<String>);

impl io::Write for Lines {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.0.push(String::from_utf8_lossy(line).trim().to_owned());
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// What a subscriber prints that is the default on this thread only.
fn printed(level: Level, spans: FmtSpan, work: impl FnOnce(Dispatch)) -> Vec<String> {
    let lines = Log::default();
    let log = lines.clone();
    let builder = tracing_subscriber::fmt().with_writer(move || Lines(log.clone())).without_time();
    let builder = builder.with_target(false).with_max_level(level).with_span_events(spans);
    let subscriber = Dispatch::new(builder.finish());
    // While it knows only one subscriber, tracing caches the interest of any one thread.
    let _other = Dispatch::new(tracing_subscriber::registry());
    with_default(&subscriber, || work(subscriber.clone()));
    lines.take()
}

#[test]
fn a_task_runs_in_the_span_that_submitted_it() {
    let lines = printed(Level::INFO, FmtSpan::NONE, |_| {
        let pool = Rig::new(fixed(1));
        let gate = Gate::holding(&pool, 1);
        let _request = info_span!("request", id = 7).entered();
        pool.execute(|| info!("execute")).unwrap();
        pool.submit(|| info!("submit")).unwrap();
        pool.execute_with((), |()| info!("with")).unwrap();
        drop(gate);
        pool.map([()], |()| info!("map")).for_each(drop);
        pool.scope(|scope| scope.execute(|| info!("scope")).unwrap()).unwrap();
    });
    let expected = ["execute", "submit", "with", "map", "scope"];
    assert_eq!(lines, expected.map(|message| format!("INFO request{{id=7}}: {message}")));
}

#[test]
fn spans_close_once_their_last_task_has_run() {
    let lines = printed(Level::INFO, FmtSpan::CLOSE, |_| {
        let pool = Rig::new(fixed(1));
        let _gate = Gate::holding(&pool, 1);
        let _outer = info_span!("outer").entered();
        info_span!("inner").in_scope(|| pool.execute(|| info!("task")).unwrap());
    });
    assert_eq!(lines, ["INFO outer:inner: task", "INFO outer:inner: close", "INFO outer: close"]);
}

#[test]
fn growth_refusal_panic_and_retirement_are_events_in_which_names_stay_text() {
    let lines = printed(Level::DEBUG, FmtSpan::NONE, |subscriber| {
        let factory = move |new: NewThread| {
            let subscriber = subscriber.clone();
            thread::Builder::new().spawn(move || with_default(&subscriber, || new.run()))
        };
        let pool = Rig::new(fixed(1).queue_capacity(1).label("a\"\nb").thread_factory(factory));
        let gate = Gate::holding(&pool, 1);
        assert!(pool.submit(|| ()).unwrap().cancel());
        let bad = pool.task().name("c\nd").submit(|| fail("task")).unwrap();
        pool.execute(|| ()).unwrap_err();
        drop(gate);
        bad.join().unwrap_err();
    });
    let expected = [
        r#"DEBUG thread started pool="a\"\nb" number=1"#,
        r#"DEBUG task dropped pool="a\"\nb" reason=it was cancelled"#,
        r#"WARN task rejected pool="a\"\nb" reason=the pool or timer is full"#,
        r#"ERROR task panicked pool="a\"\nb" task="c\nd""#,
        r#"DEBUG thread retired pool="a\"\nb" number=1"#,
    ];
    assert_eq!(lines, expected);
}

#[test]
fn a_failed_start_is_an_event() {
    let lines = printed(Level::ERROR, FmtSpan::NONE, |_| {
        Rig::new(fixed(1).thread_factory(failing(|_| true))).prestart().unwrap_err();
    });
    assert_eq!(lines, [r#"ERROR thread failed to start pool="shiftwork" error=no luck"#]);
}
