//! Reads the tables that describe a `.graph` model and its properties.

use soundwood_envs::{Decimal, Range};
use soundwood_planar::{Plane, Stretch, is_hybridized};

use super::model_file::ModelFile;
use super::tables::named_properties;
use super::value::{Entry, Read, Table};
use crate::model::{PlanarModel, PlanarProperty};

/// The `[env]` table, given the file that it names.
pub fn env(table: &Table, file: &ModelFile) -> Read<PlanarModel> {
    table.check_keys(&["file", "text"])?;
    Ok(PlanarModel {
        spec: file.bare_spec(),
        plane: Plane::read(&file.text).map_err(|error| file.explain(&error))?,
        bounds_an_ode: is_hybridized(&file.text),
        properties: Vec::new(),
    })
}

/// Adds the `[[property]]` tables to `model`.
pub fn properties(entries: &[Entry], model: &mut PlanarModel) -> Read<()> {
    for (name, table) in named_properties(entries, &["name", "from", "to"])? {
        let (from, source) = stretch(table.require("from")?, &model.plane)?;
        let (to, target) = stretch(table.require("to")?, &model.plane)?;
        model.properties.push(PlanarProperty {
            name,
            from,
            to,
            texts: [source, target],
        });
    }
    Ok(())
}

/// `{ edge = [u, v], at = ... }`, and the same in words. With no `at` it is the whole edge.
fn stretch(entry: &Entry, plane: &Plane) -> Read<(Stretch, String)> {
    let mut table = entry.table()?.clone();
    super::lower_keys(&mut table, 1)?;
    table.check_keys(&["edge", "at"])?;
    let edge = table.require("edge")?;
    let [first, last] = edge.items() else {
        return Err(edge.error("expected the names of two points, such as `[\"2\", \"7\"]`"));
    };
    let whole = Range {
        low: Decimal::ZERO,
        high: 1.into(),
    };
    let position = |entry: &Entry| match entry.range()? {
        at if whole.low <= at.low && at.high <= whole.high => Ok(at),
        _ => {
            Err(entry.error("positions run from 0, at the edge's first point, to 1, at its second"))
        }
    };
    let (names, at) = (
        [first.name()?, last.name()?],
        table.read("at", position)?.unwrap_or(whole),
    );
    let place = match at.is_point() {
        true => at.low.to_string(),
        false => format!("[{}, {}]", at.low, at.high),
    };
    let text = format!(
        "{place} on the edge `{}`-`{}`",
        names[0].value, names[1].value
    );
    Ok((plane.stretch(&names, at)?, text))
}
