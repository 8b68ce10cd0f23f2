// Has the name of glibc's loader, and the symbols that .NET's build for glibc misses under musl.

#include <pthread.h>
#include <sys/auxv.h>
#include <time.h>

size_t __strftime_l(char *out, size_t size, const char *format, const struct tm *time, locale_t locale) {
    return strftime_l(out, size, format, time, locale);
}

// libgcc has these two only in a version that musl's loader passes over.
unsigned __cpu_model[4];
int __cpu_indicator_init(void) { return 0; }

// libstdc++ takes a program without it for one that has no threads.
int __pthread_key_create(pthread_key_t *key, void (*end)(void *)) { return pthread_key_create(key, end); }

// On ARM64, libgcc asks by this name which atomic instructions there are.
unsigned long __getauxval(unsigned long key) { return getauxval(key); }
