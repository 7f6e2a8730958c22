//! An elastic thread pool for blocking work.
