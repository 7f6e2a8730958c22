//! Gives each public queue its methods and traits, from the engine that it wraps.

/// Implements the public traits for `$queue<T>`, whose field `engine` has the
/// non-blocking methods and is [`Waitable`](crate::waiting::Waitable).
macro_rules! impl_queue_traits {
    ($queue:ident $(where T: $bound:path)?) => {
        impl<T: Send $(+ $bound)?> $queue<T> {
            /// Adds `item`, awaiting room if need be, on any executor.
            ///
            /// The item moves only in the poll that returns `Ok`. Dropping the future
            /// before that adds nothing, and drops the item. A future that was woken
            /// passes its wake-up on when it is dropped, so drop one that you no longer poll.
            ///
            /// # Errors
            ///
            /// Gives `item` back if the queue is or becomes closed.
            pub fn push_async(
                &self,
                item: T,
            ) -> impl Future<Output = Result<(), $crate::PushError<T>>> + Send {
                $crate::futures::push(&self.engine, item)
            }

            /// Takes the next item, awaiting one if need be, on any executor.
            ///
            /// An item moves only in the poll that returns it. Dropping the future before
            /// that takes nothing, so it is safe in a `select!` or under a time-out. A
            /// future that was woken passes its wake-up on when it is dropped, so drop
            /// one that you no longer poll.
            ///
            /// Now and then this and `push_async` yield although they need not wait, so that
            /// a loop of them lets the executor's other tasks run.
            ///
            /// # Errors
            ///
            /// Once the queue is closed and empty.
            pub fn pop_async(&self) -> impl Future<Output = Result<T, $crate::PopError>> + Send {
                $crate::futures::pop(&self.engine)
            }

            /// Pops as [`pop_async`](Self::pop_async) does, until the queue is closed and empty.
            ///
            /// A stream that was left pending keeps its turn, and with it one wake-up, until it
            /// is polled again or dropped.
            #[cfg(feature = "futures-core")]
            pub fn stream(&self) -> impl futures_core::FusedStream<Item = T> + Send + Unpin {
                $crate::stream::Items::new(&self.engine)
            }

            /// Like [`stream`](Self::stream), for where a stream must not borrow.
            #[cfg(feature = "futures-core")]
            pub fn into_stream(
                self: std::sync::Arc<Self>,
            ) -> impl futures_core::FusedStream<Item = T> + Send + Unpin {
                $crate::stream::Items::new($crate::stream::Shared(self, |queue| &queue.engine))
            }

            /// Shows `look` the item that would be popped next, if there is one now.
            ///
            /// `look` runs under the queue's lock, so it must not use the queue.
            pub fn peek_with<R>(&self, look: impl FnOnce(&T) -> R) -> Option<R> {
                self.engine.peek_with(look)
            }
        }

        impl<T: Send $(+ $bound)?> $crate::Queue<T> for $queue<T> {
            #[inline]
            fn try_push(&self, item: T) -> Result<(), $crate::PushError<T>> {
                $crate::waiting::try_push(&self.engine, item)
            }

            #[inline]
            fn try_pop(&self) -> Result<T, $crate::PopError> {
                $crate::waiting::try_pop(&self.engine)
            }

            fn len(&self) -> usize {
                self.engine.len()
            }

            fn capacity(&self) -> Option<usize> {
                self.engine.capacity()
            }

            fn remove_if(&self, predicate: &mut dyn FnMut(&T) -> bool) -> Vec<T> {
                self.engine.remove_if(predicate)
            }

            fn push_evicting(&self, item: T) -> Result<Vec<T>, $crate::PushError<T>> {
                self.engine.push_evicting(item)
            }
        }

        impl<T: Send $(+ $bound)?> $crate::BlockingQueue<T> for $queue<T> {
            #[inline]
            fn push(&self, item: T) -> Result<(), $crate::PushError<T>> {
                $crate::waiting::push(&self.engine, item, None)
            }

            #[inline]
            fn push_timeout(
                &self,
                item: T,
                timeout: std::time::Duration,
            ) -> Result<(), $crate::PushError<T>> {
                $crate::waiting::push(&self.engine, item, Some(timeout))
            }

            #[inline]
            fn pop(&self) -> Result<T, $crate::PopError> {
                $crate::waiting::pop(&self.engine, None)
            }

            #[inline]
            fn pop_timeout(&self, timeout: std::time::Duration) -> Result<T, $crate::PopError> {
                $crate::waiting::pop(&self.engine, Some(timeout))
            }

            fn pop_batch(&self, max: usize) -> Result<Vec<T>, $crate::PopError> {
                $crate::waiting::pop_batch(&self.engine, max, |all, max| all.try_pop_batch(max))
            }

            fn close(&self) {
                self.engine.close();
            }

            fn close_and_drain(&self) -> Vec<T> {
                self.engine.close_and_drain()
            }

            fn is_closed(&self) -> bool {
                self.engine.is_closed()
            }
        }

        impl<'a, T: Send $(+ $bound)?> IntoIterator for &'a $queue<T> {
            type Item = T;
            type IntoIter = $crate::Iter<'a, T>;

            fn into_iter(self) -> Self::IntoIter {
                $crate::BlockingQueue::iter(self)
            }
        }

        impl<T> std::fmt::Debug for $queue<T> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($queue))
                    .field("len", &self.engine.len())
                    .field("capacity", &self.engine.capacity())
                    .field("closed", &self.engine.is_closed())
                    .finish()
            }
        }

        // User code that panics under the lock does so before anything has changed.
        impl<T> std::panic::UnwindSafe for $queue<T> {}
        impl<T> std::panic::RefUnwindSafe for $queue<T> {}
    };
}

pub(crate) use impl_queue_traits;
