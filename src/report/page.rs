//! The HTML around the figures. Maud escapes all text; only our own SVG, style and script go in as they are.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::{Gallery, Width};
use crate::results::{PropertyResult, Standing};
use crate::words::duration;

/// A longer table is cut.
pub const MAX_ROWS: usize = 500;
/// A counterexample with more rows than this is folded away at first.
const OPEN_ROWS: usize = 30;

/// With `has_files`, its figures are written beside it.
pub fn page(title: &str, lead: &str, body: Markup, has_files: bool) -> String {
    let has_figures = has_files && body.0.contains("<figure");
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
                script { (PreEscaped(include_str!("page.js"))) }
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

/// `failure` says where a counterexample ends.
pub fn verdict(result: &PropertyResult, failure: Option<&str>) -> Markup {
    let word = result.word();
    html! {
        section.verdict.(word) {
            h3 { span.badge.(word) { (word) } " " (result.name) " " small { (duration(result.seconds)) } }
            @for paragraph in result.sentence.lines() { p { (prose(paragraph)) } }
            @if let Some(failure) = failure { p { (prose(failure)) } }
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
    linked_table(rows, &[])
}

/// The same, where a row has no verdict of its own to put first.
pub fn plain_table(rows: &[Vec<String>]) -> Markup {
    html! { div.plain { (table(rows)) } }
}

/// Each row after the header begins with its link, if there are any. On a narrow screen its worst verdict comes before that.
pub fn linked_table(rows: &[Vec<String>], links: &[String]) -> Markup {
    let standing = |text: &String| {
        Standing::ALL
            .into_iter()
            .find(|verdict| verdict.word() == text)
    };
    // The tree before repair is not the one that a row is about.
    let worst = |row: &[String]| {
        let own = row
            .iter()
            .zip(&rows[0])
            .filter(|(_, heading)| *heading != "plain verdict");
        own.filter_map(|(text, _)| standing(text))
            .max()
            .map(Standing::word)
    };
    let has_verdicts = rows[1..].iter().any(|row| worst(row).is_some());
    html! {
        div.scroll { table {
            thead { tr {
                @if has_verdicts { th.narrow { "verdict" } }
                @if !links.is_empty() { th { "page" } }
                @for heading in &rows[0] { th { (heading) } }
            } }
            tbody { @for (at, row) in rows[1..].iter().enumerate() { tr {
                @if has_verdicts { td.narrow { @if let Some(word) = worst(row) { span.badge.(word) { (word) } } } }
                @if let Some(link) = links.get(at) { td { a href=(link) { "open" } } }
                @for text in row { td { @if standing(text).is_some() { span.badge.(text) { (text) } } @else { (text) } } }
            } } }
        } }
    }
}

pub fn galleries<'a>(galleries: impl IntoIterator<Item = &'a Gallery>) -> Markup {
    html! {
        div.figures { @for gallery in galleries.into_iter().filter(|gallery| !gallery.figures.is_empty()) {
            @let shown = &gallery.figures[..gallery.shown];
            figure.natural[matches!(gallery.width, Width::Natural | Width::NaturalRow)].row[gallery.width == Width::NaturalRow].wide[gallery.width == Width::Row] {
                figcaption {
                    (prose(&gallery.caption))
                    @if shown.len() < gallery.figures.len() { " Further views are in the folder " code { "figures" } "." }
                    @if shown.len() > 1 {
                        " " select aria-label="View" autocomplete="off" { @for figure in shown { option { (figure.title) } } }
                    }
                    @if !shown.is_empty() { span.save { " Save as " button { "SVG" } " " button { "PNG" } } }
                }
                @for (at, figure) in shown.iter().enumerate() {
                    div.view role="img" data-name=(figure.name) aria-label=(figure.title) hidden[at > 0] { (PreEscaped(&figure.svg)) }
                }
            }
        } }
    }
}
