// Built several times, with another name for INNER each time.
__attribute__((noinline)) static void INNER(void (*work)(void)) {
    work();
    __asm__ volatile("");
}

void call_back(void (*work)(void)) {
    INNER(work);
    __asm__ volatile("");
}
