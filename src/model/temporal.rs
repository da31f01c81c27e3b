//! A finite policy with its claims in LTL and CTL, and its verdicts under the user's names.

use soundwood_envs::{Spec, Time};
use soundwood_ltl::{self as temporal, Checker, Claim, Logic, Machine, Proof, Trace};
use soundwood_trees::Tree;
use soundwood_verifier::{Halt, Options, Verdict};

use super::Unsupported;
use super::advice::Case;
use super::attempt::Attempt;
use crate::Error;
use crate::results::{Counterexample, Finding, Lasso, PropertyResult, TemporalFinding};
use crate::words::{counted, listed};

#[derive(Clone, Debug)]
pub struct TemporalModel {
    /// It has no features and no actions: the policy is part of the machine.
    pub spec: Spec,
    pub machine: Machine,
    /// The tree that the machine was made of.
    pub tree: Option<Tree>,
    pub properties: Vec<Result<(String, Claim), Unsupported>>,
}

impl TemporalModel {
    pub(super) fn verify(
        &self,
        index: usize,
        checker: &mut Checker,
        options: &Options,
    ) -> Result<PropertyResult, Error> {
        let (name, claim) = match &self.properties[index] {
            Ok(property) => property,
            Err(unsupported) => return Ok(unsupported.result(&options.budget)),
        };
        let mut attempt = Attempt::begin(name, Time::Stepped, &options.budget);
        let verdict = match checker.check(claim, &mut attempt.meter) {
            Ok(verdict) => verdict,
            Err(Halt::Fault(cause)) => {
                return Err(attempt.fault(format!("{}: {cause}", self.spec.name)));
            }
            Err(Halt::Limit(reason)) => Verdict::Unknown(reason),
        };
        let sentence = self.sentence(claim, &verdict);
        let name = |at: usize| claim.assumptions[at].name.clone();
        let mut finding = TemporalFinding {
            ltl: (claim.logic != Logic::Ctl).then(|| claim.text.clone()),
            ctl: (claim.logic == Logic::Ctl).then(|| claim.text.clone()),
            assumptions: (0..claim.assumptions.len()).map(name).collect(),
            needed: None,
            minimal: None,
        };
        let verdict = match verdict {
            Verdict::Proved(proof) => {
                finding.needed = Some(proof.needed.into_iter().map(name).collect());
                finding.minimal = Some(proof.is_minimal);
                Verdict::Proved(())
            }
            Verdict::Refuted(trace) => {
                Verdict::Refuted(trace.map(|trace| Counterexample::Lasso(self.lasso(&trace))))
            }
            Verdict::Unknown(reason) => Verdict::Unknown(reason),
        };
        let case = Case::Temporal {
            has_tree: self.tree.is_some(),
        };
        Ok(attempt.end(verdict, Finding::Temporal(finding), sentence, case))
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

    fn sentence(&self, claim: &Claim, verdict: &temporal::Verdict) -> String {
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
        match verdict {
            Verdict::Proved(_) if claim.logic == Logic::Invariant => {
                format!("`{formula}` holds in every reachable state.")
            }
            Verdict::Proved(Proof {
                needed,
                is_minimal,
                has_dead_end,
            }) => {
                let (mut sentence, logic) = match claim.logic {
                    Logic::Ctl => (
                        format!("`{formula}` holds in every initial state that has a fair run."),
                        "CTL",
                    ),
                    _ => (format!("`{formula}` holds on every run{allowed}."), "LTL"),
                };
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
                    sentence += &format!(
                        " The model can also come to a state with no successor: {logic} says nothing of such runs."
                    );
                }
                sentence
            }
            Verdict::Refuted(None) => format!(
                "`{formula}` is false in some initial state, and no one run was found that shows it."
            ),
            Verdict::Refuted(Some(Trace {
                states,
                loops_to: None,
            })) => {
                format!(
                    "`{formula}` fails after {}.",
                    counted(states.len() as u64 - 1, "step")
                )
            }
            Verdict::Refuted(Some(Trace {
                states,
                loops_to: Some(start),
            })) => {
                let repeats = match states.len() - 1 {
                    last if last == *start => format!("stays in state {last}"),
                    last => format!("repeats states {start} to {last}"),
                };
                format!("`{formula}` fails on a run{allowed}, which {repeats} forever.")
            }
            Verdict::Unknown(_) => format!("`{formula}` is open."),
        }
    }
}
