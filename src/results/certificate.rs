//! Where a verdict's certificate lies, and why one shows nothing.

use std::fmt;

use serde::{Deserialize, Serialize};
use soundwood_verifier::{CERTIFICATE_VERSION, MAX_CERTIFICATE_BYTES};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Certificate {
    /// `file` is within the run's folder.
    Saved { file: String, bytes: usize },
    /// It would pass the limit, and was not written.
    TooLarge,
}

/// Why `check` gives no verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    Missing,
    Unreadable,
    TooLarge,
    NotACertificate,
    OtherVersion,
    Damaged,
    /// One of its steps does not hold.
    Invalid,
    /// The same, and the saved verdict was about another policy.
    OtherPolicy,
    OtherExperiment,
    /// The time or the memory ran out.
    Unfinished,
    NoSystem,
}

impl fmt::Display for Cause {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let limit = MAX_CERTIFICATE_BYTES >> 20;
        out.write_str(&match self {
            Self::Missing => "there is no certificate".to_owned(),
            Self::Unreadable => "the certificate's file cannot be read".to_owned(),
            Self::TooLarge => format!("the certificate is larger than the limit of {limit} MiB"),
            Self::NotACertificate => "the file is not a certificate".to_owned(),
            Self::OtherVersion => format!("the certificate's format is not version {CERTIFICATE_VERSION}, which this release reads"),
            Self::Damaged => "the certificate is damaged".to_owned(),
            Self::Invalid => "a step of the certificate does not hold of this system, policy and property".to_owned(),
            Self::OtherPolicy => "the tree has changed, and a step of the certificate does not hold of the new one".to_owned(),
            Self::OtherExperiment => "the experiment has changed, and a step of the certificate does not hold of the new one".to_owned(),
            Self::Unfinished => "the certificate was not checked to its end".to_owned(),
            Self::NoSystem => "only the properties of a system have certificates".to_owned(),
        })
    }
}
