//! A tree's affine laws as coordinates to tune, and changed copies of them.

use pxfm::{f_asinh as asinh, f_sinh as sinh};
use rand::RngExt;
use soundwood_agents::Spread;
use soundwood_envs::{Affine, Control, Law, Policy};
use soundwood_trees::Tree;

use crate::Random;

/// A gain this close to zero is zero, so that tuning can drop it.
const DEAD_ZONE: f64 = 0.02;

/// For each law and control, its level in the midst of the states that take the law, and the gains that may move. Both are
/// in the control's units, and on the scale of asinh, on which a steep law changes by factors.
pub struct LawCoordinates {
    /// Each law's means, with the deviations of all states.
    spreads: Vec<Spread>,
    /// For each law and control, the features whose gains move.
    moving: Vec<Vec<Vec<usize>>>,
    units: Vec<f64>,
    pub origin: Vec<f64>,
}

impl LawCoordinates {
    /// `may_move` says of a gain, given its feature and whether it is in use, whether it is to be tuned.
    pub fn new(
        tree: &Tree,
        states: &[f32],
        units: &[f64],
        may_move: impl Fn(usize, bool) -> bool,
    ) -> Self {
        let width = tree.features().len();
        let whole = Spread::of(width, states.chunks(width));
        let mut this = Self {
            spreads: Vec::new(),
            moving: Vec::new(),
            units: units.to_vec(),
            origin: Vec::new(),
        };
        for (at, law) in tree.laws().iter().enumerate() {
            let own = states
                .chunks(width)
                .filter(|state| tree.act(state).index() == at);
            let spread = Spread {
                means: if own.clone().next().is_some() {
                    Spread::of(width, own).means
                } else {
                    whole.means.clone()
                },
                deviations: whole.deviations.clone(),
            };
            let function = |(Affine { terms, offset }, unit): (&Affine, &f64)| {
                let level = offset
                    + terms
                        .iter()
                        .map(|&(i, weight)| weight * spread.means[i])
                        .sum::<f64>();
                this.origin.push(asinh(level / unit));
                let weight = |i: usize| terms.iter().find(|term| term.0 == i).map(|term| term.1);
                let moving =
                    Vec::from_iter((0..width).filter(|&i| may_move(i, weight(i).is_some())));
                let place = |&i: &usize| {
                    weight(i).map_or(0.0, |weight| {
                        asinh(weight * spread.deviations[i] / unit) + DEAD_ZONE.copysign(weight)
                    })
                };
                this.origin.extend(moving.iter().map(place));
                moving
            };
            let moving = law.affine().iter().zip(units).map(function).collect();
            this.moving.push(moving);
            this.spreads.push(spread);
        }
        this
    }

    /// The laws at a point, in short decimals.
    pub fn laws(&self, point: &[f64]) -> Vec<Law> {
        let mut point = point.iter();
        let mut law = |(spread, moving): (&Spread, &Vec<Vec<usize>>)| {
            let function = |(moving, &unit): (&Vec<usize>, &f64)| {
                let level = sinh(*point.next().expect("each function has a level"));
                let mut gains = vec![0.0; spread.means.len()];
                for (&i, x) in moving.iter().zip(&mut point) {
                    gains[i] = sinh((x.abs() - DEAD_ZONE).max(0.0).copysign(*x));
                }
                spread.short_law(&gains, level, unit)
            };
            Law::Affine(moving.iter().zip(&self.units).map(function).collect())
        };
        self.spreads
            .iter()
            .zip(&self.moving)
            .map(&mut law)
            .collect()
    }
}

/// The law that holds each control at this share of its range. One with no such point is held as near to 0 as it can be.
pub fn constant(controls: &[Control], share: impl Fn(usize) -> f64) -> Law {
    let function = |(at, Control { low, high, .. }): (usize, &Control)| Affine {
        terms: Vec::new(),
        offset: match high - low {
            width if width.is_finite() => {
                soundwood_trees::short_cut(low + share(at) * width, 0.1 * width)
            }
            _ => 0.0f64.clamp(*low, *high),
        },
    };
    Law::Affine(controls.iter().enumerate().map(function).collect())
}

/// A law for a new leaf: one that holds each control at an end or the middle of its range, some `other` leaf's, or most
/// often the leaf's `own` with some gains scaled.
pub fn variation([own, other]: [&Law; 2], controls: &[Control], random: &mut Random) -> Law {
    const FACTORS: [f64; 6] = [0.0, 0.1, 0.5, 1.0, 1.0, 2.0];
    match random.random_range(0..6) {
        0 => {
            let shares = Vec::from_iter(
                controls
                    .iter()
                    .map(|_| f64::from(random.random_range(0..=2)) / 2.0),
            );
            constant(controls, |at| shares[at])
        }
        1 => other.clone(),
        _ => {
            let mut scaled = |x: f64| {
                crate::tune::short(x * FACTORS[random.random_range(0..FACTORS.len())], 0.0)
            };
            let function = |Affine { terms, offset }: &Affine| Affine {
                offset: scaled(*offset),
                terms: (terms.iter().map(|&(i, weight)| (i, scaled(weight))))
                    .filter(|term| term.1 != 0.0)
                    .collect(),
            };
            Law::Affine(own.affine().iter().map(function).collect())
        }
    }
}

/// Every tree in which one law has lost an offset or a gain. That gain's feature is taken at its mean, or at 0.
pub fn simplifications(tree: &Tree, means: &[f64]) -> Vec<Tree> {
    let mut trees = Vec::new();
    for (at, law) in tree.laws().iter().enumerate() {
        for (control, Affine { terms, offset }) in law.affine().iter().enumerate() {
            let without = |&(dropped, weight): &(usize, f64)| Affine {
                terms: terms
                    .iter()
                    .copied()
                    .filter(|term| term.0 != dropped)
                    .collect(),
                offset: if *offset == 0.0 {
                    0.0
                } else {
                    crate::tune::short(offset + weight * means[dropped], *offset)
                },
            };
            let centred = (*offset != 0.0).then(|| Affine {
                terms: terms.clone(),
                offset: 0.0,
            });
            for function in terms.iter().map(without).chain(centred) {
                let (mut laws, mut functions) = (tree.laws().to_vec(), law.affine().to_vec());
                functions[control] = function;
                laws[at] = Law::Affine(functions);
                trees.push(crate::edit::rebuilt(tree, &laws, tree.nodes()));
            }
        }
    }
    trees
}
