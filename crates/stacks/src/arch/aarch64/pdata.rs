//! The table of functions in `.pdata`, and the unwind codes that it points to.

use super::unwind_codes::Rule;
use crate::image::Image;
use flarewalk_clr::bytes::Bytes;
use flarewalk_clr::image::Headers;
use flarewalk_clr::unwind_info::{self, Function};
use std::ops::Range;

pub struct Functions(pub(super) Vec<Function>);

impl Functions {
    pub fn load(image: &Image) -> Self {
        let table = image.read(image.headers.directory(Headers::EXCEPTIONS)).unwrap_or_default();
        let word_at = |rva| Bytes(&image.read_from(rva, 4)?).u32();
        Self(table.chunks(Function::BYTES).filter_map(|it| Function::parse(it, word_at)).collect())
    }

    fn around(&self, rva: u32) -> Option<&Function> {
        let before = &self.0[..self.0.partition_point(|it| it.code.start <= rva)];
        before.last().filter(|it| it.code.contains(&rva))
    }

    pub fn rule(&self, image: &Image, rva: u32) -> Option<Rule> {
        let function = self.around(rva)?;
        let info = unwind_info::read(|len| image.read_from(function.unwind_info, len))?;
        Rule::parse(&info, rva - function.code.start)
    }

    pub fn start(&self, _: &Image, rva: u32) -> Option<u32> {
        Some(self.around(rva)?.code.start)
    }

    /// The part of a function that an address is in.
    pub fn part(&self, rva: u32) -> Option<Range<u32>> {
        Some(self.around(rva)?.code.clone())
    }
}
