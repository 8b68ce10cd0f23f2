// What the `interop`, `signals`, `fork` and `faults` scenarios call. Built without frame pointers.

#ifndef _WIN32
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>
#endif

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

#ifndef _WIN32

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

static void *work_briefly(void *nothing) {
    interop_spin(2);
    return nothing;
}

void run_brief_threads(int count) {
    for (pthread_t thread; count-- > 0 && pthread_create(&thread, 0, work_briefly, 0) == 0;) pthread_join(thread, 0);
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

// Memory below which nothing can be written, so that an overflow is fatal and not silent.
static char *fenced(size_t bytes) {
    char *start = mmap(0, bytes + 65536, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(start + 65536, bytes, PROT_READ | PROT_WRITE);
    return start + 65536;
}

// The runtime stops threads with SIGRTMIN, which can reach one that has just left managed code. On a
// stack with no room for it, it kills the program with no profiler near. So such code blocks it.
static sigset_t suspension(void) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGRTMIN);
    return set;
}

static void install(int number, void (*handler)(int, siginfo_t *, void *)) {
    struct sigaction action = {.sa_sigaction = handler, .sa_mask = suspension(), .sa_flags = SA_SIGINFO | SA_ONSTACK};
    sigaction(number, &action, 0);
}

// Runs for about a millisecond, with too little left of the stack at `bottom` for a signal's frame.
__attribute__((noinline)) static void spin_near(char *bottom) {
    volatile char used[(char *)__builtin_frame_address(0) - bottom - 512];
    for (int i = 0; i < 1000000; i++) used[0] = (char)i;
    (void)used[0];
}

enum { STACK_BYTES = 256 << 10 };
static __thread char *signal_stack;

void use_own_signal_stack(void) {
    signal_stack = fenced(STACK_BYTES);
    sigaltstack(&(stack_t){.ss_sp = signal_stack, .ss_size = STACK_BYTES}, 0);
}

static void on_sigusr2(int number, siginfo_t *info, void *context) { spin_near(signal_stack); }

void handle_on_a_full_stack(void) { install(SIGUSR2, on_sigusr2); }
void raise_sigusr2(void) { raise(SIGUSR2); }

int sigusr2_masks_another_signal(void) {
    struct sigaction action;
    sigaction(SIGUSR2, 0, &action);
    for (int number = 1; number <= SIGRTMAX; number++)
        if (number != SIGRTMIN && sigismember(&action.sa_mask, number) == 1) return 1;
    return 0;
}

void *fault_handler(void) {
    struct sigaction action;
    sigaction(SIGSEGV, 0, &action);
    return action.sa_sigaction;
}

int blocks_sigurg(void) {
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, 0, &blocked);
    return sigismember(&blocked, SIGURG);
}

// What a crash reporter does: it sees each fault first, and passes it on to the runtime.
static struct sigaction runtimes;

static void pass_on(int number, siginfo_t *info, void *context) { runtimes.sa_sigaction(number, info, context); }

void report_crashes(void) {
    if (!runtimes.sa_sigaction) sigaction(SIGSEGV, 0, &runtimes);
    install(SIGSEGV, pass_on);
}

// A handler that never returns, and so never puts the thread's mask back.
static __thread jmp_buf way_out;

static void jump(int number, siginfo_t *info, void *context) { _longjmp(way_out, 1); }

void handle_by_jumping(void) {
    sigaction(SIGUSR1, &(struct sigaction){.sa_sigaction = jump, .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER}, 0);
}

void jump_out_of_a_handler(void) {
    if (_setjmp(way_out) == 0) raise(SIGUSR1);
}

// What a library written in Go does: it takes SIGURG, and runs its code on tiny stacks.
static void ignore(int number, siginfo_t *info, void *context) {}

void take_sigurg(void) { install(SIGURG, ignore); }

// It also moves the runtime's handler for stops to the signal stack.
void move_suspension(void) {
    struct sigaction action;
    sigaction(SIGRTMIN, 0, &action);
    action.sa_flags |= SA_ONSTACK;
    sigaction(SIGRTMIN, &action, 0);
}

static __thread char *tiny_stack;

static void coroutine(void) { spin_near(tiny_stack); }

void run_unguarded_on_a_tiny_stack(void) {
    ucontext_t caller, callee;
    if (!tiny_stack) tiny_stack = fenced(4096);
    getcontext(&callee);
    callee.uc_stack = (stack_t){.ss_sp = tiny_stack, .ss_size = 4096};
    callee.uc_link = &caller;
    makecontext(&callee, coroutine, 0);
    swapcontext(&caller, &callee);
}

void run_on_a_tiny_stack(void) {
    sigset_t held = suspension();
    pthread_sigmask(SIG_BLOCK, &held, 0);
    run_unguarded_on_a_tiny_stack();
    pthread_sigmask(SIG_UNBLOCK, &held, 0);
}

void block_sigurg(void) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGURG);
    pthread_sigmask(SIG_BLOCK, &set, 0);
}

// A signal stack with just `room` bytes below the frame that the kernel puts there.
static char *below_frame;

static void measure(int number, siginfo_t *info, void *context) { below_frame = __builtin_frame_address(0); }

void use_small_signal_stack(int room) {
    use_own_signal_stack();
    install(SIGUSR2, measure);
    raise(SIGUSR2);
    size_t bytes = signal_stack + STACK_BYTES - below_frame + room;
    if (sigaltstack(&(stack_t){.ss_sp = signal_stack, .ss_size = bytes}, 0) != 0) _exit(1);
}

#endif
