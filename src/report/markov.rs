//! Figures of probabilistic answers: a value over two variables, and a value against a swept setting.

use indexmap::{IndexMap, IndexSet};
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::chart::{self, Chart, GRID, INK, Point, Shape, padded};
use super::run::Section;
use super::{Figure, Gallery};
use crate::results::{PropertyResult, ValueMap};
use crate::sweep::Cell;
use crate::words::short;

/// The grid's place and size in the picture.
const CORNER: (i32, i32) = (130, 24);
const AREA: (i32, i32) = (700, 560);
const FONT: i32 = 30;
/// A narrower cell has no room for its number.
const NUMBERED_WIDTH: i32 = 68;

/// The section of a property that has a map.
pub fn section(result: &PropertyResult) -> Option<Section> {
    let map = result.markov()?.map.as_ref()?;
    let caption = "The value from each state on, as a mean over the checked states with these values. A blank cell was not reached or not needed, and a grey one is infinite.";
    let figure = Figure::new(
        &format!("{}-map", result.name),
        &result.markov()?.pctl,
        heat_map(map),
    );
    Some((
        format!("Property: {}", result.name),
        vec![Gallery::new(caption, [figure])],
    ))
}

/// From pale yellow through teal to dark blue, darker all the way.
fn shade(share: f64) -> RGBColor {
    let (from, to, share) = match share < 0.5 {
        true => ([255.0, 250.0, 205.0], [80.0, 185.0, 190.0], 2.0 * share),
        false => ([80.0, 185.0, 190.0], [25.0, 60.0, 140.0], 2.0 * share - 1.0),
    };
    let [red, green, blue] =
        [0, 1, 2].map(|at: usize| (from[at] + (to[at] - from[at]) * share) as u8);
    RGBColor(red, green, blue)
}

fn heat_map(map: &ValueMap) -> String {
    let ends = |side: usize| {
        let places = map.cells.iter().map(|&(x, y, _)| [x, y][side]);
        let (low, high) = (places.clone().min().unwrap_or(0), places.max().unwrap_or(0));
        (low, ((high - low) / map.step[side]) as i32 + 1)
    };
    let ((left, columns), (bottom, rows)) = (ends(0), ends(1));
    let (width, height) = (AREA.0 / columns, AREA.1 / rows);
    let values = map.cells.iter().filter_map(|cell| cell.2);
    let most = values.fold(0.0, f64::max);
    let most = if most > 0.0 { most } else { 1.0 };
    let corner =
        |column: i32, row: i32| (CORNER.0 + column * width, CORNER.1 + (rows - row) * height);
    let centred = |words: String, at, size: i32, colour: RGBColor| {
        Text::new(
            words,
            at,
            ("sans-serif", size)
                .into_font()
                .color(&colour)
                .pos(Pos::new(HPos::Center, VPos::Center)),
        )
    };

    chart::render((1014, 680), |canvas| {
        for &(x, y, value) in &map.cells {
            let (column, row) = (
                ((x - left) / map.step[0]) as i32,
                ((y - bottom) / map.step[1]) as i32,
            );
            let (low, high) = (corner(column, row + 1), corner(column + 1, row));
            let colour = value.map_or(chart::GREY, |value| shade(value / most));
            canvas.draw(&Rectangle::new(
                [(low.0 + 1, low.1 + 1), (high.0 - 1, high.1 - 1)],
                colour.filled(),
            ))?;
            if width >= NUMBERED_WIDTH && height > FONT {
                let ink = if value.is_some_and(|value| value < 0.65 * most) {
                    BLACK
                } else {
                    RGBColor(250, 250, 250)
                };
                let words = value.map_or("∞".to_owned(), |value| short(value, 3));
                let size = FONT.min(2 * width / words.len().max(5) as i32);
                canvas.draw(&centred(
                    words,
                    (low.0 + width / 2, low.1 + height / 2),
                    size,
                    ink,
                ))?;
            }
        }
        let (origin, far) = (corner(0, 0), corner(columns, rows));
        canvas.draw(&Rectangle::new([origin, far], GRID))?;
        for column in (0..columns).step_by((columns as usize).div_ceil(11)) {
            let value = left + i64::from(column) * map.step[0];
            canvas.draw(&centred(
                value.to_string(),
                (corner(column, 0).0 + width / 2, origin.1 + 24),
                FONT,
                INK,
            ))?;
        }
        canvas.draw(&centred(
            map.axes[0].clone(),
            (CORNER.0 + AREA.0 / 2, origin.1 + 68),
            FONT,
            INK,
        ))?;
        if let Some(name) = map.axes.get(1) {
            for row in (0..rows).step_by((rows as usize).div_ceil(16)) {
                let value = bottom + i64::from(row) * map.step[1];
                canvas.draw(&centred(
                    value.to_string(),
                    (origin.0 - 36, corner(0, row).1 - height / 2),
                    FONT,
                    INK,
                ))?;
            }
            let upright = ("sans-serif", FONT)
                .into_font()
                .transform(FontTransform::Rotate270)
                .color(&INK);
            canvas.draw(&Text::new(
                name.clone(),
                (30, CORNER.1 + AREA.1 / 2),
                upright.pos(Pos::new(HPos::Center, VPos::Center)),
            ))?;
        }
        const SHADES: i32 = 28;
        let (bar, band) = (CORNER.0 + AREA.0 + 24, AREA.1 / SHADES);
        for at in 0..SHADES {
            let (top, share) = (
                CORNER.1 + at * band,
                1.0 - f64::from(at) / f64::from(SHADES - 1),
            );
            canvas.draw(&Rectangle::new(
                [(bar, top), (bar + 24, top + band + 1)],
                shade(share).filled(),
            ))?;
        }
        for (value, down) in [(most, 10), (most / 2.0, AREA.1 / 2), (0.0, AREA.1 - 10)] {
            canvas.draw(&chart::text(
                &short(value, 3),
                (bar + 34, CORNER.1 + down),
                "sans-serif",
                FONT,
            ))?;
        }
        Ok(())
    })
}

/// For each property that has values, a gallery with its interval against each setting that a sweep varies.
pub fn against_settings(cells: &[Cell]) -> Vec<Gallery> {
    let settings = |cell: &Cell| {
        let own = [
            ("depth", cell.depth.to_string()),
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
fn places(key: &str, values: &IndexSet<&String>) -> Option<(Vec<f64>, String)> {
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
