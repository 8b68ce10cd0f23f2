namespace Scenarios;

/// <summary>Keeps 200 MB, amid three times as much garbage.</summary>
static class Leak
{
    const int Count = 200_000, BytesEach = 1000, ArrayHeader = 24;
    static readonly List<byte[]> Hoard = new(Count);

    public static void Run()
    {
        for (var i = 0; i < Count; i++)
        {
            Keep();
            for (var j = 0; j < 3; j++) Discard();
        }
        Allocations.Kept = null;
        GC.Collect();
        Truth.Say("leaked_bytes", (long)Hoard.Count * BytesEach);
    }

    /// <summary>Lets go of all but 20 MB, which no collection has seen yet.</summary>
    public static void Forget() => Hoard.RemoveRange(0, Count / 10 * 9);

    [MethodImpl(NoInlining)] static void Keep() => Hoard.Add(new byte[BytesEach - ArrayHeader]);
    [MethodImpl(NoInlining)] static void Discard() => Allocations.Kept = new byte[BytesEach - ArrayHeader];
}
