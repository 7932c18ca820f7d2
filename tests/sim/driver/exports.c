/* Gives the library every export that the CUDA headers name. One that no other file defines stops
 * the process with its name. This file must not see cuda.h, whose prototypes these are not. */

_Noreturn void stop(const char *format, ...);

#define ENTRY(name, version, symbol)                    \
    void symbol(void);                                  \
    __attribute__((weak)) void symbol(void) {           \
        stop("the simulated driver lacks %s", #symbol); \
    }

/* A per-thread flavour notes that it was used and jumps to the plain one, whatever its arguments.
 */
#define PER_THREAD(name, version, symbol, plain)           \
    __asm__(".text\n"                                      \
            ".globl " #symbol "\n"                         \
            ".type " #symbol ", @function\n" #symbol ":\n" \
            "call keep_arguments_and_note\n"               \
            "jmp " #plain "@PLT\n"                         \
            ".size " #symbol ", . - " #symbol "\n");

__asm__(".text\n"
        "keep_arguments_and_note:\n"
        "push %rdi; push %rsi; push %rdx; push %rcx; push %r8; push %r9\n"
        "call note_per_thread@PLT\n"
        "pop %r9; pop %r8; pop %rcx; pop %rdx; pop %rsi; pop %rdi\n"
        "ret\n");

#include "driver_entries.inc"
