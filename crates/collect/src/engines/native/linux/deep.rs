//! Completes a stack that is deeper than the part which a perf sample holds.
//!
//! The rest is read a moment later, from the running thread. That is right only if those frames have
//! stayed, so it is used only if their return addresses agree with the sample, and with the reading
//! before.

pub use super::event::Piece;
/// Of a sample's copy, this part at the outer end is compared.
const OVERLAP_DIVISOR: usize = 4;
const LEAST_COPY_BYTES: usize = 256;

impl Piece {
    pub fn end(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }

    /// Where a reading must start to be compared with this copy.
    pub fn overlap_start(&self) -> u64 {
        (self.end() - (self.bytes.len() / OVERLAP_DIVISOR) as u64) & !7
    }

    fn from(&self, address: u64) -> &[u8] {
        self.bytes.get(address.wrapping_sub(self.start) as usize..).unwrap_or_default()
    }

    /// Whether the two hold the same code addresses from `start` on, as far as both reach.
    fn agrees_with(&self, other: &Self, start: u64, is_code: &impl Fn(u64) -> bool) -> bool {
        let start = start.max(self.start).max(other.start).next_multiple_of(8);
        let [ours, theirs] = [self, other].map(|piece| piece.from(start).as_chunks::<8>().0);
        let mut differing = ours.iter().zip(theirs).filter(|(ours, theirs)| ours != theirs);
        !differing.any(|(ours, theirs)| {
            is_code(u64::from_ne_bytes(*ours)) || is_code(u64::from_ne_bytes(*theirs))
        })
    }

    /// Adds what `now` has beyond this copy, if that is safe.
    pub fn extend(&mut self, now: &Self, before: Option<&Self>, is_code: &impl Fn(u64) -> bool) {
        if self.bytes.len() >= LEAST_COPY_BYTES
            && now.start <= self.overlap_start()
            && now.agrees_with(self, self.overlap_start(), is_code)
            && before.is_none_or(|before| now.agrees_with(before, self.end(), is_code))
        {
            self.bytes.extend_from_slice(now.from(self.end()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The words from `start` to `end`, of which those in `changed` differ from the usual.
    fn piece(start: u64, end: u64, changed: &[(u64, u64)]) -> Piece {
        let word =
            |place| changed.iter().find(|change| change.0 == place).map_or(1, |change| change.1);
        Piece {
            start,
            bytes: (start..end).step_by(8).flat_map(|place| word(place).to_ne_bytes()).collect(),
        }
    }

    #[test]
    fn changed_data_is_no_obstacle_and_a_changed_return_address_is() {
        let extended = |now: &[(u64, u64)], before: &[(u64, u64)]| {
            let mut sample = piece(1024, 2048, &[]);
            sample.extend(&piece(1536, 4096, now), Some(&piece(1600, 4096, before)), &|word| {
                word >= 1000
            });
            sample.end() == 4096
        };
        assert!(extended(&[(2000, 7), (3000, 8)], &[(3000, 9)]));
        assert!(!extended(&[(2000, 1000)], &[(2000, 1000)]));
        assert!(!extended(&[(3000, 1000)], &[(3000, 2000)]));
    }
}
