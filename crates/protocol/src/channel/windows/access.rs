//! Who may use a pipe: its user, administrators and the system.

use super::{check, own, wide};
use std::io;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::ptr::null_mut;
use windows_sys::Win32::Foundation::LocalFree;
use windows_sys::Win32::Security::Authorization::*;
use windows_sys::Win32::Security::*;
use windows_sys::Win32::System::Threading::{GetCurrentProcess, OpenProcessToken};

const ADMINISTRATORS: &str = "S-1-5-32-544";
const SYSTEM: &str = "S-1-5-18";

/// A security descriptor.
pub struct Private(PSECURITY_DESCRIPTOR);

impl Private {
    pub fn new() -> io::Result<Self> {
        let user = current_user()?;
        let allowed = [&user, ADMINISTRATORS, SYSTEM].map(|who| format!("(A;;GA;;;{who})"));
        let text = wide(format!("O:{user}D:P{}", allowed.concat()));
        let mut descriptor = null_mut();
        // SAFETY: the text ends with a zero, and `descriptor` is valid for writes.
        check(unsafe {
            ConvertStringSecurityDescriptorToSecurityDescriptorW(
                text.as_ptr(),
                SDDL_REVISION_1,
                &mut descriptor,
                null_mut(),
            )
        })?;
        Ok(Self(descriptor))
    }

    pub fn attributes(&self) -> SECURITY_ATTRIBUTES {
        SECURITY_ATTRIBUTES {
            nLength: size_of::<SECURITY_ATTRIBUTES>() as u32,
            lpSecurityDescriptor: self.0,
            bInheritHandle: 0,
        }
    }
}

impl Drop for Private {
    fn drop(&mut self) {
        // SAFETY: the system allocated it for `new`.
        unsafe { LocalFree(self.0) };
    }
}

pub fn has_trusted_owner(pipe: &OwnedHandle) -> bool {
    let (mut owner, mut descriptor) = (null_mut(), null_mut());
    // SAFETY: the handle is open. The owner lies in the descriptor, which is freed after its use.
    let owner = unsafe {
        let error = GetSecurityInfo(
            pipe.as_raw_handle(),
            SE_KERNEL_OBJECT,
            OWNER_SECURITY_INFORMATION,
            &mut owner,
            null_mut(),
            null_mut(),
            null_mut(),
            &mut descriptor,
        );
        let owner = (error == 0 && !owner.is_null()).then(|| spell(owner).ok()).flatten();
        LocalFree(descriptor);
        owner
    };
    owner.is_some_and(|owner| {
        owner == ADMINISTRATORS || owner == SYSTEM || current_user().is_ok_and(|user| owner == user)
    })
}

fn current_user() -> io::Result<String> {
    let (mut token, mut buffer, mut len) = (null_mut(), [0u64; 16], 0);
    // SAFETY: the buffer is aligned, and has room for a `TOKEN_USER` and the longest id after it.
    unsafe {
        check(OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &mut token))?;
        let (token, room) = (own(token)?, size_of_val(&buffer) as u32);
        let user = buffer.as_mut_ptr().cast::<TOKEN_USER>();
        check(GetTokenInformation(token.as_raw_handle(), TokenUser, user.cast(), room, &mut len))?;
        spell((*user).User.Sid)
    }
}

/// # Safety
/// `id` is a valid security identifier.
unsafe fn spell(id: PSID) -> io::Result<String> {
    let mut text = null_mut();
    // SAFETY: the system allocates a string that ends with a zero, which is freed after the copy.
    unsafe {
        check(ConvertSidToStringSidA(id, &mut text))?;
        let spelled = std::ffi::CStr::from_ptr(text.cast()).to_string_lossy().into_owned();
        LocalFree(text.cast());
        Ok(spelled)
    }
}
