//! Takes steps on a real pool, and compares what happens with a prediction.

use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use shiftwork::rejection::{Block, FullPool, Verdict};
use shiftwork::{
    DropReason, Job, ManualClock, PoolHandle, PoolStats, RejectionPolicy, TaskError, ThreadPool,
};
use shiftwork_tests::{Policy, eventually, with_queue};

use super::board::{Board, DROPPED, Probe, WORKER_NAME};
use super::{Fate, Phase, Reply, Settings, State, Step, Task};

/// How long the pool's threads may take to reach a predicted state.
pub(crate) const PATIENCE: Duration = Duration::from_secs(10);

const TICK: Duration = Duration::from_secs(1);

pub(crate) struct Rig {
    /// Only `Drop` takes it.
    owner: Option<ThreadPool>,
    pool: PoolHandle,
    clock: ManualClock,
    board: Board,
    /// If a submit can block, it is made on another thread, and its reply comes this way.
    replies: Option<(Sender<Reply>, Receiver<Reply>)>,
    patience: Duration,
}

/// [`Block::forever`], which first tells the rig that the submitter is about to wait.
struct AnnouncedBlock(Sender<Reply>);

impl RejectionPolicy for AnnouncedBlock {
    fn reject(&self, job: Job, pool: &FullPool<'_>) -> Verdict {
        _ = self.0.send(Reply::Pending);
        Block::forever().reject(job, pool)
    }
}

impl Rig {
    pub(crate) fn new(settings: Settings, patience: Duration) -> Result<Self> {
        let clock = ManualClock::new();
        let mut builder = ThreadPool::builder()
            .name(WORKER_NAME)
            .clock(&clock)
            .core_threads(settings.core)
            .max_threads(settings.max)
            .keep_alive(settings.keep_alive * TICK)
            .core_timeout(settings.core_timeout)
            .growth(settings.growth)
            .priorities(settings.priorities);
        if let Some(ticks) = settings.start_within {
            builder = builder.start_within(ticks * TICK);
        }
        builder = with_queue(builder, settings.capacity, settings.custom_queue);
        let replies = (settings.policy == Policy::BlockForever).then(mpsc::channel);
        builder = match &replies {
            Some((sender, _)) => builder.rejection(AnnouncedBlock(sender.clone())),
            None => settings.policy.apply(builder),
        };
        let owner = builder.build()?;
        let (pool, board) = (owner.handle(), Board::default());
        Ok(Self { owner: Some(owner), pool, clock, board, replies, patience })
    }

    /// Takes `step`, which must give `reply` and leave the pool at rest in `state`.
    pub(crate) fn check(&self, step: Step, reply: &Reply, state: &State) -> Result<()> {
        let actual = self.take(step)?;
        ensure!(actual == *reply, "expected {reply:?}, but the pool replied {actual:?}");
        eventually(self.patience, || self.compare(state))?;
        // This waits for workers that are still starting or spinning.
        self.clock.advance(Duration::ZERO);
        self.compare(state).context("the pool only passed through the expected state")
    }

    fn take(&self, step: Step) -> Result<Reply> {
        let pool = &self.pool;
        match step {
            Step::Submit(task) => return self.submit(task),
            Step::Finish { id, panics } => {
                let gate = self.board.tasks()[id].gate.take();
                gate.context("the task has already finished")?.send(panics)?;
            }
            Step::Advance(ticks) => self.clock.advance(ticks * TICK),
            Step::Prestart => return Ok(Reply::Started(pool.prestart()?)),
            Step::Resize { core, max } => {
                return Ok(pool.resize(core, max).map_or(Reply::Invalid, |()| Reply::Ok));
            }
            Step::CoreTimeout(enabled) => pool.set_core_timeout(enabled),
            Step::Cancel(id) => return self.cancel(id),
            Step::TryJoin(id) => return self.try_join(id),
            Step::Shutdown => pool.shutdown(),
            Step::ShutdownNow => {
                let identify = |job| self.board.identify(job, Fate::Returned);
                return Ok(Reply::Returned(
                    pool.shutdown_now().into_iter().map(identify).collect(),
                ));
            }
        }
        Ok(Reply::Ok)
    }

    fn submit(&self, task: Task) -> Result<Reply> {
        let (pool, board, probe) = (self.pool.clone(), self.board.clone(), self.board.new_probe());
        let id = probe.id;
        let call = move |answer: &dyn Fn(Reply)| {
            answer(submit(&pool, &board, task, probe));
            board.tasks()[id].submit_has_returned = true;
        };
        let Some((sender, replies)) = &self.replies else {
            let (sender, replies) = mpsc::channel();
            call(&|reply| _ = sender.send(reply));
            return Ok(replies.recv()?);
        };
        // The late reply to an earlier submit that had to wait.
        _ = replies.try_recv();
        let sender = sender.clone();
        thread::spawn(move || call(&|reply| _ = sender.send(reply)));
        Ok(replies.recv()?)
    }

    fn cancel(&self, id: usize) -> Result<Reply> {
        let handle = self.board.tasks()[id].handle.take().context("there is no handle")?;
        let prevented = handle.cancel();
        let task = &mut self.board.tasks()[id];
        task.handle = Some(handle);
        ensure!(!prevented || task.fate == DROPPED, "cancel did not drop the closure at once");
        Ok(Reply::Cancelled(prevented))
    }

    fn try_join(&self, id: usize) -> Result<Reply> {
        let handle = self.board.tasks()[id].handle.take().context("there is no handle")?;
        // A handle resolves a moment after its task is counted.
        let has_ended = !matches!(self.board.fates()[id], Fate::Queued | Fate::Running);
        Ok(match if has_ended { Ok(handle.join()) } else { handle.try_join() } {
            Ok(Ok(value)) => {
                ensure!(value == id, "the handle gave the value of task {value}");
                Reply::Joined(Fate::Completed)
            }
            Ok(Err(TaskError::Dropped(reason))) => Reply::Joined(Fate::Dropped(reason)),
            Ok(Err(_)) => Reply::Joined(Fate::Panicked),
            Err(handle) => {
                self.board.tasks()[id].handle = Some(handle);
                Reply::Pending
            }
        })
    }

    fn compare(&self, expected: &State) -> Result<()> {
        let stats = self.pool.stats();
        let phase = match (self.pool.is_shutdown(), self.pool.is_terminated()) {
            (_, true) => Phase::Terminated,
            (true, false) => Phase::ShutDown,
            (false, false) => Phase::Running,
        };
        let actual = State { threads: stats.threads, phase, fates: self.board.fates() };
        let hide_reason = |&fate| if let Fate::Dropped(_) = fate { DROPPED } else { fate };
        let visible =
            State { fates: expected.fates.iter().map(hide_reason).collect(), ..*expected };
        ensure!(actual == visible, "\nexpected {visible:?}\n   found {actual:?}\n{stats:?}");
        let counted = count(expected, stats);
        ensure!(stats == counted, "\nexpected {counted:?}\n   found {stats:?}");
        Ok(())
    }
}

fn submit(pool: &PoolHandle, board: &Board, task: Task, probe: Probe) -> Reply {
    let id = probe.id;
    let with_options = || {
        let mut builder = pool.task();
        if let Some(priority) = task.priority {
            builder = builder.priority(priority);
        }
        if let Some(ticks) = task.start_within {
            builder = builder.start_within(ticks * TICK);
        }
        builder
    };
    let is_plain = task.priority.is_none() && task.start_within.is_none();
    let submitted = match (task.has_handle, is_plain) {
        (false, true) => pool.execute(|| _ = probe.run()).map(|()| None),
        (false, false) => with_options().execute(|| _ = probe.run()).map(|()| None),
        (true, true) => pool.submit(|| probe.run()).map(Some),
        (true, false) => with_options().submit(|| probe.run()).map(Some),
    };
    match submitted {
        Ok(handle) => {
            board.tasks()[id].handle = handle;
            Reply::Ok
        }
        Err(rejected) => {
            let reason = rejected.reason();
            board.identify(rejected.into_inner(), Fate::Refused);
            Reply::Refused(reason)
        }
    }
}

/// `stats`, with every count that follows from `state` replaced.
fn count(state: &State, mut stats: PoolStats) -> PoolStats {
    let tasks = |fate| state.fates.iter().filter(|&&each| each == fate).count();
    let total = |fate| tasks(fate) as u64;
    stats.active = tasks(Fate::Running);
    stats.idle = state.threads.saturating_sub(stats.active);
    stats.queued = tasks(Fate::Queued);
    stats.submitted = state.fates.len() as u64 - total(Fate::Blocked);
    stats.completed = total(Fate::Completed) + total(Fate::RanOnCaller);
    stats.panicked = total(Fate::Panicked);
    stats.rejected = total(Fate::Refused);
    stats.returned = total(Fate::Returned);
    stats.cancelled = total(Fate::Dropped(DropReason::Cancelled));
    stats.discarded = total(Fate::Dropped(DropReason::Discarded));
    stats.evicted = total(Fate::Dropped(DropReason::Evicted));
    stats.expired = total(Fate::Dropped(DropReason::Expired));
    (stats.shed, stats.failed_starts) = (0, 0);
    stats.threads_started = stats.threads_retired + state.threads as u64;
    stats
}

/// It does not wait, so that a broken pool cannot hide the error behind a hang.
impl Drop for Rig {
    fn drop(&mut self) {
        if let Some(owner) = self.owner.take() {
            owner.detach();
        }
        self.board.tasks().iter_mut().for_each(|task| task.gate = None);
    }
}
