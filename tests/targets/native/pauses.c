// For the benchmark: spins on the clock beside one sleeping thread, and reports the gaps that it saw.
// With an argument, it gets SIGALRM that often, in microseconds, for gdb to stop at.
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

enum { SHORTEST_GAP_NS = 1000, MOST_STOPS = 100000 };
static const long LENGTH_NS = 3000000000;

static long now_ns(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

// A stop counts as a voluntary switch. An interrupt or a preemption does not.
static long switches(void) {
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw;
}

static void *idle(void *unused) {
    for (;;) pause();
    return unused;
}

static int ascending(const void *one, const void *other) {
    return (*(long *)one > *(long *)other) - (*(long *)one < *(long *)other);
}

int main(int count, char **words) {
    static long stops[MOST_STOPS];
    pthread_t thread;
    pthread_create(&thread, NULL, idle, NULL);
    signal(SIGALRM, SIG_IGN);
    if (count > 1) ualarm(atol(words[1]), atol(words[1]));

    long lost = 0, stopped = 0, seen = switches(), start = now_ns();
    for (long last = start; last - start < LENGTH_NS;) {
        long now = now_ns(), gap = now - last;
        if (gap >= SHORTEST_GAP_NS) {
            long before = seen;
            lost += gap;
            if ((seen = switches()) != before && stopped < MOST_STOPS) stops[stopped++] = gap;
            now = now_ns();
        }
        last = now;
    }
    ualarm(0, 0);
    qsort(stops, stopped, sizeof *stops, ascending);
    printf("\nstops=%ld\nmedian_ns=%ld\n", stopped, stops[stopped / 2]);
    printf("p90_ns=%ld\nlost_ns=%ld\nlength_ns=%ld\n", stops[stopped * 9 / 10], lost, LENGTH_NS);
    return 0;
}
