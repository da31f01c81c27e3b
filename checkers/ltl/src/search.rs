//! Whether any infinite run obeys some rules, by Emerson and Lei's fixed point; and one such run.

use super::cluster;
use super::encode::Rules;
use super::space::{Found, Set, Space, State};

pub struct Graph {
    pub first: Set,
    /// The reachable states, if they are known. Then there are no steps from others.
    reached: Option<Set>,
    steps: Set,
    /// The steps that a run may keep taking.
    lasting: Set,
    /// Parts of `lasting`, each of which a run must keep taking. There is at least one.
    recurring: Vec<Set>,
}

impl Graph {
    /// A graph that is only asked for a path to `goal` may lack all that lies beyond it.
    pub fn new(space: &Space, rules: &[&Rules], goal: &Set) -> Found<Self> {
        let all =
            |list: fn(&Rules) -> &Vec<Set>| space.every(rules.iter().flat_map(|rules| list(rules)));
        let (first, mut steps) = (all(|rules| &rules.first)?, all(|rules| &rules.always)?);
        let mut clusters: Vec<Set> =
            (rules.iter().flat_map(|rules| &rules.clusters).cloned()).collect();
        let mut reached = None;
        if !clusters.is_empty() {
            clusters.extend(Some(steps).filter(|steps| *steps != space.all));
            let states = cluster::reachable(space, &first, &clusters, goal)?;
            steps = (clusters.iter())
                .try_fold(states.clone(), |steps, part| space.and(&steps, part))?;
            reached = Some(states);
        }
        let lasting = space.and(&steps, &all(|rules| &rules.lasting)?)?;
        let mut recurring = Vec::new();
        for set in rules.iter().flat_map(|rules| &rules.recurring) {
            let set = space.and(&lasting, set)?;
            if set != lasting && !recurring.contains(&set) {
                recurring.push(set);
            }
        }
        if recurring.is_empty() {
            recurring.push(lasting.clone());
        }
        Ok(Self {
            reached,
            first,
            steps,
            lasting,
            recurring,
        })
    }

    /// `start`, and all of `within` to which repeating `image` leads.
    fn closure(
        &self,
        space: &Space,
        start: &Set,
        within: &Set,
        image: impl Fn(&Set) -> Found<Set>,
    ) -> Found<Set> {
        let (mut all, mut new) = (start.clone(), start.clone());
        while new != space.none && all != *within {
            new = space.without(&space.and(&image(&new)?, within)?, &all)?;
            all = space.or(&all, &new)?;
        }
        Ok(all)
    }

    /// The largest part of `states` that lies within its own `image`.
    fn trimmed(
        &self,
        space: &Space,
        mut states: Set,
        image: impl Fn(&Set) -> Found<Set>,
    ) -> Found<Set> {
        loop {
            let kept = space.and(&states, &image(&states)?)?;
            if kept == states {
                return Ok(kept);
            }
            states = kept;
        }
    }

    /// The states with a step into `states`.
    pub fn before(&self, space: &Space, states: &Set) -> Found<Set> {
        space.before(states, &self.steps)
    }

    /// The states from which a path through `stay` leads to `goal`.
    pub fn until(&self, space: &Space, stay: &Set, goal: &Set) -> Found<Set> {
        self.closure(space, goal, &space.or(stay, goal)?, |states| {
            self.before(space, states)
        })
    }

    fn reachable(&self, space: &Space) -> Found<Set> {
        if let Some(reached) = &self.reached {
            return Ok(reached.clone());
        }
        self.closure(space, &self.first, &space.all, |states| {
            space.after(states, &self.steps)
        })
    }

    /// Whether a run can come to a state that has no successor, under any value of the `inputs`.
    pub fn has_dead_end(&self, space: &Space, inputs: &Set) -> Found<bool> {
        let stuck = space.not(&space.for_some(&self.before(space, &space.all)?, inputs)?)?;
        Ok(stuck != space.none && space.meet(&stuck, &self.reachable(space)?)?)
    }

    /// The largest set of reachable states from each of which lasting steps lead, within the set, over a step of each
    /// recurring kind. It is empty exactly when no run obeys the rules: the states that such a run keeps visiting form
    /// such a set, and from a state of such a set one can take each kind in turn for ever.
    pub fn core(&self, space: &Space) -> Found<Set> {
        self.core_within(space, self.reachable(space)?)
    }

    /// The same among `states`: those from which a run that obeys the rules never leaves them.
    pub fn core_within(&self, space: &Space, states: Set) -> Found<Set> {
        let back = |states: &Set| space.before(states, &self.lasting);
        let (mut core, mut unchanged) = (self.trimmed(space, states, back)?, 0);
        for steps in self.recurring.iter().cycle() {
            if unchanged == self.recurring.len() || core == space.none {
                break;
            }
            let sources = space.and(&core, &space.before(&core, steps)?)?;
            let kept = self.closure(space, &sources, &core, back)?;
            (core, unchanged) = match kept == core {
                true => (kept, unchanged + 1),
                false => (self.trimmed(space, kept, back)?, 0),
            };
        }
        Ok(core)
    }

    /// A shortest path from the first states to `goal`.
    pub fn path_to(&self, space: &Space, goal: &Set) -> Found<Option<Vec<State>>> {
        self.path(
            space,
            &self.first,
            goal,
            &self.steps,
            &vec![false; space.bits.len()],
        )
    }

    /// A shortest path, with both its ends, on which few bits change.
    fn path(
        &self,
        space: &Space,
        from: &Set,
        goal: &Set,
        steps: &Set,
        near: &[bool],
    ) -> Found<Option<Vec<State>>> {
        let (mut rings, mut ring, mut seen) = (Vec::new(), from.clone(), from.clone());
        while !space.meet(&ring, goal)? {
            let next = space.without(&space.after(&ring, steps)?, &seen)?;
            if next == space.none {
                return Ok(None);
            }
            seen = space.or(&seen, &next)?;
            rings.push(std::mem::replace(&mut ring, next));
        }
        let mut path = vec![space.pick(&space.and(&ring, goal)?, near)];
        for ring in rings.iter().rev() {
            let later = &path[path.len() - 1];
            let earlier = space.and(ring, &space.before(&space.only(later)?, steps)?)?;
            path.push(space.pick(&earlier, later));
        }
        path.reverse();
        Ok(Some(path))
    }

    /// A run through `core`, which must not be empty: its states, and the index of the one that follows the last.
    pub fn lasso(&self, space: &Space, core: Set) -> Found<(Vec<State>, usize)> {
        const REACHABLE: &str = "the core is reachable, and has every kind of step ahead";
        let core = self.trimmed(space, core, |states| space.after(states, &self.lasting))?;
        let into_core = space.primed(&core)?;
        let inside = space.and(&self.lasting, &into_core)?;
        let mut cycle = self.path_to(space, &core)?.expect(REACHABLE);
        // A tour that cannot return ends in a lower strongly connected component, so one of them returns.
        loop {
            cycle.drain(..cycle.len() - 1);
            let mut extend = |goal: &Set, last_step: Option<&Set>| -> Found<bool> {
                let here = cycle[cycle.len() - 1].clone();
                let Some(path) = self.path(space, &space.only(&here)?, goal, &inside, &here)?
                else {
                    return Ok(false);
                };
                cycle.extend(path.into_iter().skip(1));
                if let Some(steps) = last_step {
                    let here = &cycle[cycle.len() - 1];
                    cycle.push(space.pick(&space.after(&space.only(here)?, steps)?, here));
                }
                Ok(true)
            };
            for steps in &self.recurring {
                let steps = space.and(steps, &into_core)?;
                assert!(
                    extend(&space.before(&core, &steps)?, Some(&steps))?,
                    "{REACHABLE}"
                );
            }
            let (start, here) = (space.only(&cycle[0])?, cycle[cycle.len() - 1].clone());
            if let Some(back) = self.path(space, &space.only(&here)?, &start, &inside, &here)? {
                cycle.pop();
                cycle.extend(back);
                cycle.pop();
                break;
            }
        }
        let on_cycle = cycle.iter().try_fold(space.none.clone(), |all, state| {
            space.or(&all, &space.only(state)?)
        })?;
        let mut states = self
            .path(space, &self.first, &on_cycle, &self.steps, &cycle[0])?
            .expect(REACHABLE);
        let entry = states.pop();
        let entry = cycle.iter().position(|state| Some(state) == entry.as_ref());
        cycle.rotate_left(entry.expect("the path ends on the cycle"));
        let loops_to = states.len();
        states.extend(cycle);
        Ok((states, loops_to))
    }
}
