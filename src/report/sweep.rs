//! The report of a sweep, and a short page for each of its cells.

use std::path::Path;

use indexmap::{IndexMap, IndexSet};
use maud::html;
use rayon::prelude::*;

use super::page::MAX_ROWS;
use super::{Figure, Gallery, Report, curves, fit, page, settings};
use crate::Error;
use crate::files::{self, REPORT};
use crate::sweep::summary::{self, heading};
use crate::sweep::{CELLS, Cell, SweepResult};
use crate::words::counted;

/// Against one key, curves are drawn for this many combinations of the others.
const MAX_GROUPS: usize = 32;

/// A gallery for each measure, with a view for each varied key and each combination of the other keys.
fn curves(result: &SweepResult) -> Vec<Gallery> {
    let all = || result.summary.iter();
    let keys: IndexSet<&String> = all().flat_map(|setting| setting.settings.keys()).collect();
    let measures: IndexSet<&String> = all().flat_map(|setting| setting.measures.keys()).collect();
    let has_depths = result
        .cells
        .windows(2)
        .any(|pair| pair[0].depth != pair[1].depth);
    let mut views: Vec<(&String, String, Vec<&Cell>)> = Vec::new();
    for key in keys.into_iter().rev() {
        let mut groups: IndexMap<String, Vec<&Cell>> = IndexMap::new();
        for cell in &result.cells {
            let others = cell.setting().into_iter().filter(|(other, _)| other != key);
            let others =
                others.filter(|(other, _)| has_depths || cell.settings.contains_key(other));
            let others: Vec<_> = others
                .map(|(other, value)| format!("{} = {value}", heading(&other)))
                .collect();
            groups.entry(others.join(", ")).or_default().push(cell);
        }
        views.extend(
            groups
                .into_iter()
                .take(MAX_GROUPS)
                .map(|(others, cells)| (key, others, cells)),
        );
    }
    let gallery = |measure: &String| {
        let figure = |(key, others, cells): &(&String, String, Vec<&Cell>)| {
            let title = match others.is_empty() {
                true => format!("against {}", heading(key)),
                false => format!("against {}, at {others}", heading(key)),
            };
            let name = format!(
                "{measure}-by-{} {others}",
                key.replace("depth_limit", "depth")
            );
            Some(Figure::new(
                &name,
                title,
                curves::against(cells, key, measure)?.svg(),
            ))
        };
        let caption = format!(
            "Each cell's {} and worst verdict. Seeds stand side by side.",
            curves::axis(measure)
        );
        Gallery::new(
            caption,
            views.par_iter().filter_map(figure).collect::<Vec<_>>(),
        )
    };
    measures.into_iter().map(gallery).collect()
}

/// A cell's verdicts and tree, unless its folder has a whole report.
fn write_cell(cell: &Cell, folder: &Path) -> Result<(), Error> {
    let path = folder.join(CELLS).join(&cell.name).join(REPORT);
    if path.exists() {
        return Ok(());
    }
    let tree = cell
        .tree(folder)?
        .map(|tree| Gallery::of_tree("This cell's tree.", &tree));
    let body = html! {
        @if let Some(error) = &cell.error { p { strong { (error) } } }
        @for property in &cell.properties { (page::verdict(property, None)) }
        (page::galleries(&tree))
        p { (page::prose("In this folder, `soundwood report .` draws the cell's other figures.")) }
        p { a href={ "../../" (REPORT) } { "Back to the sweep" } }
    };
    files::write(
        &path,
        page::page(&cell.name, "One cell of a sweep.", body, false),
    )
}

pub fn write_sweep(result: &SweepResult, folder: &Path) -> Result<(), Error> {
    let listed = &result.cells[..result.cells.len().min(MAX_ROWS)];
    listed
        .iter()
        .try_for_each(|cell| write_cell(cell, folder))?;
    let link = |cell: &Cell| format!("{CELLS}/{}/{REPORT}", cell.name);

    let best = result.best();
    let caption = match result.smallest() {
        Some(_) => "The smallest proved tree.",
        None => "The best cell's tree.",
    };
    let tree = best.map(|cell| cell.tree(folder)).transpose()?.flatten();
    let mut tree = tree.map(|tree| Gallery::of_tree(caption, &tree));
    let (mut values, mut curves) = (settings::values(&result.cells), curves(result));
    fit(values.iter_mut().chain(&mut curves).chain(&mut tree));

    let (rows, means) = (result.rows(true), summary::for_people(&result.summary));
    let body = html! {
        @if let Some(cell) = best {
            p { "The verdicts of the cell " (cell.name) ":" }
            @for property in &cell.properties { (page::verdict(property, None)) }
        }
        @if !result.missing.is_empty() {
            details open {
                summary { (counted(result.missing.len() as u64, "cell")) " not finished" }
                p { (result.missing[..result.missing.len().min(MAX_ROWS)].join(", ")) }
            }
        }
        (page::galleries(&tree))
        @if !values.is_empty() { h2 { "Values" } (page::galleries(&values)) }
        h2 { "Settings" }
        p { (summary::LEGEND) " The table is also in " code { "summary.csv" } " and " code { "summary.tex" } "." }
        (page::table(&means[..means.len().min(MAX_ROWS + 1)]))
        (page::galleries(&curves))
        h2 { "Cells" }
        (page::linked_table(&rows[..=listed.len()], &listed.iter().map(link).collect::<Vec<_>>()))
        @if result.cells.len() > MAX_ROWS { p { "The rest is in " code { "sweep.csv" } "." } }
    };
    let html = page::page(
        &format!("{} sweep", result.experiment),
        &result.summary(),
        body,
        true,
    );
    Report::new(html, values.into_iter().chain(curves).chain(tree)).write(folder)
}
