//! The `tracing` feature with a global subscriber, which takes a process of its own.

#![cfg(all(feature = "tracing", not(shiftwork_loom)))]

use std::sync::Mutex;

use shiftwork_pool::ThreadPool;
use tracing::dispatcher::{get_default, set_global_default, with_default};
use tracing::span::Id;
use tracing::{Dispatch, Span, info_span};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::registry::Registry;

/// Notes the names of the spans that close.
#[derive(Default)]
struct Closed(Mutex<Vec<&'static str>>);

impl Layer<Registry> for Closed {
    fn on_close(&self, id: Id, context: Context<'_, Registry>) {
        self.0.lock().unwrap().push(context.metadata(&id).unwrap().name());
    }
}

fn closed(subscriber: &Dispatch) -> Vec<&'static str> {
    subscriber.downcast_ref::<Closed>().unwrap().0.lock().unwrap().split_off(0)
}

/// Whether any thread has a default of its own: tracing then mutes nested calls.
fn is_any_default_scoped() -> bool {
    get_default(|_| get_default(|nested| nested.downcast_ref::<Closed>().is_none()))
}

#[test]
fn a_task_has_its_submitters_subscriber_and_the_global_one_is_not_set_again() {
    let [global, scoped] =
        [(); 2].map(|()| Dispatch::new(Registry::default().with(Closed::default())));
    set_global_default(global.clone()).unwrap();
    let pool = ThreadPool::builder().build().unwrap();
    let run_in_two_spans = || {
        let (open, gate) = std::sync::mpsc::channel();
        let task = move || {
            gate.recv().unwrap();
            drop(info_span!("own"));
            (Span::current().metadata().unwrap().name(), is_any_default_scoped())
        };
        let submit = || info_span!("inner").in_scope(|| pool.submit(task).unwrap());
        let handle = info_span!("outer").in_scope(submit);
        open.send(()).unwrap();
        handle.join().unwrap()
    };

    assert_eq!(with_default(&scoped, run_in_two_spans), ("inner", true));
    assert_eq!((closed(&scoped), closed(&global)), (vec!["own", "inner", "outer"], vec![]));
    assert_eq!(run_in_two_spans(), ("inner", false));
    assert_eq!((closed(&scoped), closed(&global)), (vec![], vec!["own", "inner", "outer"]));
}
