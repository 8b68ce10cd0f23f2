// Stands in for .NET Framework 4.8, around a real .NET Core 3.1, and enforces Microsoft's documented rules.
//
// As mscoree.dll it gives the recorder the hosting interfaces, and has the target load the second copy.
// As clr.dll it lies between the runtime and the agent, and refuses what .NET Framework does not offer.
#include <stdio.h>
#include <string.h>
#include <windows.h>

#define UNSUPPORTED_AFTER_ATTACH ((HRESULT)0x8013136F)
#define CONCURRENT_GC ((HRESULT)0x80131376)
#define MONITOR_GC 0x80
#define ALLOWED_AFTER_ATTACH 0x100102BE
#define HIGH_FLAGS 0x7

typedef struct { void **table; } Object;
extern IMAGE_DOS_HEADER __ImageBase;

static void beside(wchar_t *path, const wchar_t *name) {
    GetModuleFileNameW((HMODULE)&__ImageBase, path, MAX_PATH);
    wcscpy(wcsrchr(path, L'\\') + 1, name);
}

static ULONG WINAPI counted(Object *self) { return 1; }

static HRESULT give(int is_known, Object *object, Object **out) {
    *out = is_known ? object : NULL;
    return is_known ? S_OK : E_NOINTERFACE;
}

static HRESULT WINAPI attach(Object *self, DWORD pid, DWORD wait_ms, GUID *id, const wchar_t *agent, void *data, UINT len) {
    if (GetFileAttributesW(agent) == INVALID_FILE_ATTRIBUTES || agent[1] != L':' || !wait_ms || (len && !data)) return E_INVALIDARG;
    wchar_t path[MAX_PATH];
    beside(path, L"agent.path");
    FILE *file = _wfopen(path, L"wb");
    fwrite(agent, 2, wcslen(agent), file);
    fclose(file);

    // The diagnostics command that loads a profiler.
    beside(path, L"clr.dll");
    char message[1024] = "DOTNET_IPC_V1", name[64];
    DWORD units = wcslen(path) + 1, size = 48 + 2 * units, moved;
    memcpy(message + 14, (BYTE[]){size, size >> 8, 3, 1}, 4);
    memcpy(message + 20, &wait_ms, 4);
    memcpy(message + 24, id, 16);
    memcpy(message + 40, &units, 4);
    memcpy(message + 44, path, 2 * units);
    sprintf(name, "\\\\.\\pipe\\dotnet-diagnostic-%lu", pid);
    WaitNamedPipeA(name, wait_ms);
    HANDLE pipe = CreateFileA(name, GENERIC_READ | GENERIC_WRITE, 0, NULL, OPEN_EXISTING, 0, NULL);
    DWORD answered = 0;
    if (WriteFile(pipe, message, size, &moved, NULL))
        while (answered < 24 && ReadFile(pipe, message + answered, 24 - answered, &moved, NULL)) answered += moved;
    CloseHandle(pipe);
    return answered == 24 ? *(HRESULT *)(message + 20) : (HRESULT)0x8013136C;
}

static HRESULT WINAPI get_interface(Object *self, GUID *kind, GUID *id, Object **out) {
    static void *table[4] = {[2] = counted, [3] = attach};
    static Object profiling = {table};
    return give(kind->Data1 == 0xBD097ED8 && id->Data1 == 0xB349ABE3, &profiling, out);
}

static HRESULT WINAPI get_runtime(Object *self, const wchar_t *version, GUID *id, Object **out) {
    static void *table[10] = {[2] = counted, [9] = get_interface};
    static Object runtime = {table};
    return give(!wcscmp(version, L"v4.0.30319") && id->Data1 == 0xBD39D1D2, &runtime, out);
}

__declspec(dllexport) HRESULT WINAPI CLRCreateInstance(GUID *kind, GUID *id, Object **out) {
    static void *table[4] = {[2] = counted, [3] = get_runtime};
    static Object host = {table};
    return give(kind->Data1 == 0x9280188D && id->Data1 == 0xD332DB9E, &host, out);
}

static void **real_info, **real_agent;
static int is_attached;

static HRESULT WINAPI query_info(Object *self, GUID *id, Object **out) {
    // `ICorProfilerInfo9` and 10, which came with .NET Core.
    if (id->Data1 == 0x008170DB || id->Data1 == 0x2F1B5152) return give(0, NULL, out);
    return ((typeof(query_info) *)real_info[0])(self, id, out);
}

static HRESULT WINAPI set_masks(Object *self, DWORD low, DWORD high) {
    if (low & MONITOR_GC) return CONCURRENT_GC;
    if (high & ~HIGH_FLAGS || (is_attached && low & ~ALLOWED_AFTER_ATTACH)) return UNSUPPORTED_AFTER_ATTACH;
    return ((typeof(set_masks) *)real_info[82])(self, low, high);
}

static HRESULT WINAPI describe(Object *self, USHORT *instance, int *kind, USHORT *major, USHORT *minor, USHORT *build) {
    *kind = 1, *major = 4, *minor = 0, *build = 30319;
    return S_OK;
}

static HRESULT initialize(int slot, Object *self, Object *info) {
    static void *table[100];
    if (!real_info) memcpy(table, real_info = info->table, sizeof table);
    table[0] = query_info, table[67] = describe, table[82] = set_masks;
    info->table = table;
    return ((HRESULT(WINAPI *)(Object *, Object *))real_agent[slot])(self, info);
}

static HRESULT WINAPI launched(Object *self, Object *info) { return initialize(3, self, info); }
static HRESULT WINAPI attached(Object *self, Object *info) { return is_attached = 1, initialize(80, self, info); }

static Object *real_factory;

// The agent's methods make no use of `self`, so a copy of its table serves as the agent.
static HRESULT WINAPI create(Object *self, Object *outer, GUID *id, Object **out) {
    static void *table[98];
    static Object agent = {table};
    HRESULT result = ((typeof(create) *)real_factory->table[3])(real_factory, outer, id, out);
    if (FAILED(result)) return result;
    memcpy(table, real_agent = (*out)->table, sizeof table);
    table[3] = launched, table[80] = attached;
    return give(1, &agent, out);
}

__declspec(dllexport) HRESULT WINAPI DllGetClassObject(const GUID *kind, const GUID *id, void **out) {
    static void *table[5] = {[1] = counted, [2] = counted, [3] = create};
    static Object factory = {table};
    wchar_t path[MAX_PATH], agent[MAX_PATH] = {};
    if (!GetEnvironmentVariableW(L"COR_PROFILER_PATH", agent, MAX_PATH)) {
        beside(path, L"agent.path");
        FILE *file = _wfopen(path, L"rb");
        fread(agent, 2, MAX_PATH - 1, file);
        fclose(file);
    }
    HRESULT result = ((typeof(DllGetClassObject) *)(void *)GetProcAddress(LoadLibraryW(agent), "DllGetClassObject"))(kind, id, (void **)&real_factory);
    return FAILED(result) ? result : give(1, &factory, (Object **)out);
}
