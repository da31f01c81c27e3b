//! Small positive definite matrices, for regressions and for CMA-ES.

/// The lower triangle, by rows.
#[derive(Clone, Debug)]
pub struct Symmetric(Vec<Vec<f64>>);

/// A lower triangular L, by rows, that stands for L Lᵀ.
pub struct Cholesky(Vec<Vec<f64>>);

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

impl Symmetric {
    pub fn from_fn(size: usize, entry: impl Fn(usize, usize) -> f64) -> Self {
        Self(
            (0..size)
                .map(|i| (0..=i).map(|j| entry(i, j)).collect())
                .collect(),
        )
    }

    pub fn diagonal(size: usize, value: f64) -> Self {
        Self::from_fn(size, |i, j| if i == j { value } else { 0.0 })
    }

    pub fn scale(&mut self, factor: f64) {
        self.0.iter_mut().flatten().for_each(|x| *x *= factor);
    }

    /// Adds `factor · v vᵀ`.
    #[inline]
    pub fn add_square(&mut self, factor: f64, v: &[f64]) {
        for (row, x) in self.0.iter_mut().zip(v) {
            (row.iter_mut().zip(v)).for_each(|(sum, y)| *sum += factor * x * y);
        }
    }

    pub fn cholesky(&self) -> Cholesky {
        let mut rows: Vec<Vec<f64>> = Vec::new();
        for own in &self.0 {
            let mut row = Vec::with_capacity(own.len());
            for (above, entry) in rows.iter().zip(own) {
                row.push((entry - dot(&row, above)) / above[row.len()]);
            }
            // Rounding may leave a matrix that is nearly singular just short of definite.
            row.push((own[row.len()] - dot(&row, &row)).max(1e-14).sqrt());
            rows.push(row);
        }
        Cholesky(rows)
    }
}

impl Cholesky {
    /// L v.
    pub fn times(&self, v: &[f64]) -> Vec<f64> {
        self.0.iter().map(|row| dot(row, v)).collect()
    }

    /// The x with L Lᵀ x = v.
    pub fn solve(&self, mut v: Vec<f64>) -> Vec<f64> {
        for (i, row) in self.0.iter().enumerate() {
            v[i] = (v[i] - dot(&row[..i], &v)) / row[i];
        }
        for (i, row) in self.0.iter().enumerate().rev() {
            v[i] /= row[i];
            (0..i).for_each(|j| v[j] -= row[j] * v[i]);
        }
        v
    }
}
