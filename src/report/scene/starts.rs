//! The picture of a property's starts.

use soundwood_envs::Range;

use super::{Axis, Scene};
use crate::report::chart::{AMBER, BLUE, Chart, INK, Mark, RED, Shape, padded};
use crate::report::mask::Patch;
use crate::results::Standing;

impl<'a> Scene<'a> {
    /// Which starts are proved, open and failing. `None` where there is only one start, or all would be one colour.
    pub fn starts(&self) -> Option<Chart<'a>> {
        if self.is_proved() && self.property.initial.len() == 1 {
            return None;
        }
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
        let (failing, refuting): (Vec<_>, Vec<_>) = (failing.collect(), refuting.collect());
        let is_all_open = initial
            .iter()
            .all(|starts| open.iter().any(|open| holds(open, starts)));
        if is_all_open && failing.is_empty() && refuting.is_empty() {
            return None;
        }
        if !is_all_open {
            chart.add("proved", BLUE, Shape::Boxes(initial));
        }
        chart.add("not proved", AMBER, Shape::Boxes(open));
        chart.add("fails in simulation", INK, Shape::Dots(failing, 5));
        chart.add("refuted", RED, Shape::Marks(refuting, Mark::Cross, 14));
        Some(chart)
    }
}
