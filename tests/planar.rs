//! Reachability in `.graph` models, and `hybridize`, through the binary.

use soundwood_planar::Plane;

use crate::manual::Page;
use crate::support::{Lab, csv_rows, list, root};

/// The manual's spiral, and its claim.
fn lab() -> Lab {
    let lab = Page::read("docs/planar.md").lab();
    let graph = lab.text("spiral.graph");
    assert_eq!(graph, lab.text("experiments/spiral.graph"));
    lab.write(
        "spiral.graph",
        format!("\u{feff}{}", graph.replace('\n', "\r\n")),
    );
    lab
}

#[test]
fn a_trajectory_gives_its_cycle_with_a_count_and_is_drawn() {
    let lab = lab();
    let result = lab.result("verify spiral.toml --out run");
    let stops = list(&result["properties"][0]["counterexample"]["trajectory"]);
    let legs = stops
        .iter()
        .map(|stop| list(&stop["regions"]).len() as u64 * stop["turns"].as_u64().unwrap_or(1));
    assert_eq!(
        legs.sum::<u64>(),
        4 * (3f64.ln() / 1e-6f64.ln_1p()).ceil() as u64
    );
    assert!(stops.len() < 50);
    assert_eq!(result["properties"][1]["verdict"], "proved");
    let report = lab.text("run/report.html");
    assert!(
        ["cones", "reached", "trajectory"]
            .iter()
            .all(|label| report.contains(&format!("\n{label}\n</text>")))
    );
    assert_eq!(lab.run("report run").status, 0);
    assert_eq!(lab.text("run/report.html"), report);
    assert_eq!(
        csv_rows(&lab.run("simulate run --from run").out).len(),
        stops.len()
    );
}

#[test]
fn faults_are_reported_with_their_line() {
    let lab = lab();
    lab.refuses(
        "verify spiral.toml --set 'property.0.to.edge=[\"e\", \"w\"]' --set property.0.to.at=2",
        &["from 0"],
    );
    lab.refuses(
        "verify spiral.toml --set 'property.0.to.edge=[\"e\", \"q\"]'",
        &["unknown point `q`"],
    );
    lab.write("spiral.graph", "P a 0 0\nP b 1 0\nP c 0 1\n\nR r * * a b d");
    lab.refuses(
        "verify spiral.toml",
        &["spiral.graph: line 5", "unknown point `d`"],
    );
}

#[test]
fn every_cone_holds_the_flow_throughout_its_cell() {
    let lab = Lab::new();
    lab.write(
        "forced.toml",
        "[system]\nstate = ['x', 'y']\nperiod = 1\nconstants = { mu = [1, 1.2] }\n\
         actions = [{ name = 'a', u = 0 }, { name = 'b', u = 0.1 }]\n\
         flow = { x = 'y', y = 'mu * (1 - x^2) * y - x + u + 0.1 * sin(t)' }",
    );
    lab.refuses("hybridize forced.toml", &["--box x=-1..1"]);
    let plane = Plane::read(
        &lab.run("hybridize forced.toml --cells 30x21 --box x=-3..3,y=-2.5..3")
            .out,
    )
    .unwrap();
    assert_eq!(plane.regions.len(), 630);
    let mut free = 0;
    for region in &plane.regions {
        let [low, high] = [0, 2].map(|corner| plane.points[region.corners[corner]].at);
        let Some([first, last]) = region.angles() else {
            free += 1;
            continue;
        };
        assert!(
            low[0] > 0.0 || high[0] < 0.0 || low[1] > 0.0 || high[1] < 0.0,
            "an equilibrium's cell is free"
        );
        for sample in 0..100 {
            let [x, y] = [0, 1].map(|axis| {
                low[axis]
                    + (high[axis] - low[axis]) * f64::from([sample % 5, sample / 5 % 5][axis]) / 4.0
            });
            let (mu, push) = (
                [1.0, 1.2][sample as usize / 25 % 2],
                [-0.1, 0.2][sample as usize / 50],
            );
            let angle = (mu * (1.0 - x * x) * y - x + push).atan2(y);
            assert!(
                (angle - first + 1e-12).rem_euclid(std::f64::consts::TAU) <= last - first + 2e-12
            );
        }
    }
    assert!(free < 30, "{free}");
}

#[test]
fn the_van_der_pol_example_is_what_hybridize_writes_and_is_proved() {
    let lab = Lab::new();
    let example =
        |name: &str| std::fs::read_to_string(root().join("experiments").join(name)).unwrap();
    lab.write("cells.toml", example("van-der-pol-cells.toml"));
    lab.result("hybridize van-der-pol --cells 1600 --out van-der-pol.graph");
    assert!(lab.text("van-der-pol.graph") == example("van-der-pol.graph"));
    assert_eq!(lab.run("verify cells.toml").status, 0);
    lab.refuses(
        "hybridize van-der-pol --cells 4 --out van-der-pol.graph",
        &["overwritten"],
    );
    // The limit cycle crosses the axis at x = -2.0086, between the points 9_20 and 10_20.
    let line = "verify cells.toml --set 'property.0.to={edge=[\"9_20\", \"10_20\"], at=0.957}'";
    assert_eq!(lab.result(line)["properties"][0]["verdict"], "refuted");
}
