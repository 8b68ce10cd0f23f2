using System.Reflection.Emit;

namespace Scenarios
{
    /// <summary>A few samples' worth of work under methods with every kind of name.</summary>
    static unsafe class Names
    {
        [MethodImpl(NoInlining)]
        public static void Burn() => Work.Spin(50 * Work.Stretch);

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

namespace Shop
{
    /// <summary>Every kind of method that the compiler makes. Each burns once.</summary>
    class Till<T> : IEnumerable<int>
    {
        public static void Run()
        {
            var till = new Till<T>();
            till.Pay(1).Wait();
            till.Pay("").Wait();
            till.Convert(1.0).Wait();
            foreach (var _ in till.Lines(1)) { }
            foreach (var _ in till) { }
            till.Total(1);
            till.Total("");
            till.Fold(1.0);
        }

        async Task Pay(int cents) { await Task.Yield(); Scenarios.Names.Burn(); }
        async Task Pay(string card) { await Task.Yield(); Scenarios.Names.Burn(); }
        async Task<U> Convert<U>(U amount) { await Task.Yield(); Scenarios.Names.Burn(); return amount; }
        IEnumerable<int> Lines(int count) { yield return count; Scenarios.Names.Burn(); }
        IEnumerator<int> IEnumerable<int>.GetEnumerator() { yield return 1; Scenarios.Names.Burn(); }
        System.Collections.IEnumerator System.Collections.IEnumerable.GetEnumerator() => throw new NotSupportedException();

        void Total(int cents)
        {
            Action free = () => Scenarios.Names.Burn();
            Func<int, int> capturing = more => { Scenarios.Names.Burn(); return cents + more; };
            Func<Task> later = async () => { await Task.Yield(); Scenarios.Names.Burn(); };
            free();
            capturing(1);
            later().Wait();
        }

        void Total(string note)
        {
            Action free = () => Scenarios.Names.Burn();
            free();
        }

        void Fold<U>(U seed)
        {
            var count = 1;
            int Round(long by) { Scenarios.Names.Burn(); return count; }
            static async Task Later() { await Task.Yield(); Scenarios.Names.Burn(); }
            Action free = () => Scenarios.Names.Burn();
            Round(1);
            Later().Wait();
            free();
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
