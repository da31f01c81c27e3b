//! Table 1 and Figures 4 to 6 of Schilling, Lukina, Demirović and Larsen, *Safety Verification of Decision-Tree
//! Policies in Continuous Time*, NeurIPS 2023. Each row is an ordinary experiment file in `experiments/paper`.

use std::path::{Path, PathBuf};

use serde::Serialize;
use soundwood_trees::Tree;

use crate::error::Fault;
use crate::files::{self, FIGURES, REPORT, RESULT};
use crate::pipeline::stages;
use crate::report::paper::{self, Plot};
use crate::results::{DistillResult, PropertyResult, Standing, TrainResult};
use crate::words::{duration, table};
use crate::{Control, Error, Event, Experiment, FORMAT, Out, Run, Source};

/// One of the paper's results.
struct Published {
    name: &'static str,
    experiment: &'static str,
    tree: &'static str,
    origin: Origin,
    /// The time in Table 1.
    seconds: f64,
    figure: &'static str,
    plot: Plot,
}

macro_rules! published {
    ($name:literal, $origin:ident, $seconds:literal, $figure:literal, $plot:expr) => {
        Published {
            name: $name,
            experiment: include_str!(concat!("../experiments/paper/", $name, ".toml")),
            tree: include_str!(concat!("../experiments/paper/", $name, ".tree.json")),
            origin: Origin::$origin,
            seconds: $seconds,
            figure: $figure,
            plot: $plot,
        }
    };
}

const TABLE: [Published; 5] = [
    published!("quadrotor", Ours, 84.0, "4", Plot::Flight),
    published!("cart-pole", Published, 15.0, "5a", Plot::Plane([2, 3])),
    published!("mountain-car", Published, 7.0, "5b", Plot::Plane([0, 1])),
    published!(
        "acrobot-depth2",
        Published,
        101.0,
        "6a",
        Plot::Plane([0, 1])
    ),
    published!(
        "acrobot-depth3",
        Published,
        113.0,
        "6b",
        Plot::Plane([0, 1])
    ),
];

/// Whose tree a row is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    Published,
    /// It stands in for a published tree that may not be copied.
    Ours,
    Given,
    Trained,
}

#[derive(Clone, Debug, Default)]
pub struct Reproduce<'a> {
    /// Whether to learn every tree from nothing, as the paper describes.
    pub train: bool,
    /// A tree in place of ours.
    pub quadrotor_tree: Option<&'a Path>,
    /// Assignments for every row's experiment.
    pub sets: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Reproduction {
    pub format: u32,
    pub properties: Vec<Row>,
    #[serde(skip)]
    pub folder: Option<PathBuf>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Row {
    #[serde(flatten)]
    pub result: PropertyResult,
    pub tree: Origin,
    pub nodes: usize,
    pub depth: usize,
    pub paper_seconds: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub train: Option<TrainResult>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub distill: Option<DistillResult>,
}

impl Reproduce<'_> {
    pub fn run(&self, out: Out, control: &Control) -> Result<Reproduction, Error> {
        let experiments = TABLE.iter().map(|published| self.experiment(published));
        let experiments = experiments.collect::<Result<Vec<_>, _>>()?;
        let folder = out.path("paper")?;
        let _lock = folder.as_deref().map(files::Lock::sole).transpose()?;
        let tree_file = |name: &str| format!("{name}.tree.json");
        let ours = TABLE
            .iter()
            .map(|row| tree_file(row.name))
            .chain([RESULT, REPORT, FIGURES].map(String::from));
        folder
            .iter()
            .try_for_each(|folder| files::check_free(folder, ours.clone()))?;

        let (mut properties, mut runs) = (Vec::new(), Vec::new());
        for (published, (experiment, origin)) in TABLE.iter().zip(experiments) {
            let run = decide(&experiment, folder.is_some(), control)?;
            let tree = run.tree.as_ref().expect("every row has a tree");
            properties.push(Row {
                result: run.result.properties[0].clone(),
                tree: origin,
                nodes: tree.nodes().len(),
                depth: tree.depth(),
                paper_seconds: published.seconds,
                train: run.result.train.clone(),
                distill: run.result.distill.clone(),
            });
            if let Some(folder) = folder.as_ref().filter(|_| self.train) {
                files::write(&folder.join(tree_file(published.name)), tree.to_json())?;
            }
            runs.push((published.figure, published.plot, run));
        }
        let reproduction = Reproduction {
            format: FORMAT,
            properties,
            folder,
        };
        if let Some(folder) = &reproduction.folder {
            files::write(&folder.join(RESULT), files::to_json(&reproduction))?;
            control.begin("drawing the figures", None);
            paper::report(&reproduction, &runs).write(folder)?;
        }
        Ok(reproduction)
    }

    fn experiment(&self, published: &Published) -> Result<(Experiment, Origin), Error> {
        let source = Source::text(published.name, published.experiment).with(&self.sets);
        let (mut experiment, _) = Experiment::read_without_files(source)?;
        let (tree, origin) = match (published.origin, self.quadrotor_tree) {
            (Origin::Ours, Some(path)) => (experiment.read_tree(path)?, Origin::Given),
            _ if self.train => return Ok((experiment, Origin::Trained)),
            (origin, _) => {
                let spec = experiment.model.spec();
                let tree = Tree::from_json(published.tree).and_then(|tree| tree.for_spec(spec));
                (tree.map_err(Fault::from)?, origin)
            }
        };
        experiment.policy = Some(tree);
        Ok((experiment, origin))
    }
}

/// Learns the tree unless there is one, and verifies it.
fn decide(experiment: &Experiment, draw: bool, control: &Control) -> Result<Run, Error> {
    let mut run = match experiment.policy {
        Some(_) => Run::new(experiment),
        None => crate::distill(experiment, Out::Nowhere, control)?,
    };
    let (tree, budget) = (run.tree.as_ref(), experiment.settings.verify.full());
    let verify = |draw, control| {
        stages::prover(
            experiment,
            tree,
            None,
            budget.clone(),
            draw,
            None,
            Vec::new(),
            control,
        )(0)
    };
    let (verdict, mut picture) = verify(false, control)?;
    control.tell(Event::Verified(&verdict));
    // The table times the proof alone, so the figure takes a second pass, unless that would run into a limit again.
    let quiet = control.quiet();
    if draw && verdict.standing() != Standing::Unknown {
        let (again, drawn) = verify(true, &quiet)?;
        if again.standing() != Standing::Unknown {
            picture = drawn;
        }
    }
    (run.result.properties, run.pictures) = (vec![verdict], vec![picture]);
    Ok(run)
}

impl Reproduction {
    /// Table 1, with a header.
    pub fn rows(&self) -> Vec<Vec<String>> {
        let header = [
            "system", "tree", "nodes", "depth", "verdict", "time", "paper", "ratio",
        ];
        let rows = self.properties.iter().map(|row| {
            let proved = row.result.standing() == Standing::Proved;
            vec![
                row.result.name.clone(),
                format!("{:?}", row.tree).to_lowercase(),
                row.nodes.to_string(),
                row.depth.to_string(),
                row.result.standing().word().to_owned(),
                duration(row.result.seconds),
                format!("{} s", row.paper_seconds),
                if proved {
                    format!("{:.0}x", row.paper_seconds / row.result.seconds)
                } else {
                    String::new()
                },
            ]
        });
        table(header, rows)
    }

    /// What a reader of the table must know.
    pub fn notes(&self) -> Vec<&'static str> {
        let has = |origin| self.properties.iter().any(|row| row.tree == origin);
        let notes = [
            (
                true,
                "The paper's times are from an older laptop (a 1.8 GHz i7), so each ratio compares machines too.",
            ),
            (
                has(Origin::Ours),
                "The quadrotor's tree is ours, as the authors' may not be copied: `--quadrotor-tree FILE` takes theirs.",
            ),
            (
                has(Origin::Trained),
                "These trees were learnt just now and are not the paper's, so its verdicts need not carry over.",
            ),
        ];
        notes
            .into_iter()
            .filter_map(|(applies, note)| applies.then_some(note))
            .collect()
    }
}
