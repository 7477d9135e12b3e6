//! `docs/format/table-rans.md`.

use super::Cursor;
use super::rans::{Bits, e, follow, lanes};

/// For each slot: its symbol, that one's frequency, and that one's first slot.
type Table = Vec<(usize, u64, u64)>;

fn table(weights: &[f64], precision: u32) -> Table {
    let total = f64::from(1 << precision);
    let small = 1.5 * weights.iter().sum::<f64>() / total;
    let ones = weights.iter().filter(|&&w| w > 0.0 && w < small).count() as f64;
    let ratio = (total - ones) / weights.iter().filter(|&&w| w >= small).sum::<f64>();
    let (mut slots, mut running) = (Table::new(), 0.0);
    for (symbol, &weight) in weights.iter().enumerate() {
        let mut frequency = u64::from(weight > 0.0);
        if weight >= small {
            let before = (running * ratio + 0.5).floor();
            running += weight;
            frequency = ((running * ratio + 0.5).floor() - before) as u64;
        }
        slots.extend(vec![(symbol, frequency, slots.len() as u64); frequency as usize]);
    }
    assert_eq!(slots.len(), 1 << precision);
    slots
}

fn listed(bits: &mut Bits, symbols: usize) -> Vec<f64> {
    let (first, count) = (bits.bits(8) as usize, bits.bits(8) as usize + 1);
    let (changes, mut weights) = (bits.list(count), vec![0.0; symbols]);
    for i in 0..count {
        weights[first + i] = changes[..=i].iter().sum::<i64>().pow(2) as f64;
    }
    weights
}

/// The `lead` and `raw` of a symbol's bucket.
fn bucket(symbol: usize) -> (u64, u64) {
    let c = symbol.abs_diff(80) as u64;
    let raw = (c / 4).saturating_sub(1);
    (c - 4 * raw, raw)
}

fn shaped(bits: &mut Bits, odd: bool) -> Vec<f64> {
    let (shape, positive) = (bits.bits(4) as usize, bits.bits(8));
    let negative = positive + bits.signed();
    let n = [8, 256, 24, 12, 6, 4, 3, 2, 3, 6, 12, 256, 256, 12, 6, 3_u32][shape];
    let mut weights = vec![0.0; 160];
    for (symbol, weight) in weights.iter_mut().enumerate().skip(1) {
        let (lead, raw) = bucket(symbol);
        let (width, scale) = (f64::from(1 << raw), if symbol < 80 { negative } else { positive });
        let z = ((lead as f64 + 0.5) * width - if odd { 1.0 } else { 0.5 }) / e(scale - 8);
        let g = match shape {
            0 => z * z * z,
            1..=7 => z * z,
            8..=11 => z * z.sqrt(),
            _ => z,
        };
        let mut v = 1.0 + g / f64::from(n);
        if n.is_multiple_of(3) {
            v = v * v * v;
        }
        for _ in 0..n.trailing_zeros() {
            v *= v;
        }
        *weight = if v > f64::from(1 << 30) { 0.0 } else { width / v };
    }
    weights[80] = if odd { 0.5 } else { 1.0 };
    for (symbols, unit) in [(vec![79, 81], 2), ((0..80).collect(), 1), (vec![80], 2)] {
        let factor = e(unit * bits.signed());
        symbols.into_iter().for_each(|symbol| weights[symbol] *= factor);
    }
    weights
}

fn index_table(bits: &mut Bits, odd: bool) -> Table {
    let mut weights = if bits.flag() { listed(bits, 160) } else { shaped(bits, odd) };
    let rare = weights.iter().sum::<f64>() / 8192.0;
    weights[0] = rare;
    for symbol in 1..160 {
        if weights[symbol] < rare {
            weights[0] += weights[symbol];
            weights[symbol] = 0.0;
        }
    }
    table(&weights, 11)
}

struct Lane(u64);

impl Lane {
    fn all(count: usize, stream: &mut Cursor) -> Vec<Self> {
        (0..count).map(|_| Self(stream.uint(4))).collect()
    }

    fn pop(&mut self, table: &Table) -> usize {
        let (high, slot) = (self.0 / table.len() as u64, self.0 % table.len() as u64);
        let (symbol, frequency, first) = table[slot as usize];
        self.0 = frequency * high + slot - first;
        symbol
    }

    /// Takes `count` bits, and refills.
    fn take(&mut self, count: u64, words: &mut Cursor) -> u64 {
        let bits = self.0 % (1 << count);
        self.0 >>= count;
        if self.0 < 1 << 16 {
            self.0 = (self.0 << 16) + words.uint(2);
        }
        bits
    }
}

pub fn bytes(rest: &mut Cursor, n: usize) -> Vec<u8> {
    match rest.u8() {
        0 => return rest.take(n).to_vec(),
        1 => return vec![rest.u8(); n],
        form => assert_eq!(form, 2),
    }
    let table = table(&listed(&mut Bits::new(rest), 256), 12);
    let tail = rest.take(n % lanes(n));
    let (mut states, mut out) = (Lane::all(lanes(n), rest), Vec::new());
    for i in 0..n - tail.len() {
        let lane = &mut states[i % lanes(n)];
        out.push(lane.pop(&table) as u8);
        lane.take(0, rest);
    }
    assert!(states.iter().all(|lane| lane.0 == 1 << 16));
    [&out, tail].concat()
}

/// The point of each value, given each one's class out of `count`.
pub fn points(run: &[u8], classes: &[usize], count: usize, trellis: bool) -> Vec<i32> {
    let (rest, lanes) = (&mut Cursor(run), lanes(classes.len()));
    let (bits, quantizers) = (&mut Bits::new(rest), if trellis { 2 } else { 1 });
    let tables: Vec<_> = (0..count * quantizers)
        .map(|context| bits.flag().then(|| index_table(bits, context % quantizers == 1)))
        .collect();
    let mut escaped = Cursor(rest.bytes());
    let (mut states, mut t, mut out) = (Lane::all(lanes, rest), vec![0; lanes], Vec::new());
    while out.len() < classes.len().next_multiple_of(lanes) {
        let mut started = Vec::new();
        for i in out.len()..out.len() + lanes.min(16) {
            let context = classes.get(i).unwrap_or(&0) * quantizers + t[i % lanes] as usize % 2;
            let symbol = match states[i % lanes].pop(tables[context].as_ref().unwrap()) {
                0 => escaped.u8().into(),
                symbol => symbol,
            };
            started.push((
                i % lanes,
                symbol,
                states[i % lanes].take(bucket(symbol).1.min(5), rest),
            ));
        }
        for (lane, symbol, low) in started {
            let (lead, raw) = bucket(symbol);
            let high = states[lane].take(raw.saturating_sub(5), rest);
            let index =
                ((lead << raw) + (high << 5) + low) as i32 * if symbol < 80 { -1 } else { 1 };
            out.push(if trellis { follow(&mut t[lane], index) } else { index });
        }
    }
    assert!(states.iter().all(|lane| lane.0 == 1 << 16));
    assert!(rest.0.is_empty() && escaped.0.is_empty());
    out.truncate(classes.len());
    out
}
