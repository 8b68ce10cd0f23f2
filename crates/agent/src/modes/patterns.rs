//! Decides which methods `--calls` traces, and has the JIT put hooks in those alone.
//!
//! While the enter-and-leave flag is on, modules that load lose their precompiled code. So it is
//! on only while a matching method is compiled.

use crate::code::modules;
use crate::modes::calls;
use crate::output::send;
use crate::{code, lock, runtime};
use flarewalk_clr::hresult::HResult;
use flarewalk_clr::metadata::{Metadata, table, token};
use flarewalk_clr::names::{Modules, member_path, method_name};
use flarewalk_clr::profiling::{Function, Info, Module, mask};
use flarewalk_clr::signature::Generics;
use flarewalk_protocol::{Message, Method};
use rustc_hash::FxHashMap;
use std::ffi::c_void;
use std::panic::catch_unwind;
use std::sync::Mutex;
use wildmatch::WildMatch;

static MATCHER: Mutex<Option<Matcher>> = Mutex::new(None);

struct Pattern {
    glob: WildMatch,
    /// The glob without type arguments, which metadata alone cannot tell.
    plain: WildMatch,
    /// What every match starts with, less any type arguments.
    prefix: String,
    matched: bool,
}

#[derive(Default)]
struct Loaded(FxHashMap<u64, Option<Metadata>>);

impl Modules for Loaded {
    fn metadata(&self, module: u64) -> Option<&Metadata> {
        self.0.get(&module)?.as_ref()
    }
}

struct Matcher {
    patterns: Vec<Pattern>,
    loaded: Loaded,
    /// Whether each module may define a matching method.
    suspects: FxHashMap<u64, bool>,
    functions: FxHashMap<Function, bool>,
    mask: u64,
    compiling: usize,
}

pub fn start(info: Info, patterns: &[String], mask: u64) -> Result<(), HResult> {
    let pattern = |text: &String| Pattern {
        glob: WildMatch::new(text),
        plain: WildMatch::new(&without_arguments(text)),
        prefix: text.split(['*', '?', '<']).next().unwrap_or("").to_owned(),
        matched: false,
    };
    let patterns = patterns.iter().map(pattern).collect();
    let (loaded, suspects, functions) = Default::default();
    *lock(&MATCHER) = Some(Matcher { patterns, loaded, suspects, functions, mask, compiling: 0 });
    calls::start();
    // SAFETY: `calls::HOOKS` are written for the JIT's convention.
    unsafe { info.set_hooks(map, calls::HOOKS) }
}

pub fn stop() {
    *lock(&MATCHER) = None;
}

fn with<T>(work: impl FnOnce(&mut Matcher, Info) -> T) -> Option<T> {
    Some(work(lock(&MATCHER).as_mut()?, runtime::in_callback()?))
}

pub fn matches(function: Function) -> bool {
    with(|matcher, info| matcher.matches(info, function)) == Some(true)
}

/// Precompiled code has no hooks, and may have inlined any other method of its module.
pub fn may_run_precompiled(function: Function) -> bool {
    with(|matcher, info| {
        info.method_id(function, |class| class).is_some_and(|id| matcher.suspects(info, id.module))
    }) != Some(true)
}

pub fn compiling(function: Function) {
    with(|matcher, info| matcher.count_compilation(info, function, 1));
}

pub fn compiled(function: Function) {
    with(|matcher, info| matcher.count_compilation(info, function, -1));
}

pub fn module_unloading(module: Module) {
    with(|matcher, _| {
        matcher.loaded.0.remove(&module.get());
        matcher.suspects.remove(&module.get());
        matcher.functions.clear();
    });
}

/// The JIT asks this whether to hook a function. The hooks are passed what it returns.
unsafe extern "system" fn map(function: Function, _: *mut c_void, hook: *mut i32) -> u64 {
    let wanted = catch_unwind(|| matches(function)).unwrap_or(false);
    // SAFETY: the runtime passes a place for the answer.
    unsafe { *hook = wanted.into() };
    function.get()
}

impl Matcher {
    fn count_compilation(&mut self, info: Info, function: Function, change: isize) {
        if self.matches(info, function) {
            self.compiling = self.compiling.saturating_add_signed(change);
            let _ = info
                .set_event_mask(self.mask | if self.compiling > 0 { mask::ENTER_LEAVE } else { 0 });
        }
    }

    fn load(&mut self, info: Info, module: u64) {
        self.loaded.0.entry(module).or_insert_with(|| {
            // SAFETY: the id came with a function that is alive.
            let found = info.module_info(unsafe { Module::new(module) })?;
            Metadata::parse(modules::metadata_of(&found, usize::MAX)?)
        });
    }

    fn suspects(&mut self, info: Info, module: u64) -> bool {
        if let Some(&known) = self.suspects.get(&module) {
            return known;
        }
        self.load(info, module);
        let suspect =
            self.loaded.metadata(module).is_none_or(|metadata| self.may_match_in(metadata));
        if !suspect {
            self.loaded.0.remove(&module);
        }
        self.suspects.insert(module, suspect);
        suspect
    }

    fn may_match_in(&self, metadata: &Metadata) -> bool {
        (1..=metadata.rows(table::TYPE_DEF)).any(|row| {
            let owner = token(table::TYPE_DEF, row);
            let path = member_path(metadata, owner, "", &Generics::default()).unwrap_or_default();
            // What the compiler made of a method is named after the type that has the method.
            let author = path.find(".<").map_or(&*path, |end| &path[..=end]);
            let may_match = |pattern: &Pattern| {
                let matches = |name: &str| pattern.plain.matches(&without_arguments(name));
                let named = |method| {
                    let name = path.clone()
                        + &metadata.text(table::METHOD_DEF, method, 3).unwrap_or_default();
                    let written = || {
                        method_name(metadata, token(table::METHOD_DEF, method), Generics::default())
                    };
                    matches(&name)
                        || name.contains(".<") && written().is_some_and(|name| matches(&name.path))
                };
                (author.starts_with(&pattern.prefix) || pattern.prefix.starts_with(author))
                    && metadata.methods_of(row).any(named)
            };
            self.patterns.iter().any(may_match)
        })
    }

    fn matches(&mut self, info: Info, function: Function) -> bool {
        if let Some(&known) = self.functions.get(&function) {
            return known;
        }
        let Some(method) = code::method(info, function) else { return false };
        let paths = match &method {
            Method::Defined(id) if self.suspects(info, id.module) => {
                id.arguments.modules().for_each(|module| self.load(info, module));
                [id.name(&self.loaded), id.compiled_name(&self.loaded)].map(|name| Some(name?.path))
            }
            Method::Named { name, .. } if info.method_id(function, |class| class).is_some() => {
                [name.rsplit_once('(').map(|(path, _)| path.to_owned()), None]
            }
            Method::Defined(_) => [None, None],
            // The JIT puts no hooks in a dynamic method, and its id is soon reused.
            Method::Named { .. } => return false,
        };
        let spellings: Vec<String> =
            paths.into_iter().flatten().flat_map(|path| [without_arguments(&path), path]).collect();
        let mut any = false;
        for (index, pattern) in (0..).zip(&mut self.patterns) {
            if spellings.iter().any(|spelling| pattern.glob.matches(spelling)) {
                any = true;
                if !std::mem::replace(&mut pattern.matched, true) {
                    send(&Message::PatternMatched(index));
                }
            }
        }
        if any {
            send(&Message::Traced { function: function.get(), method });
        }
        self.functions.insert(function, any);
        any
    }
}

/// `Cart<long>.Add<int>` is `Cart.Add`. A name that the compiler made, such as `<Main>$`, is kept.
fn without_arguments(path: &str) -> String {
    let (mut kept, mut depth) = (String::new(), 0);
    for letter in path.chars() {
        match letter {
            '<' if depth > 0 || !(kept.is_empty() || kept.ends_with(['.', '<'])) => depth += 1,
            '>' if depth > 0 => depth -= 1,
            _ if depth == 0 => kept.push(letter),
            _ => {}
        }
    }
    kept
}
