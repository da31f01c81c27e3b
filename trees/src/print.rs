//! A tree as indented text. Numbers are never rounded, so the text is the tree.

use std::fmt::{self, Display, Formatter};

use crate::{Node, Tree};

impl Display for Tree {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        if let Some(network) = &self.scores {
            let actions = self.actions().join(", ");
            return write!(
                out,
                "the best of {actions} by {}",
                crate::laws::described(network)
            );
        }
        match self.nodes()[0] {
            Node::Leaf(action) => write!(out, "always: {}", self.actions()[action.index()]),
            Node::Split { .. } => self.write_body(out, 0, 0, "if"),
        }
    }
}

pub(crate) fn exact(number: f64) -> String {
    match number == 0.0 || (1e-7..1e16).contains(&number.abs()) {
        true => number.to_string(),
        false => format!("{number:e}"),
    }
}

impl Tree {
    /// What a split on `feature` tests: a name, or a sum such as `-0.02 position + velocity`.
    pub fn label(&self, feature: usize) -> String {
        let term = |at: usize, weight| match weight {
            1.0 => self.features()[at].clone(),
            _ => format!("{} {}", exact(weight), self.features()[at]),
        };
        self.sum(feature)
            .map_or_else(|| term(feature, 1.0), |sum| sum.written(term))
    }

    /// Writes a leaf's action, or a split's two branches, the first opened by `keyword`.
    fn write_body(
        &self,
        out: &mut Formatter<'_>,
        at: usize,
        indent: usize,
        keyword: &str,
    ) -> fmt::Result {
        match self.nodes()[at] {
            Node::Leaf(action) => write!(out, " {}", self.actions()[action.index()]),
            Node::Split {
                feature,
                threshold,
                le,
                gt,
            } => {
                if at > 0 {
                    writeln!(out)?;
                }
                let left = self.label(feature);
                write!(
                    out,
                    "{:indent$}{keyword} {left} <= {}:",
                    "",
                    exact(threshold)
                )?;
                self.write_body(out, le, indent + 4, "if")?;
                if let Node::Leaf(_) = self.nodes()[gt] {
                    write!(out, "\n{:indent$}else:", "")?;
                }
                self.write_body(out, gt, indent, "elif")
            }
        }
    }
}
