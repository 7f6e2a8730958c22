//! What a task inherits from its submitter: with `tracing`, the current span.

/// The submitter's surroundings. It takes no space without `tracing`.
#[derive(Clone, Debug)]
pub struct Context {
    #[cfg(feature = "tracing")]
    span: tracing::Span,
}

impl Context {
    /// The surroundings of the current thread.
    #[inline]
    pub fn current() -> Self {
        Self {
            #[cfg(feature = "tracing")]
            span: if tracing::level_filters::LevelFilter::current().into_level().is_some() {
                tracing::Span::current()
            } else {
                // Nobody listens, which is much cheaper to learn.
                tracing::Span::none()
            },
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
        let (_subscriber, _entered) = (self.borrow_subscriber(), self.span.enter());
        task()
    }

    /// A span's subscriber may have been the default on the submitter's thread only.
    #[cfg(feature = "tracing")]
    fn borrow_subscriber(&self) -> Option<tracing::dispatcher::DefaultGuard> {
        use tracing::{dispatcher, subscriber::NoSubscriber};

        self.span.with_subscriber(|(_, subscriber)| {
            dispatcher::get_default(|here| here.is::<NoSubscriber>())
                .then(|| dispatcher::set_default(subscriber))
        })?
    }
}

/// A span that closes releases its parent through the thread's default subscriber.
#[cfg(feature = "tracing")]
impl Drop for Context {
    #[inline]
    fn drop(&mut self) {
        if !self.is_empty() {
            let _subscriber = self.borrow_subscriber();
            self.span = tracing::Span::none();
        }
    }
}
