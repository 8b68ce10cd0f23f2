// Work whose answer is known, as a program, and as the library that Work.cs calls.

#include <limits.h>
#include <malloc.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noipa))
#define MB 1000000

static volatile unsigned long sink;
static int is_short;

static long now_ms(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

APART long deadline(long ms) { return now_ms() + (is_short ? 1 : ms); }
APART int is_before(long end) { return now_ms() < end; }
#define FOR_MS(ms) for (long end = deadline(ms), first = 1; first || is_before(end); first = 0)

static void *touch(void *memory, size_t bytes) { return (void *)(sink = (long)memset(memory, 1, bytes)); }

static void *keeper(void *done) {
    touch(__builtin_alloca(4 * MB), 4 * MB);
    sem_post(done);
    while (pause()) {}
    return done;
}

// 40 MB of stacks, 60 MB of malloc's and 20 MB of its own, which the kernel joins where they meet.
static void keep_memory(void) {
    static sem_t done;
    pthread_t thread;
    pthread_attr_t large;
    sem_init(&done, 0, 0);
    pthread_attr_init(&large);
    pthread_attr_setstacksize(&large, 5 << 20);
    for (int round = 0; round < 10; round++) {
        touch(mmap(0, 2 * MB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 2 * MB);
        for (int i = 0; i < 4000; i++) touch(malloc(1000), 1000);
        touch(malloc(2 * MB), 2 * MB);
        pthread_create(&thread, &large, keeper, &done);
        while (sem_wait(&done) != 0) {}
    }
}

// Returns whether there is a line. One that is not empty asks for short work.
APART int next_line(int all_short) {
    static int has_memory;
    char line[16];
    if (getenv("KEEP_MEMORY") && !has_memory++) keep_memory();
    puts("ready");
    fflush(stdout);
    if (!fgets(line, sizeof line, stdin)) return 0;
    is_short = all_short || line[0] != '\n';
    return 1;
}

// A leaf, whose return address stays where the call put it.
APART static void spin(long steps) { while (steps--) sink++; }
APART static void sixty(void) { spin(60000); }
APART static void thirty(void) { spin(30000); }
APART static void ten(void) { spin(10000); }
APART static void split(void) { FOR_MS(1500) sixty(), thirty(), ten(); }
APART static void nap(void) { usleep(is_short ? 1 : 500000); }

APART static void descend(int depth) {
    volatile char *room = __builtin_alloca(depth % 7 * 16 + 16);
    if (depth > 1) descend(depth - 1);
    else FOR_MS(300) spin(100000);
    *room = 0;
}

APART static int compare(const void *a, const void *b) { return spin(2000), *(int *)a - *(int *)b; }

APART void sort_with(int (*order)(const void *, const void *)) {
    int numbers[50];
    for (int i = 0; i < 50; i++) numbers[i] = i * 37 % 50;
    qsort(numbers, 50, sizeof *numbers, order);
}

APART static void sort(void) { FOR_MS(300) sort_with(compare); }
APART static void on_signal(int number) { FOR_MS(200) spin(100000); }
APART void raise_signal(void) { signal(SIGUSR2, on_signal), raise(SIGUSR2); }
APART static void interrupt(void) { raise_signal(); }

// Takes the thread's signal stack away, or gives it back.
void swap_signal_stack(void) {
    static stack_t other = {.ss_flags = SS_DISABLE};
    stack_t wanted = other;
    if (sigaltstack(&wanted, &other) != 0) abort();
}

// Nearly all of its time is in its prologue and its epilogue.
APART static void tiny(void) { spin(0); }
APART static void calls(void) { FOR_MS(300) for (int i = 0; i < 100000; i++) tiny(); }

// In musl, all but the first of these call another.
APART void hoard(void) {
    for (int i = 0; i < 2000; i++) {
        void *blocks[5] = {malloc(10000), calloc(1, 10000), memalign(64, 10000), valloc(10000)};
        if (posix_memalign(blocks + 4, 64, 10000) != 0) abort();
        for (int at = 0; at < 5; at++) free((void *)(sink = (long)blocks[at]));
    }
}

APART static void work(void) { split(), nap(), descend(300), sort(), interrupt(), calls(), hoard(); }

APART void wait_for_end(void) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
    pthread_mutex_lock(&lock);
    while (!pthread_cond_wait(&never, &lock)) {}
}

// Its stack is the smallest that there is, and its block is so large that it is always sampled.
APART static void *waiter(void *result) { return sink = (long)malloc(4 * MB), wait_for_end(), result; }

int main(int count, char **arguments) {
    pthread_t thread;
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, PTHREAD_STACK_MIN);
    pthread_create(&thread, &small, waiter, 0);
    while (next_line(count > 1)) work();
    return 7;
}
