//! The files that results go to.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use pico_args::Arguments;

use crate::results::Results;
use crate::{csv, headline, table};

pub(crate) struct Outputs {
    csv: Option<PathBuf>,
    page: Option<PathBuf>,
    #[cfg(feature = "chart")]
    svg: Option<PathBuf>,
}

impl Outputs {
    pub(crate) fn take(args: &mut Arguments) -> Result<Self> {
        Ok(Self {
            csv: args.opt_value_from_str("--csv")?,
            page: args.opt_value_from_str("--table")?,
            #[cfg(feature = "chart")]
            svg: args.opt_value_from_str("--svg")?,
        })
    }

    pub(crate) fn save_samples(&self, all: &[Results<'_>]) -> Result<()> {
        self.csv.iter().try_for_each(|file| csv::save(file, all))
    }

    pub(crate) fn write(&self, all: &[Results<'_>]) -> Result<()> {
        self.save_samples(all)?;
        let (leading, others): (Vec<_>, Vec<_>) =
            all.iter().partition(|results| headline::has(&results.row.name));
        if let Some(file) = &self.page {
            rewrite_tables(file, [("headline", &leading), ("others", &others)])
                .with_context(|| format!("cannot write the tables to {}", file.display()))?;
        }
        #[cfg(feature = "chart")]
        self.svg.iter().try_for_each(|file| crate::chart::draw(file, &leading))?;
        Ok(())
    }
}

fn rewrite_tables(file: &Path, sections: [(&str, &[&Results<'_>]); 2]) -> Result<()> {
    let mut page = fs::read_to_string(file)?;
    for (section, rows) in sections.into_iter().filter(|(_, rows)| !rows.is_empty()) {
        page = table::splice(&page, section, &table::markdown(rows))?;
    }
    Ok(fs::write(file, page)?)
}
