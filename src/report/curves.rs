//! Return and verdict against training steps, and a sweep's measures against its settings.

use indexmap::IndexSet;
use plotters::style::Color;

use super::chart::{BLUE, Chart, GREY, INK, Mark, Point, Shape, padded, standing_colour};
use super::settings::places;
use crate::results::{RunResult, Standing};
use crate::sweep::summary::heading;
use crate::sweep::{Cell, Estimate};

/// The seeds of one setting spread over at most this share of the gap to the next, and of the whole axis each.
const SPREAD: f64 = 0.7;
const STRIDE: f64 = 0.035;

/// Marks each tree by its worst verdict, in shape as well as in colour.
fn add_trees(chart: &mut Chart, trees: &[(Point, Option<Standing>)]) {
    let points = |standing| {
        trees
            .iter()
            .filter(|tree| tree.1 == standing)
            .map(|tree| tree.0)
            .collect()
    };
    chart.add("not verified", GREY, Shape::Dots(points(None), 8));
    for (standing, mark) in [
        (Standing::Proved, Mark::Disc),
        (Standing::Unknown, Mark::Triangle),
        (Standing::Refuted, Mark::Cross),
    ] {
        chart.add(
            standing.word(),
            standing_colour(standing),
            Shape::Marks(points(Some(standing)), mark, 10),
        );
    }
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
        let points = curve.iter().chain(trees.iter().map(|tree| &tree.0));
        let frame = [0, 1].map(|side| padded(points.clone().map(|point| point[side])));
        let mut chart = Chart::new(["training steps", &axis("return")], frame);
        chart.add("teacher", BLUE, Shape::Lines(vec![curve], 4));
        add_trees(&mut chart, &trees);
        chart
    })
}

pub fn axis(measure: &str) -> String {
    match measure {
        "return" => "sampled return".to_owned(),
        _ => heading(measure),
    }
}

/// A `measure` of cells that differ in `key` and their seed alone, with its mean and 95% band. `None` if `key` does not vary.
pub fn against(cells: &[&Cell], key: &str, measure: &str) -> Option<Chart<'static>> {
    let values: Vec<String> = cells
        .iter()
        .map(|cell| cell.setting().swap_remove(key))
        .collect::<Option<_>>()?;
    let distinct: IndexSet<&String> = values.iter().collect();
    let (places, name) = places(&heading(key), &distinct)?;
    let mut columns: Vec<(f64, Vec<&Cell>)> =
        places.iter().map(|&place| (place, Vec::new())).collect();
    for (cell, value) in cells.iter().zip(&values) {
        columns[distinct.get_index_of(value)?].1.push(cell);
    }
    columns.sort_by(|a, b| a.0.total_cmp(&b.0));
    let gap = (columns.windows(2).map(|pair| pair[1].0 - pair[0].0)).fold(f64::INFINITY, f64::min);
    let span = columns.last()?.0 - columns[0].0;

    let (mut trees, mut means, mut teacher, mut band) =
        (Vec::new(), Vec::new(), Vec::new(), [Vec::new(), Vec::new()]);
    for (x, cells) in &columns {
        let measured: Vec<_> = (cells
            .iter()
            .filter_map(|cell| Some((*cell.measures().get(measure)?, cell.standing()))))
        .collect();
        let (count, estimate) = (
            measured.len() as f64,
            Estimate::of(measured.iter().map(|cell| cell.0)),
        );
        let stride = (SPREAD * gap / count).min(STRIDE * span);
        for (at, (value, standing)) in measured.into_iter().enumerate() {
            trees.push((
                [x + stride * (at as f64 - (count - 1.0) / 2.0), value],
                standing,
            ));
        }
        means.extend(estimate.map(|estimate| [*x, estimate.mean]));
        for (edge, end) in band.iter_mut().zip(
            estimate
                .and_then(|estimate| estimate.interval)
                .into_iter()
                .flatten(),
        ) {
            // Only a return can be negative.
            edge.push([
                *x,
                if measure == "return" {
                    end
                } else {
                    end.max(0.0)
                },
            ]);
        }
        let taught = Estimate::of(cells.iter().filter_map(|cell| cell.teacher_return));
        teacher.extend(
            taught
                .filter(|_| measure == "return")
                .map(|estimate| [*x, estimate.mean]),
        );
    }
    trees.first()?;
    let band: Vec<Point> = band[0]
        .iter()
        .chain(band[1].iter().rev())
        .copied()
        .collect();
    let points = trees
        .iter()
        .map(|tree| &tree.0)
        .chain(&teacher)
        .chain(&band);
    let mut chart = Chart::new(
        [&name, &axis(measure)],
        [0, 1].map(|side| padded(points.clone().map(|point| point[side]))),
    );
    chart.counts = places.iter().all(|place| place.fract() == 0.0);
    let label = if band.is_empty() { "" } else { "mean" };
    chart.add(label, BLUE, Shape::Lines(vec![means], 4));
    chart.add("95% interval", BLUE.mix(0.2), Shape::Polygon(band));
    chart.add("teacher", INK, Shape::Lines(vec![teacher], 2));
    add_trees(&mut chart, &trees);
    Some(chart)
}
