//! What a node does when it runs, and the books that the nodes keep.

use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll, Waker};
use std::thread::{self, ThreadId};

use shiftwork::{
    CancelSource, CancelToken, DropReason, Rejected, Scope, TaskBuilder, TaskError, TaskHandle,
    TaskSet,
};

use super::case::{Form, Node};
use super::gate::Gate;
use crate::combinations::probe::WORKER_NAME;
use crate::combinations::settings::{Options, Target};

pub(super) type Run = Pin<Box<dyn Future<Output = Result<usize, TaskError>> + Send>>;

/// What one node saw, and what was said about it.
#[derive(Clone, Debug, Default)]
pub(super) struct Record {
    pub(super) runs: usize,
    pub(super) is_on_worker: bool,
    /// The thread, if it started after the cancel had returned.
    pub(super) started_after_cancel: Option<ThreadId>,
    /// These three are from just before it handed out its children.
    pub(super) cancel_had_returned: bool,
    pub(super) token_was_set: bool,
    pub(super) form: Option<Form>,
    /// The error of its scope or map.
    pub(super) failure: Option<DropReason>,
    pub(super) has_finished: bool,
    pub(super) finished_after_cancel: bool,
    /// Why it did not run, if its submitter was told.
    pub(super) loss: Option<DropReason>,
    /// Its handle was cancelled, or its future dropped.
    pub(super) was_aimed_at: bool,
}

pub(super) struct World {
    pub(super) nodes: Vec<Node>,
    pub(super) target: Target,
    pub(super) gate: Gate,
    pub(super) group: CancelSource,
    pub(super) cancel_has_returned: AtomicBool,
    pub(super) handles: Mutex<Vec<(usize, TaskHandle<usize>)>>,
    pub(super) futures: Mutex<Vec<(usize, Run)>>,
    pub(super) records: Mutex<Vec<Record>>,
    /// What was wrong at the moment when it was said.
    pub(super) lies: Mutex<Vec<String>>,
}

/// What a node runs inside.
#[derive(Clone, Copy)]
enum Place<'scope, 'env> {
    Root,
    Task,
    Scope(&'scope Scope<'scope, 'env>),
}

impl World {
    pub(super) fn records(&self) -> MutexGuard<'_, Vec<Record>> {
        self.records.lock().unwrap()
    }

    pub(super) fn lie(&self, text: String) {
        self.lies.lock().unwrap().push(text);
    }

    pub(super) fn root(self: &Arc<Self>, id: usize) -> impl Fn() + Send + use<> {
        let world = Arc::clone(self);
        move || _ = world.visit(id, Place::Root)
    }

    fn body(self: &Arc<Self>) -> impl Fn(usize) -> usize + Send + Sync + use<> {
        let world = Arc::clone(self);
        move |id| world.visit(id, Place::Task)
    }

    fn visit<'scope>(self: &'scope Arc<Self>, id: usize, place: Place<'scope, '_>) -> usize {
        let is_after_cancel = || self.cancel_has_returned.load(SeqCst);
        let thread = thread::current();
        let is_on_worker = thread.name().is_some_and(|name| name.starts_with(WORKER_NAME));
        let started_after_cancel = is_after_cancel().then(|| thread.id());
        let runs = self.records()[id].runs + 1;
        let record = Record { runs, is_on_worker, started_after_cancel, ..Record::default() };
        self.note(id, |old| *old = Record { was_aimed_at: old.was_aimed_at, ..record });
        if self.nodes[id].marks_failed {
            shiftwork::mark_failed();
        }
        self.gate.pass();

        let form = match (self.nodes[id].form, place) {
            (Form::SameScope, Place::Root | Place::Task) => Form::Scope,
            (form, _) => form,
        };
        // A task that runs on its submitter may hold a lane that the only worker waits for.
        let may_wait = is_on_worker || matches!(place, Place::Root);
        let form = if may_wait { form } else { Form::Execute };
        let (cancel_had_returned, token) = (is_after_cancel(), CancelToken::current());
        let token_was_set = token.is_cancelled();
        self.note(id, |it| {
            (it.cancel_had_returned, it.token_was_set) = (cancel_had_returned, token_was_set);
            it.form = Some(form);
        });
        match (form, place) {
            (Form::SameScope, Place::Scope(scope)) => self.add_parts(id, scope),
            _ if form.has_parts() && self.nodes[id].shields => {
                self.check_claim(id, CancelToken::shield(|| self.run_parts(id, form)));
            }
            _ if form.has_parts() => self.check_claim(id, self.run_parts(id, form)),
            _ => self.submit_children(id, form, &token),
        }
        let finished_after_cancel = is_after_cancel();
        self.note(id, |it| {
            (it.has_finished, it.finished_after_cancel) = (true, finished_after_cancel)
        });
        id
    }

    fn note(&self, id: usize, change: impl FnOnce(&mut Record)) {
        change(&mut self.records()[id]);
    }

    fn task(&self, id: usize) -> TaskBuilder<'_> {
        let Node { lane, priority, aborts, .. } = self.nodes[id];
        self.target
            .task(Options { lane, priority, aborts, ..Options::default() }, &self.group.token())
    }

    fn submit_children(self: &Arc<Self>, id: usize, form: Form, own_token: &CancelToken) {
        let mut handles = Vec::new();
        for &child in &self.nodes[id].children {
            let (task, body) = (self.task(child), self.body());
            let task = match form {
                Form::TieToGroup => task.token(&self.group.token()),
                Form::TieToOwnToken => task.token(own_token),
                _ => task,
            };
            match form {
                Form::Join | Form::JoinSet | Form::KeepHandles => {
                    let handle = self.accepted(child, task.submit(move || body(child)));
                    handles.extend(handle.map(|handle| (child, handle)));
                }
                Form::KeepFutures => {
                    let mut run: Run = Box::pin(task.run(move || body(child)));
                    if !self.has_resolved(child, &mut run) {
                        self.futures.lock().unwrap().push((child, run));
                    }
                }
                _ => _ = self.accepted(child, task.execute(move || _ = body(child))),
            }
        }
        match form {
            Form::KeepHandles => self.handles.lock().unwrap().extend(handles),
            Form::JoinSet => {
                let mut set = TaskSet::from_iter(handles.into_iter().map(|(_, handle)| handle));
                while let Some(result) = set.join_next() {
                    _ = result.map(|child| self.check_result(child, Ok(child)));
                }
            }
            _ => handles.into_iter().for_each(|(child, it)| self.check_result(child, it.join())),
        }
    }

    fn run_parts(self: &Arc<Self>, id: usize, form: Form) -> Result<(), TaskError> {
        let (pool, parts) = (&self.target.pool, self.nodes[id].children.clone());
        let part = |id| self.visit(id, Place::Task);
        let try_part = |id| Ok(part(id));
        match form {
            Form::Scope => pool.scope(|scope| self.add_parts(id, scope)),
            Form::ScopeHandles => pool.scope(|scope| {
                // Some handles are joined and the rest dropped, as are all refusals.
                let handles = parts.iter().map(|&id| scope.submit(move || part(id)).ok());
                let joined = Vec::from_iter(handles).into_iter().flatten().step_by(2);
                self.take_results(joined.map(|handle| handle.join()))
            })?,
            Form::ScopeMap => pool.scope(|scope| self.take_results(scope.map(parts, part)))?,
            Form::TryScope | Form::TiedTryScope => pool.try_scope(|scope| {
                for id in parts {
                    let run = move || try_part(id).map(drop);
                    match form {
                        Form::TryScope => scope.execute(run),
                        _ => scope.task().token(&self.group.token()).execute(run),
                    }
                }
                Ok(())
            })?,
            Form::TryScopeHandles => pool.try_scope(|scope| {
                let handles = parts.iter().map(|&id| scope.submit(move || try_part(id)));
                let joined = Vec::from_iter(handles).into_iter().step_by(2);
                self.take_results(joined.map(|handle| handle.join()))
            })?,
            Form::TryScopeMap => {
                pool.try_scope(|scope| self.take_results(scope.map(parts, try_part)))?
            }
            Form::Map => self.take_results(pool.map(parts, self.body())),
            Form::UnorderedMap => self.take_results(pool.map(parts, self.body()).unordered()),
            Form::BatchedMap => self.take_results(pool.map(parts, self.body()).batched()),
            _ => unreachable!("{form:?} makes no scope or map"),
        }
    }

    fn add_parts<'scope>(self: &'scope Arc<Self>, id: usize, scope: &'scope Scope<'scope, '_>) {
        for &part in &self.nodes[id].children {
            // A part that adds parts has nowhere to put a refusal, so the scope must tell of it.
            _ = scope.execute(move || _ = self.visit(part, Place::Scope(scope)));
        }
    }

    /// Takes every result, since dropping a map would cancel the rest, and gives the first error.
    fn take_results(
        &self,
        results: impl Iterator<Item = Result<usize, TaskError>>,
    ) -> Result<(), TaskError> {
        let checked = results.map(|result| result.map(|id| self.check_result(id, Ok(id))));
        Vec::from_iter(checked).into_iter().collect()
    }

    fn accepted<T>(&self, id: usize, answer: Result<T, Rejected>) -> Option<T> {
        let note =
            |it: &Rejected| self.records()[id].loss = Some(DropReason::Rejected(it.reason()));
        answer.inspect_err(note).ok()
    }

    pub(super) fn has_resolved(&self, id: usize, run: &mut Run) -> bool {
        let poll = run.as_mut().poll(&mut Context::from_waker(Waker::noop()));
        let Poll::Ready(result) = poll else { return false };
        self.check_result(id, result);
        true
    }

    pub(super) fn check_result(&self, id: usize, result: Result<usize, TaskError>) {
        let record = &mut self.records()[id];
        match result.as_ref().map_err(TaskError::drop_reason) {
            Ok(&value) if value == id && record.has_finished => {}
            Err(Some(reason)) if record.runs == 0 => record.loss = Some(reason),
            _ => self.lie(format!("node {id} gave {result:?}, and is {record:?}")),
        }
    }

    fn check_claim(&self, id: usize, claim: Result<(), TaskError>) {
        let records = &mut self.records();
        match claim.as_ref().map_err(TaskError::drop_reason) {
            Ok(()) => {
                if let Some(part) = self.unfinished_part(id, records) {
                    self.lie(format!("node {id} was told `Ok`, and its part {part} is not done"));
                }
            }
            Err(None) => self.lie(format!("node {id} was told {claim:?}")),
            Err(reason) => records[id].failure = reason,
        }
    }

    fn unfinished_part(&self, id: usize, records: &[Record]) -> Option<usize> {
        self.nodes[id].children.iter().find_map(|&part| match records[part] {
            Record { has_finished: false, .. } => Some(part),
            Record { form: Some(Form::SameScope), .. } => self.unfinished_part(part, records),
            _ => None,
        })
    }
}
