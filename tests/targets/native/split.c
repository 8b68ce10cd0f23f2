// Three threads whose time is known: one divides its CPU 60:30:10, one sleeps, one starts late.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define KEEP __attribute__((noinline))

static long now_us(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000 + time.tv_nsec / 1000;
}

static inline __attribute__((always_inline)) void spin(long steps) {
    for (volatile long step = 0; step < steps; step++) {}
}

KEEP static void sixty(void) { spin(60000); }
KEEP static void thirty(void) { spin(30000); }
KEEP static void ten(void) { spin(10000); }

KEEP static void *sleeper(void *wake) {
    pthread_setname_np(pthread_self(), "sleeper");
    long start = now_us(CLOCK_MONOTONIC);
    char byte;
    if (read(*(int *)wake, &byte, 1) == 1) printf("sleeper_us=%ld\n", now_us(CLOCK_MONOTONIC) - start);
    return NULL;
}

KEEP static void *latecomer(void *unused) {
    pthread_setname_np(pthread_self(), "latecomer");
    while (now_us(CLOCK_THREAD_CPUTIME_ID) < 200000) spin(30000000);
    return unused;
}

int main(int count, char **words) {
    long budget_us = count > 1 ? atol(words[1]) * 1000 : 0;
    int wake[2];
    pthread_t asleep, late;
    if (pipe(wake)) return 1;
    pthread_create(&asleep, NULL, sleeper, wake);
    // Reading a CPU clock invites preemption, which draws samples on a busy machine, so it is rare.
    for (long round = 0; round % 256 || now_us(CLOCK_THREAD_CPUTIME_ID) < budget_us; round++) {
        sixty();
        thirty();
        ten();
    }
    pthread_create(&late, NULL, latecomer, NULL);
    pthread_join(late, NULL);
    if (write(wake[1], "", 1) != 1) return 1;
    pthread_join(asleep, NULL);
    printf("cpu_us=%ld\n", now_us(CLOCK_PROCESS_CPUTIME_ID));
    return 0;
}
