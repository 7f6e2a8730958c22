use std::sync::mpsc;

use shiftwork_task::Job;

fn main() {
    let (sender, receiver) = mpsc::channel();
    Job::new(move || sender.send(42).unwrap()).run();
    assert_eq!(receiver.try_recv(), Ok(42));
}
