//! ONNX files. `python/tests` has those that PyTorch exports, and runs them.

use dusq::{Archive, Codec, Dtype};

use crate::common::{gaussian, to_bytes, to_floats};
use crate::exports::onnx::{external, field, file, initializer, node, number, raw, tensor};
use crate::fixtures::{Desk, assert_dual, matrix};

const SHAPE: &[u64] = &[64, 96];

fn gemm(weight: &str) -> Vec<u8> {
    node("Gemm", &["x", weight, "bias"], "y", &[])
}

/// A model whose one matrix lies in `location`.
fn referring(location: &str, offset: &str) -> Vec<u8> {
    let place = external(&[("location", location), ("offset", offset), ("length", "24576")]);
    file(&[gemm("w"), initializer("w", SHAPE, place)])
}

#[test]
fn constants_and_subgraphs_are_found_and_the_graph_says_what_is_a_weight() {
    let (desk, values) = (Desk::new(), |seed| matrix("", seed).bytes);
    let branch = [gemm("inner"), initializer("inner", SHAPE, raw(&values(2))), gemm("outer")];
    let original = file(&[
        node("Constant", &[], "constant", &field(5, tensor("", SHAPE, raw(&values(1))))),
        node("Constant", &[], "axis", &field(5, tensor("", &[], raw(b"1234")))),
        gemm("constant"),
        node("If", &["flag"], "z", &field(6, branch.concat())),
        node("Add", &["z", "table.weight"], "sum", &[]),
        initializer("outer", SHAPE, field(4, values(3))),
        initializer("table.weight", SHAPE, raw(&values(4))),
    ]);
    desk.write("m", &original);
    desk.run("compress m --codec dual");
    let archive = Archive::open(desk.path("m.dusq")).unwrap();
    let codecs: Vec<_> = archive.tensors().map(|tensor| (tensor.name(), tensor.codec())).collect();
    let quantized = ["constant", "inner", "outer"].map(|name| (name, Codec::Dual));
    assert_eq!(codecs, [&quantized[..], &[("table.weight", Codec::Lossless)]].concat());

    desk.run("decompress m.dusq");
    desk.run("compress m.restored.onnx -o again.dusq --codec lossless");
    let again = Archive::open(desk.path("again.dusq")).unwrap();
    for (seed, (name, _)) in (1..).zip(quantized) {
        assert_dual(&matrix("", seed).values(), &again.tensor(name).unwrap().decode().unwrap());
    }
    desk.run("compress m -o exact.dusq --codec lossless");
    desk.run("decompress exact.dusq");
    assert!(desk.read("exact.restored.onnx") == original);
    assert!(desk.run("compress exact.dusq -o later.dusq").contains("3 of 4 tensors quantized"));
}

#[test]
fn external_data_comes_with_its_model() {
    let desk = Desk::new();
    desk.write("model/m.onnx", referring("m.onnx_data", "3"));
    desk.refuses("compress model", &["m.onnx_data", "missing"]);
    desk.write("model/m.onnx_data", [&b"abc"[..], &matrix("", 1).bytes[..100]].concat());
    desk.refuses("compress model", &["interrupted download", "expected 24579 bytes, found 103"]);

    desk.write("model/m.onnx_data", [&b"abc"[..], &matrix("", 1).bytes].concat());
    for input in ["model", "model/m.onnx"] {
        desk.run(&format!("compress {input} -o m.dusq --codec dual --force"));
        desk.run("decompress m.dusq -o back --force");
        assert!(desk.read("back/m.onnx") == desk.read("model/m.onnx"));
        let data = desk.read("back/m.onnx_data");
        let values = to_floats(data.strip_prefix(b"abc").unwrap(), Dtype::F32);
        assert_dual(&matrix("", 1).values(), &values);
        desk.run("decompress m.dusq -o converted --to safetensors --force");
        assert_eq!(desk.load("converted/m.safetensors", "w").values(), values);
    }
}

#[test]
fn an_embedding_that_is_repeated_as_its_transpose_is_stored_once() {
    let (desk, values) = (Desk::new(), gaussian(5000 * 300, 0.02, 1));
    let mut turned: Vec<_> =
        (0..values.len()).map(|at| values[at % 5000 * 300 + at / 5000]).collect();
    let mut sizes = Vec::new();
    for change in [0.0, 1.0] {
        turned[4999] += change;
        let original = file(&[
            node("Gather", &["table", "tokens"], "x", &[]),
            node("MatMul", &["x", "head"], "y", &[]),
            initializer("table", &[5000, 300], raw(&to_bytes(&values, Dtype::F32))),
            initializer("head", &[300, 5000], raw(&to_bytes(&turned, Dtype::F32))),
        ]);
        desk.write("m.onnx", &original);
        desk.run("compress m.onnx --codec lossless --force");
        desk.run("decompress m.dusq --force");
        assert!(desk.read("m.restored.onnx") == original);
        sizes.push(desk.read("m.dusq").len());
    }
    assert!(sizes[0] < sizes[1] * 51 / 100, "{sizes:?}");
}

#[test]
fn the_file_of_a_lone_tensor_is_no_model() {
    let desk = Desk::new();
    desk.write("input_0.pb", [number(1, 3), number(2, 7), field(7, [10, 100, 5])].concat());
    assert!(!desk.run("compress input_0.pb --codec lossless").contains("carried"));
}

#[test]
fn a_model_cannot_bring_other_files_into_its_archive() {
    let desk = Desk::new();
    let absolute = desk.path("secret");
    for name in ["secret", "model/.env"] {
        desk.write(name, matrix("", 1).bytes);
    }
    for location in ["../secret", absolute.to_str().unwrap(), ".env"] {
        desk.write("model/m.onnx", referring(location, "0"));
        desk.refuses("compress model/m.onnx", &[location, "private or outside its folder"]);
    }
}

#[test]
fn a_faulty_file_is_refused_by_its_cause() {
    let sound = file(&[initializer("w", SHAPE, raw(&matrix("", 1).bytes))]);
    let nested = (0..40).fold(Vec::new(), |graph, _| node("If", &[], "y", &field(6, graph)));
    for (bytes, cause) in [
        (sound[..1000].to_vec(), "interrupted download"),
        (file(&[b"\x0f".to_vec()]), "no valid protocol buffer"),
        (file(&[nested]), "nest over 32"),
        (file(&[node("Add", &[&"x".repeat(70_000)], "y", &[])]), "name of 70000 bytes"),
        (file(&[initializer("w", &[1 << 40, 1 << 40], raw(b""))]), "too large a shape"),
        (referring("data", "-1"), "invalid offset"),
    ] {
        let desk = Desk::new();
        desk.write("data", "");
        desk.write("m.onnx", bytes);
        desk.refuses("compress m.onnx", &[cause]);
    }
}
