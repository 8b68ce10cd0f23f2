// A library whose constructor the dynamic loader calls, before the program's own start.

#include <unistd.h>

__attribute__((constructor)) static void prepare(void) {
    usleep(200000);
    __asm__ volatile("");
}
