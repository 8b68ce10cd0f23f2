namespace Scenarios;

class OutOfStockException() : Exception("no lamps for card 4111-secret");

/// <summary>Eight threads throw the given number of exceptions in all; then 100 null dereferences.</summary>
static class Exceptions
{
    const int Throwers = 8;

    public static void Run(int count)
    {
        var start = Truth.WallUs;
        Work.Together("Thrower", Enumerable.Repeat<ThreadStart>(() =>
        {
            for (var i = 0; i < count / Throwers; i++) CatchOrdinary();
        }, Throwers));
        Truth.Say("elapsed_us", Truth.WallUs - start);
        for (var i = 0; i < 100; i++) CatchNull();
    }

    [MethodImpl(NoInlining)]
    public static void CatchOrdinary()
    {
        try { PassOn(); }
        catch (OutOfStockException) { }
    }

    [MethodImpl(NoInlining)]
    static void PassOn()
    {
        try { Throw(); }
        catch (FormatException) { }
    }

    [MethodImpl(NoInlining)]
    static void Throw() => throw new OutOfStockException();

    [MethodImpl(NoInlining)]
    public static void CatchNull()
    {
        try { Dereference(null); }
        catch (NullReferenceException) { }
    }

    [MethodImpl(NoInlining)]
    static long Dereference(Small? nothing) => nothing!.Value;
}
