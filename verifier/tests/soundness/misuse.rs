//! The kernel's rules, called as no correct search would call them. None may conclude a false claim.

use std::sync::Arc;

use soundwood_envs::{Action, Activation};
use soundwood_kernel::arithmetic::{Axes, Ball, Interval, Terms};
use soundwood_kernel::problem::Stage;
use soundwood_kernel::rules::Sketch;
use soundwood_kernel::rules::cells::{self, Cells, Explorer, Fixed};
use soundwood_kernel::rules::counterexample::{Miss, Run, confirm};
use soundwood_kernel::rules::paving::{self, Key, Leap, Paving, Transfer};
use soundwood_kernel::rules::pieces::{Care, Pieces, Progress};
use soundwood_kernel::rules::small_gain::{Comparison, Front, Region, small_gain};
use soundwood_kernel::step::{Linearisation, Pace, Trial, Workspace, linearise};
use soundwood_kernel::{Failure, Lemma, Problem, Statement};

use crate::case::Case;

/// Takes the rest of each period in one step of order 3, with this room and margin for each variable.
pub struct OneStep(pub f64, pub f64);

impl Pace for OneStep {
    fn choose(&mut self, trial: &mut Trial) -> Result<(), Failure> {
        let variables = trial.start().len();
        for _ in 0..3 {
            trial.raise_order();
        }
        trial.try_series(1.0, &vec![self.0; variables], &vec![self.1; variables]);
        Ok(())
    }
}

pub const CARELESS: Care = Care {
    trim: 0.0,
    arrival: 0.0,
    goal_depth: 0,
    spans: 0,
};

pub struct Blind;

impl Sketch for Blind {
    fn add(&mut self, _: u64, _: u64, _: &[Interval]) {}
}

pub fn workspace<'a>(
    problem: &'a Problem<'a>,
    terms: Terms,
    pace: OneStep,
) -> Workspace<'a, OneStep> {
    Workspace::new(problem, terms, vec![0.0; problem.variables.len()], pace).unwrap()
}

pub fn linear<'a>(
    problem: &'a Problem<'a>,
    about: (&Stage, Option<Action>),
    span: Ball,
    axes: Option<&Axes>,
) -> Result<Linearisation, Failure> {
    let tools = &mut workspace(problem, Terms::affine(1), OneStep(1e-6, 0.0));
    linearise(tools, about, &[span], &[0], axes)
}

pub fn with_problem<T>(case: &Case, body: impl for<'a> FnOnce(&'a Problem<'a>) -> T) -> T {
    let (system, tree, property) = case.build();
    let statement = Statement::new(&system, tree.as_ref(), &property, true);
    body(&statement.problems()[0])
}

/// From period 1 on, x rises by 1 in each. It would stand still under the other action, or below -2.
fn climb(limit: f64) -> Case {
    Case::map(&["x + u * clip(x + 2, 0, 1) * min(k, 1)"], &[[0.25, 0.5]])
        .switch(100.0, 1.0, 0.0)
        .always(&format!("x <= {limit}"))
        .within(10)
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Slip {
    None,
    LosesTask,
    LeavesTaskUndone,
    IgnoresFailure,
    StopsEarly,
    WrongAction,
    WrongDomain,
    WrongStage,
}

const SLIPS: [Slip; 7] = [
    Slip::LosesTask,
    Slip::LeavesTaskUndone,
    Slip::IgnoresFailure,
    Slip::StopsEarly,
    Slip::WrongAction,
    Slip::WrongDomain,
    Slip::WrongStage,
];

/// Linearises afresh for every box, and lands every piece after one period.
struct Guide<'a> {
    problem: &'a Problem<'a>,
    slip: Slip,
    axes: Arc<Axes>,
    features: Option<Linearisation>,
    fixed: Option<Fixed<1>>,
    transfer: Option<Transfer>,
}

impl<'a> Guide<'a> {
    fn new(problem: &'a Problem<'a>, slip: Slip) -> Self {
        let axes = Arc::new(Axes::new(&[0.0], &[1.0], 1e3).unwrap());
        Self {
            problem,
            slip,
            axes,
            features: None,
            fixed: None,
            transfer: None,
        }
    }

    fn linear(
        &self,
        stage: &Stage,
        action: Action,
        range: Interval,
    ) -> Result<Linearisation, Failure> {
        let (first, span) = (
            self.problem.stage(Interval::ZERO),
            Ball::from(range).widened(0.1),
        );
        let (stage, action, span) = match self.slip {
            Slip::WrongAction => (stage, Action(1), span),
            Slip::WrongDomain => (stage, action, Ball::new(-5.0, 1.0)),
            Slip::WrongStage => (&*first, action, span),
            _ => (stage, action, span),
        };
        linear(self.problem, (stage, Some(action)), span, Some(&self.axes))
    }
}

impl Sketch for Guide<'_> {
    fn add(&mut self, _: u64, _: u64, _: &[Interval]) {}
}

impl cells::Guide<1> for Guide<'_> {
    fn dynamics(
        &mut self,
        stage: &Stage,
        action: Action,
        hull: &[Interval; 1],
    ) -> Result<&Fixed<1>, Failure> {
        self.fixed = Fixed::new(&self.linear(stage, action, hull[0])?);
        self.fixed.as_ref().ok_or(Failure::Misapplied)
    }

    fn features(&mut self, stage: &Stage, hull: &[Interval; 1]) -> Result<&Linearisation, Failure> {
        let span = Ball::from(hull[0]).widened(0.1);
        Ok(self
            .features
            .insert(linear(self.problem, (stage, None), span, None)?))
    }

    fn lands(&self, _: u64, _: u64, _: &[f64; 1]) -> bool {
        true
    }

    fn spans(&self) -> u32 {
        0
    }
}

impl paving::Guide for Guide<'_> {
    fn transfer(&mut self, stage: &Stage, action: Action, hull: &[Interval]) -> Option<&Transfer> {
        let linear = self.linear(stage, action, hull[0]).ok()?;
        self.transfer = Transfer::new(Arc::new(linear), &self.axes);
        self.transfer.as_ref()
    }

    fn may_go_on(&mut self) -> bool {
        true
    }
}

/// Whether cells of width 1/8 conclude, after `prepare` has had them.
fn by_cells(case: &Case, settled: u64, slip: Slip, prepare: impl FnOnce(&mut Cells)) -> bool {
    with_problem(case, |problem| {
        let mut cells = Cells::new(problem, &[0.0], &[8.0], settled).unwrap();
        let (mut explorer, mut guide) = (
            Explorer::<1>::new(&cells).unwrap(),
            Guide::new(problem, slip),
        );
        let tools = &mut workspace(problem, Terms::NONE, OneStep(1e-6, 0.0));
        prepare(&mut cells);
        for _ in 0..if slip == Slip::StopsEarly { 1 } else { 50 } {
            for mut task in cells.take(8, 8) {
                let mut has_failed = false;
                while !task.is_done() && !has_failed && slip != Slip::LeavesTaskUndone {
                    has_failed = explorer
                        .explore(&cells, &mut task, &mut guide, tools)
                        .is_err();
                }
                if slip != Slip::LosesTask && (!has_failed || slip == Slip::IgnoresFailure) {
                    cells.absorb(task);
                }
            }
        }
        cells.conclude().is_some()
    })
}

#[test]
fn cells_conclude_only_when_every_task_was_done_with_the_right_dynamics() {
    assert!(by_cells(&climb(30.0), u64::MAX, Slip::None, |_| ()));
    // With so low a limit every cell fails in the same period, so none is left over to hold the proof up.
    for (slip, limit) in SLIPS
        .into_iter()
        .flat_map(|slip| [(slip, 0.6), (slip, 9.0)])
    {
        assert!(!by_cells(&climb(limit), u64::MAX, slip, |_| ()), "{slip:?}");
    }
    // The one start fails, so its task has nothing left to do.
    let single = Case {
        start: vec![[0.25, 0.25]],
        ..climb(0.1)
    };
    assert!(!by_cells(&single, u64::MAX, Slip::IgnoresFailure, |_| ()));
}

/// The block of the cells from 0 on, and those of them up to 2.
const FIRST_CELLS: [(u64, u64); 1] = [(1 << 14, 0xffff)];

#[test]
fn the_starts_are_explored_from_time_0_whatever_was_asked_for_before() {
    let case = Case::map(&["x + 1"], &[[0.25, 0.5]])
        .always("x <= 5")
        .within(10);
    assert!(!by_cells(&case, u64::MAX, Slip::None, |cells| {
        cells.enlarge(9, FIRST_CELLS);
        assert!(cells.take(0, 1).is_empty());
    }));
}

#[test]
fn a_cell_cannot_be_dated_at_the_end_of_time() {
    let case = Case::map(&["x + 1"], &[[0.25, 0.5]]).always("x <= 5");
    assert!(!by_cells(&case, 0, Slip::None, |cells| cells
        .enlarge(u64::MAX - 1, FIRST_CELLS)));
    // Nor does one beyond the horizon overflow the count of periods.
    assert!(by_cells(&case.within(1), u64::MAX, Slip::None, |cells| {
        cells.enlarge(u64::MAX, FIRST_CELLS)
    }));
}

fn by_paving(case: &Case, settled: u64, slip: Slip) -> bool {
    with_problem(case, |problem| {
        let mut guide = Guide::new(problem, slip);
        let mut paving = Paving::new(problem, guide.axes.clone(), &[Vec::new()], settled).unwrap();
        // Where no period is shared, a shared box would overflow the count of periods.
        let enlarged = paving.enlarge(Key { cell: 0, leaf: 1 }, &[[0.25, 0.5]]);
        assert_eq!(enlarged.is_err(), settled == u64::MAX);
        let tools = &mut workspace(problem, Terms::NONE, OneStep(1e-6, 0.0));
        let leap = Leap {
            periods: 1,
            joins_actions: false,
            spans: 0,
        };
        for _ in 0..if slip == Slip::StopsEarly { 1 } else { 50 } {
            for mut task in paving.take(8, 1) {
                let has_failed = slip != Slip::LeavesTaskUndone
                    && paving.follow(&mut task, leap, &mut guide, tools).is_err();
                if slip != Slip::LosesTask && (!has_failed || slip == Slip::IgnoresFailure) {
                    paving.absorb(task, 0.0);
                }
            }
        }
        paving.conclude().is_some()
    })
}

#[test]
fn a_paving_concludes_only_when_every_task_was_done_with_the_right_dynamics() {
    assert!(by_paving(&climb(30.0), u64::MAX, Slip::None));
    for slip in SLIPS {
        assert!(!by_paving(&climb(9.0), u64::MAX, slip), "{slip:?}");
        assert!(!by_paving(&climb(9.0), 0, slip), "{slip:?}");
    }
}

#[test]
fn a_shared_box_stands_for_the_last_instant_too() {
    // Its boxes come to rest long before the horizon.
    let reset = Case::map(&["u"], &[[0.25, 0.5]])
        .switch(100.0, 0.1, 0.0)
        .within(40);
    assert!(by_paving(&reset.at_end("x <= 1"), 0, Slip::None));
    assert!(!by_paving(&reset.at_end("x >= 0.2"), 0, Slip::None));
}

#[test]
fn a_box_holds_the_states_of_every_path_to_its_action() {
    // The third action wins, against the first where x is negative and else against the second.
    let scores = [[-1.0, 0.0], [1.0, 0.0], [0.0, 10.0]];
    let case = Case::map(&["0.5 * x + u"], &[[-1.0, 1.0]])
        .neurons(&[3.0, 3.0, 0.0], &scores, Activation::Identity)
        .within(1);
    assert!(by_paving(
        &case.always("abs(x) <= 1.1"),
        u64::MAX,
        Slip::None
    ));
    for half in ["x >= -0.9", "x <= 0.9"] {
        assert!(!by_paving(&case.always(half), u64::MAX, Slip::None));
    }
}

/// Follows every piece, and passes over any failure.
fn by_pieces<'a>(problem: &'a Problem<'a>, pace: OneStep, slip: Slip) -> Option<Lemma> {
    let (proof, mut open) = Pieces::open(problem, &[Vec::new()]).unwrap();
    let tools = &mut workspace(problem, Terms::NONE, pace);
    let (guide, sketch) = (Guide::new(problem, slip), &mut Blind);
    for _ in 0..50 {
        let Some(mut piece) = open.pop() else { break };
        let mut follow = || {
            let mut period = proof.period(&mut piece, tools, CARELESS, &mut open, sketch)?;
            let Progress::Decided(action) = period.decide()? else {
                return Ok(Progress::Closed);
            };
            if slip == Slip::None || !problem.is_continuous() {
                return period.advance();
            }
            let linear = guide.linear(period.stage(), action, period.piece().state().hull[0])?;
            period.advance_by(&linear)?.ok_or(Failure::Coarse)
        };
        if follow() != Ok(Progress::Closed) && slip != Slip::LosesTask {
            open.push(piece);
        }
    }
    proof.conclude()
}

#[test]
fn pieces_conclude_only_when_every_one_was_followed_with_the_right_dynamics() {
    let concludes = |limit, slip| {
        let rate = vec!["u * clip(x + 2, 0, 1) * min(k, 1)".into()];
        let case = Case {
            period: Some(1.0),
            equations: rate,
            ..climb(limit)
        };
        with_problem(&case, |problem| {
            by_pieces(problem, OneStep(1e-6, 0.0), slip).is_some()
        })
    };
    assert!(concludes(30.0, Slip::None));
    for slip in SLIPS {
        assert!(!concludes(9.0, slip), "{slip:?}");
    }
}

#[test]
fn an_integration_step_needs_room_for_its_remainder_and_a_margin_for_its_signals() {
    let concludes = |case: Case, pace| {
        with_problem(&case, |problem| {
            by_pieces(problem, pace, Slip::None).is_some()
        })
    };
    // The solution 1 / (1 - t) blows up.
    let blow_up = Case::flow(2.0, &["x^2"], &[[1.0, 1.0]])
        .at_end("x < 1e30")
        .within(1);
    assert!(!concludes(blow_up, OneStep(1e-6, 0.0)));
    // Under a held disturbance y ends at 0. One that changes its sign halfway takes it to 1/4.
    let pushed = Case {
        disturbance: Some([-1.0, 1.0]),
        ..Case::flow(1.0, &["w", "x - w / 2"], &[[0.0, 0.0]; 2]).within(1)
    };
    assert!(concludes(pushed.at_end("y <= 0.4"), OneStep(1e-6, 2.0)));
    assert!(!concludes(pushed.at_end("y <= 0.4"), OneStep(1e-6, 0.0)));
    assert!(!concludes(pushed.at_end("y <= 0.24"), OneStep(1e-6, 2.0)));
    // The disturbance's gain changes its sign, so that only the spread of the gain shows its effect of 0.025.
    let gain = Case {
        equations: vec!["0.1 * w * (y - 0.5)".into(), "1".into()],
        ..pushed
    };
    assert!(concludes(gain.at_end("x <= 0.2"), OneStep(1e-6, 0.2)));
    assert!(!concludes(gain.at_end("x <= 0.024"), OneStep(1e-6, 0.2)));
    // A negative room cancels the margin, and a tiny remainder's share of it rounds to 0. The truth is 1.48e-23.
    let tiny = Case::flow(5.0, &["x"], &[[1e-25, 1e-25]])
        .at_end("x <= 1e-23")
        .within(1);
    assert!(!concludes(tiny, OneStep(-1e308, 1e308)));
}

#[test]
fn a_lemma_serves_its_own_problem_alone() {
    let (system, tree, property) = climb(30.0).build();
    let [own, other] = [(); 2].map(|()| Statement::new(&system, tree.as_ref(), &property, true));
    let lemmas = [by_pieces(&own.problems()[0], OneStep(1e-6, 0.0), Slip::None).unwrap()];
    assert!(own.conclude(&lemmas).is_some());
    assert_eq!(other.conclude(&lemmas), None);

    // Its first claim holds, and its second does not.
    let (system, tree, property) = climb(30.0).eventually("x >= 2").at_end("x <= 2").build();
    let both = Statement::new(&system, tree.as_ref(), &property, true);
    let first = by_pieces(&both.problems()[0], OneStep(1e-6, 0.0), Slip::None).unwrap();
    assert_eq!(both.conclude(&[first]), None);
}

/// Whether the comparison system `x / 2` concludes on the states within `radius` of 0, given the tested quantity's range.
fn by_small_gain(case: &Case, radius: f64, range: [f64; 2], actions: [u32; 2]) -> bool {
    with_problem(case, |problem| {
        let (stage, span) = (problem.stage_from(0), Ball::new(0.0, radius));
        let axes = &Axes::new(&[0.0], &[1.0], 1e3).unwrap();
        let dynamics = &actions.map(|action| {
            linear(problem, (&stage, Some(Action(action))), span, Some(axes))
                .ok()
                .map(Into::into)
        });
        let features = &linear(problem, (&stage, None), span, None).unwrap();
        let system = Comparison {
            matrix: vec![0.5],
            gains: vec![vec![0.0]],
            ranges: vec![range],
            periods: 3,
        };
        let region = Region {
            first: 0,
            axes,
            dynamics,
            features,
        };
        small_gain(
            problem,
            &Front::starts(problem),
            &region,
            &system,
            &mut Blind,
        )
        .is_ok_and(|response| response.lemma.is_some())
    })
}

#[test]
fn a_comparison_system_must_stay_where_it_bounds_the_runs() {
    // x passes 0.1, and then tends to 2.
    let relay = Case::map(&["0.5 * x + u"], &[[0.0, 0.0]]).switch(0.1, 0.1, 1.0);
    assert!(by_small_gain(
        &relay.always("x <= 2.5"),
        3.0,
        [-3.0, 3.0],
        [0, 1]
    ));
    // The last period that is gone through reaches 1.75.
    assert!(!by_small_gain(
        &relay.always("x <= 1.9"),
        3.0,
        [-3.0, 3.0],
        [0, 1]
    ));
    assert!(!by_small_gain(
        &relay.always("x <= 1.9"),
        3.0,
        [-3.0, 0.05],
        [0, 1]
    ));
    assert!(!by_small_gain(
        &relay.always("x <= 1.9"),
        3.0,
        [-3.0, 3.0],
        [0, 0]
    ));
    assert!(!by_small_gain(
        &relay.at_end("x <= 1.9").within(50),
        3.0,
        [-3.0, 3.0],
        [0, 1]
    ));
    // It diverges, which a narrow region does not show.
    let square = Case::map(&["x^2 + u"], &[[0.0, 0.0]]).switch(5.0, 0.3, 0.4);
    assert!(!by_small_gain(
        &square.always("x <= 3"),
        0.1,
        [-3.0, 3.0],
        [0, 1]
    ));
}

#[test]
fn a_counterexample_must_be_a_run_that_the_property_is_about() {
    let case = Case {
        disturbance: Some([0.0, 1.0]),
        noise: 0.1,
        is_held: true,
        ..Case::flow(1.0, &["w + u"], &[[0.0, 1.0]])
            .switch(5.0, 0.0, 9.0)
            .always("x <= 1.5")
            .within(1)
    };
    with_problem(&case, |problem| {
        let tools = &mut workspace(problem, Terms::NONE, OneStep(1e-6, 0.0));
        let mut miss = |run: Run| confirm(&run, None, tools, &mut |_| true).err();
        let run = Run {
            values: vec![1.0],
            disturbances: vec![vec![1.0]],
            ..Run::calm(problem, 0, 1)
        };
        assert_eq!(miss(run.clone()), None);
        assert_eq!(
            miss(Run {
                values: vec![0.0],
                ..run.clone()
            }),
            Some(Miss::Holds)
        );
        for foreign in [
            Run {
                values: vec![1.1],
                ..run.clone()
            },
            Run {
                values: vec![f64::NAN],
                ..run.clone()
            },
            Run {
                start: 1,
                ..run.clone()
            },
            Run {
                noise: vec![vec![5.0]],
                ..run.clone()
            },
            Run {
                disturbances: vec![vec![1.1]],
                ..run.clone()
            },
            Run {
                parts: 2,
                ..run.clone()
            },
        ] {
            assert_eq!(miss(foreign), Some(Miss::Foreign));
        }
    });
}

#[test]
fn a_counterexamples_network_reads_the_runs_own_noise() {
    let case = Case {
        noise: 0.1,
        ..Case::flow(1.0, &["u"], &[[0.05, 0.05]])
            .always("x <= 0.06")
            .within(1)
    };
    let control = case
        .clone()
        .neurons(&[], &[[1.0, 0.0]], Activation::Identity);
    let scores = case.neurons(&[-1.0, 1.0], &[[0.0; 2], [1.0, 0.0]], Activation::Identity);
    for case in [control, scores] {
        with_problem(&case, |problem| {
            let tools = &mut workspace(problem, Terms::NONE, OneStep(1e-6, 0.0));
            for noise in [-0.09, 0.09] {
                let run = Run {
                    noise: vec![vec![noise]],
                    ..Run::calm(problem, 0, 1)
                };
                assert_eq!(
                    confirm(&run, None, tools, &mut |_| true).is_ok(),
                    noise > 0.0
                );
            }
        });
    }
}
