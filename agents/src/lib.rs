//! The learners of soundwood: [`train`] makes a teacher by DQN, TD3 or another agent, and [`distill`] turns a teacher
//! into a decision tree by VIPER, or for controls by DAgger. The same seed gives the same result at any thread count.

mod classic;
mod dqn;
mod error;
mod explore;
pub mod matrix;
pub mod network;
mod replay;
mod rollout;
mod sb3;
mod scaling;
mod settings;
mod table;
mod td3;
mod teacher;
mod train;
mod viper;

pub use error::LearnError;
/// The release whose arrays are in this crate's interface.
pub use ndarray;
pub use rollout::{
    Episode, Evaluation, TEST_EPISODES, TEST_SEED, evaluate, test_return, test_return_of,
};
pub use sb3::Normalization;
pub use settings::{AgentKind, Backend, DistillSettings, Learner, Splits, TrainSettings};
pub use teacher::{ActionValues, Teacher};
pub use train::{CurvePoint, Observer, Progress, Trained, train, train_on};
pub use viper::{
    Demonstrations, Distilled, Distiller, Likeness, Round, Samples, Shape, Spread, Student, distill,
};
