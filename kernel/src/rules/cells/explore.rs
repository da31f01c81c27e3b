//! Follows every run from a cell for a few periods, in affine pieces.

use std::array::from_fn;

use multiversion::multiversion;
use soundwood_envs::{Action, Moment};

use super::grid::Lattice;
use super::touch::{Footprint, Plane, Shape};
use super::{Cells, Task};
use crate::arithmetic::{Affine, Ball, Interval, Linear, Polytope};
use crate::problem::Stage;
use crate::rules::{Sketch, contains};
use crate::step::{Linearisation, MAX_MAGNITUDE, State, Workspace};
use crate::{Failure, Tag, require};

/// A piece whose bounding box has more cells than this has outgrown the grid.
const MAX_SPAN: f64 = 1e6;

/// Makes the choices while a cell is explored. Nothing that it does is trusted.
pub trait Guide<const N: usize>: Sketch {
    /// A linearisation of the dynamics that serves this box.
    fn dynamics(
        &mut self,
        stage: &Stage,
        action: Action,
        hull: &[Interval; N],
    ) -> Result<&Fixed<N>, Failure>;

    /// The same of the features.
    fn features(&mut self, stage: &Stage, hull: &[Interval; N]) -> Result<&Linearisation, Failure>;

    /// Whether a piece lands, given its period, the steps that its cell has taken, and its errors in cells.
    fn lands(&self, period: u64, steps: u64, errors: &[f64; N]) -> bool;

    /// Into how many spans an integration step may be cut, where a box around a period does not show that it is safe.
    fn spans(&self) -> u32;
}

/// A linearisation of the dynamics, at a size that the compiler knows.
pub struct Fixed<const N: usize> {
    about: (Tag, Option<Action>),
    domain: [Interval; N],
    map: Linear<N>,
    chord_deviations: [Interval; N],
}

impl<const N: usize> Fixed<N> {
    /// `None` unless it is of the dynamics in N variables.
    pub fn new(linear: &Linearisation) -> Option<Self> {
        (linear.action.is_some() && linear.domain.len() == N).then(|| Self {
            about: (linear.stage, linear.action),
            domain: from_fn(|i| linear.domain[i]),
            map: (&linear.map).into(),
            chord_deviations: from_fn(|i| linear.chord_deviations[i]),
        })
    }
}

pub(super) struct Piece<const N: usize> {
    pub shape: Box<Shape<N>>,
    pub state: Affine<N>,
    pub hull: [Interval; N],
    /// The node of the tree from which this period's decision goes on.
    pub node: usize,
    pub period: u64,
}

/// One thread's working memory for one grid in N variables.
pub struct Explorer<const N: usize> {
    proof: Tag,
    lattice: Lattice<N>,
    /// The variable that each feature is, if they all are variables.
    pub(super) plain_features: Option<Vec<usize>>,
    cube: Polytope,
    pub(super) stack: Vec<Piece<N>>,
    pub(super) spare: Vec<Box<Shape<N>>>,
    planes: Vec<Plane<N>>,
    /// Roughly the nanoseconds spent, counted and not timed.
    pub effort: u64,
}

/// What one cell is explored with.
struct Context<'c, 'a, G> {
    cells: &'c Cells<'a>,
    task: &'c mut Task,
    guide: &'c mut G,
    workspace: &'c mut Workspace<'a>,
}

impl<const N: usize> Explorer<N> {
    /// `None` unless the grid has N variables.
    pub fn new(cells: &Cells) -> Option<Self> {
        let features = &cells.late_stage.features.outputs;
        let are_plain = !cells.problem.is_time_varying() && features.iter().all(|&slot| slot < N);
        (cells.problem.carried == N).then(|| Self {
            proof: cells.tag,
            lattice: Lattice::new(cells.problem, &cells.axes),
            plain_features: are_plain.then(|| features.clone()),
            cube: Polytope::cube(N),
            stack: Vec::new(),
            spare: Vec::new(),
            planes: Vec::new(),
            effort: 0,
        })
    }

    /// Explores the task's next cell, or its next box of starts. The workspace's models have no parameters.
    pub fn explore<'a>(
        &mut self,
        cells: &Cells<'a>,
        task: &mut Task,
        guide: &mut impl Guide<N>,
        workspace: &mut Workspace<'a>,
    ) -> Result<(), Failure> {
        let are_one = [self.proof, task.proof] == [cells.tag; 2]
            && workspace.problem.tag == cells.problem.tag;
        require(
            are_one && !task.has_failed && !task.is_done(),
            Failure::Misapplied,
        )?;
        let start = task.starts.pop();
        let state = match (&start, &mut task.block) {
            (Some(ranges), _) => {
                let balls: [Ball; N] = from_fn(|i| ranges[i].into());
                Affine::of_box(balls.map(|ball| ball.middle), balls.map(|ball| ball.radius))
            }
            (None, (key, bits)) => {
                let bit = std::mem::replace(bits, *bits & (*bits - 1)).trailing_zeros();
                self.lattice.cell(*key, bit)
            }
        };
        task.has_failed = true;
        self.spare
            .extend(self.stack.drain(..).map(|piece| piece.shape));
        follow(
            self,
            &mut Context {
                cells,
                task,
                guide,
                workspace,
            },
            &state,
            start.as_deref(),
        )?;
        task.has_failed = false;
        Ok(())
    }
}

/// Follows every run from `state`. A box of starts is given as `start` too, and is checked at time 0.
#[multiversion(targets("x86_64+avx2+bmi1+bmi2+popcnt"))]
fn follow<const N: usize, G: Guide<N>>(
    explorer: &mut Explorer<N>,
    context: &mut Context<'_, '_, G>,
    state: &Affine<N>,
    start: Option<&[Interval]>,
) -> Result<(), Failure> {
    let (cells, problem) = (context.cells, context.cells.problem);
    let mut shape = explorer.spare.pop().unwrap_or_default();
    shape.polytope.copy_from(&explorer.cube);
    shape.normals.clear();
    let hull = from_fn(|i| start.map_or_else(|| state.range(i, &shape.polytope), |start| start[i]));
    let mut piece = Piece {
        shape,
        state: *state,
        hull,
        node: 0,
        period: context.task.period,
    };
    // Counting references costs threads dearly, so the late stage is borrowed.
    let own_stage = |context: &mut Context<G>, period: u64| {
        (period < cells.settled && problem.is_time_varying())
            .then(|| context.workspace.stages.at(problem, period))
    };
    let (mut is_checked, mut steps) = (start.is_none(), 0);
    loop {
        let own = own_stage(context, piece.period);
        let stage = own.as_deref().unwrap_or(&cells.late_stage);
        let goes_on = std::mem::replace(&mut is_checked, false)
            || (context.arrive(stage, &piece, &mut explorer.effort)?
                && (steps == 0 || explorer.land(context, &piece, steps)?));
        if goes_on
            && let Some(action) = explorer.decide(problem, stage, context.guide, &mut piece)?
        {
            context.step(stage, action, &mut piece)?;
            explorer.effort += 150 + (N * (N * N + 2 * piece.shape.polytope.vertices())) as u64;
            steps += 1;
            continue;
        }
        let Some(next) = explorer.stack.pop() else {
            explorer.spare.push(piece.shape);
            return Ok(());
        };
        explorer
            .spare
            .push(std::mem::replace(&mut piece, next).shape);
        is_checked = true;
    }
}

impl<G: Sketch> Context<'_, '_, G> {
    /// Checks the conditions at a control instant. Returns whether the piece must go on.
    #[inline(always)]
    fn arrive<const N: usize>(
        &mut self,
        stage: &Stage,
        piece: &Piece<N>,
        effort: &mut u64,
    ) -> Result<bool, Failure> {
        let (problem, moment) = (self.cells.problem, Moment::Instant(piece.period));
        require(
            contains(&[Interval::around_zero(MAX_MAGNITUDE); N], &piece.hull),
            Failure::Coarse,
        )?;
        let Workspace { safe, values, .. } = self.workspace;
        let truths = safe.truths(problem, stage, moment, &piece.hull, values);
        *effort += stage
            .conditions
            .goal
            .as_ref()
            .map_or(0, |goal| 10 * goal.slots() as u64);
        let goes_on = problem.judge(moment, truths)?.may_go_on;
        self.visit(piece.period, 0, &piece.hull);
        if !goes_on {
            self.task.summary.steps = self.task.summary.steps.max(piece.period);
        }
        Ok(goes_on)
    }

    /// Moves the piece on by one period, and checks the conditions between the instants.
    #[inline(always)]
    fn step<const N: usize>(
        &mut self,
        stage: &Stage,
        action: Action,
        piece: &mut Piece<N>,
    ) -> Result<(), Failure>
    where
        G: Guide<N>,
    {
        let (problem, before) = (self.cells.problem, piece.hull);
        let linear = self.guide.dynamics(stage, action, &before)?;
        require(
            linear.about == (stage.tag, Some(action)) && contains(&linear.domain, &before),
            Failure::Misapplied,
        )?;
        piece.state = piece.state.then(&linear.map);
        for variable in 0..N {
            piece.hull[variable] = piece.state.range(variable, &piece.shape.polytope);
        }
        if problem.is_continuous() {
            let mut tube = before;
            for variable in 0..N {
                tube[variable] =
                    before[variable].hull(piece.hull[variable]) + linear.chord_deviations[variable];
            }
            let moment = Moment::Within(piece.period);
            let Workspace { safe, values, .. } = self.workspace;
            if problem
                .judge(moment, safe.truths(problem, stage, moment, &tube, values))
                .is_err()
            {
                let from = before.iter().chain(&problem.fresh).copied();
                let mut state = State::new(self.workspace.stepper.basis(), from);
                problem.apply_law(stage, action, &mut self.workspace.stepper, &mut state)?;
                let (rates, spans) = (stage.dynamics(problem, action), self.guide.spans());
                // The piece goes on even if its runs all arrive here, and so the rest of the period need not be safe.
                self.workspace.integrate(
                    (stage, piece.period),
                    rates,
                    &mut state,
                    spans,
                    |_| (),
                )?;
            }
            self.visit(piece.period, 1, &tube);
        }
        (piece.period, piece.node) = (piece.period + 1, 0);
        Ok(())
    }

    /// Notes that runs are in `tube` for `length` periods from `period`, and maybe again at any later time.
    #[inline(always)]
    fn visit(&mut self, period: u64, length: u64, tube: &[Interval]) {
        self.task.summary.visit(self.cells.problem, period, tube);
        match period >= self.cells.settled {
            true => self
                .guide
                .add(self.cells.settled, self.cells.problem.end(), tube),
            false => self.guide.add(period, period + length, tube),
        }
    }
}

impl<const N: usize> Explorer<N> {
    /// Marks the piece's cells if it lands, or else drops it if it is in marked cells. Returns whether it goes on.
    #[inline(always)]
    fn land<G: Guide<N>>(
        &mut self,
        context: &mut Context<G>,
        piece: &Piece<N>,
        steps: u64,
    ) -> Result<bool, Failure> {
        let cells = context.cells;
        let mut footprint =
            Footprint::new(&self.lattice, &piece.shape, &piece.state, &mut self.planes);
        let marks = (piece.period >= cells.settled).then_some(&cells.marks);
        let goes_on = if context.guide.lands(piece.period, steps, footprint.errors()) {
            let (first, last) = footprint.span().ok_or(Failure::Coarse)?;
            let count: f64 = (0..N)
                .map(|axis| f64::from(last[axis] - first[axis] + 1))
                .product();
            require(count <= MAX_SPAN, Failure::Coarse)?;
            // With no horizon, all that land from one task may wait together.
            let period = match marks.is_some() && cells.problem.is_forever() {
                true => cells.settled,
                false => piece.period,
            };
            footprint.mark(
                (first, last),
                marks,
                context.task.landed.entry(period).or_default(),
            );
            false
        } else {
            marks.is_none_or(
                #[inline(always)]
                |marks| !footprint.is_within(marks),
            )
        };
        self.effort += footprint.effort;
        Ok(goes_on)
    }
}
