/* Preloaded, it makes a machine look as if it had no NVRTC, wherever one is installed. */
#include <dlfcn.h>
#include <string.h>

void *dlopen(const char *path, int flags) {
    __typeof__(dlopen) *next = dlsym(RTLD_NEXT, "dlopen");
    return path && strstr(path, "libnvrtc") ? NULL : next(path, flags);
}
