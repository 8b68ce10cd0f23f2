namespace Scenarios;

/// <summary>Many short threads. The test looks at the process before and after.</summary>
static class Churn
{
    public static void Run(int threads)
    {
        Round(threads / 5);
        Round(threads - threads / 5);
    }

    static void Round(int threads)
    {
        const int Batch = 50;
        for (var started = 0; started < threads; started += Batch)
        {
            Work.Together("Short", Enumerable.Repeat<ThreadStart>(() => Work.Rounds(100), Batch));
            // The runtime keeps a dead thread's memory until its object is finalized.
            if (started % 500 == 0) Finalize();
        }
        Finalize();
        Truth.Ready();
        Console.ReadLine();

        static void Finalize()
        {
            GC.Collect();
            GC.WaitForPendingFinalizers();
        }
    }
}
