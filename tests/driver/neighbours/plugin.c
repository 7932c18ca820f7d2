/* A library that is opened with RTLD_LOCAL, and is no driver whatever its symbols are called. */
#include <dlfcn.h>
#include <stddef.h>

int cuLaunchKernel(void);
int plugin_finds_itself(void);
void *plugin_next(const char *name);

int cuLaunchKernel(void) {
    return 42;
}

/* dlsym takes its scope from its caller, so neither call may become a tail call. */
int plugin_finds_itself(void) {
    return dlsym(RTLD_DEFAULT, "plugin_finds_itself") != NULL;
}

void *plugin_next(const char *name) {
    void *volatile found = dlsym(RTLD_NEXT, name);
    return found;
}
