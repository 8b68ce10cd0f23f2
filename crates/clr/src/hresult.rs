//! The runtime's status codes, and what they mean to a user.

pub type HResult = i32;

pub const OK: HResult = 0;
pub const NO_INTERFACE: HResult = 0x8000_4002_u32 as i32;
pub const FAIL: HResult = 0x8000_4005_u32 as i32;
pub const MODULE_NOT_FOUND: HResult = 0x8007_007E_u32 as i32;
pub const NOT_MANAGED_THREAD: HResult = 0x8013_1355_u32 as i32;
pub const PROFILER_ALREADY_ACTIVE: HResult = 0x8013_136A_u32 as i32;
pub const PROFILER_DETACHING: HResult = 0x8013_1367_u32 as i32;
pub const RUNTIME_UNINITIALIZED: HResult = 0x8013_1371_u32 as i32;
/// From `Initialize`, this unloads the profiler without an error in the runtime's log.
pub const CANCEL_ACTIVATION: HResult = 0x8013_1375_u32 as i32;
/// `CLR_E_SHIM_RUNTIMELOAD`.
pub const NO_FRAMEWORK: HResult = 0x8013_1700_u32 as i32;
pub const NOT_YET_AVAILABLE: HResult = 0x8013_135B_u32 as i32;

/// The cause in plain words, with the cure where there is one.
pub fn explain(code: HResult) -> String {
    let words = match code as u32 {
        0x8013_136A => {
            "another profiler holds the runtime's one profiler slot; stop it, \
             or restart the program with the variables from `flarewalk env`, which load beside it"
        }
        0x8013_1367 => "an earlier profiler is still detaching; try again in a few seconds",
        0x8013_1700 => "the 64-bit .NET Framework 4 did not load here; repair its installation",
        0x8013_136B..=0x8013_136D => {
            "its .NET Framework did not answer; run Flarewalk as an administrator, and see the Application event log"
        }
        0x8013_1371 | 0x8013_135B => "the runtime is still starting; try again in a moment",
        0x8007_007E | 0x8007_0002 | 0x8007_00C1 | 0x8007_045A if cfg!(windows) => {
            "the runtime could not load the agent; the program must be 64-bit, and no policy may forbid unsigned libraries"
        }
        0x8007_007E | 0x8007_0002 | 0x8007_00C1 | 0x8007_045A => {
            "the runtime could not load the agent; its temp folder must allow execution, and the \
             program must be for this processor, with libgcc and with musl or a glibc as new as the one Flarewalk was built for"
        }
        0x8013_1375 | 0x8000_4002 | 0x8013_1368 => {
            "the agent needs .NET 8 or later; upgrade the runtime"
        }
        0x8013_136F | 0x8013_1372 => {
            "the runtime allows this mode only from its start; launch the program with `flarewalk record --`"
        }
        0x8013_1384..=0x8013_1386 | 0x8013_1515 => {
            "the runtime does not take profilers; unset DOTNET_EnableDiagnostics_Profiler, and use .NET 8 or later"
        }
        0x8007_0005 if cfg!(windows) => "access was denied; run as an administrator",
        0x8007_0005 => "access was denied; run as the program's user, or as root",
        0x8007_000E => "the program is out of memory",
        0x8007_05B4 => {
            "the runtime did not answer in time; try again when the program is less busy"
        }
        _ => {
            return format!(
                "the runtime refused for a reason that Flarewalk does not know (HRESULT {code:#010X}); run `flarewalk doctor`"
            );
        }
    };
    words.to_owned()
}
