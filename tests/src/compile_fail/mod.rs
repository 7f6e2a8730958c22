//! Programs that must not compile, each beside a twin that does.
//!
//! Only nightly rustdoc checks the error codes. The twins show on any compiler
//! that nothing else is wrong.

mod hidden_items;
mod pool;
