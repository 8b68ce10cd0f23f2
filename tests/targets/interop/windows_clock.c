// The calling thread's CPU time on Windows, for the scenarios and for spin.c.
//
// Wine answers GetThreadTimes through its server, which is also what suspends threads. A loop that
// polled it would mostly be sampled there, so under Wine this asks Linux itself.

#include <time.h>
#include <windows.h>

long long thread_cpu_us(void) {
    static int wine = -1;
    if (wine < 0) wine = GetProcAddress(GetModuleHandleA("ntdll"), "wine_get_version") != NULL;
    if (wine) {
        const long long getrusage = 98, this_thread = 1;
        long long usage[18], call = getrusage;
        __asm__ volatile("syscall" : "+a"(call) : "D"(this_thread), "S"(usage) : "rcx", "r11", "memory");
        return (usage[0] + usage[2]) * 1000000 + usage[1] + usage[3];
    }
    long long start, end, kernel, user;
    GetThreadTimes(GetCurrentThread(), (FILETIME *)&start, (FILETIME *)&end, (FILETIME *)&kernel, (FILETIME *)&user);
    return (kernel + user) / 10;
}

// Takes the place of MinGW's. Only the thread's clock is asked for.
int clock_gettime(clockid_t clock, struct timespec *now) {
    (void)clock;
    long long us = thread_cpu_us();
    *now = (struct timespec){us / 1000000, us % 1000000 * 1000};
    return 0;
}
