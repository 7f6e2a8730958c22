//! Those who wait for a queued node that its lane's cap holds back, and would run it themselves.

use std::collections::{BTreeMap, VecDeque};

use super::NodeId;
use crate::entry::{Cargo, Notice};
use crate::lanes::LaneId;

/// Each has a flag, which says whether it is sure to answer a call.
pub(crate) struct Helpers<C: Cargo>(BTreeMap<(LaneId, NodeId), (C::Helper, bool)>);

impl<C: Cargo> Helpers<C> {
    pub(super) fn new() -> Self {
        Self(BTreeMap::new())
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn nodes(&self) -> impl Iterator<Item = NodeId> {
        self.0.keys().map(|&(_, node)| node)
    }

    /// Returns the helper that this one replaces.
    pub(crate) fn add(
        &mut self,
        at: (LaneId, NodeId),
        helper: C::Helper,
        is_sure: bool,
    ) -> Option<C::Helper> {
        self.0.insert(at, (helper, is_sure)).map(|(former, _)| former)
    }

    pub(super) fn node_has_moved(
        &mut self,
        lane: LaneId,
        node: NodeId,
        calls: &mut VecDeque<Notice<C>>,
    ) {
        calls.extend(self.0.remove(&(lane, node)).map(|(helper, _)| Notice::Call(helper)));
    }

    /// Calls helpers to a free seat, until one is sure to answer.
    pub(super) fn call_one_of(&mut self, lane: LaneId, calls: &mut VecDeque<Notice<C>>) {
        while let Some((&at, _)) = self.0.range((lane, 0)..=(lane, NodeId::MAX)).next()
            && let Some((helper, is_sure)) = self.0.remove(&at)
        {
            calls.push_back(Notice::Call(helper));
            if is_sure {
                return;
            }
        }
    }
}
