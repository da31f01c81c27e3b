//! The figure of a planar verdict: regions, cones, what was reached, and a trajectory.

use std::collections::{HashMap, HashSet};

use plotters::style::Color;
use soundwood_planar::{Plane, Region, Stretch};

use super::chart::{AMBER, BLUE, Chart, GREEN, GREY, INK, Point, RED, Shape, padded};
use super::{Figure, Gallery, Section, Width};
use crate::model::{PlanarModel, PlanarProperty};
use crate::results::{Counterexample, EdgeRange, Finding, PropertyResult};

/// More outlines or intervals than this would only be a blur.
const MAX_LINES: usize = 2500;
/// Of more regions than the square of this, one cone is drawn in each tile of a grid with this many to a side.
const CONES_ACROSS: usize = 21;

/// A section for each property.
pub fn sections(model: &PlanarModel, results: &[PropertyResult]) -> impl Iterator<Item = Section> {
    let section = |result: &PropertyResult| {
        let property = model.properties.iter().find(|p| p.name == result.name)?;
        let caption = "Each region's cone opens from a dot. Blue is what was reached on the edges when the search ended. Of a cycle, one turn is drawn.";
        let chart = chart(&model.plane, property, result)?;
        let figure = Figure::new(&format!("{}-plane", result.name), "The plane", chart.svg());
        let gallery = Gallery {
            width: Width::Row,
            ..Gallery::new(caption, [figure])
        };
        Some((format!("Property: {}", result.name), vec![gallery]))
    };
    results.iter().filter_map(section)
}

fn chart(
    plane: &Plane,
    property: &PlanarProperty,
    result: &PropertyResult,
) -> Option<Chart<'static>> {
    let Finding::Planar(finding) = &result.finding else {
        return None;
    };
    let corners = |region: &Region| {
        region
            .corners
            .iter()
            .map(|&at| plane.points[at].at)
            .collect::<Vec<_>>()
    };
    let frame = [0, 1].map(|axis| {
        padded(
            plane
                .regions
                .iter()
                .flat_map(corners)
                .map(|point| point[axis]),
        )
    });
    let mut chart = Chart::new(["x", "y"], frame);
    if plane.regions.len() <= MAX_LINES {
        let outline = |region: &Region| {
            corners(region)
                .into_iter()
                .chain([plane.points[region.corners[0]].at])
                .collect()
        };
        chart.add(
            "",
            GREY.mix(0.6),
            Shape::Lines(plane.regions.iter().map(outline).collect(), 1),
        );
    }

    let places: HashMap<&str, Point> = plane
        .points
        .iter()
        .map(|point| (point.name.as_str(), point.at))
        .collect();
    let segment = |range: &EdgeRange| {
        let (a, b) = (
            places.get(range.edge[0].as_str())?,
            places.get(range.edge[1].as_str())?,
        );
        Some(
            range
                .at
                .map(|at| [0, 1].map(|axis| a[axis] + at * (b[axis] - a[axis]))),
        )
    };
    for (label, ranges, colour) in [
        ("a spiral's turns", &finding.spirals, BLUE.mix(0.3)),
        ("reached", &finding.reached, BLUE.mix(1.0)),
    ] {
        let segments: Vec<[Point; 2]> = ranges.iter().filter_map(segment).collect();
        if segments.len() > MAX_LINES {
            let hull = |[a, b]: [Point; 2]| {
                [0, 1].map(|axis| [a[axis].min(b[axis]), a[axis].max(b[axis])])
            };
            chart.add(
                label,
                colour.mix(0.6),
                Shape::Boxes(segments.into_iter().map(hull).collect()),
            );
        } else if !segments.is_empty() {
            let is_dot = |[a, b]: &&[Point; 2]| {
                (0..2).all(|axis| {
                    (a[axis] - b[axis]).abs() < (frame[axis][1] - frame[axis][0]) / 300.0
                })
            };
            chart.add(
                "",
                colour,
                Shape::Dots(
                    segments.iter().filter(is_dot).map(|ends| ends[0]).collect(),
                    3,
                ),
            );
            chart.add(
                label,
                colour,
                Shape::Lines(segments.into_iter().map(Vec::from).collect(), 5),
            );
        }
    }

    let (mut apexes, mut rays) = (Vec::new(), Vec::new());
    let crowding = (plane.regions.len() as f64 / CONES_ACROSS.pow(2) as f64).max(1.0);
    let mut tiles = HashSet::new();
    for region in &plane.regions {
        let corners = corners(region);
        let centre = [0, 1].map(|axis| {
            corners.iter().map(|point| point[axis]).sum::<f64>() / corners.len() as f64
        });
        let share =
            |axis: usize| (centre[axis] - frame[axis][0]) / (frame[axis][1] - frame[axis][0]);
        if crowding > 1.0
            && !tiles.insert([0, 1].map(|axis| (share(axis) * CONES_ACROSS as f64) as usize))
        {
            continue;
        }
        let room = corners
            .iter()
            .map(|point| (point[0] - centre[0]).hypot(point[1] - centre[1]))
            .fold(f64::INFINITY, f64::min);
        let length = 0.45 * room * crowding.sqrt();
        let tip = |angle: f64| {
            [
                centre[0] + length * angle.cos(),
                centre[1] + length * angle.sin(),
            ]
        };
        apexes.push(centre);
        rays.push(match region.angles() {
            Some([a, b]) => vec![centre, tip(a), tip(a.midpoint(b)), tip(b), centre],
            None => (0..=12)
                .map(|hour| tip(f64::from(hour * 30).to_radians()))
                .collect(),
        });
    }
    chart.add("", INK.mix(0.7), Shape::Dots(apexes, 2));
    chart.add("cones", INK.mix(0.7), Shape::Lines(rays, 1));

    if let Some(Counterexample::Route(route)) = &result.counterexample {
        let mut lines: Vec<Vec<Point>> = Vec::new();
        for stop in &route.trajectory {
            match lines.last_mut() {
                Some(line) if stop.turns.is_none() => line.push(stop.point),
                line => {
                    line.into_iter()
                        .for_each(|line| line.extend(&stop.first_turn));
                    lines.push(vec![stop.point]);
                }
            }
        }
        chart.add("trajectory", AMBER, Shape::Lines(lines, 3));
    }
    for (label, Stretch { ends, .. }, colour) in
        [("from", &property.from, GREEN), ("to", &property.to, RED)]
    {
        chart.add("", colour, Shape::Lines(vec![ends.to_vec()], 8));
        chart.add(label, colour, Shape::Dots(ends.to_vec(), 6));
    }
    Some(chart)
}
