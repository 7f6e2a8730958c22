//! An indexed heap of deadlines, and a blocking delay queue.
