//! The hook for tasks that run too long.

use std::thread;
use std::time::Duration;

use shiftwork_pool::rejection::CallerRuns;
use shiftwork_pool::*;

use crate::rig::*;

fn reporting(builder: PoolBuilder) -> (Rig, Log<RunningTask>) {
    let reports = Log::default();
    let log = reports.clone();
    (Rig::new(builder.on_slow_task(SECOND, move |task| log.push(task.clone()))), reports)
}

fn names(reports: &Log<RunningTask>) -> Vec<String> {
    reports.take().iter().map(|task| task.info.name().unwrap_or("-").to_owned()).collect()
}

#[test]
fn a_slow_task_is_reported_once_while_it_runs_with_its_name_place_and_thread() {
    let ((pool, reports), gate) = (reporting(fixed(1).name("p")), Gate::default());
    let (submitted, line) = (pool.task().name("export").execute(gate.task()), line!());
    submitted.unwrap();
    gate.await_arrivals(1);
    pool.clock.advance(SECOND - NANO);
    assert_eq!(reports.len(), 0);
    pool.clock.advance(10 * SECOND);

    let [task] = &reports.take()[..] else { panic!("not one report") };
    let place = task.info.location().unwrap();
    assert_eq!((place.file(), place.line()), (file!(), line));
    assert_eq!((task.info.name(), task.thread.name()), (Some("export"), Some("p-1")));
    assert_eq!(task.elapsed, SECOND);
}

#[test]
fn each_task_is_timed_from_its_own_start() {
    let (pool, reports) = reporting(fixed(2));
    let (first, second, third) = (Gate::holding(&pool, 1), Gate::default(), Gate::default());
    pool.clock.advance(300 * MILLI);
    pool.task().name("second").execute(second.task()).unwrap();
    pool.task().name("third").execute(third.task()).unwrap();
    second.await_arrivals(1);
    pool.clock.advance(600 * MILLI);
    drop(first);
    third.await_arrivals(1);
    for (wait, name) in [(400 * MILLI, "second"), (600 * MILLI, "third")] {
        pool.clock.advance(wait - NANO);
        assert_eq!(reports.len(), 0);
        pool.clock.advance(NANO);
        assert_eq!(names(&reports), [name]);
    }
}

#[test]
fn reports_go_on_after_an_idle_time_and_after_shutdown() {
    let (pool, reports) = reporting(fixed(1));
    on_worker(&pool, drop);
    pool.clock.advance(HOUR);
    let _gate = Gate::holding(&pool, 1);
    pool.shutdown();
    pool.clock.advance(SECOND);
    assert_eq!(names(&reports), ["-"]);
}

#[test]
fn a_child_that_runs_inside_its_parent_is_reported_too() {
    let ((pool, reports), gate) = (reporting(fixed(1).name("p")), Gate::default());
    let (handle, child) = (pool.handle(), gate.task());
    let parent = move || handle.task().name("child").submit(child).unwrap().join().unwrap();
    pool.task().name("parent").execute(parent).unwrap();
    gate.await_arrivals(1);
    pool.clock.advance(5 * SECOND);
    let reports = reports.take();
    let seen = Vec::from_iter(reports.iter().map(|it| (it.info.name(), it.thread.name())));
    assert_eq!(seen, [(Some("parent"), Some("p-1")), (Some("child"), Some("p-1"))]);
}

#[test]
fn a_task_on_its_callers_thread_is_reported_though_the_workers_are_idle() {
    let (pool, reports) = reporting(fixed(1).queue_capacity(0).rejection(CallerRuns));
    let (on_worker, on_caller) = (Gate::holding(&pool, 1), Gate::default());
    pool.clock.advance(SECOND / 2);
    let (handle, task) = (pool.handle(), on_caller.task());
    let caller = thread::spawn(move || handle.execute(task).unwrap());
    on_caller.await_arrivals(1);
    drop(on_worker);
    pool.wait_idle();
    pool.clock.advance(5 * SECOND);
    drop(on_caller);
    let threads = Vec::from_iter(reports.take().iter().map(|task| task.thread.id()));
    assert_eq!(threads, [caller.thread().id()]);
    caller.join().unwrap();
}

#[test]
fn a_panic_in_the_hook_is_reported_and_costs_no_other_report() {
    let pool = Rig::new(fixed(3).on_slow_task(SECOND, |_| fail("hook")));
    for tasks in [2, 1] {
        let _gate = Gate::holding(&pool, tasks);
        pool.clock.advance(SECOND);
        assert_eq!(pool.panics.take(), vec!["hook"; tasks]);
        drop(_gate);
        pool.wait_idle();
    }
}

#[test]
fn the_hook_may_call_the_pool() {
    let seen = Log::default();
    let log = seen.clone();
    let pool = Rig::reentrant(|pool| {
        fixed(1).name("p").on_slow_task(SECOND, move |_| {
            assert_eq!((pool.running_tasks().len(), pool.wait_idle()), (1, false));
            pool.resize(2, 2).unwrap();
            log.push([thread_name(), pool.submit(thread_name).unwrap().join().unwrap()]);
        })
    });
    let _gate = Gate::holding(&pool, 1);
    pool.clock.advance(SECOND);
    assert_eq!(seen.take(), [["p-watch", "p-2"]]);
}

#[test]
fn a_limit_of_zero_is_an_error_and_one_too_large_means_never() {
    let error = fixed(1).on_slow_task(Duration::ZERO, |_| ()).build().unwrap_err();
    assert_eq!(error, ConfigError::Zero("on_slow_task"));
    let pool = Rig::new(fixed(1).on_slow_task(Duration::MAX, |_| fail("hook")));
    let _gate = Gate::holding(&pool, 1);
    pool.clock.advance(Duration::MAX);
    assert_eq!(pool.panics.len(), 0);
}

/// Where Linux describes the thread called `name`, if there is one.
#[cfg(target_os = "linux")]
pub(crate) fn status_file_of(name: &str) -> Option<std::path::PathBuf> {
    use std::fs;

    let mut threads = fs::read_dir("/proc/self/task").unwrap().flatten().map(|it| it.path());
    let has_name = |text: String| text.trim_end() == name;
    Some(threads.find(|it| fs::read_to_string(it.join("comm")).is_ok_and(has_name))?.join("status"))
}

#[test]
fn a_tiny_limit_has_the_watch_look_only_once_a_millisecond() {
    let reports = Log::default();
    let log = reports.clone();
    let pool = Rig::new(fixed(1).on_slow_task(NANO, move |task| log.push(task.elapsed)));
    let _gate = Gate::holding(&pool, 1);
    // With a look for each nanosecond, this would not return.
    pool.clock.advance(SECOND);
    assert_eq!(reports.take(), [MILLI]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_long_limit_does_not_keep_the_watch_past_its_keep_alive() {
    let builder = fixed(1).name("outstay").keep_alive(10 * SECOND).on_slow_task(HOUR, |_| ());
    let pool = Rig::new(builder.queue_capacity(0).rejection(CallerRuns));
    for ends_on_submitter in [false, true] {
        let gate = Gate::holding(&pool, 1);
        pool.clock.advance(SECOND);
        let watch = status_file_of("outstay-watch").unwrap();
        let handle = pool.handle();
        let open_gate = move || {
            drop(gate);
            eventually(|| handle.stats().active == 0);
        };
        if ends_on_submitter {
            pool.execute(open_gate).unwrap();
            pool.clock.advance(10 * SECOND);
        } else {
            open_gate();
        }
        pool.clock.advance(10 * SECOND);
        eventually(|| !watch.exists());
    }
}

#[cfg(target_os = "linux")]
#[test]
fn nor_does_the_limit_of_a_future_that_got_its_room() {
    let pool = Rig::new(fixed(1).name("waited").keep_alive(SECOND).queue_capacity(0));
    let gate = Gate::holding(&pool, 1);
    let task = pool.task().rejection(rejection::Block::at_most(HOUR));
    let run = crate::awaiting::Polled::pending(task.run(|| ()));
    pool.clock.advance(NANO);
    let watch = status_file_of("waited-watch").unwrap();
    drop(gate);
    pool.await_announcements();
    run.woken().unwrap();
    pool.clock.advance(SECOND);
    eventually(|| !watch.exists());
}
