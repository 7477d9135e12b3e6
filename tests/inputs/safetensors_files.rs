//! Single safetensors files, with all that the format allows.

use dusq::{Archive, Dtype};
use serde_json::json;

use crate::common::{FLOATS, TestTensor};
use crate::fixtures::{Desk, assert_dual, matrix, safetensors};

fn round_trip(file: &[u8]) -> Desk {
    let desk = Desk::new();
    desk.write("m.safetensors", file);
    desk.run("compress m.safetensors --codec dual");
    desk.run("decompress m.dusq -o back.safetensors");
    desk
}

#[test]
fn every_type_that_is_no_float_is_exact() {
    let types = Dtype::ALL.iter().filter(|&&dtype| !dtype.is_float() && dtype != Dtype::C128);
    let mut tensors: Vec<_> = types
        .map(|&dtype| {
            let bytes = matrix("", dtype as u64).bytes[..256 * dtype.bits() as usize].to_vec();
            TestTensor { name: dtype.to_string(), dtype, shape: vec![32, 64], bytes }
        })
        .collect();
    tensors.push(TestTensor::new("scalar", Dtype::F32, &[], &[0.1]));
    tensors.push(TestTensor::new("empty", Dtype::F16, &[7, 0, 3], &[]));
    let desk = Desk::new();
    desk.save("m", &tensors);
    assert!(round_trip(&desk.read("m")).read("back.safetensors") == desk.read("m"));
}

#[test]
fn a_file_with_no_tensors_is_exact() {
    for header in ["{}", r#"{"__metadata__":{"a":"b"}}  "#] {
        let file = safetensors(header, &[]);
        assert_eq!(round_trip(&file).read("back.safetensors"), file);
    }
}

#[test]
fn each_float_type_and_shape_comes_back() {
    let shapes: [&[usize]; 4] = [&[33, 576], &[1, 4544], &[16, 48, 3, 3], &[8, 32, 3, 3, 3]];
    let tensors: Vec<_> = FLOATS
        .into_iter()
        .zip(shapes)
        .map(|(dtype, shape)| TestTensor::weights(dtype.name(), dtype, shape, 1))
        .collect();
    let desk = Desk::new();
    desk.save("m", &tensors);
    let desk = round_trip(&desk.read("m"));
    let archive = Archive::open(desk.path("m.dusq")).unwrap();
    for tensor in &tensors {
        let restored = desk.load("back.safetensors", &tensor.name);
        assert_eq!((restored.dtype, &restored.shape), (tensor.dtype, &tensor.shape));
        assert_dual(&tensor.values(), &restored.values());
        let stored = archive.tensor(&tensor.name).unwrap();
        assert!(stored.stored_bytes() as f64 * 8.0 < 2.2 * stored.elements() as f64);
    }
}

#[test]
fn data_at_odd_offsets_and_any_metadata_and_names_are_kept() {
    let (name, tensor) = ("é/\u{1b}[2J\n\"", matrix("", 1));
    for metadata in [None, Some(json!(null)), Some(json!({ "z": "1", "a": "ü\n" }))] {
        for padding in 0..2 {
            let mut header = json!({
                "flag": { "dtype": "U8", "shape": [1], "data_offsets": [0, 1] },
                name: { "dtype": "F32", "shape": [64, 96], "data_offsets": [1, 24577] },
            });
            header
                .as_object_mut()
                .unwrap()
                .extend(metadata.clone().map(|value| ("__metadata__".into(), value)));
            let header = header.to_string() + &" ".repeat(padding);
            let desk = round_trip(&safetensors(&header, &[&[7][..], &tensor.bytes].concat()));
            assert!(desk.read("back.safetensors").starts_with(&safetensors(&header, &[7])));
            assert_dual(&tensor.values(), &desk.load("back.safetensors", name).values());
            assert!(!desk.run("inspect m.dusq").contains('\u{1b}'));
            let kept = Archive::open(desk.path("m.dusq")).unwrap().metadata().unwrap();
            assert_eq!(json!(kept), json!(metadata));
        }
    }
}

#[test]
fn a_header_of_tens_of_megabytes_and_100_000_tensors_come_back() {
    let entries = (0..100_000).map(|at| {
        format!(
            r#""layer.{at}":{{"dtype":"U32","shape":[1],"data_offsets":[{},{}]}}"#,
            4 * at,
            4 * at + 4
        )
    });
    let (notes, entries) = ("x".repeat(20 << 20), entries.collect::<Vec<_>>().join(","));
    let data: Vec<_> = (0..100_000_u32).flat_map(u32::to_le_bytes).collect();
    let file =
        safetensors(&format!(r#"{{"__metadata__":{{"notes":"{notes}"}},{entries}}}"#), &data);
    assert!(round_trip(&file).read("back.safetensors") == file);
}

#[cfg(target_os = "linux")]
#[test]
fn any_path_works() {
    use std::ffi::OsStr;
    use std::os::unix::ffi::OsStrExt;

    let desk = Desk::new();
    let path = |bytes: &[u8]| desk.path(OsStr::from_bytes(bytes));
    let run = |command: &str, input: &[u8]| {
        let mut dusq = assert_cmd::Command::new(env!("CARGO_BIN_EXE_dusq"));
        dusq.args([command, "--json"]).arg(path(input)).assert().success();
    };
    let file = b"my v1.5 \xff/W \xfe.SAFETENSORS";
    crate::common::save(&path(file), &[matrix("w", 1)]);
    run("compress", b"my v1.5 \xff/");
    run("decompress", b"my v1.5 \xff.dusq");
    run("compress", file);
    run("decompress", b"my v1.5 \xff/W \xfe.dusq");
    for restored in [
        &b"my v1.5 \xff.restored/W \xfe.SAFETENSORS"[..],
        b"my v1.5 \xff/W \xfe.restored.safetensors",
    ] {
        let (original, restored) = (matrix("w", 1), crate::common::load(&path(restored), "w"));
        assert!(
            (25.0..90.0).contains(&crate::common::sqnr(&original.values(), &restored.values()))
        );
    }
}
