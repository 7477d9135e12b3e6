//! Checkpoints of great size, through the command under a memory cap.
//!
//! The slow cases need 10 GB of temporary space. Each also runs at an eighth of its size, and prints
//! its processor times: `cargo test --release --test hostile scale -- --ignored --nocapture`.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::Command;

use dusq::{Archive, Codec, Dtype};

use crate::common::{CHUNK, laplacian, sqnr, to_bytes, to_floats};
use crate::harness::forge::{self, put_varint};

/// On the heap and the stacks, which leaves out mapped files.
const CAP_KILOBYTES: u64 = 256_000_000 / 1024;
/// Only one row in this many has weights. The others are holes in the file.
const SPACING: u64 = 61;

/// Runs the command under the cap, and returns its user and system time.
fn capped(folder: &Path, arguments: &str) -> String {
    let script =
        format!(r#"ulimit -d {CAP_KILOBYTES} && "$0" {arguments} --threads 2 >/dev/null && times"#);
    let mut shell = Command::new("sh");
    let shell = shell.args(["-c", &script, env!("CARGO_BIN_EXE_dusq")]).current_dir(folder);
    let output = shell.output().unwrap();
    assert!(output.status.success(), "{arguments}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().lines().last().unwrap().to_owned()
}

/// `tensors` matrices of bf16, all of one shape.
#[derive(Clone, Copy, Debug)]
struct Model {
    tensors: u64,
    rows: u64,
    row_len: u64,
    /// Between the rows that have weights, counted through all tensors.
    spacing: u64,
}

impl Model {
    /// Those rows, from the very last one back, with their weights.
    fn filled_rows(self) -> impl Iterator<Item = (u64, Vec<f32>)> {
        let rows = (0..self.tensors * self.rows).rev().step_by(self.spacing as usize);
        rows.map(move |row| (row, laplacian(self.row_len as usize, 0.02, row)))
    }

    /// Returns the size of the header.
    fn write(self, path: &Path) -> u64 {
        let (Self { rows, row_len, .. }, size) = (self, 2 * self.rows * self.row_len);
        let entries = (0..self.tensors).map(|at| {
            let offsets = [at * size, (at + 1) * size];
            format!(r#""{at}.weight":{{"dtype":"BF16","shape":[{rows},{row_len}],"data_offsets":{offsets:?}}}"#)
        });
        let json = format!("{{{}}}", entries.collect::<Vec<_>>().join(","));
        let header = [&(json.len() as u64).to_le_bytes(), json.as_bytes()].concat();
        let (file, start) = (File::create(path).unwrap(), header.len() as u64);
        file.write_all_at(&header, 0).unwrap();
        for (row, weights) in self.filled_rows() {
            file.write_all_at(&to_bytes(&weights, Dtype::BF16), start + 2 * row * row_len).unwrap();
        }
        start
    }

    /// Compresses, verifies, lists and restores it with the default codec and with `dual`.
    fn check(self, quantized: bool) {
        let folder = tempfile::tempdir().unwrap();
        let (folder, row_bytes) = (folder.path(), 2 * self.row_len);
        let start = self.write(&folder.join("model.safetensors"));
        for (codec, option, floor) in
            [(Codec::Uniform, "", 20.0), (Codec::Dual, " --codec dual", 5.0)]
        {
            let compress = format!("compress model.safetensors --force{option}");
            for step in
                [&*compress, "verify model.dusq", "inspect model.dusq", "decompress model.dusq"]
            {
                println!("{self:?}, {codec}, {step}: {}", capped(folder, step));
            }
            let archive = Archive::open(folder.join("model.dusq")).unwrap();
            let expected = if quantized { codec } else { Codec::Lossless };
            assert!(archive.tensors().all(|tensor| tensor.codec() == expected));

            let path = folder.join("model.restored.safetensors");
            let restored = File::open(&path).unwrap();
            std::fs::remove_file(path).unwrap();
            let size = start + self.tensors * self.rows * row_bytes;
            assert_eq!(restored.metadata().unwrap().len(), size);
            let read = |row: u64| {
                let mut bytes = vec![0; row_bytes as usize];
                restored.read_exact_at(&mut bytes, start + row * row_bytes).unwrap();
                to_floats(&bytes, Dtype::BF16)
            };
            let (mut before, mut after) = (Vec::new(), Vec::new());
            for (row, weights) in self.filled_rows() {
                if self.spacing > 1 && row > 0 {
                    assert!(read(row - 1).iter().all(|&x| x == 0.0), "row {row}");
                }
                before.extend(weights);
                after.extend(read(row));
                if before.len() >= CHUNK / 16 {
                    assert!(sqnr(&before, &after) > floor, "row {row}: {}", sqnr(&before, &after));
                    (before, after) = Default::default();
                }
            }
        }
    }
}

#[test]
fn a_hundred_thousand_tiny_tensors() {
    Model { tensors: 100_000, rows: 1, row_len: 16, spacing: 1 }.check(false);
}

#[test]
#[ignore = "slow"]
fn a_hundred_thousand_quantized_tensors() {
    for tensors in [12_500, 100_000] {
        Model { tensors, rows: 4, row_len: 256, spacing: 1 }.check(true);
    }
}

#[test]
#[ignore = "slow"]
fn a_checkpoint_over_4_gib() {
    for tensors in [17, 136] {
        Model { tensors, rows: 4096, row_len: 4096, spacing: SPACING }.check(true);
    }
}

#[test]
#[ignore = "slow"]
fn a_tensor_of_over_two_to_the_32_elements() {
    for rows in [36_000, 288_000] {
        Model { tensors: 1, rows, row_len: 15_000, spacing: SPACING }.check(true);
    }
}

#[test]
fn an_archive_over_4_gib_is_read_at_its_far_end() {
    const CHUNKS: u64 = (1 << 14) + 2;
    let (zeros, last) = (vec![0; CHUNK], vec![7; CHUNK]);
    // A plain index of one lossless stream of bytes, in chunks that are stored as they are.
    let mut index = vec![0, 0, 0, 1, 0, Dtype::U8 as u8];
    [CHUNKS, CHUNK as u64, 0].into_iter().for_each(|number| put_varint(&mut index, number));
    let [blank, filled] = [&zeros, &last].map(|chunk| crc_fast::crc32_iscsi(chunk));
    for chunk in 1..=CHUNKS {
        put_varint(&mut index, CHUNK as u64);
        index.extend(if chunk == CHUNKS { filled } else { blank }.to_le_bytes());
    }
    index.extend([1, 0, 0, 0, 1, 1, Dtype::U8 as u8, 0, 2]);
    [CHUNKS, CHUNK as u64, 1, 0].into_iter().for_each(|number| put_varint(&mut index, number));

    let (file, ends) = (tempfile::NamedTempFile::new().unwrap(), forge::frame(&last, &index));
    file.as_file().write_all_at(&ends[..8], 0).unwrap();
    file.as_file().write_all_at(&ends[8..], 8 + (CHUNKS - 1) * CHUNK as u64).unwrap();
    let (archive, mut rows) = (Archive::open(&file).unwrap(), vec![1_u8; 2 * CHUNK]);
    archive.only_tensor().unwrap().decode_rows_into(CHUNKS - 2..CHUNKS, &mut rows).unwrap();
    assert!(rows == [zeros, last].concat());
}
