namespace Scenarios;

/// <summary>Echoes its input, then floods both outputs with `#`.</summary>
static class Pipes
{
    public static void Run(int megabytes)
    {
        using Stream output = Console.OpenStandardOutput(), error = Console.OpenStandardError();
        Console.OpenStandardInput().CopyTo(output);
        var megabyte = new byte[1_000_000];
        Array.Fill(megabyte, (byte)'#');
        for (var i = 0; i < megabytes; i++)
        {
            output.Write(megabyte);
            error.Write(megabyte);
        }
    }
}
