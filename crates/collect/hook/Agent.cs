using System;
using System.Diagnostics;

namespace Flarewalk;

/// <summary>The functions and structures of `crates/agent/src/modes/requests.rs`.</summary>
sealed unsafe class Agent(nint table)
{
    public enum Told { Endpoint, Span, Call, Ready }

    /// <summary>Where a thread says what it works for.</summary>
    public record struct Slot(ulong Context, uint Thread);

    /// <summary>A stretch of a request on one thread, in the stopwatch's ticks.</summary>
    public record struct Turn(long Start, long End, uint Thread);

    public struct Finished
    {
        public ulong Context;
        public long Start, End, TicksPerSecond;
        public Turn* Turns;
        public int TurnCount, Status, Failed;
        public fixed byte TraceId[16], SpanId[8];
    }

    readonly void** functions = (void**)table;

    public bool IsRecording => ((delegate* unmanaged<int>)functions[0])() != 0;

    public Slot* OwnSlot() => ((delegate* unmanaged<Slot*>)functions[1])();

    public void Tell(Told what, ulong number, string text)
    {
        fixed (char* chars = text) ((delegate* unmanaged<Told, ulong, char*, int, void>)functions[2])(what, number, chars, text.Length);
    }

    public void Began(ulong context) => ((delegate* unmanaged<ulong, void>)functions[3])(context);

    public void Ended(Finished* request)
    {
        request->TicksPerSecond = Stopwatch.Frequency;
        ((delegate* unmanaged<Finished*, void>)functions[4])(request);
    }
}
