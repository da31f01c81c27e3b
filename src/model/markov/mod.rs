//! A PRISM model with its properties, and its answers under the user's names.

mod episodes;
mod sentence;

use std::collections::BTreeMap;

use soundwood_envs::{Policy, Time, World};
use soundwood_markov::prism::{PrismWorld, Query};
use soundwood_markov::{Answer, Controller, Path, Space, View};
use soundwood_verifier::{Halt, Meter, Options, Verdict};

use super::Unsupported;
use super::advice::Case;
use super::attempt::Attempt;
use crate::Error;
use crate::error::{Fault, Place};
use crate::results::{
    Counterexample, Finding, Interval, LikelyPath, MarkovFinding, PropertyResult, Stop, ValueMap,
};

/// A map has at most this many cells along a side. A longer range is lumped.
const MAP_SIDE: u64 = 32;

#[derive(Clone, Debug)]
pub struct MarkovModel {
    pub world: PrismWorld,
    pub properties: Vec<Result<MarkovProperty, Unsupported>>,
    /// Whether the experiment is about the model itself, so that nothing is learnt.
    pub stands_alone: bool,
}

#[derive(Clone, Debug)]
pub struct MarkovProperty {
    pub name: String,
    pub query: Query,
    pub view: View,
    /// The view in words. Equal words are equal views.
    pub seen: Vec<String>,
    pub precision: f64,
    /// The variables to map the value over.
    pub map: Option<[usize; 2]>,
}

/// Checks one policy's properties, and builds its states once for those that share a view.
pub struct Checker<'a> {
    model: &'a MarkovModel,
    /// With what sentences call it.
    policy: Option<(&'a dyn Policy, &'static str)>,
    built: Option<(&'a [String], Space)>,
}

impl MarkovModel {
    pub(super) fn world(&self) -> Result<&dyn World, Error> {
        let name = &self.world.program.name;
        let lack = match (
            self.world.spec().actions.is_empty(),
            self.world.episodes.rewards,
        ) {
            (true, _) => "is a DTMC or has no labelled commands",
            (_, None) => "has no `rewards`",
            _ => return Ok(&self.world),
        };
        Err(Error::from(Fault::NothingToLearn {
            model: name.clone(),
            lack,
        }))
    }

    pub(super) fn checker<'a>(
        &'a self,
        policy: Option<(&'a dyn Policy, &'static str)>,
    ) -> Checker<'a> {
        Checker {
            model: self,
            policy: policy.filter(|_| !self.stands_alone),
            built: None,
        }
    }

    /// Which rewards a property counts, where there are several and it names none.
    fn rewards_of(&self, property: &MarkovProperty) -> Option<String> {
        let (all, at) = (
            &self.world.program.rewards,
            property.query.measure.rewards()?,
        );
        let name = all[at]
            .name
            .as_ref()
            .map_or(String::new(), |name| format!(", `{name}`"));
        (all.len() > 1 && !property.query.text.contains('{')).then(|| format!("the first{name}"))
    }

    fn named(&self, path: Path) -> LikelyPath {
        let program = &self.world.program;
        let stop = |(at, state): (usize, Vec<i32>)| Stop {
            state: program
                .variables
                .iter()
                .map(|variable| variable.name.clone())
                .zip(state)
                .collect(),
            action: path
                .labels
                .get(at)
                .copied()
                .flatten()
                .map(|label| program.labels[label.index()].clone()),
        };
        let stops: Vec<Stop> = path.states.into_iter().enumerate().map(stop).collect();
        LikelyPath {
            initial: stops[0].state.clone(),
            probability: path.probability,
            path: stops,
        }
    }

    /// The mean estimate over the reached states with each pair of values. By default the pair is `x` and `y`, or else
    /// the two variables with the most values.
    fn map(&self, property: &MarkovProperty, space: &Space, estimates: &[Option<f64>]) -> ValueMap {
        let program = &self.world.program;
        let mut order: Vec<usize> = (0..program.variables.len()).collect();
        order.sort_by_key(|&at| {
            (
                !["x", "y"].contains(&program.variables[at].name.as_str()),
                std::cmp::Reverse(program.variables[at].count()),
            )
        });
        order.truncate(2);
        order.sort_unstable();
        let axes = property.map.map_or(order, Vec::from);
        let mut state = vec![0; program.variables.len()];
        let mut place = |number| {
            space.state(number, &mut state);
            [0, 1].map(|side| axes.get(side).map_or(0, |&at| i64::from(state[at])))
        };
        let (mut low, mut high) = ([i64::MAX; 2], [i64::MIN; 2]);
        for place in (0..estimates.len()).map(&mut place) {
            (low, high) = (
                [0, 1].map(|side| low[side].min(place[side])),
                [0, 1].map(|side| high[side].max(place[side])),
            );
        }
        let step =
            [0, 1].map(|side| (high[side].abs_diff(low[side]) + 1).div_ceil(MAP_SIDE) as i64);
        let mut cell = |number| {
            let place = place(number);
            [0, 1].map(|side| place[side] - (place[side] - low[side]) % step[side])
        };
        let marked = space.starts_and_goals(&property.query).unwrap_or_default();
        let [starts, goals] = marked.map(|states| states.into_iter().map(&mut cell).collect());
        let mut sums = BTreeMap::<[i64; 2], (f64, f64)>::new();
        for (number, estimate) in estimates.iter().enumerate() {
            let Some(estimate) = estimate else { continue };
            let sum = sums.entry(cell(number)).or_default();
            *sum = (sum.0 + estimate, sum.1 + 1.0);
        }
        ValueMap {
            axes: axes
                .iter()
                .map(|&at| program.variables[at].name.clone())
                .collect(),
            step,
            starts,
            goals,
            cells: sums
                .into_iter()
                .map(|([x, y], (sum, count))| {
                    (x, y, Some(sum / count).filter(|mean| mean.is_finite()))
                })
                .collect(),
        }
    }
}

impl<'a> Checker<'a> {
    pub fn check(&mut self, index: usize, options: &Options) -> Result<PropertyResult, Error> {
        let model = self.model;
        let property = match &model.properties[index] {
            Ok(property) => property,
            Err(unsupported) => return Ok(unsupported.result(&options.budget)),
        };
        if self.policy.is_none() && !property.seen.is_empty() {
            let name = &property.name;
            return Err(Error::placed(
                Place::Property(name.clone()),
                Fault::ViewWithoutPolicy,
            ));
        }
        let mut attempt = Attempt::begin(&property.name, Time::Stepped, &options.budget);
        let answer = self.answer(property, &mut attempt.meter);
        let space = self.built.as_ref().map(|(_, space)| space);
        let mut finding = MarkovFinding {
            pctl: property.query.text.clone(),
            size: space.map(Space::size),
            ..MarkovFinding::default()
        };
        let verdict = match answer {
            Err(Halt::Fault(cause)) => return Err(attempt.fault(cause)),
            Err(Halt::Limit(reason)) => Verdict::Unknown(reason),
            Ok(answer) => {
                let drawn = space
                    .filter(|_| options.draw && !matches!(answer.verdict, Verdict::Unknown(_)));
                finding.map = drawn.map(|space| model.map(property, space, &answer.estimates));
                finding.value = Some(Interval(answer.value));
                [finding.min, finding.max] =
                    [0, 1].map(|side| Some(Interval(answer.extremes?[side])));
                match answer.verdict {
                    Verdict::Proved(()) => Verdict::Proved(()),
                    Verdict::Refuted(path) => {
                        Verdict::Refuted(path.map(|path| Counterexample::Path(model.named(path))))
                    }
                    Verdict::Unknown(reason) => Verdict::Unknown(reason),
                }
            }
        };
        let policy = self.policy.map(|(_, word)| word);
        let sentence = sentence::sentence(
            property,
            policy,
            &verdict,
            &finding,
            model.rewards_of(property),
        );
        let is_open =
            policy.is_none() && !model.stands_alone && !model.world.spec().actions.is_empty();
        let case = Case::Markov { property, is_open };
        Ok(attempt.end(verdict, Finding::Markov(Box::new(finding)), sentence, case))
    }

    fn answer(&mut self, property: &'a MarkovProperty, meter: &mut Meter) -> Result<Answer, Halt> {
        let model = self.model;
        self.built.take_if(|(seen, _)| *seen != property.seen);
        let (_, space) = match &mut self.built {
            Some(built) => built,
            slot => {
                // As in Storm, a property that has the states to itself, and no filter, needs none beyond its goal.
                let is_alone = model
                    .properties
                    .iter()
                    .flatten()
                    .filter(|other| other.seen == property.seen)
                    .count()
                    == 1;
                let controller = self.policy.map(|(policy, _)| Controller {
                    policy,
                    view: &property.view,
                });
                let only_for = (is_alone && property.query.filter.is_none())
                    .then_some(&property.query.measure);
                slot.insert((
                    &property.seen,
                    Space::build(&model.world.program, controller, only_for, meter)?,
                ))
            }
        };
        space.check(&property.query, property.precision, meter)
    }
}
