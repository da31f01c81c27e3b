//! What is wrong with an input. Each variant's message gives the cause and, where there is one, the mend.

use std::io;
use std::path::PathBuf;
use std::process::ExitStatus;

use rayon::ThreadPoolBuildError;
use soundwood_agents::LearnError;
use soundwood_envs::{EnvError, SourceError, plain_words, unknown_name};
use soundwood_trees::{Match, TreeError};

use crate::files::quoted;
use crate::results::Ranges;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Fault {
    // What a reader found.
    #[error(transparent)]
    Text(#[from] SourceError),
    #[error(transparent)]
    Model(#[from] EnvError),
    #[error(transparent)]
    Tree(#[from] TreeError),
    #[error(transparent)]
    Teacher(#[from] LearnError),
    #[error("{}", plain_words(.0))]
    Json(#[from] serde_json::Error),
    #[error(transparent)]
    Unknown(#[from] Unknown),

    // What `largest` is asked.
    #[error(
        "`largest` scales the ranges of a system, and this model is of another kind; `sweep --vary` tries other values of its settings"
    )]
    LargestOfNoSystem,
    #[error("its {0} have no range to scale: give one some width, or choose another `--of`")]
    NothingToScale(Ranges),
    #[error("this command writes no file, so it takes no `--out`; `--json` prints its result")]
    WritesNothing,

    // Files and their contents.
    #[error("the file is larger than the limit of 1 GiB")]
    TooLarge,
    #[error("this is not UTF-8 text; save it as UTF-8")]
    NotUtf8,
    #[error("the file has more than the limit of {0} words, signs and gaps")]
    TooManyTokens(usize),
    #[error("this format is newer than this release: upgrade soundwood")]
    NewerFormat,
    #[error(
        "no such file, and {0}\nFor another environment, write its equations: `soundwood new` gives a file to start from."
    )]
    NoSuchExperiment(Unknown),
    #[error("an experiment comes first, as a TOML file or a name from `soundwood list`; {mend}")]
    NoExperiment { mend: &'static str },
    #[error(
        "PyTorch's weights alone do not say what network they are of: give the whole zip that Stable-Baselines3's `model.save` wrote, as `--teacher`"
    )]
    BareWeights,
    #[error(
        "this run's policy is a table or an SMV model, and no tree: `export --to dnf` prints it"
    )]
    FinitePolicyForTree,
    #[error(
        "this is a teacher, not a tree: `soundwood run` makes one of it and verifies that, given this file as `--teacher`"
    )]
    TeacherForTree,
    #[error("`[env] file` is a policy already: give one or the other")]
    TwoPolicies,
    #[error("the network's {kind}s can be read in two ways: {first}; and {second}. If it was trained in soundwood's own environment, give the loaded model to Python's `verify`", kind = .0[0].kind, first = .0[0], second = .0[1])]
    AmbiguousNetwork([Match; 2]),

    // What an experiment lacks.
    #[error(
        "there is nothing to verify: add a `[[property]]`, or for a PRISM model give `--properties`"
    )]
    NoProperty,
    #[error("there is no policy: give one with `--policy`, or learn one with `soundwood run`")]
    NoPolicy,
    #[error(
        "an `ltl` property is about a finite policy: give a table, an `.smv` file or a tree as `policy`"
    )]
    NoFinitePolicy,
    #[error("the system has no `actions`, so it takes no policy")]
    PolicyWithoutActions,
    #[error("the system has no `actions`, so there is nothing to learn")]
    NoActions,
    #[error("this is a network, and only a tree is exported")]
    NetworkForTree,
    #[error(
        "learning needs a `reward` under `[system]`, or `--set train.reward=margin` to learn from the first property; or give a `policy` or a `teacher`"
    )]
    NoReward,
    #[error(
        "{model} {lack}, so there is nothing to learn; `soundwood verify` checks the model itself"
    )]
    NothingToLearn { model: String, lack: &'static str },
    #[error("this kind of model has no episodes to learn from or to sample: use `verify`")]
    NoEpisodes,
    #[error("episodes need a start for `{0}`: give it a range under `[system] reset`")]
    NoReset(String),
    #[error("`permissive` and `remap` need a policy")]
    ViewWithoutPolicy,
    #[error("an episode's reward is NaN or infinite, so there is no mean return")]
    ReturnNotFinite,

    // A run's folder.
    #[error("`policy` names another tree than the run's own tree.json: give it as `--policy`")]
    OtherTree,
    #[error("{changed} has changed since the verdicts here were reached; `soundwood verify {run} --out {run}` proves them again", run = quoted(.folder))]
    Stale {
        changed: &'static str,
        folder: PathBuf,
    },
    #[error(
        "this is not the tree that the checkpoint's teacher gave: remove it, and it is distilled again"
    )]
    EditedCheckpoint,
    #[error("these sets are of another system")]
    OtherSets,
    #[error("{0}; choose another `--out`")]
    Taken(Occupant),
    #[error("this exists, and is never overwritten")]
    Exists,
    #[error("a command is writing here, and draws the report when it ends")]
    StillRunning,
    #[error(
        "this machine has no font to letter the figures with: install one, such as DejaVu Sans"
    )]
    NoFont,
    #[error("this is not a figure as soundwood draws them")]
    NoFigure,

    // Sweeps.
    #[error(
        "a sweep's cell has one subject: use `--vary verify.subject=tree,teacher` in place of `both`"
    )]
    SweepOfBoth,
    #[error("`{0}` has no values")]
    EmptyAxis(String),
    #[error("`{0}` is varied twice")]
    VariedTwice(String),
    #[error("`{0}` is a file and not a setting: sweep each in its own folder")]
    VariedFile(String),
    #[error("`{0}` would change nothing, as this experiment skips that stage")]
    VariedInVain(String),
    #[error("the grid has more than the limit of {0} cells")]
    TooManyCells(usize),
    #[error("a sweep needs a folder")]
    SweepWithoutFolder,
    #[error("`--shard` needs `--out`, the folder that all shards share")]
    ShardWithoutFolder,
    #[error(
        "a sweep's cells share their settings and budgets, so `--resume` cannot change them; `soundwood verify CELL --out CELL` gives a cell the full time"
    )]
    SweepChanged,
    #[error(
        "this cell's verdicts are not about the sweep's experiment and tree: remove its folder, and resume the sweep"
    )]
    EditedCell,
    #[error("a job script cannot name this path")]
    UnquotablePath,
    #[error("cannot run `sbatch`: {0}; is Slurm installed here?")]
    NoSlurm(io::Error),
    #[error("`sbatch` or one of its tasks failed ({status}); the same command submits what is left, and the logs are in {}\n{said}", .logs.display())]
    JobFailed {
        status: ExitStatus,
        logs: PathBuf,
        said: String,
    },
    #[error("some tasks ended early; the same command submits what is left")]
    TasksLeft,

    // Trajectories, reports and exports.
    #[error("a trajectory has at most {0} steps: give fewer with `--steps`")]
    TooManySteps(u64),
    #[error("a trajectory in memory has at most {0} instants")]
    TooManyInstants(usize),
    #[error("a map has no continuous time")]
    NoContinuousTime,
    #[error(
        "statistics are only for a Stable-Baselines3 zip, and none is given; a teacher that soundwood saved has its own"
    )]
    NothingToNormalize,
    #[error(
        "this run's disturbances vary within a period, so it can be replayed only in continuous time"
    )]
    VariesWithinPeriod,
    #[error("the start needs a value for `{0}`")]
    StartLacks(String),
    #[error("this kind of model has no simulator: `--from` a result prints its counterexample")]
    NoSimulator,
    #[error("`{item}`: {cause}")]
    BadStart { item: String, cause: String },
    #[error("that result has no counterexample for this kind of model")]
    OtherCounterexample,
    #[error("no property here is refuted, so there is no counterexample")]
    NothingRefuted,
    #[error("a PRISM model's maps are made when it is checked: set a property's `map`")]
    MapsAreFixed,
    #[error("this kind of model has no axes to choose")]
    NoAxes,
    #[error("no two-level form was found within the limits of time (`--timeout`) and memory")]
    NoTwoLevelForm,
    #[error("only a `[system]` with a `flow` in two state variables can be hybridized")]
    NotPlanar,
    #[error("give `{0}` a range, as in `--box {0}=-1..1`")]
    NoRange(String),

    // The process.
    #[error("cannot start {0} threads: {1}")]
    NoThreads(usize, ThreadPoolBuildError),
    #[error("cannot write to standard output: {0}")]
    OutputLost(io::Error),
    #[error("this is a bug in soundwood: please report it, with the lines above")]
    Bug,
}

/// A name that is none of the known ones of its kind.
#[derive(Debug, thiserror::Error)]
#[error("{}", unknown_name(.kind, .name, .known))]
pub struct Unknown {
    pub kind: &'static str,
    pub name: String,
    pub known: Vec<String>,
}

impl Unknown {
    pub(crate) fn new(
        kind: &'static str,
        name: &str,
        known: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Self {
        Self {
            kind,
            name: name.to_owned(),
            known: (known.into_iter().map(|name| name.as_ref().to_owned())).collect(),
        }
    }
}

/// What keeps a command from writing into a folder.
#[derive(Debug, thiserror::Error)]
pub enum Occupant {
    #[error("another command is writing here")]
    Command,
    #[error("the {0} here would be overwritten")]
    File(String),
    #[error("an earlier run is here, and is never overwritten (`run --resume` continues it)")]
    Run,
    #[error("this is a run of another experiment: only its budgets can change")]
    OtherExperiment,
    #[error("the run here has another system, seed, teacher or tree")]
    OtherStages,
    #[error("an earlier evaluation is here")]
    Evaluation,
    #[error("a sweep is here")]
    Sweep,
    #[error("the sweep here has another experiment or grid")]
    OtherSweep,
    #[error("release {0} began the sweep here")]
    OtherRelease(String),
    #[error("this cell is from another experiment")]
    OtherCell,
}
