//! Hidden items give safe code no way to a scoped task's result.

/// A policy can keep a scoped job's task, but cannot give up its result.
///
/// ```compile_fail,E0624
/// use shiftwork_task::internal::Dispatch;
/// fn policy(job: &shiftwork::Job) {
///     job.task().unwrap().clone().abandon_result();
/// }
/// ```
///
/// ```
/// use shiftwork_task::internal::Dispatch;
/// fn policy(job: &shiftwork::Job) {
///     _ = job.task().unwrap().clone().token();
/// }
/// ```
struct NoTaskGivesUpItsResult;

/// Only a lease can, and safe code cannot make one.
///
/// ```compile_fail,E0423
/// use shiftwork_task::internal::{Lease, Task};
/// fn forge(task: std::sync::Arc<Task>) {
///     Lease(task).abandon_result();
/// }
/// ```
///
/// ```
/// fn give_up(lease: shiftwork_task::internal::Lease) {
///     lease.abandon_result();
/// }
/// ```
struct NoLeaseIsForged;
