//! Stable-Baselines3's saved DQN. Its pickles are parsed as data or passed over, and never run.

use std::collections::HashSet;
use std::io::{Cursor, Read};

use ndarray::{Array, Dimension};
use pytorch_reader::{DType, PytorchReader};
use serde_json::Value;
use soundwood_envs::Spec;
use zip::ZipArchive;

use crate::network::{Activation, Layer, Mlp};
use crate::teacher::unusable;
use crate::{LearnError, Teacher};

/// The most MiB that the weights, and the description of the model, may unpack to.
const MAX_WEIGHTS: u64 = 1024;
const MAX_DESCRIPTION: u64 = 16;

/// The online network's layers. Linear ones have the even numbers, and activations the odd.
const LAYERS: &str = "q_net.q_net";

const ADVICE: &str = "`soundwood.distill` in Python takes any model";

impl Teacher {
    /// Reads the zip of `DQN.save`. It holds no names, so its inputs and outputs are taken to be in `spec`'s order.
    pub fn from_sb3(bytes: &[u8], spec: &Spec) -> Result<Self, LearnError> {
        let data =
            serde_json::from_slice(&entry(bytes, "data", MAX_DESCRIPTION)?).map_err(unusable)?;
        let activation = activation(&data)?;
        let layers = layers(entry(bytes, "policy.pth", MAX_WEIGHTS)?)?;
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
        Self::new(spec.features.clone(), spec.actions.clone(), &mlp)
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

/// The activation of a plain DQN. Anything else is refused by name.
fn activation(data: &Value) -> Result<Activation, LearnError> {
    let refuse = |cause: String| Err(unusable(format!("{cause}; {ADVICE}")));
    match data["policy_class"]["__module__"].as_str() {
        Some("stable_baselines3.dqn.policies") => {}
        Some("stable_baselines3.common.policies") => {
            let has = |key| data.get(key).is_some();
            let name = match (has("clip_range"), has("cg_max_steps")) {
                (true, _) => "PPO",
                (_, true) => "TRPO",
                _ => "A2C",
            };
            return refuse(format!("its algorithm is {name}, and only DQN is read"));
        }
        module => {
            let module = module.unwrap_or("an unknown module");
            let name = (module.strip_suffix(".policies"))
                .and_then(|package| package.rsplit('.').next())
                .map_or("unknown".to_owned(), str::to_uppercase);
            return refuse(format!(
                "its algorithm is {name}, from {module}, and only Stable-Baselines3's DQN is read"
            ));
        }
    }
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
        None | Some("ReLU") => Ok(Activation::Relu),
        Some("Tanh") => Ok(Activation::Tanh),
        Some(name) => refuse(format!(
            "it has the unknown layer {name}, where ReLU and Tanh are read"
        )),
    }
}

fn layers(checkpoint: Vec<u8>) -> Result<Vec<Layer>, LearnError> {
    let file = PytorchReader::from_bytes(checkpoint, None).map_err(unusable)?;
    let names = |index: usize| ["weight", "bias"].map(|part| format!("{LAYERS}.{index}.{part}"));
    let all = (0..).step_by(2).map(names);
    let known: Vec<_> = all.take_while(|n| file.get(&n[0]).is_some()).collect();
    let ours: HashSet<&String> = known.as_flattened().iter().collect();
    let is_unknown = |name: &String| !name.starts_with("q_net_target.") && !ours.contains(name);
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
