//! Carries a span from a submitter to its task.
//!
//! A span keeps its parent open, so tasks that each open a span and submit the next would
//! make a chain that never closes. After [`LONGEST_CHAIN`] such tasks, the next one runs in a
//! new root span, which only links to its submitter's.

use std::cell::Cell;

use tracing::dispatcher::{self, DefaultGuard};
use tracing::{Dispatch, Id, Span};

use crate::panic::contain;

const LONGEST_CHAIN: u8 = 32;

/// The span that a thread's task runs in, and how many submitters' spans lie on the way to it.
#[derive(Clone, Copy)]
struct Position {
    span: Option<u64>,
    chain: u8,
}

shiftwork_sync::thread_local! {
    static POSITION: Cell<Position> = Cell::new(Position { span: None, chain: 0 });
}
shiftwork_sync::thread_local! {
    static IS_IN_SUBSCRIBER: Cell<bool> = Cell::new(false);
}

/// Keeps a span open.
#[derive(Debug)]
pub(super) struct Inherited {
    /// Only a drop takes it.
    subscriber: Option<Dispatch>,
    id: Id,
    chain: u8,
}

impl Inherited {
    pub(super) fn current() -> Option<Self> {
        // A layer that submits a task whenever a span is entered would else feed itself.
        if is_in_subscriber() {
            return None;
        }
        call_subscriber(|| {
            dispatcher::get_default(|subscriber| {
                let current = subscriber.current_span();
                let (id, here) = (current.id()?, POSITION.with(Cell::get));
                let chain = here.chain.saturating_add(u8::from(here.span != Some(id.into_u64())));
                Some(Self {
                    id: subscriber.clone_span(id),
                    subscriber: Some(subscriber.clone()),
                    chain,
                })
            })
        })?
    }

    /// Does nothing inside a subscriber's callback, which may hold the span's locks.
    pub(super) fn enter(&self) -> Option<Entered<'_>> {
        let subscriber = self.subscriber.as_ref().filter(|_| !is_in_subscriber())?;
        let shown_before = span_of_default().ok()?;
        let current = call_subscriber(|| subscriber.current_span().id().cloned()).flatten();

        let (mut id, mut chain) = (Some(self.id.clone()), self.chain);
        let (mut link, mut default) = (None, None);
        if chain > LONGEST_CHAIN {
            default = make_default(subscriber);
            link = call_subscriber(|| self.new_link());
            id = link.as_ref().and_then(Span::id);
            // If a filter refuses the link, a task that runs in place is still in the old chain.
            chain = if id.is_some() || current.is_none() { 0 } else { chain };
        }
        let position = Position { span: id.as_ref().map(Id::into_u64), chain };
        let outer = POSITION.with(|here| here.replace(position));

        // A span that is current already may be so in a callback that we cannot detect.
        let to_exit = id.filter(|id| Some(id) != current.as_ref());
        if let Some(id) = &to_exit {
            call_subscriber(|| subscriber.enter(id));
        }
        // If the default has just moved to our span, it is our subscriber. Setting it again would
        // slow tracing down on all threads, for as long as the task runs.
        let is_default = to_exit.is_some()
            && shown_before != to_exit
            && span_of_default().is_ok_and(|shown| shown == to_exit);
        if default.is_none() && !is_default {
            default = make_default(subscriber);
        }
        Some(Entered { subscriber, to_exit, link, default, outer })
    }

    fn new_link(&self) -> Span {
        let link = tracing::info_span!(target: "shiftwork::task", parent: None, "task");
        call_subscriber(|| _ = link.follows_from(&self.id));
        link
    }
}

impl Drop for Inherited {
    fn drop(&mut self) {
        let Some(subscriber) = self.subscriber.take() else { return };
        // A span that closes releases its parent through the thread's default subscriber.
        let default = span_of_default().ok().and_then(|_| make_default(&subscriber));
        call_subscriber(|| subscriber.try_close(self.id.clone()));
        call_subscriber(|| drop((default, subscriber)));
    }
}

pub(super) struct Entered<'a> {
    subscriber: &'a Dispatch,
    /// Set even if entering panicked, since the layers before the one that did have entered.
    to_exit: Option<Id>,
    link: Option<Span>,
    default: Option<DefaultGuard>,
    outer: Position,
}

impl Drop for Entered<'_> {
    fn drop(&mut self) {
        if let Some(id) = &self.to_exit {
            call_subscriber(|| self.subscriber.exit(id));
        }
        call_subscriber(|| drop(self.link.take()));
        drop(self.default.take());
        POSITION.with(|here| here.set(self.outer));
    }
}

/// A subscriber's panic ends here. The process's panic hook has shown it.
fn call_subscriber<R>(call: impl FnOnce() -> R) -> Option<R> {
    let was_inside = IS_IN_SUBSCRIBER.with(|inside| inside.replace(true));
    let answer = contain(call).ok();
    IS_IN_SUBSCRIBER.with(|inside| inside.set(was_inside));
    answer
}

/// Whether [`call_subscriber`] is under way on this thread.
fn is_in_subscriber() -> bool {
    IS_IN_SUBSCRIBER.with(Cell::get)
}

/// The thread's default subscriber is handling something, and replacing it would panic.
struct DefaultInUse;

/// The current span of the thread's default subscriber.
fn span_of_default() -> Result<Option<Id>, DefaultInUse> {
    // Unlike `get_default`, this tells a default that is in use from there being none.
    let ask = || tracing_core::dispatcher::get_current(|it| it.current_span().id().cloned());
    call_subscriber(ask).unwrap_or(Some(None)).ok_or(DefaultInUse)
}

/// A span's subscriber may have been the default on the submitter's thread only.
fn make_default(subscriber: &Dispatch) -> Option<DefaultGuard> {
    call_subscriber(|| dispatcher::set_default(subscriber))
}
