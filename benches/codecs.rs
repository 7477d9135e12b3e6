//! Each codec, dtype and size on one thread, for tracking changes: `cargo bench --bench codecs`.

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use dusq::measure::{fill_pass, laplacian, read_pass, settings};
use dusq::{Element, bf16, f16};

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
            let mut bytes = Vec::new();
            group.bench_function(format!("{name}/encode"), |b| {
                b.iter(|| dusq::encode_into(values, &options, &mut bytes).unwrap());
            });
            group.bench_function(format!("{name}/decode"), |b| {
                if bytes.is_empty() {
                    bytes = dusq::encode(values, &options).unwrap();
                }
                b.iter(|| dusq::decode_into(&bytes, &mut out).unwrap());
            });
        }
    }
}

fn codecs(criterion: &mut Criterion) {
    rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global().unwrap();
    let values = laplacian(LENGTHS[2], 0.02, 1);
    dtype(criterion, &values);
    dtype(criterion, &values.iter().map(|&value| bf16::from_f32(value)).collect::<Vec<_>>());
    dtype(criterion, &values.iter().map(|&value| f16::from_f32(value)).collect::<Vec<_>>());
}

criterion_group!(benches, codecs);
criterion_main!(benches);
