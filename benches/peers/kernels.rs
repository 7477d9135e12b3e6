//! Encoding and decoding in memory, checksums included.

use std::time::Duration;

use dusq::cli::measure::{fill_pass, laplacian, read_pass, seconds};
use dusq::{Codec, Element, Options, SimdLevel, bf16, f16};
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::ggml;

/// 256 MB of f32, and 512 kB, which fits the second-level cache.
const LARGE: usize = 64 << 20;
const SMALL: usize = 128 << 10;
const STD: f32 = 0.02;

/// Billions of weights a second.
fn speed(len: usize, pool: &ThreadPool, work: impl FnMut() + Send) -> f64 {
    let budget = Duration::from_millis(if len == LARGE { 120 } else { 10 });
    len as f64 / pool.install(|| seconds(budget, work)) / 1e9
}

#[derive(Clone, Copy, Default)]
struct Speeds {
    encode: f64,
    decode: f64,
    cached: f64,
    encode_two: f64,
    decode_two: f64,
}

fn print_row(name: &str, speeds: Speeds) {
    let Speeds { encode, decode, cached, encode_two, decode_two } = speeds;
    let cell = |speed: f64| if speed == 0.0 { String::new() } else { format!("{speed:.2}") };
    let cells =
        [encode, decode, cached, encode_two, decode_two].map(|speed| format!("{:>6}", cell(speed)));
    println!("| {name:<32} | {} |", cells.join(" | "));
}

pub fn run(types: &[ggml::Type]) -> dusq::Result<()> {
    let pools = [1, 2]
        .map(|threads| ThreadPoolBuilder::new().num_threads(threads).build().expect("threads"));
    let values = laplacian(LARGE, STD, 1);
    let halves: Vec<_> = values.iter().map(|&value| f16::from_f32(value)).collect();
    let brains: Vec<_> = values.iter().map(|&value| bf16::from_f32(value)).collect();
    let mut out = values.clone();

    println!("Billions of weights a second.\n");
    println!("| | encode | decode | decode in cache | encode, 2 threads | decode, 2 threads |");
    println!("| --- | --- | --- | --- | --- | --- |");
    print_row("plain read, plain fill", limits(&values, &mut out, &pools));
    let (best, ternary) = peers(types, &values, &mut out, &pools[0]);

    let mut ratios = Vec::new();
    let fitted = Options::new(Codec::Dual);
    let published = Options { reference_std: Some(STD.into()), ..fitted.clone() };
    for level in SimdLevel::available() {
        level.force()?;
        for (setting, options) in [("fitted", &fitted), ("published", &published)] {
            // On a shared host the speed of memory drifts within a run.
            let limit = limits(&values, &mut out, &pools);
            let single = dual(&values, options, &mut out, &pools)?;
            let [half, brain] = [
                dual(&halves, options, &mut out, &pools)?,
                dual(&brains, options, &mut out, &pools)?,
            ];
            for (dtype, speeds) in [("f32", single), ("f16", half), ("bf16", brain)] {
                print_row(&format!("dusq {setting} {dtype} ({level})"), speeds);
            }
            ratios.push((
                format!("{setting} ({level})"),
                [
                    single.encode / best.encode,
                    single.encode / ternary,
                    single.encode / limit.encode,
                    single.decode / limit.decode,
                    single.decode / best.decode,
                    single.cached / best.cached,
                    half.encode.min(brain.encode) / single.encode,
                    half.decode.min(brain.decode) / single.decode,
                    single.encode_two / single.encode,
                    single.encode_two / limit.encode_two,
                ],
            ));
        }
    }
    let names: Vec<_> = ratios.iter().map(|(name, _)| name.as_str()).collect();
    println!(
        "\n| ratio | target | {} |\n| --- | --- |{}",
        names.join(" | "),
        " --- |".repeat(names.len())
    );
    for (row, (name, target)) in TARGETS.iter().enumerate() {
        let cells: Vec<_> =
            ratios.iter().map(|(_, ratios)| format!("{:5.2}", ratios[row])).collect();
        println!("| {name:<40} | {target:<17} | {} |", cells.join(" | "));
    }
    Ok(())
}

const TARGETS: [(&str, &str); 10] = [
    ("encode / ggml's fastest", "2"),
    ("encode / TQ2_0", "5"),
    ("encode / plain read", "0.7; 0.6 fitted"),
    ("decode / plain fill", "0.9"),
    ("decode / ggml's fastest", "1"),
    ("decode in cache / ggml's fastest", "2"),
    ("encode, slower of f16 and bf16 / f32", "1"),
    ("decode, slower of f16 and bf16 / f32", "1"),
    ("encode, 2 threads / 1", "1.7, or the next"),
    ("encode / plain read, 2 threads", "0.85"),
];

fn limits(values: &[f32], out: &mut [f32], pools: &[ThreadPool; 2]) -> Speeds {
    let (values, out) = (bytemuck::cast_slice(values), bytemuck::cast_slice_mut(out));
    let [encode, encode_two] = [0, 1].map(|pool| speed(LARGE, &pools[pool], || read_pass(values)));
    let [decode, decode_two] = [0, 1].map(|pool| speed(LARGE, &pools[pool], || fill_pass(out)));
    let cached = speed(SMALL, &pools[0], || fill_pass(&mut out[..4 * SMALL]));
    Speeds { encode, decode, cached, encode_two, decode_two }
}

fn dual<T: Element>(
    values: &[T],
    options: &Options,
    out: &mut [f32],
    pools: &[ThreadPool; 2],
) -> dusq::Result<Speeds> {
    let out = &mut bytemuck::cast_slice_mut::<_, T>(out)[..LARGE];
    let (mut bytes, small) =
        (dusq::encode(values, options)?, dusq::encode(&values[..SMALL], options)?);
    let [encode, encode_two] = [0, 1].map(|pool| {
        speed(LARGE, &pools[pool], || {
            drop(dusq::encode_into(values, options, &mut bytes).expect("encodes"))
        })
    });
    let [decode, decode_two] = [0, 1].map(|pool| {
        speed(LARGE, &pools[pool], || dusq::decode_into(&bytes, out).expect("decodes"))
    });
    let cached =
        speed(SMALL, &pools[0], || dusq::decode_into(&small, &mut out[..SMALL]).expect("decodes"));
    Ok(Speeds { encode, decode, cached, encode_two, decode_two })
}

/// ggml's best in each column, and TQ2_0's encoder. All types race in the cache, and the best few
/// go on to main memory.
fn peers(
    types: &[ggml::Type],
    values: &[f32],
    out: &mut [f32],
    pool: &ThreadPool,
) -> (Speeds, f64) {
    let heat = |kind: &ggml::Type| {
        let mut bytes = Vec::new();
        let encode = speed(SMALL, pool, || kind.encode(&values[..SMALL], &mut bytes));
        (encode, speed(SMALL, pool, || kind.decode(&bytes, &mut out[..SMALL])), bytes)
    };
    let heats: Vec<_> = types.iter().map(heat).collect();
    let (mut best, mut ternary) = (Speeds::default(), 0.0_f64);
    for (kind, (encode, cached, small)) in types.iter().zip(&heats) {
        let mut speeds = Speeds { cached: *cached, ..Speeds::default() };
        let is_ternary = kind.name.contains("TQ2_0");
        if is_ternary || heats.iter().filter(|other| other.0 > *encode).count() < 2 {
            let mut bytes = Vec::new();
            speeds.encode = speed(LARGE, pool, || kind.encode(values, &mut bytes));
        } else if heats.iter().filter(|other| other.1 > *cached).count() >= 5 {
            continue;
        }
        let bytes = small.repeat(LARGE / SMALL);
        speeds.decode = speed(LARGE, pool, || kind.decode(&bytes, out));
        print_row(&kind.name, speeds);
        ternary = ternary.max(if is_ternary { speeds.encode } else { 0.0 });
        best.encode = best.encode.max(speeds.encode);
        best.decode = best.decode.max(speeds.decode);
        best.cached = best.cached.max(speeds.cached);
    }
    (best, ternary)
}
