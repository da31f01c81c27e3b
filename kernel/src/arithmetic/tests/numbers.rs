//! Intervals, and numbers of many bits.

use super::*;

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
