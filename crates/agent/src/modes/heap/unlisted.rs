//! Finds the static fields that the runtime does not list: those of generic classes, and of threads.
//!
//! No call lists the loaded classes either. But the runtime's records of them lie close together, so
//! this searches a copy of the memory around those that have objects. A record counts only if it and
//! its class point to each other, and what is not found keeps a root without a name.

use crate::os::{self, read_word};
use flarewalk_clr::metadata::{table, token};
use flarewalk_clr::profiling::{Class, Info, Thread};
use flarewalk_protocol::{FieldId, Holder};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;

const PAGE_BYTES: u64 = 4096;
const NEARBY_PAGES: u64 = 32;
/// The runtime takes its heaps from addresses that it has reserved, at most 2 GiB of them.
const SAME_RESERVE_PAGES: u64 = (2 << 30) / PAGE_BYTES;
const FIELD_BYTES: u64 = 16;

/// The runtime's record of a static field.
#[derive(Clone, Copy)]
struct Field {
    class: u64,
    token: u32,
    is_per_thread: bool,
    /// `None` for a number, and else its offset among the references of its class.
    offset: Option<u64>,
}

impl Field {
    fn parse(class: u64, bits: u64) -> Option<Self> {
        const STRUCT: u64 = 0x11;
        const CLASS: u64 = 0x12;
        let (row, flags, kind) = (bits as u32 & 0xFF_FFFF, bits >> 24 & 7, bits >> 59);
        (row != 0 && matches!(flags, 1 | 3) && (2..=0x1B).contains(&kind)).then_some(Self {
            class,
            token: token(table::FIELD, row),
            is_per_thread: flags == 3,
            offset: matches!(kind, STRUCT | CLASS).then_some(bits >> 32 & 0x7FF_FFFF),
        })
    }

    fn holder(self, info: Info) -> Option<Holder> {
        // SAFETY: the class and its fields were seen to point to each other, and none is unloaded now.
        let class = unsafe { Class::new(self.class) };
        let module = info.module_and_base(class)?.0.get();
        let field = FieldId::Declared { module, token: self.token };
        Some(Holder::Found { owner: info.type_id(class), field, is_per_thread: self.is_per_thread })
    }
}

/// By the page's number.
struct Pages(FxHashMap<u64, Vec<u64>>);

fn read_page(page: u64) -> Option<(u64, Vec<u64>)> {
    let bytes = os::read_memory(page * PAGE_BYTES, PAGE_BYTES as usize)?;
    Some((page, bytes.as_chunks().0.iter().map(|&it| u64::from_le_bytes(it)).collect()))
}

impl Pages {
    fn around(classes: impl Iterator<Item = u64>) -> Self {
        let pages: BTreeSet<_> = classes.map(|class| class / PAGE_BYTES).collect();
        let nearby =
            pages.iter().flat_map(|it| it.saturating_sub(NEARBY_PAGES)..=it + NEARBY_PAGES);
        Self(BTreeSet::from_iter(nearby).into_iter().filter_map(read_page).collect())
    }

    /// On .NET 8 the records of a generic class's static fields are in another heap, which may be
    /// far away. The pointer to them is followed by a small number.
    fn add_numbered_targets(&mut self) {
        let pairs = self
            .0
            .iter()
            .flat_map(|(page, words)| words.array_windows().map(move |pair| (page, pair)));
        let targets = pairs.filter_map(|(&page, &[target, number])| {
            let is_beside = (target / PAGE_BYTES).abs_diff(page) < SAME_RESERVE_PAGES;
            (is_beside && (1..1 << 16).contains(&number)).then_some(target / PAGE_BYTES)
        });
        let missing: BTreeSet<_> = targets.filter(|page| !self.0.contains_key(page)).collect();
        self.0.extend(missing.into_iter().filter_map(read_page));
    }

    fn word(&self, address: u64) -> Option<u64> {
        let page = self.0.get(&(address / PAGE_BYTES)).filter(|_| address.is_multiple_of(8))?;
        Some(page[(address % PAGE_BYTES / 8) as usize])
    }

    fn field(&self, address: u64) -> Option<Field> {
        let class = self.word(address).filter(|&class| self.word(class).is_some())?;
        Field::parse(class, self.word(address + 8)?)
    }

    /// Each word that points into the copy, after its own address.
    fn pointers(&self) -> impl Iterator<Item = (u64, u64)> {
        let pages = self.0.iter().map(|(page, words)| (page * PAGE_BYTES..).step_by(8).zip(words));
        pages
            .flatten()
            .map(|(at, &word)| (at, word))
            .filter(|it| it.1 >> 32 != 0 && it.1 >> 47 == 0 && self.word(it.1).is_some())
    }
}

/// Each object's address, with the field that holds it. The program must stand still.
pub fn find(
    info: Info,
    classes: impl Iterator<Item = u64>,
    threads: &[Thread],
) -> Vec<(u64, Holder)> {
    let version = info.runtime_version()[0];
    // This hands the runtime ids that it has read from memory, so the layout must be certain.
    if version > flarewalk_clr::profiling::NEWEST_TESTED {
        return Vec::new();
    }
    let mut copy = Pages::around(classes);
    if version == 8 {
        copy.add_numbered_targets();
    }
    let (mut found, mut tables) = (Vec::new(), FxHashMap::default());
    let mut add = |field: Field, place: u64| {
        let address = read_word(place).filter(|&address| address != 0);
        found.extend(address.and_then(|address| Some((address, field.holder(info)?))));
    };
    for (at, target) in copy.pointers() {
        if let Some(field) = copy.field(at).filter(|it| it.is_per_thread && it.offset.is_some()) {
            if is_plain_class_of(field.class, at) == Some(true) {
                // SAFETY: as in `holder`.
                let class = unsafe { Class::new(field.class) };
                let places = threads
                    .iter()
                    .filter_map(|&it| info.thread_static_place(class, field.token, it));
                places.for_each(|place| add(field, place));
            }
            continue;
        }
        let statics = match version {
            8 => statics_by_number(&copy, at, target, &mut tables),
            _ => statics_beside(&copy, at, target),
        };
        let Some(Statics { class, fields, base }) = statics else { continue };
        let records = (fields..).step_by(FIELD_BYTES as usize);
        let records = records.map_while(|at| Field::parse(read_word(at)?, read_word(at + 8)?));
        for field in records.take_while(|it| it.class == class).filter(|it| !it.is_per_thread) {
            field.offset.into_iter().for_each(|offset| add(field, base + offset));
        }
    }
    found
}

/// Whether this is a class that is not generic, and has a field's record at that address.
fn is_plain_class_of(class: u64, field: u64) -> Option<bool> {
    const GENERIC: u64 = 0x30;
    let details = read_word(class + 0x28)?;
    let (own, fields) = (read_word(details.checked_add(0x10)?)?, read_word(details + 0x18)?);
    let is_among = field.checked_sub(fields)? < FIELD_BYTES << 16;
    Some(own == class && is_among && read_word(class)? & GENERIC == 0)
}

/// A generic class, the records of its static fields, and where their references are.
struct Statics {
    class: u64,
    fields: u64,
    base: u64,
}

/// Since .NET 9, the pointer to a generic class's static fields is followed by where their references
/// are, where their numbers are, the class, and the part of the class that changes.
fn statics_beside(copy: &Pages, at: u64, class: u64) -> Option<Statics> {
    const FLAG: u64 = 1;
    (copy.word(class + 0x20)? == at + 8).then_some(())?;
    let base = Some(copy.word(at - 16)? & !FLAG).filter(|&base| base != 0)?;
    Some(Statics { class, fields: copy.word(at - 24).filter(|it| it >> 47 == 0)?, base })
}

/// On .NET 8 that pointer is at the end of the class itself, and is followed by a number. That is the
/// index into a table, which the class's module leads to.
fn statics_by_number(
    copy: &Pages,
    at: u64,
    fields: u64,
    tables: &mut FxHashMap<u64, Vec<[u64; 2]>>,
) -> Option<Statics> {
    const STATICS: u64 = 0x6;
    const OF_GENERIC: u64 = 0x4;
    const MODULE_WORDS: u64 = 200;
    const ALLOCATED: u64 = 0x4;
    const COLLECTIBLE: u64 = 0x8;
    let class = copy.field(fields)?.class;
    let is_it = (0x38..0x800).contains(&at.checked_sub(class)?)
        && copy.word(class)? & STATICS == OF_GENERIC;
    let (number, module) = (copy.word(at + 8).filter(|_| is_it)?, copy.word(class + 0x18)?);
    // The record with the table begins with the module's assembly, which points back to the module.
    let table = |word: u64| {
        let record = read_word(module.checked_add(8 * word)?)?;
        let assembly = read_word(record)?;
        (0..8).find(|it| read_word(assembly.saturating_add(8 * it)) == Some(module))?;
        Some([read_word(record + 8)?, read_word(record + 16)?]).filter(|it| it[1] < 1 << 24)
    };
    let tables =
        tables.entry(module).or_insert_with(|| (0..MODULE_WORDS).filter_map(table).collect());
    let base = tables.iter().filter(|[_, len]| number < *len).find_map(|[table, _]| {
        let row = table.checked_add(16 * number)?;
        (read_word(row + 8)? & (ALLOCATED | COLLECTIBLE) == ALLOCATED).then_some(())?;
        read_word(read_word(row)?).filter(|&base| base != 0)
    })?;
    Some(Statics { class, fields, base })
}
