//! A tree as indented text. Thresholds are never rounded, so the text is the tree.

use std::fmt::{self, Display, Formatter};

use crate::{Node, Tree};

impl Display for Tree {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self.nodes()[0] {
            Node::Leaf(action) => write!(out, "always: {}", self.actions()[action.index()]),
            Node::Split { .. } => self.write_body(out, 0, 0, "if"),
        }
    }
}

impl Tree {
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
                let name = &self.features()[feature];
                write!(out, "{:indent$}{keyword} {name} <= ", "")?;
                if threshold == 0.0 || (1e-7..1e16).contains(&threshold.abs()) {
                    write!(out, "{threshold}:")?;
                } else {
                    write!(out, "{threshold:e}:")?;
                }
                self.write_body(out, le, indent + 4, "if")?;
                if let Node::Leaf(_) = self.nodes()[gt] {
                    write!(out, "\n{:indent$}else:", "")?;
                }
                self.write_body(out, gt, indent, "elif")
            }
        }
    }
}
