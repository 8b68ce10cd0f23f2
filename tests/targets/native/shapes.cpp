// Spends CPU time below libc, a signal handler, a loaded library and very deep frames.
#include <csignal>
#include <cstdlib>
#include <ctime>
#include <dlfcn.h>

#define KEEP __attribute__((noinline))
#define AFTER __asm__ volatile("" ::: "memory")

namespace shop {

template <typename Count> struct Cart {
    __attribute__((always_inline)) static void add(Count steps) {
        for (volatile Count step = 0; step < steps; step = step + 1) {}
    }
};

KEEP void work() {
    for (clock_t end = clock() + CLOCKS_PER_SEC / 5; clock() < end;) Cart<long>::add(30000000);
}

KEEP int compare(const void *, const void *) {
    work();
    return 0;
}

KEEP void sort() {
    int items[2] = {};
    qsort(items, 2, sizeof(int), compare);
    AFTER;
}

KEEP void handle(int) {
    work();
    AFTER;
}

KEEP void interrupt() {
    signal(SIGUSR1, handle);
    raise(SIGUSR1);
    AFTER;
}

KEEP void load(const char *path) {
    void *library = dlopen(path, RTLD_NOW);
    reinterpret_cast<void (*)(void (*)())>(dlsym(library, "call_back"))(work);
    dlclose(library);
}

template <int Bytes> KEEP void descend(int depth) {
    char locals[Bytes];
    __asm__ volatile("" ::"r"(locals) : "memory");
    depth > 1 ? descend<Bytes>(depth - 1) : work();
    AFTER;
}

}

int main(int count, char **words) {
    shop::sort();
    shop::interrupt();
    for (int index = 1; index < count; index++) shop::load(words[index]);
    shop::descend<8>(10000);
    shop::descend<16384>(50);
}
