//! LTL claims about a finite policy, where the world may do anything that some assumptions allow.
//!
//! The method is that of Dinh and Holvoet (IRC 2020). A claim is proved when no run obeys the machine, the assumptions
//! and the guarantee's negation together: `encode` turns each into rules without adding or losing a run, and `search`
//! decides exactly whether some run obeys them. A counterexample is confirmed in `trace`, which uses neither.

mod circular;
mod dnf;
mod encode;
mod layout;
mod lower;
mod machine;
mod search;
mod smv;
mod space;
mod syntax;
mod table;
mod term;
#[cfg(test)]
mod tests;
mod token;
mod trace;
mod tree;

pub use dnf::Dnf;
pub use machine::{Assumption, Claim, Machine, Variable};
pub use table::Table;
pub use trace::Trace;

use encode::{Encoder, Rules};
use layout::Layout;
use search::Graph;
use soundwood_verdict::{Halt, Meter, Reason};
use space::{Found, Space, State, in_space};

pub type Verdict = soundwood_verdict::Verdict<Proof, Trace, Reason>;

#[derive(Clone, Debug, PartialEq)]
pub struct Proof {
    /// The indices of assumptions that suffice.
    pub needed: Vec<usize>,
    /// Whether none of those can be left out. It is false only if the budget ran out after the proof.
    pub is_minimal: bool,
    /// Whether the machine can come to a state with no successor. LTL says nothing of runs that do.
    pub has_dead_end: bool,
}

impl Claim {
    fn formulas(&self) -> impl Iterator<Item = term::Id> {
        self.assumptions
            .iter()
            .map(|assumption| assumption.formula)
            .chain([self.guarantee])
    }
}

impl Machine {
    /// Decides a claim that was made of this machine. A claim about no run at all is a fault, and no proof.
    pub fn check(&self, claim: &Claim, meter: &mut Meter) -> Result<Verdict, Halt> {
        let layout = Layout::new(self, claim.formulas());
        let (machine, claim) = (self.clone(), claim.clone());
        in_space(layout.bits, meter, move |space| {
            let check = Check {
                machine: &machine,
                claim: &claim,
                layout: &layout,
                space,
            };
            let mut encoder = Encoder::new(&machine, &layout, space);
            let own = encoder.machine_rules()?;
            if space.every(&own.first)? == space.none {
                return Err(Halt::Fault("the model has no initial state".into()));
            }
            match claim.is_invariant {
                true => check.invariant(&mut encoder, &own),
                false => check.formula(&mut encoder, &own),
            }
        })
    }
}

struct Check<'a> {
    machine: &'a Machine,
    claim: &'a Claim,
    layout: &'a Layout,
    space: &'a Space,
}

impl Check<'_> {
    fn invariant(&self, encoder: &mut Encoder, own: &Rules) -> Found<Verdict> {
        let failing = self.space.not(&encoder.set(self.claim.guarantee, false)?)?;
        match Graph::new(self.space, &[own])?.path_to(&failing)? {
            Some(states) => self.refuted(&states, None),
            None => Ok(Verdict::Proved(Proof {
                needed: Vec::new(),
                is_minimal: true,
                has_dead_end: false,
            })),
        }
    }

    fn formula(&self, encoder: &mut Encoder, own: &Rules) -> Found<Verdict> {
        let (space, assumptions) = (self.space, &self.claim.assumptions);
        let failure = encoder.rules(self.claim.guarantee, false)?;
        let assumed = assumptions
            .iter()
            .map(|assumption| encoder.rules(assumption.formula, true));
        let assumed = assumed.collect::<Found<Vec<_>>>()?;
        let graph = |kept: &[usize], further: Option<&Rules>| {
            let rules = [own]
                .into_iter()
                .chain(kept.iter().map(|&at| &assumed[at]))
                .chain(further);
            Graph::new(space, &rules.collect::<Vec<_>>())
        };
        let mut kept: Vec<usize> = (0..assumed.len()).collect();
        let failing = graph(&kept, Some(&failure))?;
        let core = failing.core()?;
        if core != space.none {
            let (states, loops_to) = failing.lasso(core)?;
            return self.refuted(&states, Some(loops_to));
        }

        // Leaves out each assumption without which there is still no run. Fewer assumptions allow more runs, so one
        // that was needed stays needed.
        let minimise = |kept: &mut Vec<usize>, further: Option<&Rules>| -> Found<()> {
            for at in (0..kept.len()).rev() {
                let fewer = [&kept[..at], &kept[at + 1..]].concat();
                if graph(&fewer, further)?.core()? == space.none {
                    *kept = fewer;
                }
            }
            Ok(())
        };
        if graph(&kept, None)?.core()? == space.none {
            _ = minimise(&mut kept, None);
            return Err(Halt::Fault(self.contradiction(&kept)));
        }
        let has_dead_end = graph(&[], None)?.has_dead_end()?;
        let is_minimal = match minimise(&mut kept, Some(&failure)) {
            Err(Halt::Limit(Reason::MemoryLimit)) if !space.is_largest => {
                return Err(Reason::MemoryLimit.into());
            }
            result => result.is_ok(),
        };
        Ok(Verdict::Proved(Proof {
            needed: kept,
            is_minimal,
            has_dead_end,
        }))
    }

    fn contradiction(&self, among: &[usize]) -> String {
        let names: Vec<String> = among
            .iter()
            .map(|&at| format!("`{}`", self.claim.assumptions[at].name))
            .collect();
        match &names[..] {
            [] => "the model has no infinite, fair run, so any formula would hold".to_owned(),
            [one] => {
                format!("the assumption {one} contradicts itself or the model: no run satisfies it")
            }
            _ => format!(
                "the assumptions contradict each other: no run satisfies {}",
                names.join(" and ")
            ),
        }
    }

    fn refuted(&self, states: &[State], loops_to: Option<usize>) -> Found<Verdict> {
        let states = states
            .iter()
            .map(|state| self.layout.decode(self.machine, state))
            .collect();
        let confirmed =
            Trace { states, loops_to }.confirmed(self.machine, self.claim, self.space)?;
        Ok(confirmed.map_or(Verdict::Unknown(Reason::Unconfirmed), Verdict::Refuted))
    }
}
