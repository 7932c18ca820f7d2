#include "pointwise/certify/compiler.h"

#include "driver/real.h"
#include "pointwise/certify/nvrtc_fence.h"
#include "pointwise/certify/nvrtc_search.h"
#include "pointwise/certify/origin.h"
#include "pointwise/pointwise.h"
#include "report/events.h"

#include <inttypes.h>
#include <nvrtc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NVRTC_FUNCTIONS(X)    \
    X(nvrtcCreateProgram)     \
    X(nvrtcCompileProgram)    \
    X(nvrtcGetProgramLogSize) \
    X(nvrtcGetProgramLog)     \
    X(nvrtcGetCUBINSize)      \
    X(nvrtcGetCUBIN)          \
    X(nvrtcDestroyProgram)

/* sinf and its kin keep a few words on the stack for huge arguments. That is no spill. */
enum { MAX_STACK_BYTES = 256 };

static struct {
    bool searched;
    NvrtcLibrary library;
    int version; /* 1209 */
    char identity[64];
#define X(name) __typeof__(name) *name;
    NVRTC_FUNCTIONS(X)
#undef X
} nvrtc;

static const char *load(int driver_version, int arch, NvrtcLibrary *library) {
    if (!nvrtc_search(driver_version, arch, (Loader){fence_dlopen, real_dlsym}, library))
        return library->problem;
    const void *code = real_dlsym(library->handle, "nvrtcGetErrorString");
    if (!fence_raise(code))
        return "NVRTC cannot be kept from taking over the program's signals";
#define X(name)                                             \
    if (!(nvrtc.name = real_dlsym(library->handle, #name))) \
        return "NVRTC lacks " #name;
    NVRTC_FUNCTIONS(X)
#undef X
    nvrtc.version = library->major * 100 + library->minor;
    snprintf(nvrtc.identity, sizeof nvrtc.identity, "%d.%d %016" PRIx64, library->major,
             library->minor, origin_of_address(code));
    return NULL;
}

const char *compiler_open(int driver_version, int arch) {
    if (!nvrtc.searched) {
        nvrtc.searched = true;
        fence_enter();
        const char *problem = load(driver_version, arch, &nvrtc.library);
        fence_leave();
        if (problem)
            report_aside(REASON_NO_NVRTC, problem);
    }
    return nvrtc.version ? nvrtc.identity : NULL;
}

static nvrtcResult compile(nvrtcProgram program, int arch) {
    char target[32];
    snprintf(target, sizeof target, "-arch=sm_%d", nvrtc_target(&nvrtc.library, arch));
    const char *flags[8] = {target,      "-std=c++17",         "--fmad=false",
                            "-lineinfo", "--ptxas-options=-v", "-default-device"};
    int count = 6;
    if (nvrtc.version >= 1204) /* leaves out textures and the device runtime, for speed */
        flags[count++] = "-minimal";
    if (nvrtc.version >= 1209) /* NVRTC's own cache would call the driver, outside the gate */
        flags[count++] = "-no-cache";
    return nvrtc.nvrtcCompileProgram(program, count, flags);
}

static char *read_log(nvrtcProgram program) {
    size_t size;
    char *log = nvrtc.nvrtcGetProgramLogSize(program, &size) ? NULL : calloc(size + 1, 1);
    if (log && nvrtc.nvrtcGetProgramLog(program, log) == NVRTC_SUCCESS)
        return log;
    free(log);
    return NULL;
}

/* The largest number in the log that `unit` follows. */
static unsigned long most(const char *log, const char *unit) {
    unsigned long largest = 0;
    for (const char *at = strstr(log, unit); at; at = strstr(at + 1, unit)) {
        const char *number = at;
        while (number > log && number[-1] >= '0' && number[-1] <= '9')
            number--;
        largest = MAX(largest, strtoul(number, NULL, 10));
    }
    return largest;
}

static void quote_first_error(const char *log, Compiled *compiled) {
    const char *line = strstr(log, "error");
    line = line ? line : log;
    snprintf(compiled->problem, sizeof compiled->problem, "%.*s", (int)strcspn(line, "\n"), line);
}

static Reason read_cubin(nvrtcProgram program, Compiled *compiled) {
    if (nvrtc.nvrtcGetCUBINSize(program, &compiled->size) || !compiled->size)
        return REASON_COMPILE_FAILED;
    compiled->cubin = malloc(compiled->size);
    if (!compiled->cubin)
        return REASON_NO_MEMORY;
    return nvrtc.nvrtcGetCUBIN(program, compiled->cubin) ? REASON_COMPILE_FAILED : REASON_NONE;
}

static Reason build(const char *text, int arch, Compiled *compiled) {
    nvrtcProgram program;
    if (nvrtc.nvrtcCreateProgram(&program, text, "tgshim.cu", 0, NULL, NULL))
        return REASON_COMPILE_FAILED;
    nvrtcResult result = compile(program, arch);
    char *log = read_log(program);
    Reason outcome = REASON_COMPILE_FAILED;
    if (log && result == NVRTC_SUCCESS) {
        compiled->spills =
            most(log, " bytes spill stores") || most(log, " bytes stack frame") > MAX_STACK_BYTES;
        outcome = read_cubin(program, compiled);
    } else if (log) {
        quote_first_error(log, compiled);
    }
    free(log);
    nvrtc.nvrtcDestroyProgram(&program);
    return outcome;
}

Reason compiler_run(const char *source, int arch, Compiled *compiled) {
    *compiled = (Compiled){.problem = "NVRTC failed"};
    char *text;
    if (asprintf(&text, "%s\n%s", pointwise_prelude, source) < 0)
        return REASON_NO_MEMORY;
    uint64_t began = now_ns();
    fence_enter();
    Reason outcome = build(text, arch, compiled);
    fence_leave();
    compiled->took_ns = now_ns() - began;
    free(text);
    return outcome;
}
