//! How the runs of a repeating task point to the span that scheduled it, without keeping that open.

use shiftwork_task::internal::Report;
#[cfg(feature = "tracing")]
use shiftwork_task::internal::{contain, contain_and_report};

/// It takes no space without `tracing`.
pub(crate) struct Link {
    #[cfg(feature = "tracing")]
    to: Option<(tracing::Id, tracing::Dispatch)>,
}

#[cfg(not(feature = "tracing"))]
impl Link {
    pub(crate) fn to_current_span() -> Self {
        Self {}
    }

    pub(crate) fn in_span_of_run<R>(
        &self,
        _task: Option<&str>,
        _report: Report<'_>,
        run: impl FnOnce() -> R,
    ) -> R {
        run()
    }
}

#[cfg(feature = "tracing")]
impl Link {
    pub(crate) fn to_current_span() -> Self {
        let current =
            || tracing::Span::current().with_subscriber(|(id, to)| (id.clone(), to.clone()));
        // A subscriber's panic costs the link, not the task.
        Self { to: contain(current).ok().flatten() }
    }

    /// Calls `run`, which must not unwind, in a span of its own, whatever the subscriber does.
    pub(crate) fn in_span_of_run<R>(
        &self,
        task: Option<&str>,
        report: Report<'_>,
        run: impl FnOnce() -> R,
    ) -> R {
        let Some((cause, subscriber)) = &self.to else { return run() };
        let (mut default, mut entered) = (None, None);
        contain_and_report(report, || {
            // The subscriber may have been the default on the scheduling thread only.
            default = Some(tracing::dispatcher::set_default(subscriber));
            let span = tracing::info_span!(target: "shiftwork::timer", parent: None, "run", task);
            span.follows_from(cause);
            entered = Some(span.entered());
        });
        let result = run();
        contain_and_report(report, || drop(entered));
        drop(default);
        result
    }
}
