//! Numbering the values of a tensor that has few.

/// Bit patterns in the order of their first appearance.
pub(crate) struct Distinct {
    pub values: Vec<u64>,
    limit: usize,
    /// Open addressing. A slot holds 1 + a position in `values`, or 0.
    slots: Vec<u16>,
}

impl Distinct {
    /// `limit` is below 65,536.
    pub fn new(limit: usize) -> Self {
        // So sparse that a search seldom takes a second, mispredicted, step.
        let slots = vec![0; (16 * limit).next_power_of_two().max(1024)];
        Self { values: Vec::new(), limit, slots }
    }

    /// The position of `value`, or `None` if it is new and there are `limit` already.
    #[inline]
    pub fn add(&mut self, value: u64) -> Option<usize> {
        let hash = (value ^ value >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let mut slot = (hash >> (64 - self.slots.len().trailing_zeros())) as usize;
        while let Some(position) = usize::from(self.slots[slot]).checked_sub(1) {
            if self.values[position] == value {
                return Some(position);
            }
            slot = (slot + 1) & (self.slots.len() - 1);
        }
        (self.values.len() < self.limit).then(|| {
            self.values.push(value);
            self.slots[slot] = self.values.len() as u16;
            self.values.len() - 1
        })
    }
}
