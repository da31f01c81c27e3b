//! Gymnasium's behaviour: seeding, resets, time limits and vector environments.

mod lane_envs;
mod random;
mod system_env;
mod vector;

pub use random::Random;
pub use system_env::SystemEnv;
pub use vector::VectorEnv;
