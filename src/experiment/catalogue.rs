//! The experiments that the binary carries, so that it needs no checkout.

use std::collections::BTreeMap;

use super::tables::{find_builtin, same_name};

/// An experiment that can be run by name.
#[derive(Clone, Copy, Debug)]
pub struct Packaged {
    pub name: &'static str,
    pub text: &'static str,
}

macro_rules! packaged {
    ($folder:literal: $($name:literal),* $(,)?) => {
        &[$(Packaged {
            name: $name,
            text: include_str!(concat!("../../experiments/", $folder, $name, ".toml")),
        }),*]
    };
}

/// Each built-in environment's default settings.
const DEFAULTS: &[Packaged] = packaged!["defaults/": "cart-pole", "acrobot", "mountain-car", "quadrotor", "swing-up", "pendulum-v1", "mountain-car-continuous"];

/// An experiment named after a built-in environment also holds that environment's defaults for when repair is on.
pub const PACKAGED: &[Packaged] = packaged!["":
    "cart-pole",
    "acrobot",
    "mountain-car",
    "quadrotor",
    "swing-up",
    "pendulum",
    "thermostat",
    "boost-converter",
    "frozen-lake",
    "taxi",
    "collision-avoidance",
    "drone",
    "van-der-pol"
];

macro_rules! models {
    ($($file:literal),* $(,)?) => {
        &[$(($file, include_str!(concat!("../../experiments/", $file)))),*]
    };
}

/// The model files that those experiments name.
const MODELS: &[(&str, &str)] = models![
    "frozen-lake.prism",
    "taxi.prism",
    "collision-avoidance.prism",
    "drone.smv"
];

/// What `soundwood new` writes.
pub const STARTER: &str = include_str!("../../experiments/starter.toml");

impl Packaged {
    /// A Gymnasium id stands for that environment with its own task and defaults.
    pub fn find(name: &str) -> Option<Self> {
        let named = PACKAGED
            .iter()
            .copied()
            .find(|packaged| same_name(packaged.name, name));
        named.or_else(|| Self::defaults(find_builtin(name)?.name()))
    }

    pub(super) fn defaults(builtin: &str) -> Option<Self> {
        DEFAULTS
            .iter()
            .copied()
            .find(|defaults| defaults.name == builtin)
    }

    pub(super) fn models(&self) -> BTreeMap<String, String> {
        let named = MODELS.iter().filter(|(file, _)| self.text.contains(file));
        named
            .map(|&(file, text)| (file.into(), text.into()))
            .collect()
    }

    /// The file's first line, which is a comment.
    pub fn summary(&self) -> &'static str {
        let first = self.text.lines().next().unwrap_or_default();
        first.strip_prefix('#').unwrap_or_default().trim()
    }
}
