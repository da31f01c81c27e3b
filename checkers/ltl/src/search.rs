//! Whether any infinite run obeys some rules, by Emerson and Lei's fixed point; and one such run.

use super::encode::Rules;
use super::space::{Found, Set, Space, State};

pub struct Graph<'a> {
    space: &'a Space,
    first: Set,
    steps: Set,
    /// The steps that a run may keep taking.
    lasting: Set,
    /// Parts of `lasting`, each of which a run must keep taking. There is at least one.
    recurring: Vec<Set>,
}

impl<'a> Graph<'a> {
    pub fn new(space: &'a Space, rules: &[&Rules]) -> Found<Self> {
        let all =
            |list: fn(&Rules) -> &Vec<Set>| space.every(rules.iter().flat_map(|rules| list(rules)));
        let steps = all(|rules| &rules.always)?;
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
        let first = all(|rules| &rules.first)?;
        Ok(Self {
            space,
            first,
            steps,
            lasting,
            recurring,
        })
    }

    /// `start`, and all of `within` to which repeating `image` leads.
    fn closure(&self, start: &Set, within: &Set, image: impl Fn(&Set) -> Found<Set>) -> Found<Set> {
        let space = self.space;
        let (mut all, mut new) = (start.clone(), start.clone());
        while new != space.none && all != *within {
            new = space.without(&space.and(&image(&new)?, within)?, &all)?;
            all = space.or(&all, &new)?;
        }
        Ok(all)
    }

    /// The largest part of `states` that lies within its own `image`.
    fn trimmed(&self, mut states: Set, image: impl Fn(&Set) -> Found<Set>) -> Found<Set> {
        loop {
            let kept = self.space.and(&states, &image(&states)?)?;
            if kept == states {
                return Ok(kept);
            }
            states = kept;
        }
    }

    pub fn reachable(&self) -> Found<Set> {
        self.closure(&self.first, &self.space.all, |states| {
            self.space.after(states, &self.steps)
        })
    }

    /// Whether a run can come to a state that has no successor.
    pub fn has_dead_end(&self) -> Found<bool> {
        let stuck = self
            .space
            .not(&self.space.before(&self.space.all, &self.steps)?)?;
        Ok(stuck != self.space.none && self.space.meet(&stuck, &self.reachable()?)?)
    }

    /// The largest set of reachable states from each of which lasting steps lead, within the set, over a step of each
    /// recurring kind. It is empty exactly when no run obeys the rules: the states that such a run keeps visiting form
    /// such a set, and from a state of such a set one can take each kind in turn for ever.
    pub fn core(&self) -> Found<Set> {
        let space = self.space;
        let back = |states: &Set| space.before(states, &self.lasting);
        let (mut core, mut unchanged) = (self.trimmed(self.reachable()?, back)?, 0);
        for steps in self.recurring.iter().cycle() {
            if unchanged == self.recurring.len() || core == space.none {
                break;
            }
            let sources = space.and(&core, &space.before(&core, steps)?)?;
            let kept = self.closure(&sources, &core, back)?;
            (core, unchanged) = match kept == core {
                true => (kept, unchanged + 1),
                false => (self.trimmed(kept, back)?, 0),
            };
        }
        Ok(core)
    }

    /// A shortest path from the first states to `goal`.
    pub fn path_to(&self, goal: &Set) -> Found<Option<Vec<State>>> {
        self.path(
            &self.first,
            goal,
            &self.steps,
            &vec![false; self.space.bits.len()],
        )
    }

    /// A shortest path, with both its ends, on which few bits change.
    fn path(
        &self,
        from: &Set,
        goal: &Set,
        steps: &Set,
        near: &[bool],
    ) -> Found<Option<Vec<State>>> {
        let space = self.space;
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
    pub fn lasso(&self, core: Set) -> Found<(Vec<State>, usize)> {
        const REACHABLE: &str = "the core is reachable, and has every kind of step ahead";
        let space = self.space;
        let core = self.trimmed(core, |states| space.after(states, &self.lasting))?;
        let into_core = space.primed(&core)?;
        let inside = space.and(&self.lasting, &into_core)?;
        let mut cycle = self.path_to(&core)?.expect(REACHABLE);
        // A tour that cannot return ends in a lower strongly connected component, so one of them returns.
        loop {
            cycle.drain(..cycle.len() - 1);
            let mut extend = |goal: &Set, last_step: Option<&Set>| -> Found<bool> {
                let here = cycle[cycle.len() - 1].clone();
                let Some(path) = self.path(&space.only(&here)?, goal, &inside, &here)? else {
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
            if let Some(back) = self.path(&space.only(&here)?, &start, &inside, &here)? {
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
            .path(&self.first, &on_cycle, &self.steps, &cycle[0])?
            .expect(REACHABLE);
        let entry = states.pop();
        let entry = cycle.iter().position(|state| Some(state) == entry.as_ref());
        cycle.rotate_left(entry.expect("the path ends on the cycle"));
        let loops_to = states.len();
        states.extend(cycle);
        Ok((states, loops_to))
    }
}
