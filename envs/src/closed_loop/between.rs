//! What a run does between two of the simulator's steps, where it may cross a thin goal or graze a limit.
//!
//! The run is taken to be the cubic with the state and the rate of both ends. Three values of a margin are taken to
//! bound it; spans that the bound does not clear are halved towards the peak.

use crate::{Id, Input, Layout, Probe, Simulated, Simulator, System};

/// A peak is sought until its span is this small a power of two; a margin within that share of 0 then touches it.
const PEAK_HALVINGS: i32 = 30;
/// The first of two events is sought down to the state's last bit, since `x <= 1` until `x >= 1` turns on it. That is finer
/// than the last bit of the time, so the search is repeated on what is left.
const ZOOMS: usize = 3;

/// A bend the other way may hide a peak of this share of a margin's rise.
const HIDDEN: f64 = 0.125;

/// A moment at which a run is unsafe, or meets its goal.
pub struct Event {
    pub lane: usize,
    pub safe: bool,
    pub met: bool,
}

#[derive(Clone)]
pub struct Between<N> {
    flow: Probe<N>,
    /// The same for all lanes, and for one.
    all: Curve<N>,
    one: Curve<f64>,
}

/// A run through one step.
#[derive(Clone)]
struct Curve<N> {
    layout: Layout,
    /// The truth and the margin of `always`, and of the goal.
    conditions: Probe<N>,
    inputs: Vec<N>,
    /// For each state variable and then for the time: its value at each end, and what its rate there would add in the step.
    ends: Vec<[N; 4]>,
}

impl<N: Simulated> Curve<N> {
    fn new(system: &System, outputs: &[Id]) -> Self {
        Self {
            layout: system.layout(),
            conditions: Probe::new(system, &outputs[..4]),
            inputs: Vec::new(),
            ends: Vec::new(),
        }
    }

    /// The conditions at a `share` of the step.
    fn at(&mut self, share: f64) -> &[N] {
        let (bend, rest) = (share * (1.0 - share), 1.0 - share);
        let rise = share * share * (3.0 - 2.0 * share);
        let [rise, early, late] = [rise, bend * rest, bend * share].map(N::of);
        let places = (0..self.layout.states).chain([self.layout.position(Input::Elapsed)]);
        for (place, &[from, to, first, last]) in places.zip(&self.ends) {
            self.inputs[place] = from + (rise * (to - from) + early * first - late * last);
        }
        self.conditions.read(&self.inputs)
    }
}

/// The most that a margin with these values at the ends and the middle of a span reaches, if it is nowhere more than
/// twice as steep as between them. Where the three lie nearly on a line, any peak is a low one.
#[inline(always)]
fn bound([left, middle, right]: [f64; 3]) -> f64 {
    let (early, late) = (middle - left, right - middle);
    let rise = early.abs().max(late.abs());
    left.max(middle).max(right) + rise.min(HIDDEN * rise + 2.0 * (late - early).abs())
}

impl Curve<f64> {
    /// A share at which the condition with this output has the truth value `wanted`, and whether it only touches that.
    fn seek(&mut self, output: usize, wanted: bool) -> Option<(f64, bool)> {
        let mut found = None;
        let mut height = |share: f64, found: &mut Option<f64>| {
            let values = self.at(share);
            let (truth, margin) = (values[output] != 0.0, values[output + 1]);
            if truth == wanted && !margin.is_nan() {
                found.get_or_insert(share);
            }
            if wanted { margin } else { -margin }
        };
        // The first instant has had its look.
        let mut heights = [height(0.0, &mut None), 0.0, 0.0];
        (heights[1], heights[2]) = (height(0.5, &mut found), height(1.0, &mut found));
        let touch = 0.5f64.powi(PEAK_HALVINGS) * (heights[0].abs() + heights[2].abs());
        let mut from = 0.0;
        for halving in 0..=PEAK_HALVINGS {
            if found.is_some() || !(0.0..).contains(&bound(heights)) {
                return found.map(|share| (share, false));
            }
            let quarter = 0.5f64.powi(halving + 2);
            let [early, late] = [1.0, 3.0].map(|at| height(from + at * quarter, &mut found));
            let all = [heights[0], early, heights[1], late, heights[2]];
            let highest = (0..5).max_by(|&a, &b| all[a].total_cmp(&all[b]));
            let first = highest.unwrap_or(0).clamp(1, 3) - 1;
            from += first as f64 * quarter;
            heights = [all[first], all[first + 1], all[first + 2]];
        }
        // A jump of the margin bounds nothing.
        (heights.iter().all(|height| height.abs() <= 4.0 * touch)).then_some((from, true))
    }

    /// Whether the run is safe, and whether it meets its goal, at the first moment at which either matters.
    fn first_event(&mut self, binds: bool, has_goal: bool) -> Option<(bool, bool)> {
        // Regions that meet at a seam have a margin of 0 there, so only a goal counts when it is touched.
        let unsafe_at = binds
            .then(|| self.seek(0, false))
            .flatten()
            .filter(|found| !found.1);
        let met_at = has_goal.then(|| self.seek(2, true)).flatten();
        let (Some((unsafe_at, _)), Some((met_at, is_touched))) = (unsafe_at, met_at) else {
            return unsafe_at
                .or(met_at)
                .map(|_| (unsafe_at.is_none(), met_at.is_some()));
        };
        if is_touched && met_at < unsafe_at {
            return Some((true, true));
        }
        let mut span = (0.0, unsafe_at.min(met_at));
        for _ in 0..ZOOMS {
            let halve = |(low, high): (f64, f64), _| match low.midpoint(high) {
                middle if self.truths(middle) == (true, false) => (middle, high),
                middle => (low, middle),
            };
            let (low, high) = (0..f64::MANTISSA_DIGITS).fold(span, halve);
            self.zoom(low, high);
            span = (0.0, 1.0);
        }
        Some(self.truths(1.0))
    }

    fn truths(&mut self, share: f64) -> (bool, bool) {
        let values = self.at(share);
        (values[0] != 0.0, values[2] != 0.0)
    }

    /// Keeps only the part between two shares that are next to each other.
    fn zoom(&mut self, low: f64, high: f64) {
        let [from, to] = [low, high].map(|share| {
            self.at(share);
            self.inputs.clone()
        });
        let places = (0..self.layout.states).chain([self.layout.position(Input::Elapsed)]);
        self.ends = places.map(|at| [from[at], to[at], 0.0, 0.0]).collect();
    }
}

impl<N: Simulated> Between<N> {
    /// `outputs` are one claim's, as a [`Watch`](super::Watch) lists them.
    pub fn new(system: &System, outputs: &[Id]) -> Self {
        Self {
            flow: Probe::new(system, system.flow.as_deref().unwrap_or_default()),
            all: Curve::new(system, outputs),
            one: Curve::new(system, outputs),
        }
    }

    pub fn cost(&self) -> usize {
        2 * self.flow.cost() + 3 * (self.all.conditions.cost() + 6 * self.all.layout.states)
    }

    /// The first event of each run in the step that the simulator has taken from the inputs `before`. For a lane that is
    /// watched, `watched` tells whether `always` binds.
    pub fn events(
        &mut self,
        before: &[N],
        simulator: &Simulator<N>,
        has_goal: bool,
        watched: impl Fn(usize) -> Option<bool>,
    ) -> Vec<Event> {
        let (all, one) = (&mut self.all, &mut self.one);
        let (length, clock) = (
            N::of(simulator.substep_length()),
            all.layout.position(Input::Elapsed),
        );
        let starts = self
            .flow
            .read(before)
            .iter()
            .zip(before)
            .zip(simulator.state());
        all.ends.clear();
        (all.ends).extend(starts.map(|((&rate, &from), &to)| [from, to, length * rate, length]));
        all.ends
            .push([before[clock], before[clock] + length, length, length]);
        all.inputs.clear();
        all.inputs
            .extend(simulator.state().iter().chain(&before[all.layout.states..]));
        all.inputs[clock] = before[clock] + length;
        for (ends, &rate) in all.ends.iter_mut().zip(self.flow.read(&all.inputs)) {
            ends[3] = length * rate;
        }

        let margins = [0.0, 0.5, 1.0].map(|share| {
            let values = all.at(share);
            [-values[1], values[3]]
        });
        // A bit for each lane in which a margin may reach 0. Most steps have none.
        let [near_limit, near_goal] = [0, 1].map(|side| {
            let [left, middle, right] = [0, 1, 2].map(|at| &margins[at][side]);
            let is_near = |lane| bound([left.get(lane), middle.get(lane), right.get(lane)]) >= 0.0;
            (0..N::WIDTH).fold(0u64, |bits, lane| bits | u64::from(is_near(lane)) << lane)
        });
        let near = near_limit | if has_goal { near_goal } else { 0 };
        let event = |lane: usize| {
            let binds = watched(lane)? && near_limit >> lane & 1 == 1;
            let has_goal = has_goal && near_goal >> lane & 1 == 1;
            (binds || has_goal).then_some(())?;
            one.inputs.clear();
            one.inputs
                .extend(before.iter().map(|input| input.get(lane)));
            one.ends.clear();
            (one.ends).extend(all.ends.iter().map(|ends| ends.map(|end| end.get(lane))));
            let (safe, met) = one.first_event(binds, has_goal)?;
            Some(Event { lane, safe, met })
        };
        (0..N::WIDTH)
            .take_while(|lane| near >> lane != 0)
            .filter_map(event)
            .collect()
    }
}
