/* With this in LD_AUDIT, the loader finds no NVRTC, wherever it is asked to look. */
#include <link.h>
#include <string.h>

unsigned la_version(unsigned version) {
    return version;
}

char *la_objsearch(const char *name, uintptr_t *cookie, unsigned flag) {
    (void)cookie;
    (void)flag;
    return strstr(name, "libnvrtc") ? NULL : (char *)name;
}
