// A native Windows program whose time is known. The first argument says what it does.
//   split MS   One thread divides its CPU 60:30:10, one sleeps, and one starts late.
//   parent MS  It starts itself with `split`, and waits.
//   serve      A thread spins. For each line of input it starts a child if asked, and shows that it still spins.
#include <process.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>

#define KEEP __attribute__((noinline))

long long thread_cpu_us(void);

static volatile long long rounds;

static inline __attribute__((always_inline)) void spin(long steps) {
    for (volatile long step = 0; step < steps; step++) {}
}

KEEP static void sixty(void) { spin(60000); }
KEEP static void thirty(void) { spin(30000); }
KEEP static void ten(void) { spin(10000); }

KEEP static void divide(long long budget_us) {
    while (++rounds % 16 || thread_cpu_us() < budget_us) {
        sixty();
        thirty();
        ten();
    }
}

static void name_thread(const wchar_t *name) {
    FARPROC set = GetProcAddress(GetModuleHandleA("kernelbase"), "SetThreadDescription");
    ((HRESULT(WINAPI *)(HANDLE, const wchar_t *))(void *)set)(GetCurrentThread(), name);
}

KEEP static DWORD WINAPI sleeper(void *wake) {
    name_thread(L"sleeper");
    ULONGLONG start = GetTickCount64();
    WaitForSingleObject(wake, INFINITE);
    printf("sleeper_us=%lld\n", (long long)(GetTickCount64() - start) * 1000);
    return 0;
}

KEEP static DWORD WINAPI latecomer(void *unused) {
    name_thread(L"latecomer");
    while (thread_cpu_us() < 300000) spin(1000000);
    return 0;
}

KEEP static DWORD WINAPI spinner(void *unused) {
    divide(1LL << 60);
    return 0;
}

static int start_child(char *milliseconds) {
    char self[MAX_PATH];
    GetModuleFileNameA(NULL, self, sizeof self);
    return _spawnl(_P_WAIT, self, "child", "split", milliseconds, NULL);
}

int main(int count, char **words) {
    setvbuf(stdout, NULL, _IONBF, 0);
    if (!strcmp(words[1], "parent")) return start_child(words[2]) + 5;
    if (!strcmp(words[1], "serve")) {
        CreateThread(NULL, 0, spinner, NULL, 0, NULL);
        printf("ready=%lu\n", GetCurrentProcessId());
        for (char line[64]; fgets(line, sizeof line, stdin);) {
            if (!strncmp(line, "child", 5)) start_child("700");
            for (long long before = rounds; rounds < before + 500;) Sleep(1);
            puts("done=1");
        }
        return 0;
    }
    HANDLE wake = CreateEventA(NULL, 0, 0, NULL), asleep = CreateThread(NULL, 0, sleeper, wake, 0, NULL);
    divide(atol(words[2]) * 1000LL);
    WaitForSingleObject(CreateThread(NULL, 0, latecomer, NULL, 0, NULL), INFINITE);
    SetEvent(wake);
    WaitForSingleObject(asleep, INFINITE);
    return 0;
}
