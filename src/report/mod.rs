//! Reports: one HTML file that needs nothing else, and each of its figures as SVG.

mod chart;
mod convert;
mod curves;
mod diagram;
mod facts;
mod mask;
mod outline;
mod page;
mod palette;
pub(crate) mod paper;
mod planar;
mod regions;
mod run;
mod scene;
mod settings;
mod sweep;
mod value_map;

use std::collections::HashSet;
use std::path::Path;

pub use convert::{Format, convert_figures};
pub use diagram::diagram;
pub use run::{of_run, write_run};
pub(crate) use sweep::write_sweep;

use crate::Error;
use crate::files::{self, FIGURES, REPORT};

/// The figures in a page take no more than this, which leaves it under 2 MB.
const FIGURE_BYTES: usize = 1_700_000;
/// The width of one of a page's two columns.
const COLUMN_PIXELS: u32 = 480;

#[derive(Clone, Debug, Default)]
pub struct Choices {
    /// Pairs of variables, or `time` and a variable, to draw the reachable set over before any other.
    pub axes: Vec<[String; 2]>,
}

#[derive(Clone, Debug)]
pub(crate) struct Report {
    pub html: String,
    pub figures: Vec<Figure>,
}

#[derive(Clone, Debug)]
pub(crate) struct Figure {
    /// Its file's name, without the extension.
    pub name: String,
    pub title: String,
    pub svg: String,
}

/// Views of one thing, of which the page shows one at a time.
#[derive(Clone, Debug)]
pub(crate) struct Gallery {
    caption: String,
    figures: Vec<Figure>,
    /// How many of them the page has room for.
    shown: usize,
    width: Width,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Width {
    /// Two stand side by side, where the page has room.
    Column,
    Row,
    /// They keep their size, and scroll where the page is too narrow.
    Natural,
    /// The same, in a row of their own.
    NaturalRow,
}

/// A heading, and what stands under it.
type Section = (String, Vec<Gallery>);

impl Figure {
    pub(crate) fn new(name: &str, title: impl Into<String>, svg: String) -> Self {
        Self {
            name: files::slug(name),
            title: title.into(),
            svg,
        }
    }
}

impl Gallery {
    pub fn new(caption: impl Into<String>, figures: impl IntoIterator<Item = Figure>) -> Self {
        let figures: Vec<Figure> = figures.into_iter().collect();
        Self {
            caption: caption.into(),
            shown: figures.len(),
            figures,
            width: Width::Column,
        }
    }

    fn of_tree(caption: &str, tree: &soundwood_trees::Tree) -> Self {
        let (svg, pixels) = diagram::sized(tree);
        Self {
            width: if pixels > COLUMN_PIXELS {
                Width::NaturalRow
            } else {
                Width::Natural
            },
            ..Self::new(caption, [Figure::new("tree", "The tree", svg)])
        }
    }
}

/// Each two of `items`, the earliest pairs first.
fn pairs<T: Copy>(items: &[T]) -> impl Iterator<Item = [T; 2]> {
    (1..items.len())
        .flat_map(move |second| (0..second).map(move |first| [items[first], items[second]]))
}

/// Leaves the last views of the fullest galleries out of the page, until it is small enough.
fn fit<'a>(galleries: impl IntoIterator<Item = &'a mut Gallery>) {
    let mut galleries: Vec<&mut Gallery> = galleries.into_iter().collect();
    let mut bytes: usize = galleries
        .iter()
        .flat_map(|gallery| &gallery.figures[..gallery.shown])
        .map(|figure| figure.svg.len())
        .sum();
    while bytes > FIGURE_BYTES
        && let Some(fullest) = galleries.iter_mut().max_by_key(|gallery| gallery.shown)
    {
        fullest.shown -= 1;
        bytes -= fullest.figures[fullest.shown].svg.len();
    }
}

/// Writes figures into a report's folder, each under a name of its own.
struct FigureFiles<'a> {
    folder: &'a Path,
    taken: HashSet<String>,
}

impl<'a> FigureFiles<'a> {
    fn new(folder: &'a Path) -> Self {
        let taken = HashSet::new();
        Self { folder, taken }
    }

    fn write(&mut self, figure: &Figure) -> Result<(), Error> {
        // Names that differ only in case, or in characters that a file's name drops, must not share a file.
        let (mut name, at) = (figure.name.clone(), self.taken.len());
        while !self.taken.insert(name.to_lowercase()) {
            name += &format!("-{at}");
        }
        files::write(&self.folder.join(FIGURES).join(name + ".svg"), &figure.svg)
    }
}

impl Report {
    pub fn new(html: String, galleries: impl IntoIterator<Item = Gallery>) -> Self {
        let figures = galleries.into_iter().flat_map(|gallery| gallery.figures);
        Self {
            html,
            figures: figures.collect(),
        }
    }

    pub fn write(&self, folder: &Path) -> Result<(), Error> {
        let mut figures = FigureFiles::new(folder);
        (self.figures.iter()).try_for_each(|figure| figures.write(figure))?;
        files::write(&folder.join(REPORT), &self.html)
    }
}
