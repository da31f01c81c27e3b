//! Balls with as many bits as a chaotic run needs, for confirming late failures.

use std::cell::{Cell, RefCell};

use dashu_int::ops::{BitTest, SquareRoot, UnsignedAbs};
use dashu_int::{IBig, UBig};
use dashu_ratio::RBig;
use soundwood_envs::Decimal;

use super::{Enclosure, Interval, Smooth};

thread_local! {
    /// The bits after the binary point, the same for every number in one computation.
    static BITS: Cell<usize> = const { Cell::new(128) };
    /// π at the precision for which it was last asked.
    static PI: RefCell<Option<(usize, Precise)>> = const { RefCell::new(None) };
}

/// Numbers with more bits than this before the point count as overflow.
const MAX_WHOLE_BITS: usize = 900;

/// A midpoint and a radius, both in units of the last bit; `None` is undefined.
#[derive(Clone, Debug)]
pub struct Precise(Option<(IBig, UBig)>);

impl Precise {
    /// Runs `body` with `bits` after the point. Its numbers mean nothing outside.
    pub fn with_bits<T>(bits: usize, body: impl FnOnce() -> T) -> T {
        let outer = BITS.replace(bits);
        let result = body();
        BITS.set(outer);
        result
    }

    fn new(middle: IBig, radius: UBig) -> Self {
        let limit = BITS.get() + MAX_WHOLE_BITS;
        Self((middle.bit_len() < limit && radius.bit_len() < limit).then_some((middle, radius)))
    }

    /// Contains every number from `lo` to `hi`.
    fn between(lo: &RBig, hi: &RBig) -> Self {
        let one = RBig::from(UBig::ONE << BITS.get());
        let (lo, hi) = ((lo * &one).floor(), (hi * &one).ceil());
        let middle: IBig = (&lo + &hi) >> 1;
        let radius = (hi - &middle).unsigned_abs();
        Self::new(middle, radius)
    }

    pub fn whole(value: i64) -> Self {
        Self::new(IBig::from(value) << BITS.get(), UBig::ZERO)
    }

    /// Contains the quotient by a whole number other than 0.
    pub fn over(&self, divisor: i64) -> Self {
        let Some((middle, radius)) = &self.0 else {
            return Self(None);
        };
        Self::new(middle / divisor, radius / divisor.unsigned_abs() + 2u8)
    }

    fn minus(&self, other: &Self) -> Self {
        self.plus(&other.negated())
    }

    /// Contains every number that is no larger in magnitude than one of this.
    fn as_error(&self) -> Self {
        Self(
            self.0
                .as_ref()
                .map(|(middle, radius)| (IBig::ZERO, middle.unsigned_abs() + radius)),
        )
    }

    fn centre(&self) -> Self {
        Self(
            self.0
                .as_ref()
                .map(|(middle, _)| (middle.clone(), UBig::ZERO)),
        )
    }

    /// Halves this until it is small. Returns how often, and its terms xᵏ/k! until they vanish.
    /// The last term, taken as an error, bounds the sum of all that follow.
    fn halved_terms(&self) -> Option<(usize, Vec<Self>)> {
        let (middle, radius) = self.0.as_ref()?;
        let size = (middle.unsigned_abs() + radius).bit_len();
        // Fewer terms are needed for a smaller number, and each halving costs a product later.
        let halvings = (size + BITS.get().isqrt() / 2 + 1).saturating_sub(BITS.get());
        let small = Self::new(middle >> halvings, (radius >> halvings) + 2u8);
        let mut terms = vec![Self::whole(1)];
        while terms[terms.len() - 1].0.as_ref()?.0.bit_len() > 1 {
            terms.push(
                terms[terms.len() - 1]
                    .times(&small)
                    .over(terms.len() as i64),
            );
        }
        Some((halvings, terms))
    }

    fn exp(&self) -> Self {
        let Some((halvings, terms)) = self.halved_terms() else {
            return Self(None);
        };
        let sum = terms
            .iter()
            .fold(terms[terms.len() - 1].as_error(), |sum, term| {
                sum.plus(term)
            });
        (0..halvings).fold(sum, |power, _| power.squared())
    }

    fn sin_cos(&self) -> (Self, Self) {
        let Some((halvings, terms)) = self.halved_terms() else {
            return (Self(None), Self(None));
        };
        let mut sums = [(); 4].map(|()| terms[terms.len() - 1].as_error());
        for (k, term) in terms.iter().enumerate() {
            sums[k % 4] = sums[k % 4].plus(term);
        }
        let (mut sin, mut cos) = (sums[1].minus(&sums[3]), sums[0].minus(&sums[2]));
        for _ in 0..halvings {
            let product = sin.times(&cos);
            (sin, cos) = (product.plus(&product), cos.squared().minus(&sin.squared()));
        }
        (sin, cos)
    }

    /// Newton's method from `guess`. `miss(y)` gives a z such that, if |z| <= 1/2, the answer is within z² of y + z.
    fn solve(guess: f64, miss: impl Fn(&Self) -> Self) -> Self {
        let rounds = (BITS.get() / 32).max(1).ilog2() + 1;
        let y = (0..rounds).fold(Self::exactly(guess), |y, _| y.plus(&miss(&y)).centre());
        let z = miss(&y);
        match z.bounds().magnitude() <= 0.5 {
            true => y.plus(&z).plus(&z.squared().as_error()),
            false => Self(None),
        }
    }

    /// Contains the function's values, but only tightly if this has no radius.
    fn at_centre(&self, function: Smooth) -> Self {
        let Some((middle, radius)) = &self.0 else {
            return Self(None);
        };
        let (one, bits, rough) = (Self::whole(1), BITS.get(), self.bounds().middle());
        match function {
            Smooth::Recip if middle.unsigned_abs() > *radius => {
                // |1/x - 1/m| <= r / (|m| (|m| - r))
                let size = middle.unsigned_abs();
                let spread = (radius << (2 * bits)) / (&size * (&size - radius));
                Self::new((IBig::ONE << (2 * bits)) / middle, spread + 2u8)
            }
            Smooth::Sqrt if radius.is_zero() && *middle >= IBig::ZERO => {
                Self::new((middle.unsigned_abs() << bits).sqrt().into(), UBig::ONE)
            }
            Smooth::Recip | Smooth::Sqrt => Self(None),
            Smooth::Sin => self.sin_cos().0,
            Smooth::Cos => self.sin_cos().1,
            Smooth::Tan => {
                let (sin, cos) = self.sin_cos();
                sin.times(&cos.at_centre(Smooth::Recip))
            }
            Smooth::Exp => self.exp(),
            Smooth::Tanh => {
                let power = self.plus(self).exp();
                power
                    .minus(&one)
                    .times(&power.plus(&one).at_centre(Smooth::Recip))
            }
            // ln x = y + ln(1 + z), where z = x / exp(y) - 1.
            Smooth::Ln => Self::solve(pxfm::f_log(rough), |y| {
                self.times(&y.exp().at_centre(Smooth::Recip)).minus(&one)
            }),
            // atan x = y + atan z, where z = (x cos y - sin y) / (cos y + x sin y).
            Smooth::Atan => Self::solve(pxfm::f_atan(rough), |y| {
                let (sin, cos) = y.sin_cos();
                let across = cos.plus(&self.times(&sin)).at_centre(Smooth::Recip);
                self.times(&cos).minus(&sin).times(&across)
            }),
        }
    }
}

/// The largest double with 53 bits, none below 2⁻¹⁰⁰⁰, that is at most `units` of the last bit.
fn double_below(units: IBig) -> f64 {
    let shift = units
        .bit_len()
        .saturating_sub(53)
        .max(BITS.get().saturating_sub(1000));
    let significand = i64::try_from(units >> shift).expect("53 bits fit");
    let scale = f64::from_bits(((1023 + shift - BITS.get()) as u64) << 52);
    significand as f64 * scale
}

impl Enclosure for Precise {
    const MAX_EXPONENT: i32 = MAX_WHOLE_BITS as i32;

    fn containing(range: Interval) -> Self {
        match (RBig::try_from(range.lo), RBig::try_from(range.hi)) {
            (Ok(lo), Ok(hi)) => Self::between(&lo, &hi),
            _ => Self(None),
        }
    }

    fn decimal(value: Decimal) -> Self {
        match value.ratio() {
            Some(value) => Self::between(&value, &value),
            None => Self::containing(Interval::decimal(value)),
        }
    }

    fn pi() -> Self {
        let bits = BITS.get();
        let known = PI
            .take()
            .filter(|known| known.0 == bits)
            .map(|known| known.1);
        let pi = known.unwrap_or_else(|| {
            Self::whole(1)
                .at_centre(Smooth::Atan)
                .times(&Self::whole(4))
        });
        PI.set(Some((bits, pi.clone())));
        pi
    }

    fn bounds(&self) -> Interval {
        let Some((middle, radius)) = &self.0 else {
            return Interval::UNDEFINED;
        };
        Interval::new(
            double_below(middle - radius),
            -double_below(-(middle + radius)),
        )
    }

    fn plus(&self, other: &Self) -> Self {
        let (Some((a, r)), Some((b, s))) = (&self.0, &other.0) else {
            return Self(None);
        };
        Self::new(a + b, r + s)
    }

    fn negated(&self) -> Self {
        Self(
            self.0
                .as_ref()
                .map(|(middle, radius)| (-middle, radius.clone())),
        )
    }

    fn times(&self, other: &Self) -> Self {
        let (Some((a, r)), Some((b, s))) = (&self.0, &other.0) else {
            return Self(None);
        };
        let (bits, product) = (BITS.get(), a * b);
        let spread = a.unsigned_abs() * s + r * (b.unsigned_abs() + s);
        let exact = spread.is_zero() && product.trailing_zeros().is_none_or(|zeros| zeros >= bits);
        Self::new(
            product >> bits,
            (spread >> bits) + if exact { 0u8 } else { 2 },
        )
    }

    fn squared(&self) -> Self {
        self.times(self)
    }

    /// The value at the midpoint, widened by the mean value theorem.
    fn apply(&self, function: Smooth) -> Self {
        let (range, centre) = (self.bounds(), self.centre());
        let slope = function.expansion(range.middle(), range, 0)[1].bounds();
        let offset = Self(
            self.0
                .as_ref()
                .map(|(_, radius)| (IBig::ZERO, radius.clone())),
        );
        let value = centre
            .at_centre(function)
            .plus(&offset.times(&Self::containing(slope)));
        let image = function.image(range);
        match image.is_defined() && value.0.is_some() {
            true => value,
            false => Self::containing(image),
        }
    }
}
