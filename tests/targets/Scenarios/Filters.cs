namespace Scenarios;

/// <summary>Exception filters run while collections move the exceptions, until the input ends.</summary>
static class Filters
{
    sealed class Numbered(int number) : Exception
    {
        public readonly int Number = number;
    }

    static volatile bool ending;
    static byte[]? garbage;

    public static void Run()
    {
        var pinned = PinnedObjects();
        var threads = Enumerable.Range(0, 3).Select(_ => Work.Start("Thrower", Throw)).ToList();
        threads.Add(Work.Start("Collector", Collect));
        Truth.Ready();
        while (Console.ReadLine() != null)
        {
            for (var end = GC.CollectionCount(0) + 150; GC.CollectionCount(0) < end;) Thread.Sleep(1);
            Truth.Say("done", "collecting");
        }
        ending = true;
        threads.ForEach(thread => thread.Join());
        Truth.Say("unpinned", SpinWait.SpinUntil(() => PinnedObjects() <= pinned, 10_000) ? 1 : 0);
    }

    /// <summary>Waits for a line with two exceptions in flight, and for another once they are caught.</summary>
    public static void RunEarlier()
    {
        var thrown = new List<WeakReference>();
        Work.Start("Earlier", () => Nest([], thrown)).Join();
        GC.Collect();
        Truth.Say("alive", thrown.Count(exception => exception.IsAlive));
        Console.ReadLine();
    }

    static bool Nest(Exception[] outer, List<WeakReference> thrown)
    {
        for (var i = 0; i < 100; i++) garbage = new byte[500];
        try { throw new Numbered(outer.Length); }
        catch (Numbered caught) when (outer.Length == 0 ? Nest([caught], thrown) : CollectAround([outer[0], caught]))
        {
            thrown.Add(new(caught));
        }
        return true;
    }

    static bool CollectAround(Exception[] inFlight)
    {
        nint Address(int index) => Unsafe.As<Exception, nint>(ref inFlight[index]);
        Truth.Ready();
        Console.ReadLine();
        nint[] before = [Address(0), Address(1)];
        for (var i = 0; i < 2; i++) GC.Collect(2, GCCollectionMode.Forced, blocking: true, compacting: true);
        Truth.Say("moved", Enumerable.Range(0, 2).Count(index => Address(index) != before[index]));
        return true;
    }

    static long PinnedObjects()
    {
        GC.Collect();
        return GC.GetGCMemoryInfo().PinnedObjectsCount;
    }

    static void Throw()
    {
        for (var number = 0; !ending; number++)
        {
            try { Pass(8, number); }
            catch (Numbered caught) when (caught.Number == number) { }
        }
    }

    /// <summary>Each level has a filter that lets the exception pass. One of them throws and catches another.</summary>
    [MethodImpl(NoInlining)]
    static void Pass(int levels, int number)
    {
        try
        {
            if (levels == 0) throw new Numbered(number);
            Pass(levels - 1, number);
        }
        catch (Exception passing) when (IsAnother(passing, levels, number))
        {
            Environment.FailFast("A filter was given another object.");
        }
    }

    static bool IsAnother(Exception passing, int levels, int number)
    {
        if (levels == 2) Exceptions.CatchOrdinary();
        return (passing as Numbered)?.Number != number;
    }

    static void Collect()
    {
        for (; !ending; Thread.Sleep(1))
        {
            for (var i = 0; i < 200; i++) garbage = new byte[500];
            GC.Collect(0);
        }
    }
}
