//! The shape of the output. The figures depend on the machine.

use std::fs;

use crate::program::{example, run};

#[test]
fn table_and_chart_show_every_kind_of_load() {
    let directory = temp_dir::TempDir::new().unwrap();
    let file = directory.child("chart.svg");
    let output = run(example("sizing").args(["--seconds", "0.01", "--svg"]).arg(&file)).text();

    let rows = output.lines().skip(2).map(|row| Vec::from_iter(row.split_whitespace()));
    let rows = Vec::from_iter(rows);
    let kinds = Vec::from_iter(rows.iter().map(|row| row[0]));
    assert_eq!(kinds, ["compute", "sleep", "service", "compute"]);
    for row in rows {
        let figures = Vec::from_iter(row[1..].iter().map(|it| it.parse::<usize>().unwrap()));
        let [found, _, fixed, _] = figures[..] else { panic!("{row:?}") };
        assert!((1..=256).contains(&found) && fixed.is_power_of_two(), "{row:?}");
    }
    let svg = fs::read_to_string(file).unwrap();
    for text in ["adaptive", "best fixed size", "Threads", "Tasks a second", "Tasks sleep"] {
        assert!(svg.lines().any(|line| line == text), "no `{text}` in {svg}");
    }
}

#[test]
fn bad_options_are_errors() {
    for seconds in ["0", "-1", "NaN", "1e30"] {
        run(example("sizing").args(["--seconds", seconds])).assert_failed_with("--seconds must");
    }
    run(example("sizing").arg("--csv")).assert_failed_with("usage: sizing");
}
