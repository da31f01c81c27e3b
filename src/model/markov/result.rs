//! A probabilistic property's part of `result.json`.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use soundwood_verifier::markov::Size;
use soundwood_verifier::{Bounds, Reason};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum MarkovVerdict {
    Computed,
    Proved,
    Refuted,
    Unknown,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MarkovFinding {
    pub verdict: MarkovVerdict,
    pub pctl: String,
    /// Holds the value for every initial state, and every way to make the choices that the property leaves open.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<Interval>,
    /// The two ends of that range, where choices are left open.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min: Option<Interval>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max: Option<Interval>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    /// Of the states that were built.
    #[serde(flatten)]
    pub size: Option<Size>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub counterexample: Option<LikelyPath>,
    /// Only in a run that has a folder.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub map: Option<ValueMap>,
}

impl MarkovFinding {
    pub(super) fn new(pctl: &str) -> Self {
        Self {
            verdict: MarkovVerdict::Unknown,
            pctl: pctl.to_owned(),
            value: None,
            min: None,
            max: None,
            reason: None,
            size: None,
            counterexample: None,
            map: None,
        }
    }
}

/// In JSON, an infinite end is `"inf"`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "[Value; 2]", try_from = "[Value; 2]")]
pub struct Interval(pub Bounds);

impl From<Interval> for [Value; 2] {
    fn from(interval: Interval) -> Self {
        interval.0.map(|end| {
            if end == f64::INFINITY {
                "inf".into()
            } else {
                end.into()
            }
        })
    }
}

impl TryFrom<[Value; 2]> for Interval {
    type Error = &'static str;

    fn try_from(ends: [Value; 2]) -> Result<Self, Self::Error> {
        let [low, high] = ends.map(|end| end.as_f64().or((end == "inf").then_some(f64::INFINITY)));
        low.zip(high)
            .map(|ends| Self(ends.into()))
            .ok_or("expected a number or \"inf\"")
    }
}

/// The most likely path that shows a threshold's failure.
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

impl LikelyPath {
    /// A header and a row for each state.
    pub fn rows(&self) -> Vec<Vec<String>> {
        let header = ["step"]
            .into_iter()
            .chain(self.initial.keys().map(String::as_str))
            .chain(["action"]);
        let row = |(step, stop): (usize, &Stop)| {
            let values = stop.state.values().map(i32::to_string);
            [step.to_string()]
                .into_iter()
                .chain(values)
                .chain([stop.action.clone().unwrap_or_default()])
                .collect()
        };
        [header.map(String::from).collect()]
            .into_iter()
            .chain(self.path.iter().enumerate().map(row))
            .collect()
    }
}

/// A value over one or two variables: an estimate to draw, and no bound.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ValueMap {
    pub axes: Vec<String>,
    /// How many values a cell covers along each axis.
    pub step: [i64; 2],
    /// Each cell's least values, and the mean over its reached states unless that is infinite.
    pub cells: Vec<(i64, i64, Option<f64>)>,
}
