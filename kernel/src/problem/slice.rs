//! Drops the variables that cannot affect a claim: never one that might be undefined or blow up.

use soundwood_envs::{Id, Input, Op, System, Time};
use soundwood_trees::Tree;

use crate::arithmetic::{Enclosure, Interval, Smooth};
use crate::program::{Arithmetic, Binding, Instruction, Program};

/// Stands for a gain that is finite, but for which no bound is known.
const SOME_GAIN: f64 = 1e30;

/// A term beyond this, added up period by period, may pass the largest state.
const VAST: f64 = 1e80;

pub struct Slice {
    /// The inputs that matter, apart from the action and the period's index, in the system's layout.
    pub inputs: Vec<Input>,
    pub features: Vec<Id>,
    pub needs_policy: bool,
}

impl Slice {
    /// `equations` has the rate or the next value of each state variable.
    pub fn new(
        system: &System,
        tree: Option<&Tree>,
        equations: &[Id],
        wanted: &[Id],
        time: Time,
        last_index: f64,
        may_drop: bool,
    ) -> Self {
        let tape = &system.tape;
        let everywhere = vec![Interval::ENTIRE; equations.len()];
        let (program, values) = evaluate(system, &system.observe, &everywhere, last_index);
        let partial = |(&id, &slot): (&Id, &usize)| (!values[slot].is_defined()).then_some(id);
        let partial: Vec<Id> = system
            .observe
            .iter()
            .zip(&program.outputs)
            .filter_map(partial)
            .collect();
        let mut read = vec![false; system.observe.len()];
        for feature in tree.into_iter().flat_map(Tree::features_read) {
            read[feature] = true;
        }
        let read: Vec<Id> = system
            .observe
            .iter()
            .zip(read)
            .filter_map(|(&id, read)| read.then_some(id))
            .collect();

        // A law may feed a variable back on itself, which the equations do not show.
        let mut kept = vec![!may_drop || !system.spec.controls.is_empty(); equations.len()];
        let mut needs_policy = false;
        loop {
            let features = [if needs_policy { &read[..] } else { &[] }, &partial].concat();
            let mut roots = [wanted, &features].concat();
            roots.extend(
                equations
                    .iter()
                    .zip(&kept)
                    .filter_map(|(&id, &kept)| kept.then_some(id)),
            );
            let mut inputs = tape.inputs(&roots);
            let before = (kept.clone(), needs_policy);
            for &input in &inputs {
                match input {
                    Input::State(i) => kept[i] = true,
                    Input::Action | Input::Control(_) => needs_policy = true,
                    _ => {}
                }
            }
            if before != (kept.clone(), needs_policy) {
                continue;
            }
            // The rules want at least one variable.
            let wild = match kept.contains(&true) {
                true => untamed(system, equations, &kept, &everywhere, time, last_index),
                false => vec![0],
            };
            if wild.is_empty() {
                inputs.retain(|input| {
                    !matches!(input, Input::State(_) | Input::Action | Input::Period)
                });
                inputs.extend((0..kept.len()).filter(|&i| kept[i]).map(Input::State));
                inputs.sort_by_key(|&input| system.layout().position(input));
                return Self {
                    inputs,
                    features,
                    needs_policy,
                };
            }
            wild.into_iter().for_each(|i| kept[i] = true);
        }
    }
}

/// Whether the simulator keeps the dropped variables finite while the `kept` ones stay in `states`. Slicing has shown
/// that of real arithmetic; only now is it known how large the kept ones get.
pub fn stay_finite(system: &System, kept: &[bool], states: &[Interval], last_index: f64) -> bool {
    untamed(
        system,
        &system.next,
        kept,
        states,
        Time::Stepped,
        last_index,
    )
    .is_empty()
}

/// The program for `outputs` over the state, and its values in `states`, under any action, in any period up to `last_index`.
fn evaluate(
    system: &System,
    outputs: &[Id],
    states: &[Interval],
    last_index: f64,
) -> (Program, Vec<Interval>) {
    let from_zero = |hi: f64| Binding::Fixed(Interval::new(0.0, hi));
    let bind = |id: Id| match system.tape[id] {
        Op::Input(input) => Some(match input {
            Input::State(i) => Binding::Variable(i),
            Input::Unknown(i) => Binding::Fixed(Interval::of_range(system.unknowns[i].1)),
            Input::Disturbance(i) => Binding::Fixed(Interval::of_range(system.disturbances[i].1)),
            Input::Action => from_zero(system.spec.actions.len().saturating_sub(1) as f64),
            Input::Control(i) => Binding::Fixed(super::law::range(&system.spec.controls[i])),
            Input::Period => from_zero(last_index),
            Input::Elapsed => from_zero(
                system
                    .period
                    .map_or(0.0, |period| Interval::decimal(period).hi),
            ),
        }),
        _ => None,
    };
    let program = Program::lower(
        &system.tape,
        outputs,
        system.state.len(),
        bind,
        Arithmetic::Real,
    );
    let mut values = Vec::new();
    program.evaluate(states, &mut values);
    (program, values)
}

/// The variables that are not `kept` and cannot be shown to stay defined and finite while the kept ones are bounded.
///
/// An ODE whose rates grow at most linearly cannot blow up. A map must not amplify either, or the simulator overflows.
fn untamed(
    system: &System,
    equations: &[Id],
    kept: &[bool],
    states: &[Interval],
    time: Time,
    last_index: f64,
) -> Vec<usize> {
    let mut wild: Vec<usize> = (0..kept.len()).filter(|&i| !kept[i]).collect();
    if wild.is_empty() {
        return wild;
    }
    let (program, values) = evaluate(system, equations, states, last_index);
    let gains = gains(&program, &values, kept, time);
    let gain = |i: usize| &gains[program.outputs[i]];
    let harmful = |i: usize| {
        !values[program.outputs[i]].is_defined() || gain(i).iter().any(|gain| !gain.is_finite())
    };
    if time == Time::Continuous || wild.iter().any(|&i| harmful(i)) {
        wild.retain(|&i| harmful(i));
        return wild;
    }
    // A variable that does not amplify itself, and is fed only by tame ones, grows no faster than a polynomial.
    let alone = |i: usize, wild: &[usize]| {
        gain(i)[i] <= 1.0 && wild.iter().all(|&j| j == i || gain(i)[j] == 0.0)
    };
    while let Some(tame) = wild.iter().position(|&i| alone(i, &wild)) {
        wild.remove(tame);
    }
    match wild
        .iter()
        .all(|&i| wild.iter().map(|&j| gain(i)[j]).sum::<f64>() <= 1.0)
    {
        true => Vec::new(),
        false => wild,
    }
}

/// For each slot, gains g such that its magnitude is at most Σ gⱼ |xⱼ| over the dropped variables, plus a term that
/// is finite while the kept ones are. The gains are infinite where there may be no such bound.
fn gains(program: &Program, values: &[Interval], kept: &[bool], time: Time) -> Vec<Vec<f64>> {
    let mut gains: Vec<Vec<f64>> = Vec::new();
    let mut overflows = vec![false; program.slots()];
    for (slot, instruction) in program.instructions.iter().enumerate() {
        // The simulator's exponential overflows at quite small arguments.
        let is_exp = matches!(
            instruction,
            Instruction::Smooth {
                function: Smooth::Exp,
                ..
            }
        );
        let is_power = matches!(instruction, Instruction::Product(..));
        let inherited = instruction
            .clone()
            .operands()
            .into_iter()
            .any(|operand| overflows[*operand]);
        let is_vast = |range: Interval| range.is_bounded() && range.magnitude() > VAST;
        let adds_vast = matches!(instruction, Instruction::Linear(sum) if is_vast(sum.constant));
        let itself = adds_vast || is_vast(values[slot]) || (is_exp && !values[slot].is_bounded());
        overflows[slot] = inherited || (itself && time == Time::Stepped);
        let free = |slot: usize| gains[slot].iter().all(|&gain| gain == 0.0);
        let size = |range: Interval| range.magnitude().min(SOME_GAIN);
        let gain = |j: usize| match *instruction {
            _ if overflows[slot] => f64::INFINITY,
            _ if values[slot].is_bounded() => 0.0,
            Instruction::Variable => f64::from(j == slot && !kept[j]),
            Instruction::Linear(ref sum) => sum
                .terms()
                .map(|(factor, x)| size(*factor) * gains[x][j])
                .sum(),
            Instruction::Product(a, b) if free(a) => size(values[a]) * gains[b][j],
            Instruction::Product(a, b) if free(b) => size(values[b]) * gains[a][j],
            Instruction::Max { a, b, .. } | Instruction::Select(_, a, b) => {
                gains[a][j].max(gains[b][j])
            }

            Instruction::Smooth { argument, .. } if free(argument) => 0.0,
            _ => f64::INFINITY,
        };
        let row = (0..kept.len())
            .map(gain)
            .map(|gain| if gain.is_nan() { f64::INFINITY } else { gain });
        let row: Vec<f64> = row.collect();
        // So may a power of a dropped variable, even under a bounded function.
        overflows[slot] |= time == Time::Stepped && is_power && row.contains(&f64::INFINITY);
        gains.push(row);
    }
    gains
}
