//! Python's pickles, read as data. Nothing that one names is imported or called: a call only
//! becomes an object that remembers its class and arguments. `pickletools` documents the opcodes.

use crate::formats::read::cursor::Cursor;
use crate::formats::read::{Fault, Parsed, unreadable};

/// Each takes about a hundred bytes of memory. A tensor needs twenty.
const MOST_OBJECTS: usize = 1 << 24;
/// Longer strings are data, such as a NumPy array's, and are passed over.
const LONGEST_STRING: u64 = 1 << 16;

/// An object's number.
pub(super) type Id = usize;

pub(super) enum Object {
    None,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(Box<str>),
    Bytes(Box<[u8]>),
    /// A class or function, as `module.name`.
    Global(Box<str>),
    /// What the pickle leaves to its user, which for PyTorch is a storage.
    Persistent(Id),
    Compound(Box<Compound>),
    /// A number or string too large to matter here.
    Other,
}

/// A container, or the result of a call, which may be a container too.
#[derive(Default)]
pub(super) struct Compound {
    /// What is called, and with which tuple.
    pub call: Option<[Id; 2]>,
    pub state: Option<Id>,
    pub items: Vec<Id>,
    /// Keys and values, if it is a dictionary.
    pub entries: Option<Vec<[Id; 2]>>,
}

#[derive(Default)]
pub(super) struct Pickle {
    pub objects: Vec<Object>,
    pub root: Id,
}

#[derive(Default)]
struct Machine {
    objects: Vec<Object>,
    stack: Vec<Id>,
    marks: Vec<usize>,
    memo: Vec<Option<Id>>,
}

impl Pickle {
    /// Leaves the cursor after the pickle.
    pub fn read(cursor: &mut Cursor<'_>) -> Parsed<Self> {
        let mut machine = Machine::default();
        loop {
            if machine.objects.len().max(machine.stack.len() + machine.marks.len()) > MOST_OBJECTS {
                return Err(unreadable(format!("it has over {MOST_OBJECTS} pickled objects")));
            }
            match cursor.byte()? {
                b'.' => return Ok(Self { root: machine.pop()?, objects: machine.objects }),
                opcode => machine.step(opcode, cursor)?,
            }
        }
    }

    pub fn compound(&self, id: Id) -> Option<&Compound> {
        if let Object::Compound(compound) = &self.objects[id] { Some(compound) } else { None }
    }

    /// Those of a tuple, list or set. Anything else has none.
    pub fn items(&self, id: Id) -> &[Id] {
        self.compound(id).map_or(&[], |compound| &compound.items)
    }

    pub fn text(&self, id: Id) -> Option<&str> {
        if let Object::Text(text) | Object::Global(text) = &self.objects[id] {
            Some(text)
        } else {
            None
        }
    }

    pub fn count(&self, id: Id) -> Option<u64> {
        if let Object::Int(number) = self.objects[id] { number.try_into().ok() } else { None }
    }

    /// A dictionary's entry, or an object's attribute.
    pub fn get(&self, id: Id, key: &str) -> Option<Id> {
        let compound = self.compound(id)?;
        let dictionary = compound.state.and_then(|state| self.compound(state)).unwrap_or(compound);
        let mut entries = dictionary.entries.iter().flatten().take(MOST_ATTRIBUTES);
        entries.find(|[own, _]| self.text(*own) == Some(key)).map(|&[_, value]| value)
    }
}

/// No further entries are searched, since the same dictionary may be asked many times.
const MOST_ATTRIBUTES: usize = 32;

impl Machine {
    fn step(&mut self, opcode: u8, cursor: &mut Cursor<'_>) -> Parsed<()> {
        let object = match opcode {
            b'N' => Object::None,
            0x88 | 0x89 => Object::Bool(opcode == 0x88),
            b'K' => Object::Int(cursor.number(1)? as i64),
            b'M' => Object::Int(cursor.number(2)? as i64),
            b'J' => Object::Int((cursor.number(4)? as i32).into()),
            b'G' => Object::Float(f64::from_bits(cursor.number(8)?.swap_bytes())),
            0x8a => counted(cursor, 1, long)?,
            0x8b => counted(cursor, 4, long)?,
            0x8c | b'U' => counted(cursor, 1, text)?,
            b'X' | b'T' => counted(cursor, 4, text)?,
            0x8d => counted(cursor, 8, text)?,
            b'C' => counted(cursor, 1, |bytes| Object::Bytes(bytes.into()))?,
            b'B' => counted(cursor, 4, |bytes| Object::Bytes(bytes.into()))?,
            0x8e | 0x96 => counted(cursor, 8, |bytes| Object::Bytes(bytes.into()))?,
            b'I' | b'L' => {
                line(cursor)?.trim_end_matches('L').parse().map_or(Object::Other, Object::Int)
            }
            b'F' => line(cursor)?.parse().map_or(Object::Other, Object::Float),
            b'V' | b'S' | b'P' => Object::Text(line(cursor)?.trim_matches('\'').into()),
            // A class from the registry of extensions.
            0x82..=0x84 => cursor.skip(1 << (opcode - 0x82)).map(|_| Object::Other)?,
            b'c' => global(cursor)?,
            0x93 => match [self.pop()?, self.pop()?].map(|id| &self.objects[id]) {
                [Object::Text(name), Object::Text(module)] if module.len() + name.len() < 256 => {
                    Object::Global(format!("{module}.{name}").into())
                }
                _ => Object::Other,
            },
            b'Q' => Object::Persistent(self.pop()?),
            b')' | b']' | 0x8f => sequence(Vec::new()),
            0x85..=0x87 => sequence(self.pop_many(usize::from(opcode - 0x84))?),
            b't' | b'l' | 0x91 => sequence(self.pop_marked()?),
            b'}' => dictionary(&[]),
            b'd' => dictionary(&self.pop_marked()?),
            // A call, or a new object, perhaps with keyword arguments.
            b'R' | 0x81 | 0x92 => {
                let popped = self.pop_many(if opcode == 0x92 { 3 } else { 2 })?;
                self.call(popped[0], popped[1])
            }
            b'i' | b'o' => {
                let mut items = self.pop_marked()?;
                if opcode == b'i' {
                    items.insert(0, self.add(global(cursor)?));
                }
                let (&class, arguments) = items.split_first().ok_or_else(invalid)?;
                let arguments = self.add(sequence(arguments.to_vec()));
                self.call(class, arguments)
            }
            _ => return self.rearrange(opcode, cursor),
        };
        let id = self.add(object);
        self.stack.push(id);
        Ok(())
    }

    /// The opcodes that make no object.
    fn rearrange(&mut self, opcode: u8, cursor: &mut Cursor<'_>) -> Parsed<()> {
        match opcode {
            // The protocol's number, the length of a frame, and a mark on a buffer.
            0x80 => _ = cursor.skip(1)?,
            0x95 => _ = cursor.skip(8)?,
            0x98 => {}
            b'(' => self.marks.push(self.stack.len()),
            b'0' if self.marks.last() != Some(&self.stack.len()) => drop(self.pop()?),
            b'0' | b'1' => drop(self.pop_marked()?),
            b'2' => self.stack.push(self.top()?),
            b'h' | b'j' | b'g' => {
                let remembered = self.memo.get(memo_key(opcode, cursor)?).copied().flatten();
                self.stack.push(remembered.ok_or_else(invalid)?);
            }
            b'q' | b'r' | b'p' | 0x94 => {
                let key = if opcode == 0x94 { self.memo.len() } else { memo_key(opcode, cursor)? };
                // Keys count up, so this bounds the memory by the pickle's size.
                if key as u64 > cursor.position.min(MOST_OBJECTS as u64) {
                    return Err(invalid());
                }
                self.memo.resize(self.memo.len().max(key + 1), None);
                self.memo[key] = Some(self.top()?);
            }
            b'a' | b'e' | 0x90 | b's' | b'u' | b'b' => {
                let added = match opcode {
                    b'a' | b'b' => self.pop_many(1)?,
                    b's' => self.pop_many(2)?,
                    _ => self.pop_marked()?,
                };
                let top = self.top()?;
                let Object::Compound(target) = &mut self.objects[top] else { return Ok(()) };
                match opcode {
                    b'b' => target.state = Some(added[0]),
                    b's' | b'u' => {
                        target.entries.get_or_insert_default().extend(added.as_chunks().0)
                    }
                    _ => target.items.extend(added),
                }
            }
            _ => return Err(invalid()),
        }
        Ok(())
    }

    fn call(&mut self, function: Id, arguments: Id) -> Object {
        let mut made = Compound { call: Some([function, arguments]), ..Compound::default() };
        if matches!(&self.objects[function], Object::Global(name) if &**name == "collections.OrderedDict")
        {
            // Python 2 passes the entries as a list of pairs, which nothing else refers to.
            let pairs = self.items(arguments).and_then(|arguments| arguments.first().copied());
            let pairs = pairs.and_then(|pairs| self.items(pairs).map(std::mem::take));
            let pair = |pair| self.items(pair)?[..].try_into().ok();
            made.entries = Some(pairs.into_iter().flatten().filter_map(pair).collect());
        }
        Object::Compound(Box::new(made))
    }

    fn items(&mut self, id: Id) -> Option<&mut Vec<Id>> {
        if let Object::Compound(compound) = &mut self.objects[id] {
            Some(&mut compound.items)
        } else {
            None
        }
    }

    fn add(&mut self, object: Object) -> Id {
        self.objects.push(object);
        self.objects.len() - 1
    }

    fn top(&self) -> Parsed<Id> {
        self.stack.last().copied().ok_or_else(invalid)
    }

    fn pop(&mut self) -> Parsed<Id> {
        self.stack.pop().ok_or_else(invalid)
    }

    fn pop_many(&mut self, count: usize) -> Parsed<Vec<Id>> {
        let rest = self.stack.len().checked_sub(count).ok_or_else(invalid)?;
        Ok(self.stack.split_off(rest))
    }

    fn pop_marked(&mut self) -> Parsed<Vec<Id>> {
        let count = self.marks.pop().and_then(|mark| self.stack.len().checked_sub(mark));
        self.pop_many(count.ok_or_else(invalid)?)
    }
}

fn sequence(items: Vec<Id>) -> Object {
    Object::Compound(Box::new(Compound { items, ..Compound::default() }))
}

fn dictionary(keys_and_values: &[Id]) -> Object {
    let entries = Some(keys_and_values.as_chunks().0.to_vec());
    Object::Compound(Box::new(Compound { entries, ..Compound::default() }))
}

/// What `make` makes of bytes that follow their count, which has `width` bytes.
fn counted(cursor: &mut Cursor<'_>, width: u64, make: fn(&[u8]) -> Object) -> Parsed<Object> {
    match cursor.number(width)? {
        len if len > LONGEST_STRING => cursor.skip(len).map(|_| Object::Other),
        len => cursor.take(len).map(make),
    }
}

fn text(bytes: &[u8]) -> Object {
    Object::Text(String::from_utf8_lossy(bytes).into())
}

/// Little-endian, in two's complement.
fn long(bytes: &[u8]) -> Object {
    let sign = bytes.last().map_or(0, |&last| i64::from(last as i8) >> 7);
    let number = bytes.iter().rfold(sign, |number, &byte| number << 8 | i64::from(byte));
    if bytes.len() <= 8 { Object::Int(number) } else { Object::Other }
}

fn global(cursor: &mut Cursor<'_>) -> Parsed<Object> {
    Ok(Object::Global(format!("{}.{}", line(cursor)?, line(cursor)?).into()))
}

fn memo_key(opcode: u8, cursor: &mut Cursor<'_>) -> Parsed<usize> {
    match opcode {
        b'h' | b'q' => Ok(cursor.number(1)? as usize),
        b'j' | b'r' => Ok(cursor.number(4)? as usize),
        _ => line(cursor)?.parse().map_err(|_| invalid()),
    }
}

/// Its start, if it is long.
fn line(cursor: &mut Cursor<'_>) -> Parsed<String> {
    let mut bytes = Vec::new();
    loop {
        match cursor.byte()? {
            b'\n' => return Ok(String::from_utf8_lossy(&bytes).into_owned()),
            byte if (bytes.len() as u64) < LONGEST_STRING => bytes.push(byte),
            _ => {}
        }
    }
}

fn invalid() -> Fault {
    unreadable("its pickle is invalid")
}
