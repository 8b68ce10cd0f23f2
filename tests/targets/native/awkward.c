// Programs whose threads, images or libraries are easy to lose track of.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define KEEP __attribute__((noinline))

static char **rest;
static volatile long sink;

static long now_us(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000 + time.tv_nsec / 1000;
}

KEEP static void burn(long us) {
    for (long end = now_us(CLOCK_THREAD_CPUTIME_ID) + us; now_us(CLOCK_THREAD_CPUTIME_ID) < end;)
        for (int step = 0; step < 100000; step++) sink++;
}

static void say_cpu(void) { printf("cpu_us=%ld\n", now_us(CLOCK_PROCESS_CPUTIME_ID)), fflush(stdout); }

KEEP static void *sleeper(void *unused) { return pause(), unused; }
KEEP static void *busy(void *unused) { return burn(3000000), unused; }

static void crowd(int count) {
    pthread_t thread;
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 64 << 10);
    for (int index = 0; index < count; index++)
        if (pthread_create(&thread, &small, sleeper, NULL)) exit(2);
    pthread_create(&thread, NULL, busy, NULL);
    pthread_join(thread, NULL);
}

KEEP static void *request(void *us) { return burn((long)us), us; }
KEEP static void housekeeping(void) { burn(2500), sink++; }

static void thread_per_request(long us) {
    pthread_t thread;
    for (int round = 0; round < 120; round++) {
        pthread_create(&thread, NULL, request, (void *)us);
        pthread_join(thread, NULL);
        housekeeping();
    }
    say_cpu();
}

KEEP static void *before_exec(void *unused) { return burn(300000), execvp(rest[0], rest), unused; }
KEEP static void after_exec(void) { burn(300000), say_cpu(); }

KEEP static void *survivor(void *main_thread) {
    pthread_join((pthread_t)main_thread, NULL);
    printf("ready=%d\n", getpid()), fflush(stdout);
    for (;;) burn(1000);
}

KEEP static void spawner(void) {
    if (!vfork()) usleep(400000), _exit(0);
    wait(NULL);
}

KEEP static void caller_of_spawner(void) { spawner(), sink++; }

static void brief_burn(void) { burn(3000); }

static void visit(const char *path) {
    void *library = dlopen(path, RTLD_NOW);
    ((void (*)(void (*)(void)))dlsym(library, "call_back"))(brief_burn);
    dlclose(library);
}

KEEP static void visit_one(void) { visit("./one.so"), sink++; }
KEEP static void visit_two(void) { visit("./two.so"), sink++; }

KEEP static void in_kernel(void) {
    static char buffer[1 << 20];
    int random = open("/dev/urandom", O_RDONLY);
    for (long end = now_us(CLOCK_THREAD_CPUTIME_ID) + 600000; now_us(CLOCK_THREAD_CPUTIME_ID) < end;)
        sink += read(random, buffer, sizeof buffer);
}

KEEP static void mostly_asleep(void) {
    burn(20000);
    prctl(PR_SET_DUMPABLE, 0);
    for (int round = 0; round < 10; round++) burn(10000), usleep(90000);
}

int main(int count, char **words) {
    const char *mode = count > 1 ? words[1] : "";
    pthread_t thread;
    rest = words + 2;
    if (!strcmp(mode, "crowd")) crowd(atoi(rest[0]));
    if (!strcmp(mode, "requests")) thread_per_request(atol(rest[0]));
    if (!strcmp(mode, "exec")) before_exec(NULL);
    if (!strcmp(mode, "thread-exec")) burn(200000), pthread_create(&thread, NULL, before_exec, NULL), pause();
    if (!strcmp(mode, "last")) after_exec();
    if (!strcmp(mode, "main-exit")) {
        prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
        pthread_create(&thread, NULL, survivor, (void *)pthread_self());
        pthread_exit(NULL);
    }
    if (!strcmp(mode, "vfork")) caller_of_spawner();
    if (!strcmp(mode, "libraries"))
        for (int round = 0; round < 200; round++) {
            if (round == 150) printf("ready=%d\n", getpid()), fflush(stdout), getchar();
            visit_one(), visit_two();
        }
    if (!strcmp(mode, "kernel")) in_kernel(), burn(600000);
    if (!strcmp(mode, "undumpable")) mostly_asleep();
    return sink < 0;
}
