// Runs coroutines whose stacks lie side by side, with no guard pages, below the calling thread's.

#include <sys/mman.h>
#include <ucontext.h>

enum { COUNT = 256, STACK_BYTES = 256 << 10 };

static ucontext_t scheduler, coroutines[COUNT];
static int current;

void coroutine_spin(int milliseconds);

static void body(void) {
    for (;;) {
        coroutine_spin(2);
        swapcontext(&coroutines[current], &scheduler);
    }
}

__attribute__((noinline)) static void create(ucontext_t *coroutine) {
    getcontext(coroutine);
    coroutine->uc_stack.ss_sp = mmap(0, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    coroutine->uc_stack.ss_size = STACK_BYTES;
    makecontext(coroutine, body, 0);
}

void run_coroutines(void) {
    for (int i = 0; i < COUNT; i++) create(&coroutines[i]);
    for (int turn = 0; turn < 2 * COUNT; turn++) swapcontext(&scheduler, &coroutines[current = turn % COUNT]);
}
