//! Each codec, dtype and size on one thread, for tracking changes: `cargo bench --bench codecs`.

use std::cell::LazyCell;

use criterion::measurement::WallTime;
use criterion::{BenchmarkGroup, Criterion, Throughput, criterion_group, criterion_main};
use dusq::cli::measure::{fill_pass, laplacian, read_pass, settings};
use dusq::{Archive, Checkpoint, Codec, Dtype, Element, Options, bf16, f16};

/// A small update, one chunk, and far more than the cache holds.
const LENGTHS: [usize; 3] = [1 << 12, 1 << 18, 1 << 26];

fn dtype<T: Element>(criterion: &mut Criterion, values: &[T]) {
    for len in LENGTHS {
        let (values, mut out) = (&values[..len], values[..len].to_vec());
        let mut group = criterion.benchmark_group(format!("{}/{len}", T::DTYPE));
        group.throughput(Throughput::Elements(len as u64)).sample_size(10);
        group.bench_function("plain read", |b| b.iter(|| read_pass(bytemuck::cast_slice(values))));
        group.bench_function("plain fill", |b| {
            b.iter(|| fill_pass(bytemuck::cast_slice_mut(&mut out)))
        });
        for (name, options) in settings() {
            both_ways(&mut group, name, values, &options, &mut out);
        }
    }
}

fn both_ways<T: Element>(
    group: &mut BenchmarkGroup<WallTime>,
    name: &str,
    values: &[T],
    options: &Options,
    out: &mut [T],
) {
    // Lazy, so that a benchmark that is filtered out costs nothing.
    let (mut bytes, encoded) =
        (Vec::new(), LazyCell::new(|| dusq::encode(values, options).unwrap()));
    group.bench_function(format!("{name}/encode"), |b| {
        b.iter(|| dusq::encode_into(values, options, &mut bytes).unwrap())
    });
    group.bench_function(format!("{name}/decode"), |b| {
        b.iter(|| dusq::decode_into(&encoded, out).unwrap())
    });
}

/// The dual codec's other block sizes.
fn blocks(criterion: &mut Criterion, values: &[f32]) {
    let mut group = criterion.benchmark_group("blocks");
    group.throughput(Throughput::Elements(values.len() as u64)).sample_size(10);
    let mut out = values.to_vec();
    for block in [16, 32, 64, 128, 512, 4096] {
        let options = Options { block: Some(block), ..Options::new(Codec::Dual) };
        both_ways(&mut group, &block.to_string(), values, &options, &mut out);
    }
}

/// Rows of a matrix. Those in another chunk than the last lie at every depth of their own.
fn rows(criterion: &mut Criterion, values: &[f32]) {
    let (mut bytes, mut row) = (Vec::new(), [0.0_f32; 4096]);
    let matrix = bytemuck::cast_slice(&values[..256 * row.len()]);
    for (name, options) in settings() {
        let matrix = Checkpoint::from_array(Dtype::F32, &[256, row.len() as u64], matrix).unwrap();
        matrix.encode_into(&options, &mut bytes).unwrap();
        let archive = Archive::from_bytes(&bytes).unwrap();
        let tensor = archive.only_tensor().unwrap();
        for (place, stride) in [("another chunk", 67), ("the same chunk", 0)] {
            let mut at = 0;
            criterion.bench_function(&format!("row/{place}/{name}"), |b| {
                b.iter(|| {
                    at = (at + stride) % 256;
                    tensor.decode_rows_into(at..at + 1, &mut row).unwrap()
                })
            });
        }
    }
}

fn codecs(criterion: &mut Criterion) {
    rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global().unwrap();
    let values = laplacian(LENGTHS[2], 0.02, 1);
    blocks(criterion, &values);
    rows(criterion, &values);
    dtype(criterion, &values);
    dtype(criterion, &values.iter().map(|&value| bf16::from_f32(value)).collect::<Vec<_>>());
    dtype(criterion, &values.iter().map(|&value| f16::from_f32(value)).collect::<Vec<_>>());
}

criterion_group!(benches, codecs);
criterion_main!(benches);
