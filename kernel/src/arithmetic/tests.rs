//! Every operation against an independent oracle: exact rationals, or dashu's own functions at 300 bits.

use dashu_float::FBig;
use dashu_float::round::mode::HalfEven;
use dashu_ratio::RBig;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::*;

const FUNCTIONS: [Smooth; 9] = [
    Smooth::Recip,
    Smooth::Sin,
    Smooth::Cos,
    Smooth::Tan,
    Smooth::Atan,
    Smooth::Tanh,
    Smooth::Exp,
    Smooth::Ln,
    Smooth::Sqrt,
];

fn exact(x: f64) -> RBig {
    RBig::try_from(x).unwrap()
}

/// The function at a number whose denominator is a power of two.
fn oracle(function: Smooth, x: &RBig) -> RBig {
    let float = |whole: dashu_int::IBig| FBig::<HalfEven>::from(whole).with_precision(300).value();
    let y = float(x.numerator().clone()) / float(x.denominator().clone().into());
    let y = match function {
        Smooth::Recip => return RBig::ONE / x,
        Smooth::Sin => y.sin(),
        Smooth::Cos => y.cos(),
        Smooth::Tan => y.tan(),
        Smooth::Atan => y.atan(),
        Smooth::Tanh => y.tanh(),
        Smooth::Exp => y.exp(),
        Smooth::Ln => y.ln(),
        Smooth::Sqrt => y.sqrt(),
    };
    let (significand, exponent) = y.into_repr().into_parts();
    let scale = RBig::from(dashu_int::UBig::ONE << exponent.unsigned_abs());
    if exponent < 0 {
        RBig::from(significand) / scale
    } else {
        RBig::from(significand) * scale
    }
}

fn holds(range: Interval, value: &RBig) -> bool {
    exact(range.lo) <= *value && *value <= exact(range.hi)
}

/// A number of either sign whose magnitude is within `orders` powers of two from 1; now and then a short one.
fn number(random: &mut Pcg64Mcg, orders: i32) -> f64 {
    let significand = match random.random_range(0..4) {
        0 => f64::from(random.random_range(-8..=8)) / 4.0,
        _ => random.random_range(-2.0..2.0),
    };
    significand * 2f64.powi(random.random_range(-orders..=orders))
}

/// An interval, and its ends and a number inside.
fn interval(random: &mut Pcg64Mcg, orders: i32) -> (Interval, [f64; 3]) {
    let lo = number(random, orders);
    let hi = lo + number(random, orders).abs() * [0.0, 1e-9, 0.1, 1.0][random.random_range(0..4)];
    (
        Interval::new(lo, hi),
        [lo, hi, (lo + (hi - lo) * random.random::<f64>()).min(hi)],
    )
}

#[test]
fn sums_and_products_hold_the_exact_result_and_the_rounded_one() {
    let random = &mut Pcg64Mcg::seed_from_u64(1);
    for round in 0..3000 {
        // The widest orders underflow.
        let orders = [2, 60, 510][round % 3];
        let ((a, xs), (b, ys)) = (interval(random, orders), interval(random, orders));
        let a = a * Interval::point(if round % 6 == 5 { 1e-160 } else { 1.0 });
        for (x, y) in xs
            .into_iter()
            .flat_map(|x| ys.map(|y| (x.clamp(a.lo, a.hi), y)))
        {
            let (p, q) = (Ball::from(a), Ball::from(b));
            let results = [
                (a + b, exact(x) + exact(y), x + y),
                (a - b, exact(x) - exact(y), x - y),
                (a * b, exact(x) * exact(y), x * y),
                (b.squared(), exact(y) * exact(y), y * y),
                ((p + q).bounds(), exact(x) + exact(y), x + y),
                ((p * q).bounds(), exact(x) * exact(y), x * y),
                (
                    p.scaled(1.0 / 3.0).bounds(),
                    exact(x) / RBig::from(3),
                    x / 3.0,
                ),
            ];
            for (range, truth, rounded) in results {
                assert!(
                    holds(range, &truth) && holds(range, &exact(rounded)),
                    "{a:?} {b:?} {range:?}"
                );
            }
        }
    }
}

#[test]
fn exact_operations_add_no_width_and_overflow_is_undefined() {
    let point = Interval::point;
    assert_eq!(point(5.0) + point(-1.0), point(4.0));
    assert_eq!(point(0.1) * point(0.5), point(0.05));
    assert_eq!((Interval::new(0.0, 1.0) * point(0.9)).lo, 0.0);
    assert_eq!(point(9.0).apply(Smooth::Sqrt), point(3.0));
    assert!(
        !(point(1e200) * point(1e200)).is_defined()
            && !(point(f64::MAX) + point(f64::MAX)).is_defined()
    );
    assert!(!(Interval::UNDEFINED * Interval::ZERO).is_defined());
    assert!(
        !Interval::UNDEFINED.max(Interval::ONE).is_defined()
            && !Interval::ONE.hull(Interval::UNDEFINED).is_defined()
    );
    for (function, lo, hi) in [
        (Smooth::Recip, 0.0, 1.0),
        (Smooth::Ln, 0.0, 1.0),
        (Smooth::Sqrt, -1e-300, 1.0),
        (Smooth::Tan, 1.5, 1.6),
        (Smooth::Exp, 0.0, 800.0),
    ] {
        assert!(
            !Interval::new(lo, hi).apply(function).is_defined(),
            "{function:?}"
        );
    }
}

#[test]
fn a_decimal_lies_between_neighbouring_doubles() {
    for text in [
        "0.1",
        "-0.3",
        "0.25",
        "9.81",
        "1e22",
        "1e23",
        "0.100000000000000005551115123125782702",
    ] {
        let value = text.parse().unwrap();
        let range = Interval::decimal(value);
        assert!(
            holds(range, &value.ratio().unwrap()) && range.hi <= range.lo.next_up(),
            "{text}"
        );
    }
}

#[test]
fn functions_of_intervals_hold_the_true_values() {
    let random = &mut Pcg64Mcg::seed_from_u64(2);
    for function in FUNCTIONS {
        let mut defined = 0;
        for round in 0..240 {
            let is_periodic = matches!(function, Smooth::Sin | Smooth::Cos | Smooth::Tan);
            let (range, points) =
                interval(random, if is_periodic && round % 4 == 0 { 70 } else { 3 });
            let image = range.apply(function);
            for x in points.into_iter().filter(|_| image.is_defined()) {
                assert!(
                    holds(image, &oracle(function, &exact(x))),
                    "{function:?} {range:?} at {x}"
                );
                defined += 1;
            }
        }
        assert!(defined > 200, "{function:?}");
    }
}

#[test]
fn precise_functions_are_right_to_nearly_every_bit() {
    let random = &mut Pcg64Mcg::seed_from_u64(3);
    for (function, bits) in FUNCTIONS
        .into_iter()
        .flat_map(|function| [(function, 160), (function, 250)])
    {
        for _ in 0..12 {
            let x = number(random, 3);
            if !Interval::point(x).apply(function).is_defined() || x == 0.0 {
                continue;
            }
            let truth = oracle(function, &exact(x));
            Precise::with_bits(bits, || {
                // Subtracting the truth, double by double, brings the last bits into view.
                let (mut rest, mut left) = (Precise::exactly(x).apply(function), truth);
                for _ in 0..4 {
                    let part = left.to_f64().value();
                    (rest, left) = (rest.plus(&Precise::exactly(-part)), left - exact(part));
                }
                let rest = rest.bounds();
                assert!(
                    holds(rest, &left) && rest.width() < 0.5f64.powi(bits as i32 - 70),
                    "{function:?} {x} {rest:?}"
                );
            });
        }
    }
    let pi = Precise::with_bits(200, || {
        Precise::pi()
            .plus(&Precise::exactly(-std::f64::consts::PI))
            .bounds()
    });
    assert!((pi.middle() - 1.2246467991473532e-16).abs() < 1e-31 && pi.width() < 1e-31);
}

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
            &[0.0; 2],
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
