//! A probability or a reward over two variables, as a heat map.

use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::chart::{self, GRID, INK};
use super::{Figure, Gallery, Section};
use crate::results::{PropertyResult, ValueMap};
use crate::words::short;

/// The grid's place and size in the picture.
const CORNER: (i32, i32) = (130, 24);
const AREA: (i32, i32) = (700, 560);
const FONT: i32 = 38;
/// A narrower cell has no room for its number.
const NUMBERED_WIDTH: i32 = 68;
/// Cells are numbered in black up to this share of the darkest shade, and in white beyond.
const PALE: f64 = 0.65;
/// The most labels along the bottom, and up the side.
const LABELS: [usize; 2] = [9, 12];
/// The bands of the scale.
const SHADES: i32 = 28;

/// The maps of the properties that have one.
pub fn section(results: &[PropertyResult]) -> Option<Section> {
    let gallery = |result: &PropertyResult| {
        let (name, finding) = (&result.name, result.markov()?);
        let figure = Figure::new(
            &format!("{name}-map"),
            &finding.pctl,
            heat_map(finding.map.as_ref()?),
        );
        let caption = format!(
            "{name}: the value in `{}`, as a mean over a cell's checked states. A blank cell was not reached or not needed, and a grey one is infinite. A frame marks a start, and a disc a cell with a goal state.",
            finding.pctl
        );
        Some(Gallery::new(caption, [figure]))
    };
    let galleries: Vec<Gallery> = results.iter().filter_map(gallery).collect();
    (!galleries.is_empty()).then(|| ("The value from each state on".to_owned(), galleries))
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
    let step = map.step.map(|step| step.max(1));
    let ends = |side: usize| {
        let places = map.cells.iter().map(|&(x, y, _)| [x, y]);
        let places = places
            .chain(map.starts.iter().chain(&map.goals).copied())
            .map(|place| place[side]);
        let (low, high) = (places.clone().min().unwrap_or(0), places.max().unwrap_or(0));
        (low, ((high - low) / step[side]) as i32 + 1)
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
                ((x - left) / step[0]) as i32,
                ((y - bottom) / step[1]) as i32,
            );
            let (low, high) = (corner(column, row + 1), corner(column + 1, row));
            let colour = value.map_or(chart::GREY, |value| shade(value / most));
            canvas.draw(&Rectangle::new(
                [(low.0 + 1, low.1 + 1), (high.0 - 1, high.1 - 1)],
                colour.filled(),
            ))?;
            if width >= NUMBERED_WIDTH && height > FONT {
                let ink = if value.is_some_and(|value| value < PALE * most) {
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
        let middle = |&[x, y]: &[i64; 2]| {
            let low = corner(
                ((x - left) / step[0]) as i32,
                ((y - bottom) / step[1]) as i32 + 1,
            );
            (low.0 + width / 2, low.1 + height / 2)
        };
        for (x, y) in map.starts.iter().map(middle) {
            let (across, up) = (width / 2 - 3, height / 2 - 3);
            let corners = [(-1, -1), (1, -1), (1, 1), (-1, 1), (-1, -1), (1, -1)];
            canvas.draw(&PathElement::new(
                corners.map(|(dx, dy)| (x + dx * across, y + dy * up)),
                chart::AMBER.stroke_width(7),
            ))?;
        }
        for (x, y) in map.goals.iter().map(middle) {
            let radius = (width.min(height) / 5).clamp(3, 12);
            let at = (x + width / 2 - radius - 4, y - height / 2 + radius + 4);
            canvas.draw(&Circle::new(
                at,
                radius + 2,
                RGBColor(250, 250, 250).filled(),
            ))?;
            canvas.draw(&Circle::new(at, radius, chart::GREEN.filled()))?;
        }
        let (origin, far) = (corner(0, 0), corner(columns, rows));
        canvas.draw(&Rectangle::new([origin, far], GRID))?;
        for column in (0..columns).step_by((columns as usize).div_ceil(LABELS[0])) {
            let value = left + i64::from(column) * step[0];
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
            for row in (0..rows).step_by((rows as usize).div_ceil(LABELS[1])) {
                let value = bottom + i64::from(row) * step[1];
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
