//! Archives with right checksums that each break one rule, and what the error must say.

use dusq::{Codec, Dtype};

use crate::harness::forge::{self, DELTA, Forged, Stream, put_varint};
use crate::harness::samples;

/// A name, the archive, and words of its error.
pub type Refused = (&'static str, Vec<u8>, &'static str);

pub fn all() -> Vec<Refused> {
    [frames(), indexes(), claims(), codecs(), register_rans()].concat()
}

/// A sound archive of 300 bytes that are stored as they are.
fn plain() -> Forged {
    let blank = Stream::blank(Codec::Lossless, Dtype::U8, 15, 20);
    Forged::of(Stream { chunks: vec![vec![7; 300]], ..blank })
}

fn changed(mut forged: Forged, change: impl FnOnce(&mut Forged)) -> Vec<u8> {
    change(&mut forged);
    forged.write()
}

fn varint(value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    put_varint(&mut bytes, value);
    bytes
}

#[rustfmt::skip]
fn frames() -> Vec<Refused> {
    let (payload, index, whole) = (plain().payload(), plain().index(), plain().write());
    let stored = [&[0], &index[..]].concat();
    let compressed = |len: u64| {
        let frame = zstd::bulk::compress(&index, 1).unwrap();
        forge::frame(&payload, &[varint(len), frame].concat())
    };
    let with = |at: usize, byte: u8| [&whole[..at], &[byte], &whole[at + 1..]].concat();
    vec![
        ("empty", Vec::new(), "not a dusq archive"),
        ("version-2", with(7, 2), "uses format version 2"),
        ("truncated", whole[..200].to_vec(), "its end is missing"),
        ("chunk-checksum", with(100, 0), "a chunk fails its checksum"),
        ("index-checksum", with(310, 9), "the index fails its checksum"),
        ("chunk-past-the-payload", forge::frame(&payload[1..], &stored), "do not fill the payload"),
        ("gap-in-the-payload", forge::frame(&[7; 301], &stored), "do not fill the payload"),
        ("bytes-after-the-index", forge::frame(&payload, &[&stored[..], &[0]].concat()), "bytes follow"),
        ("index-of-another-length", compressed(index.len() as u64 + 1), "does not decompress"),
        ("index-that-expands-too-far", compressed(1 << 20), "expands too far"),
        ("index-of-a-terabyte", compressed(1 << 40), "claims 1099511627776 bytes of index"),
    ]
}

#[rustfmt::skip]
fn indexes() -> Vec<Refused> {
    let stream = |change: fn(&mut Stream)| changed(plain(), |f| change(&mut f.streams[0]));
    let part = |change: fn(&mut forge::Part)| changed(plain(), |f| change(&mut f.files[0].parts[0]));
    let twice = |f: &mut Forged| f.files[0].parts.extend_from_within(..);
    let halves = |f: &mut Forged| {
        f.streams[0].codec |= DELTA;
        (f.files[0].parts[0].shape, f.files[0].parts[0].streams) = (vec![600], vec![0, 0]);
    };
    vec![
        ("stacked-on-nothing", stream(|s| s.codec |= 64), "cannot rest on"),
        ("unknown-codec", stream(|s| s.codec = 99), "uses codec number 99"),
        ("unknown-dtype", stream(|s| s.dtype = 99), "uses dtype number 99"),
        ("unknown-file-kind", changed(plain(), |f| f.files[0].kind = 99), "uses file kind number 99"),
        ("unknown-flags", part(|p| p.flags = 0x81), "unknown flags"),
        ("lossy-integers", stream(|s| s.codec = Codec::Dual as u8), "does not suit its dtype"),
        ("stream-of-no-rows", stream(|s| s.rows = 0), "zero or overflows"),
        ("stream-that-overflows", stream(|s| s.rows = 1 << 62), "zero or overflows"),
        ("shape-that-overflows", part(|p| p.shape = vec![1 << 32, 1 << 32, 300]), "a shape overflows"),
        ("empty-shape-that-overflows", part(|p| p.shape = vec![0, 1 << 63, 2]), "a shape overflows"),
        ("too-many-dimensions", part(|p| p.shape.resize(65, 1)), "more than 64 dimensions"),
        ("shape-larger-than-its-stream", part(|p| p.shape = vec![301]), "differ in size"),
        ("dtype-other-than-its-stream", part(|p| p.dtype = Dtype::I8 as u8), "differ in dtype"),
        ("missing-stream", part(|p| p.streams = vec![u64::MAX]), "names a missing stream"),
        ("three-streams", part(|p| p.streams = vec![0; 3]), "more than two streams"),
        ("unused-stream", changed(plain(), |f| f.files.clear()), "belongs to no tensor"),
        ("second-stream-a-delta", changed(plain(), halves), "second stream is a delta"),
        ("name-not-utf-8", part(|p| p.name = vec![0xff]), "not UTF-8"),
        ("name-twice", changed(plain(), twice), "the same name"),
        ("name-twice-under-one-path", changed(plain(), |f| f.files.extend_from_within(..)), "the same name"),
    ]
}

/// A few hundred bytes that ask for far more.
#[rustfmt::skip]
fn claims() -> Vec<Refused> {
    // The stored index, a single file and no base come first.
    let index = |rest: &[&[u8]]| forge::frame(&[], &[&[0, 0, 0], &rest.concat()[..]].concat());
    let (billions, million) = (&varint(5_000_000_000)[..], &varint(1 << 20)[..]);
    let blank = |rows| changed(plain(), |f| (f.streams[0].rows, f.streams[0].row_len) = (rows, 1 << 20));
    let mut shared = Forged::of(Stream::blank(Codec::Uniform, Dtype::F64, 1 << 15, 1 << 15));
    shared.files[0].parts[0].flags = 0;
    shared.files[0].parts = vec![shared.files[0].parts[0].clone(); 513];
    vec![
        ("billions-of-streams", index(&[billions]), "claims 5000000000 streams"),
        ("billions-of-files", index(&[&[0], billions]), "claims 5000000000 files"),
        ("billions-of-tensors", index(&[&[0, 1, 0, 0, 0], billions]), "claims 5000000000 tensors"),
        ("a-million-tensors-unlisted", index(&[&[0, 1, 0, 0, 0], million]), "runs past the end"),
        ("name-of-gigabytes", index(&[&[0, 1, 0], billions]), "a count exceeds"),
        ("chunk-of-a-megabyte", index(&[&[1, 0, 4, 1, 1, 0], million]), "too long"),
        ("head-of-a-megabyte", index(&[&[1, 2, 0, 1, 1], million]), "too long"),
        ("number-of-eleven-bytes", index(&[&[0xff; 11]]), "overflows 64 bits"),
        ("terabyte-without-chunks", blank(1 << 20), "damaged archive"),
        ("eight-terabytes", blank(1 << 23), "claims 8796093022208 decoded bytes"),
        ("terabytes-from-a-shared-stream", shared.write(), "decoded bytes; the limit is"),
    ]
}

#[rustfmt::skip]
fn codecs() -> Vec<Refused> {
    let samples = samples::small();
    let from = |name: &str, change: &dyn Fn(&mut Stream)| {
        let (_, archive) = samples.iter().find(|(own, _)| own == name).unwrap();
        changed(Forged::parse(archive).unwrap(), |forged| change(&mut forged.streams[0]))
    };
    let step = |name, at: usize, step: f32| {
        from(name, &|s| s.head[at..at + 4].copy_from_slice(&step.to_le_bytes()))
    };
    let delta = |name, rest: &[u8]| from(name, &|s| drop(s.chunks[0].splice(8.., rest.to_vec())));
    let floats = Stream::blank(Codec::Lossless, Dtype::F32, 15, 20);
    let grid = |chunk: &[u8]| Forged::of(Stream { chunks: vec![chunk.to_vec()], ..floats.clone() }).write();
    let longer = |name| from(name, &|s| s.chunks[0].push(0));
    let lossless = |chunk: &[u8]| changed(plain(), |f| f.streams[0].chunks = vec![chunk.to_vec()]);
    // A plain head. In the chunk, bit 0 says "one class", and the rest is the index coder's.
    let indices = |chunk: &[u8]| {
        let blank = Stream::blank(Codec::Uniform, Dtype::F32, 1, 1);
        let (head, chunks) = (vec![0, 0, 0x80, 0x3f, 0], vec![[&[1], chunk].concat()]);
        Forged::of(Stream { head, chunks, ..blank }).write()
    };
    let keep_centres = |s: &mut Stream, centres: &[f32]| {
        s.head = [&[2, 0], &samples::to_bytes(centres, Dtype::ALL[usize::from(s.dtype)])[..]].concat();
    };
    let short_frame = [&[4], &zstd::bulk::compress(&[7; 299], 1).unwrap()[..]].concat();
    vec![
        ("dual-block-of-1", from("dual", &|s| s.head[0] = 0), "block size is out of range"),
        ("dual-block-that-wraps-to-0", from("dual", &|s| s.head[0] = 64), "block size is out of range"),
        ("dual-step-nan", step("dual", 1, f32::NAN), "not positive and finite"),
        ("dual-step-infinite", step("dual", 5, f32::INFINITY), "not positive and finite"),
        ("dual-zeros-past-the-end", from("dual", &|s| s.chunks[0] = vec![1, 0xac, 2, 64]), "run of zeros"),
        ("dual-bytes-left-over", longer("dual"), "left over"),
        ("uniform-step-nan", step("uniform", 0, f32::NAN), "not positive and finite"),
        ("uniform-step-infinite", step("uniform", 0, f32::INFINITY), "not positive and finite"),
        ("uniform-step-zero", step("uniform", 0, 0.0), "not positive and finite"),
        ("uniform-unknown-coder", from("uniform", &|s| s.head[4] |= 3), "uses entropy coder number 3"),
        ("rans-bytes-left-over", longer("uniform"), "left over"),
        ("rans-no-table", indices(&[0, 0, 0, 0, 1, 0]), "no probability table"),
        ("rans-state-too-small", indices(&[0, 0, 0xff, 0xff, 0, 0]), "state is out of range"),
        ("rans-table-that-sums-to-0", lossless(&[1, 2, 2, 0, 0, 0x10]), "table is empty"),
        ("rans-table-past-its-symbols", lossless(&[1, 2, 2, 255, 1, 0x30]), "unknown symbols"),
        ("cabac-bytes-left-over", longer("uniform-cabac"), "does not end where"),
        ("codebook-index-out-of-range", from("codebook", &|s| keep_centres(s, &[1.0])), "index is out of range"),
        ("codebook-centre-nan", from("codebook", &|s| keep_centres(s, &[f32::NAN])), "not finite"),
        ("codebook-no-centres", from("codebook", &|s| keep_centres(s, &[])), "origin"),
        ("lossless-unknown-form", lossless(&[99]), "unknown form"),
        ("lossless-palette-index-out-of-range", lossless(&[3, 0, 7, 1, 1]), "palette index"),
        ("lossless-row-of-0", lossless(&[6, 0, 1, 7]), "row's length is out of range"),
        ("lossless-frame-too-short", lossless(&short_frame), "wrong length"),
        ("blocks-of-an-unknown-type", lossless(&[17, 1, 0]), "blocks of an unknown type"),
        ("blocks-without-room", lossless(&[17, 14, 255]), "no room for one"),
        ("grid-of-integers", lossless(&[16, 0, 0, 16, 0]), "does not suit its dtype"),
        ("grid-unknown-formula", grid(&[16, 9, 0, 16, 0]), "grid has an unknown form"),
        ("grid-block-of-0", grid(&[16, 0, 0, 0, 0]), "block is out of range"),
        ("grid-within-a-grid", grid(&[16, 0, 0, 16, 0, 5, 16, 0, 0, 16, 0]), "another grid"),
        ("grid-scale-nan", grid(&[16, 0, 0, 16, 0, 5, 0, 0, 0, 0xc0, 0x7f, 0, 2, 0, 1, 0]), "not finite"),
        ("delta-unknown-form", delta("delta-lossless", &[9]), "form that is unknown"),
        ("delta-changes-under-a-lossy-codec", delta("delta-dual", &[1, 0]), "does not suit"),
        ("delta-change-past-the-end", delta("delta-lossless", &[1, 1, 0, 0, 0, 0xf0, 0xff, 0x3f]), "outside its chunk"),
        ("delta-changes-too-wide", delta("delta-lossless", &[1, 1, 16, 16, 1]), "changes is out of range"),
        ("delta-zeros-past-the-end", delta("delta-dual", &[2, 4, 1, 2, 0, 1]), "zeros lie outside"),
        ("delta-of-another-base", from("delta-dual", &|s| s.chunks[0][0] ^= 1), "wrong base"),
    ]
}

/// Bit fields, as 0s and 1s in the order in which they are read. Spaces are skipped.
fn fields(text: &str) -> Vec<u8> {
    let bits: Vec<_> = text.bytes().filter(|&c| c != b' ').map(|c| c - b'0').collect();
    bits.chunks(8).map(|byte| byte.iter().rfold(0, |high, bit| high << 1 | bit)).collect()
}

/// The rules of `docs/format/rans.md`.
#[rustfmt::skip]
fn register_rans() -> Vec<Refused> {
    let one_value = |chunk: Vec<u8>| {
        let (head, blank) = (vec![0, 0, 0x80, 0x3f, 2], Stream::blank(Codec::Uniform, Dtype::F32, 1, 1));
        Forged::of(Stream { head, chunks: vec![chunk], ..blank }).write()
    };
    let indices = |text: &str, stream: &[u8]| one_value([&[1], &fields(text)[..], stream].concat());
    let bytes = |text: &str| changed(plain(), |f| f.streams[0].chunks = vec![[&[1, 4], &fields(text)[..]].concat()]);
    // No low bits, layout 0, no tables, a shift of 0 and no strays. Then three coders in their first state, with empty supplies.
    let (model, states) = ("1 000 000 000 1", &[0, 0, 0, 1, 1, 1, 0, 0]);
    assert_eq!(error_of(&indices(model, states)), None);
    let ones = |count| "1".repeat(count);
    // Each change is 0 but the last, which gives every symbol but the first 1 slot, or −1.
    let (table, negative) = (format!("0 0000 {} 001", ones(14)), format!("0 0000 {} 01", ones(14)));
    let one_table = format!("1 000 100 {table} 000 1 1");
    vec![
        ("rans-15-classes", one_value(fields("000 1 111 00 1 0")), "too many classes"),
        ("rans-16-low-bits", indices("0000 1 1000", &[]), "too many low bits"),
        ("rans-unknown-layout", indices("1 111", &[]), "unknown layout"),
        ("rans-negative-frequency", indices(&format!("1 000 100 {negative}"), &[]), "frequency is out of range"),
        ("rans-missing-table", indices(&format!("1 000 010 {table} {table} 000 11"), &[]), "missing table"),
        ("rans-stray-past-the-end", indices("1 000 000 000 010 0000 01 0000 1", states), "stray lies outside"),
        ("rans-state-under-256", indices(model, &[0, 0, 0, 1, 1, 0]), "state is out of range"),
        ("rans-wrong-last-state", indices(model, &[1, 0, 0, 1, 1, 1, 0, 0]), "wrong state"),
        ("rans-supply-cut-short", indices(&one_table, states), "supply has the wrong length"),
        ("rans-byte-after-the-stream", indices(model, &[0, 0, 0, 1, 1, 1, 0, 0, 0]), "left over"),
        ("rans-byte-after-a-supply", indices(model, &[0, 0, 0, 1, 1, 1, 1, 0, 0]), "supply has the wrong length"),
        ("rans-supply-past-the-end", indices(model, &[0, 0, 0, 1, 1, 1, 0, 1]), "cut short"),
        ("rans-alphabet-past-255", bytes("11111111 10000000"), "past the last byte"),
        ("rans-symbol-17", bytes("00000000 00000000 0000 001"), "unknown symbol"),
    ]
}

/// The error that opening and verifying give, under the default limits, in little memory.
pub fn error_of(bytes: &[u8]) -> Option<String> {
    let base = dusq::Archive::from_bytes(samples::base()).unwrap();
    let (result, peak) = crate::with_peak(|| {
        dusq::Archive::from_bytes(bytes)?.with_base(base.into()).verify(&Default::default())
    });
    assert!(peak < 1 << 20, "it took {peak} bytes");
    result.err().map(|error| error.to_string())
}

#[test]
fn each_broken_rule_is_named() {
    assert_eq!(error_of(&plain().write()), None);
    let wrong = all().into_iter().filter_map(|(name, archive, words)| {
        let error = error_of(&archive);
        (!error.as_ref().is_some_and(|error| error.contains(words))).then_some((name, error))
    });
    assert_eq!(wrong.collect::<Vec<_>>(), []);
}
