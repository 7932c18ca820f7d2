/* Lets a Python program tell callgrind which of its steps to count. */
#include <valgrind/callgrind.h>

void callgrind_begin(void);
void callgrind_end(void);

void callgrind_begin(void) {
    CALLGRIND_START_INSTRUMENTATION;
    CALLGRIND_ZERO_STATS;
}

void callgrind_end(void) {
    CALLGRIND_DUMP_STATS;
    CALLGRIND_STOP_INSTRUMENTATION;
}
