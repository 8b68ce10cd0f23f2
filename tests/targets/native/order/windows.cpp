// Calls its functions in an order that is not the one they are written in. It needs no C library.
// With LIBRARY it is the DLL, with PENTER it has MSVC's /Gh by hand, and with LOOP it times one call.
#define KEEP __attribute__((noinline))
#define SYSTEM extern "C" __declspec(dllimport)

SYSTEM void *CreateThread(void *, unsigned long long, unsigned long (*)(void *), void *, unsigned long, unsigned long *);
SYSTEM unsigned long WaitForSingleObject(void *, unsigned long);
SYSTEM void *LoadLibraryA(const char *);
SYSTEM void *GetProcAddress(void *, const char *);
SYSTEM void SetLastError(unsigned long);
SYSTEM unsigned long GetLastError();
SYSTEM void ExitProcess(unsigned);
extern "C" {
int _fltused;
}

static volatile int sink;

#ifdef LIBRARY
KEEP void inner(int by) { sink = sink + by; }
extern "C" __declspec(dllexport) void library_entry() { inner(1); }
#else
namespace shop {
KEEP void never() { sink = 1; }
KEEP void last(long) { sink = 2; }
KEEP void second(const char *) { sink = 3; }
KEEP void first() { sink = 4; }
}

KEEP unsigned long in_thread(void *) { return shop::second(""), 0; }

// As /Gh has it: the call comes while all arguments are still in their registers.
extern "C" double weigh(long long count, double price, long long more, double tax);
#ifdef PENTER
asm(".intel_syntax noprefix; .text; .globl weigh; .def weigh; .scl 2; .type 32; .endef; .seh_proc weigh; weigh:; .seh_endprologue;"
    "call _penter; add rcx, r8; cvtsi2sd xmm0, rcx; mulsd xmm0, xmm1; addsd xmm0, xmm3; ret; .seh_endproc; .att_syntax");
#else
KEEP double weigh(long long count, double price, long long more, double tax) { return (count + more) * price + tax; }
#endif

extern "C" void start() {
#ifdef LOOP
    for (long left = LOOP; left; left--) shop::first();
#endif
    SetLastError(77);
    shop::first();
    if (GetLastError() != 77) ExitProcess(1);
    WaitForSingleObject(CreateThread(0, 0, in_thread, 0, 0, 0), -1);
    static volatile long long one = 1;
    for (int round = 0; round < 2; round++)
        if (weigh(3 * one, 1.5 * one, one, 0.25 * one) != 6.25) ExitProcess(2);
    if (void *library = LoadLibraryA("plugin.dll")) ((void (*)())GetProcAddress(library, "library_entry"))();
    shop::first();
    shop::last(0);
    ExitProcess(0);
}
#endif
