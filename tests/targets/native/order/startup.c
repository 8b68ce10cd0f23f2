// Calls its functions in an order that is not the one they are written in, and then ends as told.
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define KEEP __attribute__((noinline, used))
#define FUNCTION(name) KEEP static void name(void) { sink += __LINE__; }

static volatile int sink;

FUNCTION(never)
FUNCTION(last)
FUNCTION(in_exec)
FUNCTION(in_fork)
FUNCTION(second)
FUNCTION(first)

KEEP static void in_handler(int signal) { sink += signal; }
KEEP static void *in_thread(void *unused) { second(); return unused; }
KEEP __attribute__((constructor)) static void constructor(void) { sink++; }

int main(int count, char **words) {
    const char *mode = count > 1 ? words[1] : "";
    if (!strcmp(mode, "child")) return in_exec(), 0;

    errno = 77;
    first();
    if (errno != 77) return 99;
    pthread_t thread;
    pthread_create(&thread, NULL, in_thread, NULL);
    pthread_join(thread, NULL);
    signal(SIGUSR1, in_handler);
    raise(SIGUSR1);

    if (!strcmp(mode, "_exit")) _exit(3);
    if (!strcmp(mode, "kill")) raise(SIGKILL);
    if (!strcmp(mode, "crash")) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        *(volatile int *)0 = 1;
    }
    if (!strcmp(mode, "children")) {
        if (!fork()) {
            in_fork();
            execl(words[0], words[0], "child", NULL);
        }
        wait(NULL);
    }
    if (!strcmp(mode, "wait")) {
        printf("ready=%d\n", getpid());
        fflush(stdout);
        getchar();
    }
    if (!strcmp(mode, "repeat")) {
        for (long left = atol(words[2]); left; left--) first();
        char line[256];
        FILE *status = fopen("/proc/self/status", "r");
        long peak;
        while (fgets(line, sizeof line, status))
            if (sscanf(line, "VmHWM: %ld", &peak) == 1) printf("peak_kb=%ld\n", peak);
    }
    if (!strcmp(mode, "plugins")) {
        for (int index = 2; index < count; index++) {
            void *plugin = dlopen(words[index], RTLD_NOW);
            void (*entry)(void) = (void (*)(void))dlsym(plugin, "library_entry");
            printf("address=%p\n", (void *)entry);
            entry();
            dlclose(plugin);
        }
    }
    last();
    puts("done");
    return 0;
}
