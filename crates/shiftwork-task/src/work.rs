//! The kinds of work that a task can hold.

use crate::error::DropReason;

/// User code that is either run or discarded, once.
pub trait Work: Send + Sized {
    /// What a run gives.
    type Output: Send;

    /// Does the work.
    fn run(self) -> Self::Output;

    /// Gives the work up.
    fn discard(self, _reason: DropReason) {}
}

/// A closure.
#[derive(Debug)]
pub struct Call<F>(pub F);

impl<T: Send, F: FnOnce() -> T + Send> Work for Call<F> {
    type Output = T;

    #[inline]
    fn run(self) -> T {
        (self.0)()
    }
}

/// A value that goes to one of two closures.
#[derive(Debug)]
pub struct WithValue<V, F, G> {
    /// What a refusal gives back.
    pub value: V,
    /// Gets the value if the work runs.
    pub task: F,
    /// Gets the value if the work is discarded.
    pub fallback: G,
}

impl<V, T, F, G> Work for WithValue<V, F, G>
where
    V: Send,
    T: Send,
    F: FnOnce(V) -> T + Send,
    G: FnOnce(V, DropReason) + Send,
{
    type Output = T;

    fn run(self) -> T {
        (self.task)(self.value)
    }

    fn discard(self, reason: DropReason) {
        (self.fallback)(self.value, reason);
    }
}
