//! For how many starts a property holds that is not proved for all.

use soundwood_envs::{Property, System};
use soundwood_kernel::Statement;
use soundwood_trees::Tree;

use crate::pieces::Pieces;
use crate::strategy::{Context, Finding, Strategy};
use crate::{Budget, Meter};

/// A lower bound on the share of the starts for which the property holds. It is raised until it is `enough`, or as far
/// as `budget` allows.
pub fn proved_share(
    system: &System,
    policy: Option<&Tree>,
    property: &Property,
    budget: &Budget,
    enough: f64,
) -> f64 {
    let statement = Statement::new(system, policy, property, true);
    let open = |problem| {
        let context = Context::new(problem, false, false);
        let pieces = Pieces::new(&context).filter(|_| !problem.is_forever());
        pieces.map_or(1.0, |mut pieces| {
            let meter = &mut Meter::start(budget);
            // However it ends, what it has proved stands.
            while (meter.work() == 0 || pieces.remains().0 < enough)
                && matches!(
                    pieces.advance(1000 + meter.work() / 2, meter),
                    Ok(Finding::Pending)
                )
            {}
            1.0 - pieces.remains().0
        })
    };
    (1.0 - statement.problems().iter().map(open).sum::<f64>()).max(0.0)
}
