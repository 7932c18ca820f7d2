/* Compiles a CUDA C file with NVRTC, so that building the tests needs no nvcc.
 *
 *     compile_cuda INPUT.cu OUTPUT.ptx|OUTPUT.cubin [NVRTC OPTION...]
 */
#include <nvrtc.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void fail(const char *subject) {
    perror(subject);
    exit(1);
}

static void check(nvrtcResult result) {
    if (result != NVRTC_SUCCESS) {
        fprintf(stderr, "compile_cuda: %s\n", nvrtcGetErrorString(result));
        exit(1);
    }
}

static char *allocate(size_t size) {
    char *bytes = malloc(size);
    if (!bytes)
        fail("compile_cuda");
    return bytes;
}

static char *read_text(const char *path) {
    char *text = NULL;
    size_t capacity = 0;
    FILE *file = fopen(path, "r");
    if (!file || getdelim(&text, &capacity, '\0', file) < 0)
        fail(path);
    fclose(file);
    return text;
}

static void print_log(nvrtcProgram program) {
    size_t size;
    check(nvrtcGetProgramLogSize(program, &size));
    char *log = allocate(size);
    check(nvrtcGetProgramLog(program, log));
    fputs(log, stderr);
    free(log);
}

static void write_image(nvrtcProgram program, const char *path) {
    const char *suffix = strrchr(path, '.');
    bool cubin = suffix && strcmp(suffix, ".cubin") == 0;
    size_t size;
    check(cubin ? nvrtcGetCUBINSize(program, &size) : nvrtcGetPTXSize(program, &size));
    char *image = allocate(size);
    check(cubin ? nvrtcGetCUBIN(program, image) : nvrtcGetPTX(program, image));
    if (!cubin)
        size = strlen(image);

    FILE *file = fopen(path, "wb");
    if (!file || fwrite(image, 1, size, file) != size || fclose(file) != 0)
        fail(path);
    free(image);
}

int main(int argc, char **argv) {
    if (argc < 3) {
        fputs("usage: compile_cuda INPUT.cu OUTPUT.ptx|OUTPUT.cubin [NVRTC OPTION...]\n", stderr);
        return 2;
    }
    char *source = read_text(argv[1]);
    nvrtcProgram program;
    check(nvrtcCreateProgram(&program, source, argv[1], 0, NULL, NULL));
    nvrtcResult result = nvrtcCompileProgram(program, argc - 3, (const char *const *)argv + 3);
    print_log(program);
    check(result);
    write_image(program, argv[2]);
    check(nvrtcDestroyProgram(&program));
    free(source);
    return 0;
}
