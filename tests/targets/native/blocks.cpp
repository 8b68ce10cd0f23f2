// Allocates in every way, at sites whose sizes are known. The argument says what to do.
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <dlfcn.h>
#include <new>
#include <string>
#include <sys/mman.h>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>
#include <vector>

#define SITE extern "C" __attribute__((noipa))
const size_t MB = 1000000, TOTAL = 100 * MB, BLOCK = 40000, PAGE = 4096;
void *volatile sink;

SITE void keep_small() { for (size_t i = 0; i < TOTAL / 500; i++) sink = malloc(500); }
SITE void keep_zeroed() { for (size_t i = 0; i < TOTAL / MB; i++) sink = calloc(1000, 1000); }
SITE void keep_aligned() { for (size_t i = 0; i < TOTAL / BLOCK; i++) if (posix_memalign((void **)&sink, 256, BLOCK)) abort(); }
SITE void keep_objects() { for (size_t i = 0; i < TOTAL / BLOCK; i++) sink = new char[BLOCK]; }
SITE void keep_grown() { for (size_t i = 0; i < TOTAL / BLOCK; i++) sink = realloc(sink = malloc(BLOCK / 2), BLOCK); }
SITE void keep_in_child() { for (size_t i = 0; i < TOTAL / BLOCK; i++) sink = malloc(BLOCK); }

SITE void keep_mapped() {
    for (size_t i = 0; i < TOTAL / (100 * PAGE); i++) {
        char *start = (char *)mmap(0, 300 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        munmap(start + 50 * PAGE, 200 * PAGE);
    }
}

SITE void churn() { for (size_t i = 0; i < 40 * TOTAL / 1000; i++) free(sink = malloc(1000)); }

SITE void hand_over() {
    std::vector<char *> blocks;
    for (size_t i = 0; i < TOTAL / BLOCK; i++) blocks.push_back(new char[BLOCK]);
    std::thread([&] { for (char *block : blocks) delete[] block; }).join();
}

int sites() {
    churn(), keep_small(), keep_zeroed(), keep_aligned(), keep_objects(), keep_grown(), keep_mapped(), hand_over();
    if (!dlopen("./libkeeper.so", RTLD_LAZY)) return 1;
    if (fork() == 0) {
        keep_in_child();
        // Long enough for it to be found, even after a round that has spent 200 ms on the ring.
        while (clock() < CLOCKS_PER_SEC / 2) {}
        _exit(0);
    }
    return wait(0) < 0;
}

struct Farewell { ~Farewell() { free(sink = malloc(MB)); } };
void on_alarm(int) { munmap(mmap(0, MB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), MB); }

// Threads that end, signals, forks and failures, all while samples are taken.
int awkward() {
    int faults = 0;
    signal(SIGALRM, on_alarm);
    ualarm(200, 200);
    for (int round = 0; round < 100; round++) {
        std::vector<std::thread> threads;
        for (int i = 0; i < 4; i++) threads.emplace_back([&] {
            thread_local Farewell farewell;
            for (int j = 0; j < 500; j++) {
                errno = EDOM;
                char *block = (char *)malloc(BLOCK);
                if (errno != EDOM) __atomic_fetch_add(&faults, 1, __ATOMIC_RELAXED);
                free(sink = block);
            }
        });
        int status = 0;
        if (fork() == 0) free(sink = malloc(MB)), _exit(!sink);
        while (wait(&status) < 0 && errno == EINTR) {}
        faults += status != 0;
        // mimalloc's `new` aborts where the others throw.
        if (!dlsym(RTLD_DEFAULT, "mi_malloc")) try { sink = new char[(size_t)1 << 60], faults++; } catch (std::bad_alloc &) {}
        for (auto &thread : threads) thread.join();
    }
    ualarm(0, 0);
    printf("faults=%d\n", faults);
    return 0;
}

// 30 MB used and 30 free in an arena, 40 in large blocks, 20 mapped by hand, and 4 of stack.
int parts() {
    std::thread([] {
        std::vector<void *> blocks;
        for (size_t i = 0; i < 60 * MB / 4000; i++) blocks.push_back(memset(malloc(4000), 1, 4000));
        for (size_t i = 0; i < blocks.size(); i += 2) free(blocks[i]);
        sink = memset(mmap(0, 20 * MB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1, 20 * MB);
        for (int i = 0; i < 40; i++) sink = memset(malloc(MB), 1, MB);
        sink = memset(alloca(4 * MB), 1, 4 * MB);
        printf("ready=%d\n", getpid());
        fflush(stdout);
        getchar();
    }).join();
    return 0;
}

// Blocks so small that hardly one is sampled, of which many are alive at once.
int pairs(long count) {
    static void *held[4096];
    timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (long i = 0; i < count; i++) free(held[i % 4096]), held[i % 4096] = malloc(16);
    clock_gettime(CLOCK_MONOTONIC, &end);
    printf("ps=%.0f\n", ((end.tv_sec - start.tv_sec) * 1e12 + (end.tv_nsec - start.tv_nsec) * 1e3) / count);
    return 0;
}

int main(int, char **arguments) {
    std::string mode = arguments[1];
    return mode == "sites" ? sites() : mode == "awkward" ? awkward() : mode == "parts" ? parts() : pairs(atol(arguments[2]));
}
