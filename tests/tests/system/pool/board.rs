//! Where the tasks say that they are, whatever the pool's counts claim.

use std::cell::Cell;
use std::panic;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;

use shiftwork::{DropReason, Job, TaskHandle};

use super::Fate;

pub(super) const WORKER_NAME: &str = "worker";

/// A closure cannot tell why it is dropped. The counts and the handles do.
pub(super) const DROPPED: Fate = Fate::Dropped(DropReason::Discarded);

thread_local! {
    static LAST_RUN_HERE: Cell<Option<usize>> = const { Cell::new(None) };
}

#[derive(Clone, Default)]
pub(super) struct Board(Arc<Mutex<Vec<Entry>>>);

pub(super) struct Entry {
    pub(super) fate: Fate,
    pub(super) submit_has_returned: bool,
    pub(super) handle: Option<TaskHandle<usize>>,
    /// Takes whether the task is to panic. Dropping it lets the task return.
    pub(super) gate: Option<Sender<bool>>,
}

impl Board {
    pub(super) fn tasks(&self) -> MutexGuard<'_, Vec<Entry>> {
        self.0.lock().unwrap()
    }

    pub(super) fn new_probe(&self) -> Probe {
        let (opener, gate) = mpsc::channel();
        let mut tasks = self.tasks();
        tasks.push(Entry {
            fate: Fate::Queued,
            submit_has_returned: false,
            handle: None,
            gate: Some(opener),
        });
        Probe { id: tasks.len() - 1, board: self.clone(), gate }
    }

    /// Runs a job that the pool gave back, to learn which task it is.
    pub(super) fn identify(&self, job: Job, fate: Fate) -> usize {
        LAST_RUN_HERE.set(None);
        job.run();
        let id = LAST_RUN_HERE.get().expect("a job that is given back can be run");
        self.tasks()[id].fate = fate;
        id
    }

    pub(super) fn fates(&self) -> Vec<Fate> {
        let fate = |task: &Entry| if task.submit_has_returned { task.fate } else { Fate::Blocked };
        self.tasks().iter().map(fate).collect()
    }
}

/// The body of one task.
pub(super) struct Probe {
    pub(super) id: usize,
    board: Board,
    gate: Receiver<bool>,
}

impl Probe {
    pub(super) fn run(self) -> usize {
        if !thread::current().name().is_some_and(|name| name.starts_with(WORKER_NAME)) {
            self.mark(Fate::RanOnCaller);
            LAST_RUN_HERE.set(Some(self.id));
            return self.id;
        }
        self.mark(Fate::Running);
        if self.gate.recv() == Ok(true) {
            self.mark(Fate::Panicked);
            // Unlike `panic!`, this prints nothing.
            panic::resume_unwind(Box::new(self.id));
        }
        self.mark(Fate::Completed);
        self.id
    }

    fn mark(&self, fate: Fate) {
        self.board.tasks()[self.id].fate = fate;
    }
}

impl Drop for Probe {
    fn drop(&mut self) {
        let fate = &mut self.board.tasks()[self.id].fate;
        if *fate == Fate::Queued {
            *fate = DROPPED;
        }
    }
}
