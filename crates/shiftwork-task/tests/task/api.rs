//! Errors, executors, and what the types implement.

use std::cell::Cell;
use std::error::Error;
use std::fmt::Debug;
use std::io;
use std::panic::{self, RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

use shiftwork_task::*;

use crate::support::*;

#[test]
fn types_can_be_shared_and_survive_a_panic() {
    fn shared<T: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe + Debug>() {}
    fn error<T: Error + Send + Sync + UnwindSafe + RefUnwindSafe + 'static>() {}
    fn sendable<T: Send + Debug>() {}

    shared::<(Job, TaskHandle<Cell<u8>>, CancelToken, TaskInfo, Percentiles)>();
    shared::<(Outcome, DropReason, RejectReason)>();
    sendable::<NewThread>();
    error::<TaskError>();
    error::<Panic>();
    error::<Cancelled>();
    error::<ConfigError>();
    error::<Rejected>();
    error::<Rejected<Cell<u8>>>();
}

#[test]
fn a_panic_shows_its_text_and_keeps_its_payload() {
    let literal = caught(|| fail("no disk"));
    assert_eq!(literal.to_string(), "a task panicked: no disk");
    assert_eq!(caught(|| fail(format!("disk {}", 2))).message(), Some("disk 2"));
    assert_eq!(caught(|| literal.resume()).message(), Some("no disk"));

    let number = caught(|| fail(7_u8));
    assert_eq!((number.message(), number.task_name()), (None, None));
    assert_eq!(number.to_string(), "a task panicked");
    assert_eq!(number.into_payload().downcast_ref(), Some(&7_u8));
}

#[test]
fn dropping_a_panic_drops_its_payload_and_never_panics() {
    let drops = Count::new();
    let (once, endless) = ((Bomb::<false>, drops.guard()), (Bomb::<true>, drops.guard()));
    for panic in [caught(|| fail(once)), caught(|| fail(endless))] {
        assert!(panic::catch_unwind(|| drop(panic)).is_ok());
    }
    assert_eq!(drops.get(), 2);
}

#[test]
fn every_reason_has_a_message_of_its_own() {
    use {DropReason::*, RejectReason as Reject};

    let refusals = [
        (Reject::Full, "is full"),
        (Reject::TimedOut, "timed out"),
        (Reject::TooLarge, "too large"),
        (Reject::ShutDown, "is shut down"),
        (Reject::NoThread, "no thread"),
        (Reject::NoPriorities, "priority"),
        (Reject::ZeroPeriod, "period"),
    ];
    let drops = [
        (Cancelled, "cancelled"),
        (Discarded, "discarded"),
        (Evicted, "evicted"),
        (Expired, "expired"),
        (Shed, "shed"),
        (ShutDown, "was shut down"),
    ];
    let all =
        Vec::from_iter(refusals.map(|(it, word)| (Rejected(it), word)).into_iter().chain(drops));
    for &(reason, word) in &all {
        let error = TaskError::Dropped(reason);
        assert_eq!((error.drop_reason(), error.is_panic()), (Some(reason), false));
        assert_eq!(error.is_cancelled(), reason == Cancelled);
        let message = error.to_string();
        assert!(
            all.iter().map(|it| it.1).filter(|it| message.contains(it)).eq([word]),
            "{message}"
        );
    }
}

#[test]
fn a_refusal_keeps_its_cause_around_any_value() {
    let rejected = Rejected::no_thread(2, io::Error::other("no luck")).map(|n| n * 3);
    assert_eq!(rejected.to_string(), "task rejected: no thread could be started: no luck");
    assert_eq!(rejected.io_error().unwrap().kind(), io::ErrorKind::Other);
    assert!(format!("{rejected:?}").contains("NoThread"));
    assert_eq!(rejected.into_inner(), 6);

    let error = TaskError::from(Rejected::new((), RejectReason::Full));
    assert_eq!(error.drop_reason(), Some(DropReason::Rejected(RejectReason::Full)));
}

#[test]
fn an_executor_works_behind_any_pointer() {
    struct Inline;

    impl Executor for Inline {
        fn offer(&self, job: Job) -> Result<(), Rejected> {
            job.run();
            Ok(())
        }
    }
    fn runs(executor: impl Executor) -> bool {
        let (job, handle) = Job::with_handle(|| ());
        executor.offer(job).is_ok() && drop_reason(handle).is_none()
    }
    assert!(runs(&Inline) && runs(Arc::new(Inline)) && runs(Box::new(Inline) as Box<dyn Executor>));
}
