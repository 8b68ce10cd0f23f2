// Programs whose profile is known. The first argument picks one, and the rest are its own.

global using System.Diagnostics;
global using System.Runtime.CompilerServices;
global using System.Runtime.InteropServices;
global using static System.Runtime.CompilerServices.MethodImplOptions;

namespace Scenarios;

static class Program
{
    static void Main(string[] args)
    {
        int Number(int index) => int.Parse(args[index]);
        switch (args[0])
        {
            case "allocations": Allocations.Run(); break;
            case "awaits": Awaiting.Run(args[1..]); break;
            case "blocking-calls": BlockingCalls.Run(); break;
            case "brief-library": Unloading.Briefly(Number(1)); break;
            case "busy": Busy.Run(Number(1), Number(2)); break;
            case "call-loop": CallLoop.Run(Number(1)); break;
            case "calls": Calls.Run(); break;
            case "churn": Churn.Run(Number(1)); break;
            case "collections": Collections.Run(); break;
            case "confined": Confined.Run(args[1]); break;
            case "deep": Deep.Run(Number(1)); break;
            case "duty": Duty.Run(); break;
            case "ending": Ending.Run(args[1]); break;
            case "endless": Endless.Run(args[1..]); break;
            case "exceptions": Exceptions.Run(Number(1)); break;
            case "faults": Faults.Run(args[1..]); break;
            case "findings": Findings.Run(args[1..]); break;
            case "fork": Interop.Fork(); break;
            case "hello": Hello.Run(args.Length > 1 ? Number(1) : 0); break;
            case "hijacks": Hijacks.Run(Number(1)); break;
            case "holders": Holders.Run(args.Length > 1 ? Number(1) : 0); break;
            case "unmanaged": Unmanaged.Run(); break;
            case "interop": Interop.Run(args[1]); break;
            case "leak": Leak.Run(); break;
            case "lock-loop": Locks.Hammer(Number(1)); break;
            case "locks": Locks.Run(); break;
            case "methods": Methods.Run(Number(1)); break;
            case "names": Names.Run(); break;
            case "deadlock": Deadlock.Run(); break;
            case "objects": Objects.Run(Number(1), Number(2)); break;
            case "pipes": Pipes.Run(Number(1)); break;
            case "pool": Pool.Run(); break;
            case "precompiled": Precompiled.Run(); break;
            case "runtime-work": RuntimeWork.Run(Number(1)); break;
            case "service": Service.Run(); break;
            case "shutdown": Shutdown.Run(); break;
            case "signals": Signals.Run(); break;
            case "source": Source.Run(args[1..]); break;
            case "split": Split.Run(Number(1)); break;
            case "storm": Storm.Run(args[1], Number(2)); break;
            case "stress": Stress.Run(Number(1)); break;
            case "threads": Threads.Run(); break;
            case "tiers": Tiers.Run(); break;
            case "two-libraries": Unloading.InTurn(Number(1)); break;
            case "unloading": Unloading.Run(args[1]); break;
            default: throw new ArgumentException($"There is no scenario named {args[0]}.");
        }
    }
}
