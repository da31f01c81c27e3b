//! Reading users' files, and writing ours whole or not at all.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::{PoisonError, RwLock};
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use soundwood_agents::{Normalization, Teacher};
use soundwood_envs::Spec;
use soundwood_trees::Tree;
use tempfile::{PathPersistError, TempPath};

use crate::error::{Fault, Occupant};
use crate::experiment::saved_policy;
use crate::{Control, Error, FORMAT};

pub const EXPERIMENT: &str = "experiment.toml";
pub const TEACHER: &str = "teacher.safetensors";
pub const TREE: &str = "tree.json";
/// The tree that VIPER gave, where `TREE` is a repaired one.
pub(crate) const PLAIN_TREE: &str = "plain.tree.json";
/// A tree that is proved and earns too little, where `TREE` is useful and not proved.
pub(crate) const SAFE_TREE: &str = "safe.tree.json";
/// The best tree so far of a repair that is under way or was cut short.
pub(crate) const BEST_TREE: &str = "best.tree.json";
pub(crate) const RESULT: &str = "result.json";
/// The reachable sets, a file for each verdict, kept so that a report can be drawn again.
pub(crate) const PICTURES: &str = "reach";
/// The same for verdicts that have no digest, in their order.
pub(crate) const ALL_PICTURES: &str = "reach.json";
/// A file for each proved or refuted property of a system.
pub(crate) const CERTIFICATES: &str = "certificates";
/// The run in which the teacher is verified beside the tree.
pub(crate) const TEACHER_PROOFS: &str = "teacher-proofs";
pub(crate) const REPORT: &str = "report.html";
pub(crate) const FIGURES: &str = "figures";
pub(crate) const CHECKPOINTS: &str = "checkpoints";
/// What a sweep is.
pub const MANIFEST: &str = "grid.json";

/// Shared by the threads that have a temporary file.
static WRITING: RwLock<()> = RwLock::new(());

/// No file that we read is this large, and an endless one must not fill the memory.
const MAX_BYTES: u64 = 1 << 30;

pub fn read_bytes(path: &Path) -> Result<Vec<u8>, Error> {
    let bytes = read_at_most(path, MAX_BYTES).map_err(Error::at(path))?;
    bytes.ok_or_else(|| Error::within(path)(Fault::TooLarge))
}

/// `None` if the file has more than `limit` bytes.
pub(crate) fn read_at_most(path: &Path, limit: u64) -> io::Result<Option<Vec<u8>>> {
    let (file, mut bytes) = (File::open(path)?, Vec::new());
    // A pipe or a device declares no size.
    let declared = file.metadata()?.len();
    if declared <= limit {
        file.take(limit + 1).read_to_end(&mut bytes)?;
    }
    Ok((declared.max(bytes.len() as u64) <= limit).then_some(bytes))
}

pub(crate) fn read_text(path: &Path) -> Result<String, Error> {
    String::from_utf8(read_bytes(path)?).map_err(|_| Error::within(path)(Fault::NotUtf8))
}

/// The path of `name` in a folder that the user gave, or what that folder is if it has no such file.
pub(crate) fn inside(folder: &Path, name: &str) -> Result<PathBuf, Error> {
    let has = |name| folder.join(name).exists();
    let hint = match () {
        () if has(name) || !folder.is_dir() => return Ok(folder.join(name)),
        () if has(MANIFEST) => "; it is a sweep's, whose runs are under `cells`",
        () if has(EXPERIMENT) && has(RESULT) => "; it is a run's, which `run --resume` continues",
        () => "",
    };
    Err(Error::File {
        path: folder.to_owned(),
        cause: io::Error::new(
            io::ErrorKind::NotFound,
            format!("this folder has no {name}{hint}"),
        ),
    })
}

/// Whether `path` names a network and not a tree.
pub(crate) fn is_teacher(path: &Path) -> bool {
    ends_in(path, "safetensors") || is_sb3(path)
}

/// Whether `path` names a model that Stable-Baselines3 saved.
pub(crate) fn is_sb3(path: &Path) -> bool {
    ends_in(path, "zip")
}

/// Refuses a file of weights that was taken out of Stable-Baselines3's zip.
pub fn check_whole(path: &Path) -> Result<(), Error> {
    match ends_in(path, "pth") || ends_in(path, "pt") {
        true => Err(Error::within(path)(Fault::BareWeights)),
        false => Ok(()),
    }
}

fn ends_in(path: &Path, ending: &str) -> bool {
    (path.extension()).is_some_and(|extension| extension.eq_ignore_ascii_case(ending))
}

/// The tree in a file, or in a run's folder, with the names that it was saved with.
pub fn read_any_tree(path: &Path) -> Result<Tree, Error> {
    if path.is_dir() {
        return match saved_policy(path) {
            Some((name, text)) if ends_in(name.as_ref(), "json") => {
                Tree::from_json(&text).map_err(Error::within(path))
            }
            Some(_) => Err(Error::within(path)(Fault::FinitePolicyForTree)),
            None => read_any_tree(&inside(path, TREE)?),
        };
    }
    check_whole(path)?;
    if is_teacher(path) {
        return Err(Error::within(path)(Fault::TeacherForTree));
    }
    if ends_in(path, "onnx") {
        return Tree::from_onnx(&read_bytes(path)?).map_err(Error::within(path));
    }
    Tree::from_json(&read_text(path)?).map_err(Error::within(path))
}

/// [`read_any_tree`], but a run's controls have the ranges that only its experiment knows.
pub fn read_clipped_tree(path: &Path) -> Result<Tree, Error> {
    let tree = read_any_tree(path)?;
    if tree.controls().is_empty() || !path.is_dir() {
        return Ok(tree);
    }
    let model = crate::Experiment::read_model(crate::Source::saved(path)?)?;
    tree.for_spec(model.spec()).map_err(Error::within(path))
}

/// The teacher in a file, or in a run's folder, with `spec`'s features and actions.
pub fn read_teacher(path: &Path, spec: &Spec) -> Result<Teacher, Error> {
    if path.is_dir() {
        return read_teacher(&inside(path, TEACHER)?, spec);
    }
    check_whole(path)?;
    if ends_in(path, "onnx") {
        let tree = read_any_tree(path)?;
        let network = tree.network().expect("an ONNX file is a network").clone();
        return Teacher::of_network(network, spec).map_err(Error::within(path));
    }
    if is_sb3(path) {
        return read_sb3(path, None, spec);
    }
    Teacher::from_safetensors(&read_bytes(path)?)
        .and_then(|teacher| teacher.for_spec(spec))
        .map_err(Error::within(path))
}

/// The model in a Stable-Baselines3 zip, behind the `statistics` of its `VecNormalize` if there are any.
pub fn read_sb3(path: &Path, statistics: Option<&Path>, spec: &Spec) -> Result<Teacher, Error> {
    let read = |path| Normalization::from_pickle(&read_bytes(path)?).map_err(Error::within(path));
    let normalization = statistics.map(read).transpose()?;
    Teacher::from_sb3(&read_bytes(path)?, normalization, spec).map_err(Error::within(path))
}

/// Reads one of our JSON files, all of which carry a `format`.
pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T, Error> {
    #[derive(serde::Deserialize)]
    struct Versioned {
        format: u32,
    }
    let text = read_text(path)?;
    let text = text.trim_start_matches('\u{feff}');
    let fault = |error| Error::within::<serde_json::Error>(path)(error);
    let Versioned { format } = serde_json::from_str(text).map_err(fault)?;
    if format > FORMAT {
        return Err(Error::within(path)(Fault::NewerFormat));
    }
    serde_json::from_str(text).map_err(fault)
}

pub fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string_pretty(value).expect("results have text keys") + "\n"
}

/// Writes a file under another name and renames it, so that no reader and no crash sees half of it.
pub fn write(path: &Path, contents: impl AsRef<[u8]>) -> Result<(), Error> {
    staged(path, contents.as_ref(), |file| file.persist(path)).map_err(Error::at(path))
}

/// [`write`], unless the file exists. Returns whether it now holds `contents`.
pub(crate) fn write_once(path: &Path, contents: impl AsRef<[u8]>) -> Result<bool, Error> {
    let contents = contents.as_ref();
    match staged(path, contents, |file| file.persist_noclobber(path)) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists && path.exists() => {
            Ok(read_bytes(path)? == contents)
        }
        Err(error) => Err(Error::at(path)(error)),
    }
}

fn staged(
    path: &Path,
    contents: &[u8],
    rename: impl FnOnce(TempPath) -> Result<(), PathPersistError>,
) -> io::Result<()> {
    let _writing = WRITING.read().unwrap_or_else(PoisonError::into_inner);
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    // `File::create_new` gives the usual permissions, where a temporary file would be private.
    let file = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
    let (mut file, temporary) = file.into_parts();
    file.write_all(contents)?;
    // A network's file system reports a full disk only now, and `drop` would not pass that on.
    #[cfg(unix)]
    nix::unistd::close(file)?;
    #[cfg(not(unix))]
    drop(file);
    Ok(rename(temporary)?)
}

/// Ends the process between two writes, so that it leaves no temporary file.
pub(crate) fn exit(status: u8) -> ! {
    let _alone = WRITING.write();
    std::process::exit(status.into())
}

/// Keeps other processes off a folder until it is dropped, or this process dies. Where the file system has no
/// locks it does nothing: they save work and catch mistakes, and every file is written whole without them.
#[derive(Debug)]
pub struct Lock(#[expect(dead_code, reason = "held for its lock")] Option<File>);

impl Lock {
    /// Makes the folder and locks it. `None` if another process holds it.
    pub fn take(folder: &Path) -> Result<Option<Self>, Error> {
        fs::create_dir_all(folder).map_err(unmade(folder))?;
        let handle = File::open(folder).ok();
        Ok(match handle.as_ref().map(File::try_lock) {
            Some(Err(TryLockError::WouldBlock)) => None,
            _ => Some(Self(handle)),
        })
    }

    /// Makes the folder and locks it, or refuses it.
    pub(crate) fn sole(folder: &Path) -> Result<Self, Error> {
        Self::take(folder)?.ok_or_else(|| taken(folder, Occupant::Command))
    }

    /// Makes the folder, and waits for its lock.
    pub fn wait(folder: &Path, control: &Control) -> Result<Self, Error> {
        loop {
            if let Some(lock) = Self::take(folder)? {
                return Ok(lock);
            }
            control.check()?;
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}

/// For `map_err`: a failure to make `folder`.
pub(crate) fn unmade(folder: &Path) -> impl FnOnce(io::Error) -> Error {
    |cause| {
        let message = format!("this folder cannot be made: {cause}; choose another with `--out`");
        Error::at(folder)(io::Error::new(cause.kind(), message))
    }
}

/// Refuses a folder that holds any of `names`, or a sweep.
pub(crate) fn check_free(
    folder: &Path,
    names: impl IntoIterator<Item = impl AsRef<str>>,
) -> Result<(), Error> {
    if folder.join(MANIFEST).exists() {
        return Err(taken(folder, Occupant::Sweep));
    }
    match names
        .into_iter()
        .find(|name| folder.join(name.as_ref()).exists())
    {
        Some(name) => Err(taken(folder, Occupant::File(name.as_ref().to_owned()))),
        None => Ok(()),
    }
}

/// Why `folder` cannot be written into.
pub(crate) fn taken(folder: &Path, cause: Occupant) -> Error {
    Error::within(folder)(Fault::Taken(cause))
}

/// Users' text as part of a file's name.
pub(crate) fn slug(text: &str) -> String {
    const MAX_LENGTH: usize = 80;
    let words = text.split(|c: char| !(c.is_ascii_alphanumeric() || c == '_' || c == '.'));
    let mut slug = words
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join("-");
    slug.truncate(MAX_LENGTH);
    match slug.trim_matches('.') {
        "" => "unnamed".to_owned(),
        slug => slug.to_owned(),
    }
}

/// Rows as CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe.
pub(crate) fn to_csv<R: IntoIterator<Item = String>>(rows: impl IntoIterator<Item = R>) -> String {
    let harmless = |field: String| {
        let formula = field.trim_start().starts_with(['=', '+', '-', '@'])
            && field.parse::<f64>().is_err()
            && !field.chars().all(|c| c == '+' || c == '-');
        if formula { format!("'{field}") } else { field }
    };
    let mut writer = csv::WriterBuilder::new()
        .flexible(true)
        .from_writer(Vec::new());
    for row in rows {
        (writer.write_record(row.into_iter().map(harmless))).expect("memory takes any text");
    }
    let bytes = writer.into_inner().expect("memory takes any text");
    String::from_utf8(bytes).expect("the fields are text")
}

/// A path as one word of a command that the user may paste.
pub(crate) fn quoted(path: &Path) -> String {
    let text = path.to_string_lossy();
    shlex::try_quote(&text).map_or(text.to_string(), String::from)
}
