namespace Scenarios;

/// <summary>One ailment at a time, for about a second, and a program that has none.</summary>
static class Findings
{
    static readonly object Gate = new();
    static readonly List<byte[]> Hoard = new();
    static object? Kept;

    public static void Run(string[] args)
    {
        switch (args[0])
        {
            case "sync-over-async": SyncOverAsync(); break;
            case "contended-lock": Work.Together("Rival", Enumerable.Repeat<ThreadStart>(Contend, 4)); break;
            case "exception-flow": for (var i = 0; i < 10_000; i++) ParseOrZero("none"); break;
            case "gc-pauses": ReplaceNodes(); break;
            case "large-object-churn": ChurnBuffers(); break;
            case "induced-collections": for (var i = 0; i < 20; i++) Tidy(); break;
            case "heap-growth": Grow(); break;
            case "jit-startup": Branch<int>(0, Truth.ThreadCpuUs + 900_000); break;
            case "healthy": Healthy().GetAwaiter().GetResult(); break;
            default: throw new ArgumentException($"There is no scenario named {args[0]}.");
        }
    }

    static void SyncOverAsync()
    {
        var requests = Enumerable.Range(0, 4 * Environment.ProcessorCount);
        Task.WhenAll(requests.Select(_ => Task.Run(FetchBlocking))).Wait();
    }

    [MethodImpl(NoInlining)] static int FetchBlocking() => Fetch(900).Result;

    static async Task<int> Fetch(int milliseconds)
    {
        await Task.Delay(milliseconds);
        return milliseconds;
    }

    [MethodImpl(NoInlining)]
    static void Contend()
    {
        for (var i = 0; i < 20; i++)
        {
            lock (Gate) Thread.Sleep(8);
            Thread.Sleep(1);
        }
    }

    [MethodImpl(NoInlining)]
    static int ParseOrZero(string text)
    {
        try { return int.Parse(text); }
        catch (FormatException) { return 0; }
    }

    sealed class Node
    {
        public Node? Next;
    }

    /// <summary>Each node lives long enough for a collection to have to move it.</summary>
    [MethodImpl(NoInlining)]
    static void ReplaceNodes()
    {
        var lists = new Node?[10_000];
        var endUs = Truth.ThreadCpuUs + 600_000;
        while (Truth.ThreadCpuUs < endUs || GC.CollectionCount(0) < 8)
        {
            for (var i = 0; i < lists.Length; i++)
            {
                lists[i] = null;
                for (var length = 0; length < 100; length++) lists[i] = new Node { Next = lists[i] };
            }
        }
    }

    [MethodImpl(NoInlining)]
    static void ChurnBuffers()
    {
        for (var i = 0; i < 500 || GC.CollectionCount(2) < 30; i++) Kept = new byte[1_000_000];
    }

    [MethodImpl(NoInlining)]
    static void Tidy()
    {
        Work.Spin(10);
        GC.Collect();
    }

    /// <summary>Its few full collections stand in for those that a longer run would have.</summary>
    static void Grow()
    {
        for (var round = 0; round < 4; round++)
        {
            for (var i = 0; i < 20; i++)
            {
                Remember();
                Work.Spin(8);
            }
            GC.Collect();
        }
    }

    [MethodImpl(NoInlining)]
    static void Remember()
    {
        for (var i = 0; i < 100; i++) Hoard.Add(new byte[10_000]);
    }

    struct Left<T>;
    struct Right<T>;

    /// <summary>Each instance over a struct is compiled anew, and optimized at once.</summary>
    [MethodImpl(NoInlining | AggressiveOptimization)]
    static void Branch<T>(int depth, long endUs)
    {
        if (depth == 14 || Truth.ThreadCpuUs > endUs) return;
        for (var i = 1; i < depth; i++) Work.Sink += Math.Clamp(Work.Sink % i, 0, depth) * Math.Sign(depth - i);
        Branch<Left<T>>(depth + 1, endUs);
        Branch<Right<T>>(depth + 1, endUs);
    }

    /// <summary>A little of everything that the ailments have too much of.</summary>
    static async Task Healthy()
    {
        var table = Enumerable.Range(0, 40).Select(_ => new byte[1_000_000]).ToList();
        GC.Collect();
        var total = 0L;
        await Task.WhenAll(Enumerable.Range(0, 8).Select(worker => Task.Run(async () =>
        {
            for (var request = 0; request < 40; request++)
            {
                await Fetch(1);
                for (var i = 0; i < 2000; i++) Kept = new byte[500];
                if (request % 10 == 0) ParseOrZero("none");
                lock (Gate) total += request;
                Work.Spin(1);
            }
        })));
        await Task.Run(() => Parallel.For(0, 8, _ => Parallel.For(0, 8, _ => Work.Spin(3))));
        await Task.Run(() => Fetch(300).Result);
        GC.Collect();
        GC.KeepAlive(table);
    }
}
