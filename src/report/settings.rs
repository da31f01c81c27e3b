//! A probability's or a reward's bounds against each setting that a sweep varies.

use indexmap::{IndexMap, IndexSet};

use super::chart::{self, Chart, Point, Shape, padded};
use super::{Figure, Gallery};
use crate::sweep::Cell;

/// For each property that has values, a gallery with its interval against each setting that a sweep varies.
pub fn values(cells: &[Cell]) -> Vec<Gallery> {
    let settings = |cell: &Cell| {
        let own = [
            ("depth limit", cell.depth.to_string()),
            ("seed", cell.seed.to_string()),
        ];
        let all = cell
            .settings
            .clone()
            .into_iter()
            .chain(own.map(|(key, value)| (key.to_owned(), value)));
        all.collect::<IndexMap<String, String>>()
    };
    let settings: Vec<_> = cells.iter().map(settings).collect();
    let names: IndexSet<&String> = cells
        .iter()
        .flat_map(|cell| &cell.properties)
        .filter(|p| p.markov().is_some())
        .map(|p| &p.name)
        .collect();
    let figure = |name: &str, key: &String| {
        let values: IndexSet<&String> = settings.iter().map(|all| &all[key]).collect();
        let (places, axis) = places(key, &values)?;
        // A line joins the cells that differ in this setting alone.
        let mut lines = IndexMap::<Vec<&String>, [Vec<Point>; 2]>::new();
        for (cell, all) in cells.iter().zip(&settings) {
            let value = cell
                .properties
                .iter()
                .find(|p| p.name == name)
                .and_then(|p| p.markov()?.value);
            let line = lines
                .entry(
                    all.iter()
                        .filter(|(other, _)| *other != key)
                        .map(|(_, value)| value)
                        .collect(),
                )
                .or_default();
            for (line, end) in line
                .iter_mut()
                .zip(value.iter().flat_map(|value| value.0))
                .filter(|(_, end)| end.is_finite())
            {
                line.push([places[values.get_index_of(&all[key])?], end]);
                line.sort_by(|a, b| a[0].total_cmp(&b[0]));
            }
        }
        let points = lines.values().flatten().flatten();
        let mut chart = Chart::new(
            [&axis, name],
            [
                padded(places.iter().copied()),
                padded(points.map(|point| point[1]).chain([0.0])),
            ],
        );
        chart.counts = places.iter().all(|place| place.fract() == 0.0);
        for (side, label, colour, size) in [
            (1, "at most", chart::AMBER, 12),
            (0, "at least", chart::BLUE, 7),
        ] {
            let lines: Vec<_> = lines.values().map(|ends| ends[side].clone()).collect();
            chart.add(label, colour, Shape::Dots(lines.concat(), size));
            chart.add("", colour, Shape::Lines(lines, 3));
        }
        Some(Figure::new(
            &format!("{name}-by-{key}"),
            format!("{name} against {key}"),
            chart.svg(),
        ))
    };
    let gallery = |name: &String| {
        let keys = settings.first().into_iter().flat_map(IndexMap::keys);
        Gallery::new(
            format!(
                "The bounds on {name}. They part where choices remain; infinite ones are left out."
            ),
            keys.filter_map(|key| figure(name, key)),
        )
    };
    names.into_iter().map(gallery).collect()
}

/// Where a setting's `values` lie on an axis, and its name: at the first of their numbers that tells them apart, or
/// else in their order. A setting with one value has no axis.
pub fn places(key: &str, values: &IndexSet<&String>) -> Option<(Vec<f64>, String)> {
    values.get_index(1)?;
    let numbers = |value: &&String| {
        let words = value.split(|c: char| !(c.is_alphanumeric() || ".-_".contains(c)));
        words
            .filter_map(|word| word.replace('_', "").parse().ok())
            .collect()
    };
    let numbers: Vec<Vec<f64>> = values.iter().map(numbers).collect();
    let column = |at: usize| {
        numbers
            .iter()
            .map(|numbers| numbers.get(at).copied())
            .collect::<Option<Vec<f64>>>()
    };
    let differ = |column: &Vec<f64>| {
        column
            .iter()
            .map(|x| x.to_bits())
            .collect::<IndexSet<_>>()
            .len()
            == column.len()
    };
    Some(match (0..).map_while(column).find(differ) {
        Some(column) => (column, key.to_owned()),
        None => (
            (1..=values.len()).map(|at| at as f64).collect(),
            format!("{key} (in the order given)"),
        ),
    })
}
