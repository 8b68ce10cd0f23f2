// Takes a library function's address, which in a program that is not PIE is that of a PLT entry.
#include <string>

extern "C" void library_entry();

namespace shop {
struct Cart {
    std::string name;
    __attribute__((noinline)) Cart() : name("cart") {}
    __attribute__((noinline)) int total() const { return name.size(); }
};
}

static shop::Cart cart;

int main() {
    void (*volatile entry)() = library_entry;
    entry();
    return cart.total() - 4;
}
