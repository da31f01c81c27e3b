//! How far some of a claim's ranges can grow.

use std::fmt;

use serde::{Deserialize, Serialize};
use soundwood_verifier::Reason;

/// The ranges that are scaled, each about its own centre.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Ranges {
    Initial,
    Noise,
    Disturbances,
    Constants,
}

impl Ranges {
    pub const NAMED: [(&str, Self); 4] = [
        ("initial", Self::Initial),
        ("noise", Self::Noise),
        ("disturbances", Self::Disturbances),
        ("constants", Self::Constants),
    ];
}

impl fmt::Display for Ranges {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::Initial => "starts",
            Self::Noise => "sensor errors",
            Self::Disturbances => "disturbances",
            Self::Constants => "unknown constants",
        })
    }
}

/// The claim holds up to the factor `proved`, and is false from `refuted` on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bracket {
    pub of: Ranges,
    pub proved: Option<f64>,
    pub refuted: Option<f64>,
    /// Why the two are not within 1% of each other.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stopped_by: Option<Obstacle>,
    /// How many factors were tried.
    pub attempts: u64,
    pub work: u64,
    pub seconds: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Obstacle {
    /// Each of the ranges is a single number.
    NoRanges,
    /// The factor passed the largest or the smallest that is tried.
    EndOfScale,
    /// A scaled end would have more digits than a number may.
    TooManyDigits,
    /// A factor between the two stayed unknown.
    Unknown { reason: Reason },
}

/// What `largest` brings.
#[derive(Clone, Debug, Serialize)]
pub struct LargestResult {
    pub format: u32,
    pub version: &'static str,
    pub experiment: String,
    pub properties: Vec<NamedBracket>,
}

#[derive(Clone, Debug, Serialize)]
pub struct NamedBracket {
    pub name: String,
    #[serde(flatten)]
    pub bracket: Bracket,
    pub sentence: String,
}

impl fmt::Display for Bracket {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let of = self.of;
        if self.stopped_by == Some(Obstacle::NoRanges) {
            return write!(out, "Its {of} have no range to scale.");
        }
        write!(
            out,
            "With the ranges of the {of} scaled about their centres, it is "
        )?;
        match self.proved {
            Some(factor) => write!(out, "proved up to a factor of {factor}"),
            None => write!(out, "proved for no factor"),
        }?;
        match self.refuted {
            Some(factor) => write!(out, ", and false from {factor} on."),
            None => write!(out, ", and refuted for none."),
        }?;
        let Some(obstacle) = self.stopped_by else {
            return Ok(());
        };
        match obstacle {
            Obstacle::Unknown { reason } => {
                let (code, mend) = (
                    serde_json::json!(reason),
                    match reason {
                        Reason::TimeLimit => ": a longer `--timeout` may narrow this",
                        Reason::WorkLimit => ": `soundwood largest` gives it the full time",
                        _ => "",
                    },
                );
                let code = code.as_str().unwrap_or_default();
                write!(
                    out,
                    " The other factors that were tried stayed unknown (`{code}`){mend}."
                )
            }
            Obstacle::TooManyDigits => write!(
                out,
                " The ends of a range differ too much in size to be scaled exactly."
            ),
            Obstacle::EndOfScale | Obstacle::NoRanges => write!(out, " No factor beyond is tried."),
        }
    }
}
