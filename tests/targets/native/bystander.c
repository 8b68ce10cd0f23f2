// Does things that a careless tracer would disturb, and counts what went wrong.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ptrace.h>
#include <sys/random.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define KEEP __attribute__((noinline))

static volatile long faults, received, ended;

static long now_us(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000 + time.tv_nsec / 1000;
}

KEEP static void work(long us) {
    for (long end = now_us(CLOCK_MONOTONIC) + us; now_us(CLOCK_MONOTONIC) < end;) {}
}

// Enters each kind of wait thousands of times, straight from running, with no retry.
static void waits(void) {
    int set = epoll_create1(0), pair[2];
    struct epoll_event event;
    struct timespec brief = {0, 20000};
    sigset_t none;
    sigemptyset(&none);
    socketpair(AF_UNIX, SOCK_STREAM, 0, pair);
    setsockopt(pair[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){0, 1000}, sizeof(struct timeval));
    for (long round = 0, end = now_us(CLOCK_MONOTONIC) + 3000000; now_us(CLOCK_MONOTONIC) < end; round++) {
        work(20);
        faults += epoll_pwait2(set, &event, 1, &brief, NULL) != 0 && errno != ENOSYS;
        faults += sigtimedwait(&none, NULL, &brief) < 0 && errno != EAGAIN;
        faults += nanosleep(&brief, NULL) != 0;
        if (round % 32) continue;
        faults += epoll_wait(set, &event, 1, 1) != 0;
        faults += poll(NULL, 0, 1) != 0;
        faults += recv(pair[0], &event, 1, 0) < 0 && errno != EAGAIN;
    }
}

static void count(int signal, siginfo_t *info, void *context) {
    (void)signal, (void)context;
    faults += info->si_value.sival_int != received++;
}

static void signals(void) {
    sigaction(SIGRTMIN, &(struct sigaction){.sa_sigaction = count, .sa_flags = SA_SIGINFO}, NULL);
    int sent = 0;
    while (now_us(CLOCK_THREAD_CPUTIME_ID) < 700000) sigqueue(getpid(), SIGRTMIN, (union sigval){sent++});
    faults += received != sent;
}

static void reads(void) {
    static char buffer[1 << 20];
    int zero = open("/dev/zero", O_RDONLY), random = open("/dev/urandom", O_RDONLY);
    while (now_us(CLOCK_THREAD_CPUTIME_ID) < 500000) {
        faults += getrandom(buffer, sizeof buffer, 0) != sizeof buffer;
        faults += read(random, buffer, sizeof buffer) != sizeof buffer;
        faults += read(zero, buffer, sizeof buffer) != sizeof buffer;
        faults += buffer[0] || memcmp(buffer, buffer + 1, sizeof buffer - 1);
    }
}

enum { TRANSFER_BYTES = 4 << 20, TRANSFERS = 48 };
static unsigned char sent_bytes[TRANSFER_BYTES], received_bytes[TRANSFER_BYTES];
static int stream[2], pipe_ends[2];

static void *receiver(void *unused) {
    for (int round = 0; round < TRANSFERS; round++) {
        memset(received_bytes, 0, TRANSFER_BYTES);
        if (round % 4 < 2) {
            for (long done = 0; done < TRANSFER_BYTES;) done += read(pipe_ends[0], received_bytes + done, TRANSFER_BYTES - done);
        } else if (recv(stream[0], received_bytes, TRANSFER_BYTES, MSG_WAITALL) != TRANSFER_BYTES) {
            exit(8);
        }
        if (memcmp(sent_bytes, received_bytes, TRANSFER_BYTES)) exit(9);
    }
    return unused;
}

// Moves more than a pipe or a socket holds in each call, and counts on moving it all.
static void transfers(void) {
    pthread_t thread;
    struct iovec parts[] = {{sent_bytes, 1000}, {sent_bytes + 1000, TRANSFER_BYTES - 1000}};
    for (int index = 0; index < TRANSFER_BYTES; index++) sent_bytes[index] = index % 251;
    if (pipe(pipe_ends) || socketpair(AF_UNIX, SOCK_STREAM, 0, stream)) exit(2);
    pthread_create(&thread, NULL, receiver, NULL);
    for (int round = 0; round < TRANSFERS; round++) {
        work(10000);
        long done = round % 4 == 0   ? write(pipe_ends[1], sent_bytes, TRANSFER_BYTES)
                    : round % 8 == 1 ? pwritev2(pipe_ends[1], parts, 2, -1, 0)
                    : round % 4 == 1 ? writev(pipe_ends[1], parts, 2)
                    : round % 4 == 2 ? send(stream[1], sent_bytes, TRANSFER_BYTES, 0)
                                     : sendmsg(stream[1], &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, 0);
        if (done != TRANSFER_BYTES) exit(7);
    }
    pthread_join(thread, NULL);
}

// Starts children that ask to be traced, as a debugger does.
static void debugger(void) {
    for (int round = 0; round < 300; round++) {
        int status, child = fork();
        if (!child) {
            if (ptrace(PTRACE_TRACEME, 0, 0, 0)) _exit(1);
            raise(SIGUSR1);
            work(round ? 1000 : 100000);
            _exit(7);
        }
        faults += waitpid(child, &status, 0) < 0 || !WIFSTOPPED(status);
        ptrace(PTRACE_CONT, child, 0, 0);
        faults += waitpid(child, &status, 0) < 0 || WEXITSTATUS(status) != 7;
    }
}

// Its children and threads end while they are being sampled, in every way.
static void *brief_thread(void *unused) { return work(3000), unused; }
static void *exec_thread(void *unused) { return work(9000), execl("/bin/true", "true", NULL), unused; }

static void endings(void) {
    for (int round = 0; round < 120; round++) {
        int status, child = fork();
        if (!child) {
            pthread_t thread;
            pthread_create(&thread, NULL, round % 4 == 1 ? exec_thread : brief_thread, NULL);
            work(round % 4 == 1 ? 90000000 : 9000);
            if (round % 4 == 2) raise(SIGKILL);
            if (round % 4 == 3) pthread_exit(NULL);
            _exit(0);
        }
        faults += waitpid(child, &status, WUNTRACED) != child || status != (round % 4 == 2 ? SIGKILL : 0);
    }
}

KEEP static void *spinner(void *unused) {
    while (!ended) work(100);
    return unused;
}

// Spins in one thread and answers each line in another.
static void serve(void) {
    pthread_t thread;
    char line[64];
    // Where Yama is on, only an ancestor could attach otherwise.
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    pthread_create(&thread, NULL, spinner, NULL);
    printf("ready=%d\n", getpid());
    while (fflush(stdout), fgets(line, sizeof line, stdin)) {
        if (!strcmp(line, "fork\n") && !fork()) work(200000), _exit(0);
        wait(NULL);
        puts("done=");
    }
    ended = 1;
    pthread_join(thread, NULL);
}

static void tally(int signal) { received += signal == SIGTERM; }

// Counts the requests to end that come before a line of input.
static void drain(void) {
    char line[64];
    sigaction(SIGTERM, &(struct sigaction){.sa_handler = tally, .sa_flags = SA_RESTART}, NULL);
    printf("ready=%d\n", getpid());
    while (fflush(stdout), fgets(line, sizeof line, stdin)) work(150000), printf("ends=%ld\ndone=\n", received);
}

static void traced(void) {
    if (!fork()) {
        ptrace(PTRACE_TRACEME, 0, 0, 0);
        serve();
        _exit(0);
    }
    wait(NULL);
}

static void *idler(void *unused) { return pause(), unused; }

static void crowd(void) {
    pthread_t thread;
    for (int index = 0; index < 200; index++) pthread_create(&thread, NULL, idler, NULL);
    while (now_us(CLOCK_THREAD_CPUTIME_ID) < 1000000) work(200000);
    printf("cpu_us=%ld\n", now_us(CLOCK_PROCESS_CPUTIME_ID));
}

int main(int count, char **words) {
    const char *mode = count > 1 ? words[1] : "";
    if (!strcmp(mode, "waits")) waits();
    if (!strcmp(mode, "signals")) signals();
    if (!strcmp(mode, "reads")) reads();
    if (!strcmp(mode, "transfers")) transfers();
    if (!strcmp(mode, "debugger")) debugger();
    if (!strcmp(mode, "endings")) endings();
    if (!strcmp(mode, "serve")) serve();
    if (!strcmp(mode, "drain")) drain();
    if (!strcmp(mode, "traced")) traced();
    if (!strcmp(mode, "crowd")) crowd();
    if (!strcmp(mode, "euid")) work(20000), printf("euid=%d\n", geteuid());
    printf("faults=%ld\n", faults);
    return 0;
}
