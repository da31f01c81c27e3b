//! The smooth edge of a sampled region, by marching squares: each crossing between two samples is found by bisection.

use std::collections::BTreeMap;
use std::fmt::Write;

use super::chart::Point;
use super::mask::Mask;

const BISECTIONS: usize = 4;
/// A corner is left out while the path stays within this many cells of it.
const TOLERANCE: f64 = 0.15;

/// A cell's column and row. Those just beyond the grid are outside.
type Node = [i32; 2];

/// Closed curves around the cells of `mask`, in positions that are counted in cells. `inside` is what it sampled.
pub fn curves(mask: &Mask, mut inside: impl FnMut(Point) -> bool) -> Vec<Vec<Point>> {
    let [columns, rows] = mask.size.map(|count| count as i32);
    // A crossing is a node inside and its neighbour outside. Each leads to the next along the edge.
    let mut next: BTreeMap<[Node; 2], [Node; 2]> = BTreeMap::new();
    for (x, y) in (-1..columns).flat_map(|x| (-1..rows).map(move |y| (x, y))) {
        let corners = [[x, y], [x + 1, y], [x + 1, y + 1], [x, y + 1]];
        let has = corners.map(|corner| mask.has(corner));
        for leaves in (0..4).filter(|&at| has[at] && !has[(at + 1) % 4]) {
            let returns = (leaves + 2..=leaves + 4)
                .find(|at| has[at % 4])
                .expect("the corner itself is inside");
            next.insert(
                [corners[leaves], corners[(leaves + 1) % 4]],
                [corners[returns % 4], corners[(returns - 1) % 4]],
            );
        }
    }
    let mut place = |crossing: [Node; 2]| {
        let is_border =
            !((0..columns).contains(&crossing[1][0]) && (0..rows).contains(&crossing[1][1]));
        let [mut within, mut beyond] = crossing.map(|node| node.map(|at| f64::from(at) + 0.5));
        let middle = |a: Point, b: Point| [0, 1].map(|side| a[side].midpoint(b[side]));
        for _ in 0..if is_border { 0 } else { BISECTIONS } {
            let point = middle(within, beyond);
            *if inside(mask.point(point)) {
                &mut within
            } else {
                &mut beyond
            } = point;
        }
        middle(within, beyond)
    };
    let mut curves = Vec::new();
    while let Some((first, mut crossing)) = next.pop_first() {
        let mut curve = vec![place(first), place(crossing)];
        while let Some(following) = next.remove(&crossing) {
            crossing = following;
            curve.push(place(crossing));
        }
        let mut kept = vec![curve[0]];
        simplify(&curve, &mut kept);
        curves.push(kept);
    }
    curves
}

/// Douglas and Peucker's simplification. It adds the corners after the first to `kept`.
fn simplify(curve: &[Point], kept: &mut Vec<Point>) {
    let mut pending = vec![(0, curve.len() - 1)];
    while let Some((first, last)) = pending.pop() {
        let ([x, y], [to_x, to_y]) = (curve[first], curve[last]);
        let (dx, dy) = (to_x - x, to_y - y);
        let distance = |at: usize| {
            let (px, py) = (curve[at][0] - x, curve[at][1] - y);
            let along =
                ((px * dx + py * dy) / (dx * dx + dy * dy).max(f64::MIN_POSITIVE)).clamp(0.0, 1.0);
            (px - along * dx).powi(2) + (py - along * dy).powi(2)
        };
        match (first + 1..last)
            .map(|at| (at, distance(at)))
            .max_by(|a, b| a.1.total_cmp(&b.1))
        {
            Some((at, squared)) if squared > TOLERANCE * TOLERANCE => {
                pending.extend([(at, last), (first, at)])
            }
            _ => kept.push(curve[last]),
        }
    }
}

/// SVG path data, with the grid's lower left corner at `origin` and cells of side `cell`.
pub fn path(curves: &[Vec<Point>], origin: (i32, i32), cell: usize) -> String {
    let mut path = String::new();
    for curve in curves {
        for (at, [x, y]) in curve.iter().enumerate() {
            let (x, y) = (
                f64::from(origin.0) + x * cell as f64,
                f64::from(origin.1) - y * cell as f64,
            );
            _ = write!(path, "{}{x:.1} {y:.1}", if at == 0 { 'M' } else { 'L' });
        }
        path.push('z');
    }
    path
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ring_has_two_curves_that_lie_on_its_circles() {
        let inside = |[x, y]: Point| (1.0..4.0).contains(&(x * x + y * y));
        let mask = Mask::sampling([[-3.0, 3.0]; 2], [60, 60], inside);
        let curves = curves(&mask, inside);
        assert_eq!(curves.len(), 2);
        for (curve, radius) in curves.iter().zip([2.0, 1.0]) {
            let points = curve.iter().map(|&position| mask.point(position));
            assert!(
                curve.len() > 12
                    && points
                        .into_iter()
                        .all(|[x, y]| (x.hypot(y) - radius).abs() < 0.005)
            );
        }
    }
}
