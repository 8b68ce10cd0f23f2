//! Operations on a pipe that give up after a time.

use super::{check, is, own};
use std::io;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::ptr::null;
use std::time::Duration;
use windows_sys::Win32::Foundation::*;
use windows_sys::Win32::System::IO::{CancelIoEx, GetOverlappedResult, OVERLAPPED};
use windows_sys::Win32::System::Threading::*;

/// Starts an operation, and returns its length once it has ended or been cancelled.
pub fn overlapped(
    pipe: &OwnedHandle,
    timeout: Duration,
    start: impl FnOnce(HANDLE, *mut OVERLAPPED) -> i32,
) -> io::Result<usize> {
    // SAFETY: this makes an event with no name.
    let done = unsafe { own(CreateEventW(null(), 1, 0, null()))? };
    let mut operation = OVERLAPPED { hEvent: done.as_raw_handle(), ..Default::default() };
    let (pipe, operation, mut len) = (pipe.as_raw_handle(), &raw mut operation, 0);
    let ended = match check(start(pipe, operation)) {
        Err(error) if !is(&error, ERROR_IO_PENDING) => Err(error),
        // SAFETY: the operation has started, and the last call waits until the system is done with it.
        started => unsafe {
            if started.is_err() && !is_set_within(&done, timeout) {
                CancelIoEx(pipe, operation);
            }
            check(GetOverlappedResult(pipe, operation, &mut len, 1))
        },
    };
    ended.map(|()| len as usize).map_err(|error| match error.raw_os_error().unwrap_or(0) as u32 {
        ERROR_OPERATION_ABORTED => io::ErrorKind::TimedOut.into(),
        ERROR_BROKEN_PIPE | ERROR_NO_DATA | ERROR_PIPE_NOT_CONNECTED => {
            io::ErrorKind::UnexpectedEof.into()
        }
        _ => error,
    })
}

pub fn cancel_all(pipe: &OwnedHandle) {
    // SAFETY: the handle is open.
    unsafe { CancelIoEx(pipe.as_raw_handle(), null()) };
}

/// A plain timeout is rounded up to the system's tick of 15.6 ms, and this wait paces the sampler.
/// A high-resolution timer is exact, and does not change the tick for the program.
fn is_set_within(event: &OwnedHandle, timeout: Duration) -> bool {
    const EXACT: u32 = CREATE_WAITABLE_TIMER_HIGH_RESOLUTION;
    let relative = -i64::try_from(timeout.as_nanos() / 100).unwrap_or(i64::MAX);
    // SAFETY: every handle is open, and every pointer is to a local.
    unsafe {
        let timer = own(CreateWaitableTimerExW(null(), null(), EXACT, TIMER_ALL_ACCESS)).ok();
        let set = |timer: &HANDLE| SetWaitableTimer(*timer, &relative, 0, None, null(), 0) != 0;
        let woken = match timer.as_ref().map(AsRawHandle::as_raw_handle).filter(set) {
            Some(timer) => {
                WaitForMultipleObjects(2, [event.as_raw_handle(), timer].as_ptr(), 0, INFINITE)
            }
            None => {
                let ms = timeout.as_micros().div_ceil(1000).try_into().unwrap_or(INFINITE);
                WaitForSingleObject(event.as_raw_handle(), ms)
            }
        };
        woken == WAIT_OBJECT_0
    }
}
