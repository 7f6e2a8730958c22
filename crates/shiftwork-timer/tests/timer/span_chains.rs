//! One-shot tasks that each open a span and schedule the next.

use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use shiftwork_timer::*;
use tracing::dispatcher::with_default;
use tracing::{Dispatch, info_span};
use tracing_subscriber::registry::{LookupSpan, Registry};

type Schedule = fn(&Scheduler, Box<dyn FnOnce() + Send>);

fn chain(timer: Scheduler, schedule: Schedule, rounds: usize, depths: Sender<usize>) {
    let round = info_span!("round").entered();
    let depth = round.with_subscriber(|(id, subscriber)| {
        subscriber.downcast_ref::<Registry>().unwrap().span(id).unwrap().scope().count()
    });
    depths.send(depth.unwrap()).unwrap();
    if rounds > 1 {
        schedule(&timer.clone(), Box::new(move || chain(timer, schedule, rounds - 1, depths)));
    }
}

#[test]
fn a_chain_of_spans_has_a_bounded_length() {
    let ways: [Schedule; 2] = [
        |timer, task| _ = timer.schedule(Duration::ZERO, task).unwrap(),
        |timer, task| _ = timer.submit_after(Duration::ZERO, task).unwrap(),
    ];
    // With only one subscriber, tracing lets a thread that has none disable a span for all.
    let [subscriber, _second] = [(); 2].map(|()| Dispatch::new(Registry::default()));
    for schedule in ways {
        let (timer, (sender, depths)) = (Timer::builder().build().unwrap(), mpsc::channel());
        with_default(&subscriber, || chain(Scheduler::clone(&timer), schedule, 3_000, sender));
        let depths = Vec::from_iter(depths);
        assert_eq!((depths.len(), depths.iter().max()), (3_000, Some(&34)));
    }
}
