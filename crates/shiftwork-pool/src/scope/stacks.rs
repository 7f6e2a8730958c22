//! Where all but the first few of a scope's bare closures wait: outside the pool's backlog, behind [offers](crate::entry::offer).
//!
//! What a closure adds goes on a stack of its worker's, which takes the newest first. So a tree is
//! walked depth first, under a lock that is rarely contended. All else goes to the scope's inbox,
//! which is taken in order. Whoever takes an offer with nothing to go on with gets the oldest closure
//! of the offered stack, which is the root of the most work.
//!
//! Invariant: a stack that is not empty has an offer, and at least as many closures as offers. So an
//! offer always finds a closure, and the scope, which waits for every offer, waits for every closure.
//! Pusher: under the stack's lock, add the closure, and count an offer if there is none. Then submit that.
//! Taker:  under that lock, take a closure, and count offers for what is left. Then submit those.
//! Checked by `scope_outlives_its_closures` and `closure_behind_a_blocked_one_finds_a_worker`.

use std::cell::Cell;
use std::collections::VecDeque;
use std::mem::ManuallyDrop;
use std::panic::Location;
use std::ptr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use shiftwork_sync::{Mutex, Tick, spin};
use shiftwork_task::internal::{
    self, Closure, Describe, Dispatch, Ending, Finished, Owner, Report, either, with_token,
};
use shiftwork_task::{CancelToken, DropReason, Job, Rejected, TaskError, TaskInfo};

use super::shared::{Shared, drop_reason};
use crate::entry::offer::{self, Offered, Turn};
use crate::entry::{Runnable, Stamp, Work};

/// After this long, a worker goes back to the backlog.
const LONGEST_TURN: Duration = Duration::from_millis(1);

/// Deeper than any balanced tree. What would be deeper still goes to the inbox, or a closure that
/// adds itself again and again would keep those beneath it waiting for ever.
const DEEPEST_GENERATION: u8 = 64;

/// The inbox has an offer for each worker, up to this many, so that it keeps its share of a busy pool.
const MOST_OFFERS: usize = 64;

/// Closures that take no longer than this are taken from the inbox several at a time.
const TINY: Duration = Duration::from_micros(2);
const LARGEST_STEP: usize = 64;

/// How long a worker that has caught up with those lets the pusher get ahead. Else the two would
/// fight over the inbox for each closure, and every gap would cost a new offer.
const PAUSE: Duration = Duration::from_micros(3);

/// It has room for a path and three references.
pub(super) type PartClosure = Closure<6>;

struct Part {
    closure: PartClosure,
    location: &'static Location<'static>,
    submitted_at: Tick,
    /// How many closures lie between it and one from the inbox.
    generation: u8,
}

#[derive(Default)]
struct Stack {
    pile: Mutex<Pile>,
    /// Where the pool counts its closures, so that workers seldom share a counter.
    stripe: usize,
}

#[derive(Default)]
struct Pile {
    parts: VecDeque<Part>,
    offers: usize,
}

pub(super) struct Stacks {
    scope: Arc<Shared>,
    /// The closures' own: that of the scope, or the pool's `shutdown_now`.
    token: CancelToken,
    inbox: Arc<Stack>,
    /// The stacks that no worker is on, those with closures to spare at the back.
    resting: Mutex<VecDeque<Arc<Stack>>>,
}

/// The turn that a thread is in.
struct Running {
    /// The address of the scope's [`Stacks`].
    stacks: usize,
    stack: Arc<Stack>,
}

shiftwork_sync::thread_local! {
    /// It is empty outside a turn, and so needs no destructor.
    static RUNNING: Cell<ManuallyDrop<Option<Running>>> = Cell::new(ManuallyDrop::new(None));
}
shiftwork_sync::thread_local! {
    /// That of the closure which is running in that turn.
    static GENERATION: Cell<u8> = Cell::new(0);
}

#[inline]
fn replace_running(running: Option<Running>) -> Option<Running> {
    ManuallyDrop::into_inner(RUNNING.with(|slot| slot.replace(ManuallyDrop::new(running))))
}

impl Stack {
    fn numbered() -> Arc<Self> {
        use shiftwork_sync::tally::{AtomicU32, Relaxed};
        static MADE: AtomicU32 = AtomicU32::new(0);
        Arc::new(Self { stripe: MADE.fetch_add(1, Relaxed) as usize, ..Self::default() })
    }

    /// Adds `part`, and says whether the caller must submit an offer.
    #[inline]
    fn push(&self, part: Part) -> bool {
        let mut pile = self.pile.lock();
        pile.parts.push_back(part);
        pile.count_first_offer()
    }

    /// The newest closure, unless an offer has a claim to it.
    #[inline]
    fn pop_spare(&self) -> Option<Part> {
        let mut pile = self.pile.lock();
        if pile.spare() > 0 { pile.parts.pop_back() } else { None }
    }
}

impl Pile {
    /// Counts an offer if there is none, and says whether it did.
    #[inline]
    fn count_first_offer(&mut self) -> bool {
        let lacks_offer = self.offers == 0;
        self.offers += usize::from(lacks_offer);
        lacks_offer
    }

    /// How many closures no offer has a claim to.
    #[inline]
    fn spare(&self) -> usize {
        self.parts.len() - self.offers
    }
}

impl Stacks {
    pub(super) fn new(scope: &Arc<Shared>) -> Arc<Self> {
        let token = either(&scope.token, &scope.engine.stop_token);
        let (inbox, resting) = Default::default();
        Arc::new(Self { scope: Arc::clone(scope), token, inbox, resting })
    }

    /// Has `closure` run or dropped before [`Shared::finish`] returns, if that returns after this.
    #[inline]
    #[track_caller]
    pub(super) fn push(self: &Arc<Self>, closure: PartClosure) -> Result<(), Rejected<()>> {
        let (location, config) = (Location::caller(), &self.scope.engine.config);
        let submitted_at = if config.times_tasks { config.clock.now() } else { Tick::NEVER };
        let (running, generation) = (replace_running(None), GENERATION.with(Cell::get));
        let (stack, generation) = match &running {
            Some(it) if it.stacks == self.address() && generation < DEEPEST_GENERATION => {
                (&it.stack, generation + 1)
            }
            _ => (&self.inbox, 0),
        };
        let part = Part { closure, location, submitted_at, generation };
        let unoffered = stack.push(part).then(|| Arc::clone(stack));
        replace_running(running);
        unoffered.map_or(Ok(()), |stack| self.offer(stack, location))
    }

    fn address(&self) -> usize {
        ptr::from_ref(self).addr()
    }

    /// Submits an offer that `stack` has counted. A refusal drops its closures, and fails the scope.
    #[inline(never)]
    fn offer(
        self: &Arc<Self>,
        stack: Arc<Stack>,
        location: &'static Location<'static>,
    ) -> Result<(), Rejected<()>> {
        let (scope, offer) = (&self.scope, Offer { stacks: Arc::clone(self), stack });
        // SAFETY: an offer borrows nothing, and its handle goes at once.
        #[allow(unsafe_code)]
        let (mut job, _) = unsafe { scope.enlist(offer, TaskInfo::at(location)) };
        if let Some(token) = scope.tie() {
            job.tie(token);
        }
        let stamp = Stamp { is_offer: true, ..scope.engine.stamp_at(location, None) };
        let submitted = scope.engine.submit_above_capacity(job, stamp);
        scope.call_for_help();
        submitted.map_err(|rejected| rejected.map(drop))
    }

    /// Settles an offer of `offered`: returns `instead`, or else the oldest closure of that stack.
    fn redeem(self: &Arc<Self>, offered: &Arc<Stack>, instead: Option<Part>) -> Part {
        let most_offers = if Arc::ptr_eq(offered, &self.inbox) {
            self.scope.engine.max_threads().min(MOST_OFFERS)
        } else {
            1
        };
        let mut pile = offered.pile.lock();
        let part = instead.or_else(|| pile.parts.pop_front()).expect("an offer has a closure");
        pile.offers -= 1;
        // Two for one, so that a burst reaches many workers in few steps.
        let offers = most_offers.saturating_sub(pile.offers).min(pile.spare()).min(2);
        pile.offers += offers;
        let location = pile.parts.front().map_or(part.location, |next| next.location);
        drop(pile);
        for _ in 0..offers {
            // The scope hears of a refusal from the offer's task.
            _ = self.offer(Arc::clone(offered), location);
        }
        part
    }

    /// Sees to `part` and then to others, until there is none to spare or the turn is over.
    fn work(self: &Arc<Self>, mut part: Part, own: &Arc<Stack>, turn: &Turn<'_>) -> Ending {
        // It is read for each closure, and making a tick of it would cost as much again.
        let (engine, began) = (&self.scope.engine, Instant::now());
        let (over_at, mut runs) = (began + LONGEST_TURN, 0);
        loop {
            if let Some(reason) = self.token.reason() {
                // The rest go with their offers.
                return self.discard(part, drop_reason(reason));
            }
            GENERATION.with(|it| it.set(part.generation));
            let is_from_inbox = part.generation == 0;
            let (work, stamp) = self.prepare(part);
            let ending = engine.observers.run(work, &stamp, turn.log, turn.now).ending;
            // A model must repeat exactly, so there a turn has no time limit.
            let now = (!cfg!(shiftwork_loom)).then(Instant::now);
            if now >= Some(over_at) || engine.is_outranked() {
                return ending;
            }
            runs += 1;
            let from_inbox = || {
                let is_tiny = is_from_inbox && now.is_some_and(|now| now - began < TINY * runs);
                if is_tiny && self.inbox.pile.lock().spare() < LARGEST_STEP {
                    spin::idle(PAUSE);
                }
                self.take_from_inbox(own, if is_tiny { LARGEST_STEP } else { 1 })
            };
            let Some(next) = own.pop_spare().or_else(from_inbox) else {
                return ending;
            };
            // From here on, the offer stands for the next closure.
            self.count(own, ending);
            part = next;
        }
    }

    /// Takes up to `most` spare closures: it returns the oldest, and stacks the others on `own`.
    fn take_from_inbox(self: &Arc<Self>, own: &Arc<Stack>, most: usize) -> Option<Part> {
        let mut inbox = self.inbox.pile.lock();
        let count = most.min(inbox.spare());
        let mut taken = inbox.parts.drain(..count);
        let oldest = taken.next()?;
        if count > 1 {
            let mut pile = own.pile.lock();
            pile.parts.extend(taken.rev());
            let lacks_offer = pile.count_first_offer();
            drop((pile, inbox));
            if lacks_offer {
                _ = self.offer(Arc::clone(own), oldest.location);
            }
        }
        Some(oldest)
    }

    #[inline]
    fn prepare(&self, part: Part) -> (InScope<'_>, Stamp) {
        let Part { closure, location, submitted_at, .. } = part;
        let stamp = Stamp { location: Some(location), submitted_at, ..Stamp::BLANK };
        (InScope { closure, scope: &self.scope }, stamp)
    }

    #[cold]
    fn discard(&self, part: Part, reason: DropReason) -> Ending {
        self.scope.unobserved(TaskError::Dropped(reason));
        let (work, stamp) = self.prepare(part);
        self.scope.engine.observers.discard(work, &stamp, reason).ending
    }

    /// Counts a closure that no offer stands for.
    #[inline]
    fn count(&self, stack: &Stack, ending: Ending) {
        self.scope.engine.count_part(stack.stripe, ending);
    }
}

struct Offer {
    stacks: Arc<Stacks>,
    stack: Arc<Stack>,
}

impl internal::Work for Offer {
    type Output = ();

    fn run(self) {
        offer::reveal(Arc::new(self));
    }

    /// Takes along all closures that no other offer has a claim to.
    fn discard(self, reason: DropReason) {
        let Self { stacks, stack } = self;
        let mut pile = stack.pile.lock();
        pile.offers -= 1;
        let spare = pile.spare();
        let mut parts = Vec::from_iter(pile.parts.drain(..spare)).into_iter();
        drop(pile);
        // The pool counts the first as the offer itself, and tells the hook of it.
        if let Some(first) = parts.next() {
            _ = stacks.prepare(first).0.discard(reason, &drop);
        }
        parts.for_each(|part| stacks.count(&stack, stacks.discard(part, reason)));
    }
}

impl Offered for Offer {
    fn take_turn(self: Arc<Self>, turn: &Turn<'_>) -> Ending {
        let stacks = &self.stacks;
        // Going on where an earlier turn stopped keeps the walk depth first, and so the stacks small.
        let own = stacks.resting.lock().pop_back().unwrap_or_else(Stack::numbered);
        let first = stacks.redeem(&self.stack, own.pop_spare());

        let running = Running { stacks: stacks.address(), stack: Arc::clone(&own) };
        let (outer, outer_generation) =
            (replace_running(Some(running)), GENERATION.with(Cell::get));
        let ending = with_token(&stacks.token, || stacks.work(first, &own, turn));
        replace_running(outer);
        GENERATION.with(|it| it.set(outer_generation));

        if own.pile.lock().spare() > 0 {
            stacks.resting.lock().push_back(own);
        } else {
            stacks.resting.lock().push_front(own);
        }
        ending
    }
}

/// A closure whose panics go to its scope.
struct InScope<'a> {
    closure: PartClosure,
    scope: &'a Shared,
}

impl Runnable for InScope<'_> {
    #[inline]
    fn job(&self) -> Option<&Job> {
        None
    }

    fn job_mut(&mut self) -> Option<&mut Job> {
        None
    }

    fn into_work(self) -> Work {
        unreachable!("a closure that borrows never enters the backlog")
    }

    #[inline]
    fn run(self, _: Report<'_>) -> Finished {
        Finished::bare(self.closure.run(&|panic| self.scope.unobserved(TaskError::Panicked(panic))))
    }

    fn discard(self, reason: DropReason, _: Report<'_>) -> Finished {
        let report = |panic| self.scope.unobserved(TaskError::Panicked(panic));
        Finished::bare(self.closure.discard(reason, &report))
    }
}
