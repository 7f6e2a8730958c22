//! Our errors as `io::Error`s, and the I/O errors inside ours.

#![cfg(not(shiftwork_loom))]

use std::error::Error;
use std::io::{self, ErrorKind, Read};
use std::rc::Rc;

use shiftwork_task::internal::contain;
use shiftwork_task::{
    CancelSource, CancelToken, Cancelled, DropReason, RejectReason, Rejected, TaskError,
};

#[test]
fn a_task_error_converts_with_a_fitting_kind_and_comes_back_whole() {
    let refused = DropReason::Rejected;
    for (reason, kind) in [
        (DropReason::Cancelled, ErrorKind::Other),
        (DropReason::ShutDown, ErrorKind::Other),
        (DropReason::Expired, ErrorKind::TimedOut),
        (DropReason::Shed, ErrorKind::ResourceBusy),
        (DropReason::Evicted, ErrorKind::ResourceBusy),
        (DropReason::Discarded, ErrorKind::ResourceBusy),
        (refused(RejectReason::Full), ErrorKind::ResourceBusy),
        (refused(RejectReason::NoThread), ErrorKind::ResourceBusy),
        (refused(RejectReason::TimedOut), ErrorKind::TimedOut),
        (refused(RejectReason::TooLarge), ErrorKind::InvalidInput),
        (refused(RejectReason::ShutDown), ErrorKind::Other),
    ] {
        let error = io::Error::from(TaskError::Dropped(reason));
        assert_eq!(error.kind(), kind, "{reason:?}");
        assert_eq!(error.downcast::<TaskError>().unwrap().drop_reason(), Some(reason));
    }
    let panicked = io::Error::from(TaskError::Panicked(contain(|| panic!("boom")).unwrap_err()));
    assert_eq!(panicked.kind(), ErrorKind::Other);
    assert!(panicked.to_string().contains("boom"));
}

#[test]
fn a_cancelled_reader_ends_a_copy() {
    struct Reader(CancelToken, u32);

    impl Read for Reader {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            self.1 += 1;
            assert_eq!(self.1, 1, "the copy has tried again");
            self.0.check()?;
            Ok(0)
        }
    }
    let source = CancelSource::new();
    source.cancel();
    let error = io::copy(&mut Reader(source.token(), 0), &mut io::sink()).unwrap_err();
    assert!(error.downcast::<Cancelled>().is_ok());
}

#[test]
fn a_refusal_keeps_its_cause_as_its_source_also_inside_an_io_error() {
    let code = |error: &dyn Error| error.source()?.downcast_ref::<io::Error>()?.raw_os_error();
    // Work that is not `Send` does not keep it from converting.
    let refusal = Rejected::no_thread(Rc::new(()), io::Error::from_raw_os_error(11));
    assert_eq!(code(&refusal), Some(11));
    let error = io::Error::from(refusal);
    assert_eq!((error.kind(), code(&error)), (ErrorKind::ResourceBusy, Some(11)));
    assert!(Rejected::new((), RejectReason::Full).source().is_none());
}
