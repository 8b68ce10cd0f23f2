// What the `interop`, `signals` and `fork` scenarios call. Built without frame pointers.

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

void interop_spin(int milliseconds);

// Has the symbol that C++ gives `Mixer::stir(void (*)())`.
void stir(void (*callback)(void)) __asm__("_ZN5Mixer4stirEPFvvE");

__attribute__((noinline)) void stir(void (*callback)(void)) { callback(); }

__attribute__((noinline)) void descend(int frames, void (*callback)(void)) {
    volatile char locals[16384];
    locals[0] = 0;
    if (frames > 1) descend(frames - 1, callback);
    else stir(callback);
    locals[frames] = locals[0];
}

static volatile sig_atomic_t seen;

static void on_sigprof(int number) {
    (void)number;
    seen++;
}

void count_sigprof(void) { signal(SIGPROF, on_sigprof); }
void raise_sigprof(void) { raise(SIGPROF); }
int sigprof_seen(void) { return seen; }

void block_signals(void) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, 0);
}

int fork_and_wait(void) {
    int status = -1;
    pid_t child = fork();
    if (child == 0) {
        interop_spin(100);
        _exit(5);
    }
    waitpid(child, &status, 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}
