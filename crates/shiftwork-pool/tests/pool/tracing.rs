//! The `tracing` feature, as a subscriber prints it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::{io, thread};

use shiftwork_pool::*;
use tracing::dispatcher::with_default;
use tracing::span::{Attributes, Id};
use tracing::{Dispatch, Event, Level, Span, info, info_span, warn_span};
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::fmt::format::FmtSpan;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::registry::{LookupSpan, Registry};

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
        _ = pool.submit(|| info!("submit")).unwrap();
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

#[test]
fn a_change_of_an_adaptive_pools_limit_is_an_event_with_its_reason() {
    let lines = printed(Level::DEBUG, FmtSpan::NONE, |_| {
        let pool = Rig::new(sized(1, 9).growth(Growth::Adaptive).name("p"));
        [(5, 9), (2, 8), (2, 3)]
            .into_iter()
            .for_each(|(core, max)| pool.resize(core, max).unwrap());
    });
    let event = |change| {
        format!(r#"DEBUG thread limit changed pool="p" {change} reason=the bounds changed"#)
    };
    assert_eq!(lines, ["from=1 to=5", "from=5 to=3"].map(event));
}

/// A layer that tells a closure which of its methods is called.
struct Calls<F>(F);

impl<F: Fn(&'static str) + 'static> Layer<Registry> for Calls<F> {
    fn on_new_span(&self, _: &Attributes<'_>, _: &Id, _: Context<'_, Registry>) {
        self.0("new");
    }

    fn on_follows_from(&self, _: &Id, _: &Id, _: Context<'_, Registry>) {
        self.0("link");
    }

    fn on_event(&self, _: &Event<'_>, _: Context<'_, Registry>) {
        self.0("event");
    }

    fn on_enter(&self, _: &Id, _: Context<'_, Registry>) {
        self.0("enter");
    }

    fn on_exit(&self, _: &Id, _: Context<'_, Registry>) {
        self.0("exit");
    }

    fn on_close(&self, _: Id, _: Context<'_, Registry>) {
        self.0("close");
    }
}

fn calling(level: Level, call: impl Fn(&'static str) + Send + Sync + 'static) -> Dispatch {
    let _other = Dispatch::new(tracing_subscriber::registry());
    let layers = tracing_subscriber::registry().with(Calls(call));
    Dispatch::new(layers.with(LevelFilter::from_level(level)))
}

fn logging(level: Level) -> (Dispatch, Log<&'static str>) {
    let calls = Log::default();
    let log = calls.clone();
    (calling(level, move |call| log.push(call)), calls)
}

/// How often each of `names` is in `calls`.
fn counts<const N: usize>(calls: &Log<&'static str>, names: [&str; N]) -> [usize; N] {
    let calls = calls.take();
    names.map(|name| calls.iter().filter(|&&call| call == name).count())
}

/// The names of the current span and its ancestors.
fn ancestry() -> Vec<&'static str> {
    let names = Span::current().with_subscriber(|(id, subscriber)| {
        let span = subscriber.downcast_ref::<Registry>().unwrap().span(id).unwrap();
        Vec::from_iter(span.scope().map(|span| span.name()))
    });
    names.unwrap_or_default()
}

type Submit = fn(&PoolHandle, Box<dyn FnOnce() + Send>);

const SUBMITS: [Submit; 3] = [
    |pool, task| pool.execute(task).unwrap(),
    |pool, task| drop(pool.submit(task).unwrap()),
    |pool, task| pool.task().name("next").execute(task).unwrap(),
];

/// Runs a chain with all its spans on one thread. The registry can leave a span's ancestors
/// open if two threads let go of it at once.
fn run_chain(subscriber: Dispatch, submit: Submit, rounds: usize) -> Vec<usize> {
    let (pool, depths) = (Rig::new(fixed(1)), Log::default());
    let log = depths.clone();
    on_worker(&pool, move |pool| with_default(&subscriber, || chain(pool, submit, rounds, log)));
    pool.at_rest();
    depths.take()
}

/// Each round opens a span, notes its depth, and submits the next.
fn chain(pool: PoolHandle, submit: Submit, rounds: usize, depths: Log<usize>) {
    let _round = warn_span!("round").entered();
    depths.push(ancestry().len());
    if rounds > 1 {
        submit(&pool.clone(), Box::new(move || chain(pool, submit, rounds - 1, depths)));
    }
}

#[test]
fn a_chain_of_spans_is_cut_by_links_and_closes() {
    for submit in SUBMITS {
        let (subscriber, calls) = logging(Level::INFO);
        let depths = run_chain(subscriber, submit, 3_300);
        assert_eq!(depths[..35], Vec::from_iter((1..=33).chain([2, 3])));
        assert_eq!((depths.len(), depths.iter().max()), (3_300, Some(&34)));
        assert_eq!(counts(&calls, ["new", "close", "link"]), [3_399, 3_399, 99]);
    }
}

#[test]
fn a_chain_is_cut_and_keeps_its_subscriber_although_a_filter_refuses_the_links() {
    let (subscriber, calls) = logging(Level::WARN);
    assert_eq!(run_chain(subscriber, SUBMITS[0], 99), Vec::from_iter((1..=33).cycle().take(99)));
    assert_eq!(counts(&calls, ["new", "close", "link"]), [99, 99, 0]);
}

#[test]
fn a_chain_is_cut_although_its_tasks_are_joined_in_place() {
    let joined: Submit = |pool, task| pool.submit(task).unwrap().join().unwrap();
    let depths = run_chain(logging(Level::INFO).0, joined, 35);
    assert_eq!(depths, Vec::from_iter((1..=33).chain([2, 3])));
}

#[test]
fn tasks_that_open_no_span_stay_in_the_first_submitters_for_good() {
    fn relay(pool: PoolHandle, rounds: usize, names: Log<&'static str>) {
        match rounds.checked_sub(1) {
            Some(left) => pool.clone().execute(move || relay(pool, left, names)).unwrap(),
            None => ancestry().into_iter().for_each(|name| names.push(name)),
        }
    }
    let (pool, names) = (Rig::new(fixed(1)), Log::default());
    with_default(&logging(Level::INFO).0, || {
        info_span!("request").in_scope(|| relay(pool.handle(), 300, names.clone()));
    });
    pool.at_rest();
    assert_eq!(names.take(), ["request"]);
}

#[test]
fn a_task_runs_under_its_submitters_subscriber_whatever_the_workers_is() {
    let [(ours, our_calls), (workers, workers_calls)] = [Level::INFO; 2].map(logging);
    let factory = move |new: NewThread| {
        let workers = workers.clone();
        thread::Builder::new().spawn(move || with_default(&workers, || new.run()))
    };
    let pool = Rig::new(fixed(1).thread_factory(factory));
    let gate = Gate::holding(&pool, 1);
    let answer = with_default(&ours, || {
        let _outer = info_span!("outer").entered();
        info_span!("inner").in_scope(|| pool.submit(|| (info!("task"), 42).1).unwrap())
    });
    drop(gate);
    assert_eq!(answer.join().unwrap(), 42);
    assert_eq!(counts(&our_calls, ["event", "close"]), [1, 2]);
    on_worker(&pool, |_| info!("outside any span"));
    assert_eq!(workers_calls.take(), ["event"]);
}

#[test]
fn a_panicking_layer_costs_no_task_result_or_fallback() {
    for fatal in ["enter", "exit", "close"] {
        let (is_armed, fallbacks) = (Arc::new(AtomicBool::new(false)), Log::default());
        let armed = Arc::clone(&is_armed);
        let subscriber = calling(Level::INFO, move |call| {
            (call == fatal && armed.load(Relaxed)).then(|| fail("layer"));
        });
        let pool = Rig::new(fixed(1));
        let gate = Gate::holding(&pool, 1);
        let (good, bad) = with_default(&subscriber, || {
            let (log, hasty) = (fallbacks.clone(), pool.task().start_within(MILLI));
            let fallback = move |value, reason| log.push((value, reason));
            info_span!("late").in_scope(|| hasty.execute_or_else(7, drop, fallback));
            let good = info_span!("good").in_scope(|| pool.submit(|| 42).unwrap());
            (good, info_span!("bad").in_scope(|| pool.submit(|| fail("task")).unwrap()))
        });
        is_armed.store(true, Relaxed);
        pool.clock.advance(SECOND);
        drop(gate);
        assert_eq!(good.join().unwrap(), 42);
        assert!(bad.join().unwrap_err().to_string().ends_with("task"));
        assert_eq!(fallbacks.take(), [(7, DropReason::Expired)]);
        let left_over = on_worker(&pool, move |_| with_default(&subscriber, ancestry));
        assert_eq!(left_over, [""; 0]);
    }
}

#[test]
fn a_subscriber_that_panics_when_a_span_is_cloned_costs_only_the_span() {
    struct NoClones(Registry);

    impl tracing::Subscriber for NoClones {
        fn enabled(&self, _: &tracing::Metadata<'_>) -> bool {
            true
        }

        fn new_span(&self, attributes: &Attributes<'_>) -> Id {
            self.0.new_span(attributes)
        }

        fn record(&self, _: &Id, _: &tracing::span::Record<'_>) {}

        fn record_follows_from(&self, _: &Id, _: &Id) {}

        fn event(&self, _: &Event<'_>) {}

        fn enter(&self, id: &Id) {
            self.0.enter(id);
        }

        fn exit(&self, id: &Id) {
            self.0.exit(id);
        }

        fn current_span(&self) -> tracing_core::span::Current {
            self.0.current_span()
        }

        fn clone_span(&self, id: &Id) -> Id {
            fail("clone");
            id.clone()
        }
    }

    let (pool, ran) = (Rig::new(fixed(1)), Log::default());
    let _other = Dispatch::new(tracing_subscriber::registry());
    with_default(&Dispatch::new(NoClones(Registry::default())), || {
        let _request = info_span!("request").entered();
        SUBMITS.iter().for_each(|submit| submit(&pool, Box::new(ran.noting(()))));
    });
    assert_eq!((pool.at_rest().completed, ran.len()), (3, 3));
}

#[test]
fn a_layer_may_run_or_cancel_a_task_that_has_a_span() {
    let (handles, results) = (Log::<TaskHandle<u8>>::default(), Log::default());
    let (theirs, log) = (handles.clone(), results.clone());
    let subscriber = calling(Level::INFO, move |call| {
        if call == "event" {
            let [joined, cancelled] = theirs.take().try_into().unwrap();
            log.push((joined.join().unwrap(), cancelled.cancel()));
            info!("tracing must still mute this, or it would come back here");
        }
    });
    on_worker(&Rig::new(fixed(1)), move |pool| {
        with_default(&subscriber, || {
            let submit = || handles.push(pool.submit(|| 42).unwrap());
            (0..2).for_each(|_| info_span!("request").in_scope(submit));
            info!("go");
        });
    });
    assert_eq!(results.take(), [(42, true)]);
}

#[test]
fn a_layer_that_submits_whenever_a_span_is_entered_does_not_feed_itself() {
    let pool = Rig::new(fixed(1));
    let (handle, calls) = (pool.handle(), AtomicUsize::new(0));
    let subscriber = calling(Level::INFO, move |call| {
        if call == "enter" && calls.fetch_add(1, Relaxed) < 100 {
            handle.execute(|| ()).unwrap();
        }
    });
    with_default(&subscriber, || drop(info_span!("request").entered()));
    assert_eq!(pool.at_rest().completed, 2);
}
