//! The table that the listings print as.

use shiftwork_monitor::write_table;

fn table(rows: &[[&str; 2]]) -> String {
    let mut text = String::new();
    write_table(&mut text, ["NAME", "N"], rows.iter().map(|row| row.map(String::from))).unwrap();
    text
}

#[test]
fn columns_are_as_wide_as_their_longest_cell() {
    assert_eq!(table(&[["é", "1"], ["longer", "22"]]), "NAME    N\né       1\nlonger  22");
    let long = "x".repeat(70_000);
    assert_eq!(table(&[[&long, "1"]]).find("N\n"), Some(70_002));
}

#[test]
fn no_cell_can_forge_a_row_or_drive_a_terminal() {
    let text = table(&[["a\nb", "\x1b[2J"], [r#"C:\it's""#, "\r"]]);
    let expected = [r"NAME      N", r"a\nb      \u{1b}[2J", r#"C:\it's"  \r"#];
    assert_eq!(Vec::from_iter(text.lines()), expected);
}
