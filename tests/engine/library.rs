use std::fs;

use dusq::{
    Archive, Checkpoint, Codec, Dtype, Error, Options, Progress, RestoreOptions, bf16, f16,
};
use tempfile::TempDir;

use crate::common::{
    CHUNK, FLOATS, TestTensor, laplacian, load, same_everywhere, save, sqnr, tensor_bytes, to_bytes,
};
use crate::reference;

fn compress(tensors: &[TestTensor], options: &Options) -> Vec<u8> {
    let folder = TempDir::new().unwrap();
    let [source, archive] = ["in.safetensors", "out.dusq"].map(|name| folder.path().join(name));
    save(&source, tensors);
    dusq::compress(&source, &archive, options).unwrap();
    fs::read(archive).unwrap()
}

fn mixed_model() -> Vec<TestTensor> {
    let mut late_nan = laplacian(3 * CHUNK, 0.02, 9);
    late_nan[3 * CHUNK - 3] = f32::NAN;
    let mut tensors = vec![
        TestTensor::weights("bias", Dtype::F32, &[576], 10),
        TestTensor::new("late NaN", Dtype::F32, &[3, CHUNK], &late_nan),
        TestTensor::new("empty", Dtype::F32, &[0, 5], &[]),
        TestTensor::new("scalar", Dtype::F16, &[], &[3.5]),
        TestTensor {
            name: "ids".into(),
            dtype: Dtype::I64,
            shape: vec![70, 70],
            bytes: (0..4900_i64).flat_map(i64::to_le_bytes).collect(),
        },
    ];
    tensors.extend(
        FLOATS.map(|dtype| TestTensor::weights(dtype.name(), dtype, &[500, 576], dtype as u64)),
    );
    tensors
}

#[test]
fn a_file_comes_back_with_its_header_and_its_exact_tensors() {
    let folder = TempDir::new().unwrap();
    let [source, archive, restored] =
        ["a.safetensors", "a.dusq", "b.safetensors"].map(|name| folder.path().join(name));
    let tensors = mixed_model();
    save(&source, &tensors);
    let report = dusq::compress(&source, &archive, &Options::new(Codec::Dual)).unwrap();
    assert_eq!((report.tensors, report.quantized_tensors, report.lossy), (9, 4, true));
    assert_eq!(
        [report.input_bytes, report.output_bytes],
        [&source, &archive].map(|path| path.metadata().unwrap().len())
    );
    dusq::decompress(&archive, &restored, &RestoreOptions::default()).unwrap();

    let (before, after) = (fs::read(&source).unwrap(), fs::read(&restored).unwrap());
    let header = 8 + reference::Cursor(&before).uint(8) as usize;
    assert_eq!((&before[..header], before.len()), (&after[..header], after.len()));
    for tensor in tensors {
        let restored = load(&restored, &tensor.name);
        match Dtype::from_name(&tensor.name) {
            Some(_) => assert!((9.0..9.3).contains(&sqnr(&tensor.values(), &restored.values()))),
            None => assert!(tensor.bytes == restored.bytes, "{}", tensor.name),
        }
    }
}

#[test]
fn an_archive_does_not_depend_on_threads_simd_or_mapping() {
    let mut tensors = mixed_model();
    // Enough to take several batches and waves.
    tensors.extend(
        (0..300)
            .map(|i| TestTensor::weights(&format!("small.{i}"), Dtype::BF16, &[64, 70], 100 + i)),
    );
    tensors.push(TestTensor::new(
        "large",
        Dtype::F16,
        &[20, CHUNK],
        &laplacian(CHUNK, 1.0, 1).repeat(20),
    ));
    let options = Options::new(Codec::Dual);
    let archive = same_everywhere(|| compress(&tensors, &options));
    assert!(archive == compress(&tensors, &Options { no_mmap: true, ..options }));
}

#[test]
fn the_reference_decoder_restores_a_whole_file() {
    let bytes = compress(&mixed_model(), &Options::new(Codec::Dual));
    let archive = Archive::from_bytes(&bytes).unwrap();
    let parts = reference::decode(&bytes, &|_| unreachable!());
    assert_eq!(parts.len(), 1 + archive.tensors().count());
    for (part, tensor) in parts[1..].iter().zip(archive.tensors()) {
        assert_eq!((part.name.as_deref(), part.dtype), (Some(tensor.name()), tensor.dtype() as u8));
        assert!(part.bytes == tensor_bytes(tensor).unwrap());
    }
}

#[test]
fn identical_tensors_are_stored_once() {
    let first = TestTensor::weights("embed", Dtype::BF16, &[600, 576], 1);
    let tied = TestTensor { name: "head".into(), ..first.clone() };
    let mut almost = TestTensor { name: "almost".into(), ..first.clone() };
    almost.bytes[1] ^= 0x80;
    let bytes = compress(&[first, tied, almost], &Options::new(Codec::Lossless));
    let archive = Archive::from_bytes(&bytes).unwrap();
    let [embed, head, almost] =
        ["embed", "head", "almost"].map(|name| archive.tensor(name).unwrap());
    assert!(archive.stored_bytes() < 2 * embed.stored_bytes() + 1000);
    assert!(tensor_bytes(embed).unwrap() == tensor_bytes(head).unwrap());
    assert!(tensor_bytes(embed).unwrap() != tensor_bytes(almost).unwrap());
}

#[test]
fn rows_decode_in_any_float_type_from_any_thread() {
    let tensors = FLOATS.map(|dtype| TestTensor::weights(dtype.name(), dtype, &[1000, 577], 2));
    let archive = Archive::from_bytes(compress(&tensors, &Options::new(Codec::Dual))).unwrap();
    std::thread::scope(|scope| {
        for tensor in archive.tensors() {
            scope.spawn(move || {
                let whole =
                    crate::common::to_floats(&tensor_bytes(tensor).unwrap(), tensor.dtype());
                for (rows, dtype) in [0..0, 0..1, 450..460, 3..1000]
                    .into_iter()
                    .flat_map(|rows| FLOATS.map(|dtype| (rows.clone(), dtype)))
                {
                    let expected = to_bytes(&whole[rows.start * 577..rows.end * 577], dtype);
                    let mut out = vec![0xff; expected.len()];
                    tensor
                        .decode_bytes_into(rows.start as u64..rows.end as u64, dtype, &mut out)
                        .unwrap();
                    assert!(out == expected, "{} as {dtype}, rows {rows:?}", tensor.name());
                }
            });
        }
    });
}

#[test]
fn neighbouring_rows_share_one_reading_of_their_chunk() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("a.dusq");
    let bytes = dusq::encode(&laplacian(2 * CHUNK, 1.0, 3), &Options::default()).unwrap();
    fs::write(&path, &bytes).unwrap();
    let (archive, whole) = (Archive::open(&path).unwrap(), dusq::decode::<f32>(&bytes).unwrap());
    let row = |at: usize| {
        let mut out = [0.0_f32];
        let rows = at as u64..at as u64 + 1;
        archive
            .only_tensor()?
            .decode_rows_into(rows, &mut out)
            .map(|()| assert_eq!(out[0], whole[at]))
    };
    // A chunk is kept once it is asked for twice in a row.
    [5, CHUNK + 5, 6, 7].into_iter().try_for_each(row).unwrap();
    fs::write(&path, vec![0; bytes.len()]).unwrap();
    row(CHUNK - 1).unwrap();
    // Only the last chunk is kept, and never one that failed.
    for _ in 0..2 {
        assert!(matches!(row(CHUNK + 6), Err(Error::Damaged(_))));
    }
}

#[test]
fn a_row_range_reads_only_its_own_chunks() {
    let mut bytes =
        dusq::encode(&laplacian(2 * CHUNK, 1.0, 3), &Options::new(Codec::Dual)).unwrap();
    bytes[100] ^= 1;
    let archive = Archive::from_bytes(&bytes).unwrap();
    let (tensor, mut out) = (archive.only_tensor().unwrap(), [0.0_f32; 10]);
    tensor.decode_rows_into(CHUNK as u64..CHUNK as u64 + 10, &mut out).unwrap();
    assert!(matches!(tensor.decode_rows_into(0..10, &mut out), Err(Error::Damaged(_))));
}

#[test]
fn conversion_rounds_as_the_half_crate_does_and_reports_overflow() {
    let mut values: Vec<_> =
        (0..=u16::MAX).map(|bits| f16::from_bits(bits).to_f32() * 0.999).collect();
    values.push(f32::from_bits(0x7fff_ffff));
    let bytes = dusq::encode(&values, &Options::new(Codec::Lossless)).unwrap();
    same_everywhere(|| {
        let (halves, brains) =
            (dusq::decode::<f16>(&bytes).unwrap(), dusq::decode::<bf16>(&bytes).unwrap());
        for ((&value, half), brain) in values.iter().zip(halves).zip(brains) {
            let same = half == f16::from_f32(value) && brain == bf16::from_f32(value);
            assert!(same || value.is_nan() && half.is_nan() && brain.is_nan(), "{value}");
        }
    });
    let bytes = dusq::encode(&[1.0_f32, 65_520.0], &Options::new(Codec::Lossless)).unwrap();
    assert!(matches!(dusq::decode::<f16>(&bytes), Err(Error::Overflow { .. })));
}

#[test]
fn every_f16_widens_exactly_and_ties_round_to_even() {
    let all: Vec<_> = (0..=u16::MAX).map(f16::from_bits).collect();
    let finite = (0..0x7bff).map(|bits| [bits, bits + 1].map(|bits| f16::from_bits(bits).to_f32()));
    let mut ties: Vec<_> = finite.map(|[below, above]| (below + above) / -2.0).collect();
    ties.extend((0..0x4700).map(|upper| f32::from_bits(upper << 16 | 0x8000)));
    let lossless = Options::new(Codec::Lossless);
    let (narrow, wide) =
        (dusq::encode(&all, &lossless).unwrap(), dusq::encode(&ties, &lossless).unwrap());
    same_everywhere(|| {
        let widened = dusq::decode::<f32>(&narrow).unwrap();
        assert!(
            all.iter()
                .zip(widened)
                .all(|(half, single)| half.to_f32().to_bits() == single.to_bits())
        );
        for dtype in [Dtype::F16, Dtype::BF16] {
            let (archive, mut out) = (Archive::from_bytes(&wide).unwrap(), vec![0; 2 * ties.len()]);
            archive
                .only_tensor()
                .unwrap()
                .decode_bytes_into(0..ties.len() as u64, dtype, &mut out)
                .unwrap();
            assert!(out == to_bytes(&ties, dtype));
        }
    });
}

#[test]
fn mistakes_of_the_caller_are_typed_errors() {
    let archive =
        Archive::from_bytes(compress(&mixed_model(), &Options::new(Codec::Dual))).unwrap();
    assert!(matches!(archive.tensor("missing"), Err(Error::NoSuchTensor(_))));
    let (bias, ids) = (archive.tensor("bias").unwrap(), archive.tensor("ids").unwrap());
    for result in [
        bias.decode_into(&mut [0.0_f32; 575]),
        bias.decode_rows_into(570..580, &mut [0.0_f32; 10]),
        ids.decode_into(&mut vec![0.0_f64; 4900]),
        archive.only_tensor().map(drop),
        Checkpoint::from_array(Dtype::F32, &[3], &[0; 8]).map(drop),
    ] {
        assert!(matches!(result, Err(Error::InvalidArgument(_))), "{result:?}");
    }
    assert!(matches!(Archive::from_bytes(b"plain text"), Err(Error::NotAnArchive)));
    assert!(matches!(Archive::open("no such file"), Err(Error::Io { .. })));
}

#[test]
fn empty_and_constant_slices_are_exact() {
    for values in [vec![], vec![0.25_f32], vec![0.0; 3 * CHUNK], vec![-7.5; 3 * CHUNK]] {
        let bytes = dusq::encode(&values, &Options::new(Codec::Dual)).unwrap();
        assert!(dusq::decode::<f32>(&bytes).unwrap() == values && bytes.len() < 150);
    }
}

#[test]
fn cancelling_leaves_nothing_behind() {
    let folder = TempDir::new().unwrap();
    let source = folder.path().join("a.safetensors");
    save(&source, &mixed_model());
    let progress = Progress::default();
    progress.cancel();
    let result = dusq::compress(
        &source,
        folder.path().join("a.dusq"),
        &Options { progress, ..Options::new(Codec::Dual) },
    );
    assert!(matches!(result, Err(Error::Cancelled)));
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}
