using System;
using System.Diagnostics.Metrics;

namespace Flarewalk;

/// <summary>Hears outgoing HTTP calls by their metric. Their diagnostic events would add a header to them.</summary>
static class Calls
{
    public static IDisposable Listen(Session session)
    {
        var listener = new MeterListener
        {
            InstrumentPublished = (instrument, listener) =>
            {
                if (instrument is { Name: "http.client.request.duration", Meter.Name: "System.Net.Http" })
                    listener.EnableMeasurementEvents(instrument);
            },
        };
        listener.SetMeasurementEventCallback<double>((_, seconds, tags, _) =>
        {
            if (Scope.Current == null) return;
            object? method = null, host = null;
            foreach (var (key, value) in tags)
            {
                if (key == "http.request.method") method = value;
                else if (key == "server.address") host = value;
            }
            session.Agent.Tell(Agent.Told.Call, (ulong)(seconds * 1e6), $"{method} {host}");
        });
        listener.Start();
        return listener;
    }
}
