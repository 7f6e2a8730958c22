//! Replays what the JDK's and Tomcat's executors were recorded doing. See `traces/FORMAT.md`.

mod malformed;
mod pool;
mod syntax;
mod timer;

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use shiftwork_tests::{Progress, watch};

use self::syntax::Scenario;

fn read(file: &str) -> Result<String> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("traces").join(file);
    let bytes = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
    // A stray byte then fails as part of its line, which has a number.
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// Returns the number of scenarios.
fn replay(text: &str) -> Result<usize> {
    let scenarios = syntax::scenarios(text)?;
    let count = scenarios.len();
    for scenario in scenarios {
        watch(move |progress| replay_scenario(&scenario, progress))?;
    }
    Ok(count)
}

fn replay_scenario(scenario: &Scenario, progress: &Progress) -> Result<()> {
    let mut header = scenario.begin(&scenario.header, progress);
    match header.one_of(&[("pool", true), ("timer", false)])? {
        true => pool::replay(scenario, header, progress),
        false => timer::replay(scenario, header, progress),
    }
}

fn assert_replays(file: &str, scenarios: usize) {
    match read(file).and_then(|text| replay(&text)) {
        Ok(count) => assert_eq!(count, scenarios, "the number of scenarios in {file}"),
        Err(error) => panic!("{file}: {error:#}"),
    }
}

#[test]
fn a_queue_first_pool_does_what_the_jdk_pool_does() {
    assert_replays("jdk-pool.trace", 200);
}

#[test]
fn a_threads_first_pool_does_what_the_tomcat_pool_does() {
    assert_replays("tomcat-pool.trace", 80);
}

#[test]
fn the_timer_does_what_the_jdk_timer_does() {
    assert_replays("jdk-timer.trace", 40);
}

#[test]
fn crlf_line_endings_give_the_same_scenarios() -> Result<()> {
    for file in ["jdk-pool.trace", "tomcat-pool.trace", "jdk-timer.trace"] {
        let lf = read(file)?.replace("\r\n", "\n");
        let crlf = lf.replace('\n', "\r\n");
        assert!(syntax::scenarios(&crlf)? == syntax::scenarios(&lf)?, "{file} reads differently");
    }
    Ok(())
}
