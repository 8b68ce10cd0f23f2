//! The .NET runtime's profiling API, event payloads and diagnostics protocol.
