//! Which operation a proof probably stumbled on, when it says that some run may be undefined.

use soundwood_envs::{Function, Id, Op, Operator, Probe, Property};
use soundwood_trees::Tree;

use super::{MAX_PERIODS, SystemModel};
use crate::words::either;

const RUNS: usize = 16;
/// An operand is suspect if it comes this near the edge of its domain, as a share of how far it starts from it.
const NEAR: f64 = 0.1;
/// A variable has blown up if its run ends in an overflow, after it has grown this many times.
const GROWTH: f64 = 1e3;
const LISTED: usize = 3;

/// An operation that is not defined everywhere.
struct Partial {
    id: Id,
    operand: Id,
    /// Gives a number that is 0 at the edge of the domain.
    edge: fn(f64) -> f64,
    /// Whether the domain lies on both sides of that.
    is_pole: bool,
}

impl SystemModel {
    /// A sentence that names the operations whose operands come nearest to the edge of their domains in sampled runs.
    pub(super) fn undefined(&self, property: &Property, tree: Option<&Tree>) -> String {
        let (system, tape) = (&self.system, &self.system.tape);
        let equations = system.flow.as_ref().unwrap_or(&system.next);
        let mut roots = [&equations[..], &system.observe].concat();
        roots.extend(property.conditions());
        let partial = |id: Id| {
            let (operand, edge, is_pole): (_, fn(f64) -> f64, _) = match tape[id] {
                Op::Combine(Operator::Div | Operator::FloorDiv, _, x) => (x, |x| x, true),
                Op::Apply(Function::Sqrt | Function::Ln, x) => (x, |x| x, false),
                Op::Apply(Function::Tan, x) => (x, f64::cos, true),
                _ => return None,
            };
            Some(Partial {
                id,
                operand,
                edge,
                is_pole,
            })
        };
        let partials: Vec<Partial> = tape
            .needed(&roots)
            .into_iter()
            .filter_map(partial)
            .collect();
        let operands: Vec<Id> = partials.iter().map(|partial| partial.operand).collect();
        let mut probe = Probe::<f64>::new(system, &operands);

        // For each operand: its least and greatest value, and its largest size at a start.
        let mut seen = vec![[f64::INFINITY, f64::NEG_INFINITY, 0.0]; partials.len()];
        let mut grown = None;
        for run in self.sample_runs(property, tree, RUNS, MAX_PERIODS) {
            for (at, instant) in run.iter().enumerate() {
                let values = probe.read(&instant.inputs).iter().zip(&partials);
                for ([low, high, first], (&value, partial)) in seen.iter_mut().zip(values) {
                    let value = (partial.edge)(value);
                    (*low, *high) = (low.min(value), high.max(value));
                    *first = first.max(if at == 0 { value.abs() } else { 0.0 });
                }
            }
            if let [first, .., before, last] = &run[..] {
                let has_grown = |&i: &usize| {
                    let size = |inputs: &[f64]| inputs[i].abs();
                    let has_ended = !last.inputs[i].is_finite();
                    size(&last.inputs) > 1e100
                        || has_ended && size(&before.inputs) > GROWTH * size(&first.inputs).max(1.0)
                };
                grown = grown.or((0..system.state.len()).find(has_grown));
            }
        }

        let mut suspects: Vec<(f64, String)> = Vec::new();
        for (partial, [low, high, first]) in partials.iter().zip(seen) {
            let distance = low.max(if partial.is_pole { -high } else { 0.0 }).max(0.0);
            let share = distance / first.max(f64::MIN_POSITIVE);
            let varies = distance == 0.0 || tape.constant(partial.operand).is_none();
            let text = system.notes.operation(partial.id).filter(|_| varies);
            suspects.extend(text.map(|text| (share, text)));
        }
        suspects.sort_by(|a, b| a.0.total_cmp(&b.0));
        if grown.is_some() || suspects.first().is_some_and(|nearest| nearest.0 <= NEAR) {
            suspects.retain(|suspect| suspect.0 <= NEAR);
        }
        let mut suspects: Vec<String> = suspects.into_iter().map(|suspect| suspect.1).collect();
        suspects.dedup();
        suspects.truncate(LISTED);
        let undefined =
            (!suspects.is_empty()).then(|| format!(" {} may be undefined.", either(suspects)));
        let grown = grown.map(|i| format!(" In simulation, `{}` overflows.", system.state[i]));
        undefined.into_iter().chain(grown).collect()
    }
}
