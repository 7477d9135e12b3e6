//! What `dusq bench` and the benchmarks share: a test source, a timer and the machine's limits.

use std::hint::black_box;
use std::time::{Duration, Instant};

use rayon::prelude::*;

use crate::simd::{self, F32, Float, Kernel, Simd};
use crate::{Codec, Coder, Options};

/// Bytes that one thread takes at a time.
const PIECE: usize = 4 << 20;

/// Each codec, and each option that changes its speed much.
pub fn settings() -> [(&'static str, Options); 7] {
    let uniform = Options::default();
    [
        ("dual", Options::new(Codec::Dual)),
        ("default", uniform.clone()),
        ("--bits 4", Options { bits: Some(4.0), ..uniform.clone() }),
        ("--no-trellis", Options { no_trellis: true, ..uniform.clone() }),
        ("--entropy cabac", Options { entropy: Some(Coder::Cabac), ..uniform }),
        ("codebook", Options::new(Codec::Codebook)),
        ("lossless", Options::new(Codec::Lossless)),
    ]
}

/// Samples of a Laplacian source of deviation `std`, the same for the same `seed`.
pub fn laplacian(len: usize, std: f32, seed: u64) -> Vec<f32> {
    let mut random = fastrand::Rng::with_seed(seed);
    let scale = std / std::f32::consts::SQRT_2;
    (0..len)
        .map(|_| (1.0 - random.f32()).ln() * if random.bool() { scale } else { -scale })
        .collect()
}

/// The median seconds that `work` takes, over at least three runs and about `budget`.
pub fn seconds(budget: Duration, mut work: impl FnMut()) -> f64 {
    let (began, mut times) = (Instant::now(), Vec::new());
    while times.len() < 3 || began.elapsed() < budget {
        let start = Instant::now();
        work();
        times.push(start.elapsed());
    }
    times.sort_unstable();
    times[times.len() / 2].as_secs_f64()
}

/// Loads every byte into the widest registers, in the current rayon pool.
pub fn read_pass(bytes: &[u8]) {
    black_box(bytes.par_chunks(PIECE).map(|piece| simd::run(Read(piece))).sum::<f32>());
}

/// Writes every byte with `memset`, in the current rayon pool.
pub fn fill_pass(bytes: &mut [u8]) {
    let share = bytes.len().div_ceil(rayon::current_num_threads()).max(PIECE);
    bytes.par_chunks_mut(share).for_each(|piece| black_box(piece).fill(1));
}

struct Read<'a>(&'a [u8]);

impl Kernel for Read<'_> {
    type Output = f32;

    #[inline(always)]
    fn run<S: Simd>(self, s: S) -> f32 {
        let mut seen = s.splat_i(0);
        for line in self.0.chunks_exact(F32::VECTOR) {
            seen = s.xor(seen, s.bits(F32::load(s, line, 0)));
        }
        s.sum(s.with_bits(seen))
    }
}
