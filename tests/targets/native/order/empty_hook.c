// What the order hook is measured against on Windows.
__declspec(dllexport) void __cyg_profile_func_enter(void *function, void *caller) {}
__declspec(dllexport) void __cyg_profile_func_exit(void *function, void *caller) {}
