//! PyTorch's files. `python/tests` has those that PyTorch itself writes.

use dusq::{Archive, Progress};
use zip::CompressionMethod::Deflated;

use crate::fixtures::torch::{self, call, dict, int, view, whole};
use crate::fixtures::{Desk, assert_dual, index, matrix, member, zip};

fn training_checkpoint() -> Vec<u8> {
    let state = dict(&[("w", whole()), ("tied", whole())]);
    let args = call("argparse\nNamespace", vec![]);
    torch::file(dict(&[("state_dict", state), ("epoch", int(3)), ("args", args)]), &matrix("", 1))
}

#[test]
fn only_the_storage_and_its_checksums_change() {
    let (desk, original) = (Desk::new(), training_checkpoint());
    desk.write("m.pth", &original);
    desk.run("compress m.pth --codec dual");
    desk.run("decompress m.dusq");
    let restored = desk.read("m.restored.pth");
    assert_dual(&matrix("", 1).values(), &torch::storage(&restored));
    assert_eq!(
        (restored.len(), member(&restored, "m/data.pkl")),
        (original.len(), member(&original, "m/data.pkl"))
    );

    let (archive, mut streamed) = (Archive::open(desk.path("m.dusq")).unwrap(), Vec::new());
    archive.files().unwrap()[0].write_to(&mut streamed, &Progress::default()).unwrap();
    assert!(streamed == restored);
    let decoded = |name| archive.tensor(name).unwrap().decode::<f32>().unwrap();
    assert_eq!(
        [decoded("state_dict.w"), decoded("state_dict.tied")],
        [(); 2].map(|()| torch::storage(&restored))
    );
}

#[test]
fn views_that_overlap_are_exact_and_those_that_do_not_are_quantized() {
    let (desk, values) = (Desk::new(), matrix("", 1).values());
    let half = |row: usize| view(96 * row, &[32, 96], &[96, 1]);
    let column = view(5, &[64], &[96]);
    let flat = view(0, &[64 * 96], &[1]);
    for (first, second, quantized) in [
        (half(0), half(32), 2),
        (half(0), half(31), 0),
        (flat, half(32), 0),
        (view(0, &[32, 48], &[96, 2]), half(32), 1),
        (whole(), column, 0),
    ] {
        let root = dict(&[("a.weight", first), ("b.weight", second)]);
        desk.write("m.pt", torch::file(root, &matrix("", 1)));
        let report = desk.run("compress m.pt --force --json");
        let report: serde_json::Value = serde_json::from_str(&report).unwrap();
        assert_eq!(report["quantized_tensors"], quantized);
        desk.run("decompress m.dusq --force");
        let found = desk.run("compare m.dusq m.restored.pt --json");
        let found: serde_json::Value = serde_json::from_str(&found).unwrap();
        assert_eq!(found["overall"]["identical"], true);
    }
    desk.run("decompress m.dusq -o m.safetensors");
    assert!(
        desk.load("m.safetensors", "b.weight").values().iter().eq(values[5..].iter().step_by(96))
    );
}

#[test]
fn a_checksum_that_comes_long_before_its_bytes_is_right_in_a_stream() {
    let (desk, mut streamed) = (Desk::new(), Vec::new());
    let storage = crate::common::TestTensor::weights("", dusq::Dtype::F32, &[4200, 1024], 1);
    desk.write("m.pt", torch::file(dict(&[("w", view(0, &[4200, 1024], &[1024, 1]))]), &storage));
    desk.run("compress m.pt --codec dual");
    let archive = Archive::open(desk.path("m.dusq")).unwrap();
    archive.files().unwrap()[0].write_to(&mut streamed, &Progress::default()).unwrap();
    assert_dual(&storage.values(), &torch::storage(&streamed));
}

#[test]
fn a_tensor_in_another_order_is_coded_by_its_own_rows() {
    let (desk, stored) = (Desk::new(), matrix("", 1).values());
    desk.write(
        "m.pt",
        torch::file(dict(&[("w", view(0, &[8, 96, 8], &[768, 1, 96]))]), &matrix("", 1)),
    );
    desk.run("compress m.pt --codec lossless");
    let decoded = Archive::open(desk.path("m.dusq")).unwrap().tensor("w").unwrap().decode::<f32>();
    let expected = (0..6144).map(|at| stored[at / 768 * 768 + at / 8 % 96 + at % 8 * 96]);
    assert!(decoded.unwrap().into_iter().eq(expected));
    desk.run("decompress m.dusq");
    assert!(desk.read("m.restored.pt") == desk.read("m.pt"));
}

#[test]
fn conversion_is_on_request() {
    let (desk, values) = (Desk::new(), matrix("", 1).values());
    desk.write("m.pth", training_checkpoint());
    desk.run("compress m.pth --codec lossless");
    for (options, output) in
        [("--to safetensors", "m.restored.safetensors"), ("-o n.safetensors", "n.safetensors")]
    {
        desk.run(&format!("decompress m.dusq {options}"));
        let load = |name| desk.load(output, &format!("state_dict.{name}")).values();
        assert_eq!([load("w"), load("tied")], [values.clone(), values.clone()]);
    }
    desk.run("compress n.safetensors");
    let metadata = Archive::open(desk.path("n.dusq")).unwrap().metadata().unwrap().unwrap();
    assert!(
        metadata["pytorch"].contains(r#""epoch":3"#)
            && metadata["pytorch"].contains("argparse.Namespace")
    );

    desk.run("decompress m.dusq --only *.tied --force");
    assert_eq!(desk.load("m.restored.safetensors", "state_dict.tied").values(), values);
}

#[test]
fn an_extension_that_names_another_format_is_refused() {
    let desk = Desk::with_model();
    desk.write("m.pth", training_checkpoint());
    desk.run("compress m.pth");
    desk.run("compress model");
    desk.run("compress model/model-00001-of-00002.safetensors -o s.dusq");
    desk.refuses("decompress m.dusq -o m.npz", &[".npz", "PyTorch", ".pth"]);
    desk.refuses("decompress m.dusq --to safetensors -o n.pt", &["PyTorch", ".safetensors"]);
    desk.refuses("decompress s.dusq -o step.pt", &["PyTorch", ".safetensors"]);
    desk.refuses("decompress model.dusq -o all.safetensors", &["folder", "--only"]);
    desk.run("decompress m.dusq -o step.ckpt");
}

#[test]
fn shards_keep_their_names_or_get_those_that_loaders_look_for() {
    let desk = Desk::new();
    desk.write("model/pytorch_model-00001-of-00002.bin", torch::state_dict(&matrix("a.weight", 1)));
    desk.write("model/pytorch_model-00002-of-00002.bin", torch::state_dict(&matrix("b.weight", 2)));
    desk.write("model/pytorch_model.bin.index.json", index("pytorch_model", "bin"));
    desk.write("model/unet/diffusion_pytorch_model.fp16.bin", torch::state_dict(&matrix("w", 3)));
    desk.run("compress model --codec dual");
    desk.run("decompress model.dusq -o same");
    assert_eq!(desk.files("same"), desk.files("model"));
    let restored = torch::storage(&desk.read("same/unet/diffusion_pytorch_model.fp16.bin"));
    assert_dual(&matrix("w", 3).values(), &restored);

    desk.run("decompress model.dusq -o back --to safetensors");
    let (expected, index) = (Desk::with_model(), "model.safetensors.index.json");
    assert_eq!(desk.json(&format!("back/{index}")), expected.json(&format!("model/{index}")));
    assert_eq!(desk.files("back")[..3], expected.files("model")[1..]);
    assert_eq!(
        desk.load("back/unet/diffusion_pytorch_model.fp16.safetensors", "w").values(),
        restored
    );
}

#[test]
fn a_file_that_was_zipped_again_is_read() {
    let (desk, stored) = (Desk::new(), training_checkpoint());
    let members = ["m/data.pkl", "m/data/0"].map(|name| (name, member(&stored, name)));
    desk.write("m.pt", zip(Deflated, &members.each_ref().map(|(name, bytes)| (*name, &bytes[..]))));
    desk.run("compress m.pt --codec dual");
    desk.run("decompress m.dusq");
    assert_dual(&matrix("", 1).values(), &torch::storage(&desk.read("m.restored.pt")));
    desk.run("compress m.pt -o exact.dusq --codec lossless");
    desk.run("decompress exact.dusq");
    assert!(desk.read("exact.restored.pt") == desk.read("m.pt"));
}

#[test]
fn a_small_file_cannot_expand_to_gigabytes() {
    let desk = Desk::new();
    desk.write(
        "m.pt",
        torch::file(dict(&[("w", view(0, &[40_000, 40_000], &[0, 0]))]), &matrix("", 1)),
    );
    desk.run("compress m.pt");
    desk.run("decompress m.dusq");
    assert!(desk.read("m.restored.pt") == desk.read("m.pt"));
    assert!(Archive::open(desk.path("m.dusq")).unwrap().side_files().unwrap()[0].hides_tensors);
    desk.refuses("decompress m.dusq --to safetensors", &["expand", "6400000000"]);
}

#[test]
fn a_pickle_that_is_damaged_or_explodes_is_refused_by_its_cause() {
    // Each list holds the one before it twice.
    let doubled = [whole(), b"2\x86".repeat(60)].concat();
    for (root, cause) in [
        (doubled, "repeat each other"),
        (b"\xff".to_vec(), "pickle is invalid"),
        (b"X\xff\xff\xff\x7f".to_vec(), "truncated"),
        (view(1, &[64, 96], &[96, 1]), "outside its storage"),
    ] {
        let desk = Desk::new();
        desk.write("m.pt", torch::file(root, &matrix("", 1)));
        desk.refuses("compress m.pt", &[cause]);
    }
}
