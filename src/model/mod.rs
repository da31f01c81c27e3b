//! The kinds of model that an experiment can be about. The pipeline asks a [`Model`] and never looks inside.

mod advice;
mod attempt;
mod check;
mod episodes;
mod evaluate;
mod finer;
mod largest;
mod markov;
mod planar;
mod samples;
mod scaled;
mod sentence;
mod system;
mod temporal;
mod trajectory;
mod undefined;
mod unrewarded;
mod unsupported;
mod weaker;

use soundwood_agents::Teacher;
use soundwood_envs::{Clause, Condition, Policy, Property, Spec, World};
use soundwood_trees::Tree;
use soundwood_verifier::{Options, Picture};

pub use markov::{MarkovModel, MarkovProperty};
pub use planar::{PlanarModel, PlanarProperty};
pub(crate) use samples::MAX_PERIODS;
pub use system::SystemModel;
pub use temporal::TemporalModel;
pub use trajectory::{Instant, Start, Trajectory};
pub use unsupported::Unsupported;

use crate::error::Fault;
use crate::results::{EvalResult, PropertyResult};
use crate::{Control, Error};
use episodes::Episodes;
pub use unrewarded::Taught;
use unrewarded::Unrewarded;

/// A world, with the properties claimed of it.
#[derive(Clone, Debug)]
#[allow(clippy::large_enum_variant, reason = "an experiment has one")]
pub enum Model {
    /// Equations over a continuous state: a built-in, or a user's `[system]`.
    System(SystemModel),
    /// A Markov decision process or chain, in the PRISM language.
    Markov(MarkovModel),
    /// A finite policy, in a world of which only LTL assumptions are known.
    Temporal(TemporalModel),
    /// Convex regions of the plane, each with a cone of directions.
    Planar(PlanarModel),
}

fn no_episodes() -> Error {
    Error::from(Fault::NoEpisodes)
}

pub(crate) fn names<'a, T>(
    properties: &'a [Result<T, Unsupported>],
    name: impl Fn(&'a T) -> &'a String,
) -> Vec<&'a str> {
    let name = |property: &'a Result<T, Unsupported>| {
        property
            .as_ref()
            .map_or_else(|lack| &lack.name, &name)
            .as_str()
    };
    properties.iter().map(name).collect()
}

pub(crate) fn condition(property: &Property, clause: Clause) -> Option<&Condition> {
    match clause {
        Clause::Always => property.always.as_ref(),
        Clause::Eventually => property.eventually.as_ref(),
        Clause::AtEnd => property.at_end.as_ref(),
    }
}

/// What a verdict has beside its result, where the options ask for it.
#[derive(Debug, Default)]
pub struct Evidence {
    pub picture: Picture,
    pub certificate: Option<Vec<u8>>,
}

/// Decides the property at an index.
pub(crate) type Judge<'a> =
    Box<dyn FnMut(usize, &Options) -> Result<(PropertyResult, Evidence), Error> + 'a>;

impl Model {
    pub fn system(&self) -> Option<&SystemModel> {
        match self {
            Self::System(model) => Some(model),
            _ => None,
        }
    }

    pub fn spec(&self) -> &Spec {
        match self {
            Self::System(model) => &model.system.spec,
            Self::Markov(model) => model.world.spec(),
            Self::Temporal(model) => &model.spec,
            Self::Planar(model) => &model.spec,
        }
    }

    /// Whether a run of it is about a policy.
    pub fn needs_policy(&self) -> bool {
        let stands_alone = matches!(self, Self::Markov(model) if model.stands_alone);
        !stands_alone && self.spec().takes_policy()
    }

    /// Whether it can be verified with its actions left open, and under a teacher as well as a tree.
    pub(crate) fn takes_any_policy(&self) -> bool {
        matches!(self, Self::Markov(_))
    }

    /// The model as something to learn in, or what it lacks for that.
    pub fn world(&self) -> Result<&dyn World, Error> {
        match self {
            Self::System(model) => model.world(),
            Self::Markov(model) => model.world(),
            Self::Temporal(_) | Self::Planar(_) => Err(no_episodes()),
        }
    }

    /// The model as something to distil in. With a teacher at hand, a system needs no reward.
    pub(crate) fn taught_world(&self) -> Result<Taught<'_>, Error> {
        match self {
            Self::System(model) if !model.has_reward && self.needs_policy() => {
                Ok(Taught::Unrewarded(Box::new(Unrewarded::of(model)?)))
            }
            _ => self.world().map(Taught::Rewarded),
        }
    }

    pub(crate) fn property_names(&self) -> Vec<&str> {
        match self {
            Self::System(model) => model.properties.iter().map(|p| p.name.as_str()).collect(),
            Self::Markov(model) => names(&model.properties, |property| &property.name),
            Self::Temporal(model) => names(&model.properties, |(name, _)| name),
            Self::Planar(model) => model.properties.iter().map(|p| p.name.as_str()).collect(),
        }
    }

    /// Judges `tree`; or `teacher`, if there is one and the model [takes it](Self::takes_any_policy).
    pub(crate) fn judge<'a>(
        &'a self,
        tree: Option<&'a Tree>,
        teacher: Option<&'a Teacher>,
    ) -> Judge<'a> {
        match self {
            Self::System(model) => Box::new(move |index, options| {
                Ok(model.verify(&model.properties[index], tree, options))
            }),
            Self::Temporal(model) => {
                let mut checker = soundwood_ltl::Checker::new(&model.machine);
                Box::new(move |index, options| {
                    Ok((
                        model.verify(index, &mut checker, options)?,
                        Evidence::default(),
                    ))
                })
            }
            Self::Planar(model) => {
                Box::new(|index, options| Ok((model.verify(index, options), Evidence::default())))
            }
            Self::Markov(model) => {
                let teacher = teacher.map(|teacher| (teacher as &dyn Policy, "teacher"));
                let mut checker =
                    model.checker(teacher.or(tree.map(|tree| (tree as &dyn Policy, "tree"))));
                Box::new(move |index, options| {
                    Ok((checker.check(index, options)?, Evidence::default()))
                })
            }
        }
    }

    /// Samples episodes that no learner has seen. Seed 0 gives those whose return a run reports.
    pub fn evaluate(
        &self,
        policy: Option<&dyn Policy>,
        episodes: u64,
        seed: u64,
        control: &Control,
    ) -> Result<EvalResult, Error> {
        let episodes = Episodes {
            count: episodes,
            seed,
            control,
        };
        match self {
            Self::System(model) => model.evaluate(policy, episodes),
            Self::Markov(model) => model.evaluate(policy, episodes),
            Self::Temporal(_) | Self::Planar(_) => Err(no_episodes()),
        }
    }
}
