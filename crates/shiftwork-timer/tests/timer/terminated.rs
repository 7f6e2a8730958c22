//! Waiting for a timer's end, and what it lets go of then.

use std::pin::pin;
use std::sync::{Arc, Mutex, OnceLock, mpsc};
use std::task::{Context, Wake, Waker};
use std::thread;

use shiftwork_task::WorkerLocal;
use shiftwork_timer::*;

use crate::rig::*;

#[test]
fn the_end_can_be_awaited_on_any_thread() {
    struct Tell(mpsc::Sender<()>);
    impl Wake for Tell {
        fn wake(self: Arc<Self>) {
            self.0.send(()).unwrap();
        }
    }

    for rig in Rig::both() {
        let ((gate, stop_at_gate), (sender, woken)) = (Gate::new(), mpsc::channel());
        rig.timer.schedule(NOW, stop_at_gate).unwrap();
        gate.await_task();
        let terminated: Terminated = rig.timer.terminated();
        let mut terminated = pin!(thread::spawn(|| terminated).join().unwrap());
        let waker = Waker::from(Arc::new(Tell(sender)));
        rig.timer.shutdown();
        assert!(terminated.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
        drop(gate);
        woken.recv().unwrap();
        assert!(terminated.poll(&mut Context::from_waker(&waker)).is_ready());
        assert!(rig.timer.is_terminated());
    }
}

#[test]
fn hooks_that_hold_their_own_timer_are_freed_once_it_has_terminated() {
    struct Holding(Puppet, #[expect(dead_code)] Arc<OnceLock<Scheduler>>);
    impl Executor for Holding {
        fn offer(&self, job: Job) -> Result<(), Rejected> {
            self.0.offer(job)
        }
    }

    let _watchdog = Watchdog::start();
    for has_thread in [false, true] {
        let own = Arc::new(OnceLock::new());
        let (in_handler, in_factory) = (Arc::clone(&own), Arc::clone(&own));
        let timer = Timer::builder()
            .on_panic(move |_| _ = &in_handler)
            .thread_factory(move |new: NewThread| Ok((&in_factory, thread::spawn(|| new.run())).1))
            .executor(Holding(Puppet::default(), Arc::clone(&own)))
            .build()
            .unwrap();
        own.set(timer.scheduler()).unwrap();
        let _handle = has_thread.then(|| timer.submit_after(NOW, || ()).unwrap());
        timer.shutdown();
        assert!(timer.await_termination(HOUR));
        assert_eq!(Arc::strong_count(&own), 1);
    }
}

#[test]
fn a_panic_that_nobody_took_is_reported_even_after_the_end() {
    let rig = Rig::new();
    let once = rig.timer.submit_after(NOW, || fail("once")).unwrap();
    let stops = Periodic::fixed_rate(HOUR).first_delay(NOW).after_panic(AfterPanic::Stop);
    let periodic = rig.timer.schedule_periodic(stops, |_| fail("periodic")).unwrap();
    drop(rig.timer);
    drop((once, periodic));
    assert_eq!(rig.panics.take(), ["once", "periodic"]);
}

#[test]
fn the_drop_does_not_wait_for_a_strangers_thread_that_a_faulty_factory_returned() {
    let (_watchdog, (gate, stop_at_gate)) = (Watchdog::start(), Gate::new());
    let stranger = Mutex::new(Some(thread::spawn(stop_at_gate)));
    let factory = move |_: NewThread| Ok(stranger.lock().unwrap().take().unwrap());
    let timer = Timer::builder().thread_factory(factory).build().unwrap();
    assert_eq!(timer.schedule(NOW, || ()).unwrap_err().reason(), RejectReason::NoThread);
    drop(timer);
    drop(gate);
}

#[test]
fn a_state_on_the_timers_thread_goes_with_its_last_clone_or_before_the_thread_locals() {
    thread_local! {
        static NEWER: String = "alive".to_owned();
    }
    for is_the_timer_first in [false, true] {
        let (rig, (sender, dropped)) = (Rig::new(), mpsc::channel());
        let local = WorkerLocal::new(move || {
            let sender = sender.clone();
            let tell = move || _ = sender.send((thread::current(), NEWER.try_with(String::clone)));
            Ok::<_, ()>(on_drop(tell))
        });
        let theirs = local.clone();
        let task = move || (theirs.with(|_| NEWER.with(|_| ())).unwrap(), thread::current()).1;
        let timers_thread = rig.timer.submit_after(NOW, task).unwrap().join().unwrap();
        if is_the_timer_first {
            rig.timer.shutdown();
        } else {
            drop(local);
        }
        let (thread, newer) = dropped.recv().unwrap();
        assert_eq!((thread.id(), newer.as_deref()), (timers_thread.id(), Ok("alive")));
    }
}
