using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using Microsoft.AspNetCore.Mvc;

namespace Service;

/// <summary>Endpoints that do the same work in known amounts, across awaits and threads.</summary>
static class Shares
{
    public const string Trace = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";

    static readonly long[] CpuUs = new long[2];
    static object? kept;

    public static async Task Run(int count)
    {
        await using var host = new Host();
        host.App.MapGet("/heavy/{id:int}", (int id) => Serve(0, 12));
        host.App.MapPost("/light", () => Serve(1, 4));
        host.App.MapGet("/refuse/{reason}", (string reason) => Refuse(reason));
        host.App.MapGet("/headers", (HttpRequest request) => string.Join(',', request.Headers.Keys.Order()));
        host.App.MapGet("/pause", () => Task.Delay(150));
        host.App.MapGet("/relay", async () =>
        {
            await host.Client.GetAsync("/pause?secret=1");
            return await host.Client.GetStringAsync("/headers");
        });
        host.App.MapControllerRoute("default", "{controller}/{action}/{id?}");
        await host.Start();

        void Load()
        {
            var heavy = new Thread(() => host.Load(2, count, id => $"/heavy/{id}?secret=1"));
            heavy.Start();
            for (var i = 0; i < count; i++) host.Get("/light", method: HttpMethod.Post);
            heavy.Join();
            host.Load(2, 60 * count, id => "/refuse/secret");
            host.Load(2, 7, id => $"/secret/of/no/route/{id}");
            host.Load(1, 5, id => $"/carts/show/{id}");
            Console.WriteLine($"headers={host.Get("/relay", Trace)}");
        }
        Host.AwaitOrder("ready");
        var client = new Thread(Load);
        client.Start();
        client.Join();
        Console.WriteLine($"heavy_us={CpuUs[0]}\nlight_us={CpuUs[1]}");
        Host.AwaitOrder("done");
        var listeners = 0;
        using var all = System.Diagnostics.DiagnosticListener.AllListeners.Subscribe(new Census(one => listeners += one.IsEnabled() ? 1 : 0));
        Console.WriteLine($"listeners={listeners}");
    }

    static async Task Serve(int endpoint, int milliseconds)
    {
        Work(endpoint, milliseconds);
        await Task.Yield();
        await Task.Run(() => Work(endpoint, milliseconds));
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Work(int endpoint, int milliseconds)
    {
        var start = ThreadCpuUs();
        kept = new byte[milliseconds * 50_000];
        while (ThreadCpuUs() - start < milliseconds * 1000)
            for (var i = 0; i < 20_000; i++) kept = kept ?? i;
        Interlocked.Add(ref CpuUs[endpoint], ThreadCpuUs() - start);
    }

    static IResult Refuse(string reason)
    {
        for (var i = 0; i < 4; i++)
        {
            try { int.Parse("no number"); }
            catch (FormatException) { }
        }
        return Results.StatusCode(503);
    }

    static long ThreadCpuUs()
    {
        clock_gettime(3, out var time);
        return time.Seconds * 1_000_000 + time.Nanoseconds / 1000;
    }

    record struct Time(long Seconds, long Nanoseconds);

    [DllImport("libc")]
    static extern int clock_gettime(int clock, out Time time);

    sealed class Census(Action<System.Diagnostics.DiagnosticListener> see) : IObserver<System.Diagnostics.DiagnosticListener>
    {
        public void OnNext(System.Diagnostics.DiagnosticListener listener) => see(listener);
        public void OnError(Exception error) { }
        public void OnCompleted() { }
    }
}

public class CartsController : Controller
{
    public string Show(int id) => $"cart {id}";
}
