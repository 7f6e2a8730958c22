//! Runs the snippets of the README and the manual as doc tests.

macro_rules! pages {
    ($($name:ident: $path:literal,)*) => {
        $(#[doc = include_str!(concat!("../../", $path))] mod $name {})*
    };
}

pages! {
    readme: "README.md",
    cancelling: "docs/cancelling.md",
    lanes: "docs/lanes.md",
    maps: "docs/maps.md",
    jobs: "docs/jobs.md",
    asynchronous: "docs/async.md",
    migrating: "docs/migrating.md",
    overload: "docs/overload.md",
    pools: "docs/pools.md",
    queues: "docs/queues.md",
    recipes: "docs/recipes.md",
    scopes: "docs/scopes.md",
    shutdown: "docs/shutdown.md",
    sizing: "docs/sizing.md",
    tasks: "docs/tasks.md",
    testing: "docs/testing.md",
    timers: "docs/timers.md",
    workers: "docs/workers.md",
}
