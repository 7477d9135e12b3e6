use std::fs;
use std::path::Path;

use dusq::{Archive, Checkpoint, Codec, Dtype, Error, Options};
use tempfile::TempDir;

use crate::common::{
    FLOATS, TestTensor, laplacian, load, printed, refusal, same_everywhere, save, sqnr,
    tensor_bytes,
};
use crate::reference;

/// The tensor after a change of a twentieth of its deviation: 26 dB.
pub fn tuned(tensor: &TestTensor, seed: u64) -> TestTensor {
    let mut values = tensor.values();
    let change = laplacian(values.len(), 0.001, 1000 + seed);
    values.iter_mut().zip(change).for_each(|(value, change)| *value += change);
    TestTensor::new(&tensor.name, tensor.dtype, &tensor.shape, &values)
}

/// Writes `base`, `tuned` and `tuned.dusq` into the folder.
fn delta(
    folder: &Path,
    base: &[TestTensor],
    tuned: &[TestTensor],
    codec: Codec,
) -> Archive<'static> {
    save(&folder.join("base"), base);
    save(&folder.join("tuned"), tuned);
    let (base, seed) = (vec![folder.join("base")], (codec == Codec::Unbiased).then_some(1));
    let options = Options { base, seed, force: true, ..Options::new(codec) };
    dusq::compress(folder.join("tuned"), folder.join("tuned.dusq"), &options).unwrap();
    let bytes = fs::read(folder.join("tuned.dusq")).unwrap();
    Archive::from_bytes(bytes).unwrap().with_base(Checkpoint::open(folder.join("base")).unwrap())
}

#[test]
fn every_codec_and_dtype_makes_a_delta_that_the_reference_decodes() {
    let base =
        FLOATS.map(|dtype| TestTensor::weights(dtype.name(), dtype, &[100, 577], dtype as u64));
    let models = base.each_ref().map(|tensor| tuned(tensor, 1));
    for &codec in Codec::ALL {
        let (bytes, decoded) = same_everywhere(|| {
            let folder = TempDir::new().unwrap();
            let archive = delta(folder.path(), &base, &models, codec);
            assert!(archive.tensors().all(|tensor| tensor.is_delta()));
            let decoded = models
                .each_ref()
                .map(|model| tensor_bytes(archive.tensor(&model.name).unwrap()).unwrap());
            (fs::read(folder.path().join("tuned.dusq")).unwrap(), decoded)
        });
        let parts = reference::decode(&bytes, &|name| {
            base.iter().find(|tensor| tensor.name == name).unwrap().bytes.clone()
        });
        for (model, bytes) in models.iter().zip(decoded) {
            assert!(
                parts
                    .iter()
                    .any(|part| part.name.as_ref() == Some(&model.name) && part.bytes == bytes)
            );
            assert!(codec != Codec::Lossless || bytes == model.bytes);
            let measured = sqnr(&model.values(), &TestTensor { bytes, ..model.clone() }.values());
            let least = if codec == Codec::Relative { 25.0 } else { 34.5 };
            assert!(measured > least, "{codec} gives {measured} dB on {}", model.name);
        }
    }
}

#[test]
fn unchanged_tensors_and_rows_cost_nothing_and_come_back_exactly() {
    let base = [
        TestTensor::weights("frozen", Dtype::BF16, &[900, 576], 1),
        TestTensor::weights("embed", Dtype::BF16, &[900, 576], 2),
    ];
    let (mut embed, touched) = (base[1].clone(), 2 * 576 * 301..2 * 576 * 304);
    embed.bytes[touched.clone()].copy_from_slice(&tuned(&base[1], 3).bytes[touched.clone()]);
    let folder = TempDir::new().unwrap();
    let archive = delta(folder.path(), &base, &[base[0].clone(), embed.clone()], Codec::Dual);
    let frozen = archive.tensor("frozen").unwrap();
    assert!(frozen.stored_bytes() < 40 && tensor_bytes(frozen).unwrap() == base[0].bytes);
    let mut restored = tensor_bytes(archive.tensor("embed").unwrap()).unwrap();
    assert!(restored[touched.clone()] != base[1].bytes[touched.clone()]);
    restored[touched.clone()].copy_from_slice(&embed.bytes[touched]);
    assert!(restored == embed.bytes && archive.stored_bytes() < 2500);
}

#[test]
fn a_prefix_another_dtype_a_new_head_and_more_rows_are_all_handled() {
    let base = [("embed", 1), ("layer.w", 2), ("cut", 3), ("replaced", 4)]
        .map(|(name, seed)| TestTensor::weights(name, Dtype::F32, &[200, 96], seed));
    let grown = [tuned(&base[0], 5).values(), laplacian(60 * 96, 0.02, 6)].concat();
    let models = [
        TestTensor::new("transformer.embed", Dtype::BF16, &[260, 96], &grown),
        TestTensor::new(
            "transformer.layer.w",
            Dtype::BF16,
            &[200, 96],
            &tuned(&base[1], 7).values(),
        ),
        TestTensor::new(
            "transformer.cut",
            Dtype::F16,
            &[150, 96],
            &tuned(&base[2], 8).values()[..150 * 96],
        ),
        TestTensor::weights("transformer.replaced", Dtype::BF16, &[200, 96], 9),
        TestTensor::weights("head", Dtype::BF16, &[200, 96], 10),
    ];
    let folder = TempDir::new().unwrap();
    let archive = delta(folder.path(), &base, &models, Codec::Dual);
    for (model, is_delta) in models.iter().zip([true, true, true, false, false]) {
        let tensor = archive.tensor(&model.name).unwrap();
        assert_eq!(tensor.is_delta(), is_delta, "{}", model.name);
        // What has no base must not be left with two bits.
        assert!(sqnr(&model.values(), &tensor.decode().unwrap()) > 28.0, "{}", model.name);
    }
    let embed = archive.tensor("transformer.embed").unwrap();
    let mut across = vec![0.0_f32; 20 * 96];
    embed.decode_rows_into(190..210, &mut across).unwrap();
    assert!(across == embed.decode::<f32>().unwrap()[190 * 96..210 * 96]);
}

#[test]
fn a_delta_needs_its_own_base_under_any_name() {
    let folder = TempDir::new().unwrap();
    let (path, base) = (folder.path(), [TestTensor::weights("w", Dtype::F32, &[600, 576], 1)]);
    delta(path, &base, &[tuned(&base[0], 2)], Codec::Dual);
    assert!(printed(path, "compress tuned --base base --codec dual -f").contains("Keep the base"));
    std::fs::rename(path.join("base"), path.join("away")).unwrap();
    let message = refusal(path, "decompress tuned.dusq -o out");
    assert!(message.contains("needs its base") && message.contains("\"base\""), "{message}");
    let alone = Archive::open(path.join("tuned.dusq")).unwrap();
    assert!(matches!(alone.only_tensor().unwrap().decode::<f32>(), Err(Error::Base(_))));
    assert!(printed(path, "verify tuned.dusq").contains("--base"));
    std::fs::rename(path.join("away"), path.join("base")).unwrap();

    let mut other = base.clone();
    *other[0].bytes.last_mut().unwrap() ^= 0x80;
    save(&path.join("other"), &other);
    for command in ["decompress tuned.dusq -o out --base other", "verify tuned.dusq --base other"] {
        assert!(refusal(path, command).contains("wrong base"));
    }
    assert!(!path.join("out").exists());

    save(&path.join("resaved"), &[TestTensor::weights("a", Dtype::F64, &[9], 3), base[0].clone()]);
    printed(path, "decompress tuned.dusq -o out --base resaved");
    assert!(refusal(path, "decompress tuned.dusq --base base -o base -f").contains("base"));
    assert!(load(&path.join("base"), "w").bytes == base[0].bytes);
}

#[test]
fn a_chain_of_ten_needs_no_originals_and_its_error_does_not_build_up() {
    let folder = TempDir::new().unwrap();
    let path = folder.path();
    let mut steps = vec![TestTensor::weights("w", Dtype::F32, &[500, 576], 1)];
    for step in 0..=10 {
        save(&path.join("step"), &steps[step..]);
        let options = if step == 0 {
            "--codec lossless".into()
        } else {
            format!("--codec dual --base {}.dusq", step - 1)
        };
        printed(path, &format!("compress step -o {step}.dusq {options}"));
        fs::remove_file(path.join("step")).unwrap();
        steps.push(tuned(&steps[step], step as u64));
    }
    let restore = |step: usize, bases: &str| {
        printed(path, &format!("decompress {step}.dusq -o out -f --base {bases}"));
        sqnr(&steps[step].values(), &load(&path.join("out"), "w").values())
    };
    let (second, last) = (restore(2, "1.dusq"), restore(10, "9.dusq"));
    assert!(second > 34.0 && last > second - 0.3, "{second} dB, then {last}");

    fs::rename(path.join("4.dusq"), path.join("moved")).unwrap();
    assert!(refusal(path, "decompress 10.dusq -o out -f --base 9.dusq").contains("4.dusq"));
    assert_eq!(restore(10, "9.dusq --base moved"), last);
    assert!(
        refusal(path, "decompress 10.dusq --base 9.dusq --base moved -o 2.dusq -f")
            .contains("2.dusq")
    );
}
