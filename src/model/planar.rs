//! A plane of regions with its reachability claims, and its verdicts under the user's names.

use soundwood_envs::{Spec, Time};
use soundwood_planar::{Plane, Stop, Stretch};
use soundwood_verifier::{Bounds, Options, Verdict};

use super::advice::Case;
use super::attempt::Attempt;
use crate::results::{
    Counterexample, EdgeRange, Finding, PlanarFinding, PropertyResult, Route, Waypoint,
};
use crate::words::counted;

#[derive(Clone, Debug)]
pub struct PlanarModel {
    /// It has no features and no actions.
    pub spec: Spec,
    pub plane: Plane,
    /// Whether `hybridize` wrote it.
    pub bounds_an_ode: bool,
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

impl PlanarModel {
    pub(super) fn verify(&self, index: usize, options: &Options) -> PropertyResult {
        let PlanarProperty {
            name,
            from,
            to,
            texts: [source, target],
        } = &self.properties[index];
        let mut attempt = Attempt::begin(name, Time::Continuous, &options.budget);
        let outcome = self.plane.reach(from, to, &mut attempt.meter);
        let named = |ranges: &[(usize, Bounds)]| {
            let ranges = ranges.iter().filter(|_| options.draw);
            ranges
                .map(|&(edge, at)| EdgeRange {
                    edge: self.edge(edge),
                    at,
                })
                .collect()
        };
        let finding = PlanarFinding {
            edges_reached: outcome.reached.chunk_by(|a, b| a.0 == b.0).count(),
            edges: self.plane.edges.len(),
            reached: named(&outcome.reached),
            spirals: named(&outcome.spirals),
        };
        let (sentence, verdict) = match outcome.verdict {
            Verdict::Proved(()) => (
                format!(
                    "No trajectory within the regions leads from {source} to {target}, however long it runs.{}",
                    match self.bounds_an_ode {
                        true => " Nor does a solution of the ODE, unless it first leaves the box.",
                        false => "",
                    }
                ),
                Verdict::Proved(()),
            ),
            Verdict::Refuted(stops) => {
                let mut sentence = format!(
                    "A trajectory leads from {source} to {target}, in {}.",
                    length(&stops)
                );
                if self.bounds_an_ode {
                    sentence += " It follows the cones, which allow more than the ODE that they hold: no solution of the ODE need do so, and more cells may rule it out.";
                }
                let trajectory = stops.into_iter().map(|stop| self.waypoint(stop)).collect();
                (
                    sentence,
                    Verdict::Refuted(Some(Counterexample::Route(Route { trajectory }))),
                )
            }
            Verdict::Unknown(reason) => (
                format!("It is open whether {source} leads to {target}."),
                Verdict::Unknown(reason),
            ),
        };
        attempt.end(verdict, Finding::Planar(finding), sentence, Case::Planar)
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

/// A trajectory's legs and turns, in words.
fn length(stops: &[Stop]) -> String {
    let legs = stops[1..].iter().filter(|stop| stop.turns.is_none());
    let legs = counted(legs.count() as u64, "leg");
    let turns = stops.iter().filter_map(|stop| stop.turns);
    match turns.map(u128::from).sum::<u128>() {
        0 => legs,
        1 => format!("{legs} and 1 turn of a cycle"),
        turns => format!("{legs} and {turns} turns of cycles"),
    }
}
