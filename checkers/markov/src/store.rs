//! The states found so far, numbered in the order of their finding.

use std::hash::BuildHasher;

use crate::prism::Program;
use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;

/// With no more codes than this, a code is its own place in the index. Pages that are never written take no memory.
const MAX_DIRECT: u64 = 1 << 24;

enum Index {
    /// For each code, one more than its number, or 0.
    Direct(Vec<u32>),
    Hashed(HashTable<u32>),
}

pub struct Store {
    words: usize,
    pub codes: Vec<u64>,
    index: Index,
}

impl Store {
    pub fn new(program: &Program) -> Self {
        let index = match program.codes() {
            Some(codes @ ..=MAX_DIRECT) => Index::Direct(vec![0; codes as usize]),
            _ => Index::Hashed(HashTable::new()),
        };
        Self {
            words: program.words(),
            codes: Vec::new(),
            index,
        }
    }

    pub fn len(&self) -> usize {
        self.codes.len() / self.words
    }

    pub fn bytes(&self) -> usize {
        8 * (self.codes.len() + self.len())
    }

    #[inline]
    pub fn code(&self, state: usize) -> &[u64] {
        &self.codes[state * self.words..][..self.words]
    }

    #[inline]
    pub fn find(&self, code: &[u64]) -> Option<u32> {
        match &self.index {
            Index::Direct(places) => places[code[0] as usize].checked_sub(1),
            Index::Hashed(table) => {
                let same = |&state: &u32| {
                    self.code(state as usize)
                        .iter()
                        .zip(code)
                        .all(|(a, b)| a == b)
                };
                table.find(FxBuildHasher.hash_one(code), same).copied()
            }
        }
    }

    /// The number of `code`, which is new if it had none.
    #[inline]
    pub fn number(&mut self, code: &[u64]) -> u32 {
        self.find(code).unwrap_or_else(|| {
            let (state, words) = (self.len() as u32, self.words);
            self.codes.extend_from_slice(code);
            match &mut self.index {
                Index::Direct(places) => places[code[0] as usize] = state + 1,
                Index::Hashed(table) => {
                    let hash = |&state: &u32| {
                        FxBuildHasher.hash_one(&self.codes[state as usize * words..][..words])
                    };
                    table.insert_unique(hash(&state), state, hash);
                }
            }
            state
        })
    }
}
