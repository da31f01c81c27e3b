//! The runs of a piece: some starts, and the sides that they took so far.

use super::region::{Quantity, Region};
use crate::arithmetic::{Ball, Convolution, Interval, Models, Vector};
use crate::program::{Side, Splitter};
use crate::step::{State, Stepper};

/// A place where runs part: a period, and a test of the tree or a guard of one action's dynamics.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Site {
    pub period: u64,
    /// 0 for the tree, 1 more than the action's index for its dynamics, and counted on from there for its law.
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

    pub fn cuts(&self) -> usize {
        self.region.cuts + self.history.len()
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
    site: Site,
    /// See [`Care::trim`](super::Care::trim).
    trim: f64,
    /// Set if no run is left to go on.
    pub empty: bool,
}

impl<'a> Fork<'a> {
    pub fn new(runs: &'a mut Runs, site: Site, trim: f64) -> Self {
        Self {
            runs,
            aside: Vec::new(),
            site,
            trim,
            empty: false,
        }
    }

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
            if beyond - quantity.rest.width() > self.trim * range.width() {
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

impl Splitter for Fork<'_> {
    fn side(&mut self, guard: usize, models: &Models, row: usize, level: Interval) -> Option<Side> {
        let quantity = self.runs.region.of_row(models, row);
        (!self.empty && quantity.rest.is_defined()).then(|| self.part(guard, &quantity, level))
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
