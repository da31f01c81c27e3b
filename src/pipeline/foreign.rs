//! Learning with what another language brings: an environment that has no model.

use std::ops::ControlFlow;

use soundwood_agents::{self as agents, ActionValues, Teacher};
use soundwood_envs::World;
use soundwood_trees::Tree;

use super::{Out, stages};
use crate::experiment::Settings;
use crate::files::{self, Lock, RESULT, TEACHER, TREE};
use crate::results::{DistillResult, RunResult};
use crate::{Control, Error, FORMAT, VERSION};

fn distill_given(
    world: &dyn World,
    teacher: &dyn ActionValues,
    settings: &Settings,
    seed: u64,
    control: &Control,
) -> Result<(Tree, DistillResult), Error> {
    let teacher_return = stages::test(world, teacher, control)?;
    let (tree, mut result) = stages::distill_in(world, teacher, &settings.distill, seed, control)?;
    result.teacher_return = Some(teacher_return);
    Ok((tree, result))
}

/// An environment that can only be stepped, so that nothing about it can be verified.
pub struct Foreign<'a> {
    pub world: &'a dyn World,
    /// Assignments to `seed`, `train` and `distill`, as `--set` takes them.
    pub sets: &'a [String],
}

/// What was learnt in a [`Foreign`] environment.
#[derive(Clone, Debug)]
pub struct Learnt {
    pub result: RunResult,
    /// `None` if it was given.
    pub teacher: Option<Teacher>,
    pub tree: Option<Tree>,
    /// Every setting, as TOML.
    pub settings: String,
}

impl Foreign<'_> {
    /// Trains a teacher unless one is `given`, and distils it if `distill` is set.
    pub fn learn(
        &self,
        given: Option<&dyn ActionValues>,
        distill: bool,
        out: Out,
        control: &Control,
    ) -> Result<Learnt, Error> {
        let (world, name) = (self.world, &self.world.spec().name);
        let (settings, seed) = Settings::of_learning(world.spec(), self.sets)?;
        let folder = out.path(name)?;
        let _lock = (folder.as_ref().map(|f| Lock::wait(f, control))).transpose()?;
        if let Some(folder) = &folder {
            files::check_free(folder, [RESULT, TEACHER, TREE])?;
        }
        let save = |name, bytes: Vec<u8>| match &folder {
            Some(folder) => files::write(&folder.join(name), bytes),
            None => Ok(()),
        };

        let mut result = RunResult {
            format: FORMAT,
            version: Some(VERSION.to_owned()),
            experiment: name.clone(),
            seed,
            ..RunResult::default()
        };
        let (mut teacher, mut tree) = (None, None);
        let distilled = match given {
            Some(given) => Some(distill_given(world, given, &settings, seed, control)?),
            None => {
                let go_on = |_: &agents::Progress| Ok(ControlFlow::Continue(()));
                let trained = stages::train_in(world, &settings.train, seed, control, go_on)?;
                save(TEACHER, trained.0.to_safetensors())?;
                result.train = Some(trained.1);
                let teacher = &*teacher.insert(trained.0);
                let work = || stages::distill_in(world, teacher, &settings.distill, seed, control);
                distill.then(work).transpose()?
            }
        };
        if let Some(distilled) = distilled {
            save(TREE, distilled.0.to_json().into())?;
            (tree, result.distill) = (Some(distilled.0), Some(distilled.1));
        }
        save(RESULT, files::to_json(&result).into())?;
        Ok(Learnt {
            result,
            teacher,
            tree,
            settings: settings.learning_toml(seed),
        })
    }
}
