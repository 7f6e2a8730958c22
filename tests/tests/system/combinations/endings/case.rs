//! One case as plain data: the trees, and how and when it all ends.

use std::fmt;

use fastrand::Rng;
use shiftwork_tests::pick;

use crate::combinations::settings::Settings;

const DEPTH: usize = 3;

#[derive(Clone, Debug)]
pub(super) struct Case {
    pub(super) settings: Settings,
    pub(super) timer_is_on_pool: bool,
    pub(super) is_in_background: bool,
    /// A node's place here is its number. Those that no root leads to are unused.
    pub(super) nodes: Vec<Node>,
    pub(super) roots: Vec<(Origin, usize)>,
    /// How many nodes get under way before the ending begins.
    pub(super) steps: usize,
    pub(super) ending: Vec<Act>,
}

#[derive(Clone, Debug)]
pub(super) struct Node {
    pub(super) form: Form,
    /// Where its form allows one. Each depth has keys of its own, so joins form no circle.
    pub(super) lane: Option<usize>,
    pub(super) priority: i32,
    /// Its own policy is `Abort`, where its form allows one.
    pub(super) aborts: bool,
    pub(super) marks_failed: bool,
    /// It makes its scope or map inside a shield.
    pub(super) shields: bool,
    pub(super) children: Vec<usize>,
}

/// How a node hands out its children.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Form {
    Execute,
    Join,
    JoinSet,
    /// By `submit`, with the handles kept for [`Act::CancelHandles`].
    KeepHandles,
    /// By `run`, polled once, and kept for [`Act::DropFutures`].
    KeepFutures,
    TieToGroup,
    TieToOwnToken,
    Scope,
    ScopeHandles,
    /// Into the scope that the node is a part of. With none, it is `Scope`.
    SameScope,
    ScopeMap,
    TryScope,
    TryScopeHandles,
    TryScopeMap,
    /// Each part is also tied to the group.
    TiedTryScope,
    Map,
    UnorderedMap,
    BatchedMap,
}

impl Form {
    const ALL: [Self; 18] = [
        Self::Execute,
        Self::Join,
        Self::JoinSet,
        Self::KeepHandles,
        Self::KeepFutures,
        Self::TieToGroup,
        Self::TieToOwnToken,
        Self::Scope,
        Self::ScopeHandles,
        Self::SameScope,
        Self::ScopeMap,
        Self::TryScope,
        Self::TryScopeHandles,
        Self::TryScopeMap,
        Self::TiedTryScope,
        Self::Map,
        Self::UnorderedMap,
        Self::BatchedMap,
    ];

    /// Whether the node makes a scope or a map, and is told how that ended.
    pub(super) fn owns_parts(self) -> bool {
        self.has_parts() && self != Self::SameScope
    }

    /// Whether the children are parts of a scope or a map, and not tasks in their own right.
    pub(super) fn has_parts(self) -> bool {
        use Form::*;
        !matches!(
            self,
            Execute | Join | JoinSet | KeepHandles | KeepFutures | TieToGroup | TieToOwnToken
        )
    }
}

/// Who runs a root.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Origin {
    /// A thread of the program's own.
    Thread,
    DueOnce,
    DuePeriodic,
    /// Never due, but granted a `run_now`.
    RunNow,
    /// Due at the first [`Act::Advance`].
    Later,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Act {
    CancelGroup,
    CancelHandles,
    DropFutures,
    Pool(Way),
    Timer(Way),
    DropTimerAfterPending,
    Advance,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Way {
    Drop,
    Shutdown,
    Detach,
    AmpleTimeout,
    ZeroTimeout,
}

impl Case {
    pub(super) fn random(settings: Settings, rng: &mut Rng) -> Self {
        use Origin::*;
        let cancel = pick(rng, [Act::CancelGroup, Act::CancelHandles, Act::DropFutures]);
        let cancel = (rng.u8(..5) < 2).then_some(cancel);
        let mut case = Self {
            settings,
            timer_is_on_pool: rng.u8(..4) > 0,
            is_in_background: rng.u8(..8) == 0,
            nodes: Vec::new(),
            roots: Vec::new(),
            steps: 0,
            ending: cancel.into_iter().chain(shutdowns(rng)).collect(),
        };
        let timed = (0..rng.usize(..5)).map(|_| pick(rng, [DueOnce, DuePeriodic, RunNow, Later]));
        let timed = Vec::from_iter(timed);
        for origin in timed.into_iter().chain(vec![Thread; rng.usize(1..=2)]) {
            let root = case.grow(if origin == Thread { 0 } else { rng.usize(1..=DEPTH) }, rng);
            case.roots.push((origin, root));
            // A cancel needs something to aim at.
            case.nodes[root].form = match cancel {
                Some(Act::CancelGroup) => pick(rng, [Form::TieToGroup, Form::TiedTryScope]),
                Some(Act::CancelHandles) => Form::KeepHandles,
                Some(_) => Form::KeepFutures,
                None => case.nodes[root].form,
            };
        }
        let most = pick(rng, [case.nodes.len() / 4, case.nodes.len()]);
        case.steps = rng.usize(..=most);
        case
    }

    fn grow(&mut self, depth: usize, rng: &mut Rng) -> usize {
        let width = match DEPTH - depth {
            0 => 0,
            // Enough for batches to form, and for a cancel to find parts that have not started.
            1 => pick(rng, [0, 1, 2, 3, 24]),
            _ => rng.usize(1..=3),
        };
        let children = (0..width).map(|_| self.grow(depth + 1, rng)).collect();
        self.nodes.push(Node {
            form: pick(rng, Form::ALL),
            lane: (self.settings.has_lanes && rng.bool()).then(|| 2 * depth + rng.usize(..2)),
            priority: if self.settings.priorities { pick(rng, [-1, 0, 0, 1]) } else { 0 },
            aborts: rng.u8(..8) == 0,
            marks_failed: rng.u8(..8) == 0,
            shields: rng.u8(..6) == 0,
            children,
        });
        self.nodes.len() - 1
    }

    /// Each is this case with one thing less, the larger cuts first.
    pub(super) fn smaller(&self) -> Vec<Self> {
        let mut cases = Vec::new();
        let mut add = |cut: &dyn Fn(&mut Self)| {
            let mut case = self.clone();
            cut(&mut case);
            cases.push(case);
        };
        (0..self.roots.len()).for_each(|place| add(&|case| _ = case.roots.remove(place)));
        (0..self.ending.len()).for_each(|place| add(&|case| _ = case.ending.remove(place)));
        if self.steps > 0 {
            add(&|case| case.steps /= 2);
            add(&|case| case.steps -= 1);
        }
        for (id, _) in self.roots.iter().flat_map(|&(_, root)| self.tree(root)) {
            let width = self.nodes[id].children.len();
            if width > 3 {
                add(&|case| case.nodes[id].children.truncate(width / 2));
            }
            (0..width).for_each(|place| add(&|case| _ = case.nodes[id].children.remove(place)));
        }
        cases
    }

    /// Each node from `id` down, with how far below `id` it is.
    fn tree(&self, id: usize) -> Vec<(usize, usize)> {
        let below = self.nodes[id].children.iter().flat_map(|&child| self.tree(child));
        [(id, 0)].into_iter().chain(below.map(|(id, depth)| (id, depth + 1))).collect()
    }
}

/// The pool's end and the timer's, in either order, and perhaps with time passing between them.
fn shutdowns(rng: &mut Rng) -> Vec<Act> {
    use Way::*;
    let mut way = || pick(rng, [Drop, Drop, Shutdown, Detach, AmpleTimeout, ZeroTimeout]);
    let (pool, timer) = (Act::Pool(way()), Act::Timer(way()));
    let mut acts = vec![pool, if rng.u8(..7) == 0 { Act::DropTimerAfterPending } else { timer }];
    rng.shuffle(&mut acts);
    if rng.u8(..4) == 0 {
        acts.insert(1, Act::Advance);
    }
    acts
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for &(origin, root) in &self.roots {
            writeln!(f, "  {origin:?}:")?;
            for (id, depth) in self.tree(root) {
                let Node { form, lane, priority, aborts, marks_failed, shields, children } =
                    &self.nodes[id];
                write!(f, "    {}node {id}", "  ".repeat(depth))?;
                if (*lane, *priority) != (None, 0) {
                    write!(f, " (lane {lane:?}, priority {priority})")?;
                }
                f.write_str(if *aborts { " (aborts)" } else { "" })?;
                f.write_str(if *marks_failed { " (marks failed)" } else { "" })?;
                f.write_str(if *shields { " (shields)" } else { "" })?;
                if children.is_empty() { writeln!(f) } else { writeln!(f, " does {form:?}") }?;
            }
        }
        let Self { steps, ending, timer_is_on_pool, is_in_background, .. } = self;
        writeln!(f, "  after {steps} nodes: {ending:?}, then an advance and the drop of both")?;
        write!(f, "  timer on the pool: {timer_is_on_pool}; background: {is_in_background}")
    }
}
