//! The shape of the output. The figures depend on the machine.

use crate::program::{example, run};

#[test]
fn tenants_shows_that_lanes_shorten_the_wait_beside_either_neighbour() {
    let output = run(&mut example("tenants")).text();
    let rows =
        Vec::from_iter(output.lines().skip(2).map(|it| Vec::from_iter(it.split_whitespace())));
    assert_eq!(Vec::from_iter(rows.iter().map(|row| row[0])), ["noisy", "hung"], "{output}");
    for row in rows {
        let [without, with] = [row[1], row[2]].map(|millis| millis.parse::<f64>().unwrap());
        assert!(with < without, "{output}");
    }
}
