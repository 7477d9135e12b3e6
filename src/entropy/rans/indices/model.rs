//! What a run stores about its indices' distribution.

use super::layout::{LAYOUTS, Layout};
use crate::Result;
use crate::common::error::require;
use crate::entropy::Contexts;
use crate::entropy::bits::{BitReader, BitWriter};
use crate::entropy::rans::search::MOST_TABLES;
use crate::entropy::rans::table::Table;
use crate::simd::{ByteSimd, ROW};

/// Kernels look classes up in a row, whose last two places are [`UNCODED`].
pub(super) const CLASS_PLACES: usize = ROW;
pub(crate) const MOST_CLASSES: usize = CLASS_PLACES - 2;
/// The class of a value that takes nothing from the stream: a stray, or padding. That plus 1 is the
/// class of a stray whose index is odd, which the trellis must know.
pub(super) const UNCODED: u8 = MOST_CLASSES as u8;

const LAYOUT_BITS: u32 = 3;
const SHIFT_BITS: u32 = 3;
pub(super) const MOST_SHIFT: u8 = (1 << SHIFT_BITS) - 1;
/// Table 0 is [`Table::CONSTANT`], and this many more can be stored.
pub(super) const MOST_STORED: usize = MOST_TABLES - 1;

pub(super) struct Model {
    /// A number in [`LAYOUTS`].
    pub layout: usize,
    pub tables: Vec<Table>,
    pub shifts: [u8; CLASS_PLACES],
    /// The number of each class's table, in the even quantizer and in the odd one.
    pub table_of: [[u8; CLASS_PLACES]; 2],
}

impl Model {
    /// Every class has the constant table.
    pub fn new(layout: usize) -> Self {
        Self { layout, tables: vec![Table::CONSTANT], shifts: [0; _], table_of: [[0; _]; 2] }
    }

    pub fn layout(&self) -> &'static Layout {
        &LAYOUTS[self.layout]
    }

    /// The number of each value's table.
    #[inline(always)]
    pub fn table<B: ByteSimd>(&self, b: B, class: B::V, is_odd: B::Mask) -> B::V {
        b.pick(self.table_of.as_flattened(), &[is_odd], class)
    }

    /// The bits in a table's number.
    fn number_bits(&self) -> u32 {
        self.tables.len().next_power_of_two().ilog2()
    }

    pub fn write(&self, contexts: Contexts, out: &mut BitWriter<'_>) {
        out.bits(self.layout as u32, LAYOUT_BITS);
        out.bits(self.tables.len() as u32 - 1, MOST_TABLES.ilog2());
        self.tables.windows(2).for_each(|pair| pair[1].write(&pair[0], out));
        for class in 0..contexts.classes {
            out.bits(self.shifts[class], SHIFT_BITS);
            for table_of in &self.table_of[..contexts.quantizers()] {
                out.bits(table_of[class], self.number_bits());
            }
        }
    }

    pub fn read(contexts: Contexts, bits: &mut BitReader<'_>) -> Result<Self> {
        let mut model = Self::new(bits.bits(LAYOUT_BITS)? as usize);
        require(model.layout < LAYOUTS.len(), "the buckets have an unknown layout")?;
        for before in 0..bits.bits(MOST_TABLES.ilog2())? as usize {
            model.tables.push(Table::read(&model.tables[before], bits)?);
        }
        for class in 0..contexts.classes {
            model.shifts[class] = bits.bits(SHIFT_BITS)? as u8;
            for quantizer in 0..contexts.quantizers() {
                let number = bits.bits(model.number_bits())?;
                require((number as usize) < model.tables.len(), "a class names a missing table")?;
                model.table_of[quantizer][class] = number as u8;
            }
        }
        Ok(model)
    }
}
