//! The learners of soundwood: [`train`] makes a teacher by DQN, and [`distill`] turns a teacher
//! into a decision tree by VIPER. The same seed gives the same result at any thread count.

mod dqn;
mod error;
pub mod network;
mod rollout;
mod settings;
mod teacher;
mod viper;

pub use dqn::{CurvePoint, Progress, Trained, train, train_on};
pub use error::LearnError;
pub use rollout::{Episode, Evaluation, TEST_EPISODES, TEST_SEED, evaluate};
pub use settings::{DistillSettings, Learner, TrainSettings};
pub use teacher::{ActionValues, Teacher};
pub use viper::{Distilled, Distiller, Round, Student, distill};
