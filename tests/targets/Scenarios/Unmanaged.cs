namespace Scenarios;

/// <summary>Holds native and managed memory of known sizes, as each line of its input says.</summary>
static unsafe class Unmanaged
{
    const int Count = 2500, BytesEach = 40_000;
    static readonly List<nint> Blocks = [];
    static readonly List<object> Objects = [];

    [DllImport("libc")] static extern nint malloc(nint bytes);
    [DllImport("libc")] static extern void free(nint block);

    public static void Run()
    {
        // After an attach, this is a way to `free` that no hook sees.
        free(0);
        Truth.Say("ready", Environment.ProcessId);
        while (Console.ReadLine() is { } command)
        {
            switch (command)
            {
                case "keep": Keep(); break;
                case "import": Import(); break;
                case "churn": Churn(); break;
                case "release": Task.Run(Release).Wait(); break;
                case "objects": for (var i = 0; i < 100; i++) Objects.Add(Filled(1_000_000)); break;
                case "fragment": Fragment(bytes: 100_000); break;
                case "purge": Fragment(bytes: 50_000); break;
            }
            Truth.Say("done", 1);
        }
    }

    [MethodImpl(NoInlining)]
    static void Keep()
    {
        for (var i = 0; i < Count; i++)
        {
            Blocks.Add(Marshal.AllocHGlobal(BytesEach));
            NativeMemory.Fill((void*)Blocks[^1], BytesEach, 1);
        }
    }

    [MethodImpl(NoInlining)]
    static void Import()
    {
        for (var i = 0; i < Count; i++) Blocks.Add(malloc(BytesEach));
    }

    [MethodImpl(NoInlining)]
    static void Churn()
    {
        var blocks = new nint[50];
        for (var round = 0; round < Count / blocks.Length; round++)
        {
            for (var i = 0; i < blocks.Length; i++) blocks[i] = (nint)NativeMemory.Alloc(BytesEach);
            foreach (var block in blocks) free(block);
        }
    }

    static void Release()
    {
        Blocks.ForEach(Marshal.FreeHGlobal);
        Blocks.Clear();
    }

    static byte[] Filled(int bytes)
    {
        var array = new byte[bytes];
        Array.Fill(array, (byte)1);
        return array;
    }

    /// <summary>Keeps one in ten of 200 MB. From 85,000 bytes on, objects are not moved together.</summary>
    static void Fragment(int bytes)
    {
        var arrays = Enumerable.Range(0, 200_000_000 / bytes).Select(_ => new byte[bytes]).ToList();
        Objects.AddRange(arrays.Where((_, index) => index % 10 == 0));
        arrays.Clear();
        for (var i = 0; i < 2; i++) GC.Collect();
    }
}
