// Built against musl. With `host`, it starts as a .NET runtime does: it tries to load the profiler
// that the environment names, and goes on whether or not it can. It then works, and waits for its
// input to end.

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static volatile unsigned long sink;

__attribute__((noinline)) static void work(void) {
    // Reading a CPU clock invites preemption, which draws samples on a busy machine, so it is rare.
    while (clock() < CLOCKS_PER_SEC * 3 / 10)
        for (int i = 0; i < 30000000; i++) sink += i;
}

int main(int count, char **arguments) {
    if (count > 1) {
        if (!dlopen("./libcoreclr.so", RTLD_NOW)) return 1;
        const char *profiler = getenv("CORECLR_PROFILER_PATH");
        if (profiler) dlopen(profiler, RTLD_LAZY);
    }
    work();
    printf("ready=%d\n", getpid());
    fflush(stdout);
    while (getchar() != EOF) {}
    return 6;
}
