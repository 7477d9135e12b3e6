//! Looking through a pickle's opcodes for what the parser would lose without a word.

use std::collections::HashSet;

use crate::common::wire::little_endian;

#[derive(Default)]
pub(super) struct Findings {
    /// An `nn.Module`, which the parser takes for its `state_dict()`.
    pub module: bool,
    /// A dictionary or list that occurs twice. The parser remembers such a thing as it was made,
    /// which is empty, and may give that for the second occurrence.
    pub shared_container: bool,
}

/// `pickles` follow each other, and the parser has accepted them.
pub(super) fn scan(mut pickles: &[u8]) -> Findings {
    let mut found = Findings::default();
    let (mut containers, mut remembered, mut previous) = (HashSet::new(), 0, [0; 2]);
    while let Some((opcode, argument)) = next(&mut pickles) {
        // An empty dictionary, list or set, or a call with no arguments, such as `OrderedDict()`.
        let follows_container = matches!(previous, [_, b'}' | b']' | 0x8f] | [b')', b'R']);
        match opcode {
            // BINPUT, LONG_BINPUT, and MEMOIZE, which takes the next number.
            b'q' | b'r' | 0x94 => {
                if follows_container {
                    containers.insert(if opcode == 0x94 {
                        remembered
                    } else {
                        little_endian(argument)
                    });
                }
                remembered += 1;
            }
            // BINGET and LONG_BINGET.
            b'h' | b'j' => found.shared_container |= containers.contains(&little_endian(argument)),
            // BINUNICODE and SHORT_BINUNICODE.
            b'X' | 0x8c => found.module |= argument == b"_modules",
            // STOP.
            b'.' => (containers, remembered) = (HashSet::new(), 0),
            // FRAME, which may come between any two opcodes.
            0x95 => continue,
            _ => {}
        }
        previous = [previous[1], opcode];
    }
    found
}

/// An opcode and its argument, whose sizes Python's `pickletools` lists.
fn next<'a>(bytes: &mut &'a [u8]) -> Option<(u8, &'a [u8])> {
    let opcode = *bytes.split_off_first()?;
    let mut counted = |width: usize| usize::try_from(little_endian(bytes.split_off(..width)?)).ok();
    let len = match opcode {
        b'K' | b'h' | b'q' | 0x80 | 0x82 => 1,
        b'M' | 0x83 => 2,
        b'J' | b'j' | b'r' | 0x84 => 4,
        b'G' | 0x95 => 8,
        b'C' | b'U' | 0x8a | 0x8c => counted(1)?,
        b'B' | b'T' | b'X' | 0x8b => counted(4)?,
        0x8d | 0x8e | 0x96 => counted(8)?,
        b'F' | b'I' | b'L' | b'P' | b'S' | b'V' | b'g' | b'p' => lines(bytes, 1),
        b'c' | b'i' => lines(bytes, 2),
        _ => 0,
    };
    Some((opcode, bytes.split_off(..len)?))
}

fn lines(bytes: &[u8], count: usize) -> usize {
    bytes.split_inclusive(|&byte| byte == b'\n').take(count).map(<[u8]>::len).sum()
}
