//! A sweep's grid: its axes, its cells, and the slices that shards take.

use std::ops::Range;
use std::str::FromStr;

use indexmap::{IndexMap, IndexSet};
use serde::{Deserialize, Serialize};
use soundwood_envs::Decimal;

use crate::error::Fault;
use crate::experiment::plain_key;
use crate::{Error, files};

/// More cells than this are surely a slip of the keyboard.
const MAX_CELLS: usize = 100_000;

pub const SEED: &str = "seed";
pub const DEPTH: &str = "distill.depth";

/// A setting, and its values as `--set` would take them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Axis {
    pub key: String,
    pub values: Vec<String>,
}

impl Axis {
    /// Reads `a,b,c`. A value may be a list or a table, and `1..4` stands for 1, 2, 3 and 4. So does `1-4` among
    /// seeds or depths, where it cannot be a difference.
    pub fn new(key: &str, list: &str) -> Result<Self, String> {
        let key = plain_key(key).collect::<Vec<_>>().join(".");
        let (mut values, mut count) = (IndexSet::new(), 0_u64);
        for item in split(list) {
            let dashed = || item.split_once('-').filter(|_| key == SEED || key == DEPTH);
            let ends = item
                .split_once("..")
                .or_else(dashed)
                .and_then(|(low, high)| {
                    let end = |text: &str| text.trim().parse::<Decimal>().ok()?.count();
                    end(low).zip(end(high.trim_start_matches('=')))
                });
            count = count.saturating_add(ends.map_or(0, |(low, high)| high.saturating_sub(low)));
            match ends {
                Some((low, high)) if low > high => {
                    return Err(format!("`{item}` is reversed: write `{high}..{low}`"));
                }
                _ if count >= MAX_CELLS as u64 => {
                    return Err(Fault::TooManyCells(MAX_CELLS).to_string());
                }
                Some((low, high)) => values.extend((low..=high).map(|n| n.to_string())),
                None if item.is_empty() => return Err("a value is missing".to_owned()),
                None => _ = values.insert(item.to_owned()),
            }
        }
        let values = values.into_iter().collect();
        Ok(Self { key, values })
    }
}

impl FromStr for Axis {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (key, list) = text.split_once('=').ok_or("expected `key=a,b,c`")?;
        Self::new(key, list)
    }
}

/// Cuts at the commas that are outside brackets and quotes.
fn split(list: &str) -> impl Iterator<Item = &str> {
    let (mut depth, mut quote) = (0, None);
    let is_cut = move |c: char| {
        match (quote, c) {
            (Some(open), _) => quote = Some(open).filter(|&open| open != c),
            (None, '"' | '\'') => quote = Some(c),
            (None, '[' | '{' | '(') => depth += 1,
            (None, ']' | '}' | ')') => depth -= 1,
            (None, _) => return c == ',' && depth == 0,
        }
        false
    };
    list.split(is_cut).map(str::trim)
}

/// Every combination of the axes' values. Seeds change slowest and depths fastest, so that cells which share a
/// teacher lie together.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Vec<Axis>", into = "Vec<Axis>")]
pub struct Grid {
    axes: Vec<Axis>,
}

impl TryFrom<Vec<Axis>> for Grid {
    type Error = Error;

    fn try_from(axes: Vec<Axis>) -> Result<Self, Error> {
        Self::new(axes)
    }
}

impl From<Grid> for Vec<Axis> {
    fn from(grid: Grid) -> Self {
        grid.axes
    }
}

impl Grid {
    pub fn new(mut axes: Vec<Axis>) -> Result<Self, Error> {
        axes.sort_by_key(|axis| (axis.key != SEED, axis.key == DEPTH));
        for (at, Axis { key, values }) in axes.iter().enumerate() {
            if values.is_empty() {
                return Err(Error::from(Fault::EmptyAxis(key.clone())));
            }
            if axes[..at].iter().any(|earlier| earlier.key == *key) {
                return Err(Error::from(Fault::VariedTwice(key.clone())));
            }
            if key == "policy" || key == "teacher" {
                return Err(Error::from(Fault::VariedFile(key.clone())));
            }
        }
        let grid = Self { axes };
        match grid.cells() > MAX_CELLS {
            true => Err(Error::from(Fault::TooManyCells(MAX_CELLS))),
            false => Ok(grid),
        }
    }

    pub fn axes(&self) -> &[Axis] {
        &self.axes
    }

    pub fn cells(&self) -> usize {
        self.axes
            .iter()
            .fold(1, |cells, axis| cells.saturating_mul(axis.values.len()))
    }

    /// Each axis's value in a cell.
    pub fn settings(&self, cell: usize) -> IndexMap<String, String> {
        let mut stride = self.cells();
        let value = |axis: &Axis| {
            stride /= axis.values.len();
            (
                axis.key.clone(),
                axis.values[cell / stride % axis.values.len()].clone(),
            )
        };
        self.axes.iter().map(value).collect()
    }

    /// The same, as `--set` takes them.
    pub fn sets(&self, cell: usize) -> impl Iterator<Item = String> {
        let settings = self.settings(cell).into_iter();
        settings.map(|(key, value)| format!("{key}={value}"))
    }

    /// The name of a cell's folder, such as `07-seed-0-depth-8`.
    pub fn name(&self, cell: usize) -> String {
        let mut name = format!("{cell:0width$}", width = self.cells().to_string().len());
        for (key, value) in self.settings(cell) {
            name += &format!("-{}-{value}", key.rsplit('.').next().unwrap_or(&key));
        }
        files::slug(&name)
    }
}

/// One of `count` slices of a grid. They may be counted from 0 or from 1: `0/4` is `4/4`.
#[derive(Clone, Copy, Debug)]
pub struct Shard {
    pub index: usize,
    pub count: usize,
}

impl Shard {
    pub const WHOLE: Self = Self { index: 1, count: 1 };

    pub fn cells(self, grid: &Grid) -> Range<usize> {
        let slice = (self.index + self.count - 1) % self.count;
        grid.cells() * slice / self.count..grid.cells() * (slice + 1) / self.count
    }
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = |(index, count): (&str, &str)| {
            Some(Self {
                index: index.trim().parse().ok()?,
                count: count.trim().parse().ok()?,
            })
        };
        let shard = text.split_once('/').and_then(parse);
        (shard.filter(|shard| (1..=MAX_CELLS).contains(&shard.count) && shard.index <= shard.count))
            .ok_or_else(|| "expected `i/n` with i from 1 to n, such as `2/4`".to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_may_hold_commas_and_ranges_include_both_ends() {
        let axis: Axis = "key=[64, 64], 2..4,3,'a,b',min(x, y)".parse().unwrap();
        assert_eq!(
            axis.values,
            ["[64, 64]", "2", "3", "4", "'a,b'", "min(x, y)"]
        );
    }

    #[test]
    fn shards_cover_the_grid_once_whether_counted_from_0_or_1() {
        let grid = Grid::new(vec!["seed=0..10".parse().unwrap()]).unwrap();
        for (count, first) in (1..15).flat_map(|count| [(count, 0), (count, 1)]) {
            let shards = (first..first + count).map(|index| Shard { index, count });
            let mut cells: Vec<_> = shards.flat_map(|shard| shard.cells(&grid)).collect();
            cells.sort_unstable();
            assert_eq!(cells, Vec::from_iter(0..11));
        }
    }
}
