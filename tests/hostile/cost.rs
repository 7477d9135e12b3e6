//! The caller's limits, and the memory that an archive within them can take.

use dusq::{Archive, Checkpoint, Codec, Dtype, Error, Limits, Options, Progress};

use crate::harness::forge::{self, CHUNK, File, Forged, Part, Stream};
use crate::with_peak;

/// A head for the uniform codec: a step of 1, and nothing else.
const PLAIN_HEAD: [u8; 5] = [0, 0, 0x80, 0x3f, 0];

fn zeros(rows: u64, row_len: u64) -> Forged {
    let blank = Stream::blank(Codec::Uniform, Dtype::F32, rows, row_len);
    Forged::of(Stream { head: PLAIN_HEAD.to_vec(), ..blank })
}

fn exceeded(archive: &[u8], limits: Limits) -> Option<(&'static str, u64)> {
    match Archive::from_bytes_with_limits(archive, &limits) {
        Ok(_) => None,
        Err(Error::Limit { what, claimed, .. }) => Some((what, claimed)),
        Err(other) => panic!("{other}"),
    }
}

#[test]
fn each_limit_holds_to_the_last_unit() {
    let mut forged = zeros(10, 10);
    let copy = Part { name: b"copy".to_vec(), ..forged.files[0].parts[0].clone() };
    forged.files[0].parts.push(copy);
    let (archive, index_bytes) = (forged.write(), forged.index().len() as u64 + 1);
    let exact = Limits { decoded_bytes: 800, tensors: 2, index_bytes };
    assert_eq!(exceeded(&archive, exact), None);
    for (limits, expected) in [
        (Limits { decoded_bytes: 799, ..exact }, ("decoded bytes", 800)),
        (Limits { tensors: 1, ..exact }, ("tensors", 2)),
        (Limits { index_bytes: index_bytes - 1, ..exact }, ("bytes of index", index_bytes)),
    ] {
        assert_eq!(exceeded(&archive, limits), Some(expected));
    }
}

#[test]
fn decompress_keeps_to_a_size() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("a.dusq"), zeros(10, 100).write()).unwrap();
    let refusal = crate::common::refusal(folder.path(), "decompress a.dusq -o b --max-size 3.9kB");
    assert!(refusal.contains("claims 4000 decoded bytes; the limit is 3900"), "{refusal}");
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    crate::common::printed(folder.path(), "decompress a.dusq --max-size 4kB");
}

#[test]
fn streams_count_together_before_any_tensor_is_read() {
    let mut forged = zeros(1 << 12, CHUNK);
    forged.streams = vec![forged.streams[0].clone(); 100];
    let (archive, limits) =
        (forged.write(), Limits { decoded_bytes: 5 << 30, ..Limits::default() });
    let (result, peak) = with_peak(|| exceeded(&archive, limits));
    assert_eq!(result, Some(("decoded bytes", 8 << 30)));
    assert!(peak < 2 * archive.len() as u64, "it took {peak} bytes");
}

#[test]
fn a_long_path_counts_once_for_each_tensor() {
    let mut forged = zeros(1, 1);
    let named =
        |number: u32| Part { name: number.to_string().into(), ..forged.files[0].parts[0].clone() };
    forged.files[0].parts = (0..1000).map(named).collect();
    forged.files[0].path = vec![b'a'; 1 << 20];
    assert_eq!(exceeded(&forged.write(), Limits::default()), Some(("bytes of paths", 257 << 20)));
}

/// The figure in `docs/safety.md`, on the indexes that cost the most for their size.
#[test]
fn opening_takes_at_most_64_bytes_for_each_of_the_index() {
    // Just past a power of two, vectors have the most room to spare.
    const COUNT: usize = (1 << 14) + 1;
    let one_file = |parts| vec![File { parts, ..File::default() }];
    let byte = Part { dtype: Dtype::U8 as u8, ..Part::default() };
    let empty = Part { shape: vec![0], ..byte.clone() };
    let users = (0..COUNT as u64).map(|id| Part { streams: vec![id], ..byte.clone() }).collect();
    let streams = vec![Stream::blank(Codec::Lossless, Dtype::U8, 1, 1); COUNT];
    let deep = Part { shape: vec![0; 33], ..byte };
    for forged in [
        Forged { files: vec![File::default(); COUNT], ..Forged::default() },
        Forged { files: one_file(vec![empty; COUNT]), ..Forged::default() },
        Forged { files: one_file(vec![deep; COUNT]), ..Forged::default() },
        Forged { files: one_file(users), streams, ..Forged::default() },
        zeros(COUNT as u64, CHUNK),
    ] {
        let (archive, index) = (forged.write(), forged.index().len() as u64);
        let (opened, peak) = with_peak(|| Archive::from_bytes(&archive).is_ok());
        assert!(opened && peak <= 64 * index, "{peak} bytes for an index of {index}");
    }
}

#[test]
fn a_few_hundred_bytes_that_stand_for_gigabytes_take_little_memory() {
    let forged = zeros(1 << 11, CHUNK);
    let (index, mut stored) = (forged.index(), Vec::new());
    forge::put_varint(&mut stored, index.len() as u64);
    stored.extend(zstd::bulk::compress(&index, 1).unwrap());
    let bytes = forge::frame(&forged.payload(), &stored);
    let (size, peak) = with_peak(|| {
        let archive = Archive::from_bytes(&bytes).unwrap();
        archive.verify(&Progress::default()).map(|()| archive.decoded_bytes()).unwrap()
    });
    assert!(bytes.len() < 200 && size == 2 << 30);
    assert!(peak < 2 << 20, "it took {peak} bytes");

    let (refused, peak) = with_peak(|| dusq::decode_into(&bytes, &mut [0.0_f32; 8]));
    assert!(matches!(refused, Err(Error::InvalidArgument(_))) && peak < 1 << 20);
}

/// A head that gives each of `rows` rows a factor, in one bit: the most that a head can expand.
fn with_row_factors(rows: u64) -> Stream {
    // The flag for row factors, a unit, a centre of 0 and a Rice parameter of 0 end at bit 11.
    let ones = vec![0xff; rows as usize / 8 - 1];
    let head = [&PLAIN_HEAD[..4], &[0x90, 0xf0], &ones, &[0x0f]].concat();
    Stream { head, ..Stream::blank(Codec::Uniform, Dtype::F32, rows, 1) }
}

#[test]
fn a_head_takes_memory_by_its_bytes_and_not_by_its_claims() {
    let verify = |stream| {
        let archive = Archive::from_bytes(Forged::of(stream).write()).unwrap();
        with_peak(|| archive.verify(&Progress::default()))
    };
    let sound = with_row_factors(1 << 22);
    let (result, peak) = verify(sound.clone());
    assert!(
        result.is_ok() && peak < (2 << 20) + 64 * sound.head.len() as u64,
        "{result:?}, {peak}"
    );

    let blank = Stream::blank(Codec::Uniform, Dtype::F32, 1 << 31, 1);
    let (result, peak) = verify(Stream { head: sound.head[..100].to_vec(), ..blank });
    assert!(matches!(result, Err(Error::Damaged(_))) && peak < 2 << 20, "{result:?}, {peak}");
}

#[test]
fn a_long_head_is_read_once_however_streams_take_turns() {
    const STREAMS: u64 = 65;
    let mut forged = Forged::of(with_row_factors(1 << 20));
    for id in 1..STREAMS {
        let Forged { streams, mut files, .. } = zeros(1, 1);
        forged.streams.extend(streams);
        let (name, streams) = (id.to_string().into(), vec![id]);
        forged.files[0].parts.push(Part { name, streams, ..files[0].parts.remove(0) });
    }
    let archive = Archive::from_bytes(forged.write()).unwrap();
    let first_rows = || {
        archive.tensors().for_each(|tensor| tensor.decode_rows_into(0..1, &mut [0.0_f32]).unwrap());
    };
    let [first, second] = [(); 2].map(|()| with_peak(first_rows).1);
    assert!(first > 8 << 20 && second < 2 << 20, "{first} bytes, then {second}");
}

#[test]
fn one_long_name_does_not_widen_every_row_of_a_listing() {
    let mut forged = zeros(1, 1);
    let named = |name: String| Part { name: name.into(), ..forged.files[0].parts[0].clone() };
    let names = (0..1000).map(|number| number.to_string()).chain(["long ".repeat(10_000) + "end"]);
    forged.files[0].parts = names.map(named).collect();
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("a.dusq"), forged.write()).unwrap();
    for command in ["inspect a.dusq", "compare a.dusq a.dusq"] {
        let listing = crate::common::printed(folder.path(), command);
        assert!(listing.len() < 300_000, "{command} printed {} bytes", listing.len());
    }
    assert!(crate::common::printed(folder.path(), "inspect a.dusq").contains("long end"));
}

#[test]
fn a_chain_of_bases_that_are_read_in_part_keeps_few_chunks() {
    let folder = tempfile::tempdir().unwrap();
    let path = |link: u64| folder.path().join(link.to_string());
    let values: Vec<_> = (0..32).map(|number| vec![number; 1_000_000]).collect();
    for link in 0..4_u64 {
        let rows = 250 - link;
        let tensors = values.iter().map(|values| {
            let bytes = &values[..rows as usize * 4000];
            (values[0].to_string(), Dtype::F32, vec![rows, 1000], bytes)
        });
        let base = link.checked_sub(1).map(path).into_iter().collect();
        let options = Options { base, ..Options::new(Codec::Lossless) };
        Checkpoint::from_tensors(tensors, None).unwrap().compress(path(link), &options).unwrap();
    }
    let last = Archive::open(path(3)).unwrap().with_base(Checkpoint::open(path(2)).unwrap());
    let (result, peak) = with_peak(|| last.verify(&Progress::default()));
    result.unwrap();
    assert!(peak < 24 << 20, "it took {peak} bytes");
}

/// Each link has eight tensors of one name, and only the last is what the next link needs. Trying
/// all of them at every depth would never end. It runs on a thread with the default stack.
#[test]
fn a_chain_of_bases_with_many_namesakes_takes_no_exponential_time() {
    let hash = crc_fast::crc64_nvme(&[7]).to_le_bytes();
    let link = |is_delta: bool| {
        let mut forged = Forged::default();
        for number in 0..8_u8 {
            let mut stream = Stream::blank(Codec::Lossless, Dtype::U8, 1, 1);
            stream.chunks[0] = vec![number];
            if is_delta {
                stream.codec |= forge::DELTA;
                stream.base = b"array".to_vec();
                stream.chunks[0] = [&hash[..], &[2 * (7 - number)]].concat();
            }
            let Forged { streams, mut files, .. } = Forged::of(stream);
            files[0].path = vec![b'a' + number];
            files[0].parts[0].streams = vec![number.into()];
            forged.streams.extend(streams);
            forged.files.extend(files);
        }
        Archive::from_bytes(forged.write()).unwrap()
    };
    let last = (1..128).fold(link(false), |base, _| link(true).with_base(base.into()));
    assert_eq!(last.tensor_in("a", "array").unwrap().decode::<u8>().unwrap(), [14]);
}
