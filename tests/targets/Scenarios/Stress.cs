namespace Scenarios;

/// <summary>Threads that live in the places where a signal handler could deadlock.</summary>
static class Stress
{
    public static void Run(int milliseconds)
    {
        var end = Truth.WallUs + milliseconds * 1000L;
        Action[] steps = [Malloc, LoadLibrary, Throw, DereferenceNull, DereferenceNull, Allocate, Await];
        Work.Together("Stress", steps.Select(step => new ThreadStart(() =>
        {
            do step();
            while (Truth.WallUs < end);
        })));
        Truth.Say("survived", true);
    }

    static unsafe void Malloc() => NativeMemory.Free(NativeMemory.Alloc((nuint)Random.Shared.Next(1, 200_000)));

    static void LoadLibrary() => NativeLibrary.Free(NativeLibrary.Load(Interop.Beside("libfirst.so")));

    static void Throw() => Exceptions.CatchOrdinary();

    static void DereferenceNull() => Exceptions.CatchNull();

    static void Await() => Resume().Wait();

    static async Task Resume() => await Task.Yield();

    static void Allocate() => Allocations.Kept = new byte[Random.Shared.Next(1, 2000)];
}
