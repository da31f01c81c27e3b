//! What each kind of proof adds to a verdict.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use soundwood_markov::Size;
use soundwood_verifier::{Bounds, Clause, Method};

use super::Cause;

/// In JSON these keys stand beside the verdict.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(remote = "Self", tag = "kind", rename_all = "kebab-case")]
pub enum Finding {
    /// A system's proof.
    Proof {
        /// No run needs more periods to meet the goal.
        #[serde(skip_serializing_if = "Option::is_none")]
        steps: Option<u64>,
        bounds: IndexMap<String, Bounds>,
        #[serde(skip_serializing_if = "Option::is_none")]
        bounds_cover: Option<Cover>,
        method: Method,
        pieces: u64,
    },
    /// How far a system's proof got.
    Progress {
        proved_share: f64,
        /// No run breaks the claim before this period.
        period: u64,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        blocked_by: Option<BlockedBy>,
    },
    Markov(Box<MarkovFinding>),
    Temporal(TemporalFinding),
    Planar(PlanarFinding),
    /// A system's refutation has only its counterexample.
    Refutation,
    Unsupported {
        formula: String,
        feature: String,
    },
    /// Of `check`.
    Uncertified {
        cause: Cause,
    },
}

/// Where the enclosure of the proof that had most work last failed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BlockedBy {
    /// The condition that it broke, and that condition's key. There is none if it became undefined or too coarse first.
    pub condition: Option<String>,
    pub key: Option<Clause>,
    pub period: u64,
    /// The state variable that had grown most.
    pub variable: Option<String>,
}

impl Serialize for Finding {
    fn serialize<S: Serializer>(&self, writer: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self, writer)
    }
}

impl<'de> Deserialize<'de> for Finding {
    /// A result that was saved with no `kind` has a key that only its kind has.
    fn deserialize<D: Deserializer<'de>>(reader: D) -> Result<Self, D::Error> {
        const KINDS: [(&str, &str); 5] = [
            ("method", "proof"),
            ("proved_share", "progress"),
            ("pctl", "markov"),
            ("ltl", "temporal"),
            ("edges", "planar"),
        ];
        let mut keys = serde_json::Map::deserialize(reader)?;
        let kind = KINDS.iter().find(|(key, _)| keys.contains_key(*key));
        let kind = kind.map_or("refutation", |(_, kind)| kind);
        keys.entry("kind").or_insert(kind.into());
        Self::deserialize(Value::Object(keys)).map_err(D::Error::custom)
    }
}

/// The part of each run that a proof's `bounds` hold.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Cover {
    /// The first period.
    pub from: u64,
    /// The last control instant; `None` is forever.
    pub to: Option<u64>,
    /// Whether a run is covered only until it meets the goal.
    pub until_goal: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct MarkovFinding {
    pub pctl: String,
    /// Holds the value for every initial state, and every way to make the choices that the property leaves open.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<Interval>,
    /// The two ends of that range, where choices are left open.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min: Option<Interval>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max: Option<Interval>,
    /// Of the states that were built.
    #[serde(flatten)]
    pub size: Option<Size>,
    /// Only in a run that has a folder.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub map: Option<ValueMap>,
}

/// In JSON, an infinite end is `"inf"`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "[Value; 2]", try_from = "[Value; 2]")]
pub struct Interval(pub Bounds);

impl From<Interval> for [Value; 2] {
    fn from(interval: Interval) -> Self {
        interval.0.map(|end| match end {
            f64::INFINITY => "inf".into(),
            _ => end.into(),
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

/// A value over one or two variables: an estimate to draw, and no bound.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ValueMap {
    pub axes: Vec<String>,
    /// How many values a cell covers along each axis.
    pub step: [i64; 2],
    /// Each cell's least values, and the mean over its reached states unless that is infinite.
    pub cells: Vec<(i64, i64, Option<f64>)>,
    /// The cells that have a state from which the value is asked for, and those that have one of the goal.
    #[serde(default)]
    pub starts: BTreeSet<[i64; 2]>,
    #[serde(default)]
    pub goals: BTreeSet<[i64; 2]>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TemporalFinding {
    /// The guarantee, under the name of its logic. An invariant counts as LTL.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ltl: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ctl: Option<String>,
    /// The assumptions, each by its label or its text.
    pub assumptions: Vec<String>,
    /// With a proof: assumptions that suffice.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub needed: Option<Vec<String>>,
    /// Whether none of those can be left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub minimal: Option<bool>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PlanarFinding {
    /// How many edges were reached, of the plane's `edges`, when the search ended.
    pub edges_reached: usize,
    pub edges: usize,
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
