//! From `docs/format/cabac.md`.

use super::Cursor;

#[derive(Clone, Copy)]
struct Probability {
    yes: u64,
    rate: u64,
}

fn odds(a: u64, b: u64) -> Probability {
    Probability { yes: (a << 32) / (a + b), rate: 1 << 16 }
}

#[derive(Clone)]
struct Bank {
    shift: u64,
    nonzero: [Probability; 2],
    greater: [Vec<Probability>; 2],
}

fn bank(band: u64) -> Bank {
    let m = (2 + band % 2) << (band / 2);
    let shift = if band <= 10 { 0 } else { (band - 10).div_ceil(2) };
    let greater: Vec<_> = (0..24).map(|j| odds((m >> shift).max(4 * j), 16)).collect();
    Bank { shift, nonzero: [odds(m.min(1 << 16), 8); 2], greater: [greater.clone(), greater] }
}

struct Body<'a> {
    /// What neither the decisions nor the plain bits have taken.
    rest: Cursor<'a>,
    range: u64,
    offset: u64,
    /// The unread bits of the last byte taken from the end, the next one last.
    plain: Vec<u64>,
}

impl Body<'_> {
    fn shift_in(&mut self, bytes: usize) {
        for &byte in self.rest.take(bytes) {
            self.offset = self.offset << 8 | u64::from(byte);
        }
    }

    fn decide(&mut self, p: &mut Probability) -> bool {
        let part = (self.range >> 16) * (p.yes >> 16 | 1);
        let answer = self.offset < part;
        if answer {
            self.range = part;
            p.yes += (((1 << 32) - 1 - p.yes) * p.rate) >> 20;
        } else {
            self.range -= part;
            self.offset -= part;
            p.yes -= (p.yes * p.rate) >> 20;
        }
        p.rate -= (p.rate * p.rate) >> 20;
        if self.range < 1 << 32 {
            self.range <<= 32;
            self.shift_in(4);
        }
        answer
    }

    fn run(&mut self, flags: &mut [Probability]) -> u64 {
        flags.iter_mut().map(|flag| self.decide(flag)).take_while(|&yes| yes).count() as u64
    }

    fn bit(&mut self) -> u64 {
        if self.plain.is_empty() {
            let byte = *self.rest.0.split_off_last().expect("the data is too short");
            self.plain = (0..8).rev().map(|bit| u64::from(byte >> bit & 1)).collect();
        }
        self.plain.pop().unwrap()
    }

    fn bits(&mut self, count: u64) -> u64 {
        (0..count).map(|place| self.bit() << place).sum()
    }
}

/// `context` gives the quantizer and the scale of the value after those that it is shown.
pub fn decode(
    bytes: &[u8],
    len: usize,
    mut context: impl FnMut(&[i32]) -> (usize, f32),
) -> Vec<i32> {
    let mut rest = Cursor(bytes);
    let (window, exponent) = (rest.u8(), rest.u8());
    assert!((1..=24).contains(&window) && (64..=192).contains(&exponent));
    let mut body = Body { rest, range: u64::MAX, offset: 0, plain: Vec::new() };
    body.shift_in(8);

    let mut banks: Vec<_> = (0..64).map(|band| [bank(band), bank(band)]).collect();
    let (mut negatives, mut prefix) = ([odds(1, 1); 64], [odds(1, 1); 32]);
    let mut mean = 2_f64.powi(i32::from(exponent) - 127) as f32;
    let (mut next, mut signs, mut values) = (mean, 0, Vec::new());
    for _ in 0..len {
        let (quantizer, scale) = context(&values);
        let band = (((mean * scale).to_bits() >> 22) as i32 - 248).clamp(0, 63);
        let bank = &mut banks[band as usize][quantizer];
        let (mut magnitude, mut negative) = (0, false);
        let nonzero = body.decide(&mut bank.nonzero[usize::from(signs % 4 != 0)]);
        if nonzero {
            negative = body.decide(&mut negatives[signs]);
            let low = body.bits(bank.shift);
            let mut strides = body.run(&mut bank.greater[usize::from(negative)]);
            if strides == 24 {
                let width = body.run(&mut prefix);
                strides += (1 << width) - 1 + body.bits(width);
            }
            magnitude = ((strides << bank.shift) + low + 1) as u32;
        }
        values.push(if negative { magnitude.wrapping_neg() } else { magnitude } as i32);
        signs = (4 * signs + usize::from(nonzero) + usize::from(negative)) % 64;

        let seen = ((magnitude as f32 + 0.0625) / scale).min(mean * 16.0 + 4.0 / scale);
        mean = next;
        next += (seen - next) * 0.5_f32.powi(window.into());
    }
    assert!(body.offset == 0 && body.rest.0.is_empty());
    values
}
