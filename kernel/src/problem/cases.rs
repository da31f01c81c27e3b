//! A clipped law as a small tree: each bounded control is at its low end, free, or at its high end.
//!
//! The tree's tests go the way that the deployed sum does, so under each run's case its control is that of the case's
//! law without the clip. A rule can then cut at a saturation, or bound its sum, as it does for any other test.

use rustc_hash::FxHashMap;
use soundwood_envs::{Action, Affine, Control, Law};

use super::policy::{Lowering, Policy, Rule};
use crate::arithmetic::{Interval, rounding};

/// With more cases, or more nodes, the laws stay clipped.
const MAX_CASES: usize = 100;
const MAX_NODES: usize = 2000;

struct Expansion<'e, 'l> {
    rules: Vec<Rule>,
    lowering: &'e mut Lowering<'l>,
    controls: &'e [Control],
    /// The action of the first case.
    first: usize,
    cases: Vec<Law>,
    known: FxHashMap<(Action, u64), Action>,
}

/// The policy whose leaves are cases, and each case's law. Their actions count on from those of `laws`. `None` if no law
/// saturates, or there are too many.
pub(super) fn expand(
    policy: &Policy,
    laws: &[Law],
    controls: &[Control],
    lowering: &mut Lowering,
) -> Option<(Policy, Vec<Law>)> {
    let ends = |(affine, control): (&Affine, &Control)| {
        let ends = [control.low, control.high]
            .into_iter()
            .filter(|&end| (end as f32).is_finite());
        1.0 + f64::from(!affine.terms.is_empty()) * ends.count() as f64
    };
    let counts = Vec::from_iter(
        laws.iter()
            .map(|law| law.affine().iter().zip(controls).map(ends).product::<f64>()),
    );
    let (total, most) = (
        counts.iter().sum::<f64>(),
        counts.iter().copied().fold(1.0, f64::max),
    );
    (most > 1.0 && total <= MAX_CASES as f64 && most * policy.nodes() as f64 <= MAX_NODES as f64)
        .then_some(())?;
    let mut expansion = Expansion {
        rules: policy.rules.clone(),
        lowering,
        controls,
        first: laws.len(),
        cases: Vec::new(),
        known: FxHashMap::default(),
    };
    for (node, rule) in policy.rules.iter().enumerate() {
        if let Rule::Act(action) = *rule {
            expansion.grow(node, (action, 0), laws[action.index()].affine().to_vec(), 0);
        }
    }
    Some((Policy::of_tree(expansion.rules), expansion.cases))
}

impl Expansion<'_, '_> {
    /// Fills `node` with the cases of a law from one end of a control on; each control has two. `path` names the case so far.
    fn grow(&mut self, node: usize, path: (Action, u64), mut law: Vec<Affine>, end: usize) {
        let Some((affine, control)) = law.get_mut(end / 2).zip(self.controls.get(end / 2)) else {
            let action = Action::at(self.first + self.cases.len());
            let action = *self.known.entry(path).or_insert_with(|| {
                self.cases.push(Law::Affine(law));
                action
            });
            return self.rules[node] = Rule::Act(action);
        };
        let bound = [control.low, control.high][end % 2];
        if affine.terms.is_empty() {
            affine.offset = affine.offset.clamp(control.low, control.high);
        }
        if affine.terms.is_empty() || !(bound as f32).is_finite() {
            return self.grow(node, path, law, end + 1);
        }
        let error = rounding(2, bound.abs() + affine.offset.abs());
        let level = Interval::point(bound - affine.offset) + Interval::around_zero(error);
        let children = [0, 1].map(|child| self.rules.len() + child);
        self.rules.extend([(); 2].map(|()| Rule::Act(path.0)));
        self.rules[node] = Rule::Test(self.lowering.oblique(node, &affine.terms, level, children));
        let mut saturated = law.clone();
        saturated[end / 2] = Affine::of_weights(&[], bound);
        let name = |bit: u64| (path.0, 3 * path.1 + bit);
        let laws = if end.is_multiple_of(2) {
            [saturated, law]
        } else {
            [law, saturated]
        };
        for (side, law) in laws.into_iter().enumerate() {
            self.grow(children[side], name(1 + side as u64), law, end + 1);
        }
    }
}
