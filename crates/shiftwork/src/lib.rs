//! Elastic thread pools, timers and blocking queues.
