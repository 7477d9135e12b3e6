//! Deltas of pruned tensors, sparse updates, and patching in memory.

use std::fs;

use dusq::{Archive, Checkpoint, Codec, Dtype, Error, Options, TensorMut};
use tempfile::TempDir;

use crate::common::{FLOATS, TestTensor, same_everywhere, save, sqnr, tensor_bytes};
use crate::deltas::tuned;
use crate::reference;

/// The delta, once the reference decoder has agreed with what it restores to, and those tensors.
fn round_trip(
    base: &[TestTensor],
    new: &[TestTensor],
    options: Options,
) -> (Vec<u8>, Vec<TestTensor>) {
    let folder = TempDir::new().unwrap();
    let [base_path, path, delta] = ["base", "new", "delta"].map(|name| folder.path().join(name));
    save(&base_path, base);
    save(&path, new);
    dusq::compress(path, &delta, &Options { base: vec![base_path.clone()], ..options }).unwrap();
    let bytes = fs::read(delta).unwrap();
    let of_base =
        |name: &str| base.iter().find(|tensor| tensor.name == name).unwrap().bytes.clone();
    let parts = reference::decode(&bytes, &of_base);
    let alone = Archive::from_bytes(bytes.clone()).unwrap();
    alone.verify(&Default::default()).unwrap();
    let archive = alone.with_base(Checkpoint::open(base_path).unwrap());
    let restored = new.iter().map(|tensor| {
        let stored = archive.tensor(&tensor.name).unwrap();
        let part = parts.iter().find(|part| part.name.as_ref() == Some(&tensor.name)).unwrap();
        assert!(
            stored.is_delta() && tensor_bytes(stored).unwrap() == part.bytes,
            "{}",
            tensor.name
        );
        TestTensor { bytes: part.bytes.clone(), ..tensor.clone() }
    });
    (bytes, restored.collect())
}

/// Multiplied by a mask, so that zeros keep their signs.
fn pruned(tensor: &TestTensor, keep: impl Fn(usize) -> bool) -> TestTensor {
    let values = tensor.values().into_iter().enumerate();
    let values: Vec<_> = values.map(|(at, value)| value * f32::from(keep(at))).collect();
    TestTensor::new(&tensor.name, tensor.dtype, &tensor.shape, &values)
}

fn random(at: usize) -> usize {
    fastrand::Rng::with_seed(at as u64).usize(..1 << 30)
}

fn two_of_four(at: usize) -> bool {
    [0b0011, 0b0101, 0b0110, 0b1001, 0b1010, 0b1100][random(at / 4) % 6] >> (at % 4) & 1 == 1
}

/// A pattern of pruning in rows of 577, with the bits a weight that it may cost.
type Pattern = (fn(usize) -> bool, f64);
const PATTERNS: [Pattern; 4] = [
    (two_of_four, 0.7),
    (|at| random(at).is_multiple_of(10), 0.52),
    (|at| at / 577 % 5 != 1, 0.05),
    (|at| at != 5 && at != 60 * 577 - 1, 0.03),
];

fn bits(archive: &[u8], tensor: &TestTensor) -> f64 {
    let stored = Archive::from_bytes(archive).unwrap().tensor(&tensor.name).unwrap().stored_bytes();
    8.0 * stored as f64 / tensor.values().len() as f64
}

#[test]
fn pruning_survives_every_codec_on_a_dense_or_a_pruned_base() {
    for (&codec, (keep, cost)) in Codec::ALL.iter().flat_map(|codec| PATTERNS.map(|it| (codec, it)))
    {
        let dense = FLOATS.map(|dtype| TestTensor::weights(dtype.name(), dtype, &[60, 577], 1));
        let whole = dense.each_ref().map(|tensor| tuned(tensor, 1));
        let new = whole.each_ref().map(|tensor| pruned(tensor, keep));
        let usual = round_trip(&dense, &whole, Options::new(codec)).0;
        for (base, cost) in [(dense.clone(), cost), (dense.map(|it| pruned(&it, keep)), 0.03)] {
            let (archive, restored) = round_trip(&base, &new, Options::new(codec));
            for (new, restored) in new.iter().zip(restored) {
                let (wanted, got) = (new.values(), restored.values());
                assert!(wanted.iter().zip(&got).all(|(a, b)| *a != 0.0 || *b == 0.0), "{codec}");
                let least = if codec == Codec::Relative { 25.0 } else { 31.0 };
                assert!(sqnr(&wanted, &got) > least, "{codec}: {}", sqnr(&wanted, &got));
                assert!(codec != Codec::Lossless || restored.bytes == new.bytes);
                let (with, without) = (bits(&archive, new), bits(&usual, new));
                assert!(
                    // That codec lists its own zeros and their signs, whatever the base has.
                    codec == Codec::Relative || with < without + cost + 0.02 * without,
                    "{codec} {}: {with}, {without}",
                    new.name
                );
            }
        }
    }
}

#[test]
fn pruning_alone_is_exact_and_costs_its_pattern() {
    let base = [TestTensor::weights("w", Dtype::BF16, &[500, 576], 1)];
    let signed = pruned(&base[0], two_of_four);
    let filled: Vec<_> = signed.values().iter().map(|value| value + 0.0).collect();
    for new in [TestTensor::new("w", Dtype::BF16, &[500, 576], &filled), signed].map(|it| [it]) {
        for options in
            Codec::ALL.iter().map(|&codec| Options::new(codec)).chain([Options::default()])
        {
            let (archive, restored) = same_everywhere(|| {
                let (archive, mut restored) = round_trip(&base, &new, options.clone());
                (archive, restored.remove(0).bytes)
            });
            assert!(restored == new[0].bytes && bits(&archive, &new[0]) < 0.68);
        }
    }
}

/// One value in `period` has moved by up to `reach` places of its type.
fn nudged(tensor: &TestTensor, period: usize, reach: usize) -> TestTensor {
    let (mut nudged, size) = (tensor.clone(), tensor.dtype.bits() as usize / 8);
    let values = nudged.bytes.chunks_mut(size).enumerate();
    for (at, value) in values.filter(|(at, _)| random(*at).is_multiple_of(period)) {
        let step = (1 + random(!at) / 2 % reach) as i64 * [1, -1][random(!at) % 2];
        let bits = reference::Cursor(value).uint(size).wrapping_add_signed(step);
        value.copy_from_slice(&bits.to_le_bytes()[..size]);
    }
    nudged
}

#[test]
fn few_changes_of_any_width_take_about_their_entropy() {
    let floats = TestTensor::weights("w", Dtype::F32, &[301, 1001], 1);
    for (dtype, reach) in
        [(Dtype::U8, 100), (Dtype::BF16, 1), (Dtype::F16, 8), (Dtype::I32, 1 << 29)]
    {
        let bytes = floats.bytes[..301 * 1001 * dtype.bits() as usize / 8].to_vec();
        let mut base = TestTensor { dtype, bytes, ..floats.clone() };
        if dtype.is_float() {
            base = TestTensor::new("w", dtype, &floats.shape, &floats.values());
        }
        for period in [30, 100, 20_000] {
            let (base, new) = ([base.clone()], [nudged(&base, period, reach)]);
            let (archive, restored) = same_everywhere(|| {
                let (archive, mut restored) =
                    round_trip(&base, &new, Options::new(Codec::Lossless));
                (archive, restored.remove(0).bytes)
            });
            let stored =
                Archive::from_bytes(archive).unwrap().only_tensor().unwrap().stored_bytes();
            let each = (period as f64 * std::f64::consts::E * 2.0 * reach as f64).log2() + 0.75;
            assert!(restored == new[0].bytes, "{dtype}");
            assert!(
                (stored as f64) < 60.0 + each * 301.0 * 1001.0 / 8.0 / period as f64,
                "{dtype} {period}: {stored}"
            );
        }
    }
}

#[test]
fn no_lossy_codec_is_used_where_lossless_is_smaller() {
    let base = [TestTensor::weights("w", Dtype::BF16, &[500, 576], 1)];
    let new = [nudged(&base[0], 67, 2)];
    let exact = round_trip(&base, &new, Options::new(Codec::Lossless)).0;
    let fine = Options { step: Some(1e-5), ..Options::default() };
    for options in
        [Options::new(Codec::Dual), Options::new(Codec::Codebook), Options::default(), fine]
    {
        let (archive, restored) = round_trip(&base, &new, options.clone());
        let is_exact = restored[0].bytes == new[0].bytes;
        assert!(archive.len() <= exact.len() && (is_exact || archive.len() < exact.len()));
        assert!(is_exact || options.codec != Some(Codec::Dual));
    }
}

#[test]
fn a_size_is_met_with_the_zeros_counted() {
    let base =
        [1, 2].map(|seed| TestTensor::weights(&format!("w{seed}"), Dtype::F32, &[300, 576], seed));
    let new = base.each_ref().map(|tensor| pruned(&tuned(tensor, 3), two_of_four));
    let archive = round_trip(&base, &new, Options { bits: Some(2.5), ..Options::default() }).0;
    assert!((2.47..=2.5).contains(&(8.0 * archive.len() as f64 / (600.0 * 576.0))));
}

#[test]
fn a_base_may_be_in_memory() {
    let old = TestTensor::weights("", Dtype::F32, &[9000], 1);
    let new = nudged(&old, 100, 1000);
    let [base, array] =
        [&old, &new].map(|it| Checkpoint::from_array(it.dtype, &[9000], &it.bytes).unwrap());
    let (mut update, mut values) = (Vec::new(), old.values());
    array.with_base(base).encode_into(&Options::new(Codec::Lossless), &mut update).unwrap();
    Archive::from_bytes(&update).unwrap().patch(&mut [TensorMut::new("", &mut values)]).unwrap();
    assert!(values == new.values() && update.len() < 400);
}

fn patch(archive: &[u8], tensors: &mut [TestTensor]) -> dusq::Result<()> {
    let views = tensors.iter_mut().map(|it| TensorMut {
        name: &it.name,
        dtype: it.dtype,
        bytes: &mut it.bytes,
    });
    Archive::from_bytes(archive)?.patch(&mut views.collect::<Vec<_>>())
}

#[test]
fn a_patch_changes_everything_or_nothing() {
    let weights = |name, seed| TestTensor::weights(name, Dtype::BF16, &[500, 576], seed);
    let twin = |tensor: &TestTensor, name: &str| TestTensor { name: name.into(), ..tensor.clone() };
    let [a, b] = [weights("a", 1), weights("b", 2)];
    let (dense, base) = (tuned(&b, 3), [a.clone(), b.clone(), twin(&tuned(&b, 4), "c")]);
    let new = [nudged(&a, 100, 2), dense.clone(), twin(&dense, "c")];
    let bytes =
        |tensors: &[TestTensor]| tensors.iter().map(|it| it.bytes.clone()).collect::<Vec<_>>();
    for codec in [Codec::Lossless, Codec::Dual] {
        let (archive, restored) = round_trip(&base, &new, Options::new(codec));
        let mut tensors = base.clone();
        patch(&archive, &mut tensors).unwrap();
        assert!(bytes(&tensors) == bytes(&restored));

        for wrong in 0..2 {
            let mut tensors = base.clone();
            *tensors[wrong].bytes.last_mut().unwrap() ^= 1;
            let before = bytes(&tensors);
            assert!(matches!(patch(&archive, &mut tensors), Err(Error::Base(_))));
            assert!(bytes(&tensors) == before);
        }
        let (mut damaged, mut tensors) = (archive.clone(), base.clone());
        damaged[archive.len() / 2] ^= 1;
        assert!(matches!(patch(&damaged, &mut tensors), Err(Error::Damaged(_))));
        assert!(bytes(&tensors) == bytes(&base));
        tensors[2].dtype = Dtype::F16;
        assert!(patch(&archive, &mut tensors).unwrap_err().to_string().contains("\"c\""));
    }
}

#[test]
fn both_spellings_of_weight_normalization_match() {
    let old = ["conv.weight_g", "conv.weight_v"];
    let new =
        ["m.conv.parametrizations.weight.original0", "m.conv.parametrizations.weight.original1"];
    for (from, to) in [(old, new), (new, old)] {
        let base = [0, 1].map(|at| TestTensor::weights(from[at], Dtype::F32, &[40, 96], at as u64));
        let new = [0, 1].map(|at| TestTensor { name: to[at].into(), ..tuned(&base[at], 5) });
        let restored = round_trip(&base, &new, Options::new(Codec::Lossless)).1;
        assert!(restored[0].bytes == new[0].bytes && restored[1].bytes == new[1].bytes);
    }
}
