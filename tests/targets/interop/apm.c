// Stands in for a monitoring product's profiler: it takes the runtime's main profiler slot, counts
// module loads, and prints the count at shutdown. It answers to any class id.
// With ONLY_LISTEN set, it is a notification profiler.

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct { void **methods; } Object;

enum { OK = 0, NO_INTERFACE = (int)0x80004002, MONITOR_MODULE_LOADS = 4 };
// Places in the tables of IUnknown, IClassFactory, ICorProfilerCallback2 and ICorProfilerInfo.
enum { QUERY = 0, CREATE = 3, INITIALIZE = 3, SHUTDOWN = 4, MODULE_LOADED = 14, SET_EVENT_MASK = 16, SLOTS = 128 };
enum { LOAD_AS_NOTIFICATION_ONLY = 97 };

static void *callback_methods[SLOTS], *factory_methods[SLOTS];
static Object callback = {callback_methods}, factory = {factory_methods};
static _Atomic int modules;

static int ignore(void) { return OK; }

// The first word of an interface id tells ICorProfilerCallback and its second version from the rest.
static int query(Object *self, const uint32_t *id, Object **out) {
    *out = *id == 0x176FBED1 || *id == 0x8A8CC829 || getenv("ONLY_LISTEN") ? self : 0;
    return *out ? OK : NO_INTERFACE;
}

static int create(Object *, void *, const uint32_t *id, Object **out) { return query(&callback, id, out); }

static int initialize(Object *, Object *info) {
    int (*set_event_mask)(Object *, uint32_t) = info->methods[SET_EVENT_MASK];
    return set_event_mask(info, MONITOR_MODULE_LOADS);
}

static int only_listen(Object *, int *answer) {
    *answer = 1;
    return OK;
}

static int module_loaded(void) {
    modules++;
    return OK;
}

static int shut_down(void) {
    printf("apm_modules=%d\n", modules);
    fflush(stdout);
    return OK;
}

int DllGetClassObject(const void *, const void *, Object **out) {
    for (int i = 0; i < SLOTS; i++) callback_methods[i] = factory_methods[i] = ignore;
    factory_methods[CREATE] = create;
    callback_methods[QUERY] = query;
    callback_methods[INITIALIZE] = initialize;
    callback_methods[SHUTDOWN] = shut_down;
    callback_methods[MODULE_LOADED] = module_loaded;
    callback_methods[LOAD_AS_NOTIFICATION_ONLY] = only_listen;
    *out = &factory;
    return OK;
}
