namespace Scenarios;

/// <summary>An exact number of small objects under an exact number of frames, and a few of other kinds.</summary>
static class Objects
{
    public static void Run(int count, int frames)
    {
        var start = Truth.WallUs;
        Descend(count, frames);
        Truth.Say("elapsed_us", Truth.WallUs - start);
        for (var i = 0; i < 1000; i++) Assorted(i);
    }

    [MethodImpl(NoInlining)]
    static void Descend(int count, int frames)
    {
        if (frames > 1) Descend(count, frames - 1);
        else for (var i = 0; i < count; i++) Make();
    }

    [MethodImpl(NoInlining)]
    static void Make() => Allocations.Kept = new Small();

    [MethodImpl(NoInlining)]
    static void Assorted(int i)
    {
        Allocations.Kept = new byte[1000];
        Allocations.Kept = new List<int>();
        Allocations.Kept = (double)i;
    }
}
