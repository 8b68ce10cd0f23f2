//! Windows cannot preload a library, so a program links the hook, and finds it on PATH.

#![allow(unsafe_code)]

use crate::OrderError;
use ar_archive_writer::{COFFShortExport, MachineTypes, write_import_library};
use flarewalk_windows::Section;
use object::read::pe::PeFile64;
use object::{LittleEndian as LE, ReadCache};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::ptr::NonNull;
use std::time::Duration;
use windows_sys::Win32::System::Console::SetConsoleCtrlHandler;

pub const HOOK_NAME: &str = "flarewalk-order.dll";
pub const KEEP_NAMES: &str =
    "link it with /DEBUG and keep the PDB of that same build beside it, or with MinGW leave out -s";
pub const LOAD_HOOK: &str = "it must be a 64-bit program that can start, instrumented, and linked with \
    the flarewalk-order.lib that `flarewalk order --hook FOLDER` writes";
const ENTRY_POINTS: [&str; 4] = [
    "__cyg_profile_func_enter",
    "__cyg_profile_func_enter_bare",
    "__cyg_profile_func_exit",
    "_penter",
];

/// Writes the hook and the library to link it by, and returns their paths.
pub fn write_hook(folder: &Path, hook: &[u8]) -> io::Result<[PathBuf; 2]> {
    let export = |name: &str| COFFShortExport {
        name: name.into(),
        ext_name: None,
        symbol_name: None,
        import_name: None,
        export_as: None,
        ordinal: 0,
        noname: false,
        data: false,
        private: false,
        constant: false,
    };
    let (exports, mut imports) = (ENTRY_POINTS.map(export), io::Cursor::new(Vec::new()));
    write_import_library(&mut imports, HOOK_NAME, &exports, MachineTypes::AMD64, false, true, &[])?;
    let paths = [folder.join(HOOK_NAME).with_extension("lib"), folder.join(HOOK_NAME)];
    fs::create_dir_all(folder)?;
    fs::write(&paths[0], imports.into_inner())?;
    fs::write(&paths[1], hook).map(|()| paths)
}

pub struct Shared {
    pub place: String,
    section: Section,
}

impl Shared {
    pub fn create(len: usize) -> io::Result<Self> {
        let place = format!(r"Local\flarewalk-order-{:016x}", RandomState::new().hash_one(0));
        Ok(Self { section: Section::create(Some(&place), len)?, place })
    }

    pub fn memory(&self) -> NonNull<u8> {
        self.section.memory()
    }
}

pub struct Relay;

pub fn spawn(command: &mut Command, hook: &Path) -> Result<(Child, Relay), OrderError> {
    extern "system" fn ignore(_event: u32) -> i32 {
        1
    }
    // The hook's file is named after its content, and a program asks for the one name.
    let folder = hook.with_extension("");
    fs::create_dir_all(&folder)?;
    if let Err(error) = fs::hard_link(hook, folder.join(HOOK_NAME))
        && error.kind() != io::ErrorKind::AlreadyExists
    {
        return Err(error.into());
    }
    let mut path = folder.into_os_string();
    path.extend([";".as_ref(), std::env::var_os("PATH").unwrap_or_default().as_os_str()]);
    // SAFETY: the handler is a function of this program. The program gets Ctrl-C from the console.
    unsafe { SetConsoleCtrlHandler(Some(ignore), 1) };
    let child = command.env("PATH", path).spawn();
    Ok((child.map_err(|error| OrderError::Launch(command.get_program().into(), error))?, Relay))
}

impl Relay {
    pub fn wait(&self, _: &Child, wait_ms: u8) -> io::Result<()> {
        std::thread::sleep(Duration::from_millis(wait_ms.into()));
        Ok(())
    }
}

pub fn has_stamp(file: &File, stamp: [u64; 5]) -> bool {
    PeFile64::parse(&ReadCache::new(file)).is_ok_and(|pe| {
        let (header, optional) = (pe.nt_headers().file_header, pe.nt_headers().optional_header);
        let fields = [header.time_date_stamp, optional.size_of_image, optional.check_sum];
        stamp[..3] == fields.map(|field| u64::from(field.get(LE)))
    })
}

pub fn path_of(bytes: Vec<u8>) -> PathBuf {
    String::from_utf8_lossy(&bytes).into_owned().into()
}

pub fn find_program(program: &OsStr) -> PathBuf {
    flarewalk_windows::find_program(program).unwrap_or_else(|| program.into())
}
