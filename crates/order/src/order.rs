//! Names the first calls, and splits them by module.

use crate::binary::Binary;
use crate::log::FirstCall;
use crate::{Format, OrderError};
use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// The result of a capture.
pub struct Order {
    /// The main program first, then the rest as they were first called. Never empty.
    pub modules: Vec<ModuleOrder>,
    /// Why other instrumented modules have no list.
    pub skipped: Vec<OrderError>,
    /// Functions that are in no list, for want of a file or of room in the log.
    pub lost: u64,
    /// Those that are in none for want of a symbol.
    pub unnamed: u64,
}

pub struct ModuleOrder {
    pub path: PathBuf,
    is_program: bool,
    functions: Vec<Vec<String>>,
    listed: HashSet<String>,
}

/// A module of the log, by its index there.
pub(crate) type Module = Result<(PathBuf, Binary), OrderError>;

impl Order {
    pub(crate) fn new(
        calls: &[FirstCall],
        modules: Vec<Module>,
        program: &Path,
        lost: u64,
    ) -> Self {
        let mut lists: Vec<ModuleOrder> = Vec::new();
        let mut unnamed = 0;
        let module = |index: usize| modules.get(index).and_then(|module| module.as_ref().ok());
        for call in calls {
            let Some(home) = module(call.module()) else { continue };
            let function = home.1.function(call.offset());
            // A function that was inlined from a library's header has its address in that library.
            let owner = match function {
                Some(function) if function.imported => {
                    module(call.caller_module()).filter(|_| call.caller_module() != call.module())
                }
                _ => Some(home),
            };
            let Some((path, binary)) = owner.filter(|(_, binary)| binary.imports_hook) else {
                continue;
            };
            let Some(function) = function else {
                unnamed += 1;
                continue;
            };
            let index =
                lists.iter().position(|list| list.path.as_os_str() == path).unwrap_or_else(|| {
                    lists.push(ModuleOrder {
                        path: path.clone(),
                        is_program: binary.has_interpreter,
                        functions: Vec::new(),
                        listed: HashSet::new(),
                    });
                    lists.len() - 1
                });
            if lists[index].listed.insert(function.names[0].clone()) {
                lists[index].functions.push(function.names.clone());
            }
        }
        let main = (lists.iter().position(|list| list.path == program))
            .or_else(|| lists.iter().position(|list| list.is_program));
        if let Some(main) = main {
            lists[..=main].rotate_right(1);
        }
        Self {
            modules: lists,
            skipped: modules.into_iter().filter_map(Result::err).collect(),
            lost,
            unnamed,
        }
    }

    /// Where each module's list goes: the first to `output`, such as `order.txt`, and the others
    /// beside it, as in `order.libfoo.so.txt`.
    pub fn file_names(&self, output: &Path) -> Vec<PathBuf> {
        let mut names = vec![output.to_owned()];
        for module in &self.modules[1..] {
            let candidates = (1..).map(|copy| {
                let mut name = OsString::from(output.file_stem().unwrap_or_default());
                name.extend([".".as_ref(), module.path.file_name().unwrap_or_default()]);
                if copy > 1 {
                    name.push(format!("-{copy}"));
                }
                name.extend(output.extension().into_iter().flat_map(|end| [".".as_ref(), end]));
                output.with_file_name(name)
            });
            let free = candidates.into_iter().find(|name| !names.contains(name));
            names.extend(free);
        }
        names
    }
}

impl ModuleOrder {
    pub fn function_count(&self) -> usize {
        self.functions.len()
    }

    pub fn render(&self, format: Format) -> String {
        format.render(&self.functions)
    }
}
