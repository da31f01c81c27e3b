//! Sets of states and of steps, as binary decision diagrams. This file alone knows the library, OxiDD.

use std::cell::RefCell;

use oxidd::bcdd::{BCDDFunction, BCDDManagerRef};
use oxidd::util::{AllocResult, OptBool};
use oxidd::{
    BooleanFunction, BooleanFunctionQuant, BooleanOperator, Function, FunctionSubst, HasLevel,
    Manager, ManagerRef, Subst,
};

use rustc_hash::FxHashSet;
use soundwood_verdict::{Halt, Meter, Reason};

pub type Set = BCDDFunction;
pub type Found<T> = Result<T, Halt>;
/// The value of each bit.
pub type State = Vec<bool>;

/// A node with its share of the tables.
const NODE_BYTES: usize = 48;
/// The first store is small because setting up a large one takes longer than most checks. Each next is this much larger.
const FIRST_NODES: usize = 1 << 18;
const GROWTH: usize = 16;
/// The library numbers its nodes in 31 bits.
const MAX_NODES: usize = 1 << 30;
const NODES_PER_CACHE_ENTRY: usize = 16;
/// A store that is outgrown has been filled, at about this many nodes for a unit of work.
const NODES_PER_WORK: usize = 2;
/// Operations recurse once for each variable of a diagram: the stack's size, and what each bit of a state adds.
const STACK_BYTES: usize = 8 << 20;
const STACK_BYTES_PER_BIT: usize = 1 << 10;
/// The work of a plain operation, and of one that quantifies, in the first store. It grows with the store.
const OPERATION_WORK: u64 = 2;
const IMAGE_WORK: u64 = 20;

/// Bit `i` of a state is the diagram's variable `2i`, and that of the next state is `2i + 1`.
pub struct Space {
    meter: RefCell<Meter>,
    nodes: usize,
    /// How many times as large as the first store this one is.
    growth: u64,
    /// Whether the budget allows no larger store.
    pub is_largest: bool,
    pub all: Set,
    pub none: Set,
    pub bits: Vec<Set>,
    /// The conjunctions of a state's and of the next state's bits.
    cubes: [Set; 2],
    prime: Subst<Set>,
    unprime: Subst<Set>,
}

fn stored<T>(result: AllocResult<T>) -> Found<T> {
    result.map_err(|_| Halt::Limit(Reason::MemoryLimit))
}

/// The space of the latest job, with what was worked out in it.
pub struct Kept<T>(Space, Option<T>);

impl<T> Kept<T> {
    /// Its store alone, for a job with other bits: setting one up takes as long as a small check.
    pub fn emptied(self) -> Option<Self> {
        (self.0.nodes <= FIRST_NODES).then_some(Self(self.0, None))
    }
}

/// Does `job` in a space of `bits` bits, in the `kept` store or a new one, and again in a larger one whenever it fills
/// up. One operation can take minutes and cannot be stopped, so it is supervised.
pub fn in_space<K: Send + 'static, T: Send + 'static>(
    bits: usize,
    kept: &mut Option<Kept<K>>,
    meter: &mut Meter,
    job: impl Fn(&Space, &mut Option<K>) -> Found<T> + Send + 'static,
) -> Found<T> {
    let (mut earlier, stack) = (kept.take(), STACK_BYTES + bits * STACK_BYTES_PER_BIT);
    let (result, used) = meter.supervise(stack, move |meter| {
        let most = (meter.memory() / NODE_BYTES).min(MAX_NODES);
        let mut nodes = (earlier.as_ref()).map_or(FIRST_NODES.min(most), |kept| kept.0.nodes);
        loop {
            let (is_new, before) = (earlier.is_none(), meter.clone());
            let (store, mut known) = match earlier.take() {
                Some(Kept(space, known)) => (space.all.manager_ref(), known),
                None => (
                    oxidd::bcdd::new_manager(nodes, nodes / NODES_PER_CACHE_ENTRY + 1, 1),
                    None,
                ),
            };
            let attempt = Space::new(&store, bits, [nodes, most], meter).and_then(|space| {
                let result = store.with_manager_shared(|_| job(&space, &mut known));
                *meter = space.meter.borrow().clone();
                Ok((result?, Kept(space, known)))
            });
            match attempt {
                // Earlier jobs may have filled it, for which this one does not pay.
                Err(Halt::Limit(Reason::MemoryLimit)) if !is_new => *meter = before,
                Err(Halt::Limit(Reason::MemoryLimit)) if nodes < most => {
                    meter.spend((nodes / NODES_PER_WORK) as u64)?;
                    nodes = (nodes * GROWTH).min(most);
                }
                attempt => return attempt,
            }
        }
    })?;
    *kept = Some(used);
    Ok(result)
}

impl Space {
    /// In a store of `nodes`, where the budget allows `most`.
    fn new(
        store: &BCDDManagerRef,
        bits: usize,
        [nodes, most]: [usize; 2],
        meter: &Meter,
    ) -> Found<Self> {
        let count = 2 * bits as u32;
        if let more @ 1.. =
            count.saturating_sub(store.with_manager_shared(|manager| manager.num_vars()))
        {
            store.with_manager_exclusive(|manager| manager.add_vars(more));
        }
        store.with_manager_shared(|manager| {
            let side = |first: u32| -> Found<(Vec<u32>, Vec<Set>, Set)> {
                let numbers: Vec<u32> = (first..count).step_by(2).collect();
                let sets: Vec<Set> =
                    stored(numbers.iter().map(|&at| Set::var(manager, at)).collect())?;
                let cube = stored(
                    sets.iter()
                        .try_rfold(Set::t(manager), |cube, bit| bit.and(&cube)),
                )?;
                Ok((numbers, sets, cube))
            };
            let (now, next) = (side(0)?, side(1)?);
            Ok(Self {
                meter: RefCell::new(meter.clone()),
                nodes,
                growth: nodes.div_ceil(FIRST_NODES) as u64,
                is_largest: nodes == most,
                all: Set::t(manager),
                none: Set::f(manager),
                bits: now.1.clone(),
                cubes: [now.2, next.2],
                prime: Subst::new(now.0, next.1),
                unprime: Subst::new(next.0, now.1),
            })
        })
    }

    pub fn spend(&self, work: u64) -> Found<()> {
        Ok(self.meter.borrow_mut().spend(work)?)
    }

    pub fn hold(&self, bytes: usize) -> Found<()> {
        Ok(self.meter.borrow().hold(bytes)?)
    }

    fn counted(&self, result: AllocResult<Set>) -> Found<Set> {
        self.spend(OPERATION_WORK * self.growth).and(stored(result))
    }

    pub fn not(&self, a: &Set) -> Found<Set> {
        stored(a.not())
    }

    pub fn and(&self, a: &Set, b: &Set) -> Found<Set> {
        self.counted(a.and(b))
    }

    pub fn or(&self, a: &Set, b: &Set) -> Found<Set> {
        self.counted(a.or(b))
    }

    pub fn without(&self, a: &Set, b: &Set) -> Found<Set> {
        self.counted(b.imp_strict(a))
    }

    pub fn same(&self, a: &Set, b: &Set) -> Found<Set> {
        self.counted(a.equiv(b))
    }

    pub fn either(&self, condition: &Set, a: &Set, b: &Set) -> Found<Set> {
        self.counted(condition.ite(a, b))
    }

    pub fn every<'s>(
        &self,
        sets: impl IntoIterator<Item = &'s Set, IntoIter: DoubleEndedIterator>,
    ) -> Found<Set> {
        sets.into_iter()
            .try_rfold(self.all.clone(), |all, set| self.and(set, &all))
    }

    pub fn meet(&self, a: &Set, b: &Set) -> Found<bool> {
        Ok(self.and(a, b)? != self.none)
    }

    /// The steps that end in one of `states`.
    pub fn primed(&self, states: &Set) -> Found<Set> {
        self.counted(states.substitute(&self.prime))
    }

    /// The states with one of `steps` into `states`.
    pub fn before(&self, states: &Set, steps: &Set) -> Found<Set> {
        self.spend(IMAGE_WORK * self.growth)?;
        stored(steps.apply_exists(BooleanOperator::And, &self.primed(states)?, &self.cubes[1]))
    }

    /// The states to which one of `steps` leads from `states`.
    pub fn after(&self, states: &Set, steps: &Set) -> Found<Set> {
        self.after_all(states, [(steps, &self.cubes[0])])
    }

    /// [`Self::after`], for steps that are a conjunction. Each part comes with the conjunction of the present state's
    /// bits that no later part reads.
    pub fn after_all<'s>(
        &self,
        states: &Set,
        parts: impl IntoIterator<Item = (&'s Set, &'s Set)>,
    ) -> Found<Set> {
        let mut image = states.clone();
        for (steps, done) in parts {
            self.spend(IMAGE_WORK * self.growth)?;
            image = stored(steps.apply_exists(BooleanOperator::And, &image, done))?;
        }
        stored(image.substitute(&self.unprime))
    }

    /// The states that are in `states` under some values of the `bits` in this conjunction.
    pub fn for_some(&self, states: &Set, bits: &Set) -> Found<Set> {
        self.counted(states.exists(bits))
    }

    pub fn size(&self, set: &Set) -> usize {
        set.node_count()
    }

    /// Marks the bits of the present state that `set` reads.
    pub fn mark_read(&self, set: &Set, is_read: &mut [bool]) {
        let (mut waiting, mut seen) = (vec![set.clone()], FxHashSet::default());
        while let Some(set) = waiting.pop() {
            let Some((high, low)) = set.cofactors() else {
                continue;
            };
            let level = set
                .with_manager_shared(|manager, edge| manager.get_node(edge).unwrap_inner().level());
            is_read[level as usize / 2] |= level % 2 == 0;
            waiting.extend(
                [high, low]
                    .into_iter()
                    .filter(|part| seen.insert(part.clone())),
            );
        }
    }

    /// One of `states`, which must not be empty. Wherever there is a choice, a bit is as in `near`.
    pub fn pick(&self, states: &Set, near: &[bool]) -> State {
        let cube = states.pick_cube(|_, _, level| near[level as usize / 2]);
        let cube = cube.expect("the set has a state");
        let bit = |(value, near): (&OptBool, &bool)| match value {
            OptBool::None => *near,
            value => *value == OptBool::True,
        };
        cube.iter().step_by(2).zip(near).map(bit).collect()
    }

    pub fn has(&self, states: &Set, state: &[bool]) -> bool {
        states.eval((0..).step_by(2).zip(state.iter().copied()))
    }

    /// The set of one state.
    pub fn only(&self, state: &[bool]) -> Found<Set> {
        let mut bits = self.bits.iter().zip(state);
        bits.try_rfold(self.all.clone(), |rest, (bit, &value)| match value {
            true => self.and(bit, &rest),
            false => self.without(&rest, bit),
        })
    }
}
