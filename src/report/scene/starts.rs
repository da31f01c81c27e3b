//! The picture of a property's starts.

use soundwood_envs::Range;

use super::{Axis, Scene};
use crate::report::chart::{AMBER, Chart, GREEN, INK, RED, Shape, padded};
use crate::report::mask::Patch;
use crate::results::Standing;

impl<'a> Scene<'a> {
    /// Which starts are proved, open and failing. `None` where there is only one start.
    pub fn starts(&self) -> Option<Chart<'a>> {
        let first = &self.property.initial[0];
        let varies = |&i: &usize| {
            self.property
                .initial
                .iter()
                .any(|ranges| ranges[i] != Range::point(first[i].low))
        };
        let mut varying = self.variables().into_iter().filter(varies);
        let (x, y) = (varying.next()?, varying.next());
        let axes = [Axis::State(x), y.map_or(Axis::Time, Axis::State)];
        // A single variable is drawn as a strip.
        let strip = |[x, other]: Patch| [x, y.map_or([-0.5, 0.5], |_| other)];
        let initial: Vec<Patch> = self.initial(axes).into_iter().map(strip).collect();
        let open = self
            .picture
            .open_starts
            .iter()
            .map(|ranges| strip([ranges[x], ranges[y.unwrap_or(x)]]));
        let open: Vec<Patch> = match self.standing {
            Standing::Proved => Vec::new(),
            _ if self.picture.open_starts.is_empty() => initial.clone(),
            _ => open.collect(),
        };

        let trials = (self.standing != Standing::Proved)
            .then(|| self.model.failing_starts(self.property, self.tree));
        let failing = trials
            .into_iter()
            .flatten()
            .map(|start| [start.values[x], y.map_or(0.0, |y| start.values[y])]);
        let refuting = self
            .counterexample
            .iter()
            .map(|run| self.point(axes, &run[0]));

        let mut frame = [0, 1].map(|side| padded(initial.iter().flat_map(|patch| patch[side])));
        frame[1] = y.map_or([-2.0, 2.0], |_| frame[1]);
        let mut chart = Chart::new(
            [self.name(axes[0]), y.map_or("", |_| self.name(axes[1]))],
            frame,
        );
        let holds = |outer: &Patch, inner: &Patch| {
            (0..2).all(|i| outer[i][0] <= inner[i][0] && inner[i][1] <= outer[i][1])
        };
        if !initial
            .iter()
            .all(|starts| open.iter().any(|open| holds(open, starts)))
        {
            chart.add("proved", GREEN, Shape::Boxes(initial));
        }
        chart.add("not proved", AMBER, Shape::Boxes(open));
        chart.add(
            "fails in simulation",
            INK,
            Shape::Dots(failing.collect(), 5),
        );
        chart.add("refuted", RED, Shape::Dots(refuting.collect(), 12));
        Some(chart)
    }
}
