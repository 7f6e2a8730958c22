//! Runs each example as a user would, and checks what it prints.

#![cfg(not(shiftwork_loom))]

mod checksum;
mod database;
#[cfg(all(feature = "calendar", feature = "jobs-sqlite"))]
mod jobs;
mod overload;
mod program;
mod server;
mod sizing;
mod tenants;
mod tours;
