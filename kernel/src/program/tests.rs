//! Networks and steep functions on Taylor models, against their values at points.

use std::sync::Arc;

use soundwood_envs::{Activation, Function, Input, Layer, Network, Op, Precision, Random, Tape};

use super::*;
use crate::arithmetic::network::Ending;
use crate::arithmetic::{Basis, Generators, Models, Precise, Terms, dot};

/// Some variables, and then these instructions.
fn program(variables: usize, others: Vec<Instruction<Interval>>) -> Program {
    let instructions = [vec![Instruction::Variable; variables], others].concat();
    Program {
        is_number: vec![true; instructions.len()],
        instructions,
        variables,
        outputs: Vec::new(),
        head: None,
    }
}

fn draw(random: &mut Random, count: usize, size: f64) -> Vec<f64> {
    (0..count)
        .map(|_| size * random.uniform(-1.0, 1.0))
        .collect()
}

/// Half of them are at an end.
fn shares(random: &mut Random, count: usize) -> Vec<f64> {
    let shares = draw(random, count, 2.0).into_iter();
    shares.map(|share| share.clamp(-1.0, 1.0)).collect()
}

#[test]
fn a_networks_rows_enclose_it_whatever_moves_its_inputs() {
    use Activation::{Identity, Relu, Sigmoid, Tanh};
    let random = &mut Random::new(2);
    let mut curved = 0;
    for case in 0..3000 {
        let (size, width) = (1 + random.index(4), 1 + random.index(3));
        let layer = |random: &mut Random, inputs: usize, outputs: usize, activation| Layer {
            weights: draw(random, inputs * outputs, 1.5),
            bias: draw(random, outputs, 1.0),
            activation,
        };
        let hidden = [Tanh, Tanh, Sigmoid, Relu, Identity][case % 5];
        let network = Arc::new(Network {
            precision: Precision::Float64,
            layers: vec![
                layer(random, size, width, hidden),
                layer(random, width, 2, Identity),
            ],
        });
        // Any of these may be all that moves the inputs.
        let [slopes, shared, loose, remainder, noise] =
            [0; 5].map(|_| [0.0, 0.0, 0.003, 0.15][random.index(4)]);
        let (centres, columns) = (draw(random, size, 1.0), draw(random, 2 * size, shared));
        let mut errors = Generators::none(size);
        (0..size).for_each(|variable| errors.replace(variable, loose));
        errors.add(&columns, &vec![[0.0, 1.0][case / 5 % 2]; size]);

        let terms = Terms {
            parameters: 2,
            curved: 2,
            degree: 1 + random.index(3),
            cross: case % 3 == 0,
        };
        let mut models = Models::new(Basis::new(terms, size).unwrap());
        let monomials = models.basis().monomials();
        models.reserve(size);
        for (variable, &centre) in centres.iter().enumerate() {
            models.set(variable, remainder, |row| {
                row[1..monomials].copy_from_slice(&draw(random, monomials - 1, 0.02 * slopes));
                row[1..3].copy_from_slice(&draw(random, 2, slopes));
                (row[0], row[monomials + variable]) = (centre, errors.radii()[variable]);
            });
        }
        let mut ranges = Vec::from_iter((0..size).map(|row| models.ball(row).bounds()));
        let ending = Ending::Controls(vec![Interval::around_zero(100.0); 2]);
        let mut program = program(size, Vec::new());
        let wiring = Wiring::new(network.clone(), ending, vec![noise; size]);
        let first = program.attach(&Arc::new(wiring), (0..size).collect());
        let mut on_box = Vec::new();
        program.evaluate(&ranges, &mut on_box);
        let known = Some(&errors).filter(|_| case % 4 > 0);
        program.run_from(known, &mut models, &mut ranges, &mut BothBranches, false);
        let bend: f64 = models.row(first)[3..monomials]
            .iter()
            .map(|term| term.abs())
            .sum();
        curved += usize::from(bend > models.remainder(first));

        for _ in 0..20 {
            let [parameters, along, own, rest, misread] =
                [2, 2, size, size, size].map(|count| shares(random, count));
            let error = |i: usize| dot(&[columns[i], columns[size + i]], &along) + loose * own[i];
            let symbols = Vec::from_iter((0..size).map(|i| error(i) / errors.radii()[i]));
            let mut values = [&[1.0], &parameters[..]].concat();
            for &(a, b) in &models.basis().factors {
                values.push(values[a] * values[b]);
            }
            values.extend(&symbols);
            values.extend(
                parameters
                    .iter()
                    .flat_map(|p| symbols.iter().map(move |s| p * s)),
            );
            let polynomial = |row: usize| dot(models.row(row), &values);
            let reading = |i: usize| polynomial(i) + remainder * rest[i] + noise * misread[i];
            let outputs = network.evaluate((0..size).map(reading).collect());
            for (slot, output) in (first..).zip(outputs) {
                let curve = Interval::point(output - dot(models.slope(slot), &parameters));
                assert!(
                    (output - polynomial(slot)).abs() <= models.remainder(slot)
                        && models.curve_with(slot, &errors).bounds().contains(curve)
                        && ranges[slot].contains(Interval::point(output))
                        && on_box[slot].contains(Interval::point(output)),
                    "case {case}"
                );
            }
        }
    }
    assert!(curved > 10, "{curved}");
}

#[test]
fn a_steep_function_is_within_its_remainder_of_a_line() {
    let random = &mut Random::new(3);
    for case in 0..200 {
        let function = [Smooth::Tanh, Smooth::Atan][case % 2];
        let (centre, radius) = (random.uniform(-4.0, 4.0), random.uniform(0.7, 9.0));
        let steep = Instruction::Smooth {
            function,
            argument: 0,
            slope: 0,
        };
        let mut models = Models::new(Basis::new(Terms::affine(1), 1).unwrap());
        models.reserve(1);
        models.set(0, 0.0, |row| row[..2].copy_from_slice(&[centre, radius]));
        let mut ranges = vec![models.ball(0).bounds()];
        let program = program(1, vec![steep]);
        program.run(&mut models, &mut ranges, &mut BothBranches, false);
        assert!(program.is_steep(&ranges));
        for place in (-50..=50).map(|at| f64::from(at) / 50.0) {
            let value = Interval::point(centre + radius * place).apply(function);
            let miss = value.middle() - dot(models.row(1), &[1.0, place]);
            assert!(miss.abs() <= models.remainder(1), "case {case}");
        }
    }
}

#[test]
fn a_variable_beyond_float32_has_no_cast() {
    let mut tape = Tape::default();
    let variable = tape.input(Input::State(0));
    let cast = tape.push(Op::Apply(Function::Float32, variable));
    let bent = tape.push(Op::Apply(Function::Cos, cast));
    let bind = |id| (id == variable).then_some(Binding::Variable(0));
    for arithmetic in [Arithmetic::Simulated, Arithmetic::Real] {
        let program = Program::lower(&tape, &[cast, bent], 1, bind, arithmetic);
        let image = |x: f64| program.image(&[Interval::point(x)]);
        assert!(image(0.1)[0].width() < 2e-8 && image(-1e38)[1].is_defined());
        assert!(!image(3.5e38)[1].is_defined() && !image(-1e39)[1].is_defined());
        let program = Program::lower(&tape, &[cast], 1, bind, arithmetic);
        let image = |x: f64| program.image(&[Precise::exactly(x)])[0].bounds();
        assert!(image(1e30).width() < 2e23 && !image(3.5e38).is_defined());
    }
}
