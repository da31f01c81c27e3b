//! What a saved result is about, and whether that is still what is at hand.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Digest {
    /// The release that reached the result.
    pub version: String,
    /// Of the resolved model and, for a verdict, its property.
    pub experiment: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub policy: Option<String>,
}

/// How a saved result stands to the files at hand. The worse is the greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Currency {
    /// This release reached it, about these files.
    Current,
    /// Another release did, or nothing says what it is about. It may be shown as that, and nothing may rest on it.
    AsSaved,
    OtherPolicy,
    OtherExperiment,
}

impl Digest {
    /// How a result with the digest `saved` stands to this one.
    pub(crate) fn judge(&self, saved: Option<&Self>) -> Currency {
        match saved {
            Some(saved) if saved.experiment != self.experiment => Currency::OtherExperiment,
            Some(saved) if saved.policy != self.policy => Currency::OtherPolicy,
            Some(saved) if saved.version == self.version => Currency::Current,
            _ => Currency::AsSaved,
        }
    }
}

impl Currency {
    /// Whether the result is about other files.
    pub fn is_stale(self) -> bool {
        self > Self::AsSaved
    }
}
