//! The managed modules that a process has loaded.

use super::composite::{self, Composite};
use super::il::{Body, Step};
use super::lines::Lines;
use super::origins::Origins;
use super::pdb::Line;
use super::ready_to_run::{ReadyToRun, composite_name};
use crate::access::{Access, recorded_path};
use crate::arch::pdata::Functions;
use crate::arch::unwind_codes::Rule;
use crate::deed::Deed;
use crate::image::Image;
use crate::os;
use crate::resolved::{Exit, Handler, ResolvedAddress, Site, hex, is_helper, is_program_code};
use crate::sources::Sources;
use flarewalk_clr::metadata::{Metadata, split_token, table};
use flarewalk_clr::names::{MethodId, Modules};
use flarewalk_clr::unwind_info::{self, Function};
use flarewalk_recording::{Builder, Carrier, FrameId, FrameKind, Module, ModuleId, Origin, Table};
use rustc_hash::FxHashMap;
use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::path::Path;
use std::rc::Rc;

struct Assembly {
    id: u64,
    path: String,
    name: String,
    record: ModuleId,
    image: Option<Image>,
    /// If it is no assembly but a composite image, the place of its ReadyToRun header.
    composite_header: Option<u32>,
    metadata: OnceCell<Option<Metadata>>,
    ready_to_run: OnceCell<Option<ReadyToRun>>,
    /// For precompiled code in any other form: NGen's, or a later ReadyToRun.
    pdata: OnceCell<Functions>,
    lines: OnceCell<Option<Lines>>,
}

impl Assembly {
    fn metadata(&self) -> Option<&Metadata> {
        self.metadata.get_or_init(|| self.image.as_ref()?.metadata()).as_ref()
    }

    fn lines(&self, sources: &mut Sources) -> Option<&Lines> {
        let open = || {
            let lines = Lines::open(self.image.as_ref()?, &self.name, &self.path, sources)?;
            // An offset in each of the framework's frames would multiply the stacks of every recording.
            let is_framework = sources.out.module_at(self.record).origin() == Origin::Framework;
            (lines.pdb().is_some() || !is_framework).then_some(lines)
        };
        self.lines.get_or_init(open).as_ref()
    }
}

/// What all addresses of a precompiled function share.
struct Precompiled {
    frame: FrameId,
    program_code: bool,
    handler: Option<Handler>,
    reached_by: Deed,
    /// The module that defines the method, and its row there.
    definition: Option<(u64, u32)>,
    unwind_info: Option<Vec<u8>>,
}

/// By a module and a number within it.
type Memo<T> = RefCell<FxHashMap<(u64, u32), T>>;

/// What was worked out for one address, and serves many. Any of it may rest on any module.
#[derive(Default)]
pub(super) struct Known {
    steps: Memo<Option<Rc<[Step]>>>,
    precompiled: Memo<Precompiled>,
    pub inlined: RefCell<FxHashMap<MethodId, Option<FrameId>>>,
}

#[derive(Default)]
pub struct Assemblies {
    pub(super) known: Known,
    origins: Origins,
    by_id: FxHashMap<u64, Assembly>,
    /// The end and the module of each image whose code can run, by its start.
    images: BTreeMap<u64, (u64, u64)>,
}

impl Modules for Assemblies {
    fn metadata(&self, module: u64) -> Option<&Metadata> {
        self.by_id.get(&module)?.metadata()
    }
}

impl Assemblies {
    pub fn load(
        &mut self,
        out: &mut Builder,
        loaded: &flarewalk_protocol::Module,
        access: &Access,
    ) -> ModuleId {
        self.unload(loaded.id);
        let image = Image::open(loaded, access);
        let metadata =
            Metadata::parse(loaded.metadata.to_vec()).or_else(|| image.as_ref()?.metadata());
        let stem = || Path::new(&loaded.path).file_stem().unwrap_or_default().to_string_lossy();
        let name = match metadata.as_ref().and_then(Metadata::assembly_name) {
            Some(name) => name.into_owned(),
            None if loaded.base == 0 => "dynamic assembly".to_owned(),
            None => stem().into_owned(),
        };
        let origin = self.origins.of(&name, &loaded.path, access);
        let record = out.module(Module {
            name: name.clone(),
            path: recorded_path(&loaded.path),
            origin: origin.into(),
            build_id: hex(metadata.as_ref().and_then(Metadata::mvid).unwrap_or_default()),
        });
        if let Some(image) = image.as_ref().filter(|_| !loaded.flat) {
            self.images.insert(
                loaded.base,
                (loaded.base.saturating_add(image.headers.loaded_len.into()), loaded.id),
            );
        }
        let owner = image.as_ref().and_then(|it| {
            composite_name(it.directories()?.ready_to_run.start, |range| it.read(range))
        });
        if let Some(owner) = owner {
            self.load_composite(out, owner, origin, access);
        }
        // Most modules are never sampled, so metadata that can be read again is not kept.
        let in_file = image.as_ref().is_some_and(Image::is_in_file);
        let metadata = if in_file { OnceCell::new() } else { metadata.into() };
        self.by_id.insert(
            loaded.id,
            Assembly {
                id: loaded.id,
                path: recorded_path(&loaded.path),
                name,
                record,
                image,
                composite_header: None,
                metadata,
                ready_to_run: OnceCell::new(),
                pdata: OnceCell::new(),
                lines: OnceCell::new(),
            },
        );
        record
    }

    /// The runtime maps it just before or after it tells of the first assembly, so each one tries.
    fn load_composite(
        &mut self,
        out: &mut Builder,
        name: String,
        origin: Origin,
        access: &Access,
    ) -> Option<()> {
        self.named(&name).is_none().then_some(())?;
        let Composite { base, image, header } =
            composite::find(&name, &os::maps(access.pid)?, access)?;
        let record =
            out.module(Module { name: name.clone(), origin: origin.into(), ..Module::default() });
        // No module of the runtime's lies at that address, so it serves as an id.
        self.images.insert(base, (base.saturating_add(image.headers.loaded_len.into()), base));
        let (path, ready_to_run, pdata, lines) = Default::default();
        let (image, composite_header, metadata) = (Some(image), Some(header), None.into());
        let whole = Assembly {
            id: base,
            path,
            name,
            record,
            image,
            composite_header,
            metadata,
            ready_to_run,
            pdata,
            lines,
        };
        self.by_id.insert(base, whole).map(drop)
    }

    pub fn unload(&mut self, module: u64) {
        if self.by_id.remove(&module).is_some() {
            self.images.retain(|_, &mut (_, id)| id != module);
            self.known = Known::default();
        }
    }

    pub fn carry_over(&mut self, carrier: &mut Carrier) {
        for assembly in self.by_id.values_mut() {
            assembly.record = carrier.id(Table::Module, assembly.record);
            assembly
                .lines
                .get_mut()
                .into_iter()
                .flatten()
                .for_each(|lines| lines.carry_over(carrier));
        }
        let precompiled =
            self.known.precompiled.get_mut().values_mut().map(|method| &mut method.frame);
        for frame in precompiled.chain(self.known.inlined.get_mut().values_mut().flatten()) {
            *frame = carrier.id(Table::Frame, *frame);
        }
    }

    pub fn records(&self) -> impl Iterator<Item = ModuleId> {
        self.by_id.values().map(|assembly| assembly.record)
    }

    pub fn record(&self, module: u64) -> Option<ModuleId> {
        self.by_id.get(&module).map(|assembly| assembly.record)
    }

    pub(super) fn lines(&self, module: u64, sources: &mut Sources) -> Option<&Lines> {
        self.by_id.get(&module)?.lines(sources)
    }

    /// The line of an IL offset, if the method's PDB has been opened.
    pub(super) fn known_line(&self, method: &MethodId, il: u32) -> Option<Line> {
        self.by_id
            .get(&method.module)?
            .lines
            .get()?
            .as_ref()?
            .pdb()?
            .line(split_token(method.token).1, il)
    }

    pub(super) fn body(&self, module: u64, row: u32) -> Option<Body<'_>> {
        let assembly = self.by_id.get(&module)?;
        Body::read(assembly.image.as_ref()?, assembly.metadata()?, row)
    }

    pub(super) fn steps(&self, method: &MethodId) -> Option<Rc<[Step]>> {
        let read = || Some(self.body(method.module, split_token(method.token).1)?.steps().into());
        let mut known = self.known.steps.borrow_mut();
        known.entry((method.module, method.token)).or_insert_with(read).clone()
    }

    pub(super) fn core_library(&self) -> Option<ModuleId> {
        Some(self.named("System.Private.CoreLib").or_else(|| self.named("mscorlib"))?.record)
    }

    /// `is_outermost` tells that no other handler of the method covers this one's `try`.
    pub(crate) fn handler(&self, method: Option<(u64, u32)>, is_outermost: bool) -> Handler {
        match method {
            Some((module, token)) if is_outermost && self.is_async_body(module, token) => {
                Handler::ForTask
            }
            _ => Handler::Written,
        }
    }

    fn named(&self, name: &str) -> Option<&Assembly> {
        self.by_id.values().find(|assembly| assembly.name.eq_ignore_ascii_case(name))
    }

    /// The assembly whose image holds an address, and the RVA.
    fn image_at(&self, address: u64) -> Option<(&Assembly, u32)> {
        let (start, (_, id)) =
            self.images.range(..=address).next_back().filter(|(_, (end, _))| address < *end)?;
        Some((self.by_id.get(id)?, (address - start) as u32))
    }

    pub fn holds(&self, address: u64) -> bool {
        self.image_at(address).is_some()
    }

    /// The module and the token of the precompiled method that has a handler start at an address.
    pub fn handler_starting_at(&self, address: u64) -> Option<(u64, u32)> {
        let (assembly, rva) = self.image_at(address)?;
        let tables = assembly.ready_to_run.get()?.as_ref()?;
        let (index, _) = tables.function_at(rva).filter(|(_, it)| it.code.start == rva)?;
        tables.handler(index)?;
        let owner =
            tables.owner(index, assembly.metadata(), &|name| self.named(name)?.metadata())?;
        Some((self.definer(assembly, &owner.assembly)?.id, owner.token))
    }

    fn definer<'a>(&'a self, user: &'a Assembly, name: &str) -> Option<&'a Assembly> {
        if name == user.name { Some(user) } else { self.named(name) }
    }

    /// The precompiled method at an address.
    pub fn precompiled(&self, address: u64, sources: &mut Sources) -> Option<ResolvedAddress> {
        let (assembly, rva) = self.image_at(address)?;
        let image = assembly.image.as_ref()?;
        let header =
            || assembly.composite_header.or_else(|| Some(image.directories()?.ready_to_run.start));
        let parse = || ReadyToRun::parse(header()?, |range| image.read(range));
        let tables = assembly.ready_to_run.get_or_init(parse).as_ref()?;
        let (index, function) = tables.function_at(rva)?;
        let mut known = self.known.precompiled.borrow_mut();
        let method = known
            .entry((assembly.id, index))
            .or_insert_with(|| self.describe(assembly, tables, (index, function), sources.out));
        let location = method.definition.and_then(|(module, row)| {
            let lines = self.lines(module, sources)?;
            lines.location(
                row,
                tables.il_at(rva, |range| image.read(range)),
                Some("precompiled"),
                sources,
            )
        });
        let offset = rva - function.code.start;
        let start = address - u64::from(offset);
        let function = start..start.saturating_add(function.code.len() as u64);
        let rule = method.unwind_info.as_ref().and_then(|info| Rule::parse(info, offset));
        Some(ResolvedAddress {
            sites: vec![Site { frame: method.frame, location }],
            exit: rule.map_or(Exit::Unknown, |rule| Exit::Managed { rule, function }),
            program_code: method.program_code,
            handler: method.handler,
            reached_by: method.reached_by,
            ..ResolvedAddress::default()
        })
    }

    /// Precompiled code whose tables of methods cannot be read, which only the runtime can name.
    pub fn unreadable(&self, address: u64, out: &mut Builder) -> Option<ResolvedAddress> {
        let (assembly, rva) = self.image_at(address)?;
        let image = assembly
            .image
            .as_ref()
            .filter(|_| matches!(assembly.ready_to_run.get(), Some(None)))?;
        let table = assembly.pdata.get_or_init(|| Functions::load(image));
        let (part, base) = (table.part(rva)?, address - u64::from(rva));
        let function = base + u64::from(part.start)..base + u64::from(part.end);
        let name = format!("{}+{:#x}", assembly.name, table.start(image, rva)?);
        Some(ResolvedAddress {
            sites: vec![Site::bare(out.frame(&name, Some(assembly.record), FrameKind::Managed))],
            exit: Exit::Managed { rule: table.rule(image, rva)?, function },
            program_code: true,
            ..ResolvedAddress::default()
        })
    }

    fn describe(
        &self,
        assembly: &Assembly,
        tables: &ReadyToRun,
        (index, function): (u32, &Function),
        out: &mut Builder,
    ) -> Precompiled {
        let is_readable = assembly.composite_header.is_some() || assembly.metadata().is_some();
        let owner = is_readable
            .then(|| tables.owner(index, assembly.metadata(), &|name| self.named(name)?.metadata()))
            .flatten();
        let defined = (owner.as_ref())
            .and_then(|owner| Some((self.definer(assembly, &owner.assembly)?, owner.token)));
        let method = defined.map(|(definer, token)| (definer.id, token));
        let frame = match owner {
            Some(owner) => {
                let (module, token) = method.unwrap_or((assembly.id, 0));
                out.add_frame(self.frame(module, token, owner.name))
            }
            None => {
                let name = format!("{}+{:#x}", assembly.name, function.code.start);
                out.frame(&name, Some(assembly.record), FrameKind::Managed)
            }
        };
        let name = &out.frame_at(frame).name;
        let called = method.and_then(|(module, token)| self.deed_of_calling(module, token));
        let read = |len| assembly.image.as_ref()?.read_from(function.unwind_info, len);
        Precompiled {
            frame,
            program_code: is_program_code(name),
            handler: tables.handler(index).map(|is_outermost| self.handler(method, is_outermost)),
            reached_by: called.filter(|_| !is_helper(name)).unwrap_or_default(),
            definition: defined.and_then(|(definer, token)| match split_token(token) {
                (table::METHOD_DEF, row) => Some((definer.id, row)),
                _ => None,
            }),
            unwind_info: unwind_info::read(read),
        }
    }
}
