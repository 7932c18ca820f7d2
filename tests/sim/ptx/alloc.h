/* Allocation for the engine. It is test equipment, so running out of memory ends the process. */
#ifndef TGSIM_PTX_ALLOC_H
#define TGSIM_PTX_ALLOC_H

#include <stdio.h>
#include <stdlib.h>

static inline void *must_have(void *memory) {
    if (!memory) {
        fputs("tgsim: out of host memory\n", stderr);
        abort();
    }
    return memory;
}

static inline size_t round_up(size_t size, size_t alignment) {
    return (size + alignment - 1) / alignment * alignment;
}

static inline void *zeroed(size_t size) {
    return must_have(calloc(1, size ? size : 1));
}

static inline void *aligned(size_t alignment, size_t size) {
    return must_have(aligned_alloc(alignment, round_up(size ? size : 1, alignment)));
}

#define LIST_OF(type)           \
    struct {                    \
        type *at;               \
        size_t count, capacity; \
    }

#define APPEND(list, ...)                                                                        \
    do {                                                                                         \
        if ((list).count == (list).capacity) {                                                   \
            (list).capacity = (list).capacity * 2 + 8;                                           \
            (list).at =                                                                          \
                must_have(realloc((list).at, (list).capacity * sizeof(__typeof__(*(list).at)))); \
        }                                                                                        \
        (list).at[(list).count] = (__VA_ARGS__);                                                 \
        (list).count++;                                                                          \
    } while (0)

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

#endif
