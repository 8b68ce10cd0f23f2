// Top-level statements, which do their work after an await.

await Task.Yield();
Console.WriteLine(Sum(30_000_000)); // calls sum

static double Sum(int count)
{
    var x = 1.0;
    for (var i = 0; i < count; i++) x = Math.Sqrt(x + i); // sums
    return x;
}
