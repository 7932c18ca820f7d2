#include "preload.h"

#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "commands.h"
#include "terminal.h"

#define LIBRARY_NAME "libtgshim.so"

static char *find_installed(const char *name) {
    /* The build tree first, then the places where `make install`, pip and packagers put it. */
    static const char *const places[] = {".", "../lib", "../lib64", "../lib/x86_64-linux-gnu"};
    char *self = realpath("/proc/self/exe", NULL);
    if (!self)
        die(STATUS_OWN_FAILURE, "cannot find the launcher's own folder: /proc/self/exe: %m");
    const char *folder = dirname(self);

    char *found = NULL;
    for (size_t index = 0; !found && index < sizeof places / sizeof *places; index++) {
        char *candidate = text("%s/%s/%s", folder, places[index], name);
        found = realpath(candidate, NULL);
        free(candidate);
    }
    if (!found)
        die(STATUS_OWN_FAILURE, "%s is in neither %s nor ../lib; install tgshim again", name,
            folder);
    free(self);
    return found;
}

char *library_path(void) {
    return find_installed(LIBRARY_NAME);
}

char *stats_path(void) {
    return find_installed("tgshim-stats");
}

static void append_to_list(const char *variable, const char *entry) {
    const char *old = getenv(variable);
    char *list = old && *old ? text("%s:%s", old, entry) : text("%s", entry);
    setenv(variable, list, 1);
    free(list);
}

void preload_remove(void) {
    const char *old = getenv("LD_PRELOAD");
    char *list = text("%s", old ? old : "");
    unsetenv("LD_PRELOAD");
    char *rest = list;
    for (const char *entry; (entry = strsep(&rest, ": "));) {
        const char *slash = strrchr(entry, '/');
        if (*entry && strcmp(slash ? slash + 1 : entry, LIBRARY_NAME) != 0)
            append_to_list("LD_PRELOAD", entry);
    }
    free(list);
}

/* The shim goes last, since a sanitizer's runtime insists on being first. */
void preload_add(void) {
    char *path = library_path();
    if (strchr(path, ':'))
        die(STATUS_OWN_FAILURE, "cannot preload %s; install it in a path without ':'", path);
    preload_remove();
    if (strchr(path, ' ')) {
        /* LD_PRELOAD splits at a space and has no escape. LD_LIBRARY_PATH does not split there. */
        append_to_list("LD_LIBRARY_PATH", dirname(path));
        append_to_list("LD_PRELOAD", LIBRARY_NAME);
    } else {
        append_to_list("LD_PRELOAD", path);
    }
    free(path);
}

int command_path(char **words) {
    expect_nothing(words);
    char *path = library_path();
    puts(path);
    free(path);
    return STATUS_OK;
}
