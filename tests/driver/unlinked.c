/* Checks that need a process which is not linked with the driver.
 *
 *     unlinked lookups PLUGIN      dlsym behaves as the C library's own does
 *     unlinked reports C10         reports reach a libc10 that is private and renamed
 *     unlinked runtime|blas|fft    NVIDIA's library keeps the shim's wrappers
 */
#include "support/c10.h"
#include "support/symbols.h"

#include <link.h>
#include <stdio.h>
#include <stdlib.h>

#define SHOW(condition) printf("%d %s\n", !!(condition), #condition)

static void lookups(const char *path) {
    SHOW(dlsym(RTLD_DEFAULT, "cuInit") == NULL && dlerror());
    SHOW(dlsym(RTLD_NEXT, "cuLaunchKernel") == NULL && dlerror());
    SHOW(dlsym(dlopen(NULL, RTLD_NOW), "cuLaunchKernel") == NULL && dlerror());
    SHOW(dlsym(RTLD_DEFAULT, "no_such_symbol") == NULL && strstr(dlerror(), "no_such_symbol"));
    SHOW(dlsym(RTLD_NEXT, "cuserid") && !dlerror());
    SHOW(!dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD));

    void *plugin = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    int (*launch)(void) = dlsym(plugin, "cuLaunchKernel");
    SHOW(!dlerror() && launch() == 42);
    int (*finds_itself)(void) = dlsym(plugin, "plugin_finds_itself");
    void *(*next)(const char *) = dlsym(plugin, "plugin_next");
    SHOW(finds_itself());
    SHOW(!dlsym(RTLD_DEFAULT, "plugin_finds_itself"));
    SHOW(!next("plugin_next") && dlerror());
    SHOW(!next("cuLaunchKernel") && dlerror());
    SHOW(lies_in(next("getppid"), "libc.so"));

    void *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    SHOW(dlsym(driver, "cuLaunchKernel") && !dlerror());
    SHOW(!dlsym(driver, "cuNoSuchCall") && strstr(dlerror(), "cuNoSuchCall"));
    SHOW(!dlsym(RTLD_DEFAULT, "cuLaunchKernel") && dlerror());
    SHOW(dlsym(plugin, "cuLaunchKernel") == (void *)launch);
}

static void reports(const char *path) {
    void *c10 = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    __typeof__(c10_report) *report = dlsym(RTLD_DEFAULT, C10_REPORT);
    __typeof__(c10_balance) *balance = dlsym(c10, "c10_balance");
    SHOW(lies_in(report, "libtgshim.so"));
    report(&report, 512, 0, 0, C10_CUDA);
    report(&report, -12, 0, 0, C10_CPU);
    SHOW(balance() == 500 && !dlerror());
}

/* Prints each of the shim's and the driver's symbols that the named library holds a pointer to. */
static int print_pointers(struct dl_phdr_info *object, size_t size, void *library) {
    (void)size;
    if (strncmp(basename(object->dlpi_name), library, strlen(library)) != 0)
        return 0;
    for (const Elf64_Phdr *part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum;
         part++) {
        if (part->p_type != PT_LOAD || !(part->p_flags & PF_W))
            continue;
        void **words = (void **)((object->dlpi_addr + part->p_vaddr + 7) & ~7UL);
        for (size_t at = 0; at + 1 < part->p_memsz / sizeof *words; at++) {
            Dl_info info;
            if ((size_t)words[at] - object->dlpi_addr < part->p_vaddr + part->p_memsz ||
                (size_t)words[at] >> 44 != 7 || !dladdr(words[at], &info) || !info.dli_sname)
                continue;
            if (strncmp(info.dli_sname, "cu", 2) == 0)
                printf("%s %s\n", basename(info.dli_fname), info.dli_sname);
        }
    }
    return 1;
}

int main(int argc, char **argv) {
    static const struct {
        const char *name, *library, *first_call;
    } clients[] = {{"runtime", "libcudart.so", "cudaGetDeviceCount"},
                   {"blas", "libcublas.so", "cublasCreate_v2"},
                   {"fft", "libcufft.so", "cufftCreate"}};
    if (argc == 3 && strcmp(argv[1], "lookups") == 0) {
        lookups(argv[2]);
        return 0;
    }
    if (argc == 3 && strcmp(argv[1], "reports") == 0) {
        reports(argv[2]);
        return 0;
    }
    for (size_t at = 0; argc == 3 && at < sizeof clients / sizeof *clients; at++) {
        if (strcmp(argv[1], clients[at].name) != 0)
            continue;
        int (*first_call)(void *) = dlsym(dlopen(argv[2], RTLD_NOW), clients[at].first_call);
        void *output = NULL;
        fprintf(stderr, "%s returned %d\n", clients[at].first_call, first_call(&output));
        return !dl_iterate_phdr(print_pointers, (void *)clients[at].library);
    }
    return 2;
}
