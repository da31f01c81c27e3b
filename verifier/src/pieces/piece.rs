//! A piece: some starts, the sides that their runs took so far, and a map from those starts to their present states.

use std::sync::Arc;

use smallvec::SmallVec;

use super::region::{Quantity, Region};
use crate::arithmetic::{Ball, Convolution, Interval, Models, Vector};
use crate::program::{Judge, Side};
use crate::step::{State, Stepper};

/// A place where runs part: a period, and a test of the tree or a guard of one action's dynamics.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Site {
    pub period: u64,
    /// 0 for the tree, and else 1 more than the action's index.
    pub program: u32,
    pub guard: u32,
}

/// The runs that start in `region` and take the sides in `history`.
///
/// A cut must be loosened by the map's error, so the regions of two sides overlap. The history tells them apart.
#[derive(Clone, Debug)]
pub struct Runs {
    /// Which box of starts the region is a part of.
    pub start: usize,
    pub region: Region,
    /// Sorted.
    history: Vec<(Site, Side)>,
}

impl Runs {
    pub fn new(start: usize, dimension: usize) -> Self {
        Self {
            start,
            region: Region::whole(dimension),
            history: Vec::new(),
        }
    }

    /// Runs with no history, for telling the cases of a condition apart.
    pub fn anew(region: Region) -> Self {
        Self {
            start: 0,
            region,
            history: Vec::new(),
        }
    }

    pub fn with(&self, region: Region) -> Self {
        Self {
            start: self.start,
            region,
            history: self.history.clone(),
        }
    }

    pub fn taken(&self, site: Site) -> Option<Side> {
        self.history
            .binary_search_by_key(&site, |entry| entry.0)
            .ok()
            .map(|index| self.history[index].1)
    }

    /// Whether a side was taken at any site of a period.
    pub fn has_parted_in(&self, period: u64) -> bool {
        self.history
            .last()
            .is_some_and(|last| last.0.period >= period)
            && self
                .history
                .binary_search_by_key(&period, |entry| entry.0.period)
                .is_ok()
    }

    fn take(&mut self, site: Site, side: Side) {
        let index = self.history.partition_point(|entry| entry.0 < site);
        self.history.insert(index, (site, side));
    }

    pub fn bytes(&self) -> usize {
        self.region.polytope.bytes() + size_of_val(&self.history[..])
    }
}

/// Parts runs at thresholds and guards. Those on one side go on; the others are set aside, to begin the period again.
pub struct Fork<'a> {
    pub runs: &'a mut Runs,
    pub aside: Vec<Runs>,
    /// The period and program of the sites that are asked about.
    pub site: Site,
    /// Set if no run is left to go on.
    pub empty: bool,
}

impl Fork<'_> {
    /// The side of `level` on which the runs that go on have the quantity.
    pub fn part(&mut self, guard: usize, quantity: &Quantity, level: Interval) -> Side {
        let site = Site {
            guard: guard as u32,
            ..self.site
        };
        let range = self.runs.region.range(quantity);
        if let Some(side) = self.runs.taken(site) {
            // A sharper map than the one that first made this cut may trim the region.
            let beyond = if side == Side::Low {
                range.hi - level.hi
            } else {
                level.lo - range.lo
            };
            if beyond - quantity.rest.width() > 0.02 * range.width() {
                match self.runs.region.side(quantity, level, side) {
                    Some(region) => self.runs.region = region,
                    None => self.empty = true,
                }
            }
            return side;
        }
        if range.hi < level.lo {
            return Side::Low;
        } else if range.lo > level.hi {
            return Side::High;
        }
        let [low, high] =
            [Side::Low, Side::High].map(|side| self.runs.region.side(quantity, level, side));
        let (side, region) = match (low, high) {
            (Some(low), Some(high)) => {
                let mut others = self.runs.with(high);
                others.take(site, Side::High);
                self.aside.push(others);
                (Side::Low, low)
            }
            (Some(low), None) => (Side::Low, low),
            (None, Some(high)) => (Side::High, high),
            (None, None) => {
                self.empty = true;
                return Side::Low;
            }
        };
        self.runs.region = region;
        self.runs.take(site, side);
        side
    }
}

impl Judge for Fork<'_> {
    fn side(&mut self, guard: usize, models: &Models, row: usize, level: Interval) -> Option<Side> {
        let quantity = self.runs.region.of_row(models, row);
        (!self.empty && quantity.rest.is_defined()).then(|| self.part(guard, &quantity, level))
    }
}

#[derive(Clone, Debug)]
pub struct Piece {
    pub runs: Runs,
    /// The control instant that `state` is at.
    pub period: u64,
    /// It has no variables while the piece waits to be followed from its starts.
    pub state: State,
    /// Contains each carried variable so far, from `after` on.
    pub bounds: Vec<Interval>,
    pub effort: Effort,
    /// A rough share of all starts: it halves wherever the piece parts.
    pub weight: f64,
    /// The length of the last stride.
    pub stride: f64,
    /// How much each parameter of the frame has had to do with the errors so far.
    pub blame: Vector,
    /// The logarithm of how much the dynamics have stretched it so far.
    pub stretch: f64,
    /// An earlier state of these runs and maybe others, to which a failed piece can go back.
    pub snapshot: Option<Arc<Snapshot>>,
}

/// A piece as it was at a control instant, when its error was `error`.
#[derive(Debug)]
pub struct Snapshot {
    pub piece: Piece,
    pub error: f64,
}

/// How hard a piece has been tried.
#[derive(Clone, Copy, Debug, Default)]
pub struct Effort {
    /// How often it, and the pieces that it came from, failed and were begun again.
    pub failures: u32,
    /// The precision with which it is followed.
    pub level: usize,
    /// The [size](Region::size) of its region when it last began.
    pub size: f64,
    /// An error up to this is no reason to begin again.
    pub allowance: f64,
}

impl Piece {
    /// A whole box of starts.
    pub fn new(start: usize, parameters: usize, carried: usize, weight: f64) -> Self {
        Self {
            runs: Runs::new(start, parameters),
            period: 0,
            state: State::default(),
            bounds: vec![Interval::EMPTY; carried],
            effort: Effort::default(),
            weight,
            stride: 1.0,
            blame: Vector::default(),
            stretch: 0.0,
            snapshot: None,
        }
    }

    /// The same piece for some of its runs.
    pub fn with(&self, runs: Runs) -> Self {
        Self {
            runs,
            state: self.state.clone(),
            bounds: self.bounds.clone(),
            snapshot: self.snapshot.clone(),
            ..*self
        }
    }

    /// Goes back, with the same runs, to an earlier piece that had them all.
    pub fn go_back(&mut self, earlier: &Self) {
        let mut runs = self.runs.clone();
        runs.region.take_frame(&earlier.runs.region);
        *self = Self {
            effort: self.effort,
            weight: self.weight,
            ..earlier.with(runs)
        };
    }

    /// Each variable's slope in the parameters, in units of its scale.
    pub fn slopes(&self, scales: &[f64]) -> SmallVec<[Vector; 8]> {
        let dimension = self.runs.region.polytope.dimension();
        let slope = |variable: usize| {
            let slope = &self.state.polynomial(variable)[1..=dimension];
            std::array::from_fn(|parameter| {
                slope
                    .get(parameter)
                    .map_or(0.0, |slope| slope / scales[variable])
            })
        };
        (0..self.state.hull.len()).map(slope).collect()
    }

    pub fn bytes(&self) -> usize {
        size_of::<Self>() + self.runs.bytes() + self.state.bytes()
    }
}

/// Rewrites the state in new parameters, given each old one as a slope in them and a ball.
pub fn substitute(state: &mut State, stepper: &mut Stepper, old: &[(Vector, Ball)]) {
    let (variables, monomials) = (state.hull.len(), stepper.basis().monomials());
    // Monomial m is row `first + m`; row `first` itself serves for each variable's error in turn.
    let (first, models) = (variables, &mut stepper.models);
    models.reserve(first + monomials);
    for (parameter, (slope, rest)) in old.iter().enumerate() {
        models.set(first + 1 + parameter, rest.radius, |terms| {
            terms[0] = rest.middle;
            terms[1..=old.len()].copy_from_slice(&slope[..old.len()]);
        });
    }
    for monomial in 1 + old.len()..monomials {
        let (parent, parameter) = models.basis().factors[monomial - 1 - old.len()];
        models.convolve(
            first + monomial,
            Convolution::product(first + parent, first + parameter),
        );
    }
    for variable in 0..variables {
        let (polynomial, radius) = (state.polynomial(variable), state.errors.radii()[variable]);
        models.set(first, 0.0, |terms| {
            (terms[0], terms[monomials + variable]) = (polynomial[0], radius)
        });
        let mut terms: Vec<(Ball, usize)> = polynomial
            .iter()
            .copied()
            .map(Ball::exact)
            .zip(0..)
            .collect();
        terms[0].0 = Ball::ONE;
        models.linear(variable, Ball::default(), first, &terms);
    }
    stepper.store(state, |variable| variable);
}
