//! A teacher's verdicts beside its tree's.

use serde::{Deserialize, Serialize};

use super::{PropertyResult, RunResult};
use crate::words::{Table, counted, duration, earned, table};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TeacherResult {
    /// Its weights and biases. A table has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parameters: Option<usize>,
    pub properties: Vec<PropertyResult>,
}

impl RunResult {
    /// The tree's and the teacher's size, return, verdicts and times, if both have been verified. The first row is the header.
    pub fn side_by_side(&self) -> Option<Table> {
        let (teacher, tree) = (
            self.teacher.as_ref()?,
            self.distill.as_ref().filter(|_| !self.outdated),
        );
        let row = |name: &str, cells: [Option<String>; 4]| {
            let cells = cells.into_iter().map(Option::unwrap_or_default);
            Vec::from_iter([name.to_owned()].into_iter().chain(cells))
        };
        let leaves = tree.map(|tree| counted(tree.leaves as u64, "leaf"));
        let parameters = teacher
            .parameters
            .map(|count| counted(count as u64, "parameter"));
        let mut rows = vec![row("size", [leaves, None, parameters, None])];
        if let Some(tree) = tree.filter(|tree| !tree.unrewarded) {
            let taught = tree
                .teacher_return
                .or(self.train.as_ref().map(|train| train.mean_return));
            rows.push(row(
                "sampled return",
                [
                    Some(earned(tree.mean_return)),
                    None,
                    taught.map(earned),
                    None,
                ],
            ));
        }
        for own in &self.properties {
            let other = teacher
                .properties
                .iter()
                .find(|other| other.name == own.name);
            let [[a, b], [c, d]] = [Some(own), other].map(|verdict| {
                [
                    verdict.map(PropertyResult::in_brief),
                    verdict.map(|verdict| duration(verdict.seconds)),
                ]
            });
            rows.push(row(&own.name, [a, b, c, d]));
        }
        Some(table(["", "tree", "time", "teacher", "time"], rows))
    }
}
