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
        for (var i = 0; i < threads; i++)
        {
            Work.Start("Short", () => Work.Rounds(100)).Join();
            // The runtime keeps a dead thread's memory until its object is finalized.
            if (i % 500 == 0) Finalize();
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
