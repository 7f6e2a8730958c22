//! The `metrics` feature, as Prometheus reads it.

use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use shiftwork_pool::rejection::CallerRuns;
use shiftwork_pool::*;

use crate::factories::failing;
use crate::rig::*;
use crate::saturation::line_up;
#[cfg(target_os = "linux")]
use crate::slow_tasks::status_file_of;
use crate::watching::end_tasks_in_every_way;

fn metered<const N: usize>(builders: [PoolBuilder; N]) -> (PrometheusHandle, [Rig; N]) {
    let recorder = PrometheusBuilder::new().build_recorder();
    (recorder.handle(), metrics::with_local_recorder(&recorder, || builders.map(Rig::new)))
}

#[track_caller]
fn assert_shows(exporter: &PrometheusHandle, pool: &str, values: &[(&str, u32)]) {
    let text = exporter.render();
    for (name, value) in values {
        let line = format!("shiftwork_pool_{name}{{pool=\"{pool}\"}} {value}");
        assert!(text.lines().any(|it| it == line), "no `{line}` in:\n{text}");
    }
}

#[test]
fn the_totals_reach_prometheus() {
    let (exporter, [pool]) = metered([fixed(1).queue_capacity(1).name("jobs").timings(true)]);
    end_tasks_in_every_way(&pool);
    drop(pool);
    let totals = [
        ("tasks_submitted_total", 9),
        ("tasks_completed_total", 2),
        ("tasks_panicked_total", 1),
        ("tasks_rejected_total", 1),
        ("tasks_cancelled_total", 1),
        ("tasks_discarded_total", 1),
        ("tasks_evicted_total", 1),
        ("tasks_expired_total", 1),
        ("tasks_returned_total", 1),
        ("tasks_shed_total", 0),
        ("threads_started_total", 1),
        ("threads_retired_total", 1),
        ("threads", 0),
        ("idle_threads", 0),
        ("active_threads", 0),
        ("peak_threads", 1),
        ("queued_tasks", 0),
        ("queue_wait_seconds_count", 3),
        ("run_time_seconds_sum", 3600),
    ];
    assert_shows(&exporter, "jobs", &totals);
    let text = exporter.render();
    assert!(text.contains("# TYPE shiftwork_pool_tasks_shed_total counter"));
    assert!(text.contains("# TYPE shiftwork_pool_threads gauge"));
}

#[test]
fn the_gauges_follow_the_load_and_pools_with_one_label_add_up() {
    let (exporter, [busy, idle]) = metered([fixed(2), fixed(1)]);
    on_worker(&idle, drop);
    idle.wait_idle();
    let _gate = Gate::holding(&busy, 2);
    (0..5).for_each(|_| busy.execute(|| ()).unwrap());
    busy.clock.advance(SECOND);
    let gauges = [("threads", 3), ("active_threads", 2), ("idle_threads", 1), ("queued_tasks", 5)];
    assert_shows(&exporter, "shiftwork", &gauges);
}

#[test]
fn the_counts_are_those_of_stats_with_waiters_and_failed_tasks() {
    let (exporter, [pool]) = metered([fixed(1).queue_capacity(2)]);
    on_worker(&pool, |_| mark_failed());
    let _gate = Gate::holding(&pool, 1);
    (0..2).for_each(|_| pool.execute(|| ()).unwrap());
    (0..47).for_each(|_| line_up(&pool, || ()));
    let it = pool.stats();
    assert_eq!((it.queued, it.waiting_for_room, it.submitted, it.completed), (2, 47, 4, 1));
    let waiting = [("queued_tasks", 2), ("waiting_for_room", 47), ("tasks_submitted_total", 4)];
    assert_shows(&exporter, "shiftwork", &waiting);
    let ended = [("tasks_completed_total", 1), ("tasks_failed_total", 1)];
    assert_shows(&exporter, "shiftwork", &ended);
}

#[test]
fn what_changes_in_an_idle_or_ended_pool_is_shown_at_once() {
    let (exporter, [pool]) = metered([sized(0, 1).keep_alive(HOUR)]);
    on_worker(&pool, drop);
    pool.clock.advance(HOUR);
    pool.resize(0, 3).unwrap();
    eventually(|| exporter.render().contains("pool_threads{pool=\"shiftwork\"} 0\n"));
    assert_shows(&exporter, "shiftwork", &[("max_threads", 3)]);
    pool.shutdown();
    assert!(pool.await_termination(HOUR));
    pool.execute(|| ()).unwrap_err();
    assert_shows(&exporter, "shiftwork", &[("tasks_rejected_total", 1)]);
}

#[test]
fn a_task_that_outlasts_the_workers_on_its_submitter_is_counted() {
    let (exporter, [pool]) = metered([fixed(1).queue_capacity(0).rejection(CallerRuns)]);
    let gate = Gate::holding(&pool, 1);
    let (handle, clock) = (pool.handle(), pool.clock.clone());
    let outlast = move || {
        drop(gate);
        eventually(|| handle.stats().active == 0);
        clock.advance(SECOND);
    };
    pool.execute(outlast).unwrap();
    pool.clock.advance(SECOND);
    assert_shows(&exporter, "shiftwork", &[("tasks_completed_total", 2)]);
}

#[cfg(target_os = "linux")]
#[test]
fn only_a_pool_with_a_recorder_has_a_watch_and_that_sleeps_while_the_pool_is_idle() {
    let (_exporter, [heard]) = metered([fixed(1).name("heard").keep_alive(HOUR)]);
    let unheard = Rig::new(fixed(1).name("unheard"));
    for pool in [&heard, &unheard] {
        on_worker(pool, drop);
        pool.clock.advance(SECOND);
    }
    assert_eq!(status_file_of("unheard-watch"), None);
    let watch = status_file_of("heard-watch").unwrap();
    let before = await_sleep(&watch);
    heard.clock.advance(100 * SECOND);
    assert_eq!(scheduling(&watch), before);
    heard.clock.advance(HOUR);
    eventually(|| !watch.exists());
}

#[test]
fn the_peak_is_the_most_threads_at_once_however_many_pools_came_and_went() {
    let recorder = PrometheusBuilder::new().build_recorder();
    let assert_peak = |peak| assert_shows(&recorder.handle(), "peak", &[("peak_threads", peak)]);
    let staffed = |threads| {
        let build = || Rig::new(fixed(threads).name("peak"));
        let pool = metrics::with_local_recorder(&recorder, build);
        drop(Gate::holding(&pool, threads));
        pool
    };
    let (_other_recorder, [namesake]) = metered([fixed(1).name("peak")]);
    on_worker(&namesake, drop);

    (0..10).for_each(|_| drop(staffed(4)));
    assert_peak(4);
    let handles = Vec::from_iter((0..3).map(|_| staffed(4).handle()));
    assert_peak(4);
    drop((staffed(4), staffed(2), handles));
    assert_peak(6);
    drop(staffed(1));
    assert_peak(1);
}

#[test]
fn a_label_with_quotes_and_a_newline_stays_text() {
    let builder = fixed(1).thread_factory(failing(|_| true)).label("a\"} 9\nb");
    let (exporter, [pool]) = metered([builder]);
    pool.execute(|| ()).unwrap_err();
    pool.clock.advance(SECOND);
    assert_shows(&exporter, r#"a\"} 9\nb"#, &[("failed_starts_total", 1), ("queued_tasks", 0)]);
    assert!(!exporter.render().contains("seconds"));
}

#[test]
fn the_gauges_show_saturation_and_a_pool_takes_its_part_back_when_it_ends() {
    let adaptive = sized(1, 2).growth(Growth::Adaptive).queue_capacity(1);
    let (exporter, [pool, other]) = metered([adaptive, sized(10, 20).queue_capacity(30)]);
    let handle = pool.handle();
    let assert_levels = |[core, limit, max, capacity, waiting]: [u32; 5]| {
        _ = handle.stats();
        let threads = [("core_threads", core), ("thread_limit", limit), ("max_threads", max)];
        assert_shows(&exporter, "shiftwork", &threads);
        let queue = [("queue_capacity", capacity), ("waiting_for_room", waiting)];
        assert_shows(&exporter, "shiftwork", &queue);
    };
    assert_levels([11, 21, 22, 31, 0]);
    drop(other);
    let gate = Gate::holding(&pool, 1);
    pool.execute(gate.task()).unwrap();
    (0..4).for_each(|_| line_up(&pool, gate.task()));
    assert_levels([1, 1, 2, 1, 4]);
    pool.clock.advance(SECOND);
    assert_levels([1, 2, 2, 1, 3]);
    pool.resize(3, 5).unwrap();
    pool.set_queue_capacity(2).unwrap();
    assert_levels([3, 3, 5, 2, 1]);
    pool.set_queue_capacity(usize::MAX).unwrap();
    _ = pool.stats();
    assert!(exporter.render().contains("queue_capacity{pool=\"shiftwork\"} 1000000000000\n"));
    drop((gate, pool));
    let is_zero = |name| exporter.render().contains(&format!("{name}{{pool=\"shiftwork\"}} 0\n"));
    eventually(|| is_zero("queue_capacity") && is_zero("waiting_for_room"));
    assert_levels([0; 5]);
}

#[test]
fn the_age_of_the_oldest_queued_task_rises_while_nothing_else_happens() {
    let (exporter, [pool]) = metered([fixed(1).timings(true)]);
    let assert_age = |age| assert_shows(&exporter, "shiftwork", &[("oldest_queued_seconds", age)]);
    let gate = Gate::holding(&pool, 1);
    pool.execute(|| ()).unwrap();
    pool.clock.advance(7 * SECOND);
    assert_age(7);
    drop(gate);
    pool.wait_idle();
    pool.clock.advance(SECOND);
    assert_age(0);
}
