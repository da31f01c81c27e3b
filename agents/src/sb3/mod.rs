//! Stable-Baselines3's saved models of discrete actions. Their pickles are parsed as data or passed over, and never run.
//!
//! A policy's logits stand for action values: each differs from the best by the logarithm of how much less likely it is.

mod normalize;
mod pickle;

use std::collections::HashSet;
use std::io::{Cursor, Read};

use ndarray::{Array, Dimension};
use pytorch_reader::{DType, PytorchReader};
use serde_json::Value;
use soundwood_envs::Spec;
use zip::ZipArchive;

pub use normalize::Normalization;

use crate::network::{Activation, Layer, Mlp};
use crate::teacher::unusable;
use crate::{LearnError, Teacher};

/// The most MiB that the weights, and the description of the model, may unpack to.
const MAX_WEIGHTS: u64 = 1024;
const MAX_DESCRIPTION: u64 = 16;

/// Where a kind of policy keeps its network.
struct Layout {
    module: &'static str,
    /// Sequences of layers, in which linear ones have the even numbers and activations the odd.
    sequences: &'static [&'static str],
    /// The last layer, if it stands apart.
    head: Option<&'static str>,
    activation: Activation,
    /// Whether the file tells that it was trained under `VecNormalize`.
    shows_normalization: bool,
}

const LAYOUTS: [Layout; 2] = [
    Layout {
        module: "stable_baselines3.dqn.policies",
        sequences: &["q_net.q_net"],
        head: None,
        activation: Activation::Relu,
        shows_normalization: false,
    },
    // PPO, A2C and TRPO
    Layout {
        module: "stable_baselines3.common.policies",
        sequences: &["mlp_extractor.shared_net", "mlp_extractor.policy_net"],
        head: Some("action_net"),
        activation: Activation::Tanh,
        shows_normalization: true,
    },
];

/// Parts of the names of tensors that have no say in the action.
const IGNORED: [&str; 2] = ["_target.", "value_net."];

const ADVICE: &str = "`soundwood.distill` in Python takes any model";

impl Teacher {
    /// Reads the zip of a model's `save`. It holds no names, so its inputs and outputs are taken to be in `spec`'s order.
    pub fn from_sb3(
        bytes: &[u8],
        normalization: Option<Normalization>,
        spec: &Spec,
    ) -> Result<Self, LearnError> {
        let data: Value =
            serde_json::from_slice(&entry(bytes, "data", MAX_DESCRIPTION)?).map_err(unusable)?;
        let (layout, activation) = layout(&data)?;
        if layout.shows_normalization
            && !data["_last_original_obs"].is_null()
            && normalization.is_none()
        {
            return Err(unusable(
                "it was trained under VecNormalize, and acts wrongly without those statistics: give their file, such as `--normalize vecnormalize.pkl`",
            ));
        }
        let layers = layers(entry(bytes, "policy.pth", MAX_WEIGHTS)?, layout)?;
        if let (Some(first), Some(last)) = (layers.first(), layers.last()) {
            let own = (first.weight.ncols(), last.bias.len());
            let wanted = (spec.features.len(), spec.actions.len());
            if own != wanted {
                return Err(unusable(format!(
                    "it has {} features and {} actions, and {} has {} and {}: is it a teacher for another environment?",
                    own.0, own.1, spec.name, wanted.0, wanted.1
                )));
            }
        }
        let mlp = Mlp { layers, activation };
        Self::new(spec.features.clone(), spec.actions.clone(), &mlp)?.reading_through(normalization)
    }

    /// Whether the model in a zip may have been trained under `VecNormalize`, for all that the file tells.
    pub fn may_need_statistics(bytes: &[u8]) -> bool {
        let data = entry(bytes, "data", MAX_DESCRIPTION).ok();
        let data = data.and_then(|data| serde_json::from_slice(&data).ok());
        data.is_some_and(|data| layout(&data).is_ok_and(|(layout, _)| !layout.shows_normalization))
    }
}

fn entry(archive: &[u8], name: &str, most_mib: u64) -> Result<Vec<u8>, LearnError> {
    let read = || -> zip::result::ZipResult<Option<Vec<u8>>> {
        let (mut archive, mut bytes) = (ZipArchive::new(Cursor::new(archive))?, Vec::new());
        let entry = archive.by_name(name)?;
        let size = entry.size();
        if size > most_mib << 20 {
            return Ok(None);
        }
        // One byte more reaches the end, where the checksum is compared.
        entry.take(size + 1).read_to_end(&mut bytes)?;
        Ok((bytes.len() as u64 == size).then_some(bytes))
    };
    match read() {
        Ok(bytes) => bytes.ok_or_else(|| too_large(name, most_mib)),
        Err(error) => Err(unusable(format!(
            "it is truncated, or no Stable-Baselines3 model (`{name}`: {error})"
        ))),
    }
}

fn too_large(name: &str, most_mib: u64) -> LearnError {
    unusable(format!(
        "its `{name}` unpacks to more than it declares, or than the limit of {most_mib} MiB"
    ))
}

/// The last word of a class as Python prints it: `Tanh` of `<class 'torch.nn.modules.activation.Tanh'>`.
fn class(printed: &Value) -> Option<&str> {
    printed.as_str()?.trim_end_matches("'>").rsplit('.').next()
}

/// The layout and the activation of a plain network. Anything else is refused by name.
fn layout(data: &Value) -> Result<(&'static Layout, Activation), LearnError> {
    let refuse = |cause: String| Err(unusable(format!("{cause}; {ADVICE}")));
    if let Some(kind) = class(&data["action_space"][":type:"]).filter(|&kind| kind != "Discrete") {
        return Err(unusable(format!(
            "it acts in a {kind} space, and a tree's actions are Discrete"
        )));
    }
    let module = data["policy_class"]["__module__"]
        .as_str()
        .unwrap_or("an unknown module");
    let Some(layout) = LAYOUTS.iter().find(|layout| layout.module == module) else {
        let name = (module.strip_suffix(".policies"))
            .and_then(|package| package.rsplit('.').next())
            .map_or("unknown".to_owned(), str::to_uppercase);
        return refuse(format!(
            "its algorithm is {name}, from {module}, and only DQN, PPO and A2C are read"
        ));
    };
    let (space, options) = (&data["observation_space"], &data["policy_kwargs"]);
    if let Some(kind) = class(&space[":type:"]).filter(|&kind| kind != "Box") {
        return refuse(format!("it observes a {kind} space, and not a Box"));
    }
    if let Some(name) = class(&options["features_extractor_class"])
        && name != "FlattenExtractor"
    {
        return refuse(format!("it has the unknown layer {name}"));
    }
    match class(&options["activation_fn"]) {
        None => Ok((layout, layout.activation)),
        Some("ReLU") => Ok((layout, Activation::Relu)),
        Some("Tanh") => Ok((layout, Activation::Tanh)),
        Some(name) => refuse(format!(
            "it has the unknown layer {name}, where ReLU and Tanh are read"
        )),
    }
}

fn layers(checkpoint: Vec<u8>, layout: &Layout) -> Result<Vec<Layer>, LearnError> {
    let file = PytorchReader::from_bytes(checkpoint, None).map_err(unusable)?;
    let names = |layer: &str| ["weight", "bias"].map(|part| format!("{layer}.{part}"));
    let sequence = |prefix: &&'static str| {
        let all = (0..)
            .step_by(2)
            .map(|index| names(&format!("{prefix}.{index}")));
        all.take_while(|names| file.get(&names[0]).is_some())
            .collect::<Vec<_>>()
    };
    let known: Vec<_> = (layout.sequences.iter().flat_map(sequence))
        .chain(layout.head.map(names))
        .collect();
    let ours: HashSet<&String> = known.as_flattened().iter().collect();
    let is_unknown =
        |name: &String| !IGNORED.iter().any(|part| name.contains(part)) && !ours.contains(name);
    if let Some(name) = file.keys().into_iter().filter(is_unknown).min() {
        return Err(unusable(format!(
            "it has the unknown layer `{name}`; {ADVICE}"
        )));
    }
    // A tensor's shape may claim far more than the file holds.
    let tensors = known.as_flattened().iter().flat_map(|name| file.get(name));
    let bytes = tensors.fold(0_u64, |sum, t| sum.saturating_add(t.byte_len() as u64));
    if bytes > MAX_WEIGHTS << 20 {
        return Err(too_large("policy.pth", MAX_WEIGHTS));
    }
    let layer = |[weight, bias]: &[String; 2]| {
        Ok(Layer {
            weight: tensor(&file, weight)?,
            bias: tensor(&file, bias)?,
        })
    };
    known.iter().map(layer).collect()
}

fn tensor<D: Dimension>(file: &PytorchReader, name: &str) -> Result<Array<f32, D>, LearnError> {
    let tensor = (file.get(name))
        .filter(|tensor| tensor.dtype() == DType::F32)
        .ok_or_else(|| unusable(format!("`{name}` is missing, or is not float32")))?;
    crate::teacher::array(name, tensor.shape(), &tensor.read().map_err(unusable)?)
}
