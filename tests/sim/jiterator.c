/* Keeps the PTX in the kernels that PyTorch compiles at run time: special functions, complex
 * arithmetic, gcd and others. It asks NVRTC for machine code, which with -lineinfo carries its PTX.
 *
 * PyTorch finds NVRTC's functions through at::DynamicLibrary::sym, so this library is preloaded to
 * interpose that. Nobody else's use of NVRTC changes. */
#include <dlfcn.h>
#include <nvrtc.h>
#include <string.h>

#define DYNAMIC_LIBRARY_SYM "_ZN2at14DynamicLibrary3symEPKc"

static __typeof__(nvrtcCompileProgram) *compile;

static nvrtcResult compile_with_ptx(nvrtcProgram program, int count, const char *const *options) {
    const char *extended[count + 1];
    for (int index = 0; index < count; index++)
        extended[index] = options[index];
    extended[count] = "-lineinfo";
    return compile(program, count + 1, extended);
}

void *find_symbol(void *library, const char *name) __asm__(DYNAMIC_LIBRARY_SYM);

void *find_symbol(void *library, const char *name) {
    void *pytorch = dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD);
    __typeof__(find_symbol) *original = dlsym(pytorch, DYNAMIC_LIBRARY_SYM);
    void *symbol = original(library, name);
    if (strcmp(name, "nvrtcCompileProgram") != 0)
        return symbol;
    compile = symbol;
    return compile_with_ptx;
}
