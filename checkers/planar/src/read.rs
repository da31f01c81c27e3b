//! Reads the `.graph` files of GSPeeDI: lines `P name x y`, `V name dx dy` and `R name a b p1 p2 ...`.

use std::cmp::Ordering;

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};
use soundwood_envs::{Decimal, Lines, SourceError, Span};

use super::connect::{Clash, MAX_NEIGHBOURS};
use super::geometry::{Vector, cross, dot, orientation, scaled, sign};
use super::plane::{Plane, Point, Region};

type Read<T> = Result<T, SourceError>;
type Names<'a, T> = IndexMap<&'a str, T, FxBuildHasher>;

/// In place of both vectors: any direction.
pub const FREE: &str = "*";
/// The work in a region grows with the square of its corners.
const MAX_CORNERS: usize = 1000;

/// Twice what the largest grid of `hybridize` has.
const MAX_LINES: usize = 10_000_000;

struct Reader<'a> {
    text: &'a str,
    points: Names<'a, [Decimal; 2]>,
    vectors: Names<'a, [Decimal; 2]>,
    /// The words after each region's name.
    regions: Names<'a, Vec<&'a str>>,
}

impl<'a> Reader<'a> {
    /// The place of a word of the text.
    fn place(&self, word: &str) -> Span {
        let start = word.as_ptr().addr() - self.text.as_ptr().addr();
        start..start + word.len()
    }

    fn fault<T>(&self, word: &str, message: impl Into<String>) -> Read<T> {
        Err(SourceError::new(&self.place(word), message))
    }

    fn line(&mut self, words: &[&'a str]) -> Read<()> {
        let Some((kind, rest)) = words.split_first() else {
            return Ok(());
        };
        let number = |word: &str| {
            let mend = match word.contains(',') {
                true => {
                    "; a decimal is written with a point, and only spaces stand between numbers"
                }
                false => "",
            };
            (word.parse()).or_else(|cause| self.fault(word, format!("`{word}` is {cause}{mend}")))
        };
        let pair = |x, y| Ok::<_, SourceError>([number(x)?, number(y)?]);
        let is_known = match (*kind, rest) {
            ("P" | "p", &[name, x, y]) => {
                let point = pair(x, y)?;
                self.points.insert(name, point).is_some()
            }
            ("V" | "v", &[name, x, y]) => match pair(x, y)? {
                vector if vector == [Decimal::ZERO; 2] => {
                    return self.fault(name, "this vector is zero, so it has no direction");
                }
                _ if name == FREE => {
                    return self.fault(name, "`*` means any direction, and is no name");
                }
                vector => self.vectors.insert(name, vector).is_some(),
            },
            ("R" | "r", [name, rest @ ..]) if (5..=MAX_CORNERS + 2).contains(&rest.len()) => {
                self.regions.insert(name, rest.to_vec()).is_some()
            }
            ("P" | "p", _) => return self.fault(kind, "expected `P name x y`"),
            ("V" | "v", _) => return self.fault(kind, "expected `V name dx dy`"),
            ("R" | "r", _) => {
                return self.fault(
                    kind,
                    format!("expected `R name a b` and from 3 to {MAX_CORNERS} points"),
                );
            }
            _ => return self.fault(kind, "a line begins with `P`, `V` or `R`"),
        };
        match is_known {
            true => self.fault(rest[0], format!("`{}` is defined twice", rest[0])),
            false => Ok(()),
        }
    }

    fn find<T>(&self, kind: &str, names: &Names<T>, name: &str) -> Read<usize> {
        let unknown = || SourceError::unknown(&self.place(name), kind, name, names.keys());
        names.get_index_of(name).ok_or_else(unknown)
    }

    /// The two vectors, the second to the left of the first or along it.
    fn cone(&self, names: [&str; 2]) -> Read<Option<[Vector; 2]>> {
        if names == [FREE; 2] {
            return Ok(None);
        }
        let vector = |name: &str| {
            if name == FREE {
                return self.fault(name, "write `*` for both vectors, or for neither");
            }
            let pair = self.vectors[self.find("vector", &self.vectors, name)?];
            Ok(scaled(pair, pair[0].exponent().min(pair[1].exponent())))
        };
        let (a, b) = (vector(names[0])?, vector(names[1])?);
        match sign(&cross(&a, &b)) {
            Ordering::Less => Ok(Some([b, a])),
            Ordering::Equal if sign(&dot(&a, &b)).is_lt() => self.fault(
                names[1],
                "these vectors are opposite: the angle must be below 180 degrees",
            ),
            _ => Ok(Some([a, b])),
        }
    }
}

impl Plane {
    pub fn read(text: &str) -> Read<Self> {
        let mut reader = Reader {
            text,
            points: Names::default(),
            vectors: Names::default(),
            regions: Names::default(),
        };
        let lines = text.trim_start_matches('\u{feff}').split(['\n', '\r']);
        let lines = lines.filter(|line| !line.is_empty());
        if let Some(line) = lines.clone().nth(MAX_LINES) {
            let message = format!("here the file passes the limit of {MAX_LINES} lines");
            return reader.fault(line, message);
        }
        for line in lines {
            let code = line.split('#').next().unwrap_or(line);
            // A region's line with one corner too many is the longest that needs reading.
            let words = code.split_whitespace().take(MAX_CORNERS + 5);
            reader.line(&words.collect::<Vec<_>>())?;
        }
        if reader.regions.is_empty() {
            return Err(SourceError::new(
                &(0..0),
                "there is no region: add a line `R name a b p1 p2 p3`",
            ));
        }

        // Names for the same place are one point.
        let exponent = reader
            .points
            .values()
            .flatten()
            .map(|x| x.exponent())
            .min()
            .unwrap_or(0);
        let (mut plane, mut places) = (Self::default(), FxHashMap::default());
        for (&name, &place) in &reader.points {
            let exact = scaled(place, exponent);
            let at = *places.entry(exact.clone()).or_insert(plane.points.len());
            if at == plane.points.len() {
                plane.exact.push(exact);
                plane.points.push(Point {
                    name: name.to_owned(),
                    at: place.map(Decimal::nearest),
                    edges: Vec::new(),
                });
            }
            plane.names.insert(name.to_owned(), at);
        }
        for (&name, words) in &reader.regions {
            let corner = |word: &&str| Ok(plane.names[reader.find("point", &reader.points, word)?]);
            let mut corners = words[2..].iter().map(corner).collect::<Read<Vec<_>>>()?;
            if corners.len() > 3 && corners.first() == corners.last() {
                corners.pop();
            }
            match orientation(
                &corners
                    .iter()
                    .map(|&at| &plane.exact[at])
                    .collect::<Vec<_>>(),
            ) {
                Ok(Ordering::Less) => corners.reverse(),
                Ok(_) => {}
                Err(at) => {
                    let word = words[2 + at];
                    return reader.fault(word, format!("the region `{name}` is not convex, or not a polygon, at the point `{word}`"));
                }
            }
            let cone = reader.cone([words[0], words[1]])?;
            plane.regions.push(Region {
                name: name.to_owned(),
                corners,
                edges: Vec::new(),
                cone,
            });
        }
        plane.connect().or_else(|clash| {
            let name = |at: usize| reader.regions.keys()[at];
            let (at, cause) = match clash {
                Clash::Overlap([earlier, later]) => {
                    let (other, line) = (name(earlier), Lines::new(text).of(&reader.place(name(earlier))));
                    (later, format!("overlaps the region `{other}` of line {line}"))
                }
                Clash::Crowd(at) => (at, format!("passes the limit of {MAX_NEIGHBOURS} pairs of regions whose bounding boxes touch")),
            };
            reader.fault(name(at), format!("the region `{}` {cause}", name(at)))
        })?;
        Ok(plane)
    }
}
