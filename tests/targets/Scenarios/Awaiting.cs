namespace Scenarios;

static class Awaiting
{
    public static void Run(string[] args)
    {
        if (args is ["loop", var count]) Loop(int.Parse(count)).Wait();
        else if (args is ["indirect"]) Indirect().Wait();
        else if (args is ["posted"]) new Posting().Run(Indirect).Wait();
        else if (args is ["service"]) Serve();
        else All().Wait();
    }

    /// <summary>Lets no method go on within the turn of the one that it awaited, as a user interface's does.</summary>
    class Posting : SynchronizationContext
    {
        public Task Run(Func<Task> method)
        {
            SetSynchronizationContext(this);
            return method();
        }

        public override void Post(SendOrPostCallback callback, object? state) => Work.Start("Posted", () =>
        {
            SetSynchronizationContext(new Posting());
            callback(state);
        });
    }

    static void Serve()
    {
        Truth.Say("ready", Environment.ProcessId);
        while (Console.ReadLine() is not null)
        {
            All().Wait();
            Truth.Say("done", 1);
        }
    }

    static async Task All()
    {
        // Both run at once, so each thread of the pool serves both callers.
        await Task.WhenAll(Often(), Seldom());
        await Offload();
        await Adopt(Orphan());
        await Patient();
        await Relay(300);
    }

    static async Task Often() { for (var i = 0; i < 75 * Work.Stretch; i++) await Helper(); }
    static async Task Seldom() { for (var i = 0; i < 25 * Work.Stretch; i++) await Middle().ConfigureAwait(false); }
    static async ValueTask Middle() => await Helper();

    static async Task Helper()
    {
        await Task.Yield();
        Work.Spin(8);
        await Task.Delay(1);
        Work.Spin(8);
    }

    static async Task Offload() => await Task.Run(Offloaded);
    [MethodImpl(NoInlining)] static void Offloaded() => Work.Spin(100 * Work.Stretch);

    static readonly TaskCompletionSource Never = new();
    static TaskCompletionSource Adopted = Never;

    static async Task Orphan()
    {
        Adopted = new(TaskCreationOptions.RunContinuationsAsynchronously);
        await Adopted.Task;
        Work.Spin(100 * Work.Stretch);
    }

    static Task Adopt(Task orphan)
    {
        var adopting = Adopting(orphan);
        Adopted.SetResult();
        return adopting;
    }

    static async Task Adopting(Task orphan) => await orphan;

    static async Task Patient()
    {
        var clock = Stopwatch.StartNew();
        await Task.Delay(100);
        var own = clock.Elapsed;
        await Slow();
        Truth.Say("own_await_us", (long)own.TotalMicroseconds);
        Truth.Say("await_us", (long)clock.Elapsed.TotalMicroseconds);
    }

    static async Task Slow() => await Task.Delay(300);

    /// <summary>Ways to wait for an async method without awaiting its own task, and one way not to.</summary>
    static async Task Indirect()
    {
        await Gathering();
        await Streaming();
        await Handing();
        await Ignoring();
    }

    static async Task Gathering() => await Task.WhenAll(Slow(), Slow());
    static async Task Streaming() { await foreach (var _ in Stream()) { } }
    static async Task Handing() => await Task.Run(async () => await Slow());

    static async IAsyncEnumerable<int> Stream()
    {
        for (var i = 0; i < 3; i++)
        {
            await Task.Delay(100).ConfigureAwait(false);
            yield return i;
        }
    }

    static async Task Ignoring()
    {
        _ = Slow();
        await Task.Delay(400);
    }

    /// <summary>Each call is made after an await in the one before.</summary>
    static async Task Relay(int left)
    {
        await Task.Yield();
        if (left > 0) await Relay(left - 1);
    }

    static async Task Loop(int count)
    {
        var clock = Stopwatch.StartNew();
        for (var i = 0; i < count; i += 2) await Brief();
        Truth.Say("elapsed_us", (long)clock.Elapsed.TotalMicroseconds);
    }

    static async Task Brief() => await Task.Yield();
}
