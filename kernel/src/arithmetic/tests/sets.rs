//! Taylor models, polytopes, zonotopes and affine sets.

use super::*;

/// The exact value of each of the basis's terms at a point.
fn term_values(basis: &Basis, parameters: &[RBig], symbols: &[RBig]) -> Vec<RBig> {
    let mut terms = [&[RBig::ONE], parameters].concat();
    for &(a, b) in &basis.factors {
        terms.push(&terms[a] * &terms[b]);
    }
    terms.extend_from_slice(symbols);
    terms.extend(
        parameters
            .iter()
            .flat_map(|p| symbols.iter().map(move |s| p * s))
            .take(basis.crossed.len()),
    );
    terms
}

#[test]
fn taylor_models_hold_the_true_value_within_their_remainder() {
    let random = &mut Pcg64Mcg::seed_from_u64(4);
    // How often the polynomial alone is off, so that the remainder is what saves it.
    let mut needed = 0;
    for round in 0..360 {
        let (parameters, degree) = (round % 5, 1 + round / 5 % MAX_DEGREE);
        let mut models = Models::new(
            Basis::new(
                Terms {
                    parameters,
                    curved: if round % 3 == 1 {
                        parameters / 2
                    } else {
                        parameters
                    },
                    degree,
                    cross: round % 3 == 0,
                },
                2,
            )
            .unwrap(),
        );
        models.reserve(8);
        let mut unit = |count: usize| -> Vec<RBig> {
            (0..count)
                .map(|_| exact(number(random, 0).clamp(-1.0, 1.0)))
                .collect()
        };
        let (terms, errors) = (
            term_values(models.basis(), &unit(parameters), &unit(2)),
            unit(4),
        );
        let polynomial = |models: &Models, row: usize| {
            terms
                .iter()
                .zip(models.row(row))
                .fold(RBig::ZERO, |sum, (term, &c)| sum + term * exact(c))
        };
        let mut truths = Vec::new();
        for row in 0..4 {
            let size = [0.3, 1e-3, 1e-9][round / 20 % 3] / terms.len() as f64;
            let (remainder, constant) = (
                size * f64::from(random.random_range(0..2)),
                random.random_range(0.6..1.1),
            );
            models.set(row, remainder, |row| {
                row[..terms.len()].fill_with(|| size * random.random_range(-1.0..1.0));
                row[0] = constant;
            });
            truths.push(polynomial(&models, row) + exact(remainder) * &errors[row]);
        }
        let function = FUNCTIONS[round % FUNCTIONS.len()];
        models.linear(
            4,
            Ball::new(0.3, 1e-17),
            0,
            &[(Ball::exact(0.7), 0), (Ball::new(-2.0, 1e-12), 1)],
        );
        models.convolve(5, Convolution::product(0, 1));
        models.convolve(
            6,
            Convolution {
                a: 0,
                b: 3,
                stride: 1,
                count: 3,
                ramp: true,
                divisor: -3,
            },
        );
        models.compose(7, function, 2, models.ball(2).bounds());
        let x = &truths;
        let expected = [
            exact(0.3) + exact(0.7) * &x[0] + (exact(-2.0) + exact(1e-12)) * &x[1],
            &x[0] * &x[1],
            (&x[0] * &x[3] + RBig::from(5) * &x[1] * &x[2]) / RBig::from(-3),
            oracle(function, &x[2]),
        ];
        for (row, truth) in (4..).zip(expected) {
            let miss = polynomial(&models, row) - &truth;
            assert!(
                holds(Interval::around_zero(models.remainder(row)), &miss),
                "round {round}, row {row}"
            );
            assert!(holds(models.ball(row).bounds(), &truth));
            let slope = models
                .slope(row)
                .iter()
                .zip(&terms[1..])
                .fold(RBig::ZERO, |sum, (&c, p)| sum + exact(c) * p);
            assert!(holds(models.curve(row).bounds(), &(truth - slope)));
            needed += usize::from(!holds(Interval::around_zero(1e-12), &miss));
        }
    }
    assert!(needed > 400);
}

#[test]
fn a_polytope_holds_every_point_that_satisfies_its_cuts() {
    let random = &mut Pcg64Mcg::seed_from_u64(5);
    for round in 0..300 {
        let dimension = 1 + round % 5;
        let vector = |random: &mut Pcg64Mcg| -> Vec<f64> {
            (0..dimension)
                .map(|_| number(random, 0).clamp(-1.0, 1.0))
                .collect()
        };
        let height = |a: &[f64], x: &[f64]| {
            a.iter()
                .zip(x)
                .fold(RBig::ZERO, |sum, (&a, &x)| sum + exact(a) * exact(x))
        };
        let (point, mut polytope, mut normal) =
            (vector(random), Polytope::cube(dimension), vector(random));
        for _ in 0..25 {
            // Cuts through the point itself, many of them all but parallel or opposite, are the hardest.
            let tilt = [1.0, 1e-8, 1e-15, 0.0][random.random_range(0..4)];
            normal = normal
                .iter()
                .zip(vector(random))
                .map(|(a, b)| tilt * b - a)
                .collect();
            let offset = Interval::of_ratio(&height(&normal, &point)).hi
                + [0.0, 0.3][random.random_range(0..2)];
            let mut part = Polytope::default();
            match polytope.cut(&normal, offset, &mut part) {
                Cut::Empty => panic!("round {round} lost its point"),
                Cut::Whole => {}
                Cut::Part(_) => polytope = part,
            }
            for direction in [vector(random), normal.clone()] {
                assert!(
                    holds(polytope.range(&direction), &height(&direction, &point)),
                    "round {round}"
                );
            }
        }
    }
}

#[test]
fn a_polytopes_share_is_its_volume() {
    for (dimension, expected) in [(1, 0.5), (2, 0.125), (3, 1.0 / 48.0), (4, 1.0 / 384.0)] {
        let mut corner = Polytope::default();
        Polytope::cube(dimension).cut(&vec![1.0; dimension], 1.0 - dimension as f64, &mut corner);
        assert!((corner.share() - expected).abs() < 1e-12);
    }
}

#[test]
fn generators_hold_an_error_that_turns_for_long_without_wrapping() {
    let random = &mut Pcg64Mcg::seed_from_u64(6);
    let (sin, cos) = 0.7f64.sin_cos();
    let mut errors = Generators::none(2);
    let mut true_errors = vec![[0.0; 2]; 64];
    for step in 0..400 {
        let radii = errors.radii().to_vec();
        errors.advance(
            &mut [
                cos * radii[0],
                -sin * radii[1],
                sin * radii[0],
                cos * radii[1],
            ],
            &[1.0, 0.5],
            (&[0.0; 2], 16),
        );
        for (run, [x, y]) in true_errors.iter_mut().enumerate() {
            // Each run pushes as hard as it can in a direction that turns with it.
            let (push_y, push_x) = (0.7 * f64::from(step) + run as f64).sin_cos();
            let push = if run < 8 {
                [random.random_range(-1.0..1.0), 0.5]
            } else {
                [push_x.signum(), 0.5 * push_y.signum()]
            };
            (*x, *y) = (cos * *x - sin * *y + push[0], sin * *x + cos * *y + push[1]);
            assert!(x.abs() <= errors.radii()[0] && y.abs() <= errors.radii()[1]);
        }
    }
    assert!(errors.radii()[0] < 4.0 * 400.0);
}

#[test]
fn affine_maps_hold_the_exact_image() {
    let random = &mut Pcg64Mcg::seed_from_u64(7);
    for _ in 0..200 {
        let mut vector = || [(); 3].map(|()| number(random, 4));
        let (place, direction) = (vector().map(|x| x.clamp(-1.0, 1.0)), vector());
        let mut map = Affine::of_box(vector(), vector());
        let mut truth: Vec<RBig> = (0..3)
            .map(|i| exact(map.centre[i]) + exact(map.slopes[i][i]) * exact(place[i]))
            .collect();
        for _ in 0..3 {
            let function = Linear {
                origin: vector(),
                values: vector(),
                columns: [vector(), vector(), vector()],
                errors: [0.0; 3],
            };
            let entry = |i: usize| {
                (0..3).fold(exact(function.values[i]), |sum, j| {
                    sum + exact(function.columns[j][i]) * (&truth[j] - exact(function.origin[j]))
                })
            };
            (truth, map) = ((0..3).map(entry).collect(), map.then(&function));
        }
        for (i, truth) in truth.iter().enumerate() {
            let slope = (0..3).fold(RBig::ZERO, |sum, j| {
                sum + exact(map.slopes[i][j]) * exact(place[j])
            });
            assert!(
                holds(map.entry(i).1.bounds(), &(truth - slope))
                    && holds(map.range(i, &Polytope::cube(3)), truth)
            );
        }
        let along = truth
            .iter()
            .zip(direction)
            .fold(RBig::ZERO, |sum, (x, weight)| sum + x * exact(weight));
        assert!(holds(
            map.range_along(&direction, &Polytope::cube(3)),
            &along
        ));
    }
}

#[test]
fn the_square_of_a_parameter_that_is_not_curved_goes_to_the_remainder() {
    let terms = Terms {
        curved: 1,
        degree: 2,
        ..Terms::affine(2)
    };
    let mut models = Models::new(Basis::new(terms, 1).unwrap());
    models.reserve(2);
    models.set(0, 0.0, |terms| terms[2] = 3.0);
    models.convolve(1, Convolution::product(0, 0));
    assert!(models.row(1).iter().all(|&term| term == 0.0));
    assert!((9.0..9.001).contains(&models.remainder(1)));
}
