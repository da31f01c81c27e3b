//! A network laid out for the kernels, with its forward and backward passes.

use ndarray::{Array1, Array2, ArrayView2, Axis};

use super::kernels;
use super::panels::{Panels, Sparse, WIDTH, ZERO};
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
    /// The observations, then each hidden layer's outputs.
    layers: Vec<Sparse>,
    /// The loss's gradient at each hidden layer's outputs.
    deltas: Vec<Sparse>,
    /// Room for each hidden layer's transposed weights.
    transposed: Vec<Panels>,
    /// Room for a layer's masks, column by column.
    columns: Vec<[u64; WIDTH]>,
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
        let depth = self.hidden.len();
        pass.layers.resize_with(depth + 1, Sparse::default);
        pass.layers[0].set_from(observations);
        for (layers, PackedLayer { weight, bias }) in (1..).zip(&self.hidden) {
            let (before, after) = pass.layers.split_at_mut(layers);
            let (input, output) = (&before[layers - 1], &mut after[0]);
            output.reshape(input.rows, weight.count());
            kernels::product(input, weight, Some(bias), &mut output.values);
            kernels::activate(self.activation, output);
        }
        let PackedLayer { weight, bias } = &self.last;
        kernels::narrow_product(&pass.layers[depth].values, weight, 0, Some(bias), values);
    }

    /// The gradient after a `forward` on `pass`. For each row, `errors` names equally many outputs
    /// that the loss depends on, and the loss's slope at each. Unless it is `whole`, only `pass` is of use afterwards.
    pub fn backward(
        &self,
        errors: &[(usize, f32)],
        pass: &mut Pass,
        gradient: &mut Packed,
        whole: bool,
    ) {
        let depth = self.hidden.len();
        pass.deltas.resize_with(depth, Sparse::default);
        pass.transposed.resize_with(depth, Panels::default);
        for (delta, layer) in pass.deltas.iter_mut().zip(&self.hidden) {
            delta.reshape(pass.layers[0].rows, layer.weight.count());
        }
        let biases = gradient.last.bias.all_mut();
        biases.fill(ZERO);
        for &(output, error) in errors {
            biases[output / WIDTH].0[output % WIDTH] += error;
        }
        kernels::narrow_backward(
            errors.chunks(errors.len() / pass.layers[0].rows),
            &pass.layers[depth].values,
            &self.last.weight,
            &mut gradient.last.weight,
            &mut pass.deltas[depth - 1].values,
        );
        for index in (0..depth).rev() {
            let (input, output) = (&pass.layers[index], &pass.layers[index + 1]);
            let (weight, gradient) = (&self.hidden[index].weight, &mut gradient.hidden[index]);
            let (earlier, rest) = pass.deltas.split_at_mut(index);
            let delta = &mut rest[0];
            kernels::through_activation(self.activation, output, delta, &mut gradient.bias);
            // ∂weight = inputᵀ · delta
            if whole {
                kernels::transposed_product(
                    input,
                    &delta.values,
                    &mut pass.columns,
                    &mut gradient.weight,
                );
            }
            if let Some(earlier) = earlier.last_mut() {
                // ∂input = delta · weightᵀ
                let transposed = &mut pass.transposed[index];
                transposed.reserve(weight.count() * WIDTH, earlier.values.count());
                kernels::transpose_for(delta, weight, transposed);
                kernels::product(delta, transposed, None, &mut earlier.values);
            }
        }
    }

    /// After a `backward` on `pass`: for each row, the loss's slope along each of the last few inputs.
    pub fn input_slopes(&self, pass: &Pass, slopes: &mut [f32]) {
        let first = self.widths[0] - slopes.len() / pass.layers[0].rows;
        kernels::narrow_product(
            &pass.deltas[0].values,
            &self.hidden[0].weight,
            first,
            None,
            slopes,
        );
    }
}
