//! The attack on a goal, a deadline or a short `always`. Its runs start all over the boxes and are jostled a little,
//! so that a tree which passes leaves room for the slivers that sampling misses.

use std::array::from_fn;

use rand::RngExt;
use soundwood_envs::{Horizon, Input, LANES, Lanes, Property};
use soundwood_trees::LaneTree;

use super::Random;
use super::arena::{Arena, Row};

/// Periods between two jostles, and between two changes of noise and disturbances.
const JOSTLE_EVERY: u64 = 4;

/// A claim that lasts longer is watched for this many periods once it binds.
const MAX_WATCH: u64 = 150;

#[derive(Clone, Debug)]
pub struct Volley {
    after: u64,
    /// The last period that is watched.
    end: u64,
    has_always: bool,
    has_goal: bool,
    has_end: bool,
    /// For each state variable, the largest jostle.
    jostles: Vec<f32>,
    /// The largest margin of `always` and of `at_end` that a run can hope for.
    best_margins: [f32; 2],
}

/// From 0 for a hopeless margin, through 1/2 for none, to 1 for the best; a failure is a further step down.
#[inline(always)]
fn grade(share: f32) -> f32 {
    match share >= 0.0 {
        true => 0.6 + 0.4 * share.min(1.0).sqrt(),
        false => 0.4 / (1.0 + (1.0 - share.max(-1e6)).ln()),
    }
}

impl Volley {
    pub fn new(property: &Property, jostles: Vec<f32>, best_margins: [f32; 2]) -> Self {
        let (has_goal, has_end) = (property.eventually.is_some(), property.at_end.is_some());
        let end = match property.horizon {
            Horizon::Periods(end) if has_goal || has_end => end,
            horizon => horizon.end().min(property.after.saturating_add(MAX_WATCH)),
        };
        Self {
            after: property.after,
            end,
            has_always: property.always.is_some(),
            has_goal,
            has_end,
            jostles,
            best_margins,
        }
    }

    /// Returns a grade from 0 to 1, half of it for the worst run, and whether every run satisfied the property.
    pub fn run(
        &self,
        arena: &mut Arena,
        tree: &mut LaneTree,
        force: f32,
        random: &mut Random,
    ) -> (f64, bool) {
        arena.begin(LANES / 4, random);
        // For each run: its least margin of `always`, its greatest of the goal, and the period in which it met that.
        let (mut safety, mut nearness, mut arrival) =
            ([f32::MAX; LANES], [f32::MIN; LANES], [f32::INFINITY; LANES]);
        let mut ending = Lanes([f32::MAX; LANES]);
        for period in 0..=self.end {
            if period >= self.after || self.has_goal {
                let (margins, binds) = (arena.margins(), self.has_always && period >= self.after);
                for lane in 0..LANES {
                    let (is_going, always, goal) = (
                        arrival[lane] == f32::INFINITY,
                        margins.always.0[lane],
                        margins.goal.0[lane],
                    );
                    // A margin that is not a number is the worst.
                    let always = if always.is_nan() { f32::MIN } else { always };
                    safety[lane] = if binds & is_going & (always < safety[lane]) {
                        always
                    } else {
                        safety[lane]
                    };
                    nearness[lane] = if goal > nearness[lane] {
                        goal
                    } else {
                        nearness[lane]
                    };
                    arrival[lane] = if self.has_goal & is_going & (goal >= 0.0) {
                        period as f32
                    } else {
                        arrival[lane]
                    };
                }
                if self.has_end && period == self.end {
                    ending = *margins.at_end;
                }
            }
            if period == self.end || (!self.has_end && !arrival.contains(&f32::INFINITY)) {
                break;
            }
            if period.is_multiple_of(JOSTLE_EVERY) {
                arena.change_weather(random);
                for (row, size) in arena.simulator.state_mut().iter_mut().zip(&self.jostles) {
                    let bits: u32 = random.random();
                    *row = *row
                        + Lanes(from_fn(|lane| {
                            force * size * if bits >> lane & 1 == 1 { 1.0 } else { -1.0 }
                        }));
                }
            }
            arena.step(tree);
        }

        let grades: [f32; LANES] = from_fn(|lane| {
            let goal = match (self.has_goal, arrival[lane].is_finite()) {
                (false, _) => 1.0,
                // Squared, since the grade takes a root: each period's delay costs the same.
                (true, true) => (1.0 - arrival[lane] / (self.end + 1) as f32).powi(2),
                (true, false) => nearness[lane].min(-1e-6),
            };
            let shares = [
                goal,
                safety[lane] / self.best_margins[0],
                ending.0[lane] / self.best_margins[1],
            ];
            shares.map(grade).into_iter().fold(1.0, f32::min)
        });
        let worst = grades.into_iter().fold(1.0, f32::min);
        (
            f64::from(0.5 * worst + 0.5 * grades.iter().sum::<f32>() / LANES as f32),
            worst > 0.5,
        )
    }

    /// The share of undisturbed runs that fail: of `runs`, or of as many as it takes to see `enough` failures.
    /// A lane whose run is over takes the next at once, so that one long run holds no others up.
    pub fn failure_rate(
        &self,
        arena: &mut Arena,
        tree: &mut LaneTree,
        runs: u64,
        enough: u64,
        random: &mut Random,
    ) -> f64 {
        arena.begin(0, random);
        let (mut done, mut failures) = (0, 0);
        while done < runs && failures < enough {
            let periods: Row = *arena.simulator.input(Input::Period);
            let margins = arena.margins();
            let ends: [Option<bool>; LANES] = from_fn(|lane| {
                let (period, holds) = (periods.0[lane] as u64, |margins: &Row| {
                    margins.0[lane] >= 0.0
                });
                match (
                    period >= self.after && !holds(margins.always),
                    self.has_goal && holds(margins.goal),
                ) {
                    (true, _) => Some(false),
                    (_, true) => Some(true),
                    _ => (period >= self.end).then(|| !self.has_goal && holds(margins.at_end)),
                }
            });
            for (lane, holds) in ends
                .into_iter()
                .enumerate()
                .filter_map(|(lane, end)| Some((lane, end?)))
            {
                (done, failures) = (done + 1, failures + u64::from(!holds));
                arena.restart(lane, false, random);
            }
            arena.step(tree);
        }
        failures as f64 / done as f64
    }
}
