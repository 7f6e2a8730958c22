//! The part of `cargo xtask api` that reads rustdoc's JSON: `list-api FILE...` writes each file's
//! listing beside it, with the extension `txt`.

mod listing;
mod simplify;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::{env, fs};

use anyhow::Result;

fn main() -> Result<()> {
    let files = Vec::from_iter(env::args_os().skip(1).map(PathBuf::from));
    for (file, listing) in files.iter().zip(listing::of_files(&files)?) {
        fs::write(file.with_extension("txt"), listing)?;
    }
    Ok(())
}
