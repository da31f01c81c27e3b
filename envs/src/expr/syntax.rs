//! An expression's syntax tree.

use crate::source::{Span, Text};

/// A syntax tree, laid out flat: a node's operands come before it, and the root is last. So a sum of any length is
/// walked without recursion.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Syntax {
    pub nodes: Vec<Node>,
    pub text: Text,
}

/// The index of a node in its [`Syntax`].
pub type NodeId = usize;

#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub form: Form,
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Form {
    /// A decimal literal without a sign or underscores.
    Number(String),
    Name(String),
    Negate(NodeId),
    Not(NodeId),
    Binary(Operator, NodeId, NodeId),
    Call(String, Vec<NodeId>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Power,
    Less,
    AtMost,
    Greater,
    AtLeast,
    Equal,
    Unequal,
    And,
    Or,
}

impl Syntax {
    pub fn push(&mut self, form: Form, span: Span) -> NodeId {
        self.nodes.push(Node { form, span });
        self.nodes.len() - 1
    }

    /// Every use of a name, functions apart.
    pub fn names(&self) -> impl Iterator<Item = (&str, &Span)> {
        self.nodes.iter().filter_map(|node| match &node.form {
            Form::Name(name) => Some((name.as_str(), &node.span)),
            _ => None,
        })
    }
}
