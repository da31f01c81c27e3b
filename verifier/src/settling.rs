//! From which period on sets of states can be shared by all later ones.

use soundwood_kernel::Problem;

/// While the equations change, the periods after `after` that are tried in turn.
const WAITS: [u64; 6] = [0, 4, 16, 64, 256, 1024];

/// The first period from which the claim and the equations are the same in every period; `u64::MAX` if there is none.
/// With no horizon, equations that go on changing are enclosed for all periods at once.
pub fn settled(problem: &Problem) -> u64 {
    let after = problem.monitor.after;
    if !problem.monitor.is_steady_from(after) {
        return u64::MAX;
    }
    let never = if problem.is_forever() {
        after
    } else {
        u64::MAX
    };
    let mut periods = WAITS.into_iter().map(|wait| after.saturating_add(wait));
    periods
        .find(|&period| problem.stage_from(period).is_sharp())
        .unwrap_or(never)
}
