// Its data lies beyond what the kernel reads ahead, so `execve` waits for the disk a second time.

#include <unistd.h>

const char padding[40 << 20] = {1};
char data[100] = {1};
char zeros[100];

int main(int count, char **words) {
    (void)words;
    usleep(20000);
    return padding[count] + data[count] + zeros[count];
}
