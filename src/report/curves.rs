//! Return and verdict against training steps, and against depth.

use indexmap::IndexMap;
use plotters::style::Color;

use super::chart::{BLUE, Chart, GREY, Point, Shape, padded, standing_colour};
use crate::results::{RunResult, Standing};
use crate::sweep::Cell;

/// Trees as dots in the colour of their worst verdict, with `lines` beneath.
fn marked(
    axes: [&str; 2],
    lines: [(&str, Vec<Vec<Point>>); 2],
    trees: &[(Point, Option<Standing>)],
) -> Chart<'static> {
    let points = lines
        .iter()
        .flat_map(|(_, lines)| lines.iter().flatten())
        .chain(trees.iter().map(|(point, _)| point));
    let mut chart = Chart::new(
        axes,
        [0, 1].map(|side| padded(points.clone().map(|point| point[side]))),
    );
    for ((label, lines), (colour, width)) in lines
        .into_iter()
        .zip([(BLUE.mix(1.0), 4), (GREY.mix(0.7), 2)])
    {
        chart.add(label, colour, Shape::Lines(lines, width));
    }
    let dots = |standing| {
        trees
            .iter()
            .filter(|(_, own)| *own == standing)
            .map(|(point, _)| *point)
            .collect()
    };
    chart.add("tree", GREY, Shape::Dots(dots(None), 9));
    // Sizes differ, so that dots which coincide show as rings, and colour is not the only sign.
    for (standing, radius) in [
        (Standing::Refuted, 14),
        (Standing::Unknown, 11),
        (Standing::Proved, 8),
    ] {
        let label = format!("tree {}", standing.word());
        chart.add(
            &label,
            standing_colour(standing),
            Shape::Dots(dots(Some(standing)), radius),
        );
    }
    chart
}

pub fn learning(result: &RunResult) -> Option<Chart<'static>> {
    let curve = result.train.iter().flat_map(|train| &train.curve);
    let curve: Vec<Point> = curve
        .map(|point| [point.step as f64, point.mean_return])
        .collect();
    let trees: Vec<_> = (result.checkpoints.iter())
        .map(|at| {
            (
                [at.step as f64, at.distill.mean_return],
                Standing::of(&at.properties),
            )
        })
        .collect();
    (curve.len() > 1 || !trees.is_empty()).then(|| {
        marked(
            ["training steps", "return"],
            [("teacher", vec![curve]), ("", Vec::new())],
            &trees,
        )
    })
}

/// A value of each cell against its depth limit: a line for each seed, and their mean.
pub fn by_depth(
    cells: &[&Cell],
    name: &str,
    value: fn(&Cell) -> Option<f64>,
) -> Option<Chart<'static>> {
    let (mut seeds, mut depths) = (
        IndexMap::<u64, Vec<Point>>::new(),
        IndexMap::<usize, Vec<f64>>::new(),
    );
    let mut cells = cells.to_vec();
    cells.sort_by_key(|cell| cell.depth);
    let mut trees = Vec::new();
    for (cell, value) in cells
        .into_iter()
        .filter_map(|cell| Some((cell, value(cell)?)))
    {
        let point = [cell.depth as f64, value];
        seeds.entry(cell.seed).or_default().push(point);
        depths.entry(cell.depth).or_default().push(value);
        trees.push((point, cell.standing()));
    }
    let mean = depths.iter().map(|(&depth, values)| {
        [
            depth as f64,
            values.iter().sum::<f64>() / values.len() as f64,
        ]
    });
    let lines = [
        ("mean", vec![mean.collect()]),
        ("each seed", seeds.into_values().collect()),
    ];
    (!trees.is_empty()).then(|| Chart {
        counts: true,
        ..marked(["depth limit", name], lines, &trees)
    })
}
