//! Exact simplification: the result decides as the original on every `f32` observation.

use crate::{Node, Tree, largest_f32_at_most};

impl Tree {
    /// Drops branches that no observation reaches, and splits that one child could do without.
    pub fn simplified(&self) -> Tree {
        if self.network().is_some() {
            return self.clone();
        }
        let mut pruner = Pruner {
            nodes: self.nodes().to_vec(),
            features: self.features().len(),
            ranges: vec![
                (f64::NEG_INFINITY, f64::INFINITY);
                self.features().len() + self.sums().len()
            ],
        };
        pruner.prune(0);
        self.with_nodes(&pruner.nodes)
            .expect("a part of a valid tree is valid")
    }
}

#[derive(Clone, Copy)]
enum Side {
    Le,
    Gt,
}

struct Pruner {
    nodes: Vec<Node>,
    features: usize,
    /// For each feature and then each sum, the least and the greatest value that reach the current node. Each sum is
    /// taken to be independent of the rest, which can only keep more of the tree.
    ranges: Vec<(f64, f64)>,
}

impl Pruner {
    /// Overwrites `nodes[at]` with a subtree that decides alike within the current ranges.
    fn prune(&mut self, at: usize) {
        self.nodes[at] = self.first_open(at);
        let Node::Split {
            feature,
            threshold,
            le,
            gt,
        } = self.nodes[at]
        else {
            return;
        };
        self.within(feature, threshold, Side::Le, |this| this.prune(le));
        self.within(feature, threshold, Side::Gt, |this| this.prune(gt));
        if self.within(feature, threshold, Side::Le, |this| this.agree(le, gt)) {
            self.nodes[at] = self.nodes[gt];
        } else if self.within(feature, threshold, Side::Gt, |this| this.agree(le, gt)) {
            self.nodes[at] = self.nodes[le];
        }
    }

    /// The first node from `at` down that the current ranges do not decide.
    fn first_open(&self, mut at: usize) -> Node {
        while let Node::Split {
            feature,
            threshold,
            le,
            gt,
        } = self.nodes[at]
        {
            let (low, high) = self.ranges[feature];
            if high <= threshold {
                at = le;
            } else if low > threshold {
                at = gt;
            } else {
                break;
            }
        }
        self.nodes[at]
    }

    /// Whether two subtrees choose the same action everywhere in the current ranges.
    fn agree(&mut self, one: usize, other: usize) -> bool {
        let (node, rest) = match (self.first_open(one), self.first_open(other)) {
            (Node::Leaf(one), Node::Leaf(other)) => return one == other,
            (Node::Leaf(_), split) => (split, one),
            (split, _) => (split, other),
        };
        let Node::Split {
            feature,
            threshold,
            le,
            gt,
        } = node
        else {
            unreachable!("two leaves were handled above")
        };
        self.within(feature, threshold, Side::Le, |this| this.agree(le, rest))
            && self.within(feature, threshold, Side::Gt, |this| this.agree(gt, rest))
    }

    /// Runs `work` with the ranges narrowed to one side of a split that they leave open.
    fn within<T>(
        &mut self,
        feature: usize,
        threshold: f64,
        side: Side,
        work: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let (low, high) = self.ranges[feature];
        let cut = largest_f32_at_most(threshold);
        let (last, first) = match feature < self.features {
            true => (cut.into(), cut.next_up().into()),
            false => (threshold, threshold.next_up()),
        };
        self.ranges[feature] = match side {
            Side::Le => (low, last),
            Side::Gt => (first, high),
        };
        let result = work(self);
        self.ranges[feature] = (low, high);
        result
    }
}
