//! The command line's grammar. The doc comments here are the help.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use clap::{Args, Parser, Subcommand, ValueEnum};
use soundwood_envs::{Decimal, Range};

use crate::results::Ranges;
use crate::sweep::{Axis, DEPTH, SEED, Shard};
use crate::{Error, Out, Source};

/// Train a policy, distil it into a small decision tree, and prove what the tree does.
#[derive(Debug, Parser)]
#[command(
    name = "soundwood",
    version,
    after_help = "\
Start with `soundwood run mountain-car`.

Exit status: 0 all proved, 1 something refuted, 3 something unknown, 2 an error."
)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten, next_help_heading = "Common options")]
    pub common: Common,
}

#[derive(Debug, Args)]
pub struct Common {
    /// Print the result as one JSON object
    #[arg(long, global = true)]
    pub json: bool,
    /// The folder for the files [default: a new one under results/runs; none for verify and eval]
    #[arg(long, global = true, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// The experiment's seed
    #[arg(long, global = true, value_name = "N", value_parser = |text: &str| count::<u64>(text, 0..=u64::MAX))]
    pub seed: Option<u64>,
    /// How many threads to use; no result depends on it [default: every core]
    #[arg(long, global = true, value_name = "N", value_parser = |text: &str| count::<u16>(text, 1..=4096))]
    pub threads: Option<u16>,
    /// The time limit of each property [default: 60]
    #[arg(long, global = true, value_name = "SECONDS", value_parser = seconds)]
    pub timeout: Option<f64>,
    /// The VecNormalize statistics of a Stable-Baselines3 --teacher or --policy
    #[arg(long, global = true, value_name = "FILE")]
    pub normalize: Option<PathBuf>,
    /// Override a key of the experiment, as in train.steps=20000; may be repeated
    #[arg(long, global = true, value_name = "KEY=VALUE")]
    pub set: Vec<String>,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Train, distil, verify and report
    #[command(after_help = "\
Settings that people often change; a run's experiment.toml lists them all:
  --set distill.depth=3           The tree's depth limit
  --set distill.repair=false      Keep the distilled tree, even if it is not proved
  --set distill.splits=axis       No test on a weighted sum of features
  --set train.steps=50000         How long to train
  --set train.verify_every=2000   Distil and verify a checkpoint every so many steps
  --set train.until=proved        End the training at the first checkpoint that is proved
  --set property.NAME.within=100  A property's horizon, in control periods")]
    Run {
        #[command(flatten)]
        what: Resumable,
        /// Verify this tree in place of learning one
        #[arg(long, value_name = "FILE", conflicts_with_all = ["resume", "teacher"])]
        policy: Option<PathBuf>,
        /// Distil this teacher, ours, a Stable-Baselines3 zip or an ONNX network, in place of training one
        #[arg(long, value_name = "FILE", conflicts_with = "resume")]
        teacher: Option<PathBuf>,
        /// End after about this long, with the best tree so far and its verdicts
        #[arg(long, value_name = "SECONDS", value_parser = seconds)]
        deadline: Option<f64>,
    },
    /// Train a teacher
    Train(Named),
    /// Distil a teacher into a tree
    #[command(alias = "distil")]
    Distill {
        #[command(flatten)]
        what: Named,
        /// The teacher: ours, a Stable-Baselines3 zip or an ONNX network [default: the one in --out, or a new one]
        #[arg(long, value_name = "FILE")]
        teacher: Option<PathBuf>,
    },
    /// Prove or refute the properties of a tree, or of a saved run and its checkpoints
    Verify {
        #[command(flatten)]
        what: Controlled,
        /// A file of PRISM properties, each of which is checked under its own name
        #[arg(long, value_name = "FILE")]
        properties: Option<String>,
    },
    /// Check a saved run's certificates with the kernel alone
    Check {
        /// The run's folder
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
    /// Find how far the starts, the noise, the disturbances or the unknown constants can grow
    Largest {
        #[command(flatten)]
        what: Controlled,
        /// The ranges to scale about their centres
        #[arg(long, ignore_case = true)]
        of: Ranges,
    },
    /// Sample episodes: their mean return, and how many fail
    Eval {
        #[command(flatten)]
        what: Controlled,
        /// How many episodes
        #[arg(long, value_name = "N", default_value_t = 100, value_parser = |text: &str| count::<u64>(text, 1..=1 << 32))]
        episodes: u64,
    },
    /// Print one trajectory as CSV
    Simulate(Simulate),
    /// Run a grid of depths, seeds and other settings
    Sweep(Sweep),
    /// Reproduce the table and figures of Schilling et al. (NeurIPS 2023)
    Reproduce {
        /// Learn the trees too: DQN, then VIPER with the paper's learner
        #[arg(long)]
        train: bool,
        /// The authors' quadrotor tree, in place of ours
        #[arg(long, value_name = "FILE")]
        quadrotor_tree: Option<PathBuf>,
    },
    /// Write a .graph whose cones hold the flow of an ODE in two variables
    Hybridize(Hybridize),
    /// Print a tree as a program or a picture, or a finite policy as short formulas
    Export {
        /// A tree file or a run's folder; for dnf, also a table or an .smv file
        tree: PathBuf,
        /// The language
        #[arg(long, ignore_case = true)]
        to: Target,
    },
    /// Draw the report of a saved run, or merge a sweep's finished cells
    Report {
        /// The run's or the sweep's folder
        #[arg(value_name = "DIR")]
        folder: PathBuf,
        /// Two variables, or `time` and one, to draw the reachable set over first; may be repeated
        #[arg(long, value_name = "X,Y", value_parser = pair)]
        axes: Vec<[String; 2]>,
        /// Also write each figure in these formats, at a column's width
        #[arg(long, value_name = "FORMAT", value_delimiter = ',', ignore_case = true)]
        figures: Vec<crate::report::Format>,
    },
    /// Write a commented experiment file to start from
    New {
        /// The file to create [default: standard output]
        file: Option<PathBuf>,
    },
    /// List the built-in experiments and environments
    List,
    /// Print a script that completes soundwood's commands in a shell
    Completions {
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
}

#[derive(Debug, Args)]
pub struct Named {
    /// An experiment file, a built-in experiment's name, or a run's folder
    pub experiment: PathBuf,
}

#[derive(Debug, Args)]
#[group(required = true, multiple = false)]
pub struct Resumable {
    /// An experiment file, a built-in experiment's name, or a run's folder
    pub experiment: Option<PathBuf>,
    /// Continue what was begun in this folder; a run may be given more time or memory
    #[arg(long, value_name = "DIR", conflicts_with_all = ["out", "seed"])]
    pub resume: Option<PathBuf>,
}

#[derive(Debug, Args)]
pub struct Controlled {
    /// An experiment file, a built-in experiment's name, or a run's folder
    pub experiment: PathBuf,
    /// A tree, a teacher, an ONNX network or a Stable-Baselines3 zip [default: the experiment's]
    #[arg(long, alias = "teacher", value_name = "FILE")]
    pub policy: Option<PathBuf>,
}

#[derive(Debug, Args)]
pub struct Simulate {
    #[command(flatten)]
    pub what: Controlled,
    /// `x=0.1,y=0`, or a run's folder or result.json with a counterexample; what is left out is drawn
    #[arg(long, value_name = "START")]
    pub from: Option<String>,
    /// Whose counterexample to follow [default: the first]
    #[arg(long, value_name = "NAME", requires = "from")]
    pub property: Option<String>,
    /// How many periods [default: to the failure, or to the episode's end]
    #[arg(long, value_name = "N", value_parser = |text: &str| count::<u64>(text, 0..=u64::MAX))]
    pub steps: Option<u64>,
    /// The kind of time [default: the counterexample's, or stepped]
    #[arg(long, ignore_case = true)]
    pub time: Option<TimeKind>,
}

#[derive(Debug, Args)]
pub struct Hybridize {
    /// An experiment with a `flow` in two variables
    pub experiment: PathBuf,
    /// About how many cells in all, or columns and rows as in 40x60
    #[arg(long, value_name = "N", default_value = "10000", value_parser = cells)]
    pub cells: [usize; 2],
    /// The box to cover, as in x=-3..3,y=-4..4 [default: the system's reset]
    #[arg(long = "box", value_name = "NAME=LOW..HIGH", value_delimiter = ',', value_parser = side)]
    pub frame: Vec<(String, Range)>,
}

#[derive(Debug, Args)]
pub struct Sweep {
    #[command(flatten)]
    pub what: Resumable,
    /// Depth limits, as in 1..8 or 2,4,6; a range includes both ends
    #[arg(long, value_name = "LIST", conflicts_with = "resume", value_parser = |list: &str| Axis::new(DEPTH, list))]
    pub depths: Option<Axis>,
    /// Seeds, as in 0..4
    #[arg(long, value_name = "LIST", conflicts_with_all = ["resume", "seed"], value_parser = |list: &str| Axis::new(SEED, list))]
    pub seeds: Option<Axis>,
    /// Any other setting, as in train.gamma=0.9,0.99; may be repeated
    #[arg(long, value_name = "KEY=A,B,C", conflicts_with = "resume")]
    pub vary: Vec<Axis>,
    /// Distil this teacher in place of training any
    #[arg(long, value_name = "FILE", conflicts_with = "resume")]
    pub teacher: Option<PathBuf>,
    /// Run only slice I of N; all slices take the same --out
    #[arg(long, value_name = "I/N")]
    pub shard: Option<Shard>,
    /// Submit the unfinished cells as a Slurm job array
    #[arg(long, conflicts_with = "shard", help_heading = "Slurm")]
    pub slurm: bool,
    /// The array's size [default: a task for each teacher]
    #[arg(long, value_name = "N", requires = "slurm", help_heading = "Slurm")]
    pub tasks: Option<usize>,
    /// The partition to run in
    #[arg(long, value_name = "NAME", requires = "slurm", help_heading = "Slurm")]
    pub partition: Option<String>,
    /// Each task's time limit, as sbatch takes it
    #[arg(long, value_name = "LIMIT", requires = "slurm", help_heading = "Slurm")]
    pub time: Option<String>,
    /// Wait for the job, and then print the table
    #[arg(long, requires = "slurm", help_heading = "Slurm")]
    pub wait: bool,
    /// Further options of sbatch, as in -- --account=lab --mem=2G
    #[arg(last = true, requires = "slurm", help_heading = "Slurm")]
    pub sbatch: Vec<String>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Target {
    C,
    Rust,
    Python,
    #[value(alias = "graphviz")]
    Dot,
    #[value(alias = "tikz", alias = "tex")]
    Latex,
    Dnf,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum TimeKind {
    Continuous,
    Stepped,
}

/// Reads a whole number, which people also write as `1e4` or `10_000`.
fn count<T: TryFrom<u64>>(text: &str, range: RangeInclusive<u64>) -> Result<T, String> {
    let number = text.trim().replace('_', "").parse().ok();
    let count = number
        .and_then(Decimal::count)
        .filter(|count| range.contains(count));
    let (low, high) = range.into_inner();
    (count.and_then(|count| count.try_into().ok()))
        .ok_or_else(|| format!("expected a whole number from {low} to {high}"))
}

fn seconds(text: &str) -> Result<f64, &'static str> {
    let seconds = text
        .trim()
        .parse()
        .ok()
        .filter(|seconds: &f64| seconds.is_normal() && *seconds > 0.0);
    seconds.ok_or("expected a number of seconds above 0")
}

fn cells(text: &str) -> Result<[usize; 2], &'static str> {
    let count = |text: &str| count::<usize>(text, 1..=u64::MAX).ok();
    let cells = match text.split_once(['x', 'X']) {
        Some((columns, rows)) => count(columns).zip(count(rows)).map(Into::into),
        None => count(text).map(|all| [all / all.isqrt(), all.isqrt()]),
    };
    cells.ok_or("expected a number of cells, or columns and rows as in `40x60`")
}

fn side(text: &str) -> Result<(String, Range), &'static str> {
    let read = || {
        let (name, range) = text.split_once('=')?;
        let (low, high) = range.split_once("..")?;
        let (low, high) = (low.trim().parse().ok()?, high.trim().parse().ok()?);
        (low < high).then(|| (name.trim().to_owned(), Range { low, high }))
    };
    read().ok_or("expected a variable and a range, the lower end first, as in `x=-3..3`")
}

fn pair(text: &str) -> Result<[String; 2], &'static str> {
    let (x, y) = text
        .split_once(',')
        .ok_or("expected two names, as in `time,theta`")?;
    Ok([x, y].map(|name| name.trim().to_owned()))
}

impl Common {
    /// The experiment at `place`, with these options' changes.
    pub fn source(&self, place: &Path) -> Result<Source, Error> {
        Ok(Source {
            normalize: self.normalize.clone(),
            ..Source::find(place)?.with(self.sets())
        })
    }

    pub fn sets(&self) -> impl Iterator<Item = String> {
        let seed = self.seed.map(|seed| format!("seed={seed}"));
        let timeout = self
            .timeout
            .map(|seconds| format!("verify.timeout={seconds:?}"));
        self.set.iter().cloned().chain(seed).chain(timeout)
    }

    pub fn out_or<'a>(&'a self, default: Out<'a>) -> Out<'a> {
        self.out.as_deref().map_or(default, Out::At)
    }
}
