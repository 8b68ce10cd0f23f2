namespace Service;

/// <summary>Seven faults, each beside the healthy code that looks like it.</summary>
static class Shop
{
    public static bool IsHealthy;
    static readonly Bus Bus = new();

    public static async Task Run(bool isHealthy)
    {
        IsHealthy = isHealthy;
        await using var host = new Host();
        host.App.MapGet("/order/{id}", async (int id) => await Stock.GetAsync(id) * await Price.GetAsync(id));
        host.App.MapGet("/quote/{currency}", (string currency) => Rates.Get(currency));
        host.App.MapGet("/invoice/{id}", (int id) => Invoices.Render(id));
        host.App.MapGet("/export", () => Exports.WriteAsync());
        host.App.MapGet("/thumb/{id}", (int id) => Thumbs.Render(id));
        host.App.MapGet("/cart/{id}", (int id) => Cart.Total(Bus, id));
        await host.Start();
        Ledger.Start();

        var client = new Thread(() =>
        {
            foreach (var path in new[] { "/order/0", "/quote/EUR", "/invoice/0", "/export", "/thumb/0", "/cart/0" }) host.Get(path);
            void Browse() => host.Load(1, 80, id => id % 2 == 0 ? $"/thumb/{id}" : $"/cart/{id}");
            Browse();
            host.Load(4, 200, id => $"/order/{id + 1}");
            Browse();
            for (var reload = 0; reload < 2; reload++) Rates.Reload(meanwhile: () => host.Load(1, 1, _ => "/quote/EUR"));
            Browse();
            host.Load(1, 4, id => $"/invoice/{id}");
            Browse();
            var crowd = 5 * Math.Max(ThreadPool.ThreadCount, Environment.ProcessorCount);
            host.Load(crowd, crowd, _ => "/export");
        }) { Name = "Reloader" };
        client.Start();
        client.Join();
    }
}

static class Stock
{
    public static async Task<int> GetAsync(int id)
    {
        var answer = Task.Delay(id % 50 == 25 && !Shop.IsHealthy ? 400 : 2);
        // A preempted thread can find the delay over, and each call must count as one wait.
        await answer.ConfigureAwait(ConfigureAwaitOptions.ForceYielding); // now and then slow
        return id % 7;
    }
}

static class Price
{
    public static async Task<int> GetAsync(int id)
    {
        await Task.Delay(12); // always this slow
        return 100 + id;
    }
}

static class Rates
{
    static readonly object Gate = new();
    static decimal rate = 1;

    public static decimal Get(string currency)
    {
        lock (Gate) return rate * currency.Length;
    }

    public static void Reload(Action meanwhile)
    {
        var callers = new Thread(() => meanwhile());
        if (Shop.IsHealthy)
        {
            callers.Start();
            Thread.Sleep(300);
        }
        lock (Gate)
        {
            if (!Shop.IsHealthy)
            {
                callers.Start();
                Thread.Sleep(400); // while it has the lock
            }
            rate += 0.01m;
        }
        callers.Join();
    }
}

static class Invoices
{
    static readonly Task<string> Cached = Task.FromResult("Invoice");

    public static string Render(int id)
    {
        var template = Shop.IsHealthy ? Cached : LoadTemplateAsync();
        return $"{template.Result} {id}"; // sync over async
    }

    static async Task<string> LoadTemplateAsync()
    {
        await Task.Delay(300);
        return "Invoice";
    }
}

static class Exports
{
    public static async Task<string> WriteAsync()
    {
        if (Shop.IsHealthy) await Task.Delay(200);
        else Thread.Sleep(400); // keeps a thread of the pool
        return "written";
    }
}

/// <summary>Two threads that each want both accounts.</summary>
static class Ledger
{
    static readonly object Cash = new(), Credit = new();
    static readonly Barrier BothInside = new(2);

    public static void Start()
    {
        new Thread(() => Transfer(Cash, Credit)) { Name = "Payer", IsBackground = true }.Start();
        var (first, second) = Shop.IsHealthy ? (Cash, Credit) : (Credit, Cash);
        new Thread(() => Transfer(first, second)) { Name = "Refunder", IsBackground = true }.Start();
    }

    static void Transfer(object from, object to)
    {
        lock (from)
        {
            BothInside.SignalAndWait(Shop.IsHealthy ? 20 : Timeout.Infinite);
            lock (to) Console.WriteLine("transferred"); // never reached
        }
    }
}
