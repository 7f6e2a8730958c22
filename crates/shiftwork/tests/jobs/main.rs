//! Jobs, on all three stores.
//!
//! The tests that need a PostgreSQL server are ignored. `cargo xtask postgres` runs them.

#![cfg(not(shiftwork_loom))]

/// Makes a test of each function for each of the stores.
macro_rules! on_stores {
    ($stores:tt: $($test:ident),* $(,)?) => { $(on_stores!(@one $test $stores);)* };
    (@one $test:ident [$($(#[$attribute:meta])* $store:ident),*]) => {
        mod $test {
            $(
                #[test]
                $(#[$attribute])*
                fn $store() {
                    super::$test(&crate::place::Place::$store());
                }
            )*
        }
    };
}

/// Defines tests that take a [`Place`](place::Place), and runs each on every store.
macro_rules! on_every_store {
    ($(fn $test:ident($place:ident) $body:block)*) => {
        $(fn $test($place: &crate::place::Place) $body)*
        on_stores!([memory, sqlite, #[ignore = "needs a server"] postgres]: $($test),*);
    };
}

mod endings;
mod executors;
mod observing;
mod place;
mod processes;
mod rig;
#[cfg(feature = "tokio")]
mod spawned;
mod stores;
mod suite {
    mod control;
    mod failures;
    mod late_runs;
    mod replicas;
}
