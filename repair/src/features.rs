//! What the equations say about a system's features and actions, before any run.

use soundwood_envs::{Id, Input, Law, Op, Operator, Policy, Probe, Property, System, Tape};
use soundwood_trees::Tree;

use crate::levels::Levels;

/// A feature that is not affine in the state cannot be an axis of a proof, so its weight costs this many others.
const CURVED_COST: f64 = 4.0;
/// A law's gain parts no runs, and so costs only this share of a test's weight.
const GAIN_COST: f64 = 0.25;

pub struct Features {
    costs: Vec<f64>,
    /// Those that a tree may test.
    pub usable: Vec<usize>,
    /// The independent inputs that the actions set: for each, every action's level of it, counted from its lowest.
    pub inputs: Vec<Vec<usize>>,
    /// What stands for the actions where there are controls.
    pub levels: Option<Levels>,
}

impl Features {
    pub fn new(system: &System, properties: &[&Property]) -> Self {
        // A feature of a variable on which no property depends only gives the proof more to bound.
        let matters =
            system.variables_under(properties.iter().flat_map(|property| property.conditions()));
        let is_relevant = |&feature: &usize| {
            let read = system.variables_read(&[system.observe[feature]]);
            read.iter()
                .zip(&matters)
                .all(|(&read, &matters)| matters || !read)
        };
        let cost = |&id: &Id| {
            if is_affine(&system.tape, id) {
                1.0
            } else {
                CURVED_COST
            }
        };
        let levels = Levels::new(&system.spec);
        let mut features = Self {
            costs: system.observe.iter().map(cost).collect(),
            usable: (0..system.observe.len()).filter(is_relevant).collect(),
            inputs: (levels.as_ref())
                .map_or_else(|| inputs(system), |levels| levels.inputs.clone()),
            levels,
        };
        if features.usable.is_empty() {
            features.allow_all();
        }
        features
    }

    pub fn len(&self) -> usize {
        self.costs.len()
    }

    pub fn allow_all(&mut self) {
        self.usable = (0..self.len()).collect();
    }

    /// Of the weights of a tree's distinct directions, and of its laws.
    pub fn cost(&self, tree: &Tree) -> f64 {
        let terms = crate::edit::directions(tree)
            .into_iter()
            .flat_map(|direction| tree.terms(direction));
        let cost = |(feature, _)| {
            if self.usable.contains(&feature) {
                self.costs[feature]
            } else {
                2.0 * CURVED_COST
            }
        };
        let gains = tree
            .laws()
            .iter()
            .flat_map(Law::affine)
            .flat_map(|function| function.terms.iter().copied());
        terms.map(cost).sum::<f64>() + GAIN_COST * gains.map(cost).sum::<f64>()
    }
}

fn is_affine(tape: &Tape, id: Id) -> bool {
    let is_fixed = |id| tape.constant(id).is_some();
    tape.needed(&[id]).into_iter().all(|id| match tape[id] {
        Op::Input(Input::State(_))
        | Op::Neg(_)
        | Op::Combine(Operator::Add | Operator::Sub, ..) => true,
        Op::Combine(Operator::Mul, a, b) => is_fixed(a) || is_fixed(b),
        Op::Combine(Operator::Div, _, divisor) => is_fixed(divisor),
        _ => is_fixed(id),
    })
}

/// Values that the action alone decides, such that each combination of their levels is one action. Failing that, the
/// actions in their order are the levels of one input.
fn inputs(system: &System) -> Vec<Vec<usize>> {
    let (tape, actions) = (&system.tape, system.spec.actions.len());
    let needed = tape.needed(system.flow.as_ref().unwrap_or(&system.next));
    // For each node: whether it reads the action, and whether it reads any other input.
    let mut reads = vec![[false; 2]; tape.len()];
    let mut values: Vec<Id> = system.names.values().copied().collect();
    for id in needed {
        reads[id.index()] = match tape[id] {
            Op::Input(input) => [input == Input::Action, input != Input::Action],
            op => [0, 1].map(|kind| op.operands().any(|operand| reads[operand.index()][kind])),
        };
        values.extend(tape[id].operands().filter(|_| reads[id.index()][1]));
    }
    values.extend(system.flow.iter().flatten());
    values.retain(|id| reads[id.index()] == [true, false]);

    let (mut probe, mut at) = (
        Probe::<f64>::new(system, &values),
        vec![0.0; system.layout().inputs()],
    );
    let row = |action: usize| {
        at[system.layout().position(Input::Action)] = action as f64;
        probe.read(&at).to_vec()
    };
    let table: Vec<Vec<f64>> = (0..actions).map(row).collect();
    let levels = |input: usize| {
        let mut sorted: Vec<f64> = table.iter().map(|row| row[input]).collect();
        sorted.sort_by(f64::total_cmp);
        sorted.dedup();
        table
            .iter()
            .map(|row| sorted.partition_point(|&level| level < row[input]))
            .collect()
    };
    let count = |levels: &Vec<usize>| levels.iter().max().map_or(0, |top| top + 1);
    let mut candidates: Vec<Vec<usize>> = (0..values.len()).map(levels).collect();
    candidates.sort_by_key(count);

    let (mut chosen, mut combinations) = (Vec::<Vec<usize>>::new(), 1);
    for candidate in candidates.iter().filter(|candidate| count(candidate) > 1) {
        let combination = |action: usize| {
            chosen
                .iter()
                .chain([candidate])
                .map(|levels| levels[action])
                .collect()
        };
        let distinct: std::collections::HashSet<Vec<usize>> =
            (0..actions).map(combination).collect();
        if distinct.len() == combinations * count(candidate) {
            chosen.push(candidate.clone());
            combinations = distinct.len();
        }
    }
    match combinations == actions && actions > 1 {
        true => chosen,
        false => vec![
            candidates
                .pop()
                .filter(|last| count(last) == actions)
                .unwrap_or((0..actions).collect()),
        ],
    }
}
