/* The binary links the instrumented crates too, and has no use for their counters. */
void __sanitizer_cov_8bit_counters_init(void) {}
