//! Pictures of a tree: its diagram, and its decision regions.

use plotters::prelude::*;
use soundwood_envs::Policy;
use soundwood_trees::{Node, Tree};

use super::chart::{Chart, GREY, INK, Point, Shape, action_colour, padded, render, text};
use crate::words::counted;

/// Beyond this many actions, colours no longer tell them apart.
pub const MAX_ACTIONS: usize = 16;
/// A diagram is cut at the depth at which it would pass this many rows.
const MAX_ROWS: usize = 160;
const MAX_LABEL: usize = 60;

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

fn rows(tree: &Tree, max_depth: usize) -> Vec<Row> {
    let mut rows = Vec::new();
    let mut pending = vec![(0..tree.nodes().len(), 0, None)];
    while let Some((nodes, depth, parent)) = pending.pop().filter(|_| rows.len() <= MAX_ROWS) {
        let short = |name: &String| name.chars().take(MAX_LABEL).collect::<String>();
        let (label, colour) = match tree.nodes()[nodes.start] {
            Node::Leaf(action) => (
                short(&tree.actions()[action.index()]),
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
                    format!("{} ≤ {threshold:?}", short(&tree.features()[feature])),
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
    let mut cuts = (0..=tree.depth().min(MAX_ROWS))
        .rev()
        .map(|depth| rows(tree, depth));
    let rows = cuts.find(|rows| rows.len() <= MAX_ROWS).unwrap_or_default();
    let left = |row: &Row| 2 + INDENT * row.depth as i32;
    let right = |row: &Row| left(row) + 16 + LETTER * row.label.chars().count() as i32;
    let middle = |index: usize| ROW * index as i32 + ROW / 2;
    let width = rows.iter().map(right).max().unwrap_or(0) + 2;
    render((width as u32, (ROW * rows.len() as i32) as u32), |canvas| {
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
    })
}

/// The features, from the one that the tree splits on most down to those that it never reads, with their thresholds.
pub fn features(tree: &Tree) -> Vec<(usize, Vec<f64>)> {
    let mut features: Vec<_> = (0..tree.features().len())
        .map(|feature| (feature, Vec::new()))
        .collect();
    for node in tree.nodes() {
        if let Node::Split {
            feature, threshold, ..
        } = *node
        {
            features[feature].1.push(threshold);
        }
    }
    features.sort_by_key(|(_, thresholds)| std::cmp::Reverse(thresholds.len()));
    features
}

/// The tree's action over one or two features, with the others held at `rest`. `seen` are observations of sample runs.
pub fn regions<'a>(
    tree: &'a Tree,
    axes: &[&(usize, Vec<f64>)],
    rest: &'a [f32],
    seen: &[Vec<f32>],
) -> Chart<'a> {
    const DOTS: usize = 150;
    let shown: Vec<usize> = axes.iter().map(|(feature, _)| *feature).collect();
    let place = |observation: &Vec<f32>| {
        [0, 1].map(|side| shown.get(side).map_or(0.0, |&f| observation[f].into()))
    };
    let points: Vec<Point> = seen
        .iter()
        .step_by((seen.len() / DOTS) | 1)
        .map(place)
        .collect();
    let frame = [0, 1].map(|side| {
        let thresholds = axes
            .get(side)
            .into_iter()
            .flat_map(|(_, thresholds)| thresholds);
        padded(
            points
                .iter()
                .map(|point| point[side])
                .chain(thresholds.copied()),
        )
    });
    let mut chart = Chart::new(
        [0, 1].map(|side| shown.get(side).map_or("", |&f| &tree.features()[f])),
        frame,
    );
    for (index, name) in tree.actions().iter().enumerate().take(MAX_ACTIONS) {
        let shown = shown.clone();
        let region = move || -> Box<dyn FnMut(Point) -> bool> {
            let (mut observation, shown) = (rest.to_vec(), shown.clone());
            Box::new(move |point| {
                shown
                    .iter()
                    .zip(point)
                    .for_each(|(&feature, value)| observation[feature] = value as f32);
                tree.act(&observation).index() == index
            })
        };
        chart.add(
            name,
            action_colour(index).mix(0.45),
            Shape::Region(Box::new(region)),
        );
    }
    chart.add("visited", INK.mix(0.6), Shape::Dots(points, 3));
    chart
}
