//! The policy as deployed, lowered to the tape: each test is about one of its nodes, before sensor noise and the cast to
//! `f32`. This is all that the rules know of a policy.

use rustc_hash::FxHashMap;
use soundwood_envs::{Action, Decimal, Id, Operator, System, Tape};
use soundwood_trees::{Node, Tree, largest_f32_at_most};

use crate::arithmetic::network::Ending;
use crate::arithmetic::{Enclosure, Interval, up};
use crate::program::Side;

/// The relative error of a weighted reading: a cast to `f32`, and the roundings of a sum of up to a million doubles.
pub(super) const READING_ERROR: f64 = 0.505 * f32::EPSILON as f64;

/// A tournament of more actions has too many paths for a rule that goes down each.
const FEW_SCORES: usize = 12;

/// One feature that a test reads.
#[derive(Clone, Copy, Debug)]
pub struct Term {
    /// An index into the problem's features.
    pub feature: usize,
    /// The same feature's index in the system.
    pub sensor: usize,
    pub weight: f64,
    /// At least its sensor error, and the smallest `f32`.
    noise: f64,
}

/// Goes to the low side if the weighted sum of the readings is at most the threshold. A test of the gap between two of a
/// network's scores has no terms, and may go either way at 0.
#[derive(Clone, Debug)]
pub struct Test {
    /// The node's index in the simplified tree.
    pub node: usize,
    /// The index, among the problem's features, of the same sum without noise or rounding.
    pub quantity: usize,
    pub terms: Vec<Term>,
    threshold: f64,
    /// For a test of one feature as it is: a reading below this goes to the low side and one above it to the high side,
    /// and where one goes that is exactly there.
    pub cut: Option<(f64, Side)>,
    /// With a cut, the [level](Self::level); without, the threshold.
    base: Interval,
    children: [usize; 2],
}

impl Test {
    pub fn child(&self, side: Side) -> usize {
        self.children[side as usize]
    }

    /// A quantity below this goes to the low side and one above it to the high side, under any sensor noise, while each
    /// feature lies in its `range`.
    #[inline(always)]
    pub fn level(&self, range: impl Fn(usize) -> Interval) -> Interval {
        if self.cut.is_some() {
            return self.base;
        }
        let error = |term: &Term| match range(term.feature).magnitude() + term.noise {
            size if size < 0.5 * f64::from(f32::MAX) => {
                term.weight.abs() * (term.noise + READING_ERROR * size)
            }
            _ => f64::INFINITY,
        };
        // The spare hundredth of `READING_ERROR` covers this sum's own rounding, but for the noise's part.
        match up(self.terms.iter().map(error).sum::<f64>() * (1.0 + 1e-9)) {
            error if error < 1e200 => self.base + Interval::around_zero(error),
            _ => Interval::ENTIRE,
        }
    }

    /// The side to which the test surely goes while each feature lies in its `range`.
    #[inline(always)]
    pub fn side(&self, range: impl Fn(usize) -> Interval) -> Option<Side> {
        self.side_of(range(self.quantity), self.level(range))
    }

    /// The side to which every quantity in `range` goes, given the test's level.
    #[inline(always)]
    pub fn side_of(&self, range: Interval, level: Interval) -> Option<Side> {
        let tie = self.cut.map(|cut| cut.1);
        if range.hi < level.lo || (range.hi == level.lo && tie == Some(Side::Low)) {
            Some(Side::Low)
        } else if range.lo > level.hi || (range.lo == level.hi && tie == Some(Side::High)) {
            Some(Side::High)
        } else {
            None
        }
    }

    /// The side to which it goes for noisy readings in these ranges. Every operation of the deployed sum is monotone.
    pub fn side_of_readings(&self, reading: impl Fn(&Term) -> Interval) -> Option<Side> {
        (!self.terms.is_empty() && (self.cut.is_some() || self.base.width() == 0.0))
            .then_some(())?;
        let [lo, hi] = sum_of_readings(self.terms.iter().map(|term| (term.weight, reading(term))))?;
        let side = |sum: f64| {
            if sum <= self.threshold {
                Side::Low
            } else {
                Side::High
            }
        };
        (side(lo) == side(hi)).then(|| side(lo))
    }
}

/// The least and greatest deployed sum of these weights and noisy readings.
pub(super) fn sum_of_readings(terms: impl Iterator<Item = (f64, Interval)>) -> Option<[f64; 2]> {
    let (mut lo, mut hi) = (0.0, 0.0);
    for (weight, range) in terms {
        let [a, b] = [range.lo, range.hi].map(|end| weight * f64::from(end as f32));
        (range.is_defined() && (a + b).is_finite()).then_some(())?;
        (lo, hi) = (lo + a.min(b), hi + a.max(b));
    }
    Some([lo, hi])
}

#[derive(Clone, Debug)]
pub(super) enum Rule {
    Act(Action),
    Test(Test),
}

#[derive(Clone, Copy, Debug)]
pub enum Decision<'a> {
    Act(Action),
    /// The first test that may go either way, where that matters.
    Open(&'a Test),
}

/// A tree's nodes, or a tournament of a network's scores, in which a node may have several parents. The root is at 0.
#[derive(Debug)]
pub struct Policy {
    pub(super) rules: Vec<Rule>,
    /// How many actions take part in the tournament.
    scores: usize,
}

impl Policy {
    /// Without a tree, the action is always the first.
    pub(super) fn lower(tree: Option<&Tree>, lowering: &mut Lowering) -> Self {
        let Some(tree) = tree else {
            return Self::tournament(1, 0);
        };
        if let (Some(network), []) = (tree.network(), tree.controls()) {
            return Self::tournament(network.outputs(), lowering.features.len());
        }
        let rule = |(node, rule): (usize, &Node)| match *rule {
            Node::Leaf(action) => Rule::Act(action),
            Node::Split {
                feature,
                threshold,
                le,
                gt,
            } => Rule::Test(lowering.test(
                node,
                &Vec::from_iter(tree.terms(feature)),
                threshold,
                [le, gt],
            )),
        };
        Self::of_tree(tree.nodes().iter().enumerate().map(rule).collect())
    }

    pub(super) fn of_tree(rules: Vec<Rule>) -> Self {
        Self { rules, scores: 0 }
    }

    /// The best action so far meets each later one in turn. The quantities are the [gaps](Ending::Gaps), from `first` on.
    fn tournament(actions: usize, first: usize) -> Self {
        let test = |(best, next): (usize, usize)| {
            Rule::Test(Test {
                node: Ending::gap(best, next),
                quantity: first + Ending::gap(best, next),
                terms: Vec::new(),
                threshold: 0.0,
                cut: None,
                base: Interval::ZERO,
                children: [best, next].map(|winner| Ending::gap(winner, next + 1)),
            })
        };
        let pairs = (1..actions).flat_map(|next| (0..next).map(move |best| (best, next)));
        let winners = (0..actions).map(|action| Rule::Act(Action::at(action)));
        Self {
            rules: pairs.map(test).chain(winners).collect(),
            scores: actions,
        }
    }

    /// Whether a rule can afford to go down every path.
    pub fn has_few_paths(&self) -> bool {
        self.scores <= FEW_SCORES
    }

    /// Whether no node has two parents.
    pub fn is_tree(&self) -> bool {
        self.scores <= 2
    }

    pub fn has_tests(&self) -> bool {
        self.rules.len() > 1
    }

    pub fn nodes(&self) -> usize {
        self.rules.len()
    }

    /// Each comes after the tests above it.
    pub fn tests(&self) -> impl Iterator<Item = &Test> {
        (0..self.rules.len()).filter_map(|node| match self.at(node) {
            Decision::Open(test) => Some(test),
            Decision::Act(_) => None,
        })
    }

    #[inline(always)]
    pub fn at(&self, node: usize) -> Decision<'_> {
        match &self.rules[node] {
            Rule::Act(action) => Decision::Act(*action),
            Rule::Test(test) => Decision::Open(test),
        }
    }

    /// The first node from `node` down that `side` leaves open, or the leaf that it leads to.
    #[inline(always)]
    pub fn descend(&self, mut node: usize, side: &impl Fn(&Test) -> Option<Side>) -> usize {
        while let Rule::Test(test) = &self.rules[node]
            && let Some(side) = side(test)
        {
            node = test.child(side);
        }
        node
    }

    /// What the subtree at `node` does with features in these ranges, under any sensor noise.
    #[inline(always)]
    pub fn decide(&self, node: usize, features: &[Interval]) -> Decision<'_> {
        self.decide_by(node, &|test: &Test| test.side(|feature| features[feature]))
    }

    /// What the subtree at `node` does, given the side to which each test surely goes.
    #[inline(always)]
    pub fn decide_by(&self, node: usize, side: &impl Fn(&Test) -> Option<Side>) -> Decision<'_> {
        match self.at(self.descend(node, side)) {
            Decision::Open(test) => self
                .agreed(test, side)
                .map_or(Decision::Open(test), Decision::Act),
            act => act,
        }
    }

    /// Each leaf that features in these `ranges` may reach, with their ranges there. They also lie in `bounds`.
    pub fn leaves<'p>(
        &'p self,
        ranges: &[Interval],
        bounds: &'p [Interval],
    ) -> impl Iterator<Item = (Action, Vec<Interval>)> + use<'p> {
        let mut open = vec![(0, ranges.to_vec())];
        std::iter::from_fn(move || {
            loop {
                let (node, ranges) = open.pop()?;
                let test = match self.at(node) {
                    Decision::Act(action) => return Some((action, ranges)),
                    Decision::Open(test) => test,
                };
                let level = test.level(|feature| bounds[feature]);
                let decided = test.side_of(ranges[test.quantity], level);
                let sides = [Side::Low, Side::High].into_iter();
                for side in sides.filter(|&side| decided.is_none_or(|only| only == side)) {
                    let mut part = ranges.clone();
                    part[test.quantity] = part[test.quantity].narrowed(side.of(level));
                    open.push((test.child(side), part));
                }
            }
        })
    }

    /// The action of every leaf that can be reached through an open test, if they all have the same.
    fn agreed(&self, test: &Test, side: &impl Fn(&Test) -> Option<Side>) -> Option<Action> {
        let action = |child: usize| match self.at(self.descend(child, side)) {
            Decision::Act(action) => Some(action),
            Decision::Open(test) => self.agreed(test, side),
        };
        action(test.children[0]).filter(|&low| action(test.children[1]) == Some(low))
    }
}

/// Adds each test's quantity to the tape and to the features, which must have every feature that the tests read.
pub(super) struct Lowering<'l> {
    system: &'l System,
    tape: &'l mut Tape,
    pub features: &'l mut Vec<Id>,
    indices: FxHashMap<Id, usize>,
}

impl<'l> Lowering<'l> {
    pub fn new(system: &'l System, tape: &'l mut Tape, features: &'l mut Vec<Id>) -> Self {
        let indices = features.iter().copied().zip(0..).collect();
        Self {
            system,
            tape,
            features,
            indices,
        }
    }

    fn index(&mut self, id: Id) -> usize {
        *self.indices.entry(id).or_insert_with(|| {
            self.features.push(id);
            self.features.len() - 1
        })
    }

    fn noise(&self, sensor: usize) -> f64 {
        Interval::decimal(self.system.noise[sensor]).hi
    }

    fn test(
        &mut self,
        node: usize,
        weights: &[(usize, f64)],
        threshold: f64,
        children: [usize; 2],
    ) -> Test {
        let [(sensor, 1.0)] = *weights else {
            return self.oblique(node, weights, Interval::point(threshold), children);
        };
        let (cut, tie) = rounding_boundary(largest_f32_at_most(threshold));
        let base = match self.noise(sensor) {
            0.0 => Interval::point(cut),
            // The simulator rounds the noisy sum to a double first.
            noise => Interval::new(cut.next_down(), cut.next_up()) + Interval::around_zero(noise),
        };
        let terms = self.terms(weights);
        Test {
            node,
            quantity: terms[0].feature,
            terms,
            threshold,
            cut: Some((cut, tie)),
            base,
            children,
        }
    }

    /// A test of a weighted sum against a threshold that lies in `base`. Only one that is a point can be decided on readings.
    pub fn oblique(
        &mut self,
        node: usize,
        weights: &[(usize, f64)],
        base: Interval,
        children: [usize; 2],
    ) -> Test {
        let (sum, terms) = (
            weighted_sum(self.tape, &self.system.observe, weights),
            self.terms(weights),
        );
        Test {
            node,
            quantity: self.index(sum),
            terms,
            threshold: base.lo,
            cut: None,
            base,
            children,
        }
    }

    fn terms(&mut self, weights: &[(usize, f64)]) -> Vec<Term> {
        let term = |&(sensor, weight): &(usize, f64)| Term {
            feature: self.index(self.system.observe[sensor]),
            sensor,
            weight,
            noise: up(self.noise(sensor) + f64::from(f32::MIN_POSITIVE)),
        };
        weights.iter().map(term).collect()
    }
}

/// Each weight becomes its shortest decimal, whose error [`READING_ERROR`] covers.
fn weighted_sum(tape: &mut Tape, features: &[Id], weights: &[(usize, f64)]) -> Id {
    let mut sum = None;
    for &(sensor, weight) in weights {
        let weight =
            tape.literal(Decimal::shortest(weight).unwrap_or(Decimal::ZERO.within(weight.abs())));
        let term = tape.combine(Operator::Mul, weight, features[sensor]);
        sum = Some(sum.map_or(term, |sum| tape.combine(Operator::Add, sum, term)));
    }
    sum.unwrap_or_else(|| tape.literal(0))
}

/// The number up to which rounding to `f32` gives at most `largest`, and to which side it rounds itself.
fn rounding_boundary(largest: f32) -> (f64, Side) {
    // Rounding treats infinity as if it were the next power of two.
    let value = |x: f32| f64::from(x).clamp(-2f64.powi(128), 2f64.powi(128));
    let cut = 0.5 * (value(largest) + value(largest.next_up()));
    (
        cut,
        if cut as f32 <= largest {
            Side::Low
        } else {
            Side::High
        },
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cut_parts_doubles_as_the_cast_does() {
        for threshold in [
            0.0, -0.0, 0.1, -0.1, 0.3000001, 21.0, 1e-45, -1e-50, 1e300, -1e300, 16777217.0,
        ] {
            let (cut, tie) = rounding_boundary(largest_f32_at_most(threshold));
            let goes_low = |x: f64| f64::from(x as f32) <= threshold;
            assert!(
                goes_low(cut.next_down()) && !goes_low(cut.next_up()),
                "{threshold}"
            );
            assert_eq!(goes_low(cut), tie == Side::Low);
        }
    }
}
