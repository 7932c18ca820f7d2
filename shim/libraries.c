#include "libraries.h"

#include "base.h"

#include <glob.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { OLDEST_MAJOR = 11 };

typedef struct {
    const char *stem;
    int newest;
    LibraryVisitor *visit;
    void *state;
} Search;

/* Where to look, as patterns: from the folder of a loaded library, and from a prefix. pip has one
 * folder for each package with CUDA 12 (nvidia/cuda_nvrtc/lib), and one for all with CUDA 13. */
static const char *const from_library[] = {
    "",  "/../../cuda_*/lib", "/../../nvidia/*/lib", "/../nvidia/*/lib", "/../extras/CUPTI/lib64",
    NULL};
static const char *const from_prefix[] = {"/lib/python3*/*-packages/nvidia/*/lib", "/lib64", "/lib",
                                          "/extras/CUPTI/lib64", NULL};

static bool offer_matches(const Search *search, const char *folder, const char *place, int major) {
    char pattern[2 * PATH_MAX + 128];
    size_t length = 0;
    if (strlen(folder) >= PATH_MAX)
        return false;
    for (; *folder; folder++) {
        if (strchr("*?[\\", *folder))
            pattern[length++] = '\\';
        pattern[length++] = *folder;
    }
    snprintf(pattern + length, sizeof pattern - length, "%s/%s.so.%d*", place, search->stem, major);

    glob_t matches;
    if (glob(pattern, 0, NULL, &matches) != 0)
        return false;
    bool taken = false;
    for (size_t index = 0; index < matches.gl_pathc && !taken; index++)
        taken = search->visit(matches.gl_pathv[index], search->state);
    globfree(&matches);
    return taken;
}

static bool search_around(const Search *search, const char *folder, const char *const *places) {
    if (!folder || !*folder)
        return false;
    for (; *places; places++)
        for (int major = search->newest; major >= OLDEST_MAJOR; major--)
            if (offer_matches(search, folder, *places, major))
                return true;
    return false;
}

typedef struct {
    const char *prefix;
    int skip; /* so many matches */
    char folder[PATH_MAX];
} Loaded;

static int note_folder(struct dl_phdr_info *object, size_t size, void *state) {
    (void)size;
    Loaded *loaded = state;
    const char *slash = strrchr(object->dlpi_name, '/');
    if (!slash || strncmp(slash + 1, loaded->prefix, strlen(loaded->prefix)) != 0 ||
        loaded->skip-- > 0)
        return 0;
    snprintf(loaded->folder, sizeof loaded->folder, "%.*s", (int)(slash - object->dlpi_name),
             object->dlpi_name);
    return 1;
}

/* One match for each walk, as a visitor must not load a library under the loader's lock. */
static bool search_beside(const Search *search, const char *library_prefix) {
    for (int match = 0;; match++) {
        Loaded loaded = {.prefix = library_prefix, .skip = match};
        if (!dl_iterate_phdr(note_folder, &loaded))
            return false;
        if (search_around(search, loaded.folder, from_library))
            return true;
    }
}

static bool search_executable_prefix(const Search *search) {
    char path[PATH_MAX] = "";
    if (readlink("/proc/self/exe", path, sizeof path - 1) <= 0)
        return false;
    char *name = strrchr(path, '/');
    if (!name || name - path < 4 || strncmp(name - 4, "/bin", 4) != 0)
        return false;
    name[-4] = '\0';
    return search_around(search, path, from_prefix);
}

static bool search_loader_path(const Search *search) {
    for (int major = search->newest; major >= OLDEST_MAJOR; major--) {
        char soname[128];
        snprintf(soname, sizeof soname, "%s.so.%d", search->stem, major);
        if (search->visit(soname, search->state))
            return true;
    }
    return false;
}

bool libraries_search(const char *stem, int newest, LibraryVisitor *visit, void *state) {
    static const char *const anchors[] = {"libcudart", "libtorch_cuda", "libtgshim"};
    static const char *const prefixes[] = {"VIRTUAL_ENV", "CONDA_PREFIX", "CUDA_HOME", "CUDA_PATH"};
    const Search search = {stem, newest, visit, state};

    for (size_t index = 0; index < COUNT_OF(anchors); index++)
        if (search_beside(&search, anchors[index]))
            return true;
    if (search_executable_prefix(&search))
        return true;
    for (size_t index = 0; index < COUNT_OF(prefixes); index++)
        if (search_around(&search, getenv(prefixes[index]), from_prefix))
            return true;
    return search_loader_path(&search) ||
           (!getenv("CUDA_HOME") && search_around(&search, "/usr/local/cuda", from_prefix));
}
