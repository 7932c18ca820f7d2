#include "pointwise/certify/nvrtc_fence.h"

#include "pointwise/certify/worker.h"
#include "process.h"

#include <dlfcn.h>
#include <link.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

int __cxa_atexit(void (*destructor)(void *), void *object, void *library);
int __cxa_thread_atexit_impl(void (*destructor)(void *), void *object, void *library_symbol);

static pthread_mutex_t fence = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local bool inside_fence, held_for_fork;

/* Fork. The wait is bounded, because fork() holds locks that NVRTC may want. */

static void before_fork(void) {
    struct timespec limit = deadline_after(WORKER_PATIENCE_S);
    held_for_fork = !process_forked && pthread_mutex_timedlock(&fence, &limit) == 0;
}

static void after_fork(void) {
    if (held_for_fork)
        pthread_mutex_unlock(&fence);
}

void fence_enter(void) {
    static bool watching_forks;
    if (!watching_forks)
        watching_forks = pthread_atfork(before_fork, after_fork, after_fork) == 0;
    pthread_mutex_lock(&fence);
    inside_fence = true;
}

void fence_leave(void) {
    inside_fence = false;
    pthread_mutex_unlock(&fence);
}

/* Exit. Handlers run newest first, and NVRTC registers thousands as it compiles, so no handler of
 * ours could stay in front. Instead each of its own stops the worker first. */

static void stop_worker(void *unused) {
    (void)unused;
    if (!process_forked)
        worker_stop();
}

typedef struct {
    void (*destroy)(void *);
    void *object;
} Destructor;

static void stop_then_destroy(void *opaque) {
    Destructor destructor = *(Destructor *)opaque;
    free(opaque);
    stop_worker(NULL);
    destructor.destroy(destructor.object);
}

static int fenced_cxa_atexit(void (*destroy)(void *), void *object, void *library) {
    Destructor *destructor = malloc(sizeof *destructor);
    if (!destructor)
        return -1;
    *destructor = (Destructor){destroy, object};
    return __cxa_atexit(stop_then_destroy, destructor, library);
}

/* The first handler is for an exit that begins meanwhile: nothing may be compiled after that. */
void *fence_dlopen(const char *path, int flags) {
    void *library = __cxa_atexit(stop_worker, NULL, NULL) == 0 ? dlopen(path, flags) : NULL;
    return library && __cxa_atexit(stop_worker, NULL, NULL) == 0 ? library : NULL;
}

/* That leaves the moment of loading NVRTC. But exit() runs its own thread's thread-local
 * destructors before any handler, and it is nearly always the main thread that exits. */
__attribute__((constructor)) static void watch_main_exit(void) {
    if (syscall(SYS_gettid) == getpid())
        __cxa_thread_atexit_impl(stop_worker, NULL, &fence);
}

/* The state of the process. */

static sighandler_t fenced_signal(int number, sighandler_t handler) {
    return inside_fence ? SIG_DFL : signal(number, handler);
}

static int fenced_sigaction(int number, const struct sigaction *action, struct sigaction *old) {
    return sigaction(number, inside_fence ? NULL : action, old);
}

static int fenced_setrlimit(int resource, const struct rlimit *limit) {
    return inside_fence ? 0 : setrlimit(resource, limit);
}

static unsigned own_seed;

static void fenced_srand(unsigned seed) {
    if (inside_fence)
        own_seed = seed;
    else
        srand(seed);
}

static int fenced_rand(void) {
    return inside_fence ? rand_r(&own_seed) : rand();
}

static void *replacement_for(const char *name) {
    static const struct {
        const char *name;
        void *function;
    } replacements[] = {
        {"__cxa_atexit", fenced_cxa_atexit},
        {"signal", fenced_signal},
        {"sigaction", fenced_sigaction},
        {"setrlimit", fenced_setrlimit},
        {"setrlimit64", fenced_setrlimit},
        {"srand", fenced_srand},
        {"rand", fenced_rand},
    };
    for (size_t index = 0; index < COUNT_OF(replacements); index++)
        if (strcmp(name, replacements[index].name) == 0)
            return replacements[index].function;
    return NULL;
}

/* Binding NVRTC's imports from the C library to those. Exporting them would catch the whole
 * process, so they go into NVRTC's own slots, as the loader would have put them. */

typedef struct {
    uintptr_t address; /* in the library that is sought */
    uintptr_t base;
    const Elf64_Dyn *dynamic;
    uintptr_t read_only_start, read_only_end; /* the pages that the loader protected afterwards */
} Library;

static uintptr_t page_of(uintptr_t address) {
    return address & -(uintptr_t)getpagesize();
}

static int describe_owner(struct dl_phdr_info *object, size_t size, void *state) {
    (void)size;
    Library *sought = state, library = {.address = sought->address, .base = object->dlpi_addr};
    bool owns = false;
    for (int index = 0; index < object->dlpi_phnum; index++) {
        const Elf64_Phdr *segment = &object->dlpi_phdr[index];
        uintptr_t start = library.base + segment->p_vaddr;
        owns |= segment->p_type == PT_LOAD && library.address - start < segment->p_memsz;
        if (segment->p_type == PT_DYNAMIC)
            library.dynamic = (const Elf64_Dyn *)start;
        if (segment->p_type == PT_GNU_RELRO) {
            library.read_only_start = page_of(start);
            library.read_only_end = page_of(start + segment->p_memsz);
        }
    }
    if (owns)
        *sought = library;
    return owns;
}

/* The loader has made the addresses among these absolute. */
static uintptr_t dynamic_value(const Library *library, Elf64_Sxword tag) {
    for (const Elf64_Dyn *entry = library->dynamic; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    return 0;
}

static bool write_slot(const Library *library, uintptr_t slot, void *function) {
    void *page = (void *)page_of(slot);
    bool read_only = slot >= library->read_only_start && slot < library->read_only_end;
    if (read_only && mprotect(page, getpagesize(), PROT_READ | PROT_WRITE) != 0)
        return false;
    __atomic_store_n((void **)slot, function, __ATOMIC_RELEASE);
    return !read_only || mprotect(page, getpagesize(), PROT_READ) == 0;
}

static bool rebind(const Library *library, Elf64_Sxword table_tag, Elf64_Sxword size_tag) {
    const Elf64_Sym *symbols = (const Elf64_Sym *)dynamic_value(library, DT_SYMTAB);
    const char *names = (const char *)dynamic_value(library, DT_STRTAB);
    const Elf64_Rela *table = (const Elf64_Rela *)dynamic_value(library, table_tag);
    size_t count = dynamic_value(library, size_tag) / sizeof *table;
    for (size_t index = 0; index < count; index++) {
        uint64_t type = ELF64_R_TYPE(table[index].r_info);
        if (type != R_X86_64_JUMP_SLOT && type != R_X86_64_GLOB_DAT)
            continue;
        void *function = replacement_for(names + symbols[ELF64_R_SYM(table[index].r_info)].st_name);
        if (function && !write_slot(library, library->base + table[index].r_offset, function))
            return false;
    }
    return true;
}

bool fence_raise(const void *nvrtc) {
    Library library = {.address = (uintptr_t)nvrtc};
    dl_iterate_phdr(describe_owner, &library);
    return library.dynamic && rebind(&library, DT_JMPREL, DT_PLTRELSZ) &&
           rebind(&library, DT_RELA, DT_RELASZ);
}
