use std::thread;

use metrics::{NoopRecorder, with_local_recorder};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle, PrometheusRecorder};
use shiftwork_sync::Mutex;

use super::series::{HANDLE_LIFE, LONG_SILENCE, count_with_label};
use super::*;

/// Each follows the same number.
static METRICS: [Metric<usize>; 4] = [
    Metric("total", "", Source::Counter(|&it| it as u64)),
    Metric("level", "", Source::Gauge(|&it| it)),
    Metric("peak", "", Source::Peak(|&it| it)),
    Metric("age", "", Source::Age(|&it| Duration::from_secs(it as u64))),
];

fn meters(label: &str) -> Meters<usize> {
    Meters::new(("of", label), &METRICS, &[Histogram("time", "")])
}

fn found(label: &str) -> Meters<usize> {
    let meters = meters(label);
    assert!(meters.find_recorder());
    meters
}

fn publish_at(meters: &Meters<usize>, value: usize, time: Duration) {
    let unsent = meters.note_at(meters.recorded.get().unwrap(), &value, Tick::ZERO.after(time));
    if let Some(unsent) = unsent {
        meters.send(unsent);
    }
}

fn publish(meters: &Meters<usize>, value: usize) {
    publish_at(meters, value, Duration::ZERO);
}

fn shown<const N: usize>(exporter: &PrometheusHandle, names: [&str; N]) -> [Option<u64>; N] {
    let text = exporter.render();
    names.map(|name| {
        let line = text.lines().find(|line| line.starts_with(&format!("{name}{{")))?;
        line.rsplit(' ').next()?.parse().ok()
    })
}

fn all_shown(exporter: &PrometheusHandle) -> [Option<u64>; 4] {
    shown(exporter, ["total", "level", "peak", "age"])
}

fn recording(recorder: PrometheusRecorder, test: impl FnOnce(&PrometheusHandle)) {
    with_local_recorder(&recorder, || test(&recorder.handle()));
}

fn prometheus() -> PrometheusRecorder {
    PrometheusBuilder::new().build_recorder()
}

/// It drops a series that two scrapes in a row find unchanged.
fn forgetful() -> PrometheusRecorder {
    let all = metrics_util::MetricKindMask::ALL;
    PrometheusBuilder::new().idle_timeout(all, Some(Duration::from_nanos(1))).build_recorder()
}

fn await_dropped(exporter: &PrometheusHandle) {
    while !exporter.render().trim().is_empty() {}
}

#[test]
fn without_a_recorder_no_stats_are_read_and_no_series_is_kept() {
    let meters = meters("unheard");
    assert!(!meters.find_recorder());
    assert!(!with_local_recorder(&NoopRecorder, || meters.find_recorder()));
    assert!(meters.note(|| unreachable!()).is_none());
    assert_eq!(count_with_label("unheard"), 0);
}

#[test]
fn a_late_recorder_is_found_once_and_gets_the_whole_values() {
    let meters = meters("late");
    assert!(!meters.find_recorder());
    recording(prometheus(), |exporter| {
        assert_eq!([meters.find_recorder(), meters.find_recorder()], [true, false]);
        publish(&meters, 7);
        assert_eq!(all_shown(exporter), [Some(7); 4]);
    });
}

#[test]
fn owners_with_one_label_are_combined_and_leave_nothing_behind() {
    recording(prometheus(), |exporter| {
        let [a, b, c] = ["shared"; 3].map(found);
        [(&a, 5), (&b, 5), (&c, 2)].into_iter().for_each(|(it, value)| publish(it, value));
        assert_eq!(all_shown(exporter), [12, 12, 12, 5].map(Some));
        publish(&a, 0);
        assert_eq!(all_shown(exporter), [12, 7, 12, 5].map(Some));
        publish(&b, 0);
        assert_eq!(all_shown(exporter), [12, 2, 12, 2].map(Some));

        assert_eq!(count_with_label("shared"), 5);
        drop((a, b, c));
        assert_eq!(count_with_label("shared"), 0);
        publish(&found("shared"), 1);
        assert_eq!(all_shown(exporter), [13, 1, 1, 1].map(Some));
    });
}

#[test]
fn series_that_an_exporter_dropped_come_back_with_the_sum_of_their_owners() {
    recording(forgetful(), |exporter| {
        let [busy, idle] = ["dropped"; 2].map(found);
        publish(&idle, 10);
        publish(&busy, 1);
        await_dropped(exporter);
        // Nothing has changed.
        publish_at(&busy, 1, LONG_SILENCE);
        assert_eq!(all_shown(exporter), [11, 11, 11, 10].map(Some));

        await_dropped(exporter);
        publish_at(&busy, 3, LONG_SILENCE + REFRESH);
        assert_eq!(all_shown(exporter), [2, 13, 13, 10].map(Some), "the counter starts over");
    });
}

#[test]
fn a_series_that_never_pauses_fetches_a_handle_only_now_and_then() {
    recording(forgetful(), |exporter| {
        let meters = found("hot");
        publish(&meters, 1);
        await_dropped(exporter);
        publish_at(&meters, 2, HANDLE_LIFE / 2);
        assert_eq!(shown(exporter, ["level"]), [None], "a fetch would have brought it back");
        publish_at(&meters, 3, HANDLE_LIFE);
        assert_eq!(shown(exporter, ["level"]), [Some(3)]);
    });
}

#[test]
fn no_duration_goes_into_a_histogram_that_the_exporter_has_dropped() {
    recording(forgetful(), |exporter| {
        let meters = found("histogram");
        meters.record(&[Duration::from_secs(1)]);
        await_dropped(exporter);
        (0..3).for_each(|_| meters.record(&[Duration::from_secs(2)]));
        assert_eq!(shown(exporter, ["time_count", "time_sum"]), [Some(3), Some(6)]);
    });
}

#[test]
fn the_last_value_stays_when_many_threads_send_to_a_recorder_that_is_local_to_another() {
    recording(prometheus(), |exporter| {
        let (meters, value) = (found("racing"), Mutex::new(0));
        let count = || {
            let mut value = value.lock();
            *value += 1;
            let unsent = meters.note(|| *value).unwrap();
            drop(value);
            meters.send(unsent);
        };
        for round in 1..=20 {
            thread::scope(|scope| {
                (0..4).for_each(|_| _ = scope.spawn(|| (0..100).for_each(|_| count())));
            });
            assert_eq!(all_shown(exporter), [Some(round * 400); 4]);
        }
    });
}
