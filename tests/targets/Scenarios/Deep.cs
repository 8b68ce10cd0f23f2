namespace Scenarios;

/// <summary>Works, then sleeps, under an exact number of frames.</summary>
static class Deep
{
    public static void Run(int frames) => Work.Start("Deep", () => Descend(frames), 16 << 20).Join();

    [MethodImpl(NoInlining)]
    static void Descend(int frames)
    {
        if (frames > 1)
        {
            Descend(frames - 1);
            return;
        }
        Work.Spin(300);
        Thread.Sleep(200);
    }
}
