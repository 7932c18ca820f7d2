/* Runs the random programs of some seeds, and prints one hash for each.
 *
 *     programs run|show CHAINS FIRST LAST [DROPPED...]
 *
 * DROPPED are statements of the last program that are left out. `show` prints that program. */
#include "program.h"
#include "tests/driver/support/device.h"

static unsigned long number(const char *text) {
    return strtoul(text, NULL, 10);
}

int main(int argc, char **argv) {
    if (argc < 5) {
        fputs("usage: programs run|show CHAINS FIRST LAST [DROPPED...]\n", stderr);
        return 2;
    }
    bool show = strcmp(argv[1], "show") == 0;
    uint64_t last = number(argv[4]);
    setvbuf(stdout, NULL, _IOLBF, 0); /* the lines tell how far a crashed run came */
    if (!show)
        prepare_device();
    for (uint64_t seed = show ? last : number(argv[3]); seed <= last; seed++) {
        Program program;
        generate_program(&program, seed, (unsigned)number(argv[2]));
        for (int at = 5; seed == last && at < argc; at++)
            program.statements[number(argv[at]) % MAX_STATEMENTS].passes = 0;
        if (show)
            print_program(&program);
        else
            print_hash(execute_program(&program));
    }
    return 0;
}
