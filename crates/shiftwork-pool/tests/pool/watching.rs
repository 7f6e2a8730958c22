//! Counts, timings and the table of running tasks.

use std::time::Duration;

use shiftwork_pool::rejection::*;
use shiftwork_pool::*;

use crate::rig::*;

/// Ends tasks in every way but shedding, on one worker with a queue of one: two
/// complete, and one each ends otherwise.
pub(crate) fn end_tasks_in_every_way(pool: &Rig) {
    pool.submit(|| fail("task")).unwrap().join().unwrap_err();
    let _gate = Gate::holding(pool, 1);
    assert!(pool.submit(|| ()).unwrap().cancel());
    pool.execute(|| ()).unwrap();
    pool.execute(|| ()).unwrap_err();
    pool.task().rejection(Discard).execute(|| ()).unwrap();
    pool.task().rejection(CallerRuns).execute(|| ()).unwrap();
    pool.task().rejection(DiscardOldest).start_within(SECOND).execute(|| ()).unwrap();
    pool.clock.advance(HOUR);
    pool.execute(|| ()).unwrap();
    assert_eq!(pool.shutdown_now().len(), 1);
}

#[test]
fn each_way_to_end_has_its_own_count() {
    for pool in with_each_queue(1).map(Rig::new) {
        end_tasks_in_every_way(&pool);
        let it = pool.at_rest();
        assert_eq!((it.submitted, it.completed, it.shed), (9, 2, 0));
        let once = [it.panicked, it.rejected, it.cancelled, it.discarded, it.evicted, it.expired];
        assert_eq!((once, it.returned), ([1; 6], 1));
    }
}

#[test]
fn a_task_is_counted_by_the_time_its_handle_resolves() {
    let pool = Rig::new(fixed(1));
    let handles: Vec<_> = (0..500).map(|_| pool.submit(|| ()).unwrap()).collect();
    for (joined, handle) in (1..).zip(handles) {
        handle.join().unwrap();
        assert!(pool.stats().completed >= joined);
    }
}

#[test]
fn timings_tell_the_wait_from_the_run() {
    let pool = Rig::new(fixed(1).timings(true));
    assert_eq!(pool.stats().run_time, Some(Percentiles::default()));
    let gate = Gate::holding(&pool, 1);
    for _ in 0..99 {
        pool.execute_with(pool.clock.clone(), |clock| clock.advance(MILLI)).unwrap();
    }
    assert!(pool.submit(|| ()).unwrap().cancel());
    pool.clock.advance(10 * MILLI);
    drop(gate);

    let stats = pool.at_rest();
    for (timing, millis) in
        [(stats.queue_wait, [58, 98, 107, 108]), (stats.run_time, [1, 1, 1, 10])]
    {
        let it = timing.unwrap();
        assert_eq!(it.count, 100);
        for (shown, exact) in [it.p50, it.p90, it.p99, it.max].into_iter().zip(millis) {
            let exact = Duration::from_millis(exact);
            assert!(exact <= shown && shown <= exact + exact / 32, "{it:?}");
        }
    }
}

#[test]
fn running_tasks_print_as_a_table_with_the_oldest_first() {
    let (pool, gate) = (Rig::new(fixed(2).name("http").track_tasks(true)), Gate::default());
    assert_eq!(pool.running_tasks().to_string(), "no task is running");
    pool.task().name("export 7731").execute(gate.task()).unwrap();
    gate.await_arrivals(1);
    pool.clock.advance(41 * SECOND);
    pool.execute(gate.task()).unwrap();
    pool.task().name("queued").execute(|| ()).unwrap();
    gate.await_arrivals(2);
    pool.clock.advance(200 * MILLI);

    let tasks = pool.running_tasks();
    let [first, second] = [0, 1].map(|index| tasks[index].info.location().unwrap());
    let table = format!(
        "THREAD  RUNNING  TASK         SUBMITTED AT\n\
         http-1  41.2s    export 7731  {first}\n\
         http-2  200.0ms  -            {second}"
    );
    assert_eq!(tasks.to_string(), table);
    drop(gate);
    pool.wait_idle();
    assert!(pool.running_tasks().is_empty());
}

#[test]
fn no_name_can_forge_a_row_or_drive_a_terminal() {
    let (pool, gate) = (Rig::new(fixed(6).name("a\nb").track_tasks(true)), Gate::default());
    let long = "x".repeat(70_000);
    for name in ["one\ntwo\r", "\x1b[2J", "\u{202e}\u{2028}\0", "größe", "", &long] {
        pool.task().name(name.to_owned()).execute(gate.task()).unwrap();
    }
    gate.await_arrivals(6);
    let table = pool.running_tasks().to_string();
    assert_eq!(table.lines().count(), 7);
    assert!(!table.contains(['\r', '\x1b', '\0', '\u{202e}', '\u{2028}']));
    assert!(table.contains(r"one\ntwo\r") && table.contains("größe"));
    let column = |row: &str, text| row[..row.find(text).unwrap()].chars().count();
    let header = column(&table, "SUBMITTED AT");
    assert!(table.lines().skip(1).all(|row| column(row, file!()) == header));
}

#[test]
fn every_way_to_submit_records_the_callers_line() {
    let places = Log::default();
    let log = places.clone();
    let note = move |info: &TaskInfo| log.push(info.location().map(|it| (it.file(), it.line())));
    let pool = Rig::new(fixed(1).track_tasks(true).before_task(note));
    let start = line!();
    pool.execute(|| ()).unwrap();
    _ = pool.submit(|| ()).unwrap();
    pool.try_execute(|| ()).unwrap();
    _ = pool.try_submit(|| ()).unwrap();
    pool.execute_with((), drop).unwrap();
    _ = pool.submit_with((), drop).unwrap();
    pool.execute_or_else((), drop, |(), _| ());
    pool.task().execute(|| ()).unwrap();
    pool.task().name("named").execute(|| ()).unwrap();
    pool.offer(Job::new(|| ())).unwrap();
    pool.map([()], drop).for_each(drop);
    pool.scope(|scope| scope.execute(|| ()).unwrap()).unwrap();
    pool.scope(|scope| scope.map([()], drop).for_each(drop)).unwrap();
    assert_eq!(places.take(), Vec::from_iter((1..=13).map(|n| Some((file!(), start + n)))));
}

#[test]
fn an_untracked_pool_says_how_to_track_it() {
    let pool = Rig::new(fixed(1));
    let _gate = Gate::holding(&pool, 1);
    let tasks = pool.running_tasks();
    assert!(tasks.is_empty() && tasks.to_string().contains("`track_tasks`"));
}
