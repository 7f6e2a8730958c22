//! Settings, keys, and what a lane leaves behind.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use allocation_counter::measure;

use super::*;

#[test]
fn a_bad_setting_is_an_error_that_names_it() {
    let (pool, custom) = (Rig::new(fixed(1)), Rig::new(fixed(1).queue(array(1))));
    let errors = [
        pool.lanes::<u8>().max_running(0).build().unwrap_err(),
        capped(&pool, 1).set_share('a', 0).unwrap_err(),
        custom.lanes::<u8>().build().unwrap_err(),
    ];
    let messages = [
        "`max_running` must not be zero",
        "`share` must not be zero",
        "`lanes` cannot be combined with `queue`",
    ];
    assert_eq!(errors.map(|error| error.to_string()), messages);
}

#[test]
fn clones_have_the_same_lanes_and_other_builds_have_their_own() {
    fn shareable<T: Clone + Send + Sync + 'static>() {}
    shareable::<Lanes<std::num::Wrapping<u8>>>();

    let pool = Rig::new(fixed(2));
    let (lanes, others) = (capped(&pool, 1), capped(&pool, 1));
    let _gate = holding(&lanes, 'a');
    let held = lanes.clone().task('a').submit(|| ()).unwrap();
    others.task('a').submit(|| ()).unwrap().join().unwrap();
    assert_eq!((counts(&lanes, 'a'), held.is_finished()), ((1, 1), false));
}

#[test]
fn a_named_task_shows_its_tenant_and_its_line() {
    let (pool, gate) = (Rig::new(fixed(2).track_tasks(true)), Gate::default());
    capped(&pool, 1).task('a').name("tenant a").execute(gate.task()).unwrap();
    gate.await_arrivals(1);
    let table = pool.running_tasks().to_string();
    assert!(table.contains("tenant a") && table.contains(file!()), "{table}");
}

/// Equal to every other, and calls its closure whenever a copy is dropped.
#[derive(Clone)]
struct Key(Arc<dyn Fn() + Send + Sync>);

impl Drop for Key {
    fn drop(&mut self) {
        self.0();
    }
}

impl Hash for Key {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

impl PartialEq for Key {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Key {}

#[test]
fn a_key_goes_outside_the_locks_however_its_last_task_ends() {
    let endings: [fn(&Rig, TaskHandle<()>); 5] = [
        |_, _| {},
        |_, task| assert!(task.cancel()),
        |pool, _| pool.clock.advance(HOUR),
        |pool, _| pool.task().rejection(rejection::DiscardOldest).execute(|| ()).unwrap(),
        |pool, _| drop(pool.shutdown_now()),
    ];
    for end in endings {
        let pool = Rig::new(fixed(1).queue_capacity(1));
        let (lanes, gate) = (pool.lanes().build().unwrap(), Gate::holding(&pool, 1));
        let (handle, same) = (pool.handle(), lanes.clone());
        let key = Key(Arc::new(move || drop((handle.stats(), format!("{same:?}")))));
        end(&pool, lanes.task(key.clone()).start_within(SECOND).submit(|| ()).unwrap());
        drop(gate);
        eventually(|| Arc::strong_count(&key.0) == 1);
    }
}

#[test]
fn a_key_whose_hash_panics_leaves_the_lanes_whole() {
    #[derive(Clone, PartialEq, Eq)]
    struct Key(bool);

    impl Hash for Key {
        fn hash<H: Hasher>(&self, _: &mut H) {
            self.0.then(|| fail("no hash"));
        }
    }
    let pool = Rig::new(fixed(1));
    let lanes = pool.lanes().build().unwrap();
    for _table_is_empty_then_not in 0..2 {
        assert_eq!(panic_of(|| lanes.task(Key(true))), "no hash");
        assert_eq!(panic_of(|| lanes.set_share(Key(true), 2)), "no hash");
        lanes.set_share(Key(false), 2).unwrap();
    }
    assert_eq!(lanes.task(Key(false)).submit(|| 7).unwrap().join().unwrap(), 7);
}

#[test]
fn only_a_share_other_than_one_keeps_its_key() {
    let (pool, key) = (Rig::new(fixed(1)), Arc::new(7));
    let lanes = pool.lanes().build().unwrap();
    drop(lanes.task(Arc::clone(&key)));
    assert_eq!(Arc::strong_count(&key), 1);
    lanes.set_share(Arc::clone(&key), 3).unwrap();
    assert_eq!(Arc::strong_count(&key), 2);
    lanes.set_share(Arc::clone(&key), 1).unwrap();
    assert_eq!(Arc::strong_count(&key), 1);
}

/// Memory is counted for one thread, so the worker both submits the tasks and runs them.
#[test]
fn passing_keys_leave_no_memory_behind() {
    let keys = if cfg!(debug_assertions) { 50_000 } else { 2_000_000 };
    let pool = Rig::in_real_time(fixed(1).shedding(Shedding::new().interval(HOUR)));
    let lanes = pool.lanes().max_running(1).build().unwrap();
    let used = on_worker(&pool, move |_| {
        let mut keys = (0..keys).map(|key| lanes.task(key).submit(|| ()).unwrap());
        measure(|| {
            keys.by_ref().take(12_500).for_each(|task| task.join().unwrap());
            join_all(keys).into_iter().for_each(Result::unwrap);
        })
    });
    assert!(used.bytes_max > 10_000_000 && used.bytes_current < 250_000, "{used:?}");
}
