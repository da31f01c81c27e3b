//! A network laid out for the kernels, with its forward and backward passes.

use ndarray::{Array1, Array2, ArrayView2, Axis};

use super::kernels::{self, Panels, Sparse, WIDTH, ZERO};
use super::{Activation, Layer, Mlp};

#[derive(Clone, Debug)]
pub struct PackedLayer {
    /// `[inputs, outputs]` in a hidden layer, and `[outputs, inputs]` in the last.
    pub weight: Panels,
    pub bias: Panels,
}

/// Padding units have zero weights on both sides, and so never get a gradient.
#[derive(Clone, Debug)]
pub struct Packed {
    hidden: Vec<PackedLayer>,
    last: PackedLayer,
    /// From the features to the actions.
    widths: Vec<usize>,
    activation: Activation,
}

/// The buffers of a forward and a backward pass, kept so that a step allocates nothing.
#[derive(Debug, Default)]
pub struct Pass {
    /// Each hidden layer's input and output.
    layers: Vec<(Sparse, Panels)>,
    /// The loss's gradient at a layer's outputs.
    delta: Panels,
    sparse: Sparse,
    transposed: Panels,
}

impl Packed {
    /// `mlp` must have a hidden layer, and shapes that chain.
    pub fn new(mlp: &Mlp) -> Self {
        let pack = |weight: ArrayView2<f32>, layer: &Layer| PackedLayer {
            weight: Panels::from_matrix(weight),
            bias: Panels::from_matrix(layer.bias.view().insert_axis(Axis(0))),
        };
        let (last, hidden) = mlp.layers.split_last().expect("a network has layers");
        let mut widths = vec![mlp.layers[0].weight.ncols()];
        widths.extend(mlp.layers.iter().map(|layer| layer.bias.len()));
        Self {
            hidden: (hidden.iter().map(|layer| pack(layer.weight.t(), layer))).collect(),
            last: pack(last.weight.view(), last),
            widths,
            activation: mlp.activation,
        }
    }

    pub fn unpack(&self) -> Mlp {
        let unpack = |(index, layer): (usize, &PackedLayer)| {
            let (inputs, outputs) = (self.widths[index], self.widths[index + 1]);
            let weight = |(output, input)| match index < self.hidden.len() {
                true => layer.weight.get(input, output),
                false => layer.weight.get(output, input),
            };
            Layer {
                weight: Array2::from_shape_fn((outputs, inputs), weight),
                bias: Array1::from_shape_fn(outputs, |output| layer.bias.get(0, output)),
            }
        };
        let layers = self.hidden.iter().chain([&self.last]);
        Mlp {
            layers: layers.enumerate().map(unpack).collect(),
            activation: self.activation,
        }
    }

    pub fn outputs(&self) -> usize {
        self.last.weight.rows()
    }

    pub fn tensors(&self) -> impl Iterator<Item = &Panels> {
        let layers = self.hidden.iter().chain([&self.last]);
        layers.flat_map(|layer| [&layer.weight, &layer.bias])
    }

    pub fn tensors_mut(&mut self) -> impl Iterator<Item = &mut Panels> {
        let layers = self.hidden.iter_mut().chain([&mut self.last]);
        layers.flat_map(|layer| [&mut layer.weight, &mut layer.bias])
    }

    /// Writes each row's outputs to `values`. A row's outputs do not depend on the other rows.
    pub fn forward(&self, observations: ArrayView2<f32>, pass: &mut Pass, values: &mut [f32]) {
        let rows = observations.nrows();
        pass.layers.resize_with(self.hidden.len(), Default::default);
        let mut previous: Option<&Panels> = None;
        for (layer, (input, output)) in self.hidden.iter().zip(&mut pass.layers) {
            match previous {
                None => input.set_from_matrix(observations),
                Some(previous) => input.set_from_panels(previous, rows),
            }
            output.reserve(rows, layer.weight.count());
            let floor = match self.activation {
                Activation::Relu => 0.0,
                Activation::Tanh => f32::NEG_INFINITY,
            };
            kernels::product(input, &layer.weight, Some(&layer.bias), floor, output);
            if self.activation == Activation::Tanh {
                for panel in 0..output.count() {
                    for block in &mut output.panel_mut(panel)[..rows] {
                        block.0 = block.0.map(f32::tanh);
                    }
                }
            }
            previous = Some(output);
        }
        let features = previous.expect("a network has a hidden layer");
        kernels::narrow_product(features, &self.last.weight, &self.last.bias, values);
    }

    /// The gradient after a `forward` on `pass`. For each row, `errors` names the one output
    /// that the loss depends on, and the loss's slope there.
    pub fn backward(&self, errors: &[(usize, f32)], pass: &mut Pass, gradient: &mut Packed) {
        const NO_FLOOR: f32 = f32::NEG_INFINITY;
        let rows = errors.len();
        let Pass {
            layers,
            delta,
            sparse,
            transposed,
        } = pass;
        let biases = gradient.last.bias.all_mut();
        biases.fill(ZERO);
        for &(output, error) in errors {
            biases[output / WIDTH].0[output % WIDTH] += error;
        }
        let (features, weight) = (&layers[layers.len() - 1].1, &self.last.weight);
        delta.reserve(rows, weight.count());
        kernels::narrow_backward(errors, features, weight, &mut gradient.last.weight, delta);

        let relu = self.activation == Activation::Relu;
        for (index, (input, output)) in layers.iter().enumerate().rev() {
            let (weight, gradient) = (&self.hidden[index].weight, &mut gradient.hidden[index]);
            kernels::through_activation(relu, output, rows, delta, &mut gradient.bias);
            // ∂weight = inputᵀ · delta
            sparse.set_transposed(input, weight.rows());
            kernels::product(sparse, delta, None, NO_FLOOR, &mut gradient.weight);
            if index > 0 {
                // ∂input = delta · weightᵀ
                let panels = weight.rows().div_ceil(WIDTH);
                sparse.set_from_panels(delta, rows);
                transposed.reserve(weight.count() * WIDTH, panels);
                kernels::transpose_for(sparse, weight, transposed);
                delta.reserve(rows, panels);
                kernels::product(sparse, transposed, None, NO_FLOOR, delta);
            }
        }
    }
}
