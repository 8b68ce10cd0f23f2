namespace Scenarios;

/// <summary>Managed code calls C, which calls back, which calls C again.</summary>
static unsafe class Interop
{
    delegate void Callback();

    public static string Beside(string file) =>
        Path.Combine(AppContext.BaseDirectory, OperatingSystem.IsWindows() ? Path.ChangeExtension(file, "dll") : file);

    public static void Run(string library)
    {
        NativeLibrary.SetDllImportResolver(typeof(Interop).Assembly,
            (name, _, _) => name == "interop" ? NativeLibrary.Load(Beside(library)) : 0);
        ThroughPointer();
        ThroughDelegate();
    }

    public static void Fork() => Truth.Say("child_exit_code", fork_and_wait());

    [MethodImpl(NoInlining)]
    static void ThroughPointer() => descend(8, (nint)(delegate* unmanaged<void>)&PointerCallback);

    [MethodImpl(NoInlining)]
    static void ThroughDelegate()
    {
        Callback callback = DelegateCallback;
        descend(8, Marshal.GetFunctionPointerForDelegate(callback));
        GC.KeepAlive(callback);
    }

    [UnmanagedCallersOnly, MethodImpl(NoInlining)]
    static void PointerCallback() => interop_spin(200);

    [MethodImpl(NoInlining)]
    static void DelegateCallback() => interop_spin(200);

    [DllImport("interop")] static extern void descend(int frames, nint callback);
    [DllImport("interop")] static extern void interop_spin(int milliseconds);
    [DllImport("interop")] static extern int fork_and_wait();
}
