//! Making a link of a chain stand alone.

use std::fs;
use std::path::Path;

use dusq::{Archive, Dtype};

use crate::common::{TestTensor, gaussian, printed, refusal, save, tensor_bytes};
use crate::reference;

/// Writes `0.dusq` and so on, each on the last. One tensor learns, one is frozen, and one grows.
fn chain(folder: &Path, links: usize, first_is_plain: bool) {
    let mut moving = gaussian(520 * 512, 0.02, 0);
    for link in 0..links {
        let change = gaussian(moving.len(), 0.004, link as u64 + 1);
        moving.iter_mut().zip(change).for_each(|(value, change)| *value += change);
        let tensors = [
            TestTensor::new("a.weight", Dtype::F32, &[520, 512], &moving),
            TestTensor::weights("b.weight", Dtype::F32, &[256, 256], 1),
            TestTensor::weights("c.weight", Dtype::BF16, &[64 + link, 64], 2),
            TestTensor::new("a.bias", Dtype::F32, &[512], &moving[..512]),
        ];
        save(&folder.join(format!("{link}.safetensors")), &tensors);
        let base = match link {
            0 => String::new(),
            1 if first_is_plain => " --base 0.safetensors".into(),
            _ => format!(" --base {}.dusq", link - 1),
        };
        printed(folder, &format!("compress {link}.safetensors{base}"));
    }
}

fn restored(folder: &Path, link: usize, has_base: bool) -> Vec<u8> {
    let base = if has_base { format!(" --base {}.dusq", link - 1) } else { String::new() };
    printed(folder, &format!("decompress {link}.dusq -f -o out.safetensors{base}"));
    fs::read(folder.join("out.safetensors")).unwrap()
}

/// Detaches a link and deletes those before it. Returns the bits of its moving and frozen tensor.
fn detach(folder: &Path, link: usize) -> [f64; 2] {
    let before = [link, link + 1].map(|link| restored(folder, link, true));
    assert!(printed(folder, &format!("detach {link}.dusq")).contains("now stands alone"));
    for older in (0..link).flat_map(|link| [format!("{link}.dusq"), format!("{link}.safetensors")])
    {
        fs::remove_file(folder.join(older)).ok();
    }
    assert!([restored(folder, link, false), restored(folder, link + 1, true)] == before);

    let bytes = fs::read(folder.join(format!("{link}.dusq"))).unwrap();
    let archive = Archive::from_bytes(&bytes).unwrap();
    for part in reference::decode(&bytes, &|_| unreachable!("there is no base")) {
        let tensor = part.name.map(|name| archive.tensor(&name).unwrap());
        assert!(tensor.is_none_or(|tensor| tensor_bytes(tensor).unwrap() == part.bytes));
    }
    let tensors = ["a.weight", "b.weight"].map(|name| archive.tensor(name).unwrap());
    tensors.map(|tensor| 8.0 * tensor.stored_bytes() as f64 / tensor.elements() as f64)
}

#[test]
fn a_detached_link_takes_the_less_of_its_chain_and_of_exact_storage() {
    let folder = tempfile::tempdir().unwrap();
    chain(folder.path(), 9, false);
    let first = Archive::open(folder.path().join("0.dusq")).unwrap();
    let once = 8.0 * first.tensor("b.weight").unwrap().stored_bytes() as f64 / 65536.0;
    // The second and third rest on stacks themselves.
    for (link, bits) in [(1, 10.0..12.5), (2, 14.0..17.0), (7, 25.0..27.5)] {
        let [moving, frozen] = detach(folder.path(), link);
        assert!(bits.contains(&moving) && frozen < once + 0.3, "{link}: {moving}, {frozen}");
    }
    assert!(printed(folder.path(), "detach 7.dusq").contains("needs no base"));
}

#[test]
fn a_chain_may_start_with_a_plain_checkpoint() {
    let folder = tempfile::tempdir().unwrap();
    chain(folder.path(), 4, true);
    assert!(detach(folder.path(), 2)[0] < 27.5);
}

#[test]
fn with_a_wrong_or_missing_base_the_link_is_left_as_it_was() {
    let (folder, link) = (tempfile::tempdir().unwrap(), "2.dusq");
    let folder = folder.path();
    chain(folder, 3, false);
    let before = fs::read(folder.join(link)).unwrap();
    fs::rename(folder.join("0.dusq"), folder.join("moved.dusq")).unwrap();
    assert!(refusal(folder, "detach 2.dusq").contains("0.dusq"));
    printed(folder, "compress 2.safetensors -o other.dusq");
    assert!(refusal(folder, "detach 2.dusq --base other.dusq").contains("wrong base"));
    assert!(fs::read(folder.join(link)).unwrap() == before);
    printed(folder, "detach 2.dusq --base moved.dusq");
}
