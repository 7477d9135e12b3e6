//! Any values under any options: the archive must decode, and keep what the options promise.

use dusq::{Archive, Checkpoint, Codec, Coder, Dtype, Error, Options};

use super::samples::{self, FLOATS, Weights};
use super::{on_every_level, take};
use crate::reference;

/// Returns whether the options were accepted.
pub fn check(input: &[u8]) -> bool {
    check_as(input, true)
}

/// The same, many times as fast: on the SIMD level in use, and without the reference decoder.
pub fn check_quickly(input: &[u8]) -> bool {
    check_as(input, false)
}

fn check_as(mut input: &[u8], thoroughly: bool) -> bool {
    let input = &mut input;
    let (options, [dtype, kind, scale, rank]) = (options(take(input)), take(input));
    let dtypes = if dtype < 224 { &FLOATS } else { &Dtype::ALL[..20] };
    let dtype = dtypes[usize::from(dtype) % dtypes.len()];
    let [rows, columns, long] = take(input).map(u64::from);
    let rows = rows % 48 * if long == 255 && thoroughly { 101 } else { 1 };
    let shape = match rank % 4 {
        0 => vec![rows * (columns % 8) + columns / 8],
        1 => vec![rows, columns % 8, 3, 3],
        _ => vec![rows, columns % 72],
    };
    let scale = 2.0_f32.powi((scale as i8).into()) * 64.0;
    let values = Weights::ALL[usize::from(kind) % 6].generate(&shape, kind.into());
    let values: Vec<_> = values.iter().map(|value| value * scale).collect();
    let mut bytes = samples::to_bytes(&values, dtype);
    // The rest of the input is written over the first values, or over all of them.
    let repeats = if rank < 192 { 1 } else { usize::MAX };
    let given = std::iter::repeat_n(*input, if input.is_empty() { 0 } else { repeats }).flatten();
    bytes.iter_mut().zip(given).for_each(|(byte, given)| *byte = *given);

    let array = Checkpoint::from_array(dtype, &shape, &bytes).unwrap();
    let round_trip = |turn| {
        let mut archive = Vec::new();
        match array.encode_into(&options, &mut archive) {
            Err(Error::InvalidArgument(_)) => return None,
            result => result.unwrap(),
        };
        let mut decoded = vec![0x5b * turn; bytes.len()];
        let opened = Archive::from_bytes(&archive[..]).unwrap();
        opened.only_tensor().unwrap().decode_bytes_into(0..shape[0], dtype, &mut decoded).unwrap();
        drop(opened);
        Some((archive, decoded))
    };
    let result = if thoroughly { on_every_level(round_trip) } else { round_trip(1) };
    let Some((archive, decoded)) = result else { return false };
    if thoroughly {
        let parts = reference::decode(&archive, &|_| unreachable!("there is no base"));
        assert!(parts[0].bytes == decoded, "the reference decoder differs");
    }
    if let Some(bits) = options.bits.filter(|_| dtype.is_float() && !values.is_empty()) {
        assert!(8.0 * archive.len() as f64 <= bits * values.len() as f64, "it is too large");
    }
    if decoded != bytes {
        assert!(dtype.is_float() && options.codec != Some(Codec::Lossless), "it is not exact");
        let [before, after] = [&bytes, &decoded].map(|bytes| samples::to_floats(bytes, dtype));
        check_loss(&before.zip(after).collect::<Vec<_>>(), dtype, &options);
    }
    true
}

fn check_loss(pairs: &[(f64, f64)], dtype: Dtype, options: &Options) {
    let finite = pairs.iter().all(|(before, after)| before.is_finite() && after.is_finite());
    assert!(finite, "a tensor that is not finite was changed, or became so");
    if options.codec == Some(Codec::Uniform) {
        let kept = pairs.iter().all(|&(before, after)| before != 0.0 || after == 0.0);
        assert!(kept, "a zero was moved");
    }
    if let Some(floor) = options.sqnr {
        let signal: f64 = pairs.iter().map(|(before, _)| before.powi(2)).sum();
        let noise: f64 = pairs.iter().map(|(before, after)| (before - after).powi(2)).sum();
        let sqnr = 10.0 * (signal / noise).log10();
        assert!(noise == 0.0 || sqnr >= floor, "the SQNR is {sqnr}, not {floor}");
    }
    if let Some(step) = options.step.filter(|_| options.no_trellis) {
        // Rounding to a 16-bit type can double the error, and f32 has its own.
        let most = if dtype.bits() == 16 { step } else { step / 2.0 };
        for (before, after) in pairs {
            let slack = 1e-6 * (before.abs() + step) + 1e-44;
            assert!((before - after).abs() <= most + slack, "{before:e} became {after:e}");
        }
    }
}

fn options([codec, flags, goal, level]: [u8; 4]) -> Options {
    let (flag, power) = (|bit: u8| flags >> bit & 1 == 1, 2.0_f64.powi((level as i8).into()));
    let entropy = flag(0).then_some(Coder::Cabac);
    let level = f64::from(level);
    match codec % 6 {
        0 => Options::new(Codec::Lossless),
        1 => Options {
            block: Some(16 << (goal % 9)),
            reference_std: flag(1).then_some(power),
            ..Options::new(Codec::Dual)
        },
        2 => Options {
            entropy,
            clusters: Some(2 + (usize::from(goal) << (flags >> 5)) % 4095),
            pdf_factor: Some(level / 255.0),
            no_upper_bound: flag(1),
            plain_lloyd: flag(2),
            ..Options::new(Codec::Codebook)
        },
        _ => Options {
            entropy,
            no_trellis: flag(1),
            step: (goal % 4 == 1).then_some(power * 1.3),
            bits: (goal % 4 == 2).then_some(1.0 + level / 16.0),
            sqnr: (goal % 4 == 3).then_some(1.0 + level / 2.0),
            ..Options::new(Codec::Uniform)
        },
    }
}

/// Random options on weights of ordinary scales, with steps to suit.
pub fn seeds() -> Vec<Vec<u8>> {
    let mut rng = fastrand::Rng::with_seed(1);
    let seed = |_| {
        let mut input: Vec<u8> = (0..11).map(|_| rng.u8(..255)).collect();
        (input[3], input[6]) = (rng.i8(-6..=0) as u8, rng.i8(-4..=4) as u8);
        input
    };
    (0..100).map(seed).collect()
}
