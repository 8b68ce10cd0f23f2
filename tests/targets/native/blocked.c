// Blocks below frames of every awkward shape, so that its stack is known.
#include <alloca.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define KEEP __attribute__((noinline))
// Stops a call from becoming a jump.
#define AFTER __asm__ volatile("" ::: "memory")

static volatile int size = 4000;

static inline __attribute__((always_inline)) void inlined_wait(void) {
    char byte;
    if (write(1, "ready\n", 6) == 6 && read(0, &byte, 1) < 0) _exit(1);
}

// Leaves old return addresses where the next frame will be.
KEEP static void litter(int depth) {
    char text[64];
    snprintf(text, sizeof text, "%f", 1.0 * depth);
    if (depth) litter(depth - 1);
    AFTER;
}

KEEP static void with_alloca(void) {
    litter(20);
    char *room = alloca(size);
    __asm__ volatile("" ::"r"(room) : "memory");
    inlined_wait();
    AFTER;
}

KEEP static void with_locals(void) {
    char room[16384];
    __asm__ volatile("" ::"r"(room) : "memory");
    with_alloca();
    AFTER;
}

KEEP static void handler(int signal) {
    (void)signal;
    with_locals();
    AFTER;
}

KEEP void exported(void) {
    raise(SIGUSR1);
    AFTER;
}

int main(void) {
    signal(SIGUSR1, handler);
    exported();
    return 0;
}
