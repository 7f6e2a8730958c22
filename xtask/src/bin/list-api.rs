//! Prints the public API in a rustdoc JSON file, one item to a line, for `cargo xtask api`.

use anyhow::{Context, Result};

fn main() -> Result<()> {
    let file = std::env::args_os().nth(1).context("name a rustdoc JSON file")?;
    // Auto traits stay in: losing `Send` breaks users as surely as losing a method.
    let api = public_api::Builder::from_rustdoc_json(file).omit_blanket_impls(true).build()?;
    print!("{api}");
    Ok(())
}
