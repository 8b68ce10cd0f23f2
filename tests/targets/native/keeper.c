// A library that keeps 100 MB as it is loaded.
#include <stdlib.h>

static void *volatile sink;

__attribute__((constructor)) void keep_at_load(void) {
    for (int i = 0; i < 2500; i++) sink = malloc(40000);
}
