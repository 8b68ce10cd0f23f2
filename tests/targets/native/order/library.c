// Built several times, with another name for INNER each time.
static volatile int sink;

__attribute__((noinline)) static void INNER(void) { sink++; }
__attribute__((constructor)) static void library_constructor(void) { sink++; }

void library_entry(void) { INNER(); }
