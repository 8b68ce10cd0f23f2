//! Unwinding and names for managed and native stacks.
