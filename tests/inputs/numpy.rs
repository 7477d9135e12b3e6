//! NumPy's files.

use std::io::{Cursor, Read};

use dusq::{Archive, Checkpoint, Dtype};
use zip::CompressionMethod::{Deflated, Stored};

use crate::common::{encode_array, tensor_bytes, to_floats};
use crate::fixtures::torch;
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

#[test]
fn a_shape_as_python_2_wrote_it_is_read() {
    let desk = Desk::new();
    desk.write("a.npy", npy("'<f4'", "False", "(64L, 96L)", &matrix("", 1).bytes));
    assert!(desk.run("compress a.npy").contains("1 of 1 tensor quantized"));
}

#[test]
fn what_is_no_tensor_is_carried_and_named() {
    let values = matrix("", 1).bytes;
    let array = npy("'<f4'", "False", "(64, 96)", &values);
    let types = ["'<V2'", "'<f1'", "'<M8'", "'|O4'", "[('a', '<f4')]"];
    let files = types.map(|descr| npy(descr, "False", "(64, 96)", &values));
    for file in files.into_iter().chain([array.repeat(2)]) {
        let desk = Desk::new();
        desk.write("a.npy", &file);
        assert!(desk.run("compress a.npy").contains("carried as bytes"));
        desk.run("decompress a.dusq");
        assert!(desk.read("a.restored.npy") == file);
    }
}

#[test]
fn an_exact_npz_can_be_quantized_or_converted_later() {
    let (desk, tensor) = (Desk::new(), matrix("w", 1));
    desk.write(
        "a.npz",
        zip(Stored, &[("w.npy", &npy("'<f4'", "False", "(64, 96)", &tensor.bytes))]),
    );
    desk.run("compress a.npz --codec lossless");
    desk.run("decompress a.dusq -o a.safetensors");
    assert_eq!(desk.load("a.safetensors", "w").bytes, tensor.bytes);
    desk.run("compress a.dusq -o b.dusq --codec dual");
    desk.run("decompress b.dusq");
    let restored = crate::fixtures::member(&desk.read("b.restored.npz"), "w.npy");
    assert_dual(&tensor.values(), &to_floats(&restored[restored.len() - 24576..], Dtype::F32));
}
