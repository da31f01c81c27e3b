//! The manual's fenced blocks. Each must be of a kind that CI checks, so that none is left out silently.
//!
//! | Fence | Is |
//! |---|---|
//! | `toml` | read here, and run by `tools::manual` |
//! | `toml NAME`, `json NAME`, ... | written to the file `NAME`, which another block of the page must use |
//! | `sh` | run by `tools::manual` |
//! | `text output` | compared there with what the block before it printed |
//! | `python` | run by `python/tests` |
//! | `rust` | a doctest of `src/lib.rs` |
//! | `text` | a diagram, or output that may differ from one processor to another |

use soundwood::{Experiment, Source};

use crate::support::{Lab, root};

pub struct Page {
    /// From the repository's root.
    pub path: String,
    /// All that is outside the blocks.
    pub prose: String,
    pub blocks: Vec<Block>,
}

pub struct Block {
    pub language: String,
    /// The fence's second word.
    pub name: Option<String>,
    pub text: String,
}

/// The languages of the files that users write.
const FILES: [&str; 6] = ["toml", "json", "csv", "prism", "smv", "graph"];

impl Page {
    pub fn read(path: &str) -> Self {
        let text = std::fs::read_to_string(root().join(path)).unwrap();
        assert!(!text.contains("~~~"), "{path}: fence blocks with backticks");
        let (mut prose, mut blocks) = (String::new(), Vec::new());
        let mut parts = text.split("```");
        while let Some(outside) = parts.next() {
            prose += outside;
            if let Some((fence, text)) = parts.next().map(|block| block.split_once('\n').unwrap()) {
                let mut words = fence.split_whitespace().map(String::from);
                let (language, name) = (words.next().unwrap_or_default(), words.next());
                blocks.push(Block {
                    language,
                    name,
                    text: text.to_owned(),
                });
            }
        }
        Self {
            path: path.to_owned(),
            prose,
            blocks,
        }
    }

    pub fn all() -> Vec<Self> {
        let pages = ["", "docs/", "results/"].into_iter().flat_map(|folder| {
            let files = root().join(folder).read_dir().unwrap();
            files.map(move |file| format!("{folder}{}", file.unwrap().file_name().display()))
        });
        let pages = pages.filter(|path| path.ends_with(".md"));
        pages.map(|path| Self::read(&path)).collect()
    }

    /// A folder with the page's files, and the repository's `experiments`.
    pub fn lab(&self) -> Lab {
        let lab = Lab::empty();
        lab.copy(&root().join("experiments"), "experiments".as_ref());
        for (name, block) in self.files() {
            lab.write(&name, &block.text);
        }
        lab
    }

    pub fn files(&self) -> impl Iterator<Item = (String, &Block)> {
        let blocks = self.blocks.iter().enumerate();
        let files = blocks.filter(|(_, block)| FILES.contains(&block.language.as_str()));
        files.map(|(at, block)| {
            (
                block.name.clone().unwrap_or(format!("block-{at}.toml")),
                block,
            )
        })
    }
}

#[test]
fn every_block_is_of_a_kind_that_is_checked() {
    let doctests = std::fs::read_to_string(root().join("src/lib.rs")).unwrap();
    for page in Page::all() {
        for Block {
            language,
            name,
            text,
        } in &page.blocks
        {
            let is_checked = match (language.as_str(), name.as_deref()) {
                ("sh" | "python" | "text", None) | ("text", Some("output")) | ("toml", _) => true,
                ("rust", None) => doctests.contains(&format!("include_str!(\"../{}\")", page.path)),
                (language, Some(name)) => {
                    let is_used = page.blocks.iter().any(|other| other.text.contains(name));
                    FILES.contains(&language) && is_used
                }
                _ => false,
            };
            assert!(
                is_checked,
                "{}: nothing checks the block `{language}`:\n{text}",
                page.path
            );
        }
    }
}

#[test]
fn every_experiment_is_read_with_the_files_that_it_names() {
    for page in Page::all() {
        let lab = page.lab();
        for (name, block) in page.files().filter(|(_, block)| block.language == "toml") {
            if let Err(error) = Source::find(&lab.path(&name)).and_then(Experiment::read) {
                panic!("{}: {error}\n{}", page.path, block.text);
            }
        }
    }
}

#[test]
fn every_link_leads_to_a_file_and_a_heading_and_the_readme_lists_every_page() {
    let anchor = |heading: &str| {
        let title = heading.trim_start_matches('#').trim().to_lowercase();
        title
            .replace(|c: char| !(c.is_alphanumeric() || " -_".contains(c)), "")
            .replace(' ', "-")
    };
    let readme = Page::read("README.md").prose;
    for page in Page::all() {
        assert!(
            page.path == "README.md" || readme.contains(&format!("]({})", page.path)),
            "{}",
            page.path
        );
        let links = page
            .prose
            .split("](")
            .skip(1)
            .map(|rest| rest.split(')').next().unwrap());
        for link in links.filter(|link| !link.starts_with("https://")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let own = root().join(&page.path);
            let target = if file.is_empty() {
                own
            } else {
                own.with_file_name(file)
            };
            assert!(target.exists(), "{}: {link}", page.path);
            if !heading.is_empty() {
                let text = std::fs::read_to_string(target).unwrap();
                let mut headings = text.lines().filter(|line| line.starts_with('#'));
                assert!(
                    headings.any(|line| anchor(line) == heading),
                    "{}: {link}",
                    page.path
                );
            }
        }
    }
}
