use metrics_exporter_prometheus::PrometheusBuilder;
use shiftwork_timer::*;

use crate::rig::*;

/// What Prometheus reads after `work`.
fn scrape(builder: TimerBuilder, work: impl FnOnce(&Rig)) -> String {
    let recorder = PrometheusBuilder::new().build_recorder();
    let rig = metrics::with_local_recorder(&recorder, || Rig::with(builder));
    work(&rig);
    // Once the thread has exited, it has published everything.
    rig.timer.shutdown();
    assert!(rig.timer.await_termination(HOUR));
    recorder.handle().render()
}

#[test]
fn the_counts_reach_prometheus() {
    let text = scrape(Timer::builder().name("jobs").timings(true), |rig| {
        let clock = rig.clock.clone();
        rig.timer.schedule(SECOND, move || clock.advance(5 * SECOND)).unwrap();
        rig.timer.schedule(SECOND, || fail("task")).unwrap();
        rig.timer.schedule(HOUR, || ()).unwrap().cancel();
        rig.timer.schedule_at_fixed_rate(2 * SECOND, SECOND, mark_failed).unwrap();
        rig.timer.schedule_at_fixed_rate(NOW, NOW, || ()).unwrap_err();
        rig.advance(SECOND);
    });
    for (name, value) in [
        ("scheduled_total", 4),
        ("rejected_total", 1),
        ("spent_total", 2),
        ("cancelled_total", 1),
        ("abandoned_total", 1),
        ("fired_total", 7),
        ("panicked_total", 1),
        ("failed_total", 5),
        ("missed_total", 4),
        ("deferred_total", 0),
        ("pending", 0),
        ("active", 0),
        ("lateness_seconds_count", 7),
        ("lateness_seconds_sum", 15),
    ] {
        let line = format!("shiftwork_timer_{name}{{timer=\"jobs\"}} {value}");
        assert!(text.lines().any(|other| other == line), "no `{line}` in:\n{text}");
    }
    assert!(text.contains("# TYPE shiftwork_timer_fired_total counter"));
    assert!(text.contains("# TYPE shiftwork_timer_pending gauge"));
}

#[test]
fn a_label_with_quotes_and_a_newline_stays_text() {
    let recorder = PrometheusBuilder::new().build_recorder();
    let builder = Timer::builder().name("thread").label("a\"} 9\nb");
    let rig = metrics::with_local_recorder(&recorder, || Rig::with(builder));
    rig.timer.schedule(HOUR, || ()).unwrap();
    let text = recorder.handle().render();
    assert!(text.contains(r#"shiftwork_timer_pending{timer="a\"} 9\nb"} 1"#), "{text}");
    assert!(!text.contains("lateness"), "{text}");
}

#[test]
fn a_recorder_that_comes_after_the_timer_gets_all_its_counts() {
    let (rig, recorder) = (Rig::new(), PrometheusBuilder::new().build_recorder());
    rig.timer.schedule(HOUR, || ()).unwrap();
    metrics::with_local_recorder(&recorder, || rig.timer.schedule(HOUR, || ()).unwrap());
    let text = recorder.handle().render();
    assert!(text.contains(r#"shiftwork_timer_pending{timer="shiftwork-timer"} 2"#), "{text}");
}
