/* Gives a stand-in every export that the real library has, so that programs which name a function
 * without calling it still load. One that nothing else defines stops the process with its name. */
#ifdef NAMES /* the file that lists them */

#include <stdio.h>
#include <stdlib.h>

_Noreturn static void stop(const char *name) {
    fprintf(stderr, "tgsim: the simulator lacks %s\n", name);
    abort();
}

#define NAME(symbol)                          \
    void symbol(void);                        \
    __attribute__((weak)) void symbol(void) { \
        stop(#symbol);                        \
    }

#include NAMES

#endif
