namespace Shop;

record Product(int Id, string Name, decimal Price);

class Catalog(int products)
{
    static readonly string[] Styles = ["rustic", "sleek", "folding", "vintage", "compact"];
    static readonly string[] Materials = ["oak", "copper", "linen", "marble", "bamboo", "wool", "glass"];
    static readonly string[] Things = ["lamp", "kettle", "stool", "blanket", "vase", "shelf"];

    /// <summary>Alive at the end, and forty sampling distances long, so every recording has it.</summary>
    public static readonly byte[] Photos = new byte[4_000_000];

    public Product[] Products { get; } = Enumerable.Range(0, products).Select(Invent).ToArray();

    public Product Pick(Random random) => Products[random.Next(Products.Length)];

    static Product Invent(int id)
    {
        var name = $"{Styles[id % Styles.Length]} {Materials[id % Materials.Length]} {Things[id % Things.Length]}";
        return new Product(id, $"{name} no. {id}", 4.99m + id % 200);
    }
}
