using System.IO.Compression;
using System.Text;

namespace Shop;

/// <summary>The lock problem: the tills wait while the accounts are compressed. The archive also leaks.</summary>
class Ledger
{
    readonly List<string> receipts = [];
    readonly List<byte[]> archive = [];

    public int Orders { get; private set; }
    public decimal Revenue { get; private set; }

    public void Book(decimal total, string receipt)
    {
        lock (receipts)
        {
            Orders++;
            Revenue += total;
            receipts.Add(receipt);
        }
    }

    public void Audit()
    {
        Thread.Sleep(200);
        lock (receipts)
        {
            archive.Add(Compress(string.Concat(receipts)));
            receipts.Clear();
        }
    }

    static byte[] Compress(string text)
    {
        var packed = new MemoryStream();
        using (var zip = new GZipStream(packed, CompressionLevel.Optimal)) zip.Write(Encoding.UTF8.GetBytes(text));
        return packed.ToArray();
    }
}
