//! Where a plant can stay for good under a claim that holds only from some period on, and the regulator that keeps it there.

use rand::RngExt;
use soundwood_agents::Spread;
use soundwood_agents::ndarray::{Array1, Array2};
use soundwood_envs::{LANES, Probe, Property, Simulator};
use soundwood_trees::Tree;

use crate::batch::{Kind, Row};
use crate::plant::Plant;
use crate::regulators::weighted;
use crate::still::Solver;
use crate::{Random, Repair, cma};

/// In a plane, cells prove any tree that holds.
const LEAST_VARIABLES: usize = 3;
/// From how many of the teacher's states a rest is sought.
const SEARCHES: usize = 64;
/// Runs arrive this many of each variable's mean changes in a period to either side of the rest.
const ARRIVAL: f64 = 0.5;
/// The first deviations of CMA-ES, for the logarithms of the cost's weights and then of the gain; and its generations.
const STEPS: [f64; 2] = [1.0, 0.15];
const GENERATIONS: usize = 40;
/// What the region's growth costs beside the small-gain score. The verifier encloses what is not linear more widely than that has it.
const GROWTH_COST: f64 = 1.0;

pub struct Target {
    /// About the rest.
    pub plant: Plant,
    pub regulator: Tree,
    /// Of the region that the small-gain rule needs, in each variable that the plant sees.
    pub radii: Array1<f64>,
    /// The claim's group, and the period by which its runs are due.
    pub group: usize,
    pub after: u64,
}

impl Repair<'_> {
    /// That of the first claim with an `after`, if the teacher gets near a rest at which every `always` holds, and the
    /// small-gain rule seems to close about it. Uncertain runs are left to a paving.
    pub fn target(&self, random: &mut Random) -> Option<Target> {
        let (task, runs, features) = (self.task, &self.measures.runs, &self.measures.features);
        let index = task.properties.iter().position(|claim| claim.after > 0)?;
        let matters =
            (task.system).variables_under(task.properties.iter().flat_map(Property::conditions));
        let variables = matters.iter().filter(|&&matters| matters).count();
        (variables >= LEAST_VARIABLES && !runs.are_uncertain()).then_some(())?;
        let (claim, group) = (&task.properties[index], runs.group_of(index));
        let start = Vec::from_iter(claim.initial[0].iter().map(|range| range.at(0.5)));
        let rest = self.rest(&start, random)?;
        let around = |(x, &change): (&f64, &f32)| {
            [-1.0, 1.0].map(|side| x + side * ARRIVAL * f64::from(change))
        };
        // The teacher's runs count only until they break a property.
        let deviations = |random: &mut Random| {
            let (batch, mut seen) = (runs.draw(group, Kind::Hard, random), Vec::new());
            let mut observer = |simulator: &mut Simulator<Row>, going: [bool; LANES]| {
                let features = simulator.observe();
                for lane in (0..LANES).filter(|&lane| going[lane]) {
                    seen.extend(features.iter().map(|row| row.0[lane]));
                }
            };
            runs.follow(&batch, &mut task.taught(), 0.0, 1, Some(&mut observer));
            Spread::of(features.len(), seen.chunks(features.len())).deviations
        };
        let plant = Plant::new(
            task.system,
            task.properties,
            &[rest.iter().zip(&runs.changes).map(around).collect()],
            features,
            self.is_affine,
            deviations,
            random,
        )?;
        let gain = self.best_gain(&plant, random);
        let score = Some(plant.score(&gain)).filter(|score| score.excess < 1.0)?;
        Some(Target {
            regulator: self.rounding(&plant, &gain, &score.radii)?,
            radii: score.radii,
            plant,
            group,
            after: claim.after,
        })
    }

    /// A state that an even chatter between the first action and the last holds still, or the controls' middles. The variables
    /// that the late claims read begin where the teacher takes them, and the others at `start`.
    fn rest(&self, start: &[f64], random: &mut Random) -> Option<Vec<f64>> {
        let (system, claims, runs) = (self.task.system, self.task.properties, &self.measures.runs);
        let states = runs.states(&runs.draw_episodes(random), &mut self.task.taught());
        let truth = |claim: &Property| Some(claim.always.as_ref()?.truth);
        let late = claims.iter().filter(|claim| claim.after > 0);
        let is_read = system.variables_read(&Vec::from_iter(late.filter_map(truth)));
        let mut limits =
            Probe::<f64>::new(system, &Vec::from_iter(claims.iter().filter_map(truth)));
        let mut solver = Solver::new(system, claims, &runs.changes);
        let controls = system.spec.controls.iter();
        (solver.others).extend(controls.map(|control| control.low.midpoint(control.high)));
        let extremes = [0, system.spec.actions.len().saturating_sub(1)];
        (0..SEARCHES.min(states.len())).find_map(|_| {
            let state = &states[random.random_range(0..states.len())];
            let guess = (0..start.len()).map(|i| if is_read[i] { state[i] } else { start[i] });
            let rest = solver.solve(guess.collect(), extremes, 0.5)?;
            solver.place(&rest);
            (!limits.read(&solver.simulator.inputs).contains(&0.0)).then_some(rest)
        })
    }

    /// The gain that suits the small-gain rule best, by its score and by how nearly linear its region is.
    fn best_gain(&self, plant: &Plant, random: &mut Random) -> Array2<f64> {
        let (size, is_over) = (plant.seen.len(), || self.is_over());
        let safety = |weights: &[f64]| -self.excess_of(plant, &weighted(plant, weights));
        let even = vec![0.0; size + 1];
        let weights = cma::maximise(safety, even, STEPS[0], GENERATIONS, is_over, random);
        let safest = weighted(plant, &weights);
        let scaled = |logarithms: &[f64]| {
            &safest * &Array1::from_iter(logarithms.iter().map(|&x| pxfm::f_exp(x)))
        };
        let worth = |logarithms: &[f64]| {
            let score = plant.score(&scaled(logarithms));
            self.measures.runs.spend(score.work);
            -score.excess - GROWTH_COST * score.growth
        };
        let same = vec![0.0; size];
        scaled(&cma::maximise(
            worth,
            same,
            STEPS[1],
            GENERATIONS,
            is_over,
            random,
        ))
    }
}
