//! Reads a chain of dense layers from an ONNX file. The messages are those of `onnx.proto`, with the fields that matter.

use std::collections::HashMap;
use std::sync::Arc;

use prost::Message;
use soundwood_envs::{Action, Activation, Law, Layer, MAX_NEURONS, MAX_WIDTH, Network, Precision};

use crate::{Node, Numbered, Tree, TreeError};

#[derive(Message)]
struct Model {
    #[prost(message, optional, tag = "7")]
    graph: Option<Graph>,
}

#[derive(Message)]
struct Graph {
    #[prost(message, repeated, tag = "1")]
    nodes: Vec<Operator>,
    #[prost(message, repeated, tag = "5")]
    constants: Vec<Tensor>,
    #[prost(message, repeated, tag = "11")]
    inputs: Vec<Port>,
    #[prost(message, repeated, tag = "12")]
    outputs: Vec<Port>,
}

#[derive(Message)]
struct Port {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(message, optional, tag = "2")]
    kind: Option<Kind>,
}

#[derive(Message)]
struct Kind {
    #[prost(message, optional, tag = "1")]
    tensor: Option<TensorKind>,
}

#[derive(Message)]
struct TensorKind {
    #[prost(message, optional, tag = "2")]
    shape: Option<Shape>,
}

#[derive(Message)]
struct Shape {
    #[prost(message, repeated, tag = "1")]
    sides: Vec<Side>,
}

#[derive(Message)]
struct Side {
    #[prost(int64, tag = "1")]
    length: i64,
}

impl Port {
    /// How many numbers it holds. A side with no length is a batch of one.
    fn size(&self) -> Option<usize> {
        let shape = self.kind.as_ref()?.tensor.as_ref()?.shape.as_ref()?;
        shape.sides.iter().try_fold(1usize, |size, side| {
            size.checked_mul(side.length.max(1) as usize)
        })
    }
}

#[derive(Message)]
struct Operator {
    #[prost(string, repeated, tag = "1")]
    inputs: Vec<String>,
    #[prost(string, repeated, tag = "2")]
    outputs: Vec<String>,
    #[prost(string, tag = "4")]
    kind: String,
    #[prost(message, repeated, tag = "5")]
    attributes: Vec<Attribute>,
    #[prost(string, tag = "7")]
    domain: String,
}

#[derive(Message)]
struct Attribute {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(float, tag = "2")]
    real: f32,
    #[prost(int64, tag = "3")]
    whole: i64,
    #[prost(bytes = "vec", tag = "4")]
    text: Vec<u8>,
    #[prost(message, optional, tag = "5")]
    tensor: Option<Tensor>,
    #[prost(int64, repeated, tag = "8")]
    wholes: Vec<i64>,
}

#[derive(Message)]
struct Tensor {
    #[prost(int64, repeated, tag = "1")]
    shape: Vec<i64>,
    #[prost(int32, tag = "2")]
    kind: i32,
    #[prost(float, repeated, tag = "4")]
    floats: Vec<f32>,
    #[prost(string, tag = "8")]
    name: String,
    #[prost(bytes = "vec", tag = "9")]
    raw: Vec<u8>,
    #[prost(double, repeated, tag = "10")]
    doubles: Vec<f64>,
}

/// ONNX's codes for the two kinds of number that we read.
const FLOAT: i32 = 1;
const DOUBLE: i32 = 11;

impl Tensor {
    fn values(&self) -> Result<Vec<f64>, String> {
        let values: Vec<f64> = match self.kind {
            FLOAT => (self
                .raw
                .as_chunks()
                .0
                .iter()
                .map(|bytes| f32::from_le_bytes(*bytes)))
            .chain(self.floats.iter().copied())
            .map(f64::from)
            .collect(),
            DOUBLE => (self
                .raw
                .as_chunks()
                .0
                .iter()
                .map(|bytes| f64::from_le_bytes(*bytes)))
            .chain(self.doubles.iter().copied())
            .collect(),
            _ => return Err(format!("`{}` is neither float32 nor float64", self.name)),
        };
        let count = self.shape.iter().try_fold(1i64, |count, &side| {
            count.checked_mul(side).filter(|_| side > 0)
        });
        match count == Some(values.len() as i64) {
            true => Ok(values),
            false => Err(format!(
                "`{}` does not hold the numbers of its shape {:?}; weights must be inside the file",
                self.name, self.shape
            )),
        }
    }
}

/// The layers so far.
struct Chain<'a> {
    constants: HashMap<&'a str, &'a Tensor>,
    layers: Vec<Layer>,
    /// Whether the last layer is a bare product, to which a bias may still be added.
    is_bare: bool,
    precision: Precision,
}

impl<'a> Chain<'a> {
    fn constant(&mut self, name: Option<&String>) -> Result<(Vec<f64>, &'a [i64]), String> {
        let tensor = name
            .and_then(|name| self.constants.get(name.as_str()))
            .ok_or("it needs a constant operand: the graph must be one chain")?;
        if tensor.kind == FLOAT {
            self.precision = Precision::Float32;
        }
        Ok((tensor.values()?, &tensor.shape))
    }

    /// `weights` has a row for each output if it `is_transposed`, and else for each input.
    fn product(&mut self, weights: Vec<f64>, rows: i64, is_transposed: bool) {
        let (rows, columns) = (rows as usize, weights.len() / rows as usize);
        let (weights, width) = match is_transposed {
            true => (
                (0..weights.len())
                    .map(|at| weights[at % rows * columns + at / rows])
                    .collect(),
                rows,
            ),
            false => (weights, columns),
        };
        self.layers.push(Layer {
            weights,
            bias: vec![0.0; width],
            activation: Activation::Identity,
        });
        self.is_bare = true;
    }

    /// One number stands for all, where the width is known.
    fn spread(&self, values: Vec<f64>) -> Vec<f64> {
        match (self.layers.last(), &values[..]) {
            (Some(layer), &[value]) => vec![value; layer.bias.len()],
            _ => values,
        }
    }

    fn scale(&mut self, factors: Vec<f64>) -> Result<(), String> {
        let factors = self.spread(factors);
        let width = factors.len();
        if width > MAX_WIDTH {
            return Err(format!("it has more than {MAX_WIDTH} numbers"));
        }
        let mut weights = vec![0.0; width * width];
        (0..width).for_each(|at| weights[at * (width + 1)] = factors[at]);
        self.product(weights, width as i64, false);
        Ok(())
    }

    fn add(&mut self, bias: Vec<f64>) -> Result<(), String> {
        let bias = self.spread(bias);
        if bias.iter().all(|&bias| bias == 0.0) {
            return Ok(());
        } else if !self.is_bare {
            self.scale(vec![1.0; bias.len()])?;
        }
        let layer = self
            .layers
            .last_mut()
            .filter(|layer| layer.bias.len() == bias.len());
        layer
            .ok_or("its constant does not fit the layer before")?
            .bias = bias;
        self.is_bare = false;
        Ok(())
    }

    fn activate(&mut self, activation: Activation) -> Result<(), String> {
        if self
            .layers
            .last()
            .ok_or("it comes before any layer")?
            .activation
            != Activation::Identity
        {
            self.scale(vec![1.0])?;
        }
        self.layers.last_mut().expect("there is a layer").activation = activation;
        self.is_bare = false;
        Ok(())
    }

    /// Appends an operator, whose first input is the chain's end.
    fn follow(&mut self, operator: &Operator, inputs: &[String]) -> Result<(), String> {
        let attribute = |name: &str| {
            operator
                .attributes
                .iter()
                .find(|attribute| attribute.name == name)
        };
        let is_plain = |attribute: &Attribute| match attribute.name.as_str() {
            "alpha" | "beta" => attribute.real == 1.0,
            "transA" => attribute.whole == 0,
            "group" => attribute.whole == 1,
            "pads" => attribute.wholes.iter().all(|&pad| pad == 0),
            "dilations" | "strides" => attribute.wholes.iter().all(|&step| step == 1),
            "auto_pad" => !attribute.text.starts_with(b"SAME"),
            _ => true,
        };
        let kind = operator.kind.as_str();
        if let Some(odd) = operator
            .attributes
            .iter()
            .find(|attribute| !is_plain(attribute))
            .filter(|_| ["Gemm", "Conv"].contains(&kind))
        {
            return Err(format!("its `{}` is not that of a dense layer", odd.name));
        }
        match kind {
            "Gemm" | "MatMul" | "Conv" => {
                let (weights, shape) = self.constant(inputs.get(1))?;
                if shape.len() != 2 && (kind != "Conv" || shape.is_empty()) {
                    return Err("its weights are no matrix".into());
                }
                self.product(weights, shape[0], kind == "Conv" || attribute("transB").is_some_and(|flag| flag.whole != 0));
                match inputs.get(2).filter(|name| !name.is_empty()) {
                    Some(bias) => self.constant(Some(bias)).and_then(|bias| self.add(bias.0)),
                    None => Ok(()),
                }
            }
            "Add" | "Sub" | "Mul" => {
                let (values, _) = self.constant(inputs.get(1))?;
                match kind {
                    "Mul" => self.scale(values),
                    "Add" => self.add(values),
                    _ => self.add(values.iter().map(|value| -value).collect()),
                }
            }
            "Relu" => self.activate(Activation::Relu),
            "Tanh" => self.activate(Activation::Tanh),
            "Sigmoid" => self.activate(Activation::Sigmoid),
            "Flatten" | "Reshape" | "Squeeze" | "Unsqueeze" | "Identity" => Ok(()),
            _ => Err("only Gemm, MatMul, Conv over the whole input, Add, Sub, Mul, Relu, Tanh, Sigmoid and changes of shape are read".into()),
        }
    }
}

fn read(bytes: &[u8]) -> Result<Network, String> {
    let model = Model::decode(bytes)
        .map_err(|error| format!("this is no whole ONNX file: is it truncated? ({error})"))?;
    let graph = model.graph.ok_or("this ONNX file has no graph")?;
    let constants = graph
        .constants
        .iter()
        .map(|tensor| (tensor.name.as_str(), tensor))
        .collect();
    let mut chain = Chain {
        constants,
        layers: Vec::new(),
        is_bare: false,
        precision: Precision::Float64,
    };
    let inputs = Vec::from_iter(
        graph
            .inputs
            .iter()
            .filter(|port| !chain.constants.contains_key(port.name.as_str())),
    );
    let ([input], [output]) = (&inputs[..], &graph.outputs[..]) else {
        return Err(format!(
            "the graph has {} inputs and {} outputs, and needs one of each",
            inputs.len(),
            graph.outputs.len()
        ));
    };
    let mut end = &input.name;
    for operator in &graph.nodes {
        let refused =
            |cause: &str| format!("cannot read the operator `{}`: {cause}", operator.kind);
        let (Some(result), "" | "ai.onnx") = (operator.outputs.first(), operator.domain.as_str())
        else {
            return Err(refused("it is not one of ONNX's own"));
        };
        if let (
            "Constant",
            [
                Attribute {
                    tensor: Some(tensor),
                    ..
                },
            ],
        ) = (operator.kind.as_str(), &operator.attributes[..])
        {
            chain.constants.insert(result, tensor);
            continue;
        }
        let mut inputs = operator.inputs.clone();
        if ["Add", "Mul"].contains(&operator.kind.as_str()) && inputs.last() == Some(end) {
            inputs.reverse();
        }
        if inputs.first() != Some(end) {
            return Err(refused(
                "it does not follow the one before: the graph must be one chain",
            ));
        }
        chain
            .follow(operator, &inputs)
            .map_err(|cause| refused(&cause))?;
        if chain
            .layers
            .iter()
            .map(|layer| layer.bias.len())
            .sum::<usize>()
            > MAX_NEURONS
        {
            return Err(format!(
                "the network is past the limit of {MAX_NEURONS} neurons"
            ));
        }
        end = result;
    }
    // No operator that is read drops a number, so a broadcast or a sliding kernel shows in these sizes.
    if let (Some(first), Some(last)) = (chain.layers.first(), chain.layers.last()) {
        let [taken, given] = [first.weights.len() / first.bias.len(), last.bias.len()];
        if [input.size(), output.size()] != [Some(taken), Some(given)] {
            return Err(format!(
                "as dense layers the graph takes {taken} numbers and gives {given}, but its input and output are not declared so, with a batch of one"
            ));
        }
    }
    match *end == output.name {
        true => Ok(Network {
            precision: chain.precision,
            layers: chain.layers,
        }),
        false => Err("the graph's output is not that of its last operator".into()),
    }
}

impl Tree {
    /// The policy whose one leaf is this file's network. Its features and controls have only numbers.
    pub fn from_onnx(bytes: &[u8]) -> Result<Self, TreeError> {
        let network = read(bytes).map_err(TreeError::Invalid)?;
        let names = |kind: Numbered, count| (0..count).map(|at| kind.name(at)).collect();
        let outputs = network.outputs();
        let (features, controls) = (
            names(Numbered::FEATURE, network.inputs()),
            names(Numbered::CONTROL, outputs),
        );
        Self::of_controls(
            features,
            controls,
            &[Law::Network(Arc::new(network))],
            &[],
            &[Node::Leaf(Action(0))],
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A graph of one operator, given the shapes of its input, its constant and its output, and its strides.
    fn graph(kind: &str, [input, constant, output]: [&[i64]; 3], stride: i64) -> Vec<u8> {
        let port = |name: &str, shape: &[i64]| {
            let sides = shape.iter().map(|&length| Side { length }).collect();
            let tensor = Some(TensorKind {
                shape: Some(Shape { sides }),
            });
            Port {
                name: name.into(),
                kind: Some(Kind { tensor }),
            }
        };
        let strides = Attribute {
            name: "strides".into(),
            wholes: vec![stride],
            ..Attribute::default()
        };
        let graph = Graph {
            nodes: vec![Operator {
                inputs: vec!["x".into(), "w".into()],
                outputs: vec!["y".into()],
                kind: kind.into(),
                attributes: Vec::from_iter((kind == "Conv").then_some(strides)),
                domain: String::new(),
            }],
            constants: vec![Tensor {
                shape: constant.into(),
                kind: FLOAT,
                floats: vec![0.5; constant.iter().product::<i64>() as usize],
                name: "w".into(),
                ..Tensor::default()
            }],
            inputs: vec![port("x", input)],
            outputs: vec![port("y", output)],
        };
        Model { graph: Some(graph) }.encode_to_vec()
    }

    #[test]
    fn a_sliding_kernel_and_a_broadcast_are_no_dense_layers() {
        let refuses = |kind, shapes, stride, cause: &str| {
            let error = read(&graph(kind, shapes, stride)).unwrap_err();
            assert!(error.contains(cause), "{error}");
        };
        assert!(read(&graph("Conv", [&[1, 1, 4], &[3, 1, 4], &[1, 3, 1]], 1)).is_ok());
        refuses("Conv", [&[1, 1, 4], &[3, 1, 2], &[1, 3, 1]], 3, "`strides`");
        refuses("Conv", [&[1, 1, 4], &[3, 1, 2], &[1, 3, 3]], 1, "takes 2");
        refuses("MatMul", [&[2, 2], &[2, 1], &[2, 1]], 1, "takes 2");
        for kind in ["Add", "Mul"] {
            assert!(read(&graph(kind, [&[1, 2], &[2], &[1, 2]], 1)).is_ok());
            refuses(kind, [&[1, 2], &[2, 1], &[2, 2]], 1, "gives 2");
        }
    }
}
