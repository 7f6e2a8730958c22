//! Rows of text in aligned columns.

use std::{fmt, iter};

/// Writes `header` and `rows`, one to a line, with no line break after the last.
///
/// Every cell is escaped, so that none can forge a row or drive a terminal.
///
/// # Errors
///
/// If `out` fails.
pub fn write_table<const COLUMNS: usize>(
    out: &mut impl fmt::Write,
    header: [&str; COLUMNS],
    rows: impl IntoIterator<Item = [String; COLUMNS]>,
) -> fmt::Result {
    let rows = rows.into_iter().map(|row| row.map(|cell| printable(&cell)));
    let rows = Vec::from_iter(iter::once(header.map(printable)).chain(rows));
    let length = |cell: &str| cell.chars().count();
    let widths: [usize; COLUMNS] =
        std::array::from_fn(|column| rows.iter().map(|row| length(&row[column])).fold(0, Ord::max));
    for (index, row) in rows.iter().enumerate() {
        let Some((last, cells)) = row.split_last() else { break };
        out.write_str(if index == 0 { "" } else { "\n" })?;
        for (cell, width) in cells.iter().zip(widths) {
            // A width in the format string panics above 65,535.
            write!(out, "{cell}{}  ", " ".repeat(width - length(cell)))?;
        }
        out.write_str(last)?;
    }
    Ok(())
}

/// Escapes what would break the table or not show.
fn printable(text: &str) -> String {
    const AS_THEY_ARE: [char; 3] = ['\'', '"', '\\'];
    let pieces = text.split_inclusive(AS_THEY_ARE).flat_map(|piece| {
        let (text, kept) = piece.split_at(piece.trim_end_matches(AS_THEY_ARE).len());
        text.escape_debug().chain(kept.chars())
    });
    pieces.collect()
}
