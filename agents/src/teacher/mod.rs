//! A teacher: what a student asks for action values or controls, and the network, table or function that answers.

mod chain;
mod file;

use std::cell::RefCell;
use std::fmt;
use std::sync::Arc;

use ndarray::{ArrayView2, Axis};
use serde::{Deserialize, Serialize};
use soundwood_envs::{Action, Control, Network, Policy, ResetOptions, Spec, World};
use soundwood_trees::positions;

pub(crate) use file::array;

use crate::network::{Layer, Mlp, Packed, Pass};
use crate::rollout::{rows, test_seeds};
use crate::table::Table;
use crate::{LearnError, Normalization};

/// Rows in one forward pass: their activations stay in the cache.
const CHUNK: usize = 128;
/// A function is told from another by its answers at the starts of this many episodes.
const FINGERPRINT: usize = 16;

/// Any batched function from observations to action values. One that knows only its actions can give 1 to its choice
/// and 0 to the others. Where there are controls, it gives those.
pub trait ActionValues: Sync {
    /// Writes the action values or the controls for each row of `observations`, one row after another.
    fn action_values(
        &self,
        observations: ArrayView2<f32>,
        values: &mut [f32],
    ) -> Result<(), LearnError>;

    /// For each row, how much value the worst controls lose against these, if it has a critic to say.
    fn stakes(&self, _observations: ArrayView2<f32>, _controls: &[f32]) -> Option<Vec<f32>> {
        None
    }
}

/// A function with the names of its features, and of its actions or controls. As a policy of actions it is greedy.
#[derive(Clone, Debug)]
pub struct Teacher {
    features: Vec<String>,
    actions: Vec<String>,
    /// With the ranges that it learnt in.
    controls: Vec<Control>,
    function: Function,
    /// What the network reads its observations through.
    normalization: Option<Normalization>,
    squash: Option<Squash>,
    /// The value of the features, followed by each control on a scale from -1 to 1.
    critic: Option<Packed>,
}

/// Takes each of an actor's outputs through tanh, and from there onto its control's range.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Squash {
    /// The magnitude to which an output is clipped first.
    pub clip: Option<f32>,
}

#[derive(Clone, Debug)]
enum Function {
    Network(Packed),
    Table(Table),
    /// Any dense layers, as from an ONNX file.
    Chain(Arc<Network>),
    Foreign(Foreign),
}

/// A caller's code. A file holds only its fingerprint.
#[derive(Clone)]
struct Foreign {
    code: Option<Arc<dyn ActionValues + Send>>,
    fingerprint: Vec<f32>,
}

impl fmt::Debug for Foreign {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.fingerprint.fmt(formatter)
    }
}

pub(crate) fn unusable(cause: impl ToString) -> LearnError {
    LearnError::Teacher(cause.to_string())
}

/// The middle of a control's range, and half of its width.
pub(crate) fn middle_and_half(control: &Control) -> [f32; 2] {
    let Control { low, high, .. } = *control;
    [low.midpoint(high) as f32, ((high - low) / 2.0) as f32]
}

/// Checks that `mlp` is finite and leads from so many inputs to so many outputs.
fn packed(mlp: &Mlp, inputs: usize, outputs: usize) -> Result<Packed, LearnError> {
    if mlp.layers.len() < 2 {
        return Err(unusable("it has no hidden layer"));
    }
    let mut width = inputs;
    for (index, Layer { weight, bias }) in mlp.layers.iter().enumerate() {
        if weight.dim() != (bias.len(), width) || weight.is_empty() {
            let (shape, outputs) = (weight.shape(), bias.len());
            return Err(unusable(format!(
                "layer {index} has weights of shape {shape:?} for {width} inputs and {outputs} outputs"
            )));
        }
        if !weight.iter().chain(bias).all(|value| value.is_finite()) {
            return Err(unusable(format!("layer {index} holds NaN or infinity")));
        }
        width = bias.len();
    }
    match width == outputs {
        true => Ok(Packed::new(mlp)),
        false => Err(unusable(format!(
            "it has {width} outputs for {outputs} actions or controls"
        ))),
    }
}

impl Teacher {
    fn of(
        features: &[String],
        actions: &[String],
        controls: &[Control],
        function: Function,
    ) -> Self {
        Self {
            features: features.to_vec(),
            actions: actions.to_vec(),
            controls: controls.to_vec(),
            function,
            normalization: None,
            squash: None,
            critic: None,
        }
    }

    /// Checks that `mlp` is finite and leads from the features to the actions.
    pub fn new(features: Vec<String>, actions: Vec<String>, mlp: &Mlp) -> Result<Self, LearnError> {
        let network = packed(mlp, features.len(), actions.len())?;
        Ok(Self::of(
            &features,
            &actions,
            &[],
            Function::Network(network),
        ))
    }

    /// Without a `squash`, the actor's outputs are clipped to the controls' ranges.
    pub(crate) fn of_actor(
        features: &[String],
        controls: &[Control],
        actor: &Mlp,
        squash: Option<Squash>,
        critic: Option<&Mlp>,
    ) -> Result<Self, LearnError> {
        let is_range = |control: &Control| {
            (f32::MIN_POSITIVE..f32::MAX).contains(&middle_and_half(control)[1])
        };
        if !controls.iter().all(is_range)
            || squash
                .and_then(|it| it.clip)
                .is_some_and(|clip| clip <= 0.0)
        {
            return Err(unusable(
                "each of its controls needs a finite range of some width",
            ));
        }
        let actor = Function::Network(packed(actor, features.len(), controls.len())?);
        let critic = critic.map(|critic| packed(critic, features.len() + controls.len(), 1));
        Ok(Self {
            squash,
            critic: critic.transpose()?,
            ..Self::of(features, &[], controls, actor)
        })
    }

    /// A network that reads `spec`'s features, and gives its controls or its actions' values, in their order.
    pub fn of_network(network: Arc<Network>, spec: &Spec) -> Result<Self, LearnError> {
        let chain = Function::Chain(network);
        Self::of(&spec.features, &spec.actions, &spec.controls, chain).checked()
    }

    /// Any code, which is asked in `world`'s order. It can be distilled, and neither saved nor verified.
    pub fn of_function(
        code: Arc<dyn ActionValues + Send>,
        world: &dyn World,
    ) -> Result<Self, LearnError> {
        let (spec, mut env, mut starts) = (world.spec(), world.make()?, Vec::new());
        for seed in test_seeds().take(FINGERPRINT) {
            env.reset(Some(seed), &ResetOptions::new())?;
            starts.extend_from_slice(env.observation());
        }
        let mut fingerprint = vec![0.0; FINGERPRINT * (spec.actions.len() + spec.controls.len())];
        code.action_values(rows(&starts, spec.features.len()), &mut fingerprint)?;
        let function = Function::Foreign(Foreign {
            code: Some(code),
            fingerprint,
        });
        Ok(Self::of(
            &spec.features,
            &spec.actions,
            &spec.controls,
            function,
        ))
    }

    pub(crate) fn of_table(
        features: Vec<String>,
        actions: Vec<String>,
        table: Table,
    ) -> Result<Self, LearnError> {
        Self::of(&features, &actions, &[], Function::Table(table)).checked()
    }

    fn checked(self) -> Result<Self, LearnError> {
        match &self.function {
            Function::Table(table) if !table.values.iter().all(|value| value.is_finite()) => {
                return Err(unusable("its table holds NaN or infinity"));
            }
            Function::Chain(network) => {
                let kind = if self.controls.is_empty() {
                    "actions"
                } else {
                    "controls"
                };
                (network.check(self.features.len(), (self.outputs(), kind))).map_err(unusable)?;
            }
            _ => {}
        }
        Ok(self)
    }

    /// The same network behind these statistics.
    pub(crate) fn reading_through(
        self,
        normalization: Option<Normalization>,
    ) -> Result<Self, LearnError> {
        let normalization = normalization.filter(|statistics| !statistics.is_idle());
        (normalization.iter()).try_for_each(|statistics| statistics.check(self.features.len()))?;
        Ok(Self {
            normalization,
            ..self
        })
    }

    pub fn features(&self) -> &[String] {
        &self.features
    }

    pub fn actions(&self) -> &[String] {
        &self.actions
    }

    /// What it sets, if it has no actions.
    pub fn controls(&self) -> &[Control] {
        &self.controls
    }

    fn outputs(&self) -> usize {
        self.actions.len() + self.controls.len()
    }

    /// Refuses a caller's function, of which a file holds nothing to run and a proof nothing to read.
    pub fn check_is_data(&self) -> Result<(), LearnError> {
        match self.function {
            Function::Foreign(_) => Err(unusable(
                "it is a function, which is neither saved nor verified: give it again as `teacher`, and verify its tree",
            )),
            _ => Ok(()),
        }
    }

    /// The network's weights, unless it is another function or reads its observations through statistics.
    pub fn weights(&self) -> Option<Mlp> {
        match &self.function {
            Function::Network(network) => self.normalization.is_none().then(|| network.unpack()),
            _ => None,
        }
    }

    /// The same function with `spec`'s features, and actions or controls, which it must have in some order.
    pub fn for_spec(&self, spec: &Spec) -> Result<Self, LearnError> {
        let order = |kind, wanted: &[String], own: &[String]| {
            let order = positions(wanted, own).ok();
            order.filter(|_| wanted.len() == own.len()).ok_or_else(|| {
                let listed = |names: &[String]| match names {
                    [] => "none".to_owned(),
                    _ => names.join(", "),
                };
                let (own, wanted, name) = (listed(own), listed(wanted), &spec.name);
                unusable(format!(
                    "its {kind} are {own}, and {name}'s are {wanted}: is it a teacher for another environment?"
                ))
            })
        };
        let names =
            |controls: &[Control]| Vec::from_iter(controls.iter().map(|it| it.name.clone()));
        let features = order("features", &spec.features, &self.features)?;
        let actions = order("actions", &spec.actions, &self.actions)?;
        let controls = order("controls", &names(&spec.controls), &names(&self.controls))?;
        let outputs = [&actions[..], &controls].concat();
        let reordered = |network: &Packed, inputs: &[usize], outputs: &[usize]| {
            let mut mlp = network.unpack();
            let first = &mut mlp.layers[0];
            first.weight = first.weight.select(Axis(1), inputs);
            let last = mlp.layers.last_mut().expect("a teacher has layers");
            last.weight = last.weight.select(Axis(0), outputs);
            last.bias = last.bias.select(Axis(0), outputs);
            Packed::new(&mlp)
        };
        let function = match &self.function {
            Function::Network(network) => {
                Function::Network(reordered(network, &features, &outputs))
            }
            Function::Table(table) => {
                let [seen, values] = table.to_arrays(features.len());
                let (seen, values) = (
                    seen.select(Axis(1), &features),
                    values.select(Axis(1), &actions),
                );
                Function::Table(Table::from_arrays(seen.view(), values.view()))
            }
            Function::Chain(network) => {
                Function::Chain(chain::reordered(network, &features, &outputs).into())
            }
            Function::Foreign(_) if !(features.is_sorted() && outputs.is_sorted()) => {
                return Err(unusable(
                    "it is a function of features or for actions in another order",
                ));
            }
            Function::Foreign(foreign) => Function::Foreign(foreign.clone()),
        };
        let mut normalization = self.normalization.clone();
        if let Some(statistics) = &mut normalization {
            statistics.features = features.iter().map(|&at| statistics.features[at]).collect();
        }
        let judged = controls.iter().map(|at| features.len() + at);
        let judged = Vec::from_iter(features.iter().copied().chain(judged));
        let named = |(&at, control): (&usize, &Control)| Control {
            name: control.name.clone(),
            ..self.controls[at]
        };
        let controls = Vec::from_iter(controls.iter().zip(&spec.controls).map(named));
        Ok(Self {
            normalization,
            squash: self.squash,
            critic: (self.critic.as_ref()).map(|critic| reordered(critic, &judged, &[0])),
            ..Self::of(&spec.features, &spec.actions, &controls, function)
        })
    }

    fn forward(&self, observations: ArrayView2<f32>, values: &mut [f32]) -> Result<(), LearnError> {
        let by_row = (observations.rows().into_iter()).zip(values.chunks_mut(self.outputs()));
        match &self.function {
            Function::Table(table) => {
                by_row.for_each(|(row, values)| match table.get(&row.to_vec()) {
                    Some(known) => values.copy_from_slice(known),
                    None => values.fill(0.0),
                })
            }
            Function::Chain(network) => by_row.for_each(|(row, values)| {
                let outputs = network.evaluate(row.iter().map(|&x| x.into()).collect());
                (values.iter_mut().zip(outputs)).for_each(|(value, output)| *value = output as f32);
            }),
            Function::Foreign(Foreign { code, .. }) => match code {
                Some(code) => code.action_values(observations, values)?,
                None => self.check_is_data()?,
            },
            Function::Network(network) => {
                match &self.normalization {
                    Some(statistics) => run(network, statistics.apply(observations).view(), values),
                    None => run(network, observations, values),
                }
                for (value, control) in values.iter_mut().zip(self.controls.iter().cycle()) {
                    *value = control.held(
                        match self.squash {
                            Some(Squash { clip }) => {
                                let ([middle, half], clip) =
                                    (middle_and_half(control), clip.unwrap_or(f32::MAX));
                                middle + half * pxfm::f_tanhf(value.clamp(-clip, clip))
                            }
                            None => *value,
                        }
                        .into(),
                    );
                }
            }
        }
        Ok(())
    }
}

fn run(network: &Packed, inputs: ArrayView2<f32>, outputs: &mut [f32]) {
    thread_local!(static PASS: RefCell<Pass> = RefCell::default());
    let chunks = inputs.axis_chunks_iter(Axis(0), CHUNK);
    PASS.with_borrow_mut(|pass| {
        for (rows, outputs) in chunks.zip(outputs.chunks_mut(CHUNK * network.outputs())) {
            network.forward(rows, pass, outputs);
        }
    });
}

impl ActionValues for Teacher {
    fn action_values(
        &self,
        observations: ArrayView2<f32>,
        values: &mut [f32],
    ) -> Result<(), LearnError> {
        let (rows, features) = observations.dim();
        if features != self.features.len() || values.len() != rows * self.outputs() {
            return Err(unusable("it is for another number of features or actions"));
        }
        self.forward(observations, values)
    }

    /// The critic is asked about each control at each end of its range, with the others as they are given.
    fn stakes(&self, observations: ArrayView2<f32>, controls: &[f32]) -> Option<Vec<f32>> {
        let (critic, count) = (self.critic.as_ref()?, self.controls.len());
        let normalised =
            (self.normalization.as_ref()).map(|statistics| statistics.apply(observations));
        let seen = normalised
            .as_ref()
            .map_or(observations.view(), |rows| rows.view());
        let (trials, mut inputs) = (1 + 2 * count, Vec::new());
        for (row, given) in seen.rows().into_iter().zip(controls.chunks(count)) {
            for trial in 0..trials {
                let unit = |(at, control): (usize, &Control)| match middle_and_half(control) {
                    _ if at == trial / 2 => [-1.0, 1.0][trial % 2],
                    [middle, half] => (given[at] - middle) / half,
                };
                inputs.extend(
                    row.iter()
                        .copied()
                        .chain(self.controls.iter().enumerate().map(unit)),
                );
            }
        }
        let mut values = vec![0.0; seen.nrows() * trials];
        run(critic, rows(&inputs, seen.ncols() + count), &mut values);
        let gap = |values: &[f32]| {
            values.iter().copied().fold(f32::MIN, f32::max)
                - values.iter().copied().fold(f32::MAX, f32::min)
        };
        Some(values.chunks(trials).map(gap).collect())
    }
}

/// A function that fails has its own way to stop the work: until then it takes the first action, or sets no number.
impl Policy for Teacher {
    fn act(&self, observation: &[f32]) -> Action {
        let mut action = [Action(0)];
        self.act_all(observation, &mut action);
        action[0]
    }

    fn act_all(&self, observations: &[f32], actions: &mut [Action]) {
        let mut values = vec![0.0; actions.len() * self.outputs()];
        _ = self.forward(rows(observations, self.features.len()), &mut values);
        for (action, values) in actions.iter_mut().zip(values.chunks(self.outputs())) {
            *action = Action::greedy(values);
        }
    }

    fn control_all(&self, ranges: &[Control], observations: &[f32], controls: &mut [f32]) {
        if (self.forward(rows(observations, self.features.len()), controls)).is_err() {
            controls.fill(f32::NAN);
        }
        for (value, range) in controls.iter_mut().zip(ranges.iter().cycle()) {
            *value = range.held((*value).into());
        }
    }
}
