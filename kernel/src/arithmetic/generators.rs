//! The error of a piece's state, as a zonotope that follows the dynamics, so that it is not boxed at each step.

use multiversion::multiversion;

use super::{dot, rounding, up};

/// More are not affordable with hundreds of variables.
const MAX_COLUMNS: usize = 640;

/// The set of `G ε + diag(loose) δ`, with each εⱼ and δᵢ in [-1, 1].
#[derive(Clone, Debug, Default)]
pub struct Generators {
    /// The columns of G, one after another.
    columns: Vec<f64>,
    /// Errors that have no column yet.
    loose: Vec<f64>,
    /// A bound on each variable's error; never 0.
    radii: Vec<f64>,
}

impl Generators {
    pub fn none(variables: usize) -> Self {
        Self {
            columns: Vec::new(),
            loose: vec![0.0; variables],
            radii: vec![up(0.0); variables],
        }
    }

    pub fn radii(&self) -> &[f64] {
        &self.radii
    }

    /// Each column, and each loose error as one.
    pub fn columns(&self) -> impl Iterator<Item = Vec<f64>> {
        let variables = self.loose.len();
        let own = move |at: usize| {
            (0..variables)
                .map(|i| f64::from(i == at) * self.loose[at])
                .collect()
        };
        let columns = self.columns.chunks_exact(variables).map(Vec::from);
        columns.chain((0..variables).map(own))
    }

    /// The same with every entry as a share of its variable's radius, to within one rounding.
    pub fn of_symbols(&self) -> impl Iterator<Item = Vec<f64>> {
        self.columns().map(|mut column| {
            column
                .iter_mut()
                .zip(&self.radii)
                .for_each(|(entry, radius)| *entry /= radius);
            column
        })
    }

    /// A bound on `Σ symbols[l] · e[l] / radii[l]` for each of its errors e.
    pub fn extent(&self, symbols: &[f64]) -> f64 {
        let weights = smallvec::SmallVec::<[f64; 16]>::from_iter(
            symbols
                .iter()
                .zip(&self.radii)
                .map(|(symbol, radius)| symbol / radius),
        );
        let columns = self
            .columns
            .chunks_exact(self.loose.len())
            .map(|column| dot(&weights, column).abs());
        let loose = weights
            .iter()
            .zip(&self.loose)
            .map(|(weight, loose)| weight.abs() * loose);
        let length = symbols.iter().map(|symbol| symbol.abs()).sum();
        up(columns.chain(loose).sum::<f64>() + rounding(symbols.len() + 3, length))
    }

    /// Adds errors along these columns. One that is `negligible` in every variable is boxed.
    pub fn add(&mut self, columns: &[f64], negligible: &[f64]) {
        for column in columns.chunks_exact(self.loose.len()) {
            let is_boxed = column
                .iter()
                .zip(negligible)
                .all(|(entry, negligible)| entry.abs() <= *negligible);
            for ((radius, loose), entry) in self.radii.iter_mut().zip(&mut self.loose).zip(column) {
                *radius = up(*radius + entry.abs());
                *loose = if is_boxed {
                    up(*loose + entry.abs())
                } else {
                    *loose
                };
            }
            self.columns.extend(column.iter().filter(|_| !is_boxed));
        }
    }

    pub fn bytes(&self) -> usize {
        8 * (self.columns.capacity() + 2 * self.loose.len())
    }

    /// Gives a variable an error of `radius` that is tied to nothing.
    pub fn replace(&mut self, variable: usize, radius: f64) {
        let variables = self.loose.len();
        self.columns
            .iter_mut()
            .skip(variable)
            .step_by(variables)
            .for_each(|entry| *entry = 0.0);
        (self.loose[variable], self.radii[variable]) = (radius, up(radius));
    }

    /// Becomes a set that contains `Σ symbols[i][l] · e[l] / radii[l] ± remainders[i]` for each of its errors e.
    ///
    /// `symbols` has a row for each variable, and is overwritten. Loose errors get columns of their own once one
    /// of them exceeds its `negligible`. There are at most `order` columns for each variable.
    pub fn advance(
        &mut self,
        symbols: &mut [f64],
        remainders: &[f64],
        (negligible, order): (&[f64], usize),
    ) {
        let variables = self.loose.len();
        let is_due =
            (self.loose.iter().zip(negligible)).any(|(loose, negligible)| loose > negligible);
        let most = (order.min(MAX_COLUMNS) * variables)
            .min(MAX_COLUMNS)
            .max(4 * variables);
        if self.columns.len() + usize::from(is_due) * variables * variables > most * variables {
            self.reduce((most - variables) / 2);
        }
        if is_due {
            for (variable, loose) in self.loose.iter_mut().enumerate() {
                let loose = std::mem::take(loose);
                self.columns
                    .extend((0..variables).map(|i| if i == variable { loose } else { 0.0 }));
            }
        }
        transform(self, symbols, remainders);
    }

    /// Keeps the `kept` columns that make up most of the radii, and encloses the others in a box that is turned to fit them.
    fn reduce(&mut self, kept: usize) {
        let variables = self.loose.len();
        let mut columns: Vec<(f64, &[f64])> = self
            .columns
            .chunks_exact(variables)
            .map(|g| {
                (
                    g.iter()
                        .zip(&self.radii)
                        .map(|(entry, radius)| entry.abs() / radius)
                        .sum(),
                    g,
                )
            })
            .collect();
        columns.sort_by(|a, b| b.0.total_cmp(&a.0));
        let others: Vec<f64> = columns[kept..]
            .iter()
            .flat_map(|column| column.1)
            .copied()
            .collect();
        let mut reduced: Vec<f64> = columns[..kept]
            .iter()
            .flat_map(|column| column.1)
            .copied()
            .collect();

        // Each column is Σ (q·g) q plus a residual that is measured, so the axes need not be exactly orthonormal.
        let axes = super::matrix::principal_axes(&others, variables);
        let mut extents = vec![0.0; variables];
        let mut residuals = vec![0.0; variables];
        for column in others.chunks_exact(variables) {
            let mut residual = smallvec::SmallVec::<[f64; 16]>::from_slice(column);
            let mut size: f64 = column.iter().map(|entry| entry.abs()).sum();
            for (axis, extent) in axes.chunks_exact(variables).zip(&mut extents) {
                let along = dot(axis, column);
                residual
                    .iter_mut()
                    .zip(axis)
                    .for_each(|(residual, q)| *residual -= along * q);
                *extent += along.abs();
                // No entry of an axis is above 2.
                size += 2.0 * along.abs();
            }
            for (sum, residual) in residuals.iter_mut().zip(residual) {
                *sum += residual.abs() + rounding(variables + 3, size);
            }
        }
        for (axis, extent) in axes.chunks_exact(variables).zip(extents) {
            reduced.extend(axis.iter().map(|q| q * up(extent)));
        }
        self.columns = reduced;
        // The radii stay: they bound the true errors, which the models' symbols stand for.
        for (loose, residual) in self.loose.iter_mut().zip(residuals) {
            *loose = up(*loose + residual);
        }
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn transform(errors: &mut Generators, symbols: &mut [f64], remainders: &[f64]) {
    match errors.loose.len() {
        2 => errors.transform(2, symbols, remainders),
        4 => errors.transform(4, symbols, remainders),
        variables => errors.transform(variables, symbols, remainders),
    }
}

impl Generators {
    #[inline(always)]
    fn transform(&mut self, variables: usize, jacobian: &mut [f64], remainders: &[f64]) {
        type Column = smallvec::SmallVec<[f64; 16]>;
        let jacobian = &mut jacobian[..variables * variables];
        let (loose, radii) = (&mut self.loose[..variables], &mut self.radii[..variables]);
        for row in jacobian.chunks_exact_mut(variables) {
            row.iter_mut()
                .zip(&*radii)
                .for_each(|(entry, radius)| *entry /= radius);
        }
        let mut buffer = Column::from_slice(loose);
        let old = &mut buffer[..variables];
        // What each variable's error is at most before the step, in this set as it is now.
        let mut sums = Column::from_slice(loose);
        let before = &mut sums[..variables];
        radii.fill(0.0);
        for column in self.columns.chunks_exact_mut(variables) {
            old.copy_from_slice(column);
            for (i, row) in jacobian.chunks_exact(variables).enumerate() {
                column[i] = dot(row, old);
                before[i] += old[i].abs();
                radii[i] += column[i].abs();
            }
        }
        old.copy_from_slice(loose);
        for (i, row) in jacobian.chunks_exact(variables).enumerate() {
            let spread = |sizes: &[f64]| {
                row.iter()
                    .zip(sizes)
                    .map(|(j, size)| j.abs() * size)
                    .sum::<f64>()
            };
            loose[i] = up(spread(old) + remainders[i] + rounding(variables + 1, spread(before)));
            radii[i] = up(radii[i] + loose[i]);
        }
    }
}
