//! Zstandard. The reference library is C, so WebAssembly gets one in Rust, which only reads.

use std::io;

#[cfg(not(target_family = "wasm"))]
pub fn compress(plain: &[u8]) -> io::Result<Vec<u8>> {
    zstd::bulk::compress(plain, zstd::DEFAULT_COMPRESSION_LEVEL)
}

#[cfg(not(target_family = "wasm"))]
pub fn decompress(packed: &[u8], most_bytes: usize) -> io::Result<Vec<u8>> {
    zstd::bulk::decompress(packed, most_bytes)
}

#[cfg(target_family = "wasm")]
pub fn compress(_: &[u8]) -> io::Result<Vec<u8>> {
    Err(io::ErrorKind::Unsupported.into())
}

#[cfg(target_family = "wasm")]
pub fn decompress(packed: &[u8], most_bytes: usize) -> io::Result<Vec<u8>> {
    let mut plain = Vec::with_capacity(most_bytes);
    let mut decoder = ruzstd::decoding::FrameDecoder::new();
    decoder.decode_all_to_vec(packed, &mut plain).map_err(io::Error::other)?;
    Ok(plain)
}
