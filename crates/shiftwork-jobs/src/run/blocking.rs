//! A body that runs on a thread of the executor.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use shiftwork_pool::{is_marked_failed, mark_failed};
use shiftwork_timer::CancelToken;

use super::{Body, JobRun, Launch, in_words};
use crate::error::BoxError;
use crate::lock;

pub(crate) fn body<E: Into<BoxError>>(
    code: impl FnMut(&JobRun) -> Result<(), E> + Send + 'static,
) -> Body {
    // A job never overlaps itself, so nobody waits for this lock.
    let code = Arc::new(Mutex::new(code));
    Arc::new(move |launch: Launch| {
        let (code, run) = (Arc::clone(&code), Arc::clone(&launch.run));
        let services = Arc::clone(&launch.services);
        let inner = Arc::clone(&services);
        let task = services.runs().task().name(run.plan.name.to_string());
        let task = task.schedule(Duration::ZERO, move || {
            inner.inside(move || attempt(launch, move |run| in_words(lock(&code)(run))));
        });
        if let Ok(task) = task {
            run.set_task(task);
        }
    })
}

fn attempt(mut launch: Launch, code: impl FnOnce(&JobRun) -> Result<(), String>) {
    let Some(run) = launch.begin(CancelToken::current()) else { return };
    let result = match launch.enter(|| code(&run)).and_then(|returned| returned) {
        Ok(()) if is_marked_failed() => Err("it marked itself as failed".to_owned()),
        result => result,
    };
    if result.is_err() {
        mark_failed();
    }
    launch.end(result);
}
