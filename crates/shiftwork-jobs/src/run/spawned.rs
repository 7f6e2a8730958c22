//! A body that is a future on a tokio runtime.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::task::Poll;

use tokio::runtime::{Handle, RuntimeFlavor};

use super::{Body, JobRun, Launch, in_words};
use crate::error::BoxError;
use crate::lock;

/// What is known of the runtimes that async bodies have been started in.
#[derive(Default)]
pub(crate) struct Runtimes {
    has_any: AtomicBool,
    has_current_thread: AtomicBool,
}

impl Runtimes {
    pub(crate) fn add(&self, runtime: &Handle) {
        self.has_any.store(true, Relaxed);
        let is_current_thread = runtime.runtime_flavor() == RuntimeFlavor::CurrentThread;
        self.has_current_thread.fetch_or(is_current_thread, Relaxed);
    }

    /// A current-thread runtime stands still unless somebody drives it, and tokio does not say who.
    pub(crate) fn may_need_this_thread(&self) -> bool {
        let is_in_a_task = tokio::task::try_id().is_some();
        self.has_current_thread.load(Relaxed) || self.has_any.load(Relaxed) && is_in_a_task
    }
}

pub(crate) fn body<F, E>(runtime: Handle, code: impl FnMut(JobRun) -> F + Send + 'static) -> Body
where
    F: Future<Output = Result<(), E>> + Send + 'static,
    E: Into<BoxError> + 'static,
{
    let code = Arc::new(Mutex::new(code));
    Arc::new(move |launch: Launch| {
        let (code, services) = (Arc::clone(&code), Arc::clone(&launch.services));
        let future = attempt(launch, move |run| lock(&code)(run));
        if services.manual_clock.is_none() {
            drop(runtime.spawn(future));
        } else {
            // A manual clock waits only for a timer's tasks.
            let runtime = runtime.clone();
            services.chore(move || runtime.block_on(future));
        }
    })
}

async fn attempt<F, E>(mut launch: Launch, code: impl FnOnce(JobRun) -> F)
where
    F: Future<Output = Result<(), E>>,
    E: Into<BoxError>,
{
    let token = launch.run.stopped.token();
    let Some(run) = launch.begin(token.clone()) else { return };
    let result = match launch.enter(|| Box::pin(code(run))) {
        Err(panic) => Err(panic),
        Ok(mut future) => {
            let mut stopped = pin!(token.cancelled());
            let result = poll_fn(|context| {
                if stopped.as_mut().poll(context).is_ready() {
                    return Poll::Ready(Err("its future was dropped".to_owned()));
                }
                let polled = launch.enter(|| future.as_mut().poll(context).map(in_words));
                polled.unwrap_or_else(|panic| Poll::Ready(Err(panic)))
            });
            let result = result.await;
            result.and(launch.enter(|| drop(future)))
        }
    };
    launch.end(result);
}
