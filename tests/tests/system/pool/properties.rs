//! The real pool against the model, under random settings and steps.
//!
//! `PROPTEST_CASES` and `PROPTEST_RNG_SEED` choose a longer or a different run.

use std::cell::Cell;
use std::time::Duration;
use std::{env, iter};

use anyhow::Result;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{RngSeed, TestError, TestRunner};
use proptest::{collection, option};
use shiftwork::Growth;
use shiftwork_tests::{Policy, Progress, watch};

use super::model::Model;
use super::{Fate, PATIENCE, Rig, Settings, Step, Task};

/// Once a case has failed, the search for a smaller one need not be as patient.
const PATIENCE_WHILE_SHRINKING: Duration = Duration::from_millis(200);

/// A step whose task is picked from those that it can apply to at the time.
#[derive(Clone, Copy, Debug)]
enum Choice {
    Step(Step),
    Finish { which: Index, panics: bool },
    Cancel(Index),
    TryJoin(Index),
}

fn settings() -> impl Strategy<Value = Settings> {
    let threads = (0..=2_usize, 0..=2_usize, select(&[0, 4, 4, 4]), prop::bool::weighted(0.3));
    let queue = (option::weighted(0.8, 0..=4_usize), prop::bool::weighted(0.3), any::<bool>());
    let growth = select(&[Growth::ThreadsFirst, Growth::QueueFirst]);
    let policy = select(&Policy::ALL);
    (threads, queue, growth, policy, option::weighted(0.3, 0..=5_u32)).prop_map(
        |(threads, queue, growth, policy, start_within)| {
            let (core, extra, keep_alive, core_timeout) = threads;
            let (capacity, custom_queue, priorities) = queue;
            Settings {
                core,
                max: (core + extra).max(1),
                keep_alive,
                core_timeout,
                growth,
                capacity,
                custom_queue,
                priorities,
                policy,
                start_within: start_within.filter(|_| policy != Policy::BlockForever),
            }
        },
    )
}

fn choice() -> impl Strategy<Value = Choice> {
    let task = (any::<bool>(), option::weighted(0.25, -1..=2), option::weighted(0.15, 0..=5_u32))
        .prop_map(|(has_handle, priority, start_within)| Task {
            has_handle,
            priority,
            start_within,
        });
    let step = prop_oneof![
        80 => task.prop_map(Step::Submit),
        24 => (1..=5_u32).prop_map(Step::Advance),
        4 => Just(Step::Prestart),
        12 => (0..=3_usize, 0..=5_usize).prop_map(|(core, max)| Step::Resize { core, max }),
        5 => any::<bool>().prop_map(Step::CoreTimeout),
        1 => Just(Step::Shutdown),
        1 => Just(Step::ShutdownNow),
    ];
    prop_oneof![
        16 => step.prop_map(Choice::Step),
        7 => (any::<Index>(), prop::bool::weighted(0.2))
            .prop_map(|(which, panics)| Choice::Finish { which, panics }),
        2 => any::<Index>().prop_map(Choice::Cancel),
        1 => any::<Index>().prop_map(Choice::TryJoin),
    ]
}

/// `None` if there is no task to pick.
fn resolve(choice: Choice, settings: Settings, model: &Model) -> Option<Step> {
    let pick = |which: Index, ids: &[usize]| (!ids.is_empty()).then(|| *which.get(ids));
    let handles = model.handles();
    // Older tasks have mostly ended.
    let recent = &handles[handles.len().saturating_sub(4)..];
    match choice {
        // A blocked submitter may or may not notice that a queued task has expired.
        Choice::Step(Step::Submit(task)) if settings.policy == Policy::BlockForever => {
            Some(Step::Submit(Task { start_within: None, ..task }))
        }
        Choice::Step(step) => Some(step),
        Choice::Finish { which, panics } => {
            pick(which, &model.ids(Fate::Running)).map(|id| Step::Finish { id, panics })
        }
        Choice::Cancel(which) => pick(which, recent).map(Step::Cancel),
        Choice::TryJoin(which) => pick(which, recent).map(Step::TryJoin),
    }
}

/// The next step towards a terminated pool whose handles are all joined.
fn wind_down(model: &Model) -> Option<Step> {
    let finish = model.ids(Fate::Running).first().map(|&id| Step::Finish { id, panics: false });
    finish.or_else(|| model.handles().first().copied().map(Step::TryJoin))
}

fn run(
    settings: Settings,
    choices: &[Choice],
    patience: Duration,
    progress: &Progress,
) -> Result<()> {
    let (rig, mut model) = (Rig::new(settings, patience)?, Model::new(settings));
    let mut story = String::from("after these steps:\n");
    let mut take = |model: &mut Model, step| {
        let reply = model.apply(step);
        story += &format!("  {step:?} => {reply:?}\n");
        progress.begin(&story);
        rig.check(step, &reply, &model.state())
    };
    for &choice in choices {
        if let Some(step) = resolve(choice, settings, &model)
            && !model.leaves_open(step)
        {
            take(&mut model, step)?;
        }
    }
    take(&mut model, Step::Shutdown)?;
    while let Some(step) = wind_down(&model) {
        take(&mut model, step)?;
    }
    Ok(())
}

#[test]
fn the_pool_behaves_like_its_model() {
    let mut config = ProptestConfig {
        failure_persistence: None,
        max_shrink_time: 20_000,
        ..ProptestConfig::default()
    };
    if env::var_os("PROPTEST_RNG_SEED").is_none() {
        config.rng_seed = RngSeed::Fixed(1);
    }
    let next_patience = Cell::new(PATIENCE);
    let cases = (settings(), collection::vec(choice(), 1..70));
    let result = TestRunner::new(config).run(&cases, |(settings, choices)| {
        let patience = next_patience.get();
        watch(move |progress| run(settings, &choices, patience, progress)).map_err(|error| {
            next_patience.set(PATIENCE_WHILE_SHRINKING);
            TestCaseError::fail(format!("{settings:?}\n{error:#}"))
        })
    });
    if let Err(TestError::Fail(reason, _) | TestError::Abort(reason)) = result {
        panic!("{reason}");
    }
}

/// One thread that retires the moment it is idle, and no queue.
const FLEETING: Settings = Settings {
    core: 0,
    max: 1,
    keep_alive: 0,
    core_timeout: true,
    growth: Growth::ThreadsFirst,
    capacity: Some(0),
    custom_queue: false,
    priorities: false,
    policy: Policy::BlockForever,
    start_within: None,
};

fn run_steps(settings: Settings, steps: impl Iterator<Item = Step>) -> Result<()> {
    let choices = Vec::from_iter(steps.map(Choice::Step));
    watch(move |progress| run(settings, &choices, PATIENCE, progress))
}

#[test]
fn a_blocked_submitter_gets_the_place_of_a_worker_that_retires_at_once() -> Result<()> {
    let submit = Step::Submit(Task::default());
    // Most rounds find the submitter asleep, which is the case that matters.
    let rounds = (0..20).flat_map(|id| [submit, Step::Finish { id, panics: false }]);
    run_steps(FLEETING, iter::once(submit).chain(rounds))
}

#[test]
fn prestart_starts_only_the_missing_threads_even_if_they_retire_at_once() -> Result<()> {
    let busy = iter::repeat_n(Step::Submit(Task::default()), 8);
    let settings = Settings { core: 16, max: 16, ..FLEETING };
    run_steps(settings, busy.chain(iter::repeat_n(Step::Prestart, 50)))
}

#[test]
fn a_manual_clock_waits_for_the_workers_that_a_resize_woke() -> Result<()> {
    let (submit, finish) = (Step::Submit(Task::default()), |id| Step::Finish { id, panics: false });
    let burst = iter::repeat_n(submit, 8).chain((0..8).map(finish)).chain([Step::Advance(1)]);
    // A worker that is still awake could take the task, and so miss its retirement.
    let trickle = (8..100).flat_map(|id| [Step::Resize { core: 0, max: 8 }, submit, finish(id)]);
    let settings = Settings { max: 8, keep_alive: 2, policy: Policy::Abort, ..FLEETING };
    run_steps(settings, burst.chain(trickle).chain([Step::Advance(1)]))
}
