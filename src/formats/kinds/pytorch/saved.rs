//! The two containers of `torch.save`: finding the pickle, and the bytes of each storage.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use super::pickle::Pickle;
use crate::Dtype;
use crate::formats::read::cursor::Cursor;
use crate::formats::read::zipped::{Member, Zip};
use crate::formats::read::{Input, Parsed, unreadable};
use crate::threads::parallel;

/// The number that the older format pickles first, in binary and as text.
const MAGIC: [&[u8]; 2] =
    [b"\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19", b"L119547037146038801333356"];
/// It lies within so many bytes of the start, in any protocol.
const MAGIC_WITHIN: usize = 32;

pub(super) struct Saved {
    pub pickle: Pickle,
    pub storages: BTreeMap<String, Stored>,
    /// Whether a second `torch.save` wrote to the same file.
    pub has_sequel: bool,
}

pub(super) struct Stored {
    pub place: Range<u64>,
    pub dtype: Dtype,
    /// The offsets at which the file holds its checksum.
    pub checksum_fields: Vec<u64>,
}

pub(super) fn is_older(head: &[u8]) -> bool {
    let head = &head[..head.len().min(MAGIC_WITHIN)];
    MAGIC.iter().any(|magic| head.windows(magic.len()).any(|window| window == *magic))
}

pub(super) fn pickle_member(zip: &Zip) -> Option<&Member> {
    let pickles =
        zip.members.iter().filter(|member| member.name.rsplit('/').next() == Some("data.pkl"));
    pickles.min_by_key(|member| member.name.len())
}

/// Whether the zip file has been packed again, with its storages compressed.
pub(super) fn is_deflated(zip: &Zip) -> bool {
    zip.members.iter().any(|member| member.stored.is_none() && member.name.contains("data/"))
}

impl Saved {
    pub fn read(input: &Input<'_>) -> Parsed<Self> {
        match input.zip()? {
            Some(zip) => Self::zipped(input, zip),
            None => Self::older(input),
        }
    }

    fn zipped(input: &Input<'_>, zip: &Zip) -> Parsed<Self> {
        let member = pickle_member(zip).ok_or_else(|| unreadable("it holds no pickle"))?;
        let folder = member.name.trim_end_matches("data.pkl");
        let members = zip.members.iter();
        let members =
            members.filter_map(|member| Some((member.name.strip_prefix(folder)?, member)));
        let members: HashMap<_, _> = members.collect();
        if let Some(order) = members.get("byteorder") {
            let order = zip.read(order, input)?;
            if order.len() == 3 && *order.read(0..3)? == *b"big" {
                return Err(unreadable("a big-endian machine wrote it"));
            }
        }
        let pickle = Pickle::read(&mut Cursor::new(&input.path, &*zip.read(member, input)?))?;
        let mut wanted = Vec::new();
        for (key, dtype) in dtypes(&pickle) {
            let missing = || input.damaged(format!("its storage {key:?} is missing"));
            let member = *members.get(&*format!("data/{key}")).ok_or_else(missing)?;
            let place =
                member.stored.clone().ok_or_else(|| unreadable("its storages are compressed"))?;
            wanted.push((key, member, place, dtype.unwrap_or(Dtype::U8)));
        }
        let storages = parallel::map(wanted, |(key, member, place, dtype)| {
            zip.check(member, input)?;
            Ok((key.into(), Stored { place, dtype, checksum_fields: zip.checksum_fields(member)? }))
        })?;
        Ok(Self { pickle, storages: storages.into_iter().collect(), has_sequel: false })
    }

    /// Five pickles, of which the fourth is the object and the fifth lists its storages. Each of
    /// those follows, after its number of elements.
    fn older(input: &Input<'_>) -> Parsed<Self> {
        let cursor = &mut input.cursor();
        for _magic_version_and_system in 0..3 {
            Pickle::read(cursor)?;
        }
        let (pickle, keys) = (Pickle::read(cursor)?, Pickle::read(cursor)?);
        let (dtypes, mut storages) = (dtypes(&pickle), BTreeMap::new());
        for &key in keys.items(keys.root) {
            let Some((key, dtype)) =
                keys.text(key).and_then(|key| Some((key, (*dtypes.get(key)?)?)))
            else {
                return Err(unreadable("it has a storage of an unknown type"));
            };
            let size = cursor.number(8)?.saturating_mul(dtype.size() as u64);
            let stored = Stored { place: cursor.skip(size)?, dtype, checksum_fields: Vec::new() };
            storages.insert(key.into(), stored);
        }
        let end = cursor.position;
        let has_sequel = is_older(cursor.take(cursor.remaining().min(MAGIC_WITHIN as u64))?);
        if !has_sequel {
            input.check_ends_at(end)?;
        }
        Ok(Self { pickle, storages, has_sequel })
    }
}

/// The type of each storage that the pickle refers to, where it is known.
fn dtypes(pickle: &Pickle) -> BTreeMap<&str, Option<Dtype>> {
    let storages = (0..pickle.objects.len()).filter_map(|id| pickle.storage(id));
    storages.map(|storage| (storage.key, storage.dtype)).collect()
}
