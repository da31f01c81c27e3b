//! Affine maps with an error, and changes of coordinates.

use super::*;

fn numbers(random: &mut Pcg64Mcg, count: usize, orders: i32) -> Vec<f64> {
    (0..count).map(|_| number(random, orders)).collect()
}

/// Half of them are exact, so that rounding is their only error.
fn map(random: &mut Pcg64Mcg, inputs: usize, outputs: usize) -> Map {
    let error = if random.random_bool(0.5) { 0.0 } else { 1e-6 };
    Map {
        origin: numbers(random, inputs, 20),
        values: numbers(random, outputs, 20),
        slopes: numbers(random, inputs * outputs, 20),
        errors: vec![error; outputs],
    }
}

/// The map's value, plus this share of its errors.
fn value(map: &Map, point: &[RBig], share: i32) -> Vec<RBig> {
    let output = |i: usize| {
        let terms = map.row(i).iter().zip(point).zip(&map.origin);
        let constant = exact(map.values[i]) + exact(map.errors[i]) * RBig::from(share);
        terms.fold(constant, |sum, ((&slope, x), &origin)| {
            sum + exact(slope) * (x - exact(origin))
        })
    };
    (0..map.values.len()).map(output).collect()
}

fn encloses(map: &Map, point: &[RBig], truth: &[RBig]) -> bool {
    let [low, high] = [-1, 1].map(|share| value(map, point, share));
    (0..truth.len()).all(|i| low[i] <= truth[i] && truth[i] <= high[i])
}

#[test]
fn a_maps_image_holds_its_value_at_each_corner() {
    let random = &mut Pcg64Mcg::seed_from_u64(11);
    for round in 0..1000 {
        let map = map(random, 1 + round % 8, 3);
        let side = |x: f64| Interval::new(x, if round % 3 == 0 { x + 0.5 } else { x });
        let sides: Vec<Interval> = numbers(random, map.origin.len(), 20)
            .into_iter()
            .map(side)
            .collect();
        let end = |side: &Interval| {
            exact(if random.random_bool(0.5) {
                side.lo
            } else {
                side.hi
            })
        };
        let (corner, mut image): (Vec<RBig>, _) =
            (sides.iter().map(end).collect(), [Interval::ZERO; 3]);
        map.image(&sides, &mut image);
        for share in [-1, 1] {
            let mut pairs = image.iter().zip(value(&map, &corner, share));
            assert!(pairs.all(|(&range, value)| holds(range, &value)), "{map:?}");
        }
    }
}

#[test]
fn a_composition_holds_one_maps_value_at_the_others() {
    let random = &mut Pcg64Mcg::seed_from_u64(12);
    for round in 0..1000 {
        let (inner, outer) = (
            map(random, 1 + round % 3, 1 + round % 5),
            map(random, 1 + round % 5, 2),
        );
        let reach = [1e-9, 1.0, 1e9][round / 15 % 3];
        let end = |&origin: &f64| {
            exact(origin)
                + exact(if random.random_bool(0.5) {
                    reach
                } else {
                    -reach
                })
        };
        let point: Vec<RBig> = inner.origin.iter().map(end).collect();
        for share in [-1, 1] {
            let truth = value(&outer, &value(&inner, &point, share), share);
            assert!(
                encloses(&outer.after(&inner, reach), &point, &truth),
                "{outer:?} {inner:?}"
            );
        }
    }
}

#[test]
fn axes_lead_back_to_every_state_within_their_limit() {
    let (random, mut count) = (&mut Pcg64Mcg::seed_from_u64(13), 0);
    for round in 0..500 {
        let size = 1 + round % 5;
        let (origin, forward) = (numbers(random, size, 20), numbers(random, size * size, 8));
        let state: Vec<RBig> = numbers(random, size, 20).into_iter().map(exact).collect();
        let Some(wide) = Axes::new(&origin, &forward, 1.0) else {
            continue;
        };
        let coordinates = value(wide.to_axes(), &state, 0);
        let limit = coordinates.iter().fold(1e-9, |most: f64, z| {
            most.max(Interval::of_ratio(z).magnitude())
        });
        let axes = Axes::new(&origin, &forward, limit).unwrap();
        assert!(encloses(axes.to_state(), &coordinates, &state), "{axes:?}");
        count += 1;
    }
    assert!(count > 400, "{count}");
}

#[test]
fn axes_that_are_nearly_dependent_or_not_finite_are_refused() {
    for forward in [
        [1.0, 2.0, 2.0, 4.0],
        [0.1, 0.3, 0.3, 0.9 + 1e-15],
        [1.0, 0.0, 0.0, f64::INFINITY],
        [1.0, f64::NAN, 0.0, 1.0],
    ] {
        assert!(Axes::new(&[0.0; 2], &forward, 1.0).is_none(), "{forward:?}");
    }
    for limit in [0.0, -1.0, f64::NAN, f64::INFINITY] {
        assert!(Axes::new(&[0.0], &[1.0], limit).is_none(), "{limit}");
    }
}
