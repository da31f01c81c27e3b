//! The reachable sets behind a run's verdicts. Each lies in a file named after its verdict's digest, and is read only
//! to be drawn, so that memory does not grow with the verdicts.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use soundwood_verifier::{Bounds, Picture, Reached};

use super::Run;
use crate::error::Fault;
use crate::files::{self, PICTURES};
use crate::results::PropertyResult;
use crate::{Error, FORMAT};

/// Of each hash, in a file's name.
const DIGITS: usize = 16;

fn path(folder: &Path, verdict: &PropertyResult) -> Option<PathBuf> {
    let digest = verdict.digest.as_ref()?;
    let hashes = [&digest.experiment].into_iter().chain(&digest.policy);
    let name: String = hashes.flat_map(|hash| hash.chars().take(DIGITS)).collect();
    Some(folder.join(PICTURES).join(files::slug(&name) + ".json"))
}

pub(super) fn save(folder: &Path, verdict: &PropertyResult, picture: Picture) -> Result<(), Error> {
    let Some(path) =
        path(folder, verdict).filter(|path| path.exists() || picture != Picture::default())
    else {
        return Ok(());
    };
    let text = serde_json::to_string(&SavedPictures::from(&[picture][..]));
    files::write(&path, text.expect("sets have text keys"))
}

impl Run {
    /// The sets that were drawn for the verdict at this index.
    pub(crate) fn picture(&self, at: usize) -> Result<Cow<'_, Picture>, Error> {
        let verdict = &self.result.properties[at];
        let found = match (self.folder.as_ref()).and_then(|folder| path(folder, verdict)) {
            Some(path) => self.read_pictures(&path)?.pop().map(Cow::Owned),
            None => self.pictures.get(at).map(Cow::Borrowed),
        };
        Ok(found.unwrap_or_default())
    }

    pub(super) fn read_pictures(&self, path: &Path) -> Result<Vec<Picture>, Error> {
        let Some(model) = self.experiment.model.system().filter(|_| path.exists()) else {
            return Ok(Vec::new());
        };
        let saved: SavedPictures = files::read_json(path)?;
        if (saved.boxes()).any(|ranges| ranges.len() != model.system.state.len()) {
            return Err(Error::within(path)(Fault::OtherSets));
        }
        Ok(saved.into())
    }
}

/// A range in JSON, where an infinite end is `null`.
type SavedBox = Vec<[Option<f64>; 2]>;

#[derive(Serialize, Deserialize)]
struct SavedPictures {
    format: u32,
    properties: Vec<SavedPicture>,
}

#[derive(Serialize, Deserialize)]
struct SavedPicture {
    /// The first and last period of each box, and the box.
    reach: Vec<(u64, u64, SavedBox)>,
    open_starts: Vec<SavedBox>,
}

impl SavedPictures {
    fn boxes(&self) -> impl Iterator<Item = &SavedBox> {
        self.properties.iter().flat_map(|picture| {
            let reached = picture.reach.iter().map(|(.., ranges)| ranges);
            reached.chain(&picture.open_starts)
        })
    }
}

impl From<&[Picture]> for SavedPictures {
    fn from(pictures: &[Picture]) -> Self {
        let saved = |ranges: &Vec<Bounds>| ranges.iter().map(|range| range.map(Some)).collect();
        let picture = |picture: &Picture| SavedPicture {
            reach: picture
                .reach
                .iter()
                .map(|r| (r.from, r.to, saved(&r.state)))
                .collect(),
            open_starts: picture.open_starts.iter().map(saved).collect(),
        };
        Self {
            format: FORMAT,
            properties: pictures.iter().map(picture).collect(),
        }
    }
}

impl From<SavedPictures> for Vec<Picture> {
    fn from(saved: SavedPictures) -> Self {
        let range = |[low, high]: [Option<f64>; 2]| {
            [
                low.unwrap_or(f64::NEG_INFINITY),
                high.unwrap_or(f64::INFINITY),
            ]
        };
        let ranges = |saved: SavedBox| saved.into_iter().map(range).collect();
        let reached = |(from, to, state)| Reached {
            from,
            to,
            state: ranges(state),
        };
        let picture = |saved: SavedPicture| Picture {
            reach: saved.reach.into_iter().map(reached).collect(),
            open_starts: saved.open_starts.into_iter().map(ranges).collect(),
        };
        saved.properties.into_iter().map(picture).collect()
    }
}
