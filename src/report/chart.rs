//! A plot as data, and as SVG.

use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};
use soundwood_verifier::Bounds;

use super::mask::{Mask, Patch};
use super::outline;
pub use super::palette::{
    AMBER, BLUE, DEEP_BLUE, GREEN, GREY, GRID, INK, MAX_ACTIONS, RED, action_colour,
    standing_colour,
};
use crate::words::rounded;

/// The plotting area, whose sides every size of cell divides.
const AREA: [usize; 2] = [840, 560];
const LEFT: u32 = 190;
/// Keeps the vertical axis's name off the figure's edge.
const EDGE: u32 = 6;
const BELOW: u32 = 115;
const MARGIN: u32 = 24;
/// Regions are drawn with the finest of these cells that keeps their paths within [`PATH_BYTES`].
const CELLS: [usize; 5] = [2, 4, 8, 14, 28];
const PATH_BYTES: usize = 40_000;
/// The operations that sampling one region may take: some tens of milliseconds. A costly one gets coarser cells.
const SAMPLING_WORK: usize = 20_000_000;
/// A longer line is thinned.
const LINE_POINTS: usize = 1000;
/// No point is drawn more than this many frames outside its frame.
const FAR: f64 = 1000.0;
/// At a phone's width this is 11 pixels, and at a column's width in a paper 8 points.
const FONT: i32 = 46;
const LEGEND_ROW: i32 = 50;
/// The pixels between the lines across a barred region.
const HATCH_GAP: usize = 28;
/// More boxes than this are filled, since their frames would be.
const MAX_FRAMES: usize = 64;

pub type Point = [f64; 2];
pub type Canvas<'a> = DrawingArea<SVGBackend<'a>, Shift>;
pub type Drawn = Result<(), DrawingAreaErrorKind<std::io::Error>>;
/// Makes a test of whether a point is in a region.
pub type Region<'a> = Box<dyn Fn() -> Box<dyn FnMut(Point) -> bool + 'a> + 'a>;

pub enum Shape<'a> {
    /// Drawn no smaller than they are.
    Boxes(Vec<Patch>),
    /// What of the boxes lies in the region.
    BoxesIn(Vec<Patch>, Region<'a>),
    /// The outlines of boxes.
    Frames(Vec<Patch>),
    /// Drawn from samples, with its edge.
    Region(Region<'a>),
    /// The same, and hatched, so that colour is not its only sign.
    Barred(Region<'a>),
    Polygon(Vec<Point>),
    /// Lines, and their width.
    Lines(Vec<Vec<Point>>, u32),
    /// Wide lines with a core of ink, which shows in grey on any fill.
    Cored(Vec<Vec<Point>>),
    /// Dots, and their radius.
    Dots(Vec<Point>, i32),
    Marks(Vec<Point>, Mark, i32),
}

#[derive(Clone, Copy)]
pub enum Mark {
    Disc,
    Triangle,
    Cross,
}

impl Mark {
    fn draw(self, canvas: &Canvas, at: (i32, i32), size: i32, colour: RGBAColor) -> Drawn {
        match self {
            Self::Disc => canvas.draw(&Circle::new(at, size, colour.filled())),
            Self::Triangle => canvas.draw(&TriangleMarker::new(at, size * 4 / 3, colour.filled())),
            Self::Cross => canvas.draw(&Cross::new(at, size, colour.stroke_width(size as u32 / 2))),
        }
    }
}

pub struct Layer<'a> {
    /// Its entry in the legend, if it is not empty.
    pub label: String,
    pub colour: RGBAColor,
    pub shape: Shape<'a>,
}

/// Boxes and regions lie under the grid, and lines and dots over it, each in the order given.
pub struct Chart<'a> {
    /// An axis without a name has no scale.
    pub axes: [String; 2],
    pub frame: Patch,
    /// Whether the horizontal axis marks whole numbers only.
    pub counts: bool,
    /// About how many operations it takes to tell whether a point is in one of its regions.
    pub cost: usize,
    pub layers: Vec<Layer<'a>>,
}

/// A range that holds every finite value with a margin, and that is wide enough to have a scale.
pub fn padded(values: impl IntoIterator<Item = f64>) -> Bounds {
    let finite = values
        .into_iter()
        .filter(|x| x.is_finite())
        .map(|x| x.clamp(-1e150, 1e150));
    let ends = finite
        .map(|x| [x, x])
        .reduce(|a, b| [a[0].min(b[0]), a[1].max(b[1])]);
    let [low, high] = ends.unwrap_or_default();
    let size = low.abs().max(high.abs());
    let margin = match high > low {
        true => ((high - low) * 0.05).max(size * 1e-6).max(1e-12),
        false => (size * 0.05).max(0.05),
    };
    [low - margin, high + margin]
}

impl<'a> Chart<'a> {
    pub fn new(axes: [&str; 2], frame: Patch) -> Self {
        Self {
            axes: axes.map(printable),
            frame,
            counts: false,
            cost: 1,
            layers: Vec::new(),
        }
    }

    pub fn add(&mut self, label: &str, colour: impl Color, shape: Shape<'a>) {
        let (label, colour) = (printable(label), colour.to_rgba());
        let corners = |[[left, right], [bottom, top]]: Patch| {
            vec![
                [left, bottom],
                [right, bottom],
                [right, top],
                [left, top],
                [left, bottom],
                [right, bottom],
            ]
        };
        let shape = match shape {
            Shape::Dots(points, size) => Shape::Marks(points, Mark::Disc, size),
            Shape::Frames(boxes) if boxes.len() > MAX_FRAMES => Shape::Boxes(boxes),
            Shape::Frames(boxes) if boxes.iter().flatten().all(|[low, high]| low == high) => {
                Shape::Marks(
                    boxes.iter().map(|[x, y]| [x[0], y[0]]).collect(),
                    Mark::Disc,
                    9,
                )
            }
            Shape::Frames(boxes) => Shape::Cored(boxes.into_iter().map(corners).collect()),
            shape => shape,
        };
        self.layers.push(Layer {
            label,
            colour,
            shape,
        });
    }

    pub fn svg(&self) -> String {
        let origin = (LEFT as i32, (MARGIN as usize + AREA[1]) as i32);
        let regions: Vec<String> = self
            .layers
            .iter()
            .map(|layer| self.region(layer, origin))
            .collect();
        let shown = self
            .layers
            .iter()
            .zip(&regions)
            .filter(|(layer, region)| match &layer.shape {
                Shape::Lines(lines, _) | Shape::Cored(lines) => {
                    lines.iter().any(|line| line.len() > 1)
                }
                Shape::Marks(points, ..) | Shape::Polygon(points) => !points.is_empty(),
                _ => !region.is_empty(),
            });
        let legend = legend(shown.map(|(layer, _)| layer));
        let rows = legend.last().map_or(0, |(_, (_, y))| y + LEGEND_ROW) as u32;
        let width = LEFT + AREA[0] as u32 + 1 + 2 * MARGIN;
        let height = MARGIN + AREA[1] as u32 + 1 + BELOW;

        let svg = render((width, height + rows + 8), |canvas| {
            let (plot, below) = canvas.split_vertically(height);
            self.draw(&plot)?;
            legend
                .iter()
                .try_for_each(|(layer, at)| layer.draw_key(&below, *at))
        });
        let (opening, rest) = svg
            .split_once('\n')
            .expect("the root's tag and the ground are one line");
        format!("{opening}\n{}{rest}", regions.concat())
    }

    /// One path for a layer of boxes or a region. Separate shapes would be larger, and would show seams.
    fn region(&self, layer: &Layer, origin: (i32, i32)) -> String {
        let (mut path, mut hatching) = (String::new(), String::new());
        for cell in CELLS {
            let size = AREA.map(|side| side / cell);
            let is_affordable =
                cell == CELLS[CELLS.len() - 1] || size[0] * size[1] * self.cost <= SAMPLING_WORK;
            path = match &layer.shape {
                Shape::Boxes(patches) => {
                    Mask::covering(self.frame, size, patches).path(origin, cell)
                }
                Shape::BoxesIn(..) | Shape::Region(_) | Shape::Barred(_) if !is_affordable => {
                    continue;
                }
                // Its edge is found between the samples, so it needs fewer.
                Shape::Region(_) if cell == CELLS[0] => continue,
                Shape::BoxesIn(patches, inside) => Mask::covering(self.frame, size, patches)
                    .within(inside())
                    .path(origin, cell),
                Shape::Region(inside) | Shape::Barred(inside) => {
                    let mask = Mask::sampling(self.frame, size, inside());
                    if let Shape::Barred(_) = layer.shape {
                        hatching = mask.hatching(origin, cell, (HATCH_GAP / cell).max(2));
                    }
                    outline::path(&outline::curves(&mask, inside()), origin, cell)
                }
                _ => break,
            };
            if path.len() <= PATH_BYTES {
                break;
            }
        }
        let RGBAColor(red, green, blue, opacity) = layer.colour;
        let colour = format!("#{red:02X}{green:02X}{blue:02X}");
        match layer.shape {
            _ if path.is_empty() => path,
            Shape::Region(_) | Shape::Barred(_) => format!(
                "<path fill=\"{colour}\" fill-opacity=\"{opacity}\" stroke=\"{colour}\" stroke-opacity=\"{:.2}\" stroke-width=\"2\" d=\"{path}{hatching}\"/>\n",
                (2.5 * opacity).min(1.0)
            ),
            _ => format!("<path fill=\"{colour}\" opacity=\"{opacity}\" d=\"{path}\"/>\n"),
        }
    }

    fn draw(&self, canvas: &Canvas) -> Drawn {
        let [x, y] = self.frame;
        let mut chart = ChartBuilder::on(canvas)
            .margin_top(MARGIN)
            .margin_right(2 * MARGIN)
            .margin_left(EDGE)
            .y_label_area_size(LEFT - EDGE)
            .x_label_area_size(BELOW)
            .build_cartesian_2d(x[0]..x[1], y[0]..y[1])?;
        let font = ("sans-serif", FONT).into_font().color(&INK);
        chart
            .configure_mesh()
            .max_light_lines(0)
            .bold_line_style(GRID.mix(0.6))
            .axis_style(INK)
            .label_style(font.clone())
            .axis_desc_style(font)
            .x_labels(if self.counts {
                9.min((x[1] - x[0]) as usize + 1)
            } else {
                6
            })
            .y_labels(if self.axes[1].is_empty() { 0 } else { 7 })
            .x_label_formatter(&|&x| {
                if self.counts && x.fract() != 0.0 {
                    String::new()
                } else {
                    tick(x)
                }
            })
            .y_label_formatter(&|&y| tick(y))
            .x_desc(&self.axes[0])
            .y_desc(&self.axes[1])
            .draw()?;
        // A run that diverges must not overflow the pixels' integers.
        let near = |at: f64, [low, high]: Bounds| {
            at.max(low - FAR * (high - low))
                .min(high + FAR * (high - low))
        };
        let place = |point: &Point| {
            point
                .iter()
                .all(|x| x.is_finite())
                .then_some((near(point[0], x), near(point[1], y)))
        };
        for layer @ Layer { colour, shape, .. } in &self.layers {
            match shape {
                Shape::Lines(lines, _) | Shape::Cored(lines) => {
                    for style in layer.strokes() {
                        let line = |line: &Vec<Point>| {
                            // An odd stride does not hide a motion that alternates.
                            let kept = line
                                .iter()
                                .step_by((line.len() / LINE_POINTS) | 1)
                                .chain(line.last());
                            PathElement::new(kept.filter_map(place).collect::<Vec<_>>(), style)
                        };
                        chart.draw_series(lines.iter().map(line))?;
                    }
                }
                Shape::Marks(points, mark, size) => {
                    for at in points.iter().filter_map(place) {
                        mark.draw(canvas, chart.backend_coord(&at), *size, *colour)?;
                    }
                }
                Shape::Polygon(corners) if !corners.is_empty() => {
                    let corners: Vec<_> = corners.iter().filter_map(place).collect();
                    chart.draw_series([Polygon::new(corners, colour.filled())])?;
                }
                _ => {}
            }
        }
        Ok(())
    }
}

/// Where each labelled layer's key goes, row after row.
fn legend<'l, 'a>(layers: impl Iterator<Item = &'l Layer<'a>>) -> Vec<(&'l Layer<'a>, (i32, i32))> {
    let (mut x, mut y) = (MARGIN as i32, 0);
    let place = |layer: &'l Layer<'a>| {
        let width = 78 + 20 * layer.label.chars().count() as i32;
        if x > MARGIN as i32 && x + width > LEFT as i32 + AREA[0] as i32 + 2 * MARGIN as i32 {
            (x, y) = (MARGIN as i32, y + LEGEND_ROW);
        }
        x += width;
        (layer, (x - width, y))
    };
    layers
        .filter(|layer| !layer.label.is_empty())
        .map(place)
        .collect()
}

impl Layer<'_> {
    /// How its lines are drawn, one stroke over the other.
    fn strokes(&self) -> Vec<ShapeStyle> {
        match self.shape {
            Shape::Lines(_, width) => vec![self.colour.stroke_width(width)],
            _ => vec![self.colour.stroke_width(10), INK.stroke_width(2)],
        }
    }

    fn draw_key(&self, canvas: &Canvas, (x, top): (i32, i32)) -> Drawn {
        let (y, colour) = (top + LEGEND_ROW / 2 + 4, self.colour);
        match self.shape {
            Shape::Lines(..) | Shape::Cored(_) => (self.strokes().into_iter())
                .try_for_each(|style| canvas.draw(&PathElement::new([(x, y), (x + 32, y)], style))),
            Shape::Marks(_, mark, size) => mark.draw(canvas, (x + 16, y), size, colour),
            _ => canvas.draw(&Rectangle::new(
                [(x, y - 12), (x + 32, y + 12)],
                colour.filled(),
            )),
        }?;
        if let Shape::Barred(_) = self.shape {
            canvas.draw(&PathElement::new(
                [(x + 4, y + 12), (x + 28, y - 12)],
                RGBColor(colour.0, colour.1, colour.2).stroke_width(2),
            ))?;
        }
        canvas.draw(&text(&self.label, (x + 42, y), "sans-serif", FONT))
    }
}

/// Text that starts at `at`, and is centred on it vertically.
pub fn text(
    words: &str,
    at: (i32, i32),
    family: &'static str,
    size: i32,
) -> Text<'static, (i32, i32), String> {
    let style = (family, size)
        .into_font()
        .color(&INK)
        .pos(Pos::new(HPos::Left, VPos::Center));
    Text::new(printable(words), at, style)
}

/// The SVG that `draw` makes, on a white ground that the report's style sheet hides.
pub fn render(size: (u32, u32), draw: impl FnOnce(&Canvas) -> Drawn) -> String {
    let mut svg = String::new();
    let canvas = SVGBackend::with_string(&mut svg, size).into_drawing_area();
    draw(&canvas)
        .and_then(|()| canvas.present())
        .expect("a string takes any drawing");
    drop(canvas);
    svg.replacen(
        ">\n",
        "><rect class=\"ground\" width=\"100%\" height=\"100%\" fill=\"white\"/>\n",
        1,
    )
}

/// XML has no way to write most control characters.
fn printable(words: &str) -> String {
    words.replace(char::is_control, " ")
}

/// An axis's label, without the rounding errors of its steps.
fn tick(value: f64) -> String {
    match rounded(value, 10) {
        value if value.abs() < 1e-15 => "0".to_owned(),
        value if (1e-4..1e6).contains(&value.abs()) => value.to_string(),
        value => format!("{value:e}"),
    }
}
