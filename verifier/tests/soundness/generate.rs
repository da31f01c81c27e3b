//! Random systems, trees and boxes of starts.

use rand::RngExt;
use rand_pcg::Pcg64Mcg as Random;
use soundwood_envs::{Action, Activation, Affine, Law, Layer, Network, Precision};
use soundwood_trees::Node;
use soundwood_verifier::Method;

use crate::case::{Case, NAMES};

fn short(random: &mut Random, size: f64) -> f64 {
    (random.random_range(-size..size) * 100.0).round() / 100.0
}

pub fn pick<T: Clone>(random: &mut Random, choices: &[T]) -> T {
    choices[random.random_range(0..choices.len())].clone()
}

fn term(random: &mut Random, names: &[&str], kinds: usize) -> String {
    let (a, b, level) = (pick(random, names), pick(random, names), short(random, 0.5));
    match random.random_range(0..kinds) {
        0 => a.into(),
        1 => format!("sin({a} + {level})"),
        2 => format!("tanh({a} * {b})"),
        3 => format!("{a} / (2 + cos({b}))"),
        4 => format!("atan({a}^2 - {b})"),
        5 => format!("exp(-{a}^2) * ln(2 + sin({b}))"),
        6 => format!("sqrt(1 + {a}^2) / (3 + tan(0.5 * cos({b})))"),
        7 => "cos(2 * t)".into(),
        8 => format!("abs({a} - {level})"),
        9 => format!("clip({a} + {b}, -0.3, {})", level.abs()),
        10 => format!("if({a} > {level} and k != 2, 0.4, {b})"),
        11 => format!("0.2 * floor(2 * {a} + {level}) + 0.1 * mod(k, 3)"),
        12 => format!("mod({a} + {level}, 0.7)"),
        _ => format!("0.3 * atan2({a}, {b} + {level}) + asin(0.5 * sin({a}))"),
    }
}

pub fn system(random: &mut Random) -> Case {
    let names = &NAMES[..pick(random, &[1, 1, 1, 2, 2, 2, 2, 2, 3, 3, 3, 4, 7, 12])];
    let (is_flow, kinds) = (
        random.random_bool(0.6),
        pick(random, &[0, 1, 1, 7, 7, 8, 10, 11, 14]),
    );
    let mut case = Case {
        period: is_flow.then(|| pick(random, &[0.1, 0.25, 0.5, 1.0])),
        stepped: is_flow && random.random_bool(0.25),
        constant: random.random_bool(0.15).then_some([0.9, 1.1]),
        disturbance: random
            .random_bool(0.25)
            .then(|| pick(random, &[[-0.02, 0.03], [-0.2, 0.1]])),
        is_held: random.random_bool(0.25),
        ..Case::default()
    };
    if random.random_bool(0.7) {
        case.pushes = (0..random.random_range(2..=3))
            .map(|_| short(random, 0.6))
            .collect();
        let splits = pick(random, &[1, 2, 3, 7]);
        for _ in 0..pick(random, &[0, 0, 1, 3]) * usize::from(names.len() > 1) {
            let mut weights: Vec<f64> = names
                .iter()
                .map(|_| pick(random, &[0.0, 1.0]) * short(random, 2.0))
                .collect();
            weights[..2]
                .copy_from_slice(&[0.1 + short(random, 1.0).abs(), pick(random, &[-0.7, 1.0])]);
            case.sums.push(weights);
        }
        let tested = if case.sums.is_empty() {
            0
        } else {
            names.len() - 1
        }..names.len() + case.sums.len();
        let node = |i: usize| match i < splits {
            true => Node::Split {
                feature: random.random_range(tested.clone()),
                threshold: short(random, 0.5),
                le: 2 * i + 1,
                gt: 2 * i + 2,
            },
            false => Node::Leaf(Action::at(i % case.pushes.len())),
        };
        case.nodes = (0..=2 * splits).map(node).collect();
        case.noise = if random.random_bool(0.15) { 0.02 } else { 0.0 };
        case.feature = random
            .random_bool(0.2)
            .then(|| format!("x + {}", term(random, names, kinds.clamp(1, 10))));
    }
    for (index, name) in names.iter().enumerate() {
        // With no kind of term, the rates depend on the action alone.
        let mut equation = match (kinds, is_flow) {
            (0, true) => short(random, 0.2).to_string(),
            (0, false) => format!("{name} + {}", short(random, 0.2)),
            (_, true) => format!("-{} * {name}", 0.3 + short(random, 1.0).abs()),
            (_, false) => format!("{} * {name}", short(random, 0.9)),
        };
        for _ in 0..random.random_range(0..=2).min(kinds) {
            equation += &format!(
                " + {} * {}",
                short(random, if is_flow { 1.5 } else { 0.4 }),
                term(random, names, kinds)
            );
        }
        // A ring, so that every one of many variables matters.
        if names.len() > 3 {
            equation += &format!(" + 0.1 * {}", names[(index + 1) % names.len()]);
        }
        if case.constant.is_some() && index == 0 {
            equation = format!("c * ({equation})");
        }
        equation += if case.pushes.is_empty() || random.random_bool(0.3) {
            ""
        } else {
            " + u"
        };
        equation += if case.disturbance.is_some() && random.random_bool(0.7) {
            pick(
                random,
                &[
                    " + w",
                    " + w",
                    " - w",
                    " + w * cos(x)",
                    " + abs(w)",
                    " + if(x <= 0 and w < 0, 0, w)",
                ],
            )
        } else {
            ""
        };
        case.equations.push(equation);
        let (low, width) = (short(random, 0.6), pick(random, &[0.0, 0.01, 0.1, 0.4]));
        case.start
            .push([low, ((low + width) * 100.0).round() / 100.0]);
    }
    let shift = short(random, 0.3);
    let shifted = |range: &[f64; 2]| range.map(|end| ((end + shift) * 100.0).round() / 100.0);
    case.other_start = (random.random_bool(0.1)).then(|| case.start.iter().map(shifted).collect());
    case
}

/// A relay that pushes wide starts onto a surface and chatters along it. Now and then a steep function does so instead.
pub fn sliding(random: &mut Random) -> Case {
    let names = &NAMES[..pick(random, &[1, 2, 2, 3])];
    let (is_flow, period) = (random.random_bool(0.6), pick(random, &[0.1, 0.2]));
    let mut weights = Vec::from_iter(names.iter().map(|_| short(random, 0.6)));
    weights[0] = 1.0;
    let (push, threshold) = (0.5 + short(random, 1.5).abs(), short(random, 0.1));
    let mut case = Case {
        period: is_flow.then_some(period),
        disturbance: random.random_bool(0.2).then_some([-0.1, 0.05]),
        noise: pick(random, &[0.0, 0.0, 0.0, 0.01]),
        ..Case::default()
    };
    let is_steep = random.random_bool(0.25);
    let mut input = match is_steep {
        true => {
            let (function, gain) = (pick(random, &["tanh", "atan"]), pick(random, &[4, 12]));
            format!("-{push} * {function}({gain} * (x - {threshold}))")
        }
        false => {
            case = case
                .switch(threshold, push, -push * pick(random, &[1.0, 0.5]))
                .by(Method::SmallGain);
            "u".into()
        }
    };
    if !is_steep && weights[1..].iter().any(|&weight| weight != 0.0) {
        case.nodes[0] = Node::Split {
            feature: names.len(),
            threshold,
            le: 1,
            gt: 2,
        };
        case.sums.push(weights);
    }
    input += case.disturbance.map_or("", |_| " + w");
    for (index, name) in names.iter().enumerate() {
        let (decay, coupling) = (0.2 + short(random, 1.5).abs(), short(random, 0.4));
        let kinds = pick(random, &[1, 1, 2]);
        let other = term(random, names, kinds);
        let driven = if index == 0 { &input } else { names[index - 1] };
        let rate = format!("-{decay} * {name} + {coupling} * {other} + {driven}");
        case.equations.push(match is_flow {
            true => rate,
            false => format!("{name} + {period} * ({rate})"),
        });
        let (low, width) = (short(random, 0.8), pick(random, &[0.1, 0.5, 1.0]));
        case.start
            .push([low, ((low + width) * 100.0).round() / 100.0]);
    }
    case
}

/// A wide box that drifts across a surface where the rates jump or bend, and now and then across a second.
pub fn crossing(random: &mut Random) -> Case {
    let names = &NAMES[..pick(random, &[1, 2, 2, 3])];
    let mut case = Case::flow(pick(random, &[0.1, 0.25]), &[], &[]).by(Method::Pieces);
    case.disturbance = random.random_bool(0.15).then_some([-0.02, 0.01]);
    let tilt = format!("x + {} * {}", short(random, 0.3), pick(random, names));
    let guards = [
        format!("{tilt} < 0"),
        pick(random, &["x < 0.6", "t < 0.73", "t < 1 + x"]).into(),
    ];
    if random.random_bool(0.25) {
        case = case.switch(short(random, 0.5), 0.1, -0.1);
    }
    for (index, name) in names.iter().enumerate() {
        let (decay, kinds) = (
            short(random, if index == 0 { 0.3 } else { 4.0 }).abs(),
            pick(random, &[1, 2, 4]),
        );
        let mut branch = || {
            format!(
                "{} + {} * {}",
                short(random, 0.3),
                short(random, 0.2),
                term(random, names, kinds)
            )
        };
        let (yes, no) = (branch(), branch());
        let guard = if index == 0 {
            &guards[0]
        } else {
            &pick(random, &guards)
        };
        let mut rate = format!(
            "{} - {decay} * {name} + if({guard}, {yes}, {no})",
            u8::from(index == 0)
        );
        if index + 1 == names.len() {
            rate += case.disturbance.map_or("", |_| " + w");
            rate += if case.pushes.is_empty() { "" } else { " + u" };
        }
        case.equations.push(rate);
        let width = pick(random, &[0.1, 0.4, 0.8]);
        case.start.push(if index == 0 {
            [-0.1 - width, -0.1]
        } else {
            [0.0, 0.5 * width]
        });
    }
    case
}

/// A random system whose tree has affine laws at its leaves, for one control or two.
pub fn controlled(random: &mut Random) -> Case {
    let mut case = system(random);
    let size = case.equations.len();
    if case.nodes.is_empty() {
        case.nodes = vec![Node::Leaf(Action(0))];
    }
    case.noise = pick(random, &[0.0, 0.0, 0.02]);
    let ranges = [
        [-0.3, 0.3],
        [-0.1, 0.05],
        [0.0, 1.0],
        [f64::NEG_INFINITY, 0.1],
        [-0.1, f64::INFINITY],
        [f64::NEG_INFINITY, f64::INFINITY],
    ];
    case.controls = (0..pick(random, &[1, 1, 2]))
        .map(|_| pick(random, &ranges))
        .collect();
    // Larger gains would make most of the loops unstable.
    let gain = if case.period.is_some() { 1.5 } else { 0.6 } / (size as f64).sqrt();
    let mut affine = |_| {
        let weights =
            Vec::from_iter((0..size).map(|_| pick(random, &[0.0, 1.0, 1.0]) * short(random, gain)));
        Affine::of_weights(&weights, short(random, 0.4))
    };
    case.laws = (0..std::mem::take(&mut case.pushes).len().max(1))
        .map(|_| Law::Affine((0..case.controls.len()).map(&mut affine).collect()))
        .collect();
    for control in &["u", "g"][..case.controls.len()] {
        let shape = pick(
            random,
            &["#", "#", "-0.5 * #", "# * cos(x)", "tanh(#)", "abs(#)"],
        );
        case.equations[random.random_range(0..size)] +=
            &format!(" + {}", shape.replace('#', control));
    }
    case
}

fn network(random: &mut Random, inputs: usize, outputs: usize) -> Network {
    use Activation::{Clip, Identity, Relu, Sigmoid, Tanh};
    let hidden =
        Vec::from_iter((0..random.random_range(0..=2)).map(|_| random.random_range(1..=6)));
    let widths = [&[inputs][..], &hidden, &[outputs]].concat();
    let layer = |pair: &[usize]| {
        let size = 1.2 / (pair[0] as f64).sqrt();
        let mut draw =
            |count, size| Vec::from_iter((0..count).map(|_| f64::from(short(random, size) as f32)));
        Layer {
            weights: draw(pair[0] * pair[1], size),
            bias: draw(pair[1], 0.3),
            activation: pick(random, &[Relu, Relu, Tanh, Sigmoid, Identity, Clip(0.25)]),
        }
    };
    Network {
        layers: widths.windows(2).map(layer).collect(),
        precision: pick(random, &[Precision::Float32, Precision::Float64]),
    }
}

/// A random system under a network, which sets its controls or scores from two to five actions.
pub fn networked(random: &mut Random) -> Case {
    let scores = random.random_bool(0.5);
    let mut case = if scores {
        system(random)
    } else {
        controlled(random)
    };
    let size = case.equations.len();
    if scores {
        if case.pushes.is_empty() {
            case.equations[0] += " + u";
        }
        case.pushes = (0..random.random_range(2..=5))
            .map(|_| short(random, 0.6))
            .collect();
        case.scores = Some(network(random, size, case.pushes.len()));
    } else {
        case.laws = vec![Law::Network(
            network(random, size, case.controls.len()).into(),
        )];
    }
    (case.nodes, case.sums) = (vec![Node::Leaf(Action(0))], Vec::new());
    case
}
