//! A report's figures as PDF and PNG files, at the size at which they go into a paper.
//!
//! A figure is only paths in plain colours, and text, which becomes the outlines of its letters. So a PDF needs no font.

use std::path::{Path, PathBuf};

use pdf_writer::types::LineJoinStyle;
use pdf_writer::{Content, Name, Pdf, Rect, Ref};
use rayon::prelude::*;
use resvg::tiny_skia::{PathSegment, Pixmap, Point, Transform};
use resvg::usvg::fontdb::Database;
use resvg::usvg::{self, Group, Node, Paint};

use crate::Error;
use crate::error::Fault;
use crate::files::{self, FIGURES};

/// A column of a two-column paper, in points. A narrower figure keeps this many points to each of its pixels.
const COLUMN: f32 = 245.0;
const NATURAL: f32 = 0.55;
const DOTS_PER_INCH: f32 = 300.0;

/// The fonts that are taken if the machine has them, the earliest first.
const SANS_SERIF: [&str; 5] = [
    "Helvetica",
    "Arial",
    "Liberation Sans",
    "DejaVu Sans",
    "Noto Sans",
];
const MONOSPACE: [&str; 5] = [
    "DejaVu Sans Mono",
    "Menlo",
    "Consolas",
    "Liberation Mono",
    "Noto Sans Mono",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Pdf,
    Png,
}

/// Writes each SVG file among the figures of a run or a sweep again in this format, beside it. Gives the new files.
pub fn convert_figures(folder: &Path, format: Format) -> Result<Vec<PathBuf>, Error> {
    let folder = files::inside(folder, files::REPORT)?.with_file_name(FIGURES);
    let entries = std::fs::read_dir(&folder).into_iter().flatten().flatten();
    let mut figures: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
    figures.retain(|path| path.extension().is_some_and(|end| end == "svg"));
    figures.sort();
    let options = usvg::Options {
        fontdb: fonts().ok_or(Fault::NoFont)?.into(),
        ..Default::default()
    };
    let convert = |path: &PathBuf| {
        let figure = usvg::Tree::from_data(&files::read_bytes(path)?, &options).ok();
        let converted = figure.and_then(|figure| {
            let scale = NATURAL.min(COLUMN / figure.size().width());
            match format {
                Format::Pdf => Some((pdf(&figure, scale), "pdf")),
                Format::Png => Some((png(&figure, scale * DOTS_PER_INCH / 72.0)?, "png")),
            }
        });
        let (bytes, extension) = converted.ok_or_else(|| Error::within(path)(Fault::NoFigure))?;
        let path = path.with_extension(extension);
        files::write(&path, bytes).map(|()| path)
    };
    figures.par_iter().map(convert).collect()
}

/// The machine's fonts, if it has any.
fn fonts() -> Option<Database> {
    let mut fonts = Database::new();
    fonts.load_system_fonts();
    let families = fonts.faces().flat_map(|face| &face.families);
    let families: Vec<String> = families.map(|family| family.0.clone()).collect();
    let [sans_serif, monospace] = [SANS_SERIF, MONOSPACE].map(|wanted| {
        let found = wanted
            .into_iter()
            .find(|name| families.iter().any(|family| family == name));
        found.or(families.first().map(String::as_str))
    });
    fonts.set_sans_serif_family(sans_serif?);
    fonts.set_monospace_family(monospace?);
    Some(fonts)
}

fn png(figure: &usvg::Tree, scale: f32) -> Option<Vec<u8>> {
    /// A side of more pixels is no figure of ours.
    const MAX_SIDE: u32 = 1 << 15;
    let size = figure
        .size()
        .to_int_size()
        .scale_by(scale)
        .filter(|size| size.height() <= MAX_SIDE)?;
    let mut pixels = Pixmap::new(size.width(), size.height())?;
    pixels.fill(resvg::tiny_skia::Color::WHITE);
    resvg::render(
        figure,
        Transform::from_scale(scale, scale),
        &mut pixels.as_mut(),
    );

    let mut bytes = Vec::new();
    let mut encoder = png::Encoder::new(&mut bytes, size.width(), size.height());
    let per_metre = (DOTS_PER_INCH / 0.0254).round() as u32;
    encoder.set_color(png::ColorType::Rgba);
    encoder.set_pixel_dims(Some(png::PixelDimensions {
        xppu: per_metre,
        yppu: per_metre,
        unit: png::Unit::Meter,
    }));
    encoder
        .write_header()
        .ok()?
        .write_image_data(pixels.data())
        .ok()?;
    Some(bytes)
}

fn pdf(figure: &usvg::Tree, scale: f32) -> Vec<u8> {
    let (width, height) = (
        scale * figure.size().width(),
        scale * figure.size().height(),
    );
    let mut page = Page {
        content: Content::new(),
        opacities: Vec::new(),
    };
    page.content
        .transform([scale, 0.0, 0.0, -scale, 0.0, height]);
    page.draw(figure.root(), 1.0);

    let (mut file, [catalogue, pages, only, content]) = (Pdf::new(), [1, 2, 3, 4].map(Ref::new));
    // The oldest version that has opacity, which every TeX takes.
    file.set_version(1, 4);
    file.catalog(catalogue).pages(pages);
    file.pages(pages).kids([only]).count(1);
    file.stream(content, &page.content.finish());
    let state = |index: usize| Ref::new(5 + index as i32);
    for (index, &[fill, stroke]) in page.opacities.iter().enumerate() {
        file.ext_graphics(state(index))
            .non_stroking_alpha(fill)
            .stroking_alpha(stroke);
    }
    let names: Vec<String> = (0..page.opacities.len()).map(state_name).collect();
    let states = names
        .iter()
        .enumerate()
        .map(|(index, name)| (Name(name.as_bytes()), state(index)));
    (file.page(only).parent(pages).contents(content))
        .media_box(Rect::new(0.0, 0.0, width, height))
        .resources()
        .ext_g_states()
        .pairs(states);
    file.finish()
}

fn state_name(index: usize) -> String {
    format!("A{index}")
}

struct Page {
    content: Content,
    /// Those of the fill and the stroke, in each graphics state.
    opacities: Vec<[f32; 2]>,
}

impl Page {
    /// A group that is not opaque has one path, so its opacity is that path's.
    fn draw(&mut self, group: &Group, opacity: f32) {
        let (
            Transform {
                sx,
                ky,
                kx,
                sy,
                tx,
                ty,
            },
            opacity,
        ) = (group.transform(), opacity * group.opacity().get());
        self.content
            .save_state()
            .transform([sx, ky, kx, sy, tx, ty]);
        for node in group.children() {
            match node {
                Node::Group(group) => self.draw(group, opacity),
                Node::Text(text) => self.draw(text.flattened(), opacity),
                Node::Path(path) => self.paint(path, opacity),
                Node::Image(_) => {}
            }
        }
        self.content.restore_state();
    }

    fn paint(&mut self, path: &usvg::Path, opacity: f32) {
        let colour = |paint: &Paint| match paint {
            Paint::Color(colour) => {
                [colour.red, colour.green, colour.blue].map(|part| f32::from(part) / 255.0)
            }
            _ => [0.0; 3],
        };
        let own = [
            path.fill().map(usvg::Fill::opacity),
            path.stroke().map(usvg::Stroke::opacity),
        ];
        let opacities = own.map(|own| opacity * own.map_or(1.0, |own| own.get()));
        let index = self.opacities.iter().position(|known| *known == opacities);
        let index = index.unwrap_or_else(|| {
            self.opacities.push(opacities);
            self.opacities.len() - 1
        });
        let content = self
            .content
            .set_parameters(Name(state_name(index).as_bytes()));
        if let Some(fill) = path.fill() {
            let [red, green, blue] = colour(fill.paint());
            trace(content.set_fill_rgb(red, green, blue), path).fill_nonzero();
        }
        if let Some(stroke) = path.stroke() {
            let [red, green, blue] = colour(stroke.paint());
            content
                .set_stroke_rgb(red, green, blue)
                .set_line_width(stroke.width().get());
            content
                .set_line_join(LineJoinStyle::MiterJoin)
                .set_miter_limit(stroke.miterlimit().get());
            trace(content, path).stroke();
        }
    }
}

fn trace<'a>(content: &'a mut Content, path: &usvg::Path) -> &'a mut Content {
    let mut last = Point::zero();
    for segment in path.data().segments() {
        match segment {
            PathSegment::MoveTo(to) => content.move_to(to.x, to.y),
            PathSegment::LineTo(to) => content.line_to(to.x, to.y),
            PathSegment::QuadTo(by, to) => {
                // The same curve, as a cubic.
                let [a, b] =
                    [last, to].map(|end| [(end.x + 2.0 * by.x) / 3.0, (end.y + 2.0 * by.y) / 3.0]);
                content.cubic_to(a[0], a[1], b[0], b[1], to.x, to.y)
            }
            PathSegment::CubicTo(a, b, to) => content.cubic_to(a.x, a.y, b.x, b.y, to.x, to.y),
            PathSegment::Close => content.close_path(),
        };
        if let PathSegment::MoveTo(to)
        | PathSegment::LineTo(to)
        | PathSegment::QuadTo(_, to)
        | PathSegment::CubicTo(_, _, to) = segment
        {
            last = to;
        }
    }
    content
}
