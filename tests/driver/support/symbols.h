#ifndef TEST_SYMBOLS_H
#define TEST_SYMBOLS_H

#include <dlfcn.h>
#include <stdbool.h>
#include <string.h>

/* Whether the address belongs to a loaded file whose name starts with `library`. */
static inline bool lies_in(const void *address, const char *library) {
    Dl_info info;
    return dladdr(address, &info) &&
           strncmp(basename(info.dli_fname), library, strlen(library)) == 0;
}

#endif
