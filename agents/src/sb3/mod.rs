//! Stable-Baselines3's saved models. Their pickles are parsed as data or passed over, and never run.
//!
//! A policy's logits stand for action values: each differs from the best by the logarithm of how much less likely it is.

mod normalize;
mod pickle;

use std::collections::HashSet;
use std::io::{Cursor, Read};

use base64::prelude::{BASE64_STANDARD, Engine};
use ndarray::{Array, Dimension};
use pytorch_reader::{DType, PytorchReader};
use serde_json::Value;
use soundwood_envs::{Control, Spec};
use zip::ZipArchive;

pub use normalize::Normalization;
use pickle::Pickle;

use crate::network::{Activation, Layer, Mlp};
use crate::teacher::{Squash, unusable};
use crate::{LearnError, Teacher};

/// The most MiB that the weights, and the description of the model, may unpack to.
const MAX_WEIGHTS: u64 = 1024;
const MAX_DESCRIPTION: u64 = 16;

/// Where a kind of policy keeps its network.
struct Layout {
    module: &'static str,
    /// Sequences of layers, in which linear ones have the even numbers and activations the odd.
    sequences: &'static [&'static str],
    /// The names that the last layer may have, if it stands apart.
    heads: &'static [&'static str],
    /// Whether its controls always pass through tanh. Such a model has a critic of them too.
    squashes: bool,
    activation: Activation,
    /// Whether the file tells that it was trained under `VecNormalize`.
    shows_normalization: bool,
}

const LAYOUTS: [Layout; 4] = [
    Layout {
        module: "stable_baselines3.dqn.policies",
        sequences: &["q_net.q_net"],
        heads: &[],
        squashes: false,
        activation: Activation::Relu,
        shows_normalization: false,
    },
    // PPO, A2C and TRPO
    Layout {
        module: "stable_baselines3.common.policies",
        sequences: &["mlp_extractor.shared_net", "mlp_extractor.policy_net"],
        heads: &["action_net"],
        squashes: false,
        activation: Activation::Tanh,
        shows_normalization: true,
    },
    Layout {
        module: "stable_baselines3.sac.policies",
        sequences: &["actor.latent_pi"],
        heads: &["actor.mu", CLIPPED_MEAN],
        squashes: true,
        activation: Activation::Relu,
        shows_normalization: false,
    },
    // TD3 and DDPG
    Layout {
        module: "stable_baselines3.td3.policies",
        sequences: &["actor.mu"],
        heads: &[],
        squashes: true,
        activation: Activation::Relu,
        shows_normalization: false,
    },
];

/// Parts of the names of tensors that have no say in the action.
const IGNORED: [&str; 4] = ["_target.", "value_net.", "log_std", "critic."];

/// SAC's last layer where its outputs are clipped, as they are under gSDE; and the limit, unless the model gives one.
const CLIPPED_MEAN: &str = "actor.mu.0";
const CLIP_MEAN: f64 = 2.0;
const CRITIC: &str = "critic.qf0";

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
        let kind = class(&data["action_space"][":type:"]).unwrap_or("Discrete");
        let (wanted, outputs) = match spec.controls[..] {
            [] => ("Discrete", "actions"),
            _ => ("Box", "controls"),
        };
        if kind != wanted {
            return Err(unusable(format!(
                "it acts in a {kind} space, and {}'s {outputs} are a {wanted} one: is it a teacher for another environment?",
                spec.name
            )));
        }
        if layout.shows_normalization
            && !data["_last_original_obs"].is_null()
            && normalization.is_none()
        {
            return Err(unusable(
                "it was trained under VecNormalize, and acts wrongly without those statistics: give their file, such as `--normalize vecnormalize.pkl`",
            ));
        }
        let checkpoint = entry(bytes, "policy.pth", MAX_WEIGHTS)?;
        let file = PytorchReader::from_bytes(checkpoint, None).map_err(unusable)?;
        let layers = layers(&file, &policy_layers(&file, layout)?)?;
        if let (Some(first), Some(last)) = (layers.first(), layers.last()) {
            let own = (first.weight.ncols(), last.bias.len());
            let wanted = (
                spec.features.len(),
                spec.actions.len() + spec.controls.len(),
            );
            if own != wanted {
                return Err(unusable(format!(
                    "it has {} features and {} {outputs}, and {} has {} and {}: is it a teacher for another environment?",
                    own.0, own.1, spec.name, wanted.0, wanted.1
                )));
            }
        }
        let mlp = Mlp { layers, activation };
        if spec.controls.is_empty() {
            let teacher = Self::new(spec.features.clone(), spec.actions.clone(), &mlp)?;
            return teacher.reading_through(normalization);
        }
        let options = &data["policy_kwargs"];
        let is_clipped = layout.heads.contains(&CLIPPED_MEAN) && has(&file, CLIPPED_MEAN);
        let squash = (layout.squashes || options["squash_output"] == true).then(|| Squash {
            clip: is_clipped.then(|| options["clip_mean"].as_f64().unwrap_or(CLIP_MEAN) as f32),
        });
        let critic = Mlp {
            layers: self::layers(&file, &sequence(&file, CRITIC))?,
            activation,
        };
        // A critic only weighs samples, so one with no hidden layer is done without.
        let critic = Some(&critic).filter(|critic| critic.layers.len() > 1);
        let controls = ranges(&data["action_space"], spec)?;
        Self::of_actor(&spec.features, &controls, &mlp, squash, critic)?
            .reading_through(normalization)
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
    let module = data["policy_class"]["__module__"]
        .as_str()
        .unwrap_or("an unknown module");
    let Some(layout) = LAYOUTS.iter().find(|layout| layout.module == module) else {
        let name = (module.strip_suffix(".policies"))
            .and_then(|package| package.rsplit('.').next())
            .map_or("unknown".to_owned(), str::to_uppercase);
        return refuse(format!(
            "its algorithm is {name}, from {module}, and only DQN, PPO, A2C, SAC, TD3 and DDPG are read"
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

/// `spec`'s controls with the bounds of a Box. Its pickle has them exactly; without one, they are as NumPy prints them.
fn ranges(space: &Value, spec: &Spec) -> Result<Vec<Control>, LearnError> {
    let pickled = |key| {
        let bytes = BASE64_STANDARD
            .decode(space[":serialized:"].as_str()?)
            .ok()?;
        let pickle = Pickle::read(&bytes)?;
        pickle.floats(pickle.attribute(pickle.root, key)?)
    };
    let printed = |key: &str| {
        let words = space[key].as_str()?.split(['[', ']', ' ', '\n']);
        let words = words.filter(|word| !word.is_empty());
        words.map(|word| word.parse().ok()).collect()
    };
    let ends = |key| {
        (pickled(key).or_else(|| printed(key))).filter(|ends| ends.len() == spec.controls.len())
    };
    let (lows, highs) = (ends("low").zip(ends("high")))
        .ok_or_else(|| unusable("the bounds of its action space cannot be read"))?;
    // A control is held as an `f32`, so bounds that round alike are the same.
    let exact = |found: f64, own: f64| match found as f32 == own as f32 {
        true => own,
        false => found,
    };
    let control = |(at, control): (usize, &Control)| Control {
        name: control.name.clone(),
        low: exact(lows[at], control.low),
        high: exact(highs[at], control.high),
    };
    Ok(spec.controls.iter().enumerate().map(control).collect())
}

fn tensor_names(layer: &String) -> [String; 2] {
    ["weight", "bias"].map(|part| format!("{layer}.{part}"))
}

fn has(file: &PytorchReader, layer: &str) -> bool {
    file.get(&format!("{layer}.weight")).is_some()
}

/// The names of a sequence's linear layers.
fn sequence(file: &PytorchReader, prefix: &str) -> Vec<String> {
    let all = (0..).step_by(2).map(|index| format!("{prefix}.{index}"));
    all.take_while(|layer| has(file, layer)).collect()
}

/// The names of the layers that decide the action. A model with any other that could is refused.
fn policy_layers(file: &PytorchReader, layout: &Layout) -> Result<Vec<String>, LearnError> {
    let head = (layout.heads.iter().find(|head| has(file, head))).or(layout.heads.first());
    let known: Vec<_> = (layout
        .sequences
        .iter()
        .flat_map(|prefix| sequence(file, prefix)))
    .chain(head.map(|&head| head.to_owned()))
    .collect();
    let ours: HashSet<String> = known.iter().flat_map(tensor_names).collect();
    let is_unknown =
        |name: &String| !IGNORED.iter().any(|part| name.contains(part)) && !ours.contains(name);
    match file.keys().into_iter().filter(is_unknown).min() {
        Some(name) => Err(unusable(format!(
            "it has the unknown layer `{name}`; {ADVICE}"
        ))),
        None => Ok(known),
    }
}

fn layers(file: &PytorchReader, names: &[String]) -> Result<Vec<Layer>, LearnError> {
    // A tensor's shape may claim far more than the file holds.
    let tensors = names
        .iter()
        .flat_map(tensor_names)
        .flat_map(|name| file.get(&name));
    let bytes = tensors.fold(0_u64, |sum, t| sum.saturating_add(t.byte_len() as u64));
    if bytes > MAX_WEIGHTS << 20 {
        return Err(too_large("policy.pth", MAX_WEIGHTS));
    }
    let layer = |[weight, bias]: [String; 2]| {
        Ok(Layer {
            weight: tensor(file, &weight)?,
            bias: tensor(file, &bias)?,
        })
    };
    names.iter().map(tensor_names).map(layer).collect()
}

fn tensor<D: Dimension>(file: &PytorchReader, name: &str) -> Result<Array<f32, D>, LearnError> {
    let tensor = (file.get(name))
        .filter(|tensor| tensor.dtype() == DType::F32)
        .ok_or_else(|| unusable(format!("`{name}` is missing, or is not float32")))?;
    crate::teacher::array(name, tensor.shape(), &tensor.read().map_err(unusable)?)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::pickle::samples::{array, instance};
    use super::*;

    /// The bounds of the one control of a model of `space`, in a system whose control is within `limit`.
    fn bounds(space: &Value, limit: f64) -> [f64; 2] {
        let mut spec = soundwood_envs::Builtin::Pendulum.system().spec;
        (spec.controls[0].low, spec.controls[0].high) = (-limit, limit);
        let control = &ranges(space, &spec).unwrap()[0];
        [control.low, control.high]
    }

    #[test]
    fn a_models_bounds_are_its_own_however_near_the_systems() {
        let end = 0.000_123_456_78;
        let pickle = instance(&[("low", array(&[-end])), ("high", array(&[end]))]);
        let pickle = BASE64_STANDARD.encode([&pickle[..], b"."].concat());
        let space = json!({":serialized:": pickle, "low": "[-0.00012346]", "high": "[0.00012346]"});
        for limit in [1.0, 0.000_123_5] {
            assert_eq!(bounds(&space, limit), [-end, end]);
        }
        let printed = json!({"low": "[-1.e-08]", "high": "[1.e-08]"});
        assert_eq!(bounds(&printed, 1e-7), [-1e-8, 1e-8]);
        let printed = json!({"low": "[-0.33333334]", "high": "[0.33333334]"});
        assert_eq!(bounds(&printed, 1.0 / 3.0), [-1.0 / 3.0, 1.0 / 3.0]);
    }
}
