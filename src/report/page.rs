//! The HTML around the figures. Maud escapes all text; only our own SVG, style and script go in as they are.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::{Gallery, Width};
use crate::results::{PropertyResult, Standing};
use crate::words::duration;

/// A longer table is cut.
pub const MAX_ROWS: usize = 500;
/// A counterexample with more rows than this is folded away at first.
const OPEN_ROWS: usize = 30;

/// Shows the figure that a gallery's menu names.
const SCRIPT: &str = "document.querySelectorAll('figure select').forEach(menu => { menu.onchange = () => \
    menu.closest('figure').querySelectorAll('.view').forEach((view, at) => view.hidden = at != menu.selectedIndex); \
    menu.onchange(); });";

pub fn page(title: &str, lead: &str, body: Markup) -> String {
    let has_figures = body.0.contains("<figure");
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · soundwood" }
                link rel="icon" href="data:,";
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                h1 { (title) }
                p.lead { (lead) }
                (body)
                footer {
                    "soundwood " (crate::VERSION) "."
                    @if has_figures { " Each figure is also an SVG file in the folder " code { "figures" } "." }
                }
                script { (PreEscaped(SCRIPT)) }
            }
        }
    };
    page.into_string()
}

/// Text with `code` between backticks.
pub fn prose(text: &str) -> Markup {
    html! {
        @for (at, part) in text.split('`').enumerate() {
            @if at % 2 == 1 { code { (part) } } @else { (part) }
        }
    }
}

pub fn verdict(result: &PropertyResult) -> Markup {
    let word = result.word();
    html! {
        section.verdict.(word) {
            h3 { span.badge.(word) { (word) } " " (result.name) " " small { (duration(result.seconds)) } }
            @for paragraph in result.sentence.lines() { p { (prose(paragraph)) } }
            @if let Some((rows, note)) = result.counterexample.as_ref().and_then(|run| run.shown(MAX_ROWS)) {
                details.steps open[rows.len() <= OPEN_ROWS] {
                    summary { "The counterexample" }
                    (table(&rows))
                    @if let Some(note) = note { p { (prose(&note)) } }
                }
            }
        }
    }
}

/// The first row is the header.
pub fn table(rows: &[Vec<String>]) -> Markup {
    let is_verdict = |text: &str| Standing::ALL.iter().any(|verdict| verdict.word() == text);
    html! {
        div.scroll { table {
            thead { tr { @for heading in &rows[0] { th { (heading) } } } }
            tbody { @for row in &rows[1..] { tr { @for text in row {
                td { @if is_verdict(text) { span.badge.(text) { (text) } } @else { (text) } }
            } } } }
        } }
    }
}

pub fn galleries<'a>(galleries: impl IntoIterator<Item = &'a Gallery>) -> Markup {
    html! {
        div.figures { @for gallery in galleries.into_iter().filter(|gallery| !gallery.figures.is_empty()) {
            @let shown = &gallery.figures[..gallery.shown];
            figure.natural[gallery.width == Width::Natural].wide[gallery.width == Width::Row] {
                figcaption {
                    (prose(&gallery.caption))
                    @if shown.len() < gallery.figures.len() { " Further views are in the folder " code { "figures" } "." }
                    @if shown.len() > 1 {
                        " " select aria-label="View" { @for figure in shown { option { (figure.title) } } }
                    }
                }
                @for (at, figure) in shown.iter().enumerate() {
                    div.view role="img" aria-label=(figure.title) hidden[at > 0] { (PreEscaped(&figure.svg)) }
                }
            }
        } }
    }
}
