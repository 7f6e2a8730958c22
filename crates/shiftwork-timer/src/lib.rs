//! A precise timer thread for one-shot and periodic tasks.
