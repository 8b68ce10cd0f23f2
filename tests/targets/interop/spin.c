// Uses CPU time in a function named by -DSPIN, so that each library built from this has its own.

#include <time.h>

static volatile unsigned long sink;

static long thread_cpu_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

// Not exported, so a stripped library has this name only in its debug file.
__attribute__((noinline)) static void hidden_rounds(void) {
    for (int i = 0; i < 200000; i++) sink += i;
}

void SPIN(int milliseconds) {
    long end = thread_cpu_ms() + milliseconds;
    while (thread_cpu_ms() < end) hidden_rounds();
}
