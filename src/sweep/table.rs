//! A sweep's results, as data and as rows.

use std::cmp::Ordering;
use std::path::Path;

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;
use soundwood_trees::Tree;

use super::summary::{self, DEPTH_LIMIT};
use super::{CELLS, DEPTH, Manifest, SEED, Setting};
use crate::error::Fault;
use crate::files::{self, RESULT};
use crate::results::{AS_SAVED, PlainTree, PropertyResult, Standing};
use crate::words::{counted, percent, short};
use crate::{Error, Experiment, FORMAT, Run};

/// `sweep.json`.
#[derive(Clone, Debug, Serialize)]
pub struct SweepResult {
    pub format: u32,
    pub version: &'static str,
    pub experiment: String,
    /// The cells that have finished, in the grid's order.
    pub cells: Vec<Cell>,
    /// The names of those that have not.
    pub missing: Vec<String>,
    pub summary: Vec<Setting>,
    /// The name of the cell with the fewest leaves among those whose properties are all proved.
    pub smallest_proved: Option<String>,
    /// Whether some cell's verdicts are as another release saved them.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub as_saved: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct Cell {
    /// The name of its folder under `cells`.
    pub name: String,
    pub seed: u64,
    /// The limit on the tree's depth.
    pub depth: usize,
    /// Whether its tree was to be learnt, so that the limit means something.
    #[serde(skip)]
    pub distils: bool,
    /// The values of the other axes.
    pub settings: IndexMap<String, String>,
    pub tree_depth: Option<usize>,
    pub leaves: Option<usize>,
    pub agreement: Option<f64>,
    #[serde(rename = "return")]
    pub mean_return: Option<f64>,
    pub teacher_return: Option<f64>,
    pub properties: Vec<PropertyResult>,
    /// In a sweep with repair, the tree as it was before; the other fields are about the repaired one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plain: Option<PlainTree>,
    /// Of the teacher, which other cells may share.
    pub train_seconds: Option<f64>,
    pub distill_seconds: Option<f64>,
    pub verify_seconds: f64,
    /// Why the cell has no verdicts.
    pub error: Option<String>,
}

impl Cell {
    fn new(manifest: &Manifest, cell: usize, run: Run) -> Self {
        let distils = run.experiment.policy.is_none() && run.experiment.model.needs_policy();
        let run = run.result;
        let mut settings = manifest.grid.settings(cell);
        settings.shift_remove(SEED);
        let depth = settings
            .shift_remove(DEPTH)
            .and_then(|depth| depth.parse::<f64>().ok());
        let (train, distill) = (run.train.as_ref(), run.distill.as_ref());
        let distill = distill.filter(|_| !run.outdated);
        Self {
            name: manifest.grid.name(cell),
            seed: run.seed,
            depth: depth.map_or(manifest.depth, |depth| depth as usize),
            distils,
            settings,
            tree_depth: distill.map(|d| d.depth),
            leaves: distill.map(|d| d.leaves),
            agreement: distill.map(|d| d.agreement),
            mean_return: distill.map(|d| d.mean_return),
            teacher_return: train
                .map(|t| t.mean_return)
                .or(distill.and_then(|d| d.teacher_return)),
            plain: distill.and_then(|d| Some(d.repair.as_ref()?.plain.clone())),
            train_seconds: train.map(|t| t.seconds),
            distill_seconds: distill.map(|d| d.seconds),
            verify_seconds: run.properties.iter().fold(0.0, |sum, p| sum + p.seconds),
            properties: run.properties,
            error: run.error,
        }
    }

    /// Its tree, from the sweep's `folder`.
    pub fn tree(&self, folder: &Path) -> Result<Option<Tree>, Error> {
        let cell = folder.join(CELLS).join(&self.name);
        let path = cell.join(files::TREE);
        let read = || match files::read_any_tree(&path)? {
            tree if tree.controls().is_empty() => Ok(tree),
            _ => files::read_clipped_tree(&cell),
        };
        path.exists().then(read).transpose()
    }

    /// The worst of its verdicts.
    pub fn standing(&self) -> Option<Standing> {
        Standing::of(&self.properties)
    }
}

impl SweepResult {
    pub(super) fn gather(folder: &Path, manifest: &Manifest) -> Result<Self, Error> {
        let (mut cells, mut missing) = (Vec::new(), Vec::new());
        let (source, mut as_saved) = (manifest.source_in(folder), false);
        let given = source
            .policy
            .as_deref()
            .map(files::read_any_tree)
            .transpose()?;
        for cell in 0..manifest.grid.cells() {
            let name = manifest.grid.name(cell);
            let place = folder.join(CELLS).join(&name);
            if !place.join(RESULT).exists() {
                missing.push(name);
                continue;
            }
            let run = Run::load(&place)?;
            // A table that the sweep read by its path may be gone, and then the cell's own copy is all there is.
            if let Ok((own, _)) =
                Experiment::read_without_files(source.with(manifest.grid.sets(cell)))
            {
                let digests =
                    own.digests(given.as_ref().or(run.tree.as_ref()), run.teacher.as_ref());
                if digests.worst(&run.result.properties).is_stale() {
                    return Err(Error::within(&place)(Fault::EditedCell));
                }
            }
            as_saved |= run.result.as_saved;
            cells.push(Cell::new(manifest, cell, run));
        }
        let proved = cells
            .iter()
            .filter(|cell| cell.standing() == Some(Standing::Proved) && cell.leaves.is_some());
        let smallest = proved.min_by_key(|cell| (cell.leaves, cell.tree_depth, cell.depth));
        Ok(Self {
            format: FORMAT,
            version: crate::VERSION,
            experiment: manifest.name.clone(),
            smallest_proved: smallest.map(|cell| cell.name.clone()),
            summary: summary::settings(&cells),
            cells,
            missing,
            as_saved,
        })
    }

    pub fn smallest(&self) -> Option<&Cell> {
        self.cells
            .iter()
            .find(|cell| Some(&cell.name) == self.smallest_proved.as_ref())
    }

    /// The smallest proved tree's cell. Failing that: the best verdict, then the most starts proved, then the highest return.
    pub fn best(&self) -> Option<&Cell> {
        let merit = |cell: &Cell| {
            let shares = cell
                .properties
                .iter()
                .filter_map(PropertyResult::proved_share);
            (shares.sum::<f64>(), cell.mean_return)
        };
        let finished = self.cells.iter().filter(|cell| cell.error.is_none());
        let by_merit =
            |a: &Cell, b: &Cell| merit(b).partial_cmp(&merit(a)).unwrap_or(Ordering::Equal);
        self.smallest().or_else(|| {
            finished.min_by(|a, b| a.standing().cmp(&b.standing()).then_with(|| by_merit(a, b)))
        })
    }

    /// The smallest proved tree, from the sweep's `folder`.
    pub fn smallest_tree(&self, folder: &Path) -> Result<Option<Tree>, Error> {
        self.smallest().map_or(Ok(None), |cell| cell.tree(folder))
    }

    /// How many cells are proved, and which has the best tree.
    pub fn summary(&self) -> String {
        let proved = self
            .cells
            .iter()
            .filter(|cell| cell.standing() == Some(Standing::Proved));
        let cells = counted(self.cells.len() as u64, "finished cell");
        let mut count = format!("Proved in {} of {cells}.", proved.count());
        if self.as_saved {
            count = format!("{count} {AS_SAVED}");
        }
        let which = match self.smallest() {
            Some(_) => "smallest proved",
            None => "best",
        };
        match self.best() {
            Some(Cell {
                name,
                leaves: Some(leaves),
                tree_depth: Some(depth),
                ..
            }) => format!(
                "{count} The {which} tree has {} and depth {depth}: {CELLS}/{name}/{}",
                counted(*leaves as u64, "leaf"),
                files::TREE
            ),
            _ => count,
        }
    }

    /// A header and a row for each cell. For `people`, numbers are rounded and headings are short.
    pub fn rows(&self, people: bool) -> Vec<Vec<String>> {
        let keys: IndexSet<&String> = self
            .cells
            .iter()
            .flat_map(|cell| cell.settings.keys())
            .collect();
        let names: IndexSet<&String> = self
            .cells
            .iter()
            .flat_map(|cell| &cell.properties)
            .map(|p| &p.name)
            .collect();
        let mut rows = vec![Vec::new(); self.cells.len() + 1];
        // A column with no short heading is left out for people.
        let mut column = |heading: &str, short: &str, value: &dyn Fn(&Cell) -> Option<String>| {
            if !(people && short.is_empty()) {
                rows[0].push(if people { short } else { heading }.to_owned());
                (rows[1..].iter_mut().zip(&self.cells))
                    .for_each(|(row, cell)| row.push(value(cell).unwrap_or_default()));
            }
        };
        let number = |x: f64, places: usize| {
            if people {
                format!("{x:.places$}")
            } else {
                x.to_string()
            }
        };
        let share = |x: f64| if people { percent(x) } else { x.to_string() };

        column("seed", "seed", &|cell| Some(cell.seed.to_string()));
        for key in keys {
            column(key, key, &|cell| cell.settings.get(key).cloned());
        }
        let distils = self.cells.iter().any(|cell| cell.distils);
        column("depth", if distils { DEPTH_LIMIT } else { "" }, &|cell| {
            Some(cell.depth.to_string())
        });
        if self.cells.iter().any(|cell| cell.plain.is_some()) {
            let plain = |cell: &Cell| Some(cell.plain.as_ref()?.distill.clone());
            column("plain_leaves", "plain leaves", &|cell| {
                Some(plain(cell)?.leaves.to_string())
            });
            column("plain_agreement", "", &|cell| {
                Some(share(plain(cell)?.agreement))
            });
            column("plain_return", "plain return", &|cell| {
                Some(number(plain(cell)?.mean_return, 1))
            });
            column("plain_verdict", "plain verdict", &|cell| {
                Some(
                    Standing::of(&cell.plain.as_ref()?.properties)?
                        .word()
                        .to_owned(),
                )
            });
        }
        column(
            "tree_depth",
            if distils { "tree depth" } else { "" },
            &|cell| Some(cell.tree_depth?.to_string()),
        );
        column("leaves", "leaves", &|cell| Some(cell.leaves?.to_string()));
        column("agreement", "agreement", &|cell| {
            Some(share(cell.agreement?))
        });
        column("return", "return", &|cell| {
            Some(number(cell.mean_return?, 1))
        });
        column("teacher_return", "teacher", &|cell| {
            Some(number(cell.teacher_return?, 1))
        });
        for name in names {
            let find = |cell: &Cell| {
                cell.properties
                    .iter()
                    .position(|property| property.name == *name)
            };
            let verdict = |cell: &Cell| Some(cell.properties[find(cell)?].word().to_owned());
            column(&format!("{name}_verdict"), name, &verdict);
            let markov = |cell: &Cell| cell.properties[find(cell)?].markov().cloned();
            if self.cells.iter().any(|cell| markov(cell).is_some()) {
                for (side, end) in ["low", "high"].into_iter().enumerate() {
                    let shown = |x: f64| if people { short(x, 6) } else { x.to_string() };
                    column(&format!("{name}_{end}"), end, &|cell| {
                        Some(shown(markov(cell)?.value?.0[side]))
                    });
                }
                column(&format!("{name}_states"), "", &|cell| {
                    Some(markov(cell)?.size?.states.to_string())
                });
                continue;
            }
            let proved = |cell: &Cell| Some(share(cell.properties[find(cell)?].proved_share()?));
            column(&format!("{name}_proved_share"), "proved", &proved);
            let bracket = |cell: &Cell| cell.properties[find(cell)?].largest.clone();
            if self.cells.iter().any(|cell| bracket(cell).is_some()) {
                column(
                    &format!("{name}_largest_proved"),
                    "largest proved",
                    &|cell| Some(bracket(cell)?.proved?.to_string()),
                );
                column(
                    &format!("{name}_smallest_refuted"),
                    "smallest refuted",
                    &|cell| Some(bracket(cell)?.refuted?.to_string()),
                );
            }
        }
        column("train_seconds", "train s", &|cell| {
            Some(number(cell.train_seconds?, 2))
        });
        column("distill_seconds", "distil s", &|cell| {
            Some(number(cell.distill_seconds?, 2))
        });
        column("verify_seconds", "verify s", &|cell| {
            Some(number(cell.verify_seconds, 3))
        });
        let failed = self.cells.iter().any(|cell| cell.error.is_some());
        column("error", if failed { "error" } else { "" }, &|cell| {
            cell.error.clone()
        });
        column("cell", "", &|cell| Some(cell.name.clone()));
        rows
    }
}
