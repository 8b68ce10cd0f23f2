namespace Shop;

/// <summary>The CPU problem: every query is compared with every product.</summary>
class Search(Catalog catalog)
{
    readonly Random random = new(0);

    public Product[] LastResults { get; private set; } = [];

    public void AnswerQuery()
    {
        var misspelt = catalog.Pick(random).Name.Replace('e', 'a');
        LastResults = Rank(misspelt);
        Thread.Sleep(10);
    }

    Product[] Rank(string query) =>
        catalog.Products.OrderBy(product => EditDistance(query, product.Name)).Take(10).ToArray();

    static int EditDistance(string from, string to)
    {
        var above = Enumerable.Range(0, to.Length + 1).ToArray();
        foreach (var letter in from)
        {
            var row = new int[above.Length];
            row[0] = above[0] + 1;
            for (var i = 1; i < row.Length; i++)
            {
                var replaced = above[i - 1] + (letter == to[i - 1] ? 0 : 1);
                row[i] = Math.Min(replaced, Math.Min(above[i], row[i - 1]) + 1);
            }
            above = row;
        }
        return above[^1];
    }
}
