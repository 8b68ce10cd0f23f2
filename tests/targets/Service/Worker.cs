using System.Diagnostics;

namespace Service;

/// <summary>Jobs in spans. It prints what a tracing library and a downstream service would get.</summary>
static class Worker
{
    static readonly ActivitySource Source = new("Service.Jobs");

    public static async Task Run(bool isTraced)
    {
        var (decided, exported, propagated) = (0, 0, 0);
        if (isTraced)
        {
            ActivitySource.AddActivityListener(new ActivityListener
            {
                ShouldListenTo = source => source.Name == "Service.Jobs",
                Sample = (ref ActivityCreationOptions<ActivityContext> _) =>
                    decided++ / 2 % 2 == 0 ? ActivitySamplingResult.AllDataAndRecorded : ActivitySamplingResult.PropagationData,
                ActivityStopped = activity => exported += activity.Recorded ? 1 : 0,
            });
        }
        await using var host = new Host();
        host.App.MapGet("/trace", (HttpRequest request) => request.Headers.TraceParent.Count);
        await host.Start();
        for (var job = 0; job < 20; job++)
        {
            using var activity = Source.StartActivity("Import");
            propagated += int.Parse(await host.Client.GetStringAsync("/trace"));
            await Task.Run(Parse);
        }
        Console.WriteLine($"exported={exported}\npropagated={propagated}");
    }

    static void Parse()
    {
        using var activity = Source.StartActivity("Parse");
        try { throw new InvalidDataException(); }
        catch (InvalidDataException) { }
    }
}
