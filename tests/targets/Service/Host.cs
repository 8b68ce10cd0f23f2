namespace Service;

/// <summary>A server on a free loopback port, and a client whose threads are not the pool's.</summary>
sealed class Host : IAsyncDisposable
{
    public readonly WebApplication App;
    public readonly HttpClient Client = new();

    public Host()
    {
        var builder = WebApplication.CreateSlimBuilder();
        builder.Logging.ClearProviders();
        builder.Services.AddControllers();
        builder.WebHost.UseUrls("http://127.0.0.1:0");
        App = builder.Build();
    }

    public async Task Start()
    {
        await App.StartAsync();
        Client.BaseAddress = new Uri(App.Urls.Single());
    }

    public string Get(string path, string? traceParent = null, HttpMethod? method = null)
    {
        using var request = new HttpRequestMessage(method ?? HttpMethod.Get, path);
        if (traceParent != null) request.Headers.Add("traceparent", traceParent);
        using var response = Client.Send(request);
        return new StreamReader(response.Content.ReadAsStream()).ReadToEnd();
    }

    /// <summary>Asks for each number below `count`, from so many threads at once.</summary>
    public void Load(int threads, int count, Func<int, string> path)
    {
        var next = -1;
        var clients = Enumerable.Range(0, threads).Select(_ => new Thread(() =>
        {
            for (int number; (number = Interlocked.Increment(ref next)) < count;) Get(path(number));
        }) { Name = "Client" }).ToList();
        clients.ForEach(client => client.Start());
        clients.ForEach(client => client.Join());
    }

    /// <summary>Lets a test attach.</summary>
    public static void AwaitOrder(string key)
    {
        Console.WriteLine($"{key}={Environment.ProcessId}");
        Console.ReadLine();
    }

    public async ValueTask DisposeAsync() => await App.StopAsync();
}
