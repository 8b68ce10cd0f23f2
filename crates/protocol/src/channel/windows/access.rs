//! Who may use a pipe: its user, administrators, the system, and an account that is named.

use super::{check, own, wide};
use std::io;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::ptr::{null, null_mut};
use windows_sys::Win32::Foundation::LocalFree;
use windows_sys::Win32::Security::Authorization::*;
use windows_sys::Win32::Security::*;
use windows_sys::Win32::Storage::FileSystem::{
    FILE_GENERIC_READ, FILE_WRITE_ATTRIBUTES, FILE_WRITE_DATA,
};
use windows_sys::Win32::System::Threading::{GetCurrentProcess, OpenProcessToken};

const ADMINISTRATORS: &str = "S-1-5-32-544";
const SYSTEM: &str = "S-1-5-18";

/// The general right to write would include that of making an instance, and so of posing as the listener.
pub const TO_CONNECT: u32 = FILE_GENERIC_READ | FILE_WRITE_DATA | FILE_WRITE_ATTRIBUTES;

/// Whether this process has an administrator's rights.
pub fn is_elevated() -> bool {
    let (mut id, mut len, mut is_member) = ([0u32; 17], SECURITY_MAX_SID_SIZE, 0);
    let id = id.as_mut_ptr().cast();
    // SAFETY: the buffer has room for the longest id, and the other pointers are to locals.
    unsafe {
        CreateWellKnownSid(WinBuiltinAdministratorsSid, null_mut(), id, &mut len) != 0
            && CheckTokenMembership(null_mut(), id, &mut is_member) != 0
            && is_member != 0
    }
}

/// In the language of security descriptors. Only an administrator can make that group the owner,
/// so an agent under any account can trust such a pipe.
pub fn rules(guest: Option<&str>) -> io::Result<String> {
    let user = current_user()?;
    let allowed = [&user, ADMINISTRATORS, SYSTEM].map(|who| format!("(A;;GA;;;{who})")).concat();
    let guest = guest.map(look_up).transpose()?.map(|who| format!("(A;;{TO_CONNECT:#x};;;{who})"));
    let owner = if is_elevated() { ADMINISTRATORS } else { &user };
    Ok(format!("O:{owner}D:P{allowed}{}", guest.unwrap_or_default()))
}

fn look_up(account: &str) -> io::Result<String> {
    // Services go by these names, which Windows looks up only in the system's language.
    match account.rsplit('\\').next().unwrap_or_default().replace(' ', "").to_lowercase().as_str() {
        "localsystem" => return Ok(SYSTEM.into()),
        "localservice" => return Ok("S-1-5-19".into()),
        "networkservice" => return Ok("S-1-5-20".into()),
        _ => {}
    }
    let (mut id, mut len, mut kind) = ([0u32; 17], SECURITY_MAX_SID_SIZE, 0);
    let (mut domain, mut domain_len) = ([0u16; 256], 256);
    let (name, id, domain) = (wide(account), id.as_mut_ptr().cast(), domain.as_mut_ptr());
    // SAFETY: the name ends with a zero, and each buffer has the length that is given.
    unsafe {
        match LookupAccountNameW(
            null(),
            name.as_ptr(),
            id,
            &mut len,
            domain,
            &mut domain_len,
            &mut kind,
        ) {
            0 => Err(io::ErrorKind::NotFound.into()),
            _ => spell(id),
        }
    }
}

/// A security descriptor.
pub struct Private(PSECURITY_DESCRIPTOR);

impl Private {
    pub fn new(rules: &str) -> io::Result<Self> {
        let text = wide(rules);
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_guest_can_connect_but_not_listen_and_nobody_else_is_named() {
        let (plain, shared) = (rules(None).unwrap(), rules(Some(r"NT AUTHORITY\NetworkService")));
        assert_eq!(shared.unwrap(), format!("{plain}(A;;0x12018b;;;S-1-5-20)"));
        assert_eq!(plain.matches("(A;").count(), 3);
        assert_eq!(plain.starts_with(&format!("O:{ADMINISTRATORS}D:P")), is_elevated());
        assert_eq!(rules(Some("no such account")).unwrap_err().kind(), io::ErrorKind::NotFound);
    }
}
