using System.Runtime.CompilerServices;

namespace Plugin;

/// <summary>Loaded from bytes, run and unloaded by the `unloading` scenario.</summary>
public static class Entry
{
    [MethodImpl(MethodImplOptions.NoInlining)]
    public static void First(Action work) => work();

    [MethodImpl(MethodImplOptions.NoInlining)]
    public static void Second(Action work) => work();
}
