namespace Orders;

/// <summary>Each way to hand work to other threads gets 200 ms of it.</summary>
class Nightly
{
    public async Task RunAsync()
    {
        await WarmUpAsync();
        Reindex();
        await NotifyAsync();
        Summarize();
        await ExpireAsync();
        await ArchiveAsync();
    }

    static async Task WarmUpAsync()
    {
        await Task.Delay(10);
        Work.Spin(200);
    }

    [MethodImpl(NoInlining)]
    static void Reindex() => Parallel.For(0, 4, _ => Work.Spin(50));

    static async Task NotifyAsync() => await Parallel.ForEachAsync(Enumerable.Range(0, 4), async (_, _) =>
    {
        Work.Spin(25);
        await Task.Yield();
        Work.Spin(25);
    });

    [MethodImpl(NoInlining)]
    static void Summarize() => Enumerable.Range(0, 4).AsParallel().ForAll(_ => Work.Spin(50));

    static async Task ExpireAsync()
    {
        var done = new TaskCompletionSource();
        await using var timer = new Timer(_ => Finish(done), null, 10, Timeout.Infinite);
        await done.Task;
    }

    static async Task ArchiveAsync()
    {
        var done = new TaskCompletionSource();
        ThreadPool.QueueUserWorkItem(_ => Finish(done));
        await done.Task;
    }

    static void Finish(TaskCompletionSource done)
    {
        Work.Spin(200);
        done.SetResult();
    }
}
