use std::io;

use shiftwork_timer::*;
use tracing::Dispatch;
use tracing::dispatcher::with_default;
use tracing::span::Id;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::rig::*;

impl io::Write for Log<u8> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        bytes.iter().for_each(|&byte| self.push(byte));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The lines that a subscriber on this thread and the timer's prints during `work`.
fn traced(builder: TimerBuilder, work: impl FnOnce(&Rig)) -> Vec<String> {
    let output = Log::<u8>::default();
    let writer = output.clone();
    let format = tracing_subscriber::fmt().without_time().with_target(false);
    let subscriber = Dispatch::new(format.with_writer(move || writer.clone()).finish());
    // With only one subscriber, tracing lets a thread that has none disable an event for all.
    let _second = Dispatch::new(tracing_subscriber::registry());
    let for_thread = subscriber.clone();
    let builder = builder.thread_factory(move |new: NewThread| {
        let subscriber = for_thread.clone();
        std::thread::Builder::new().spawn(move || with_default(&subscriber, || new.run()))
    });
    with_default(&subscriber, || work(&Rig::with(builder)));
    String::from_utf8(output.take()).unwrap().lines().map(|line| line.trim().to_owned()).collect()
}

#[test]
fn a_one_shot_runs_in_the_span_that_scheduled_it_and_a_repeating_task_in_its_own() {
    for builder in [Timer::builder(), Timer::builder().executor(Puppet::default())] {
        let lines = traced(builder, |rig| {
            tracing::info_span!("request", id = 7).in_scope(|| {
                rig.timer.schedule(SECOND, || tracing::info!("once")).unwrap();
                _ = rig.timer.submit_after(2 * SECOND, || tracing::info!("value")).unwrap();
                let ticks = rig.timer.task().name("ticks");
                ticks
                    .schedule_at_fixed_rate(3 * SECOND, SECOND, || tracing::info!("tick"))
                    .unwrap();
            });
            rig.advance(4 * SECOND);
        });
        let tick = r#"INFO run{task="ticks"}: tick"#;
        assert_eq!(lines, ["INFO request{id=7}: once", "INFO request{id=7}: value", tick, tick]);
    }
}

#[test]
fn panics_and_refusals_are_events_in_which_the_label_stays_text() {
    let lines = traced(Timer::builder().label("a\"\nb").max_pending(1), |rig| {
        rig.timer.schedule(SECOND, || fail("task")).unwrap();
        rig.timer.schedule(SECOND, || ()).unwrap_err();
        rig.advance(SECOND);
    });
    let refused = r#"WARN task rejected timer="a\"\nb" reason=the pool or timer is full"#;
    assert_eq!(lines, [refused, r#"ERROR task panicked timer="a\"\nb""#]);
}

#[test]
fn an_executor_that_refuses_is_an_event() {
    let puppet = Puppet::default();
    let lines = traced(Timer::builder().executor(puppet.clone()), |rig| {
        rig.timer.schedule(SECOND, || ()).unwrap();
        for reason in [RejectReason::Full, RejectReason::ShutDown] {
            puppet.set(Mode::Refuse(reason));
            rig.advance(SECOND);
        }
    });
    let [deferred, dropped] = &lines[..] else { panic!("{lines:?}") };
    assert!(deferred.contains("run deferred") && deferred.ends_with("is full pause_ms=1"));
    assert!(dropped.contains("task dropped") && dropped.ends_with("shut down"));
}

#[test]
fn events_name_their_task() {
    let lines = traced(Timer::builder().label("t").max_pending(1), |rig| {
        rig.timer.task().name("a\nb").schedule(SECOND, || fail("task")).unwrap();
        rig.timer.task().name("late").schedule(SECOND, || ()).unwrap_err();
        rig.advance(SECOND);
    });
    let refused = r#"WARN task rejected timer="t" task="late" reason=the pool or timer is full"#;
    assert_eq!(lines, [refused, r#"ERROR task panicked timer="t" task="a\nb""#]);
}

/// Notes which spans close, and which are linked to. It may panic at a link.
struct Links(Log<(&'static str, Id)>, bool);

impl<S: tracing::Subscriber> Layer<S> for Links {
    fn on_follows_from(&self, _: &Id, cause: &Id, _: Context<'_, S>) {
        self.0.push(("link", cause.clone()));
        if self.1 {
            fail("layer");
        }
    }

    fn on_close(&self, id: Id, _: Context<'_, S>) {
        self.0.push(("close", id));
    }
}

#[test]
fn a_periodic_task_lets_its_request_close_and_each_run_links_to_it() {
    for (layer_panics, panics) in [(false, 0), (true, 2)] {
        let (rig, log) = (Rig::new(), Log::default());
        let subscriber = tracing_subscriber::registry().with(Links(log.clone(), layer_panics));
        let request = tracing::subscriber::with_default(subscriber, || {
            let request = tracing::info_span!("request").entered();
            rig.timer.schedule_at_fixed_rate(SECOND, SECOND, rig.task('r')).unwrap();
            request.id().unwrap()
        });
        assert_eq!(log.take(), [("close", request.clone())]);

        assert_eq!(rig.advance(2 * SECOND), [('r', 1), ('r', 2)]);
        let seen = Vec::from_iter(log.take().into_iter().map(|(what, id)| (what, id == request)));
        assert_eq!(seen, [("link", true), ("close", false)].repeat(2));
        assert_eq!(rig.panics.take().len(), panics);
    }
}
