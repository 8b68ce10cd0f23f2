namespace Scenarios;

/// <summary>A thread that works for 30% of its life and sleeps for 70%.</summary>
static class Duty
{
    public static void Run() => Work.Start("Duty", Cycle).Join();

    static void Cycle()
    {
        long working = 0, resting = 0;
        for (var i = 0; i < 12; i++)
        {
            var start = Truth.WallUs;
            Toil();
            var middle = Truth.WallUs;
            Rest();
            working += middle - start;
            resting += Truth.WallUs - middle;
        }
        Truth.Say("working_us", working);
        Truth.Say("resting_us", resting);
        Truth.Say("thread_cpu_us", Truth.ThreadCpuUs);
    }

    [MethodImpl(NoInlining)] static void Toil() => Work.Spin(60);
    [MethodImpl(NoInlining)] static void Rest() => Thread.Sleep(140);
}
