//! The examples that take no input and end by themselves.

use crate::program::{example, run};

#[test]
fn staffing_shows_each_task_s_way_and_the_retirements_under_both_rules() {
    let output = run(&mut example("staffing")).text();
    let (first, second) = output.split_once("\n\n").unwrap();
    for (report, rule, queued) in [(first, "QueueFirst", 4..=8), (second, "ThreadsFirst", 11..=15)]
    {
        let lines = Vec::from_iter(report.lines());
        assert_eq!(lines.len(), 1 + 16 + 7 + 1, "{report}");
        assert!(lines[0].starts_with(rule), "{report}");

        let mut threads = 0;
        for (task, line) in (1..).zip(&lines[1..=15]) {
            if queued.contains(&task) {
                assert!(
                    line.starts_with(&format!("task {task:2} waited in the queue")),
                    "{report}"
                );
            } else {
                threads += 1;
                let contract = if threads <= 3 { "permanent" } else { "temporary" };
                assert_eq!(*line, format!("task {task:2} started {contract}-{threads}"));
            }
        }
        assert!(lines[16].starts_with("task 16 was refused"), "{report}");
        assert!(lines[17..24].iter().all(|line| line.contains(" retired ")), "{report}");
        assert!(lines[24].starts_with("3 threads remain"), "{report}");
    }
}

#[test]
fn alarm_rings_once_and_ticks_until_the_cancel() {
    let output = run(&mut example("alarm")).text();
    let fired = output.strip_suffix("0 tasks pending\n").expect(&output);
    assert!(fired.lines().all(|line| line.ends_with("s late")), "{output}");

    let mut events = Vec::from_iter(fired.lines().map(|line| line.split_once(',').unwrap().0));
    assert_eq!(events.pop(), Some("cancelled the ticks"));
    events.remove(events.iter().position(|&event| event == "alarm rang").expect(&output));
    // A stall between the calls that schedule the ticks and the cancel adds ticks.
    let ticks = (1..=events.len().max(5)).map(|number| format!("tick {number}"));
    assert_eq!(events, Vec::from_iter(ticks));
}

#[test]
fn retry_doubles_each_back_off_and_gives_up_after_five_attempts() {
    let output = run(&mut example("retry")).text();
    for job in 1..=6 {
        let mut expected =
            Vec::from_iter((1..job).zip([50, 100, 200, 400]).map(|(attempt, ms)| {
                format!("job {job}, attempt {attempt}: connection reset; again in {ms}ms")
            }));
        expected.push(match job {
            6 => "job 6 gave up at attempt 5: connection reset".to_owned(),
            _ => format!("job {job} succeeded at attempt {job}"),
        });
        let story = output.lines().filter(|line| line.starts_with(&format!("job {job}")));
        assert_eq!(Vec::from_iter(story), expected);
    }
}
