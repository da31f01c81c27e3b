//! Convex polyhedra over the rationals, with strict and weak faces, by Fourier-Motzkin elimination.

use std::cell::Cell;

use dashu_int::ops::Abs;
use dashu_ratio::RBig;

thread_local! {
    /// How many more faces may be made. Elimination can make exponentially many.
    static FUEL: Cell<usize> = const { Cell::new(usize::MAX) };
}

/// Runs `body`, and returns its result and how many faces it made; `None` if that would be more than `most`.
/// Once they are used up, operations give nonsense at once, which is why the result is withheld.
pub fn limited<T>(most: usize, body: impl FnOnce() -> T) -> Option<(T, usize)> {
    let outer = FUEL.replace(most);
    let result = body();
    let left = FUEL.replace(outer);
    (left > 0).then_some((result, most - left))
}

/// Returns whether there was fuel for so many faces.
fn burn(faces: usize) -> bool {
    FUEL.set(FUEL.get().saturating_sub(faces));
    FUEL.get() > 0
}

/// `slopes · x + constant`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Form {
    pub slopes: Vec<RBig>,
    pub constant: RBig,
}

impl Form {
    pub fn constant(dimension: usize, constant: RBig) -> Self {
        Self {
            slopes: vec![RBig::ZERO; dimension],
            constant,
        }
    }

    pub fn variable(dimension: usize, variable: usize) -> Self {
        let mut form = Self::constant(dimension, RBig::ZERO);
        form.slopes[variable] = RBig::ONE;
        form
    }

    pub fn as_constant(&self) -> Option<&RBig> {
        self.slopes
            .iter()
            .all(RBig::is_zero)
            .then_some(&self.constant)
    }

    pub fn scaled(&self, factor: &RBig) -> Self {
        Self {
            slopes: self.slopes.iter().map(|slope| slope * factor).collect(),
            constant: &self.constant * factor,
        }
    }

    pub fn negated(&self) -> Self {
        self.scaled(&RBig::NEG_ONE)
    }

    pub fn plus(&self, other: &Self) -> Self {
        let slopes = self
            .slopes
            .iter()
            .zip(&other.slopes)
            .map(|(a, b)| a + b)
            .collect();
        Self {
            slopes,
            constant: &self.constant + &other.constant,
        }
    }

    pub fn minus(&self, other: &Self) -> Self {
        self.plus(&other.negated())
    }

    /// `self <= 0`, or if `strict` `self < 0`.
    pub fn below_zero(self, strict: bool) -> Face {
        Face { form: self, strict }
    }
}

/// The points where `form <= 0`, or if `strict` where `form < 0`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Face {
    pub form: Form,
    pub strict: bool,
}

impl Face {
    /// All other points.
    pub fn complement(&self) -> Self {
        self.form.negated().below_zero(!self.strict)
    }
}

/// The faces are sorted, scaled so that their first slope is ±1, and no two have the same slopes. Never empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Polyhedron(Vec<Face>);

/// One end of a range, and whether it is left out.
pub type End = Option<(RBig, bool)>;

impl Polyhedron {
    pub fn faces(&self) -> &[Face] {
        &self.0
    }

    /// Adds a face. Returns `None` if it has no slope and is false.
    fn add(&mut self, face: Face) -> Option<()> {
        let Some(first) = face.form.slopes.iter().find(|slope| !slope.is_zero()) else {
            return (face.form.constant < RBig::ZERO
                || (face.form.constant.is_zero() && !face.strict))
                .then_some(());
        };
        let face = face
            .form
            .scaled(&(RBig::ONE / first.clone().abs()))
            .below_zero(face.strict);
        match self
            .0
            .binary_search_by(|known| known.form.slopes.cmp(&face.form.slopes))
        {
            // A larger constant is tighter, and then a strict face is.
            Ok(index) if face > self.0[index] => self.0[index] = face,
            Ok(_) => {}
            Err(index) => self.0.insert(index, face),
        }
        Some(())
    }

    /// The points that also satisfy these faces, if there are any.
    pub fn and(&self, faces: impl IntoIterator<Item = Face>) -> Option<Self> {
        burn(1 + self.0.len()).then_some(())?;
        let mut both = self.clone();
        faces.into_iter().try_for_each(|face| both.add(face))?;
        if both != *self {
            (0..both.dimension())
                .rev()
                .try_fold(both.clone(), |rest, variable| rest.eliminated(variable))?;
        }
        Some(both)
    }

    fn dimension(&self) -> usize {
        self.0.first().map_or(0, |face| face.form.slopes.len())
    }

    /// `None` if that shows the faces to have no point in common.
    fn eliminated(self, variable: usize) -> Option<Self> {
        let (others, bounds): (Vec<Face>, Vec<Face>) = self
            .0
            .into_iter()
            .partition(|face| face.form.slopes[variable].is_zero());
        let (upper, lower): (Vec<Face>, Vec<Face>) = bounds
            .into_iter()
            .partition(|face| face.form.slopes[variable] > RBig::ZERO);
        let mut projection = Self(others);
        if !burn(upper.len() * lower.len()) {
            return Some(projection);
        }
        for (upper, lower) in upper
            .iter()
            .flat_map(|upper| lower.iter().map(move |lower| (upper, lower)))
        {
            let factor = -(&upper.form.slopes[variable] / &lower.form.slopes[variable]);
            projection.add(
                upper
                    .form
                    .plus(&lower.form.scaled(&factor))
                    .below_zero(upper.strict || lower.strict),
            )?;
        }
        Some(projection)
    }

    /// The points for which some value of `variable` gives a point of this.
    pub fn without(self, variable: usize) -> Self {
        // Only nonsense can be empty.
        self.eliminated(variable).unwrap_or_default()
    }

    /// The same, with each face changed in a way that keeps it from being empty.
    pub fn mapped(&self, change: impl Fn(&mut Form)) -> Self {
        let mut mapped = Self::default();
        for mut face in self.0.iter().cloned() {
            change(&mut face.form);
            mapped.add(face);
        }
        mapped
    }

    /// Disjoint polyhedra that hold just its points outside all the `others`.
    pub fn outside<'a>(self, others: impl IntoIterator<Item = &'a Self>) -> Vec<Self> {
        others.into_iter().fold(vec![self], |parts, other| {
            let mut left = Vec::new();
            for part in parts {
                if part.and(other.0.iter().cloned()).is_none() {
                    left.push(part);
                    continue;
                }
                other.0.iter().try_fold(part, |inside, face| {
                    left.extend(inside.and([face.complement()]));
                    inside.and([face.clone()])
                });
            }
            left
        })
    }

    /// The lower and upper end of a variable's values.
    pub fn range(&self, variable: usize) -> [End; 2] {
        let line = (0..self.dimension())
            .rev()
            .filter(|&other| other != variable)
            .fold(self.clone(), Self::without);
        [RBig::NEG_ONE, RBig::ONE].map(|slope| {
            let face = line
                .0
                .iter()
                .find(|face| face.form.slopes[variable] == slope)?;
            Some((-(&face.form.constant * slope), face.strict))
        })
    }
}
