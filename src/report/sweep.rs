//! The report of a sweep.

use indexmap::IndexMap;
use maud::html;
use soundwood_trees::Tree;

use super::page::MAX_ROWS;
use super::{Figure, Gallery, Report, curves, fit, page, settings};
use crate::sweep::{Cell, SweepResult};
use crate::words::counted;

/// Curves are drawn for this many combinations of the other settings.
const MAX_GROUPS: usize = 32;

/// `smallest` is the tree of the smallest proved cell.
pub fn of_sweep(result: &SweepResult, smallest: Option<&Tree>) -> Report {
    let mut groups: IndexMap<String, Vec<&Cell>> = IndexMap::new();
    for cell in &result.cells {
        let settings: Vec<_> = cell
            .settings
            .iter()
            .map(|(key, value)| format!("{key} = {value}"))
            .collect();
        groups.entry(settings.join(", ")).or_default().push(cell);
    }
    let gallery = |caption: &str, name: &str, value| {
        let figure = |(settings, cells): (&String, &Vec<&Cell>)| {
            let title = if settings.is_empty() {
                caption
            } else {
                settings
            };
            let svg = curves::by_depth(cells, name, value)?.svg();
            Some(Figure::new(
                &format!("{name}-by-depth {settings}"),
                title,
                svg,
            ))
        };
        Gallery::new(caption, groups.iter().take(MAX_GROUPS).filter_map(figure))
    };
    let mut galleries = vec![
        gallery("Each tree's return and worst verdict.", "return", |cell| {
            cell.mean_return
        }),
        gallery("Each tree's size and worst verdict.", "leaves", |cell| {
            Some(cell.leaves? as f64)
        }),
    ];
    galleries.extend(smallest.map(|tree| Gallery::of_tree("The smallest proved tree.", tree)));
    let mut values = settings::values(&result.cells);
    fit(values.iter_mut().chain(&mut galleries));

    let rows = result.rows(true);
    let body = html! {
        @for property in result.smallest().iter().flat_map(|cell| &cell.properties) { (page::verdict(property)) }
        @if !result.missing.is_empty() {
            details open {
                summary { (counted(result.missing.len() as u64, "cell")) " not finished" }
                p { (result.missing[..result.missing.len().min(MAX_ROWS)].join(", ")) }
            }
        }
        @if !values.is_empty() { h2 { "Values" } (page::galleries(&values)) }
        @if galleries.iter().any(|gallery| gallery.shown > 0) { h2 { "Against depth" } }
        (page::galleries(&galleries))
        h2 { "Cells" }
        (page::table(&rows[..rows.len().min(MAX_ROWS + 1)]))
        @if result.cells.len() > MAX_ROWS { p { "The rest is in " code { "sweep.csv" } "." } }
    };
    Report::new(
        page::page(
            &format!("{} sweep", result.experiment),
            &result.summary(),
            body,
        ),
        values.into_iter().chain(galleries),
    )
}
