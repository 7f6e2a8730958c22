//! A user's queue decides the order and what fits, and can lose nothing.

use std::sync::{Arc, Mutex};

use shiftwork_backlog::*;

use crate::rig::*;

/// It is never taken.
const TOO_LARGE: usize = 1 << 20;
/// From here on a job fits only an empty stack.
const LARGE: usize = 1 << 10;

/// Last in, first out. It evicts its oldest job.
#[derive(Clone)]
struct Stack {
    jobs: Arc<Mutex<Vec<Arc<Name>>>>,
    capacity: usize,
}

impl Stack {
    fn len(&self) -> usize {
        self.jobs.lock().unwrap().len()
    }
}

impl ForeignQueue<Numbers> for Stack {
    fn capacity(&self) -> Option<usize> {
        Some(self.capacity)
    }

    fn push(&mut self, job: &Arc<Name>) -> Result<(), Refusal<()>> {
        match job.number {
            _ if self.len() >= self.capacity => return Err(Refusal::Full),
            TOO_LARGE => return Err(Refusal::ForGood(())),
            LARGE.. if self.len() > 0 => return Err(Refusal::Full),
            _ => self.jobs.lock().unwrap().push(Arc::clone(job)),
        }
        Ok(())
    }

    fn push_evicting(&mut self, job: &Arc<Name>) -> Result<Vec<Arc<Name>>, Refusal<()>> {
        let oldest = self.jobs.lock().unwrap().remove(0);
        self.push(job).map(|()| vec![oldest])
    }

    fn pop(&mut self) -> Option<Arc<Name>> {
        self.jobs.lock().unwrap().pop()
    }

    fn remove_if(&mut self, picks: &mut dyn FnMut(&Arc<Name>) -> bool) -> Vec<Arc<Name>> {
        self.jobs.lock().unwrap().extract_if(.., |job| picks(job)).collect()
    }
}

/// A stack of `capacity` that holds the jobs below `jobs`.
fn stacked(capacity: usize, jobs: usize) -> (Rig, Stack, Vec<Arc<Name>>) {
    let stack = Stack { jobs: Arc::default(), capacity };
    let queue = Some(Box::new(stack.clone()) as _);
    let mut rig = Rig::busy(Settings { queue, has_priorities: true, ..settings(NONE) });
    let names = Vec::from_iter((0..jobs).map(|number| offer(&mut rig, number).unwrap()));
    (rig, stack, names)
}

fn offer(rig: &mut Rig, number: usize) -> Option<Arc<Name>> {
    let name = job(number);
    rig.change(|it| it.offer(Entry::new(Arc::clone(&name), Terms::default()))).ok().map(|()| name)
}

fn force(rig: &mut Rig, number: usize) -> Arc<Name> {
    let name = job(number);
    rig.change(|it| it.push(Entry::new(Arc::clone(&name), Terms::default())));
    name
}

#[test]
fn it_decides_the_order_and_a_cancel_frees_its_place() {
    let (mut rig, _, names) = stacked(3, 3);
    assert!(offer(&mut rig, 3).is_none());
    rig.cancel(&names[1]).unwrap();
    assert!(offer(&mut rig, 4).is_some());
    rig.add(5, Terms::default());
    rig.cancel(&names[0]).unwrap();
    assert_eq!(rig.admitted, [5]);
    assert_eq!(rig.order(), [5, 4, 2]);
}

#[test]
fn a_waiter_that_fits_passes_those_that_do_not_and_one_that_never_will_is_refused() {
    let (mut rig, _, names) = stacked(2, 2);
    for (number, priority) in [(LARGE, 2), (TOO_LARGE, 1), (LARGE + 1, 1), (7, 0), (8, 0)] {
        rig.add(number, Terms::plain(priority));
    }
    rig.cancel(&names[0]).unwrap();
    assert_eq!((&rig.admitted[..], &rig.refused[..]), (&[7][..], &[TOO_LARGE][..]));
    assert_eq!(rig.order(), [7, 8, 1, LARGE, LARGE + 1]);
}

#[test]
fn entries_above_its_capacity_go_in_as_soon_as_they_fit() {
    let (mut rig, _, _) = stacked(2, 2);
    let forced = [2, 3, 4, TOO_LARGE].map(|number| force(&mut rig, number));
    rig.cancel(&forced[1]).unwrap();
    assert_eq!(rig.order(), [1, 2, 4, 0, TOO_LARGE]);
}

#[test]
fn it_chooses_what_is_evicted() {
    let (mut rig, _, _) = stacked(2, 2);
    let evicted = rig.change(|it| it.push_evicting(Entry::new(job(2), Terms::default())));
    assert!(evicted.ok().unwrap().iter().map(|it| number_of(&it.work)).eq([0]));
    assert_eq!(rig.order(), [2, 1]);
}

#[test]
fn what_it_has_lost_is_still_given_back() {
    let (mut rig, mut stack, _) = stacked(3, 3);
    let forced = [3, 4].map(|number| force(&mut rig, number));
    rig.cancel(&forced[0]).unwrap();
    stack.pop();
    let mut removed = |all| {
        let entries = rig.change(|it| it.remove_queued(all));
        Vec::from_iter(entries.iter().map(|it| number_of(&it.work)))
    };
    assert_eq!([removed(false), removed(true)], [vec![0, 1, 4], vec![2]]);
}

#[test]
fn cancelled_jobs_are_swept_out_in_bulk_and_all_go_with_the_last_entry() {
    for (queued, most) in [(1, 33), (50, 100)] {
        let (mut rig, stack, names) = stacked(NONE, queued);
        let lengths = Vec::from_iter((0..200).map(|_| {
            let name = offer(&mut rig, 99).unwrap();
            rig.cancel(&name).unwrap();
            stack.len()
        }));
        assert_eq!(lengths[100..].iter().max(), Some(&most));
        names.iter().for_each(|name| _ = rig.cancel(name));
        assert_eq!(stack.len(), 0);
    }
}

#[test]
fn no_job_gets_past_it_to_an_idle_worker_through_the_inbox() {
    let (mut rig, ..) = stacked(1, 0);
    rig.change(|backlog| backlog.free = 1);
    assert!(rig.inbox.sure_room(&Terms::default()).is_none());
}
