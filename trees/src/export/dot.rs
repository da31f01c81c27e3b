//! A tree in Graphviz's language.

use crate::{Node, Tree};

pub fn graph(tree: &Tree) -> String {
    let mut text = "digraph tree {\n    node [shape=box, fontname=Helvetica];\n    \
                    edge [fontname=Helvetica];\n"
        .to_owned();
    for (at, node) in tree.nodes().iter().enumerate() {
        text += &match *node {
            Node::Leaf(action) => format!(
                "    n{at} [label=\"{}\", style=\"rounded,filled\"];\n",
                escaped(&tree.actions()[action.index()])
            ),
            Node::Split {
                feature,
                threshold,
                le,
                gt,
            } => format!(
                "    n{at} [label=\"{} <= {threshold:?}\"];\n    \
                 n{at} -> n{le} [label=yes];\n    n{at} -> n{gt} [label=no];\n",
                escaped(&tree.label(feature))
            ),
        };
    }
    text + "}\n"
}

/// Graphviz reads backslash sequences and HTML entities in a label.
fn escaped(name: &str) -> String {
    name.replace('\\', "\\\\")
        .replace('"', "\\\"")
        .replace('&', "&amp;")
        .replace(char::is_control, " ")
}
