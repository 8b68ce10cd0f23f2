// The runtime signals a thread that it saw in managed code, and the thread may have entered a
// blocking call by then. Preloaded, this library makes that race certain: it holds the sender back
// until the thread is blocked, whether it is about to signal the thread or to set a timer on its clock.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

// Managed code sets SPINNING, and calls `late_call` as soon as that changes.
enum { IDLE, SPINNING, HELD, CALLING, HIT };
enum { MISSED = -1, UNHARMED, HARMED };
static _Atomic int state;

static pthread_t caller, stranger;
static _Atomic int strays;
static int caller_syscall, milliseconds, epoll, pair[2], listener;
static struct timespec span;
static char byte;
static struct iovec vector = {&byte, 1};

static int caller_is_blocked(void) {
    char first = 0;
    return pread(caller_syscall, &first, 1, 0) == 1 && first >= '0' && first <= '9';
}

static void hold_until_blocked(pthread_t thread) {
    int expected = SPINNING;
    if (pthread_equal(thread, caller) &&
        __atomic_compare_exchange_n(&state, &expected, HELD, 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST)) {
        while (!caller_is_blocked()) sched_yield();
        expected = CALLING;
        __atomic_compare_exchange_n(&state, &expected, HIT, 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
    }
}

int pthread_kill(pthread_t thread, int signal) {
    int (*next)(pthread_t, int) = dlsym(RTLD_NEXT, __func__);
    if (signal == SIGRTMIN) hold_until_blocked(thread);
    return next(thread, signal);
}

int pthread_getcpuclockid(pthread_t thread, clockid_t *clock) {
    int (*next)(pthread_t, clockid_t *) = dlsym(RTLD_NEXT, __func__);
    if (pthread_equal(thread, pthread_self())) return next(thread, clock);
    hold_until_blocked(thread);
    return next(strays > 0 && strays-- % 2 ? stranger : thread, clock);
}

static void *stay_busy(void *nothing) {
    while (state != HIT) {}
    return nothing;
}

// A thread that is ending can leave the runtime before a timer's signal comes. To play that, every
// other timer is set on a thread that the runtime does not know.
void late_stray(int count) {
    pthread_create(&stranger, 0, stay_busy, 0);
    for (strays = count; strays > 0;) usleep(1000);
}

static int call_poll(void) { return poll(0, 0, milliseconds); }
static int call_ppoll(void) { return ppoll(0, 0, &span, 0); }
static int call_select(void) { return select(0, 0, 0, 0, &(struct timeval){0, milliseconds * 1000}); }
static int call_epoll_wait(void) { return epoll_wait(epoll, &(struct epoll_event){}, 1, milliseconds); }
static int call_epoll_pwait(void) { return epoll_pwait(epoll, &(struct epoll_event){}, 1, milliseconds, 0); }
static int call_nanosleep(void) { return nanosleep(&span, 0); }
static int call_recv(void) { return recv(pair[0], &byte, 1, 0); }
static int call_recvfrom(void) { return recvfrom(pair[0], &byte, 1, 0, 0, 0); }
static int call_recvmsg(void) { return recvmsg(pair[0], &(struct msghdr){.msg_iov = &vector, .msg_iovlen = 1}, 0); }
static int call_read(void) { return read(pair[0], &byte, 1); }
static int call_send(void) { return send(pair[0], &byte, 1, 0); }
static int call_writev(void) { return writev(pair[0], &vector, 1); }
static int call_accept(void) { return accept(listener, 0, 0); }
static int call_syscall(void) { return syscall(SYS_nanosleep, &span, 0); }
static int call_pselect(void) { return pselect(0, 0, 0, 0, &span, &(sigset_t){}); }
static int call_sigtimedwait(void) { return sigtimedwait(&(sigset_t){}, 0, &span); }

static int call_sem_timedwait(void) {
    sem_t never;
    struct timespec now;
    sem_init(&never, 0, 0);
    clock_gettime(CLOCK_REALTIME, &now);
    long ns = now.tv_nsec + span.tv_nsec;
    return sem_timedwait(&never, &(struct timespec){now.tv_sec + ns / 1000000000, ns % 1000000000});
}

#define CALL(name, error) {#name, call_##name, error}
static const struct { const char *name; int (*make)(void); int error_at_timeout; } calls[] = {
    CALL(poll, 0), CALL(ppoll, 0), CALL(select, 0), CALL(epoll_wait, 0), CALL(epoll_pwait, 0),
    CALL(nanosleep, 0), CALL(recv, EAGAIN), CALL(recvfrom, EAGAIN), CALL(recvmsg, EAGAIN),
    CALL(read, EAGAIN), CALL(send, EAGAIN), CALL(writev, EAGAIN), CALL(accept, EAGAIN),
    CALL(sem_timedwait, ETIMEDOUT), CALL(syscall, 0), CALL(pselect, 0), CALL(sigtimedwait, EAGAIN),
};

// Each call of this thread is to time out after less than a second.
_Atomic int *late_prepare(int timeout) {
    caller = pthread_self();
    caller_syscall = open("/proc/thread-self/syscall", O_RDONLY);
    milliseconds = timeout;
    span.tv_nsec = timeout * 1000000L;
    epoll = epoll_create1(0);
    socketpair(AF_UNIX, SOCK_STREAM, 0, pair);
    while (send(pair[0], &byte, 1, MSG_DONTWAIT) == 1) {}
    listener = socket(AF_UNIX, SOCK_STREAM, 0);
    bind(listener, &(struct sockaddr){AF_UNIX}, sizeof(sa_family_t));
    listen(listener, 1);
    struct timeval limit = {0, timeout * 1000};
    setsockopt(pair[0], SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
    setsockopt(pair[0], SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
    setsockopt(listener, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
    return &state;
}

static double now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

int late_call(int index) {
    if (index < 0) return sizeof calls / sizeof *calls;
    double start = now_ms();
    state = CALLING;
    int result = calls[index].make(), error = result < 0 ? errno : 0;
    int hit = __atomic_exchange_n(&state, IDLE, __ATOMIC_SEQ_CST) == HIT;
    double waited = now_ms() - start;
    // A socket's timeout is counted in kernel ticks, of up to 10 ms.
    if (result <= 0 && error == calls[index].error_at_timeout && waited > milliseconds - 10) return hit ? UNHARMED : MISSED;
    printf("%s gave %d, error %d, after %.1f ms\n", calls[index].name, result, error, waited);
    fflush(stdout);
    return HARMED;
}
