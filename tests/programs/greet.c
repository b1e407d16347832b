// Calls one function in three ways: plainly, through itself, and so that it ends in a tail call.
#include <string.h>
#include <unistd.h>

__attribute__((noipa)) int farewell(const char *name) { return (int)strlen(name); }

__attribute__((noipa)) int greet(const char *name, int depth) {
    if (depth < 0) return farewell(name);
    if (depth > 0) {
        volatile int inner = greet(name, depth - 1);
        return inner * 3;
    }
    usleep(200000);
    return -(int)strlen(name);
}

int main(void) {
    // On the stack, since a probe cannot read a page that was never touched.
    char world[] = "world", tail[] = "tail";
    return greet(world, 2) + greet(tail, -1) != -41;
}
