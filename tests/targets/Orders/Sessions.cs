namespace Orders;

record Session(long Id, byte[] Key);

/// <summary>Statements that the optimizer leaves without a mapping.</summary>
class Sessions
{
    static object? Kept;
    static readonly Action<int>[] Handlers = [Store, Forget];

    public void Run()
    {
        for (var id = 0; id < 20_000; id++) Login(id);
        for (var round = 0; round < 100; round++) Grow(round);
        for (var round = 0; round < 40; round++) Publish(round, Handlers[round % 2]);
    }

    [MethodImpl(NoInlining | AggressiveOptimization)]
    static void Login(long id)
    {
        Kept = new char[988]; // 2,000 bytes
        Kept = new byte[4976]; // 5,000 bytes
        var key = new byte[976]; // 1,000 bytes
        Kept = new Session(id, key); // 32 bytes
    }

    [MethodImpl(NoInlining | AggressiveOptimization)]
    static void Publish(int round, Action<int> handler)
    {
        handler(Make(round));
        usleep(Make(round));
    }

    [MethodImpl(NoInlining | AggressiveOptimization)]
    static void Grow(int round) => Reserve(Make(round));

    [MethodImpl(AggressiveInlining)]
    static void Reserve(int size)
    {
        var room = new byte[size];
        Kept = room;
    }

    [MethodImpl(AggressiveInlining)]
    static int Make(int round)
    {
        var micros = 3000;
        if (round < 0) Kept = null;
        if (Kept is null) micros = 0;
        return micros + round;
    }

    static void Store(int micros) => Work.Spin(micros / 1000);
    static void Forget(int micros) => Work.Spin(micros / 1000);

    [DllImport("libc")] static extern int usleep(int micros);
}

/// <summary>One method waits often at one lock, and once for long at another.</summary>
class Stock
{
    readonly object prices = new(), shelves = new();

    public void Run()
    {
        for (var round = 0; round < 4; round++)
        {
            var (gate, milliseconds) = round == 0 ? (shelves, 300) : (prices, 30);
            using var held = new ManualResetEventSlim();
            var holder = Work.Start("Holder", () =>
            {
                lock (gate)
                {
                    held.Set();
                    Thread.Sleep(milliseconds);
                }
            });
            held.Wait();
            Reserve();
            holder.Join();
        }
    }

    [MethodImpl(NoInlining | AggressiveOptimization)]
    void Reserve()
    {
        lock (prices) Work.Rounds(1); // briefly
        lock (shelves) Work.Rounds(1); // for long
    }
}

/// <summary>A buffer and its fields take the same bytes, in a rhythm that the runtime's ticks follow.</summary>
static class Packets
{
    record Field(long Value);

    static object? Kept;

    public static void Run()
    {
        for (var packet = 0; packet < 5000; packet++)
        {
            Kept = new byte[48_000 - 24];
            for (var index = 0; index < 2000; index++) Kept = new Field(index);
        }
    }
}
