//! A tree as a diagram.

use plotters::prelude::*;
use soundwood_trees::{Node, Tree};

use super::chart::{GREY, action_colour, render, text};
use crate::words::counted;

/// A diagram is cut at the depth at which it would pass this many rows.
const MAX_ROWS: usize = 160;
const MAX_LABEL: usize = 100;

const FONT: i32 = 18;
/// The width of a character of the monospaced font.
const LETTER: i32 = 9;
const ROW: i32 = 32;
const INDENT: i32 = 48;

/// One node of a diagram. Each has a row of its own, so that a deep tree stays narrow.
struct Row {
    label: String,
    colour: RGBAColor,
    depth: usize,
    /// The parent's row, and the answer that leads here.
    parent: Option<(usize, &'static str)>,
}

/// What a legend calls each action. A control law is too long for one, so it has a number, which the diagram repeats.
pub(super) fn legend_names(tree: &Tree) -> impl Iterator<Item = String> {
    (0..tree.actions().len()).map(|index| match tree.controls() {
        [] => tree.actions()[index].clone(),
        _ => law_name(index),
    })
}

fn law_name(index: usize) -> String {
    format!("law {}", index + 1)
}

fn leaf_label(tree: &Tree, index: usize) -> String {
    if tree.network().is_some() && tree.controls().is_empty() {
        return "the action that the network scores highest".to_owned();
    }
    let written = &tree.actions()[index];
    match tree.controls().is_empty() || tree.actions().len() == 1 {
        true => written.clone(),
        false => format!("{}: {written}", law_name(index)),
    }
}

fn rows(tree: &Tree, max_depth: usize) -> Vec<Row> {
    let mut rows = Vec::new();
    let mut pending = vec![(0..tree.nodes().len(), 0, None)];
    while let Some((nodes, depth, parent)) = pending.pop().filter(|_| rows.len() <= MAX_ROWS) {
        let short = |name: &str| match name.char_indices().nth(MAX_LABEL) {
            Some((end, _)) => format!("{}…", &name[..end]),
            None => name.to_owned(),
        };
        let (label, colour) = match tree.nodes()[nodes.start] {
            Node::Leaf(action) => (
                short(&leaf_label(tree, action.index())),
                action_colour(action.index()).mix(0.45),
            ),
            _ if depth == max_depth => (
                format!("… {}", counted(nodes.len().div_ceil(2) as u64, "leaf")),
                GREY.mix(0.1),
            ),
            Node::Split {
                feature,
                threshold,
                le,
                gt,
            } => {
                pending.push((gt..nodes.end, depth + 1, Some((rows.len(), "no"))));
                pending.push((le..gt, depth + 1, Some((rows.len(), "yes"))));
                (
                    format!("{} ≤ {threshold:?}", short(&tree.label(feature))),
                    GREY.mix(0.2),
                )
            }
        };
        rows.push(Row {
            label,
            colour,
            depth,
            parent,
        });
    }
    rows
}

pub fn diagram(tree: &Tree) -> String {
    sized(tree).0
}

/// The diagram, and its width in pixels.
pub(super) fn sized(tree: &Tree) -> (String, u32) {
    let mut cuts = (0..=tree.depth().min(MAX_ROWS))
        .rev()
        .map(|depth| rows(tree, depth));
    let rows = cuts.find(|rows| rows.len() <= MAX_ROWS).unwrap_or_default();
    let left = |row: &Row| 2 + INDENT * row.depth as i32;
    let right = |row: &Row| left(row) + 16 + LETTER * row.label.chars().count() as i32;
    let middle = |index: usize| ROW * index as i32 + ROW / 2;
    let width = rows.iter().map(right).max().unwrap_or(0) + 2;
    let svg = render((width as u32, (ROW * rows.len() as i32) as u32), |canvas| {
        for (index, row) in rows.iter().enumerate() {
            let (x, y) = (left(row), middle(index));
            if let Some((parent, answer)) = row.parent {
                let stem = x - INDENT + 12;
                canvas.draw(&PathElement::new(
                    [(stem, middle(parent) + 13), (stem, y + 6), (x, y + 6)],
                    GREY,
                ))?;
                canvas.draw(&text(answer, (stem + 6, y - 3), "sans-serif", 15))?;
            }
            canvas.draw(&Rectangle::new(
                [(x, y - 13), (right(row), y + 13)],
                row.colour.filled(),
            ))?;
            canvas.draw(&text(&row.label, (x + 8, y), "monospace", FONT))?;
        }
        Ok(())
    });
    (svg, width as u32)
}
