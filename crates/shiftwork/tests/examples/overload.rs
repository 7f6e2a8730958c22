//! The shape of the output. The figures depend on the machine.

use std::fs;

use crate::program::{example, run};

const POLICIES: [&str; 3] = ["unbounded", "bounded", "shed"];

fn assert_has_every_run(rows: &[Vec<&str>], columns: usize) {
    let runs = POLICIES.map(|policy| ["0.5", "1", "2", "4"].map(|load| [policy, load]));
    assert_eq!(Vec::from_iter(rows.iter().map(|row| &row[..2])), runs.as_flattened());
    for row in rows {
        assert_eq!(row.len(), columns, "{row:?}");
        let (on_time, p99_ms): (f64, f64) = (row[2].parse().unwrap(), row[3].parse().unwrap());
        assert!(on_time.is_finite() && on_time >= 0.0, "{row:?}");
        assert!(p99_ms >= 5.0, "a task sleeps for 5 ms: {row:?}");
    }
}

#[test]
fn csv_has_a_row_for_each_policy_and_load_and_nothing_else() {
    let output = run(example("overload").args(["--csv", "--seconds", "0.05"])).text();
    let rows = output.strip_prefix("policy,load,on_time,p99_ms\n").expect(&output);
    assert_has_every_run(&Vec::from_iter(rows.lines().map(|row| row.split(',').collect())), 4);
}

#[test]
fn table_and_chart_show_every_policy() {
    let directory = temp_dir::TempDir::new().unwrap();
    let file = directory.child("chart.svg");
    let output = run(example("overload").args(["--seconds", "0.01", "--svg"]).arg(&file)).text();

    let rows = output.lines().skip_while(|line| !line.starts_with("policy")).skip(1);
    assert_has_every_run(&Vec::from_iter(rows.map(|row| row.split_whitespace().collect())), 6);
    let svg = fs::read_to_string(file).unwrap();
    assert!(POLICIES.iter().all(|policy| svg.lines().any(|line| line == *policy)), "{svg}");
}

#[test]
fn bad_options_are_errors() {
    for seconds in ["0", "-1", "NaN", "1e30"] {
        run(example("overload").args(["--seconds", seconds])).assert_failed_with("--seconds must");
    }
    run(example("overload").arg("--tsv")).assert_failed_with("usage: overload");
}
