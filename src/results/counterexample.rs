//! What shows a property to be false, under the user's names and as tables.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use soundwood_verifier::Clause;

use super::Values;
use crate::words::{Table, counted, short, table};

/// The digits of a position that people are shown.
const DIGITS: usize = 6;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Counterexample {
    Run(FailingRun),
    Path(LikelyPath),
    Lasso(Lasso),
    Route(Route),
}

/// A run of a system.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FailingRun {
    pub initial: Values,
    /// The unknown constants.
    #[serde(default, skip_serializing_if = "Values::is_empty")]
    pub constants: Values,
    pub violated: Clause,
    /// The run fails at this period's first instant, or `elapsed` later.
    pub period: u64,
    pub elapsed: f64,
    pub actions: Vec<String>,
    /// For each period, the sensor errors.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub noise: Vec<Values>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub disturbances: Vec<Values>,
    /// How many rows of `disturbances` each period has, if more than one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parts: Option<usize>,
}

/// The most likely path of a PRISM model that shows a threshold's failure.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LikelyPath {
    pub initial: IndexMap<String, i32>,
    /// Of this path alone.
    pub probability: f64,
    pub path: Vec<Stop>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stop {
    pub state: IndexMap<String, i32>,
    /// The label of the step from here.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub action: Option<String>,
}

/// A run of a finite policy.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Lasso {
    pub states: Vec<IndexMap<String, String>>,
    /// For each state.
    pub actions: Vec<Vec<String>>,
    /// The state that follows the last. A run that breaks an invariant just ends.
    pub loops_to: Option<usize>,
}

/// A trajectory in the plane.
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

impl Counterexample {
    /// Every state in full. A system's run holds only its start: its states come from the simulator.
    pub fn rows(&self) -> Option<Table> {
        match self {
            Self::Run(_) => None,
            Self::Path(path) => Some(path.rows()),
            Self::Lasso(lasso) => Some(lasso.rows()),
            Self::Route(route) => Some(route.rows(|x| x.to_string())),
        }
    }

    /// The same for people, with a note if it was cut to `most` rows.
    pub(crate) fn shown(&self, most: usize) -> Option<(Table, Option<String>)> {
        let mut rows = match self {
            Self::Lasso(lasso) => lasso.changes(),
            Self::Route(route) => route.rows(|x| short(x, DIGITS)),
            _ => self.rows()?,
        };
        let further = rows.len().saturating_sub(most + 1) as u64;
        rows.truncate(most + 1);
        let note = format!(
            "`--json` and `result.json` have {}.",
            counted(further, "further row")
        );
        Some((rows, (further > 0).then_some(note)))
    }
}

fn or_blank(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

impl LikelyPath {
    fn rows(&self) -> Table {
        let names = self.initial.keys().map(String::as_str);
        let row = |(step, stop): (usize, &Stop)| {
            let mut row = vec![step.to_string()];
            row.extend(stop.state.values().map(i32::to_string));
            row.push(or_blank(stop.action.as_ref()));
            row
        };
        let header = ["step"].into_iter().chain(names).chain(["action"]);
        table(header, self.path.iter().enumerate().map(row))
    }
}

impl Lasso {
    /// For each state, what differs from the state before.
    fn changes(&self) -> Table {
        let mut rows = Vec::new();
        for (at, (state, actions)) in self.states.iter().zip(&self.actions).enumerate() {
            let before = at.checked_sub(1).map(|at| &self.states[at]);
            let changed = state.iter().filter(|(name, value)| {
                before.is_none_or(|before| before.get(*name) != Some(value))
            });
            let changed: Vec<_> = changed.collect();
            for line in 0..changed.len().max(actions.len()).max(1) {
                let label = match line {
                    0 if self.loops_to == Some(at) => format!("#{at}, loop"),
                    0 => format!("#{at}"),
                    _ => String::new(),
                };
                let (name, value) = changed.get(line).copied().unzip();
                let [name, value, action] = [name, value, actions.get(line)].map(or_blank);
                rows.push(vec![label, name, value, action]);
            }
        }
        table(["state", "variable", "becomes", "actions"], rows)
    }

    fn rows(&self) -> Table {
        let names = self
            .states
            .iter()
            .take(1)
            .flat_map(IndexMap::keys)
            .map(String::as_str);
        let row = |(at, (state, actions)): (usize, (&IndexMap<String, String>, &Vec<String>))| {
            let next = Some(at + 1).filter(|&next| next < self.states.len());
            let mut row = vec![at.to_string()];
            row.extend(state.values().cloned());
            row.extend([actions.join(" "), or_blank(next.or(self.loops_to))]);
            row
        };
        let header = ["state"]
            .into_iter()
            .chain(names)
            .chain(["actions", "next"]);
        table(
            header,
            self.states.iter().zip(&self.actions).enumerate().map(row),
        )
    }
}

impl Route {
    /// `number` writes the coordinates.
    fn rows(&self, number: impl Fn(f64) -> String) -> Table {
        let row = |stop: &Waypoint| {
            let [at, x, y] = [stop.at, stop.point[0], stop.point[1]].map(&number);
            let (edge, regions) = (stop.edge.join(" to "), stop.regions.join(" "));
            vec![edge, at, x, y, or_blank(stop.turns), regions]
        };
        let header = ["edge", "at", "x", "y", "turns", "regions"];
        table(header, self.trajectory.iter().map(row))
    }
}
