//! A plane of regions with its reachability claims, and their part of `result.json`.

use std::time::Instant;

use serde::{Deserialize, Serialize};
use soundwood_envs::{Spec, Time};
use soundwood_verifier::planar::{Answer, Plane, Stop, Stretch};
use soundwood_verifier::{Bounds, Meter, Options, Reason};

use super::sentence::exact_advice;
use crate::results::{Finding, PropertyResult, Standing};
use crate::words::counted;

#[derive(Clone, Debug)]
pub struct PlanarModel {
    /// It has no features and no actions.
    pub spec: Spec,
    pub plane: Plane,
    pub properties: Vec<PlanarProperty>,
}

/// The claim that no trajectory leads from `from` to `to`.
#[derive(Clone, Debug)]
pub struct PlanarProperty {
    pub name: String,
    pub from: Stretch,
    pub to: Stretch,
    /// The two in words.
    pub texts: [String; 2],
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PlanarFinding {
    pub verdict: Standing,
    /// How many edges were reached, of the plane's `edges`, when the search ended.
    pub edges_reached: usize,
    pub edges: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub counterexample: Option<Route>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    /// Only in a run that has a folder: what was reached, and where the turns of spirals lie.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reached: Vec<EdgeRange>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub spirals: Vec<EdgeRange>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EdgeRange {
    pub edge: [String; 2],
    pub at: Bounds,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Route {
    pub trajectory: Vec<Waypoint>,
}

/// A place on a trajectory, rounded, and the way there from the one before.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Waypoint {
    pub edge: [String; 2],
    pub at: f64,
    pub point: [f64; 2],
    /// The region that was crossed in a straight line, or those of a cycle.
    pub regions: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub turns: Option<u64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub first_turn: Vec<[f64; 2]>,
}

impl PlanarModel {
    pub(super) fn verify(&self, index: usize, options: &Options) -> PropertyResult {
        let PlanarProperty {
            name,
            from,
            to,
            texts: [source, target],
        } = &self.properties[index];
        let (start, mut meter) = (Instant::now(), Meter::start(&options.budget));
        let outcome = self.plane.reach(from, to, &mut meter);
        let seconds = start.elapsed().as_secs_f64();
        let named = |ranges: &[(usize, Bounds)]| {
            let ranges = ranges.iter().filter(|_| options.draw);
            ranges
                .map(|&(edge, at)| EdgeRange {
                    edge: self.edge(edge),
                    at,
                })
                .collect()
        };
        let mut finding = PlanarFinding {
            verdict: Standing::Unknown,
            edges_reached: outcome.reached.chunk_by(|a, b| a.0 == b.0).count(),
            edges: self.plane.edges.len(),
            counterexample: None,
            reason: None,
            reached: named(&outcome.reached),
            spirals: named(&outcome.spirals),
        };
        let sentence = match outcome.answer {
            Answer::Unreachable => {
                finding.verdict = Standing::Proved;
                format!(
                    "No trajectory within the regions leads from {source} to {target}, however long it runs."
                )
            }
            Answer::Reachable(stops) => {
                let turns: u128 = stops
                    .iter()
                    .filter_map(|stop| stop.turns)
                    .map(u128::from)
                    .sum();
                let legs = counted(
                    stops[1..]
                        .iter()
                        .filter(|stop| stop.turns.is_none())
                        .count() as u64,
                    "leg",
                );
                let cycles = match turns {
                    0 => String::new(),
                    1 => " and 1 turn of a cycle".to_owned(),
                    _ => format!(" and {turns} turns of cycles"),
                };
                let trajectory = stops.into_iter().map(|stop| self.waypoint(stop)).collect();
                (finding.verdict, finding.counterexample) =
                    (Standing::Refuted, Some(Route { trajectory }));
                format!("A trajectory leads from {source} to {target}, in {legs}{cycles}.")
            }
            Answer::Unknown(reason) => {
                finding.reason = Some(reason);
                format!(
                    "It is not decided whether {source} leads to {target}. {}.",
                    exact_advice(reason)
                )
            }
        };
        PropertyResult {
            statistics: None,
            name: name.clone(),
            finding: Finding::Planar(Box::new(finding)),
            time: Time::Continuous,
            seconds,
            work: meter.work(),
            sentence,
        }
    }

    fn edge(&self, edge: usize) -> [String; 2] {
        self.plane.edges[edge]
            .ends
            .map(|end| self.plane.points[end].name.clone())
    }

    fn waypoint(&self, stop: Stop) -> Waypoint {
        Waypoint {
            edge: self.edge(stop.edge),
            at: stop.position,
            point: self.plane.place(stop.edge, stop.position),
            regions: stop
                .regions
                .iter()
                .map(|&at| self.plane.regions[at].name.clone())
                .collect(),
            turns: stop.turns,
            first_turn: stop.first_turn,
        }
    }
}

impl Route {
    /// A header, and a row for each place. `number` writes the coordinates.
    pub fn rows(&self, number: impl Fn(f64) -> String) -> Vec<Vec<String>> {
        let row = |stop: &Waypoint| {
            let [x, y] = stop.point.map(&number);
            let turns = stop.turns.map_or(String::new(), |turns| turns.to_string());
            vec![
                stop.edge.join(" to "),
                number(stop.at),
                x,
                y,
                turns,
                stop.regions.join(" "),
            ]
        };
        let header = ["edge", "at", "x", "y", "turns", "regions"].map(String::from);
        [header.to_vec()]
            .into_iter()
            .chain(self.trajectory.iter().map(row))
            .collect()
    }
}
