//! What repair did.

use serde::{Deserialize, Serialize};
use soundwood_repair::{Ending, Returns};

use super::{DistillResult, PropertyResult};
use crate::files::SAFE_TREE;
use crate::words::earned;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RepairResult {
    pub seconds: f64,
    pub work: u64,
    /// Whether it ended with a proof. The verdicts that count are the run's own.
    pub proved: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ending: Option<Ending>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub returns: Option<Returns>,
    /// The return of a tree that is proved and not useful, which is saved beside the run's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub safe_return: Option<f64>,
    pub plain: PlainTree,
}

/// The tree that VIPER gave before repair, with its verdicts under a small budget.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PlainTree {
    #[serde(flatten)]
    pub distill: DistillResult,
    pub properties: Vec<PropertyResult>,
}

impl RepairResult {
    /// Why there is no better tree than this one, which earns `mean_return`, and what to try: a line for each.
    pub(super) fn remarks(&self, mean_return: f64, is_teacher_given: bool) -> Vec<String> {
        let ending = match &self.ending {
            _ if self.proved => None,
            Some(Ending::Unavoidable(name)) => Some(format!(
                "No tree can help: in simulation, `{name}` fails from its counterexample's start under every sequence of actions. Narrow its `initial`, or loosen it."
            )),
            Some(Ending::Deadline) => Some(
                "The deadline came before a useful tree was proved, and this is the best so far. `soundwood run --resume` goes on from it.".to_owned(),
            ),
            _ => Some(
                "Repair proved no useful tree, and this is its best. If the full verifier does not prove it either, try a larger `distill.repair_work` or `distill.repair_depth`, or another seed.".to_owned(),
            ),
        };
        let mut remarks = Vec::from_iter(ending);
        let Some(Returns {
            constant,
            teacher,
            floor,
        }) = self.returns
        else {
            return remarks;
        };
        remarks.extend(self.safe_return.map(|safe| format!(
            "The only tree that was proved earns {}, and a useful one earns {} (`distill.keep_return`). It is saved as `{SAFE_TREE}`.",
            earned(safe),
            earned(floor)
        )));
        if teacher < constant || (teacher == constant && (!self.proved || mean_return > teacher)) {
            let mend = match is_teacher_given {
                true => "Was it trained on this system, with these features in this order?",
                false => "Try more `train.steps`, or `train.reward = \"margin\"`.",
            };
            remarks.push(format!(
                "The teacher has not learned: a constant action earns {}. {mend}",
                earned(constant)
            ));
        } else if mean_return < floor {
            remarks.push(format!(
                "The tree is far below its teacher, and a useful one earns {}. Try a larger `distill.repair_depth`.",
                earned(floor)
            ));
        }
        remarks
    }
}
