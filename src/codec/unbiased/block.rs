//! A block of 256 values, seen as 16 vectors, and its 66 bytes: a scale, then the codes.
//!
//! The rotation is three rounds of random signs and a Hadamard transform across the vectors, with
//! the lanes skewed in between. Two would mix all the values, but a block of a few large ones would
//! then be far from Gaussian, and come back biased.

use bytemuck::{Zeroable, cast_slice, cast_slice_mut, pod_read_unaligned};
use half::bf16;

use crate::Dtype;
use crate::simd::{self, F32, Float, Kernel, LANES, Simd};
use crate::tensor::convert::{finish, normaliser, to_f32};

pub(super) const BLOCK: usize = LANES * LANES;
pub(super) const CODED: usize = size_of::<bf16>() + BLOCK / 4;
/// Blocks that are converted or averaged at a time, within the nearest cache.
pub(super) const STRIP: usize = 16;

const ROUNDS: usize = 3;
/// Each round makes a block four times as long.
const GAIN: f32 = 64.0;
/// The best of the uniform 2-bit quantizers for a Gaussian has this step, in deviations.
const STEP: f32 = 0.9957;
/// The keys that a block uses up, for the bits of two vectors.
const KEYS: usize = 2 * LANES;

pub(super) type Coded = [u8; CODED];
type Vectors<S> = [<S as Simd>::F32; LANES];

/// The key of a seed's run number `run`. Near seeds give unrelated keys.
pub(super) fn key(seed: u64, run: usize) -> u32 {
    const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;
    let stir = |bits: u64| (bits ^ bits >> 32).wrapping_add(GOLDEN).wrapping_mul(GOLDEN);
    (stir(stir(stir(seed).wrapping_add(run as u64))) >> 32) as u32
}

/// The key of the block that comes so many after the one with `key`.
#[inline(always)]
pub(super) fn skip(key: u32, blocks: usize) -> u32 {
    key.wrapping_add(blocks.wrapping_mul(KEYS) as u32)
}

#[inline(always)]
pub(super) fn scale(coded: &Coded) -> f32 {
    f32::from_le_bytes([0, 0, coded[0], coded[1]])
}

/// Codes `values`, padded with zeros, and returns their energy. If a block is not finite, neither
/// is that, nor the block's scale.
pub(super) fn encode(key: u32, dtype: Dtype, values: &[u8], out: &mut [Coded]) -> f64 {
    if dtype == Dtype::F32 {
        return simd::run(Encode { key, values, out });
    }
    let mut floats = [0.0; STRIP * BLOCK];
    let strips = values.chunks(STRIP * BLOCK * dtype.size()).zip(out.chunks_mut(STRIP));
    let energies = strips.enumerate().map(|(strip, (values, out))| {
        let floats = &mut floats[..values.len() / dtype.size()];
        to_f32(dtype, values, floats);
        simd::run(Encode { key: skip(key, strip * STRIP), values: cast_slice(floats), out })
    });
    energies.sum()
}

/// Decodes as many values as `out` holds. A block is all NaN if its scale is not finite.
pub(super) fn decode(key: u32, coded: &[Coded], dtype: Dtype, out: &mut [u8]) {
    if dtype == Dtype::F32 {
        return simd::run(Decode { key, coded, out });
    }
    let mut floats = [0.0_f32; STRIP * BLOCK];
    let strips = coded.chunks(STRIP).zip(out.chunks_mut(STRIP * BLOCK * dtype.size()));
    for (strip, (coded, out)) in strips.enumerate() {
        let floats = &mut floats[..out.len() / dtype.size()];
        simd::run(Decode { key: skip(key, strip * STRIP), coded, out: cast_slice_mut(floats) });
        finish(floats, dtype, out);
    }
}

struct Encode<'a> {
    key: u32,
    values: &'a [u8],
    out: &'a mut [Coded],
}

impl Kernel for Encode<'_> {
    type Output = f64;

    #[inline(always)]
    fn run<S: Simd>(self, s: S) -> f64 {
        let ((whole, rest), mut padded) = (self.values.as_chunks(), [0; BLOCK * F32::SIZE]);
        padded[..rest.len()].copy_from_slice(rest);
        let mut energy = 0.0;
        for (index, out) in self.out.iter_mut().enumerate() {
            simd::prefetch_page(self.values, index * BLOCK * F32::SIZE);
            let values = whole.get(index).unwrap_or(&padded);
            energy += encode_block(s, skip(self.key, index), values, out);
        }
        energy
    }
}

#[inline(always)]
fn encode_block<S: Simd>(s: S, key: u32, values: &[u8; BLOCK * F32::SIZE], out: &mut Coded) -> f64 {
    let (mut v, mut largest) = (Vectors::<S>::zeroed(), s.splat_i(0));
    for (k, vector) in v.iter_mut().enumerate() {
        simd::prefetch(values, 4096 + k * F32::VECTOR);
        *vector = F32::load(s, values, k);
        largest = s.max_i(largest, s.bits(s.abs(*vector)));
    }
    let largest = f32::from_bits(s.lanes_i(largest).iter().fold(0, |a, &b| a.max(b)) as u32);
    if largest == 0.0 || !largest.is_finite() {
        out.fill(0);
        out[..2]
            .copy_from_slice(&if largest == 0.0 { bf16::ZERO } else { bf16::NAN }.to_le_bytes());
        return largest.into();
    }
    let (factor, mut squares) = (normaliser(largest), [s.splat(0.0); 4]);
    for (k, vector) in v.iter_mut().enumerate() {
        *vector = s.mul(*vector, s.splat(factor));
        squares[k % 4] = s.add(squares[k % 4], s.mul(*vector, *vector));
    }
    let energy = s.sum(s.add(s.add(squares[0], squares[1]), s.add(squares[2], squares[3])));

    let mut signs = Signs::new(s, key);
    for round in 0..ROUNDS {
        if round > 0 {
            skew::<S, false>(s, &mut v);
        }
        signs.flip(s, round, &mut v);
        hadamard(s, &mut v);
    }

    let per_step = s.splat(1.0 / (STEP * GAIN * (energy / BLOCK as f32).sqrt()));
    let (mut codes, mut products) = (s.splat_i(0), [s.splat(0.0); 2]);
    for (k, &vector) in v.iter().enumerate() {
        let floor = s.round(s.sub(s.mul(vector, per_step), s.splat(0.5)));
        let code = s.max_i(s.min_i(floor, s.splat_i(1)), s.splat_i(-2));
        codes = s.or(s.shr(codes, 2), s.shl(code, 30));
        let half_level = s.add(s.to_f32(code), s.splat(0.5));
        products[k % 2] = s.add(products[k % 2], s.mul(vector, half_level));
    }
    // At this scale, the decoded block's projection on the values is the values.
    let scale = 0.5 * GAIN * energy / s.sum(s.add(products[0], products[1])) / factor;
    let rounded = scale.min(bf16::MAX.to_f32_const()).to_bits() + 0x8000;
    out[..2].copy_from_slice(&rounded.to_le_bytes()[2..]);
    out[2..].copy_from_slice(bytemuck::bytes_of(&codes));
    f64::from(energy) / (f64::from(factor) * f64::from(factor))
}

struct Decode<'a> {
    key: u32,
    coded: &'a [Coded],
    out: &'a mut [u8],
}

impl Kernel for Decode<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        let ((whole, rest), mut padded) = (self.out.as_chunks_mut(), [0; BLOCK * F32::SIZE]);
        for (index, coded) in self.coded.iter().enumerate() {
            let out = whole.get_mut(index).unwrap_or(&mut padded);
            decode_block(s, skip(self.key, index), coded, out);
        }
        let len = rest.len();
        rest.copy_from_slice(&padded[..len]);
    }
}

#[inline(always)]
fn decode_block<S: Simd>(s: S, key: u32, coded: &Coded, out: &mut [u8; BLOCK * F32::SIZE]) {
    let scale = scale(coded);
    if scale == 0.0 || !scale.is_finite() {
        return out.as_chunks_mut().0.fill(if scale == 0.0 { 0.0 } else { f32::NAN }.to_le_bytes());
    }
    let (mut v, mut codes) = (Vectors::<S>::zeroed(), pod_read_unaligned(&coded[2..]));
    for vector in &mut v {
        *vector = s.to_f32(s.or(s.sar(s.shl(codes, 30), 29), s.splat_i(1)));
        codes = s.shr(codes, 2);
    }
    let mut signs = Signs::new(s, key);
    for round in (0..ROUNDS).rev() {
        hadamard(s, &mut v);
        signs.flip(s, round, &mut v);
        if round > 0 {
            skew::<S, true>(s, &mut v);
        }
    }
    let unit = s.splat(scale / GAIN);
    for (k, &vector) in v.iter().enumerate() {
        simd::prefetch(out, 4096 + k * F32::VECTOR);
        // Adding zero clears the sign of −0.
        F32::store(s, F32::saturate(s, s.mul(s.add(vector, s.splat(0.0)), unit)), out, k);
    }
}

/// For each round, 16 random bits at the top of each lane.
struct Signs<S: Simd>([S::I32; ROUNDS]);

impl<S: Simd> Signs<S> {
    #[inline(always)]
    fn new(s: S, key: u32) -> Self {
        let keys = s.add_i(
            s.splat_i(key as i32),
            s.load_i(&[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15]),
        );
        let (first, second) = (hash(s, keys), hash(s, s.add_i(keys, s.splat_i(LANES as i32))));
        Self([first, s.shl(first, 16), second])
    }

    #[inline(always)]
    fn flip(&mut self, s: S, round: usize, v: &mut Vectors<S>) {
        let bits = &mut self.0[round];
        for vector in v {
            *vector = s.with_bits(s.xor(s.bits(*vector), s.and(*bits, s.splat_i(i32::MIN))));
            *bits = s.add_i(*bits, *bits);
        }
    }
}

/// The finalizer of MurmurHash3.
#[inline(always)]
fn hash<S: Simd>(s: S, keys: S::I32) -> S::I32 {
    let bits = s.mul_i(s.xor(keys, s.shr(keys, 16)), s.splat_i(0x85eb_ca6b_u32 as i32));
    let bits = s.mul_i(s.xor(bits, s.shr(bits, 13)), s.splat_i(0xc2b2_ae35_u32 as i32));
    s.xor(bits, s.shr(bits, 16))
}

/// The unnormalised Hadamard transform across the vectors.
#[inline(always)]
fn hadamard<S: Simd>(s: S, v: &mut Vectors<S>) {
    for first in 0..4 {
        four_point(s, v, 4 * first, 1);
    }
    for first in 0..4 {
        four_point(s, v, first, 4);
    }
}

#[inline(always)]
fn four_point<S: Simd>(s: S, v: &mut Vectors<S>, first: usize, stride: usize) {
    let (i, j, k, l) = (first, first + stride, first + 2 * stride, first + 3 * stride);
    let (a, b, c, d) = (s.add(v[i], v[j]), s.sub(v[i], v[j]), s.add(v[k], v[l]), s.sub(v[k], v[l]));
    (v[i], v[j], v[k], v[l]) = (s.add(a, c), s.add(b, d), s.sub(a, c), s.sub(b, d));
}

/// Turns the lanes of vector k by k places.
#[inline(always)]
fn skew<S: Simd, const BACK: bool>(s: S, v: &mut Vectors<S>) {
    // A slide needs a constant.
    macro_rules! turn {
        ($($k:literal)*) => { $(v[$k] = s.slide(v[$k], v[$k], if BACK { LANES - $k } else { $k });)* };
    }
    turn!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
}
