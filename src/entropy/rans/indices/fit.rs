//! Choosing a run's layout, each class's shift, and the tables that its contexts share.

use super::histogram::{Edges, Histogram};
use super::layout::{LAYOUTS, Layout, Side};
use super::model::{CLASS_PLACES, MOST_SHIFT, MOST_STORED, Model};
use crate::entropy::Contexts;
use crate::entropy::rans::table::{Counts, STRAY_BITS, SYMBOLS, Table, coded_bits, sum};
use crate::simd;

/// About what a table costs to store.
const TABLE_BITS: f32 = 80.0;
/// The median distance best lies about this many octaves above a bucket of the least width.
const MEDIAN_OCTAVE: i32 = 2;
/// A layout with one sign is tried only if the other has a smaller share than this.
const FEW: f32 = 0.1;

/// `histograms` has two for each class: of the even quantizer, and of the odd one.
pub(super) fn fit(histograms: &[Histogram], contexts: Contexts) -> Model {
    let both = |pair: &[Histogram]| {
        let mut both = pair[0].clone();
        both.add(&pair[1]);
        both
    };
    let classes: Vec<_> = histograms.chunks(2).map(both).collect();
    let mut model = cheapest_layout(&classes);
    let edges = Edges::new(model.layout());
    let used = (0..histograms.len()).filter(|&context| histograms[context].total() > 0.0);
    let counts =
        |context: usize| (context, histograms[context].symbols(&edges, model.shifts[context / 2]));
    let (tables, numbers) = share_tables(used.map(counts).collect());
    model.tables.extend(tables);

    // What the sample missed is most like the nearest class that it saw.
    let seen = |class: &usize| classes[*class].total() > 0.0;
    for class in 0..contexts.classes {
        let like =
            (0..classes.len()).filter(seen).min_by_key(|other| other.abs_diff(class)).unwrap_or(0);
        model.shifts[class] = model.shifts[like];
        for odd in 0..contexts.quantizers() {
            model.table_of[odd][class] =
                numbers[2 * like + odd].or(numbers[2 * like + 1 - odd]).unwrap_or(0);
        }
    }
    model
}

/// A model that has its layout and its shifts.
fn cheapest_layout(classes: &[Histogram]) -> Model {
    let sides =
        classes.iter().map(Histogram::sides).fold([0.0; 2], |a, b| [a[0] + b[0], a[1] + b[1]]);
    let mut shifts = [0; CLASS_PLACES];
    for (shift, class) in shifts.iter_mut().zip(classes) {
        *shift = (class.median_octave() - MEDIAN_OCTAVE).clamp(0, MOST_SHIFT.into()) as u8;
    }
    let (mut least, mut best) = (f32::MAX, Model::new(0));
    for (number, layout) in LAYOUTS.iter().enumerate().filter(|(_, layout)| may_suit(layout, sides))
    {
        let (edges, mut model, mut bits) = (Edges::new(layout), Model::new(number), 0.0);
        for ((class, &guess), shift) in classes.iter().zip(&shifts).zip(&mut model.shifts) {
            let own;
            (own, *shift) = cheapest_shift(guess, |shift| class_bits(class, layout, &edges, shift));
            bits += own;
        }
        if bits < least {
            (least, best) = (bits, model);
        }
    }
    best
}

/// Whether `layout` is worth trying on so many positive and negative indices.
fn may_suit(layout: &Layout, [positive, negative]: [f32; 2]) -> bool {
    let buckets = |side| layout.side[1..].iter().filter(|&&own| own == side).count();
    match (buckets(Side::Positive), buckets(Side::Negative)) {
        (0, 0) => true,
        (_, 0) => negative < FEW * positive,
        (0, _) => positive < FEW * negative,
        (up, down) => (up > down) == (positive > negative),
    }
}

/// Walks downhill from `guess`, and returns the bits and the shift at the bottom.
fn cheapest_shift(guess: u8, bits: impl Fn(u8) -> f32) -> (f32, u8) {
    let mut best = (bits(guess), guess);
    for direction in [1, -1] {
        while let Some(shift) =
            best.1.checked_add_signed(direction).filter(|&shift| shift <= MOST_SHIFT)
        {
            match bits(shift) {
                fewer if fewer < best.0 => best = (fewer, shift),
                _ => break,
            }
        }
        if best.1 != guess {
            break;
        }
    }
    best
}

fn class_bits(class: &Histogram, layout: &Layout, edges: &Edges, shift: u8) -> f32 {
    simd::vectorized(
        #[inline(always)]
        || {
            let counts = class.symbols(edges, shift);
            let mut raw = [0.0; SYMBOLS];
            for symbol in 1..SYMBOLS {
                raw[symbol] = counts[symbol] * f32::from(layout.bits[symbol] + shift);
            }
            // An index beyond the buckets costs a stray's bits, and those of the widest bucket.
            let beyond = f32::from(layout.bits[SYMBOLS - 1] + shift) + STRAY_BITS;
            coded_bits(&counts) + sum(&raw) + (class.total() - sum(&counts)) * beyond
        },
    )
}

/// The symbols of the contexts that share a table, and their bits under it.
struct Group {
    counts: Counts,
    bits: f32,
}

impl Group {
    fn new(counts: Counts) -> Self {
        let bits = simd::vectorized(
            #[inline(always)]
            || coded_bits(&counts),
        );
        Self { counts, bits }
    }
}

/// The tables to store, and the number of each of `contexts`' table.
///
/// From the largest down, a context joins the group in which it loses fewest bits, unless a table of
/// its own is cheaper. If that makes too many tables, their price is raised.
fn share_tables(
    mut contexts: Vec<(usize, Counts)>,
) -> (Vec<Table>, [Option<u8>; 2 * CLASS_PLACES]) {
    contexts.sort_by(|a, b| sum(&b.1).total_cmp(&sum(&a.1)));
    let mut numbers = [None; _];
    let (mut groups, mut price) = (Vec::<Group>::new(), TABLE_BITS);
    loop {
        for &(context, counts) in &contexts {
            let own = Group::new(counts);
            let joined = groups.iter().enumerate().map(|(number, group)| {
                let both =
                    Group::new(std::array::from_fn(|symbol| group.counts[symbol] + counts[symbol]));
                (both.bits - group.bits - own.bits, number, both)
            });
            let joined = joined.min_by(|a, b| a.0.total_cmp(&b.0)).filter(|best| best.0 < price);
            let as_strays = (sum(&counts) - counts[0]) * STRAY_BITS - own.bits;
            numbers[context] = Some(match joined {
                _ if as_strays <= joined.as_ref().map_or(price, |best| best.0) => 0,
                Some((_, number, both)) => {
                    groups[number] = both;
                    number as u8 + 1
                }
                None => {
                    groups.push(own);
                    groups.len() as u8
                }
            });
        }
        if groups.len() <= MOST_STORED {
            return (groups.iter().map(|group| Table::fit(&group.counts)).collect(), numbers);
        }
        groups.clear();
        price *= 2.0;
    }
}
