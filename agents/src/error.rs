//! What can go wrong while learning.

use soundwood_envs::EnvError;
use soundwood_trees::TreeError;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum LearnError {
    /// `key` is the setting's full name, such as `train.gamma`.
    #[error("`{key}` must be {expected}")]
    Setting { key: &'static str, expected: String },
    #[error("the teacher cannot be used: {0}")]
    Teacher(String),
    #[error(
        "training diverged at step {step}: lower `train.learning_rate` or `train.reward_scale`"
    )]
    Diverged { step: u64 },
    #[error(
        "this build has no torch back end: after `pip install torch==2.16.0`, run `LIBTORCH_USE_PYTORCH=1 cargo install --path . --features torch` in soundwood's checkout"
    )]
    NoTorch,
    #[error("the environment gave {0} that is NaN or infinite")]
    NotFinite(&'static str),
    #[error(
        "training needs a finite range of some width for the control `{0}`: bound it, or give a `--teacher`"
    )]
    Unbounded(String),
    #[error("the tree learner failed: {0}")]
    Fit(String),
    #[error(transparent)]
    Env(#[from] EnvError),
    #[error(transparent)]
    Tree(#[from] TreeError),
}
