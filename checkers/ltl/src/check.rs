//! Deciding a machine's claims.

use std::sync::Arc;

use soundwood_verdict::{Halt, Meter, Reason};

use crate::ctl::Paths;
use crate::encode::{Encoder, Rules};
use crate::layout::Layout;
use crate::machine::{Claim, Logic, Machine};
use crate::search::Graph;
use crate::space::{Found, Kept, Space, State, in_space};
use crate::term::Id;
use crate::{Proof, Trace, Verdict};

const NO_RUN: &str = "the model has no infinite, fair run, so any formula would hold";

/// Decides one machine's claims in turn. Those in CTL share its reachable and its fair states.
pub struct Checker {
    machine: Arc<Machine>,
    /// With whether the machine has a dead end.
    paths: Option<Kept<(Paths, bool)>>,
    /// The store of the latest other claim.
    store: Option<Kept<()>>,
}

impl Claim {
    pub(crate) fn formulas(&self) -> impl Iterator<Item = Id> {
        let assumed = self.assumptions.iter().map(|assumption| assumption.formula);
        assumed.chain([self.guarantee])
    }
}

impl Checker {
    pub fn new(machine: &Machine) -> Self {
        Self {
            machine: machine.clone().into(),
            paths: None,
            store: None,
        }
    }

    /// Decides a claim that was made of the machine. A claim about no run at all is a fault, and no proof.
    pub fn check(&mut self, claim: &Claim, meter: &mut Meter) -> Result<Verdict, Halt> {
        if claim.logic != Logic::Ctl {
            return linear(self.machine.clone(), claim.clone(), &mut self.store, meter);
        }
        if let Some(proof) = self.prove_ctl(claim.guarantee, meter)? {
            return Ok(Verdict::Proved(proof));
        }
        let mut machine = Machine::clone(&self.machine);
        let path = machine.terms.shown_by(claim);
        match path.map(|claim| linear(machine.into(), claim, &mut self.store, meter)) {
            None | Some(Ok(Verdict::Proved(_)) | Err(Halt::Limit(_))) => Ok(Verdict::Refuted(None)),
            Some(shown) => shown,
        }
    }

    /// `None` if `formula` is false.
    fn prove_ctl(&mut self, formula: Id, meter: &mut Meter) -> Found<Option<Proof>> {
        let (machine, layout) = (self.machine.clone(), Layout::new(&self.machine, []));
        in_space(layout.bits, &mut self.paths, meter, move |space, known| {
            let mut encoder = Encoder::new(&machine, &layout, space);
            let (paths, has_dead_end) = match known {
                Some(known) => known,
                None => {
                    let own = own_rules(space, &mut encoder)?;
                    let paths = paths(space, &encoder, &own)?;
                    let has_dead_end = paths.graph.has_dead_end(space, &encoder.inputs()?)?;
                    known.insert((paths, has_dead_end))
                }
            };
            let starts = space.and(&paths.graph.first, &paths.fair)?;
            if starts == space.none {
                return Err(Halt::Fault(NO_RUN.to_owned()));
            }
            paths.label(space, &mut encoder, &machine.terms, [formula])?;
            let holds = space.without(&starts, &encoder.set(formula, false)?)? == space.none;
            Ok(holds.then(|| Proof {
                needed: Vec::new(),
                is_minimal: true,
                has_dead_end: *has_dead_end,
            }))
        })
    }
}

fn own_rules(space: &Space, encoder: &mut Encoder) -> Found<Rules> {
    let own = encoder.machine_rules()?;
    match space.every(&own.first)? == space.none {
        true => Err(Halt::Fault("the model has no initial state".into())),
        false => Ok(own),
    }
}

fn paths(space: &Space, encoder: &Encoder, own: &Rules) -> Found<Paths> {
    Paths::new(
        space,
        Graph::new(space, &[own], &space.none)?,
        encoder.inputs()?,
    )
}

/// Decides an invariant or an LTL formula, whose conditions may be in CTL.
fn linear(
    machine: Arc<Machine>,
    claim: Claim,
    store: &mut Option<Kept<()>>,
    meter: &mut Meter,
) -> Found<Verdict> {
    let layout = Layout::new(&machine, claim.formulas());
    *store = store.take().and_then(Kept::emptied);
    in_space(layout.bits, store, meter, move |space, _| {
        let mut encoder = Encoder::new(&machine, &layout, space);
        let own = own_rules(space, &mut encoder)?;
        let mut quantified = machine.terms.needed(claim.formulas());
        quantified.retain(|&id| machine.terms[id].is_quantified());
        if !quantified.is_empty() {
            paths(space, &encoder, &own)?.label(
                space,
                &mut encoder,
                &machine.terms,
                claim.formulas(),
            )?;
        }
        let check = Check {
            machine: &machine,
            claim: &claim,
            layout: &layout,
            space,
            quantified,
        };
        match claim.logic {
            Logic::Invariant => check.invariant(&mut encoder, &own),
            _ => check.formula(&mut encoder, &own),
        }
    })
}

struct Check<'a> {
    machine: &'a Machine,
    claim: &'a Claim,
    layout: &'a Layout,
    space: &'a Space,
    /// The claim's parts in CTL, in order.
    quantified: Vec<Id>,
}

impl Check<'_> {
    fn invariant(&self, encoder: &mut Encoder, own: &Rules) -> Found<Verdict> {
        let (space, guarantee) = (self.space, self.claim.guarantee);
        let mut failing = space.not(&encoder.set(guarantee, false)?)?;
        let reads_input = self.machine.terms.reads_input(guarantee);
        let graph = Graph::new(
            space,
            &[own],
            if reads_input { &space.none } else { &failing },
        )?;
        if reads_input {
            // An input counts only on a step that can be taken.
            failing = space.and(&failing, &graph.before(space, &space.all)?)?;
        }
        match graph.path_to(space, &failing)? {
            Some(states) => self.refuted(encoder, &states, None),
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
            Graph::new(space, &rules.collect::<Vec<_>>(), &space.none)
        };
        let mut kept: Vec<usize> = (0..assumed.len()).collect();
        let failing = graph(&kept, Some(&failure))?;
        let core = failing.core(space)?;
        if core != space.none {
            let (states, loops_to) = failing.lasso(space, core)?;
            return self.refuted(encoder, &states, Some(loops_to));
        }

        // Leaves out each assumption without which there is still no run. Fewer assumptions allow more runs, so one
        // that was needed stays needed.
        let minimise = |kept: &mut Vec<usize>, further: Option<&Rules>| -> Found<()> {
            for at in (0..kept.len()).rev() {
                let fewer = [&kept[..at], &kept[at + 1..]].concat();
                if graph(&fewer, further)?.core(space)? == space.none {
                    *kept = fewer;
                }
            }
            Ok(())
        };
        if graph(&kept, None)?.core(space)? == space.none {
            _ = minimise(&mut kept, None);
            return Err(Halt::Fault(self.contradiction(&kept)));
        }
        let has_dead_end = graph(&[], None)?.has_dead_end(space, &encoder.inputs()?)?;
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
            [] => NO_RUN.to_owned(),
            [one] => {
                format!("the assumption {one} contradicts itself or the model: no run satisfies it")
            }
            _ => format!(
                "the assumptions contradict each other: no run satisfies {}",
                names.join(" and ")
            ),
        }
    }

    fn refuted(
        &self,
        encoder: &mut Encoder,
        states: &[State],
        loops_to: Option<usize>,
    ) -> Found<Verdict> {
        let states = states
            .iter()
            .map(|state| self.layout.decode(self.machine, state))
            .collect();
        let sets = self.quantified.iter().map(|&id| encoder.set(id, false));
        let sets = sets.collect::<Found<Vec<_>>>()?;
        let given = |id, state: &[usize]| {
            let at = self.quantified.binary_search(&id).expect("it was listed");
            self.space.has(&sets[at], &self.layout.encode(state))
        };
        let confirmed =
            Trace { states, loops_to }.confirmed(self.machine, self.claim, self.space, &given)?;
        Ok(
            confirmed.map_or(Verdict::Unknown(Reason::Unconfirmed), |trace| {
                Verdict::Refuted(Some(trace))
            }),
        )
    }
}
