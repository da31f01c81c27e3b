use std::fmt::Write;

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use soundwood_envs::{Range, Text};

use super::{Outcome, Plane, Stop, Stretch, Verdict};
use soundwood_verdict::{Budget, Meter};

fn stretch(plane: &Plane, names: [&str; 2], at: [&str; 2]) -> Stretch {
    let [low, high] = at.map(|end| end.parse().unwrap());
    plane
        .stretch(&names.map(Text::alone), Range { low, high })
        .unwrap()
}

fn reach(plane: &Plane, from: &Stretch, to: &Stretch) -> Outcome {
    plane.reach(from, to, &mut Meter::start(&Budget::of_work(200_000)))
}

fn is_reachable(outcome: &Outcome) -> bool {
    match outcome.verdict {
        Verdict::Unknown(reason) => panic!("{reason:?}"),
        ref verdict => matches!(verdict, Verdict::Refuted(_)),
    }
}

/// Four triangles around `o`. A turn takes `x` on the edge from `o` to `e` to anywhere from `a x` to `b x`.
fn spiral(a: &str, b: &str, from: [&str; 2], to: [&str; 2]) -> Outcome {
    let plane = Plane::read(&format!(
        "P o 0 0\nP e 1 0\nP n 0 9\nP w -9 0\nP s 0 -9\nV a -1 {a}\nV b -1 {b}\nV sw -1 -1\nV se 1 -1\nV ne 1 1\n\
         R 1 a b o e n\nR 2 sw sw o n w\nR 3 se se o w s\nR 4 ne ne o s e"
    ))
    .unwrap();
    reach(
        &plane,
        &stretch(&plane, ["o", "e"], from),
        &stretch(&plane, ["o", "e"], to),
    )
}

fn turns(outcome: &Outcome) -> u64 {
    let Verdict::Refuted(stops) = &outcome.verdict else {
        panic!("{:?}", outcome.verdict)
    };
    let legs = |stop: &Stop| stop.regions.len() as u64 * stop.turns.unwrap_or(1);
    stops.iter().map(legs).sum::<u64>() / 4
}

#[test]
fn a_spiral_takes_as_many_turns_as_its_closed_form_says() {
    for (ratio, step, target) in [
        ("1.000001", 1e-6, ["0.6", "0.7"]),
        ("0.999999999", -1e-9, ["0.05", "0.1"]),
    ] {
        let first: f64 = target[usize::from(step < 0.0)].parse().unwrap();
        let expected = ((first / 0.2).ln() / f64::ln_1p(step)).ceil() as u64;
        assert!(expected > 1_000_000);
        assert_eq!(turns(&spiral(ratio, ratio, ["0.2"; 2], target)), expected);
    }
    // A cone, whose turns join up after a while, and a span, whose turns do so at once.
    let soonest = (3f64.ln() / 2e-6f64.ln_1p()) as u64;
    assert!(turns(&spiral("1.000001", "1.000002", ["0.2"; 2], ["0.6"; 2])).abs_diff(soonest) <= 2);
    assert!(
        turns(&spiral("1.000002", "1.000002", ["0.1", "0.2"], ["0.6"; 2])).abs_diff(soonest) <= 2
    );
}

#[test]
fn a_target_between_two_turns_is_missed() {
    assert!(!is_reachable(&spiral(
        "1.000001", "1.000001", ["0.2"; 2], ["0.6"; 2]
    )));
    let twentieth = "0.00000095367431640625";
    assert_eq!(turns(&spiral("0.5", "0.5", ["0.5"; 2], [twentieth; 2])), 19);
    assert!(!is_reachable(&spiral(
        "0.5",
        "0.5",
        ["0.5"; 2],
        ["0.00000095367431640626", "0.0000019"]
    )));
}

#[test]
fn a_limit_is_approached_and_not_reached() {
    for (a, b) in [("0.5", "0.5"), ("0.1", "0.9"), ("0.999999", "1")] {
        assert!(!is_reachable(&spiral(a, b, ["0.5"; 2], ["0"; 2])));
        assert!(is_reachable(&spiral(a, b, ["0.5"; 2], ["0", "1e-30"])));
    }
    assert!(!is_reachable(&spiral(
        "1",
        "1",
        ["0.5"; 2],
        ["0.5000000000000000000001", "1"]
    )));
}

#[test]
fn regions_are_joined_at_part_of_a_side_and_at_a_corner() {
    // `right` meets half of `left`'s side under other names, and `far` only its corner.
    let plane = Plane::read(
        "P a 0 0\nP b 2 0\nP c 2 2\nP d 0 2\nP b2 2.0 0\nP m 2 1\nP e 4 0\nP f 4 1\nP g 3 2\nP h 3 3\nV east 1 0\n\
         R left east east a b c d\nR right east east b2 e f m\nR far * * c g h",
    )
    .unwrap();
    let reaches = |at: &str, to| {
        is_reachable(&reach(
            &plane,
            &stretch(&plane, ["a", "d"], [at; 2]),
            &stretch(&plane, to, ["0.5"; 2]),
        ))
    };
    assert!(reaches("0.25", ["e", "f"]) && !reaches("0.75", ["e", "f"]));
    assert!(reaches("0.5", ["b", "c"]) && !reaches("0.51", ["b", "c"]));
    assert!(reaches("1", ["g", "h"]) && !reaches("0.99", ["g", "h"]));
}

#[test]
fn faults_are_named_at_their_place() {
    let points = "P a 0 0\nP b 4 0\nP c 4 4\nP d 0 4\nP m 1 1\nP n 2 1\nP o 1 2\nP p -1 2\nV v 1 0\nV w -2 0\n";
    for (regions, word, cause) in [
        ("R r v v a b m d", "m", "not convex"),
        ("R r v v a c p b d", "b", "not convex"),
        ("R r v v a m c", "c", "not convex"),
        (
            "R r v v a b c d\nR s v v m n o",
            "s",
            "overlaps the region `r` of line 11",
        ),
        ("R r v v a b c\nR s v v c b a", "s", "overlaps"),
        ("R r v v a b q", "q", "unknown point"),
        ("R r v u a b c", "u", "unknown vector"),
        ("R r v w a b c", "w", "opposite"),
        ("P a 1 1", "a", "twice"),
    ] {
        let text = format!("{points}{regions}");
        let error = Plane::read(&text).unwrap_err();
        assert!(error.message.contains(cause), "{regions}: {error}");
        assert_eq!(&text[error.span], word, "{regions}");
    }
}

type Place = [f64; 2];

fn cross(a: Place, b: Place) -> f64 {
    a[0] * b[1] - a[1] * b[0]
}

fn minus(a: Place, b: Place) -> Place {
    [a[0] - b[0], a[1] - b[1]]
}

/// A bent grid whose cones mostly circle its middle: some of them rays, a few wide or free.
fn random_plane(random: &mut Pcg64) -> Plane {
    let (size, mut text) = (random.random_range(2..6), String::new());
    let (width, drift) = (
        [0.0, 0.02, 0.3][random.random_range(0..3)],
        random.random_range(-0.2..0.2),
    );
    for (i, j) in (0..=size).flat_map(|i| (0..=size).map(move |j| (i, j))) {
        let [x, y] = [i, j].map(|at| f64::from(at) + random.random_range(-0.2..0.2));
        writeln!(text, "P {i}_{j} {x:.3} {y:.3}").unwrap();
        if i < size && j < size {
            let [x, y] = [i, j].map(|at| f64::from(2 * at + 1 - size));
            let heading = x.atan2(-y) + drift + random.random_range(-0.2..0.2);
            let width = if random.random_bool(0.04) { 1.2 } else { width };
            for (name, angle) in [("a", heading - width), ("b", heading + width)] {
                writeln!(
                    text,
                    "V {name}{i}_{j} {:.3} {:.3}",
                    angle.cos(),
                    angle.sin()
                )
                .unwrap();
            }
            let cone = if random.random_bool(0.02) {
                "* *".into()
            } else {
                format!("a{i}_{j} b{i}_{j}")
            };
            writeln!(
                text,
                "R {i}_{j} {cone} {i}_{j} {0}_{j} {0}_{1} {i}_{1}",
                i + 1,
                j + 1
            )
            .unwrap();
        }
    }
    Plane::read(&text).unwrap()
}

/// The half-planes of a region's cone, by their inward normals.
fn normals(plane: &Plane, region: usize) -> Vec<Place> {
    let sides = plane.regions[region].angles().into_iter();
    let normals = sides.flat_map(|[a, b]| {
        [
            [-a.sin(), a.cos()],
            [b.sin(), -b.cos()],
            [a.midpoint(b).cos(), a.midpoint(b).sin()],
        ]
    });
    normals.collect()
}

/// Plain iteration in doubles: clips each edge against the set that a span sweeps, until nothing grows.
fn iterate(plane: &Plane, edge: usize, span: [f64; 2]) -> Option<Vec<Vec<[f64; 2]>>> {
    const SLACK: f64 = 1e-12;
    let mut reached = vec![Vec::<[f64; 2]>::new(); plane.edges.len()];
    let mut queue = std::collections::VecDeque::from([(edge, span)]);
    for _ in 0..200_000 {
        let Some((edge, mut span)) = queue.pop_front() else {
            return Some(reached);
        };
        if reached[edge]
            .iter()
            .any(|old| old[0] - 1e-9 <= span[0] && span[1] <= old[1] + 1e-9)
        {
            continue;
        }
        reached[edge].retain(|old| {
            let is_apart = old[1] < span[0] || span[1] < old[0];
            if !is_apart {
                span = [span[0].min(old[0]), span[1].max(old[1])];
            }
            is_apart
        });
        reached[edge].push(span);
        let ends = span.map(|at| plane.place(edge, at));
        for &region in &plane.edges[edge].regions {
            // The swept set's sides are the cone's, and the span's own line if the cone is on one side of it.
            let (mut walls, along) = (
                normals(plane, region),
                minus(plane.place(edge, 1.0), plane.place(edge, 0.0)),
            );
            for sign in [1.0, -1.0] {
                let is_inward =
                    |angle: &f64| sign * cross(along, [angle.cos(), angle.sin()]) >= 0.0;
                if plane.regions[region]
                    .angles()
                    .is_some_and(|angles| angles.iter().all(is_inward))
                {
                    walls.push([-sign * along[1], sign * along[0]]);
                }
            }
            for &other in &plane.regions[region].edges {
                let mut image = [0.0f64, 1.0];
                for wall in &walls {
                    let height = |place: Place| wall[0] * place[0] + wall[1] * place[1];
                    let floor = height(ends[0]).min(height(ends[1]));
                    let [first, last] =
                        [0.0, 1.0].map(|at| height(plane.place(other, at)) - floor + SLACK);
                    match (first < 0.0, last < 0.0) {
                        (true, true) => image[1] = -1.0,
                        (true, false) => image[0] = image[0].max(first / (first - last)),
                        (false, true) => image[1] = image[1].min(first / (first - last)),
                        (false, false) => {}
                    }
                }
                if image[0] <= image[1] {
                    queue.push_back((other, image));
                }
            }
        }
    }
    None
}

fn assert_legs_follow_cones(plane: &Plane, stops: &[Stop]) {
    for pair in stops.windows(2) {
        let [mut here, end] =
            [&pair[0], &pair[1]].map(|stop| plane.place(stop.edge, stop.position));
        let places = if pair[1].turns.is_some() {
            pair[1].first_turn.clone()
        } else {
            vec![end]
        };
        for (&region, there) in pair[1].regions.iter().zip(places) {
            let way = minus(there, here);
            assert!(
                normals(plane, region)
                    .iter()
                    .all(|normal| normal[0] * way[0] + normal[1] * way[1] > -1e-9)
            );
            for (&a, &b) in super::geometry::around(&plane.regions[region].corners) {
                let [a, b] = [a, b].map(|corner| plane.points[corner].at);
                assert!(
                    [here, there]
                        .iter()
                        .all(|&place| cross(minus(b, a), minus(place, a)) > -1e-9)
                );
            }
            here = there;
        }
    }
}

#[test]
fn verdicts_agree_with_plain_iteration_on_random_planes() {
    const MARGIN: f64 = 1e-5;
    let (mut verdicts, mut cycles, mut spirals) = ([0; 2], 0, 0);
    for seed in 0..1500 {
        let random = &mut Pcg64::seed_from_u64(seed);
        let plane = random_plane(random);
        let mut place = || {
            let (edge, low) = (
                random.random_range(0..plane.edges.len()),
                random.random_range(0..900),
            );
            let span = [low, low + [0, 1, 100][random.random_range(0..3)]]
                .map(|at| f64::from(at) / 1000.0);
            let names = plane.edges[edge]
                .ends
                .map(|end| plane.points[end].name.as_str());
            (
                edge,
                span,
                stretch(&plane, names, [&span[0].to_string(), &span[1].to_string()]),
            )
        };
        let (edge, span, from) = place();
        let Some(reached) = iterate(&plane, edge, span) else {
            continue;
        };
        for _ in 0..8 {
            let (edge, [low, high], to) = place();
            let outcome = reach(&plane, &from, &to);
            let meets = |margin: f64| {
                reached[edge]
                    .iter()
                    .any(|span| span[0] - margin <= high && low <= span[1] + margin)
            };
            if meets(MARGIN) == meets(-MARGIN) {
                assert_eq!(is_reachable(&outcome), meets(0.0), "seed {seed}");
                verdicts[usize::from(meets(0.0))] += 1;
            }
            spirals += usize::from(!outcome.spirals.is_empty());
            if let Verdict::Refuted(stops) = &outcome.verdict {
                assert_legs_follow_cones(&plane, stops);
                cycles += usize::from(stops.iter().any(|stop| stop.turns.is_some()));
            } else {
                let known = || outcome.reached.iter().chain(&outcome.spirals);
                for (edge, spans) in reached.iter().enumerate() {
                    for at in spans.iter().flatten() {
                        assert!(
                            known().any(|(own, span)| *own == edge
                                && (span[0] - MARGIN..span[1] + MARGIN).contains(at)),
                            "seed {seed}"
                        );
                    }
                }
            }
        }
    }
    assert!(
        verdicts.iter().all(|&count| count > 1000) && cycles > 10 && spirals > 10,
        "{verdicts:?} {cycles} {spirals}"
    );
}
