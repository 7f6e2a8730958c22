//! What a task inherits from its submitter: with `tracing`, the current span.

#[cfg(feature = "tracing")]
mod span;

/// The submitter's surroundings. It takes no space without `tracing`.
///
/// Whatever a subscriber does, no method unwinds on its account, and neither does a drop.
#[derive(Debug)]
pub struct Context {
    #[cfg(feature = "tracing")]
    span: Option<span::Inherited>,
}

impl Context {
    /// The surroundings of the current thread.
    #[inline]
    pub fn current() -> Self {
        Self {
            // That nobody listens is much cheaper to learn than that there is no span.
            #[cfg(feature = "tracing")]
            span: tracing::level_filters::LevelFilter::current()
                .into_level()
                .and_then(|_| span::Inherited::current()),
        }
    }

    /// Whether there is nothing to inherit.
    #[inline]
    pub fn is_empty(&self) -> bool {
        #[cfg(feature = "tracing")]
        return self.span.is_none();
        #[cfg(not(feature = "tracing"))]
        true
    }

    /// Calls `task` in these surroundings. It may call a subscriber, which is user code.
    #[inline]
    pub fn enter<R>(&self, task: impl FnOnce() -> R) -> R {
        #[cfg(feature = "tracing")]
        let _entered = self.span.as_ref().and_then(span::Inherited::enter);
        task()
    }
}
