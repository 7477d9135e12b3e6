//! Inputs that are not what they should be.

use crate::fixtures::{Desk, index, matrix, npy, safetensors, torch, zip};

const SHARD: &str = "model/model-00002-of-00002.safetensors";

/// Alone and as a shard of a folder.
#[track_caller]
fn refuses_weights(bytes: impl AsRef<[u8]>, words: &[&str]) {
    let desk = Desk::with_model();
    desk.write(SHARD, bytes);
    let words = [words, &[SHARD]].concat();
    desk.refuses(&format!("compress {SHARD} -o m.dusq"), &words);
    desk.refuses("compress model --codec lossless", &words);
}

#[test]
fn a_git_lfs_pointer() {
    let pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:00ff\nsize 548105171\n";
    refuses_weights(pointer, &["git-lfs pointer", "548105171", "git lfs pull"]);
    for name in ["pytorch_model.bin", "best.pt", "weights.npz"] {
        let desk = Desk::new();
        desk.write(&format!("model/{name}"), pointer);
        desk.refuses("compress model", &[name, "git lfs pull"]);
    }
}

#[test]
fn an_interrupted_download() {
    let array = npy("'<f4'", "False", "(64, 96)", &matrix("", 1).bytes);
    for whole in [Desk::with_model().read(SHARD), array] {
        let sizes = format!("expected {} bytes, found 1000", whole.len());
        refuses_weights(&whole[..1000], &["interrupted download", &sizes]);
        refuses_weights(&whole[..30], &["interrupted download", "found 30"]);
    }
    refuses_weights(&torch::state_dict(&matrix("w", 1))[..1000], &["interrupted download", "1000"]);
    refuses_weights("", &["interrupted download", "0 bytes"]);
}

#[test]
fn an_error_page() {
    refuses_weights("\n<!DOCTYPE html><title>404</title>", &["HTML page of 34 bytes"]);
}

#[test]
fn extra_bytes() {
    let whole = Desk::with_model().read(SHARD);
    let sizes = format!("expected {} bytes, found {}", whole.len(), whole.len() + 3);
    refuses_weights([&whole[..], b"abc"].concat(), &["3 extra bytes", &sizes]);
}

#[test]
fn a_header_that_breaks_the_rules() {
    let tensor = |shape: &str, offsets: &str| {
        safetensors(
            &format!(r#"{{"w":{{"dtype":"U8","shape":{shape},"data_offsets":{offsets}}}}}"#),
            b"12",
        )
    };
    refuses_weights(tensor("[1]", "[1,2]"), &["header is invalid"]);
    refuses_weights(tensor("[3]", "[0,2]"), &["header is invalid"]);
    refuses_weights(tensor(&format!("[{}2]", "1,".repeat(64)), "[0,2]"), &["\"w\"", "shape"]);
    refuses_weights(b"\xff\xff\xff\x7f\0\0\0\0{}", &["limit is 100000000"]);
}

#[test]
fn a_missing_shard() {
    let desk = Desk::with_model();
    desk.write("model/model.safetensors.index.fp16.json", index("model.fp16", "safetensors"));
    desk.run("compress model -o with-a-stray-index.dusq");
    std::fs::remove_file(desk.path(SHARD)).unwrap();
    desk.refuses("compress model", &["\"model-00002-of-00002.safetensors\" is missing"]);
    desk.write("bare/model.safetensors.index.json", index("model", "safetensors"));
    desk.refuses("compress bare", &["\"model-00001-of-00002.safetensors\" is missing"]);
}

#[test]
fn another_format() {
    let keras = zip(zip::CompressionMethod::Stored, &[("config.json", b"{}")]);
    let files: [(&str, &[u8], &str); 4] = [
        ("m.MSGPACK", b"\x81\xa6params", "Flax"),
        ("m.h5", b"\x89HDF\r\n\x1a\n and so on", "HDF5"),
        ("m.keras", &keras, "zip file"),
        ("m.txt", b"a few plain words", "unknown"),
    ];
    for (name, bytes, kind) in files {
        let desk = Desk::new();
        desk.write(name, bytes);
        desk.refuses(
            &format!("compress {name}"),
            &[kind, "safetensors", ".npz", ".pth", "--codec lossless"],
        );
    }
}

#[test]
fn a_hub_name() {
    let desk = Desk::with_model();
    let advice = ["hf download openai-community/gpt2 --local-dir gpt2"];
    desk.refuses("compress openai-community/gpt2", &advice);
    desk.refuses("compress model --base openai-community/gpt2", &advice);
    desk.refuses("compress https://example.com/m.safetensors -o m.dusq", &["URL", "download"]);
    desk.refuses("compress model/absent", &["model/absent", "os error 2"]);
}

#[test]
fn opening_what_is_no_archive() {
    let desk = Desk::with_model();
    desk.refuses(&format!("decompress {SHARD} -o out"), &["not a dusq archive"]);
    desk.write("m.dusq", "version https://git-lfs.github.com/spec/v1\n");
    for command in ["decompress", "inspect", "verify"] {
        desk.refuses(&format!("{command} m.dusq"), &["git lfs pull"]);
        desk.refuses(&format!("{command} model"), &["a folder, not an archive"]);
    }
}
