using System.Runtime.Loader;

namespace Scenarios;

/// <summary>Code that comes and goes, so that addresses are reused. Each piece works for 80 ms.</summary>
static unsafe class Unloading
{
    public static void Run(string plugin)
    {
        var bytes = File.ReadAllBytes(plugin);
        var unloaded = new[] { "First", "Second" }.Count(method => Collect(RunPlugin(bytes, method)));
        Truth.Say("unloaded", unloaded);
        for (var i = 0; i < 4; i++) Collect(RunDynamic($"Passing{i}"));
        RunLibrary("first");
        RunLibrary("second");
    }

    [MethodImpl(NoInlining)]
    static void Burn() => Work.Spin(80);

    [MethodImpl(NoInlining)]
    static WeakReference RunPlugin(byte[] bytes, string method)
    {
        var context = new AssemblyLoadContext(method, isCollectible: true);
        var entry = context.LoadFromStream(new MemoryStream(bytes)).GetType("Plugin.Entry")!;
        entry.GetMethod(method)!.CreateDelegate<Action<Action>>()(Burn);
        context.Unload();
        return new WeakReference(context, trackResurrection: true);
    }

    [MethodImpl(NoInlining)]
    static WeakReference RunDynamic(string name)
    {
        var method = Names.Emit(name, Burn);
        method();
        return new WeakReference(method);
    }

    static void RunLibrary(string name)
    {
        var library = NativeLibrary.Load(Interop.Beside($"lib{name}.so"));
        ((delegate* unmanaged<int, void>)NativeLibrary.GetExport(library, $"{name}_spin"))(80);
        NativeLibrary.Free(library);
    }

    static bool Collect(WeakReference weak)
    {
        for (var i = 0; i < 3 || (weak.IsAlive && i < 50); i++)
        {
            GC.Collect();
            GC.WaitForPendingFinalizers();
        }
        return !weak.IsAlive;
    }
}
