//! The `CancelToken` of a run, on the timer's thread and on an executor.

use std::sync::mpsc;

use shiftwork_timer::*;

use crate::rig::*;

fn rigs() -> [Rig; 2] {
    [Rig::new(), Puppet::rig(Mode::Spawn).1]
}

type Schedule = fn(&Timer, Box<dyn Fn() + Send>) -> TimerHandle;

/// One for each kind of task that a timer holds.
const WAYS: [Schedule; 4] = [
    |timer, task| timer.schedule(NOW, task).unwrap(),
    |timer, task| TimerHandle::clone(&timer.submit_after(NOW, task).unwrap()),
    |timer, task| timer.schedule_at_fixed_rate(NOW, HOUR, task).unwrap(),
    |timer, task| {
        let stop = move |_: &TimerRun| Next::Stop((task(), 0).1);
        TimerHandle::clone(&timer.schedule_repeating(NOW, stop).unwrap())
    },
];

#[test]
fn cancel_and_shutdown_now_wake_a_run_that_sleeps_on_its_token() {
    let stoppers: [fn(&Timer, TimerHandle); 4] = [
        |_, handle| _ = handle.cancel(),
        |_, handle| _ = handle.cancel_and_wait(),
        |_, handle| drop(handle.cancel_on_drop()),
        |timer, _| assert!(timer.shutdown_now().is_empty()),
    ];
    for (schedule, stop) in WAYS.into_iter().flat_map(|way| stoppers.map(|stop| (way, stop))) {
        for rig in rigs() {
            let (sender, slept) = mpsc::channel();
            let sleep = move || sender.send(CancelToken::current().sleep(10 * SECOND)).unwrap();
            let handle = schedule(&rig.timer, Box::new(sleep));
            await_that(|| handle.state() == TimerState::Running);
            stop(&rig.timer, handle);
            assert_eq!(slept.recv(), Ok(Err(Cancelled)));
        }
    }
}

#[test]
fn a_cancel_reaches_neither_an_earlier_nor_a_later_task() {
    for (schedule, rig) in WAYS.into_iter().flat_map(|way| rigs().map(|rig| (way, rig))) {
        let earlier = rig.timer.submit_after(NOW, CancelToken::current).unwrap().join().unwrap();
        let (gate, task) = Gate::new();
        let handle = schedule(&rig.timer, Box::new(task));
        gate.await_task();
        handle.cancel();
        drop(gate);
        let later = rig.timer.submit_after(NOW, CancelToken::current).unwrap().join().unwrap();
        assert!(!earlier.is_cancelled() && !later.is_cancelled());
    }
}

#[test]
fn neither_a_plain_shutdown_nor_another_tasks_cancel_sets_the_token() {
    for rig in rigs() {
        let (gate, task) = Gate::new();
        let run = rig.timer.submit_after(NOW, move || (task(), CancelToken::current().check()).1);
        gate.await_task();
        let other = rig.timer.schedule(HOUR, || ()).unwrap();
        assert!(other.cancel() && !other.cancel());
        rig.timer.shutdown();
        drop(gate);
        assert_eq!(run.unwrap().join().unwrap(), Ok(()));
    }
}
