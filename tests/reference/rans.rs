//! `docs/format/rans.md`.

use std::collections::HashMap;

use super::Cursor;

/// Bit fields. Bytes that follow them are read from the cursor itself.
pub struct Bits<'a, 'b> {
    bytes: &'a mut Cursor<'b>,
    left: Vec<bool>,
}

impl<'a, 'b> Bits<'a, 'b> {
    pub fn new(bytes: &'a mut Cursor<'b>) -> Self {
        Self { bytes, left: Vec::new() }
    }

    pub fn flag(&mut self) -> bool {
        if self.left.is_empty() {
            let byte = self.bytes.u8();
            self.left = (0..8).rev().map(|bit| byte >> bit & 1 == 1).collect();
        }
        self.left.pop().unwrap()
    }

    pub fn bits(&mut self, count: i64) -> i64 {
        (0..count).map(|bit| i64::from(self.flag()) << bit).sum()
    }

    pub fn unsigned(&mut self) -> i64 {
        let width = (0..32).find(|_| self.flag()).unwrap();
        (1 << width) + self.bits(width) - 1
    }

    pub fn signed(&mut self) -> i64 {
        unfold(self.unsigned())
    }

    pub fn naturals(&mut self, len: usize) -> Vec<i64> {
        let p = self.bits(4);
        let mut value = || {
            let run = (0..12).find(|_| self.flag()).unwrap_or_else(|| 12 + self.unsigned());
            (run << p) + self.bits(p)
        };
        (0..len).map(|_| value()).collect()
    }

    pub fn list(&mut self, len: usize) -> Vec<i64> {
        self.naturals(len).into_iter().map(unfold).collect()
    }
}

fn unfold(z: i64) -> i64 {
    if z % 2 == 0 { z / 2 } else { -(z + 1) / 2 }
}

/// 2 to the power `k / 8`.
pub fn e(k: i64) -> f64 {
    2_f64.powi(k as i32).sqrt().sqrt().sqrt()
}

pub fn lanes(n: usize) -> usize {
    let b = (0..).find(|b| 1 << b >= n).unwrap();
    64.min(1 << ((b - 5_i32).max(0) / 2))
}

/// Returns the point of `index`, and moves the trellis's state `t` on.
pub fn follow(t: &mut i32, index: i32) -> i32 {
    let point = index.wrapping_mul(2).wrapping_sub(index.signum() * (*t % 2));
    *t = (*t >> 1) ^ (if *t % 2 == 1 { 18 } else { 0 }) ^ (if index % 2 != 0 { 4 } else { 0 });
    point
}

/// Each symbol's frequency.
type Table = [i64; 16];

const CONSTANT: Table = [256, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0];

fn table(bits: &mut Bits, before: &Table) -> Table {
    let (across, changes, mut table) = (bits.flag(), bits.list(15), [0; 16]);
    for symbol in (1..16).rev() {
        let next = *table.get(symbol + 1).unwrap_or(&0);
        table[symbol] = changes[symbol - 1] + if across { before[symbol] } else { next };
    }
    table[0] = 256 - table.iter().sum::<i64>();
    assert!(table[0] > 0 && table.iter().all(|&frequency| frequency >= 0));
    table
}

/// Each stray's value, by its place.
fn strays(bits: &mut Bits) -> HashMap<usize, i64> {
    let (count, mut next) = (bits.unsigned() as usize, 0);
    if count == 0 {
        return HashMap::new();
    }
    let place = |gap: i64| {
        next += gap as usize + 1;
        next - 1
    };
    bits.naturals(count).into_iter().map(place).zip(bits.list(count)).collect()
}

/// A coder's state, and the number of its supply.
struct Coder(i64, usize);

/// The coders, and what is left of each supply.
fn stream<'a>(n: usize, rest: &mut Cursor<'a>) -> (Vec<Coder>, Supplies<'a>) {
    let count = 3 * lanes(n);
    let pairs = rest.take(count).iter().zip(rest.take(count));
    let states = pairs.map(|(&low, &high)| i64::from(low) + 256 * i64::from(high));
    let coders = states.enumerate().map(|(i, state)| Coder(state, i / lanes(n))).collect();
    let [first, second] = [rest.varint(), rest.varint()].map(|len| Cursor(rest.take(len)));
    (coders, [first, second, Cursor(rest.0)])
}

type Supplies<'a> = [Cursor<'a>; 3];

/// Returns what follows the stream.
fn finish<'a>(coders: &[Coder], [first, second, third]: Supplies<'a>) -> Cursor<'a> {
    assert!(coders.iter().all(|coder| coder.0 == 256) && first.0.is_empty() && second.0.is_empty());
    third
}

impl Coder {
    fn refill(&mut self, supplies: &mut Supplies) {
        if self.0 < 256 {
            self.0 = 256 * self.0 + i64::from(supplies[self.1].u8());
        }
    }

    fn pop(&mut self, table: &Table, supplies: &mut Supplies) -> usize {
        let (mut symbol, mut offset) = (0, self.0 % 256);
        while offset >= table[symbol] {
            offset -= table[symbol];
            symbol += 1;
        }
        self.0 = table[symbol] * (self.0 / 256) + offset;
        self.refill(supplies);
        symbol
    }

    fn take(&mut self, count: i64, supplies: &mut Supplies) -> i64 {
        let bits = self.0 % (1 << count);
        self.0 >>= count;
        self.refill(supplies);
        bits
    }
}

pub fn bytes(rest: &mut Cursor, n: usize) -> Vec<u8> {
    let bits = &mut Bits::new(rest);
    let (first, count) = (bits.bits(8), bits.bits(8) as usize + 1);
    let (mut buckets, mut symbol) = (vec![Vec::new(); 17], 16);
    for (byte, change) in (first..).zip(bits.list(count)) {
        symbol += change;
        buckets[symbol as usize].push(byte as u8);
    }
    let mut by_rank = buckets[..16].concat();
    by_rank.resize(256, 0);
    let (table, strays) = (table(bits, &CONSTANT), strays(bits));

    let ((mut coders, mut supplies), mut out) = (stream(n, rest), Vec::new());
    while out.len() < n {
        let round = coders.iter_mut().take(n - out.len());
        let symbols: Vec<_> = round.map(|coder| coder.pop(&table, &mut supplies)).collect();
        for (coder, symbol) in coders.iter_mut().zip(symbols) {
            let raw =
                coder.take(buckets[symbol].len().next_power_of_two().ilog2().into(), &mut supplies);
            let before: usize = buckets[..symbol].iter().map(Vec::len).sum();
            out.push(by_rank[(before + raw as usize) % 256]);
        }
    }
    *rest = finish(&coders, supplies);
    strays.into_iter().for_each(|(place, byte)| out[place] = byte as u8);
    out
}

/// For each symbol from 1 on: its sign, or 0 if it has both, its first distance, and its width.
fn buckets(layout: i64) -> Vec<(i64, i64, i64)> {
    let side = |sign: i64, edges: &[i64]| -> Vec<_> {
        edges.windows(2).map(|pair| (sign, pair[0], (pair[1] - pair[0]).ilog2().into())).collect()
    };
    let bell = &[0, 1, 2, 3, 4, 5, 6, 8, 10, 12, 14, 16, 20, 24, 32, 48];
    let (eight, seven) = (&[0, 1, 2, 3, 4, 6, 8, 12, 16], &[0, 1, 2, 3, 4, 6, 8, 16]);
    match layout {
        0 => side(0, bell),
        1 => side(0, &[0, 1, 2, 3, 4, 6, 8, 10, 12, 16, 20, 24, 32, 48, 64, 96]),
        2 => side(0, &[0, 1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16, 20, 24, 32]),
        3 => side(1, bell),
        4 => side(-1, bell),
        5 => [side(1, eight), side(-1, seven)].concat(),
        6 => [side(1, seven), side(-1, eight)].concat(),
        _ => panic!("unknown layout {layout}"),
    }
}

/// The point of each value, given each one's class out of `count`.
pub fn points(run: &[u8], classes: &[usize], count: usize, trellis: bool) -> Vec<i32> {
    let (rest, n) = (&mut Cursor(run), classes.len());
    let bits = &mut Bits::new(rest);
    let low_bits = bits.unsigned() as usize;
    let follows = trellis && low_bits == 0;
    let (buckets, mut tables) = (buckets(bits.bits(3)), vec![CONSTANT]);
    for before in 0..bits.bits(3) as usize {
        tables.push(table(bits, &tables[before]));
    }
    let number_bits = tables.len().next_power_of_two().ilog2().into();
    let class = |_| {
        let shift = bits.bits(3);
        let own = (0..=usize::from(follows)).map(|_| tables[bits.bits(number_bits) as usize]);
        (shift, own.collect())
    };
    let models: Vec<(i64, Vec<Table>)> = (0..count).map(class).collect();
    let strays = strays(bits);
    let planes = rest.take(2 * low_bits * n.div_ceil(16));

    let ((mut coders, mut supplies), mut t, mut out) =
        (stream(n, rest), vec![0; lanes(n)], Vec::new());
    while out.len() < n {
        // No index of a round can change a quantizer within it, so zeros stand in for them.
        let (mut ahead, mut round) = (t.clone(), Vec::new());
        for (i, coder) in (out.len()..n).zip(&mut coders) {
            let ((shift, tables), t) = (&models[classes[i]], &mut ahead[i % lanes(n)]);
            let table = if strays.contains_key(&i) { &CONSTANT } else { &tables[*t as usize % 2] };
            let bucket =
                coder.pop(table, &mut supplies).checked_sub(1).map(|number| buckets[number]);
            let bucket = bucket.map(|(sign, first, width)| (sign, first << shift, width + shift));
            round.push((bucket, bucket.map_or(0, |(sign, _, width)| width + i64::from(sign == 0))));
            follow(t, 0);
        }
        let lows = coders
            .iter_mut()
            .zip(&round)
            .map(|(coder, own)| coder.take(own.1.min(8), &mut supplies));
        let lows: Vec<_> = lows.collect();
        for ((coder, (bucket, raw_bits)), low) in coders.iter_mut().zip(round).zip(lows) {
            let raw = low + 256 * coder.take((raw_bits - 8).max(0), &mut supplies);
            let index = bucket.map_or(0, |(sign, first, _)| match sign {
                0 => (1 - raw % 2 * 2) * (1 + first + raw / 2),
                _ => sign * (1 + first + raw),
            }) as i32;
            let stray = strays.get(&out.len()).map(|&point| point as i32);
            let index_of_stray = stray.map(|point| (point.abs() + 1) / 2);
            let t = &mut t[out.len() % lanes(n)];
            let point = if follows { follow(t, index_of_stray.unwrap_or(index)) } else { index };
            out.push(stray.unwrap_or(point));
        }
    }
    assert!(finish(&coders, supplies).0.is_empty());

    let mut t = vec![0; lanes(n)];
    for (i, value) in out.iter_mut().enumerate().filter(|_| low_bits > 0) {
        for plane in planes.chunks(2).skip(i / 16 * low_bits).take(low_bits) {
            *value = value.wrapping_mul(2) + i32::from(plane[i % 16 / 8] >> (i % 8) & 1);
        }
        let index = value.wrapping_sub(1 << (low_bits - 1));
        *value = if trellis { follow(&mut t[i % lanes(n)], index) } else { index };
    }
    out
}
