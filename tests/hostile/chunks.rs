//! What reaches the caller's buffer.

use dusq::{Archive, Codec, Dtype, Options};

use crate::harness::chunk::{self, Case, Focus};
use crate::harness::forge::{CHUNK, Forged, Stream};
use crate::harness::samples::{self, FLOATS};

#[test]
fn old_contents_are_overwritten_and_never_count() {
    for (name, bytes) in samples::small() {
        let base = Archive::from_bytes(samples::base()).unwrap();
        let archive = Archive::from_bytes(bytes).unwrap().with_base(base.into());
        let tensor = archive.only_tensor().unwrap();
        for (dtype, rows) in FLOATS.into_iter().flat_map(|dtype| [(dtype, 0..12), (dtype, 5..7)]) {
            let decode = |old: u8| {
                let mut out = vec![old; rows.clone().count() * 20 * samples::size(dtype)];
                tensor.decode_bytes_into(rows.clone(), dtype, &mut out).map(|()| out).unwrap()
            };
            assert!(decode(0) == decode(0xff), "{name} as {dtype}");
        }
    }
}

/// Each thread keeps its working buffers, with the values of whatever it decoded last.
#[test]
fn earlier_work_on_a_thread_never_counts() {
    let seeds = chunk::seeds(Focus::Everything);
    for case in seeds.iter().map(|seed| Case::parse(seed, Focus::Everything)) {
        let fresh = std::thread::scope(|scope| scope.spawn(|| case.decode(0)).join().unwrap());
        assert!(fresh.unwrap() == case.decode(0).unwrap(), "{case:?}");
    }
}

#[test]
fn the_largest_steps_give_finite_values() {
    let values = samples::Weights::Kernels.generate(&[16, 72], 1);
    for (codec, at) in [(Codec::Dual, 1), (Codec::Dual, 5), (Codec::Uniform, 0)] {
        for dtype in FLOATS {
            let archive = samples::encode(&values, dtype, &[16, 8, 3, 3], &Options::new(codec));
            let mut case = Case::of(&archive);
            case.head[at..at + 4].copy_from_slice(&f32::MAX.to_le_bytes());
            assert!(case.check() && case.compare());
        }
    }
}

#[test]
fn rows_of_billions_of_values_take_no_memory_by_their_length() {
    let (codec, dtype, head) = (Codec::Uniform, Dtype::BF16, vec![0, 0, 0x80, 0x3f, 1]);
    let case = Case { codec, dtype, rows: 2, row_len: 4_000_000_000, head, chunk: Vec::new() };
    let (decoded, peak) = crate::with_peak(|| case.compare());
    assert!(decoded && peak < 8 << 20, "it took {peak} bytes");
}

#[test]
fn a_chunk_past_two_to_the_32_is_found() {
    let mut stream = Stream::blank(Codec::Lossless, Dtype::U8, 1, (1 << 32) + CHUNK + 3);
    *stream.chunks.last_mut().unwrap() = vec![1, 2, 3];
    let archive = Archive::from_bytes(Forged::of(stream).write()).unwrap();
    let (tensor, mut out) = (archive.only_tensor().unwrap(), [0_u8; 2]);
    tensor.decode_rows_into(tensor.rows() - 2..tensor.rows(), &mut out).unwrap();
    assert_eq!(out, [2, 3]);
}
