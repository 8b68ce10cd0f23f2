using System.Reflection.Emit;

namespace Scenarios
{
    /// <summary>A few samples' worth of work under methods with every kind of name.</summary>
    static unsafe class Names
    {
        [MethodImpl(NoInlining)]
        public static void Burn() => Work.Spin(50);

        public static void Run()
        {
            var number = 0;
            new Shop.Cart(1).Total();
            new Shop.Cart<long>.Line().Add(1, "", 1.0);
            new Shop.Cart<long>.Line().Add<double>(1, "");
            new Shop.Cart<string>().Put("");
            Arrays([], new int[1, 1], []);
            Indirect(ref number, &number);
            Constructed([], []);
            商店.Корзина.Größe();
            Emit("Generated", Burn)();
            Emit("odd;name\n\u001b[31m<&\" 42", Burn)();
        }

        /// <summary>A dynamic method that calls a static method and keeps its own frame.</summary>
        public static Action Emit(string name, Action callee)
        {
            var method = new DynamicMethod(name, null, null, typeof(Names).Module, skipVisibility: true);
            var code = method.GetILGenerator();
            code.Emit(OpCodes.Call, callee.Method);
            code.Emit(OpCodes.Ldc_R8, 1.0);
            code.Emit(OpCodes.Stsfld, typeof(Work).GetField(nameof(Work.Sink))!);
            code.Emit(OpCodes.Ret);
            return method.CreateDelegate<Action>();
        }

        [MethodImpl(NoInlining)] static void Arrays(byte[] flat, int[,] square, string[][] jagged) => Burn();
        [MethodImpl(NoInlining)] static void Indirect(ref int reference, int* pointer) => Burn();
        [MethodImpl(NoInlining)] static void Constructed(List<int> list, Dictionary<string, double> map) => Burn();
    }
}

namespace Shop
{
    class Cart
    {
        [MethodImpl(NoInlining)] public Cart(int size) => Scenarios.Names.Burn();
        [MethodImpl(NoInlining)] public void Total() => Scenarios.Names.Burn();
    }

    class Cart<T>
    {
        [MethodImpl(NoInlining)] public void Put(T item) => Scenarios.Names.Burn();

        public class Line
        {
            [MethodImpl(NoInlining)] public void Add<U>(int count, string note) => Scenarios.Names.Burn();
            [MethodImpl(NoInlining)] public void Add(int count, string note, double price) => Scenarios.Names.Burn();
        }
    }
}

namespace 商店
{
    static class Корзина
    {
        [MethodImpl(NoInlining)] public static void Größe() => Scenarios.Names.Burn();
    }
}
