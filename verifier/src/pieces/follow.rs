//! Following one piece through one period.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use soundwood_envs::Action;

use super::check::{Arrived, Watch, arrive, holds, is_defined};
use super::piece::{Fork, Piece, Runs, Site, substitute};
use super::plan::Plan;
use super::refine::Standing;
use crate::Meter;
use crate::arithmetic::Interval;
use crate::picture::Canvas;
use crate::problem::{Decision, Problem, Stage, Stages};
use crate::program::Hull;
use crate::step::{Failure, Flow, SafeBox, State, Stepper, Tiles};

/// What became of a piece's runs in a period.
pub enum Progress {
    /// They go on.
    Moved,
    /// They satisfy the claim.
    Done,
    /// There are none.
    Empty,
}

/// One thread's working memory. Nothing in it affects a result.
pub struct Follower {
    tools: FxHashMap<(usize, usize), (Stepper, Flow)>,
    tiles: Option<Tiles>,
    stages: Stages,
    safe: SafeBox,
    values: Vec<Interval>,
}

/// One period of one piece.
pub struct Period<'a> {
    problem: &'a Problem<'a>,
    plan: &'a Plan,
    meter: &'a Meter,
    stage: Arc<Stage>,
    pub stepper: &'a mut Stepper,
    flow: &'a mut Flow,
    tiles: &'a mut Option<Tiles>,
    safe: &'a mut SafeBox,
    values: &'a mut Vec<Interval>,
    piece: &'a mut Piece,
    /// Whether the stepper's first rows hold the piece's state.
    loaded: bool,
    /// How the piece stood once it was ready to move.
    pub standing: Option<Standing>,
    /// If any runs have met the goal, even in a period that then fails: the control instant by which they have.
    pub arrival: Option<u64>,
    /// Receives the pieces that part from this one.
    others: &'a mut Vec<Box<Piece>>,
    canvas: &'a mut Canvas,
}

impl Follower {
    pub fn new(problem: &Problem, plan: &Plan) -> Self {
        Self {
            tools: FxHashMap::default(),
            tiles: Tiles::new(problem, &plan.scales, 1)
                .filter(|_| plan.is_linear && problem.is_continuous()),
            stages: Stages::default(),
            safe: SafeBox::default(),
            values: Vec::new(),
        }
    }

    pub fn period<'a>(
        &'a mut self,
        (problem, plan, meter): (&'a Problem<'a>, &'a Plan, &'a Meter),
        piece: &'a mut Piece,
        others: &'a mut Vec<Box<Piece>>,
        canvas: &'a mut Canvas,
    ) -> Period<'a> {
        let key = (piece.runs.region.polytope.dimension(), piece.effort.level);
        let (stepper, flow) = self
            .tools
            .entry(key)
            .or_insert_with(|| plan.tools(key.0, key.1));
        let stage = self.stages.at(problem, piece.period);
        let (tiles, safe, values) = (&mut self.tiles, &mut self.safe, &mut self.values);
        Period {
            problem,
            plan,
            meter,
            stage,
            stepper,
            flow,
            tiles,
            safe,
            values,
            piece,
            loaded: false,
            standing: None,
            arrival: None,
            others,
            canvas,
        }
    }
}

impl Period<'_> {
    pub fn run(&mut self) -> Result<Progress, Failure> {
        if self.piece.state.hull.is_empty() {
            self.begin();
        }
        self.piece.state.refresh(&self.problem.fresh);
        self.loaded = false;
        self.stepper.models.effort += 400;
        if self.piece.runs.region.was_halved() {
            self.refit();
        }
        if let Some(progress) = self.instant()? {
            return Ok(progress);
        }
        let Some(action) = self.decide()? else {
            return Ok(Progress::Empty);
        };
        if self.piece.runs.region.was_cut() && !self.plan.is_linear {
            self.refit();
        }
        self.standing = (!self.plan.is_linear).then(|| self.piece.standing(self.plan));
        let progress = match self.problem.is_continuous() {
            false => self.map(action)?,
            true if self.affine(action)? => Progress::Moved,
            true => self.integrate(action)?,
        };
        self.piece.period += 1;
        Ok(progress)
    }

    /// Gives the piece its state at time 0.
    fn begin(&mut self) {
        let start = self.piece.runs.start;
        let ranges = self.problem.starts[start].iter().copied();
        let mut state = State::new(self.stepper.basis(), ranges);
        for (parameter, &variable) in self.plan.parameters[start].iter().enumerate() {
            state.tie(
                variable,
                parameter,
                self.problem.starts[start][variable].into(),
            );
        }
        self.piece.state = state;
        // The errors of variables that are no parameters are there from the start.
        self.piece.effort.allowance = self
            .piece
            .effort
            .allowance
            .max(10.0 * self.piece.error(self.plan));
    }

    fn load(&mut self) {
        if !std::mem::replace(&mut self.loaded, true) {
            self.stepper.load(&self.piece.state);
        }
        self.stepper.ranges.clone_from(&self.piece.state.hull);
    }

    /// Narrows the state's hull to what the region allows.
    fn tighten(&mut self) {
        self.load();
        for (variable, hull) in self.piece.state.hull.iter_mut().enumerate() {
            *hull = hull.narrowed(
                self.piece
                    .runs
                    .region
                    .range_of_row(&self.stepper.models, variable),
            );
        }
    }

    fn binds(&self) -> bool {
        self.piece.period >= self.problem.property.after
    }

    /// Notes that the runs are in `tube` for `length` periods from now.
    fn visit(&mut self, tube: Option<&[Interval]>, length: u64) {
        let binds = self.binds();
        let tube = tube.unwrap_or(&self.piece.state.hull);
        if binds {
            self.piece
                .bounds
                .iter_mut()
                .zip(tube)
                .for_each(|(bounds, range)| *bounds = bounds.hull(*range));
        }
        self.canvas.add(
            self.piece.period,
            self.piece.period + length,
            &tube[..self.problem.carried],
        );
    }

    /// Checks the conditions at the control instant. Returns `None` if some runs must go on.
    fn instant(&mut self) -> Result<Option<Progress>, Failure> {
        let (stage, period) = (self.stage.clone(), self.piece.period);
        let last = period == self.problem.end();
        let (always, at_end) = (
            stage.conditions.always.as_ref(),
            stage.conditions.at_end.as_ref(),
        );
        let is_safe = !self.binds()
            || self.safe.holds(
                &stage,
                &self.piece.state.hull[..self.problem.carried],
                &self.problem.passing,
            );
        for condition in always
            .filter(|_| !is_safe)
            .into_iter()
            .chain(at_end.filter(|_| last))
        {
            if condition.truth(&self.piece.state.hull, self.values) != Some(true) {
                self.load();
                holds(condition, self.stepper, &self.piece.runs.region)
                    .then_some(())
                    .ok_or(Failure::Coarse)?;
            }
        }
        self.visit(None, 0);
        let arrived = match stage
            .conditions
            .goal
            .as_ref()
            .map(|goal| (goal, goal.truth(&self.piece.state.hull, self.values)))
        {
            None if last => return Ok(Some(Progress::Done)),
            None | Some((_, Some(false))) => Arrived::None,
            Some((_, Some(true))) => Arrived::All,
            Some((goal, None)) => {
                self.load();
                let region = &mut self.piece.runs.region;
                is_defined(goal, self.stepper, region, self.values)
                    .then_some(())
                    .ok_or(Failure::Undefined)?;
                arrive(goal, self.stepper, region)
            }
        };
        self.arrival = (arrived > Arrived::None).then_some(period);
        match (arrived, last) {
            (Arrived::All, _) => Ok(Some(Progress::Done)),
            (_, true) => Err(Failure::Coarse),
            (_, false) => Ok(None),
        }
    }

    /// The action of the runs that go on in this piece, if any do.
    fn decide(&mut self) -> Result<Option<Action>, Failure> {
        let (stage, rules) = (self.stage.clone(), &self.problem.rules);
        let program = &stage.features;
        program.evaluate(&self.piece.state.hull, self.values);
        let mut features: smallvec::SmallVec<[Interval; 8]> = program
            .outputs
            .iter()
            .map(|&slot| self.values[slot])
            .collect();
        if features.iter().all(|range| range.is_defined())
            && !self.piece.runs.has_parted_in(self.piece.period)
            && let Decision::Act(action) = rules.decide(0, &features)
        {
            return Ok(Some(action));
        }

        self.load();
        program.run(
            &mut self.stepper.models,
            &mut self.stepper.ranges,
            &mut Hull,
            false,
        );
        let site = Site {
            period: self.piece.period,
            program: 0,
            guard: 0,
        };
        let mut fork = Fork {
            runs: &mut self.piece.runs,
            aside: Vec::new(),
            site,
            empty: false,
        };
        for (range, &slot) in features.iter_mut().zip(&program.outputs) {
            *range = self.stepper.ranges[slot];
            range.is_defined().then_some(()).ok_or(Failure::Undefined)?;
        }
        let quantities: Vec<_> = program
            .outputs
            .iter()
            .map(|&slot| fork.runs.region.of_row(&self.stepper.models, slot))
            .collect();
        let (mut node, mut parted) = (0, None);
        let mut sides = Vec::new();
        let action = loop {
            if parted.replace(fork.aside.len()) != Some(fork.aside.len()) {
                for (range, quantity) in features.iter_mut().zip(&quantities) {
                    *range = range.narrowed(fork.runs.region.range(quantity));
                }
            }
            let test = match rules.first_open(node, &|_| None) {
                Decision::Act(action) => break action,
                Decision::Open(test) => test,
            };
            let is_new = fork
                .runs
                .taken(Site {
                    guard: test.node as u32,
                    ..site
                })
                .is_none();
            let side = match (is_new, test.side_of(features[test.feature])) {
                (true, Some(side)) => side,
                _ => match rules.decide(node, &features) {
                    Decision::Act(action) if is_new => break action,
                    _ => fork.part(test.node, &quantities[test.feature], test.level),
                },
            };
            features[test.feature] = features[test.feature].narrowed(side.of(test.level));
            sides.push(test.feature);
            node = test.child(side);
        };
        let Fork { aside, empty, .. } = fork;
        self.set_aside(aside);
        for feature in sides {
            if let Some(hull) = self.piece.state.hull.get_mut(program.outputs[feature]) {
                *hull = features[feature];
            }
        }
        if self.plan.is_linear && self.piece.runs.has_parted_in(self.piece.period) {
            self.tighten();
        }
        Ok((!empty).then_some(action))
    }

    /// Makes a piece, at the start of this period, of each of the runs that parted from this one.
    fn set_aside(&mut self, aside: Vec<Runs>) {
        for runs in aside {
            self.piece.weight /= 2.0;
            self.others.push(Box::new(self.piece.with(runs)));
            self.stepper.models.effort += 1500;
        }
    }

    /// Fits the frame to the region, so that the models' higher terms shrink with it.
    fn refit(&mut self) {
        let slopes = self.piece.slopes(&self.plan.scales);
        if let Some(old) = self.piece.runs.region.refit(&slopes) {
            substitute(&mut self.piece.state, self.stepper, &old);
            let blame = |j: usize| {
                old.iter()
                    .zip(self.piece.blame)
                    .map(|((slope, _), blame)| blame * slope[j].powi(2))
                    .sum()
            };
            self.piece.blame = std::array::from_fn(blame);
        }
        self.stepper.models.effort += 500 * self.stepper.basis().parameters.pow(2) as u64;
        self.loaded = false;
        self.tighten();
    }

    fn map(&mut self, action: Action) -> Result<Progress, Failure> {
        let stage = self.stage.clone();
        let map = stage.dynamics(self.problem, action);
        self.load();
        let site = Site {
            period: self.piece.period,
            program: 1 + action.0,
            guard: 0,
        };
        let mut fork = Fork {
            runs: &mut self.piece.runs,
            aside: Vec::new(),
            site,
            empty: false,
        };
        map.run(
            &mut self.stepper.models,
            &mut self.stepper.ranges,
            &mut fork,
            false,
        );
        let Fork { aside, empty, .. } = fork;
        self.set_aside(aside);
        if empty {
            return Ok(Progress::Empty);
        }
        self.stepper
            .finish(&mut self.piece.state, |variable| map.outputs[variable])?;
        if self.plan.is_linear && self.piece.runs.region.was_cut() {
            self.loaded = false;
            self.tighten();
        }
        Ok(Progress::Moved)
    }

    /// Moves on by a tile's map, if the flow is affine and a box around the period settles the conditions.
    fn affine(&mut self, action: Action) -> Result<bool, Failure> {
        let (problem, stage, carried) = (self.problem, self.stage.clone(), self.problem.carried);
        if !stage.dynamics(problem, action).is_affine() || self.piece.effort.level > 0 {
            return Ok(false);
        }
        self.load();
        let binds = self.binds();
        let Some(tiles) = self.tiles else {
            return Ok(false);
        };
        let Piece { state, runs, .. } = self.piece;
        let Ok(tile) = tiles.tile(problem, &stage, Some(action), &state.hull[..carried]) else {
            return Ok(false);
        };
        let (variables, models) = (state.hull.len(), &mut self.stepper.models);
        models.reserve(2 * variables);
        self.stepper.ranges.extend_from_slice(&state.hull);
        let mut tube: smallvec::SmallVec<[Interval; 8]> = state.hull[..carried]
            .iter()
            .chain(&problem.passing)
            .copied()
            .collect();
        for (variable, (constant, terms)) in tile.sums.iter().enumerate() {
            models.linear(variables + variable, *constant, 0, terms);
            let range = runs.region.range_of_row(models, variables + variable);
            self.stepper.ranges[variables + variable] = range;
            tube[variable] = tube[variable].hull(range) + tile.bows[variable];
        }
        if (binds && !self.safe.holds(&stage, &tube[..carried], &problem.passing))
            || stage
                .conditions
                .goal
                .as_ref()
                .is_some_and(|goal| goal.truth(&tube, self.values) != Some(false))
        {
            return Ok(false);
        }
        self.stepper.finish(state, |variable| {
            if variable < carried {
                variables + variable
            } else {
                variable
            }
        })?;
        self.visit(Some(&tube), 1);
        Ok(true)
    }

    fn integrate(&mut self, action: Action) -> Result<Progress, Failure> {
        let (stage, level) = (self.stage.clone(), self.piece.effort.level as u32);
        let rates = stage.dynamics(self.problem, action);
        let mut conditions = stage.conditions.as_ref();
        conditions.always = conditions.always.filter(|_| self.binds());
        let spare = stage
            .conditions
            .iter()
            .map(|condition| condition.slots())
            .max()
            .unwrap_or(0);

        self.flow.begin_period(self.piece.stride);
        let mut arrived = false;
        while !(arrived || self.flow.period_is_over()) {
            self.flow
                .stride(rates, self.stepper, &self.piece.state, spare)?;
            if self.flow.stride.start > 0.0 && self.meter.check().is_err() {
                return Err(Failure::Coarse);
            }
            let tube: smallvec::SmallVec<[Interval; 8]> = self.flow.stride.tube[..].into();
            self.visit(Some(&tube), 1);
            let stride = &self.flow.stride;
            let mut watch = Watch {
                conditions,
                stride,
                stepper: self.stepper,
                region: &mut self.piece.runs.region,
                goal_depth: 2 + 4 * level,
                spans: 100 << level,
                values: self.values,
                arrived: Arrived::None,
            };
            let result = watch.run();
            if watch.arrived > Arrived::None {
                self.arrival = Some(self.piece.period + 1);
            }
            arrived = result?;
            self.flow.land(self.stepper, &mut self.piece.state)?;
        }
        self.piece.stride = self.flow.hint;

        Ok(if arrived {
            Progress::Done
        } else {
            Progress::Moved
        })
    }
}
