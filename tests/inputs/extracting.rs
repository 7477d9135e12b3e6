//! `--only` and `--dtype`.

use dusq::{Archive, Dtype};
use serde_json::json;

use crate::common::{TestTensor, to_bytes};
use crate::fixtures::{Desk, matrix, npy, safetensors, torch};

#[test]
fn only_keeps_a_folder_consistent_or_makes_one_file() {
    let desk = Desk::with_model();
    desk.run("compress model --codec lossless");
    desk.run("decompress model.dusq --only b.* --dtype f16 -o part");
    let (shard, index) = ("model-00002-of-00002.safetensors", "model.safetensors.index.json");
    assert_eq!(desk.files("part"), ["config.json", shard, index]);
    let expected =
        json!({ "metadata": { "total_size": 12288 }, "weight_map": { "b.weight": shard } });
    assert_eq!(desk.json(&format!("part/{index}")), expected);

    desk.run("decompress model.dusq --only a.* --only b.* -o both.safetensors");
    assert_eq!(desk.load("both.safetensors", "a.weight").bytes, matrix("", 1).bytes);
    assert_eq!(desk.load("both.safetensors", "b.weight").bytes, matrix("", 2).bytes);
    desk.refuses("decompress model.dusq --only a.* --only c.*", &["\"c.*\" matches no tensor"]);
}

#[test]
fn dtype_converts_floats_and_nothing_else() {
    let desk = Desk::new();
    let header = json!({
        "__metadata__": { "format": "pt" },
        "flags": { "dtype": "U8", "shape": [3], "data_offsets": [0, 3] },
        "w": { "dtype": "F32", "shape": [64, 96], "data_offsets": [3, 24579] },
    });
    desk.write("m", safetensors(&header.to_string(), &[b"abc", &matrix("", 1).bytes[..]].concat()));
    desk.run("compress m --codec lossless");
    for (name, dtype) in [("bf16", Dtype::BF16), ("float16", Dtype::F16), ("F64", Dtype::F64)] {
        desk.run(&format!("decompress m.dusq --dtype {name} -o {name}"));
        let converted = desk.load(name, "w");
        assert_eq!(
            (converted.dtype, converted.bytes),
            (dtype, to_bytes(&matrix("", 1).values(), dtype))
        );
        assert_eq!(desk.load(name, "flags").bytes, b"abc");
        desk.run(&format!("compress {name} --codec lossless"));
        let again = Archive::open(desk.path(format!("{name}.dusq"))).unwrap();
        assert_eq!(again.metadata().unwrap().unwrap()["format"], "pt");
    }
    desk.refuses("decompress m.dusq --dtype i8", &["f32, f16, bf16 or f64"]);
}

#[test]
fn a_type_that_cannot_hold_a_tensor_names_it() {
    let desk = Desk::new();
    let mask = TestTensor::new("mask", Dtype::F32, &[2], &[0.0, f32::NEG_INFINITY]);
    desk.save(
        "model/m.safetensors",
        &[mask, TestTensor::new("big", Dtype::F32, &[2], &[1.0, 7e4])],
    );
    desk.run("compress model");
    desk.refuses("decompress model.dusq --dtype f16", &["\"big\"", "F16"]);
    desk.run("decompress model.dusq --dtype f16 --only mask -o mask.safetensors");
    assert_eq!(desk.load("mask.safetensors", "mask").values(), [0.0, f32::NEG_INFINITY]);

    desk.write("a.npy", npy("'<f4'", "False", "(1,)", b"1234"));
    desk.run("compress a.npy");
    desk.refuses("decompress a.dusq --dtype bf16", &["NumPy", "BF16"]);
}

#[test]
fn a_subfolder_selects_one_model_of_several_as_it_was() {
    let desk = Desk::new();
    desk.save("models/a/model.safetensors", &[matrix("w", 1), matrix("v", 2)]);
    desk.write("models/b/pytorch_model.bin", torch::state_dict(&matrix("w", 3)));
    for name in ["README.md", "a/config.json", "b/config.json", "tokenizer/vocab.txt"] {
        desk.write(&format!("models/{name}"), name);
    }
    desk.run("compress models --codec lossless");
    for (model, other) in [("a", "b"), ("b", "a")] {
        desk.run(&format!("decompress models.dusq --only {model}/* -o {model}"));
        let mut expected = desk.tree("models");
        expected.retain(|path, _| !path.starts_with(other));
        assert!(desk.tree(model) == expected, "{:?}", desk.files(model));
    }
    desk.run("decompress models.dusq --only b/* -o b.safetensors");
    assert_eq!(desk.load("b.safetensors", "w").bytes, matrix("", 3).bytes);
    desk.refuses("decompress models.dusq --only c/*", &["\"c/*\" matches no tensor"]);
}
