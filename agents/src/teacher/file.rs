//! A teacher's safetensors file. It is written in the oldest format that can say it.

use std::collections::HashMap;
use std::sync::Arc;

use ndarray::{Array, Array1, Array2, ArrayD, Dimension};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde::{Deserialize, Serialize};
use soundwood_envs::{self as envs, Control, Network, Precision};

use super::{Foreign, Function, Squash, Teacher, unusable};
use crate::network::{Activation, Layer, Mlp};
use crate::table::Table;
use crate::{LearnError, Normalization};

/// The format that brought statistics.
const NORMALIZED: u32 = 2;
/// The format that brought controls, chains and functions.
const LATEST: u32 = 3;

/// The file's metadata is one entry, since several would be written in a hash map's order.
const HEADER_KEY: &str = "soundwood";

/// The names of the tensors of a network, a critic and a chain, before each layer's number; and of a fingerprint.
const NETWORK: &str = "layers";
const CRITIC: &str = "critic";
const CHAIN: &str = "chain";
const FINGERPRINT: &str = "fingerprint";

#[derive(Serialize, Deserialize)]
struct Header {
    format: u32,
    features: Vec<String>,
    actions: Vec<String>,
    /// Each name, and the ends of its range that are finite.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    controls: Vec<(String, [Option<f64>; 2])>,
    /// Only a network has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    activation: Option<Activation>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    normalization: Option<Normalization>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    squash: Option<Squash>,
    /// A chain's precision, and each layer's activation.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    chain: Option<(Precision, Vec<envs::Activation>)>,
}

/// Each tensor's name, type, shape and bytes.
#[derive(Default)]
struct Tensors(Vec<(String, Dtype, Vec<usize>, Vec<u8>)>);

impl Tensors {
    fn add(&mut self, name: &str, array: ArrayD<f32>) {
        let bytes = array.iter().flat_map(|value| value.to_le_bytes()).collect();
        (self.0).push((name.to_owned(), Dtype::F32, array.shape().to_vec(), bytes));
    }

    fn add_layers(&mut self, prefix: &str, mlp: Mlp) -> Activation {
        for (index, Layer { weight, bias }) in mlp.layers.into_iter().enumerate() {
            self.add(&format!("{prefix}.{index}.weight"), weight.into_dyn());
            self.add(&format!("{prefix}.{index}.bias"), bias.into_dyn());
        }
        mlp.activation
    }

    fn add_chain(&mut self, network: &Network) -> (Precision, Vec<envs::Activation>) {
        for (index, layer) in network.layers.iter().enumerate() {
            for (part, values) in [("weight", &layer.weights), ("bias", &layer.bias)] {
                let bytes = values
                    .iter()
                    .flat_map(|value| value.to_le_bytes())
                    .collect();
                let name = format!("{CHAIN}.{index}.{part}");
                self.0.push((name, Dtype::F64, vec![values.len()], bytes));
            }
        }
        let activations = network.layers.iter().map(|layer| layer.activation);
        (network.precision, activations.collect())
    }
}

impl Teacher {
    /// The bytes of a safetensors file with `layers.N.weight` and `layers.N.bias`, and the same for a `critic` or a
    /// `chain`; or with a table's `observations` and `values`.
    pub fn to_safetensors(&self) -> Vec<u8> {
        let control = |Control { name, low, high }: &Control| {
            (
                name.clone(),
                [*low, *high].map(|end| end.is_finite().then_some(end)),
            )
        };
        let mut header = Header {
            format: match self.function {
                Function::Chain(_) | Function::Foreign(_) => LATEST,
                _ if !self.controls.is_empty() => LATEST,
                _ if self.normalization.is_some() => NORMALIZED,
                _ => 1,
            },
            features: self.features.clone(),
            actions: self.actions.clone(),
            controls: self.controls.iter().map(control).collect(),
            activation: None,
            normalization: self.normalization.clone(),
            squash: self.squash,
            chain: None,
        };
        let mut tensors = Tensors::default();
        match &self.function {
            Function::Network(network) => {
                header.activation = Some(tensors.add_layers(NETWORK, network.unpack()));
            }
            Function::Table(table) => {
                let [observations, values] = table.to_arrays(self.features.len());
                tensors.add("observations", observations.into_dyn());
                tensors.add("values", values.into_dyn());
            }
            Function::Chain(network) => header.chain = Some(tensors.add_chain(network)),
            Function::Foreign(Foreign { fingerprint, .. }) => {
                tensors.add(FINGERPRINT, Array1::from(fingerprint.clone()).into_dyn());
            }
        }
        if let Some(critic) = &self.critic {
            tensors.add_layers(CRITIC, critic.unpack());
        }
        let views = tensors.0.iter().map(|(name, kind, shape, bytes)| {
            let view = TensorView::new(*kind, shape.clone(), bytes);
            (name, view.expect("the bytes fill the shape"))
        });
        let header = serde_json::to_string(&header).expect("names serialise");
        safetensors::serialize(views, Some(HashMap::from([(HEADER_KEY.into(), header)])))
            .expect("the tensors are well formed")
    }

    pub fn from_safetensors(bytes: &[u8]) -> Result<Self, LearnError> {
        let broken = |error| unusable(format!("it is truncated, or no safetensors file ({error})"));
        let file = SafeTensors::deserialize(bytes).map_err(broken)?;
        let (_, metadata) = SafeTensors::read_metadata(bytes).map_err(broken)?;
        let header = (metadata.metadata().as_ref())
            .and_then(|entries| entries.get(HEADER_KEY))
            .ok_or_else(|| unusable("this safetensors file was not saved by soundwood"))?;
        let header: Header = serde_json::from_str(header).map_err(unusable)?;
        if !(1..=LATEST).contains(&header.format) {
            return Err(unusable(format!(
                "it has format {}, and this release reads formats 1 to {LATEST}",
                header.format
            )));
        }
        let control = |(name, [low, high]): (String, [Option<f64>; 2])| Control {
            name,
            low: low.unwrap_or(f64::NEG_INFINITY),
            high: high.unwrap_or(f64::INFINITY),
        };
        let controls = Vec::from_iter(header.controls.into_iter().map(control));
        let (features, actions) = (header.features, header.actions);
        if features.is_empty() || actions.is_empty() == controls.is_empty() {
            return Err(unusable(
                "it needs features, and either actions or controls",
            ));
        }
        let function = match (header.activation, header.chain) {
            (Some(activation), _) => {
                let mlp = layers(&file, NETWORK, activation)?;
                let critic = Some(layers(&file, CRITIC, activation)?);
                let critic = critic.filter(|critic| !critic.layers.is_empty());
                let teacher = match controls[..] {
                    [] => Self::new(features, actions, &mlp),
                    _ => Self::of_actor(&features, &controls, &mlp, header.squash, critic.as_ref()),
                };
                return teacher?.reading_through(header.normalization);
            }
            (None, Some((precision, activations))) => {
                let layer = |(index, activation)| {
                    Ok(envs::Layer {
                        weights: doubles(&file, &format!("{CHAIN}.{index}.weight"))?,
                        bias: doubles(&file, &format!("{CHAIN}.{index}.bias"))?,
                        activation,
                    })
                };
                let layers = activations.into_iter().enumerate().map(layer);
                let layers = layers.collect::<Result<_, LearnError>>()?;
                Function::Chain(Arc::new(Network { precision, layers }))
            }
            _ if file.tensor(FINGERPRINT).is_ok() => Function::Foreign(Foreign {
                code: None,
                fingerprint: tensor::<ndarray::Ix1>(&file, FINGERPRINT)?.to_vec(),
            }),
            _ => {
                let [seen, values]: [Array2<f32>; 2] =
                    [tensor(&file, "observations")?, tensor(&file, "values")?];
                if seen.ncols() != features.len()
                    || values.dim() != (seen.nrows(), actions.len())
                    || actions.is_empty()
                {
                    return Err(unusable("its table does not fit its features and actions"));
                }
                Function::Table(Table::from_arrays(seen.view(), values.view()))
            }
        };
        Self::of(&features, &actions, &controls, function).checked()
    }
}

fn layers(file: &SafeTensors, prefix: &str, activation: Activation) -> Result<Mlp, LearnError> {
    let layer = |index| {
        Ok(Layer {
            weight: tensor(file, &format!("{prefix}.{index}.weight"))?,
            bias: tensor(file, &format!("{prefix}.{index}.bias"))?,
        })
    };
    let tensors = file
        .names()
        .into_iter()
        .filter(|name| name.starts_with(prefix));
    let layers: Result<_, LearnError> = (0..tensors.count().div_ceil(2)).map(layer).collect();
    Ok(Mlp {
        layers: layers?,
        activation,
    })
}

fn view<'a>(file: &SafeTensors<'a>, name: &str, kind: Dtype) -> Result<TensorView<'a>, LearnError> {
    let view = file.tensor(name).map_err(unusable)?;
    match view.dtype() == kind {
        true => Ok(view),
        false => Err(unusable(format!("`{name}` is not float{}", kind.bitsize()))),
    }
}

fn tensor<D: Dimension>(file: &SafeTensors, name: &str) -> Result<Array<f32, D>, LearnError> {
    let view = view(file, name, Dtype::F32)?;
    array(name, view.shape(), view.data())
}

fn doubles(file: &SafeTensors, name: &str) -> Result<Vec<f64>, LearnError> {
    let words = view(file, name, Dtype::F64)?.data().as_chunks().0.iter();
    Ok(words.map(|&word| f64::from_le_bytes(word)).collect())
}

/// The tensor `name` from its little-endian bytes.
pub(crate) fn array<D: Dimension>(
    name: &str,
    shape: &[usize],
    bytes: &[u8],
) -> Result<Array<f32, D>, LearnError> {
    let words = bytes.as_chunks().0.iter();
    Array::from_shape_vec(shape, words.map(|&word| f32::from_le_bytes(word)).collect())
        .and_then(Array::into_dimensionality)
        .map_err(|_| unusable(format!("`{name}` has the shape {shape:?}")))
}
