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
