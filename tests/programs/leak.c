// For each byte of input: leaks 1,000,000 bytes in large blocks and 2,000,000 in small ones, and frees all else.
#include <stdio.h>
#include <stdlib.h>

void *volatile last;

__attribute__((noinline)) void leak_large(void) {
    void *aligned;
    last = malloc(250000);
    last = calloc(250, 1000);
    last = realloc(malloc(20000), 250000);
    last = posix_memalign(&aligned, 64, 250000) == 0 ? aligned : NULL;
}

__attribute__((noinline)) void leak_small(void) {
    for (int round = 0; round < 2000; round++) {
        last = malloc(1000);
    }
}

__attribute__((noinline)) void tidy(void) {
    for (int round = 0; round < 200; round++) {
        last = realloc(calloc(1, 30000), 60000);
        free(last);
    }
    last = NULL;
}

int main(void) {
    // Each line is one write, so those of several copies do not mix.
    static char line[64];
    setvbuf(stdout, line, _IOLBF, sizeof line);
    setbuf(stdin, NULL);
    puts("ready");
    while (getchar() != EOF) {
        leak_large();
        leak_small();
        tidy();
        puts("leaked");
    }
}
