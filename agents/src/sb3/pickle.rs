//! Python's pickles, of protocols 3 to 5, as plain data. A class is only a name, and calling one only records its
//! arguments, so nothing is ever run.

use std::collections::HashMap;

/// A pickle with more objects than this is no file of statistics.
const MAX_OBJECTS: usize = 1 << 20;

/// An index into a [`Pickle`]'s objects, which may refer to each other in cycles.
pub type Id = usize;

#[derive(Debug)]
pub enum Object<'a> {
    /// Also a truth value, as 0 or 1.
    Number(f64),
    /// Text or bytes.
    Bytes(&'a [u8]),
    /// A tuple, a list, a set, or a dictionary's keys and values in turn.
    Items(Vec<Id>),
    Instance {
        arguments: Id,
        state: Option<Id>,
    },
    /// `None`, a class, or a whole number of many digits.
    Other,
}

pub struct Pickle<'a> {
    objects: Vec<Object<'a>>,
    pub root: Id,
}

struct Reader<'a> {
    rest: &'a [u8],
    objects: Vec<Object<'a>>,
    stack: Vec<Id>,
    /// The stack's height at each open mark.
    marks: Vec<usize>,
    memo: HashMap<usize, Id>,
}

impl<'a> Pickle<'a> {
    /// `None` if the bytes are no pickle of these protocols.
    pub fn read(bytes: &'a [u8]) -> Option<Self> {
        let mut reader = Reader {
            rest: bytes,
            objects: Vec::new(),
            stack: Vec::new(),
            marks: Vec::new(),
            memo: HashMap::new(),
        };
        while reader.objects.len() + reader.stack.len() + reader.marks.len() < MAX_OBJECTS {
            match reader.take(1)?[0] {
                b'.' => {
                    let (root, objects) = (reader.stack.pop()?, reader.objects);
                    return Some(Self { objects, root });
                }
                code => reader.apply(code)?,
            }
        }
        None
    }

    pub fn number(&self, id: Id) -> Option<f64> {
        match self.objects[id] {
            Object::Number(number) => Some(number),
            _ => None,
        }
    }

    fn bytes(&self, id: Id) -> Option<&'a [u8]> {
        match self.objects[id] {
            Object::Bytes(bytes) => Some(bytes),
            _ => None,
        }
    }

    fn items(&self, id: Id) -> Option<&[Id]> {
        match &self.objects[id] {
            Object::Items(items) => Some(items),
            _ => None,
        }
    }

    /// An instance's arguments, and its state if it has one.
    fn parts(&self, id: Id) -> Option<(&[Id], Option<&[Id]>)> {
        match self.objects[id] {
            Object::Instance { arguments, state } => Some((
                self.items(arguments)?,
                state.and_then(|state| self.items(state)),
            )),
            _ => None,
        }
    }

    pub fn attribute(&self, instance: Id, name: &str) -> Option<Id> {
        let mut pairs = self.parts(instance)?.1?.chunks_exact(2);
        Some(pairs.find(|pair| self.bytes(pair[0]) == Some(name.as_bytes()))?[1])
    }

    /// The entries of a NumPy array of little-endian floats.
    pub fn floats(&self, array: Id) -> Option<Vec<f64>> {
        let (data, kind) = match self.parts(array)? {
            (_, Some(&[_, _, kind, _, data])) | (&[data, kind, _, _], None) => {
                (self.bytes(data)?, kind)
            }
            _ => return None,
        };
        let (arguments, state) = self.parts(kind)?;
        (self.bytes(*state?.get(1)?)? == b"<").then_some(())?;
        match self.bytes(*arguments.first()?)? {
            b"f8" => Some(
                data.as_chunks()
                    .0
                    .iter()
                    .map(|&word| f64::from_le_bytes(word))
                    .collect(),
            ),
            b"f4" => Some(
                data.as_chunks()
                    .0
                    .iter()
                    .map(|&word| f32::from_le_bytes(word).into())
                    .collect(),
            ),
            _ => None,
        }
    }
}

impl<'a> Reader<'a> {
    fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.rest.split_off(..count)
    }

    /// A little-endian number of so many bytes.
    fn count(&mut self, width: usize) -> Option<usize> {
        let digits = self.take(width)?.iter().rev();
        digits
            .fold(0u64, |number, &byte| number << 8 | u64::from(byte))
            .try_into()
            .ok()
    }

    /// Bytes after their count.
    fn counted(&mut self, width: usize) -> Option<&'a [u8]> {
        self.count(width).and_then(|count| self.take(count))
    }

    fn pop(&mut self, count: usize) -> Option<Vec<Id>> {
        Some(self.stack.split_off(self.stack.len().checked_sub(count)?))
    }

    fn pop_to_mark(&mut self) -> Option<Vec<Id>> {
        let count = self.stack.len().checked_sub(self.marks.pop()?)?;
        self.pop(count)
    }

    /// The codes and their meanings are those of Python's `pickletools`.
    fn apply(&mut self, code: u8) -> Option<()> {
        let object = match code {
            // PROTO and FRAME
            0x80 => return self.take(1).map(drop),
            0x95 => return self.take(8).map(drop),
            b'(' => {
                self.marks.push(self.stack.len());
                return Some(());
            }
            // BINPUT, LONG_BINPUT and MEMOIZE
            b'q' | b'r' | 0x94 => {
                let key = match code {
                    0x94 => self.memo.len(),
                    _ => self.count(if code == b'q' { 1 } else { 4 })?,
                };
                self.memo.insert(key, *self.stack.last()?);
                return (self.memo.len() < MAX_OBJECTS).then_some(());
            }
            // BINGET and LONG_BINGET
            b'h' | b'j' => {
                let key = self.count(if code == b'h' { 1 } else { 4 })?;
                self.stack.push(*self.memo.get(&key)?);
                return Some(());
            }
            // APPEND, SETITEM, APPENDS, SETITEMS, ADDITEMS and BUILD
            b'a' | b's' | b'e' | b'u' | 0x90 | b'b' => {
                let added = match code {
                    b'a' | b'b' => self.pop(1),
                    b's' => self.pop(2),
                    _ => self.pop_to_mark(),
                }?;
                match &mut self.objects[*self.stack.last()?] {
                    Object::Items(items) => items.extend(added),
                    Object::Instance { state, .. } if code == b'b' => *state = Some(added[0]),
                    _ => {}
                }
                return Some(());
            }
            b'N' => Object::Other,
            0x88 | 0x89 => Object::Number(f64::from(code == 0x88)),
            b'K' => Object::Number(self.count(1)? as f64),
            b'M' => Object::Number(self.count(2)? as f64),
            b'J' => Object::Number((self.count(4)? as i32).into()),
            b'G' => Object::Number(f64::from_be_bytes(self.take(8)?.try_into().ok()?)),
            // LONG1
            0x8a => self.counted(1).map(|_| Object::Other)?,
            b'C' | 0x8c => Object::Bytes(self.counted(1)?),
            b'B' | b'X' => Object::Bytes(self.counted(4)?),
            0x8d | 0x8e | 0x96 => Object::Bytes(self.counted(8)?),
            b')' | b']' | b'}' | 0x8f => Object::Items(Vec::new()),
            b't' | 0x91 => Object::Items(self.pop_to_mark()?),
            0x85..=0x87 => Object::Items(self.pop(usize::from(code - 0x84))?),
            // GLOBAL has two lines, and STACK_GLOBAL two texts.
            b'c' => {
                self.rest = self.rest.splitn(3, |&byte| byte == b'\n').nth(2)?;
                Object::Other
            }
            0x93 => self.pop(2).map(|_| Object::Other)?,
            // REDUCE and NEWOBJ
            b'R' | 0x81 => Object::Instance {
                arguments: self.pop(2)?[1],
                state: None,
            },
            _ => return None,
        };
        self.stack.push(self.objects.len());
        self.objects.push(object);
        Some(())
    }
}

/// Pickles for tests.
#[cfg(test)]
pub mod samples {
    /// An instance with these attributes, each of which is given as its opcodes.
    pub fn instance(attributes: &[(&str, Vec<u8>)]) -> Vec<u8> {
        let mut bytes = b"cos\nsystem\n)\x81}(".to_vec();
        for (name, value) in attributes {
            bytes.extend([&[0x8c, name.len() as u8], name.as_bytes(), value].concat());
        }
        [bytes, b"ub".to_vec()].concat()
    }

    /// A NumPy array of a few doubles.
    pub fn array(values: &[f64]) -> Vec<u8> {
        let kind = b"cnumpy\ndtype\n\x8c\x02f8\x85R(K\x03\x8c\x01<tb";
        let data = Vec::from_iter(values.iter().flat_map(|value| value.to_le_bytes()));
        let parts: [&[u8]; 6] = [
            b"cnumpy\n_frombuffer\n(C",
            &[data.len() as u8],
            &data,
            kind,
            &[b'K', values.len() as u8],
            b"\x85\x8c\x01CtR",
        ];
        parts.concat()
    }
}
