//! NumPy's and PyTorch's files.

use std::io::{Cursor, Read};

use dusq::{Archive, Checkpoint, Dtype};
use zip::CompressionMethod::{Deflated, Stored};

use crate::common::{encode_array, tensor_bytes, to_floats};
use crate::fixtures::torch::{self, call, dict, int, view, whole};
use crate::fixtures::{Desk, assert_dual, matrix, npy, zip};

fn swapped(bytes: &[u8]) -> Vec<u8> {
    bytes.chunks(4).flat_map(|value| value.iter().rev().copied()).collect()
}

#[test]
fn a_big_endian_npy_in_fortran_order_stays_so() {
    let (desk, tensor) = (Desk::new(), matrix("", 1));
    desk.write("a.NPY", npy("'>f4'", "True", "(96, 64)", &swapped(&tensor.bytes)));
    desk.run("compress a.NPY --codec dual");
    desk.run("decompress a.dusq");
    let (restored, header) = (desk.read("a.restored.npy"), npy("'>f4'", "True", "(96, 64)", &[]));
    let values = restored.strip_prefix(&header[..]).unwrap();
    assert_dual(&tensor.values(), &to_floats(&swapped(values), Dtype::F32));
    assert!(desk.run("compare a.NPY a.restored.npy").contains("array"));
}

#[test]
fn an_npz_keeps_its_members_and_their_compression() {
    let (tensor, header) = (matrix("", 1), npy("'<f4'", "False", "(64, 96)", &[]));
    let (weights, text) =
        ([&header[..], &tensor.bytes].concat(), npy("'|S2'", "False", "()", b"hi"));
    for method in [Stored, Deflated] {
        let desk = Desk::new();
        desk.write("a.npz", zip(method, &[("w.npy", &weights), ("t.npy", &text), ("notes", b"x")]));
        desk.run("compress a.npz --codec dual");
        desk.run("decompress a.dusq");
        let mut restored = zip::ZipArchive::new(Cursor::new(desk.read("a.restored.npz"))).unwrap();
        let mut member = |name| {
            let (mut member, mut bytes) = (restored.by_name(name).unwrap(), Vec::new());
            assert_eq!(member.compression(), method);
            member.read_to_end(&mut bytes).map(|_| bytes).unwrap()
        };
        assert_dual(
            &tensor.values(),
            &to_floats(member("w.npy").strip_prefix(&header[..]).unwrap(), Dtype::F32),
        );
        assert_eq!((member("t.npy"), member("notes")), (text.clone(), b"x".to_vec()));

        desk.run("compress a.npz -o exact.dusq --codec lossless");
        desk.run("decompress exact.dusq");
        assert!(desk.read("exact.restored.npz") == desk.read("a.npz"));
    }
}

#[test]
fn a_damaged_member_is_refused() {
    let weights = npy("'<f4'", "False", "(64, 96)", &matrix("", 1).bytes);
    let npz = |method| zip(method, &[("w.npy", &weights)]);
    for mut file in [npz(Stored), npz(Deflated), torch::state_dict(&matrix("w", 1))] {
        let desk = Desk::new();
        file[9000] ^= 1;
        desk.write("a", file);
        desk.refuses("compress a", &["\"a\""]);
    }
}

#[test]
fn npy_headers_that_nest_or_overflow_are_never_parsed() {
    let deep = format!("{}{}", "[(".repeat(9000), ")]".repeat(9000));
    for (descr, shape) in [(&*deep, "(1,)"), ("'<f4'", "(4294967296, 4294967296, 4)")] {
        let desk = Desk::new();
        desk.write("a.npy", npy(descr, "False", shape, b"1234"));
        desk.run("compress a.npy");
        desk.run("decompress a.dusq");
        assert_eq!(desk.read("a.restored.npy"), desk.read("a.npy"));
    }
}

#[test]
fn an_encoded_array_is_restored_as_a_file() {
    let (desk, options) = (Desk::new(), dusq::Options::new(dusq::Codec::Lossless));
    for (dtype, restored) in
        [(Dtype::F16, "a.restored.npy"), (Dtype::BF16, "a.restored.safetensors")]
    {
        desk.write("a.dusq", encode_array(b"01234567", dtype, &[2, 2], &options));
        desk.run("decompress a.dusq");
        let mut again = Vec::new();
        Checkpoint::open(desk.path(restored)).unwrap().encode_into(&options, &mut again).unwrap();
        let again = Archive::from_bytes(again).unwrap();
        let array = again.tensor("array").unwrap();
        assert_eq!((array.dtype(), array.shape()), (dtype, &[2, 2][..]));
        assert_eq!(tensor_bytes(array).unwrap(), b"01234567");
    }
}

fn training_checkpoint() -> Vec<u8> {
    let state = dict(&[("w", whole()), ("tied", whole()), ("column", view(5, &[64], &[96]))]);
    torch::file(dict(&[("state_dict", state), ("epoch", int(3))]), &matrix("", 1))
}

#[test]
fn pytorch_comes_back_as_safetensors_with_its_other_values() {
    let (desk, values) = (Desk::new(), matrix("", 1).values());
    desk.write("m.pth", training_checkpoint());
    desk.run("compress m.pth --codec dual");
    desk.run("decompress m.dusq");
    let load = |name| desk.load("m.restored.safetensors", &format!("state_dict.{name}")).values();
    assert_dual(&values, &load("w"));
    assert_eq!(load("tied"), load("w"));
    assert!(load("column").iter().eq(values[5..].iter().step_by(96)));
    let metadata = Archive::open(desk.path("m.dusq")).unwrap().metadata().unwrap().unwrap();
    assert!(metadata["pytorch"].contains(r#""epoch":3"#));
    assert!(desk.run("decompress m.dusq -o m.pt").contains("it is a .safetensors file"));
}

#[test]
fn lossless_keeps_a_pytorch_file_and_nothing_corrupts_it() {
    let desk = Desk::new();
    desk.write("m.pth", training_checkpoint());
    desk.run("compress m.pth --codec lossless");
    desk.run("decompress m.dusq");
    assert!(desk.read("m.restored.pth") == desk.read("m.pth"));
    assert_eq!(Archive::open(desk.path("m.dusq")).unwrap().tensors().count(), 3);
    desk.refuses("compress m.dusq -o smaller.dusq --codec dual", &["m.pth", "decompress"]);

    desk.run("decompress m.dusq --only *.tied");
    assert_eq!(desk.load("m.restored.safetensors", "state_dict.tied").bytes, matrix("", 1).bytes);
}

#[test]
fn a_pickled_call_is_refused_by_name() {
    let desk = Desk::new();
    let root = dict(&[("w", whole()), ("args", call("argparse\nNamespace", vec![]))]);
    desk.write("m.pt", torch::file(root, &matrix("", 1)));
    desk.refuses("compress m.pt", &["\"args\"", "argparse.Namespace", "--codec lossless"]);
}

#[test]
fn a_small_file_cannot_expand_to_gigabytes() {
    let desk = Desk::new();
    desk.write(
        "m.pt",
        torch::file(dict(&[("w", view(0, &[40_000, 40_000], &[0, 0]))]), &matrix("", 1)),
    );
    desk.refuses("compress m.pt", &["expand", "6400000000"]);
}
