// What the tests on Windows need from a console.

using System.ComponentModel;
using System.Runtime.InteropServices;
using System.Text.Json;

switch (args[0])
{
    // As JSON, which is ASCII, so that no code page comes between.
    case "arguments": Console.WriteLine(JsonSerializer.Serialize(args[1..])); break;
    // Only a process on the same console can press the key.
    case "ctrl-c":
        FreeConsole();
        if (!AttachConsole(int.Parse(args[1])) || !SetConsoleCtrlHandler(0, true) || !GenerateConsoleCtrlEvent(0, 0))
            throw new Win32Exception();
        break;
    default: throw new ArgumentException($"There is no command named {args[0]}.");
}

[DllImport("kernel32", SetLastError = true)] static extern bool FreeConsole();
[DllImport("kernel32", SetLastError = true)] static extern bool AttachConsole(int process);
[DllImport("kernel32", SetLastError = true)] static extern bool SetConsoleCtrlHandler(nint handler, bool add);
[DllImport("kernel32", SetLastError = true)] static extern bool GenerateConsoleCtrlEvent(int key, int group);
