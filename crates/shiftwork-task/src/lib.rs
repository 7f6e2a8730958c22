//! Jobs, task handles, cancellation and thread factories for shiftwork's pool and timer.
