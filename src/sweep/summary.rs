//! Each setting of a sweep, over its seeds: as data, as rows, and as a LaTeX table.

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;
use soundwood_trees::latex_text;

use super::{Cell, Estimate};
use crate::results::Standing;
use crate::words::{Table, short};

/// What the tables call the limit on a tree's depth.
pub const DEPTH_LIMIT: &str = "depth limit";

/// The cells that differ in their seed alone.
#[derive(Clone, Debug, Serialize)]
pub struct Setting {
    pub settings: IndexMap<String, String>,
    pub seeds: usize,
    /// The seeds whose properties are all proved.
    pub proved: usize,
    /// Each of [`Cell::measures`], over the seeds that have it.
    #[serde(flatten)]
    pub measures: IndexMap<String, Estimate>,
}

impl Cell {
    /// All that is varied but the seed. A tree that was given has no depth limit.
    pub(crate) fn setting(&self) -> IndexMap<String, String> {
        let mut settings = self.settings.clone();
        settings.extend(
            self.distils
                .then(|| ("depth_limit".to_owned(), self.depth.to_string())),
        );
        settings
    }

    /// The figures that are averaged. `seconds` is for distilling and verifying, since cells share their teachers.
    pub(crate) fn measures(&self) -> IndexMap<String, f64> {
        let own = [
            ("return", self.mean_return),
            ("leaves", self.leaves.map(|leaves| leaves as f64)),
            (
                "seconds",
                self.error
                    .is_none()
                    .then(|| self.distill_seconds.unwrap_or(0.0) + self.verify_seconds),
            ),
        ];
        let largest = self.properties.iter().map(|p| {
            (
                format!("{}_largest", p.name),
                p.largest.as_ref().and_then(|bracket| bracket.proved),
            )
        });
        let all = own
            .map(|(name, value)| (name.to_owned(), value))
            .into_iter()
            .chain(largest);
        all.filter_map(|(name, value)| Some((name, value?)))
            .collect()
    }
}

pub(crate) fn settings<'a>(cells: impl IntoIterator<Item = &'a Cell>) -> Vec<Setting> {
    let mut groups: IndexMap<Vec<(String, String)>, Vec<&Cell>> = IndexMap::new();
    for cell in cells {
        groups
            .entry(cell.setting().into_iter().collect())
            .or_default()
            .push(cell);
    }
    let setting = |(settings, cells): (Vec<_>, Vec<&Cell>)| {
        let mut values: IndexMap<String, Vec<f64>> = IndexMap::new();
        for (name, value) in cells.iter().flat_map(|cell| cell.measures()) {
            values.entry(name).or_default().push(value);
        }
        Setting {
            settings: settings.into_iter().collect(),
            seeds: cells.len(),
            proved: cells
                .iter()
                .filter(|cell| cell.standing() == Some(Standing::Proved))
                .count(),
            measures: (values
                .into_iter()
                .filter_map(|(name, values)| Some((name, Estimate::of(values)?))))
            .collect(),
        }
    };
    groups.into_iter().map(setting).collect()
}

/// A key or a measure, as people read it.
pub(crate) fn heading(name: &str) -> String {
    match (name, name.strip_suffix("_largest")) {
        ("depth_limit", _) => DEPTH_LIMIT.to_owned(),
        (_, Some(property)) => format!("{property}: largest factor"),
        _ => name.to_owned(),
    }
}

/// The varied keys and the measures that any setting has.
fn columns(settings: &[Setting]) -> [IndexSet<&String>; 2] {
    [
        settings
            .iter()
            .flat_map(|setting| setting.settings.keys())
            .collect(),
        settings
            .iter()
            .flat_map(|setting| setting.measures.keys())
            .collect(),
    ]
}

/// `summary.csv`.
pub(super) fn for_programs(settings: &[Setting]) -> Table {
    let [keys, measures] = columns(settings);
    let ends = measures
        .iter()
        .flat_map(|name| ["mean", "low", "high"].map(|part| format!("{name}_{part}")));
    let header = keys
        .iter()
        .map(|key| key.to_string())
        .chain(["seeds", "proved"].map(String::from))
        .chain(ends);
    let row = |setting: &Setting| {
        let numbers = measures.iter().flat_map(|name| {
            let estimate = setting.measures.get(*name);
            let interval = estimate.and_then(|estimate| estimate.interval);
            [
                estimate.map(|estimate| estimate.mean),
                interval.map(|ends| ends[0]),
                interval.map(|ends| ends[1]),
            ]
        });
        (keys
            .iter()
            .map(|key| setting.settings.get(*key).cloned().unwrap_or_default()))
        .chain([setting.seeds, setting.proved].map(|count| count.to_string()))
        .chain(numbers.map(|number| number.map(|x| x.to_string()).unwrap_or_default()))
        .collect()
    };
    [header.collect()]
        .into_iter()
        .chain(settings.iter().map(row))
        .collect()
}

/// Rounded, with `text` applied to words and `formula` to a mean and its interval's radius.
fn rounded(settings: &[Setting], text: fn(&str) -> String, formula: fn(String) -> String) -> Table {
    let [keys, measures] = columns(settings);
    let header = (keys.iter().map(|key| heading(key)))
        .chain(["proved".to_owned()])
        .chain(measures.iter().map(|name| heading(name)));
    // A column has the places that give its largest mean three digits, and at least one.
    let places = |name: &&String| {
        let all = settings
            .iter()
            .filter_map(|setting| setting.measures.get(*name));
        let largest = all.fold(0.0, |most: f64, estimate| most.max(estimate.mean.abs()));
        (2.0 - largest.log10().floor()).clamp(1.0, 6.0) as usize
    };
    let places: Vec<usize> = measures.iter().map(places).collect();
    let row = |setting: &Setting| {
        let shown = |(name, &places): (&&String, &usize)| {
            let estimate = setting.measures.get(*name)?;
            let number = |x: f64| {
                if x.abs() < 1e9 {
                    format!("{x:.places$}")
                } else {
                    short(x, 3)
                }
            };
            let radius = estimate
                .interval
                .map(|[low, high]| format!(" ± {}", number((high - low) / 2.0)));
            let few = (estimate.count < setting.seeds)
                .then(|| format!(" ({} of {})", estimate.count, setting.seeds));
            Some(
                formula(number(estimate.mean) + &radius.unwrap_or_default())
                    + &few.unwrap_or_default(),
            )
        };
        (keys
            .iter()
            .map(|key| text(setting.settings.get(*key).map_or("", String::as_str))))
        .chain([format!("{}/{}", setting.proved, setting.seeds)])
        .chain(
            measures
                .iter()
                .zip(&places)
                .map(|column| shown(column).unwrap_or_default()),
        )
        .collect()
    };
    [header.map(|words| text(&words)).collect()]
        .into_iter()
        .chain(settings.iter().map(row))
        .collect()
}

/// What a reader must know of the rounded table.
pub(crate) const LEGEND: &str = "Means over seeds, with 95% intervals. Returns are sampled, and seconds are for distilling and verifying.";

pub(crate) fn for_people(settings: &[Setting]) -> Table {
    rounded(settings, str::to_owned, |formula| formula)
}

/// `summary.tex`.
pub(super) fn latex(settings: &[Setting]) -> String {
    let rows = rounded(settings, latex_text, |formula| {
        format!("${}$", formula.replace('±', "\\pm"))
    });
    let lines: Vec<String> = rows
        .iter()
        .map(|row| format!("  {} \\\\\n", row.join(" & ")))
        .collect();
    format!(
        "% Needs \\usepackage{{booktabs}}. {LEGEND}\n\\begin{{tabular}}{{{}}}\n  \\toprule\n{}  \\midrule\n{}  \\bottomrule\n\\end{{tabular}}\n",
        "r".repeat(rows[0].len()),
        lines[0],
        lines[1..].concat()
    )
}
