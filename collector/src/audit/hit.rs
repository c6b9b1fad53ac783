//! What a rule points at: a node, and the GPUs in it that it means.

use gpucensus_model::{Gpu, Node, Row};

/// With no GPUs, it means the node as a whole.
#[derive(Clone, Copy)]
pub struct Hit<'a> {
    pub node: &'a Node,
    pub mark: Mark,
}

/// A [`Hit`] as it is kept: it borrows nothing, so it outlasts the snapshot in which it was found.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Mark {
    /// The node's position in the list that the rule was given.
    pub number: u32,
    /// Bit N stands for `node.gpus[N]`. A report has at most 64 GPUs; the rest is room for missing ones.
    positions: u128,
}

impl Mark {
    pub fn on(self, node: &Node) -> Hit<'_> {
        Hit { node, mark: self }
    }

    pub fn is_whole(self) -> bool {
        self.positions == 0
    }

    /// What two marks on one node mean together.
    pub fn joined(self, other: Self) -> Self {
        let is_whole = self.is_whole() || other.is_whole();
        Self { positions: if is_whole { 0 } else { self.positions | other.positions }, ..self }
    }

    /// Of its GPUs in their node.
    pub fn positions(self) -> impl Iterator<Item = usize> {
        let nonzero = |bits: u128| (bits != 0).then_some(bits);
        std::iter::successors(nonzero(self.positions), move |bits| nonzero(bits & (bits - 1)))
            .map(|bits| bits.trailing_zeros() as usize)
    }
}

impl<'a> Hit<'a> {
    /// The whole of `node`, which is at `number` in its list.
    pub fn new(node: &'a Node, number: usize) -> Self {
        Self { node, mark: Mark { number: number as u32, positions: 0 } }
    }

    pub fn whole(self) -> Self {
        self.with(0)
    }

    /// The GPU at `position` in its node, alone.
    pub fn only(self, position: usize) -> Self {
        self.with(1u128.unbounded_shl(position as u32))
    }

    /// The GPUs of its node that pass `test`, if any does.
    pub fn gpus_where(self, test: impl FnMut(&'a Gpu) -> bool) -> Option<Self> {
        self.with(u128::MAX.unbounded_shr(u128::BITS.saturating_sub(self.node.gpus.len() as u32))).narrowed(test)
    }

    /// Those of its GPUs that pass `test`, if any does.
    pub fn narrowed(self, mut test: impl FnMut(&'a Gpu) -> bool) -> Option<Self> {
        let passed = self.mark.positions().filter(|&position| test(&self.node.gpus[position]));
        let positions = passed.fold(0, |bits, position| bits | 1 << position);
        (positions != 0).then(|| self.with(positions))
    }

    pub fn is_whole(self) -> bool {
        self.mark.is_whole()
    }

    pub fn gpu_count(self) -> usize {
        self.mark.positions.count_ones() as usize
    }

    pub fn gpus(self) -> impl Iterator<Item = &'a Gpu> {
        self.mark.positions().map(|position| &self.node.gpus[position])
    }

    pub fn row(self, gpu: &'a Gpu) -> Row<'a> {
        Row { node: self.node, gpu: Some(gpu) }
    }

    fn with(self, positions: u128) -> Self {
        Self { mark: Mark { positions, ..self.mark }, ..self }
    }
}
