//! Finds the class of each static field that holds an object. The runtime gives only the field's own
//! name and its place, and many classes have a field named `Instance`.

use crate::code;
use crate::code::modules;
use flarewalk_clr::heap_walk::Static;
use flarewalk_clr::metadata::{Metadata, table, token};
use flarewalk_clr::names::{TypeId, TypePart};
use flarewalk_clr::profiling::{Info, Module};
use flarewalk_protocol::Holder;
use rustc_hash::FxHashMap;

const MAX_METADATA_BYTES: usize = 128 << 20;

/// A static field that has a wanted name.
struct Candidate {
    owner: TypePart,
    /// `None` if the runtime cannot be asked without loading the class.
    place: Option<u64>,
}

/// Each object's address, with the field that holds it.
pub fn name(info: Info, statics: Vec<Static>) -> Vec<(u64, Holder)> {
    let mut candidates = statics.iter().map(|held| (held.field.clone(), Vec::new())).collect();
    let unloads = code::unloads::hold();
    for module in info.modules() {
        search(info, module, &mut candidates);
    }
    drop(unloads);
    let holder = |Static { slot, address, field }| {
        let named: &[Candidate] = &candidates[&field];
        // The place of a struct is inside the box that holds it.
        let proven = named.iter().find(|one| [Some(slot), Some(address + 8)].contains(&one.place));
        let mut open = named.iter().filter(|one| one.place.is_none());
        let owner = proven.or(open.next().filter(|_| open.next().is_none()));
        (address, Holder::Static { owner: owner.map(|one| TypeId(vec![one.owner])), field, slot })
    };
    statics.into_iter().map(holder).collect()
}

fn search(
    info: Info,
    module: Module,
    candidates: &mut FxHashMap<String, Vec<Candidate>>,
) -> Option<()> {
    const STATIC: u32 = 0x10;
    const LITERAL: u32 = 0x40;
    let found = info.module_info(module).filter(|found| !found.dynamic)?;
    let metadata = Metadata::parse(modules::metadata_of(&found, MAX_METADATA_BYTES)?)?;
    for row in 1..=metadata.rows(table::TYPE_DEF) {
        let class_token = token(table::TYPE_DEF, row);
        for field in metadata.owned_rows(table::TYPE_DEF, row, 4, table::FIELD) {
            if metadata.cell(table::FIELD, field, 0)? & (STATIC | LITERAL) != STATIC {
                continue;
            }
            let Some(named) = candidates.get_mut(&*metadata.text(table::FIELD, field, 1)?) else {
                continue;
            };
            // The runtime lists no field of a generic class, nor of one that is not loaded.
            if !metadata.generic_parameters(class_token).is_empty() {
                continue;
            }
            let method = metadata.owned_rows(table::TYPE_DEF, row, 5, table::METHOD_DEF).next();
            let class = method.map(|row| info.loaded_class(module, token(table::METHOD_DEF, row)));
            if class != Some(None) {
                let place = |class| info.static_place(module, class, token(table::FIELD, field));
                named.push(Candidate {
                    owner: TypePart::Defined {
                        module: module.get(),
                        token: class_token,
                        arguments: 0,
                    },
                    place: class.flatten().and_then(place),
                });
            }
        }
    }
    Some(())
}
