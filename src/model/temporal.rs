//! A finite policy with its LTL claims, and their part of `result.json`.

use std::time::Instant;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use soundwood_envs::{Spec, Time};
use soundwood_trees::Tree;
use soundwood_verifier::temporal::{Answer, Claim, Machine, Trace};
use soundwood_verifier::{Meter, Options, Reason};

use super::sentence::exact_advice;
use crate::Error;
use crate::results::{Finding, PropertyResult, Standing};
use crate::words::{counted, listed};

#[derive(Clone, Debug)]
pub struct TemporalModel {
    /// It has no features and no actions: the policy is part of the machine.
    pub spec: Spec,
    pub machine: Machine,
    /// The tree that the machine was made of.
    pub tree: Option<Tree>,
    pub properties: Vec<(String, Claim)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TemporalFinding {
    pub verdict: Standing,
    /// The guarantee.
    pub ltl: String,
    /// The assumptions, each by its label or its text.
    pub assumptions: Vec<String>,
    /// With a proof: assumptions that suffice.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub needed: Option<Vec<String>>,
    /// Whether none of those can be left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub minimal: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub counterexample: Option<Lasso>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Lasso {
    pub states: Vec<IndexMap<String, String>>,
    /// For each state.
    pub actions: Vec<Vec<String>>,
    /// The state that follows the last. A run that breaks an invariant just ends.
    pub loops_to: Option<usize>,
}

impl TemporalModel {
    pub(super) fn verify(&self, index: usize, options: &Options) -> Result<PropertyResult, Error> {
        let (name, claim) = &self.properties[index];
        let (start, mut meter) = (Instant::now(), Meter::start(&options.budget));
        let answer = (self.machine.check(claim, &mut meter)).map_err(|cause| {
            Error::Invalid(format!("{}, property `{name}`: {cause}", self.spec.name))
        })?;
        let assumptions: Vec<String> = claim
            .assumptions
            .iter()
            .map(|one| one.name.clone())
            .collect();
        let mut finding = TemporalFinding {
            verdict: Standing::Unknown,
            ltl: claim.text.clone(),
            assumptions,
            needed: None,
            minimal: None,
            counterexample: None,
            reason: None,
        };
        let sentence = self.sentence(claim, &answer);
        match answer {
            Answer::Proved {
                needed, is_minimal, ..
            } => {
                finding.needed = Some(
                    needed
                        .iter()
                        .map(|&at| finding.assumptions[at].clone())
                        .collect(),
                );
                (finding.verdict, finding.minimal) = (Standing::Proved, Some(is_minimal));
            }
            Answer::Refuted(trace) => {
                (finding.verdict, finding.counterexample) =
                    (Standing::Refuted, Some(self.lasso(&trace)));
            }
            Answer::Unknown(reason) => finding.reason = Some(reason),
        }
        Ok(PropertyResult {
            statistics: None,
            name: name.clone(),
            finding: Finding::Temporal(Box::new(finding)),
            time: Time::Stepped,
            seconds: start.elapsed().as_secs_f64(),
            work: meter.work(),
            sentence,
        })
    }

    fn lasso(&self, trace: &Trace) -> Lasso {
        let machine = &self.machine;
        let state = |state: &Vec<usize>| {
            let values = state.iter().enumerate();
            values
                .map(|(at, &value)| (machine.variables[at].name.clone(), machine.show(at, value)))
                .collect()
        };
        let actions = trace.actions(machine).into_iter();
        Lasso {
            states: trace.states.iter().map(state).collect(),
            actions: actions
                .map(|names| names.into_iter().map(String::from).collect())
                .collect(),
            loops_to: trace.loops_to,
        }
    }

    fn sentence(&self, claim: &Claim, answer: &Answer) -> String {
        let (formula, count) = (&claim.text, claim.assumptions.len());
        let names = |keep: &dyn Fn(&usize) -> bool| {
            listed(
                (0..count)
                    .filter(keep)
                    .map(|at| format!("`{}`", claim.assumptions[at].name)),
            )
        };
        let allowed = match count {
            0 => String::new(),
            1 => " that meets the assumption".to_owned(),
            _ => format!(" that meets the {count} assumptions"),
        };
        match answer {
            Answer::Proved { .. } if claim.is_invariant => {
                format!("`{formula}` holds in every reachable state.")
            }
            Answer::Proved {
                needed,
                is_minimal,
                has_dead_end,
            } => {
                let mut sentence = format!("`{formula}` holds on every run{allowed}.");
                let verb = if *is_minimal {
                    "needs"
                } else {
                    "was cut short, and needs at most"
                };
                sentence += &match needed.len() {
                    _ if count == 0 => String::new(),
                    0 => " The proof needs no assumption.".to_owned(),
                    _ => format!(" The proof {verb} {}.", names(&|at| needed.contains(at))),
                };
                if (1..count).contains(&needed.len()) {
                    sentence += &format!(" It does without {}.", names(&|at| !needed.contains(at)));
                }
                if *has_dead_end {
                    sentence += " The model can also come to a state with no successor: LTL says nothing of such runs.";
                }
                sentence
            }
            Answer::Refuted(Trace {
                states,
                loops_to: None,
            }) => {
                format!(
                    "`{formula}` fails after {}.",
                    counted(states.len() as u64 - 1, "step")
                )
            }
            Answer::Refuted(Trace {
                states,
                loops_to: Some(start),
            }) => {
                let repeats = match states.len() - 1 {
                    last if last == *start => format!("stays in state {last}"),
                    last => format!("repeats states {start} to {last}"),
                };
                format!("`{formula}` fails on a run{allowed}, which {repeats} for ever.")
            }
            Answer::Unknown(reason) => {
                format!("`{formula}` is not decided. {}.", exact_advice(*reason))
            }
        }
    }
}

impl Lasso {
    /// A header, and for each state what differs from the state before.
    pub fn changes(&self) -> Vec<Vec<String>> {
        let mut rows = vec![
            ["state", "variable", "becomes", "actions"]
                .map(String::from)
                .to_vec(),
        ];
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
                let (name, value) = changed
                    .get(line)
                    .map_or_else(Default::default, |&(name, value)| {
                        (name.clone(), value.clone())
                    });
                rows.push(vec![
                    label,
                    name,
                    value,
                    actions.get(line).cloned().unwrap_or_default(),
                ]);
            }
        }
        rows
    }

    /// A header, and a row for each state.
    pub fn rows(&self) -> Vec<Vec<String>> {
        let names = self
            .states
            .iter()
            .take(1)
            .flat_map(|state| state.keys().cloned());
        let header = ["state".to_owned()]
            .into_iter()
            .chain(names)
            .chain(["actions", "next"].map(String::from));
        let row = |(at, (state, actions)): (usize, (&IndexMap<String, String>, &Vec<String>))| {
            let next = Some(at + 1)
                .filter(|&next| next < self.states.len())
                .or(self.loops_to);
            let ends = [
                actions.join(" "),
                next.map_or(String::new(), |next| next.to_string()),
            ];
            [at.to_string()]
                .into_iter()
                .chain(state.values().cloned())
                .chain(ends)
                .collect()
        };
        [header.collect()]
            .into_iter()
            .chain(self.states.iter().zip(&self.actions).enumerate().map(row))
            .collect()
    }
}
