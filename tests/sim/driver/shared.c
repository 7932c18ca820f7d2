/* Memory shared between processes. A handle names a memory file that its exporter holds open. */
#include "context.h"
#include "memory.h"
#include "queue.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

struct name {
    char magic[8];
    pid_t process;
    int file;
};

static const char magic[8] = "tgsimipc";

int shared_file_new(size_t size) {
    int file = memfd_create("tgsim", MFD_CLOEXEC);
    if (file < 0 || ftruncate(file, (off_t)size) != 0)
        stop("cannot make a memory file: %m");
    return file;
}

void *shared_file_map(int file, void *address, size_t size) {
    int flags = MAP_SHARED | (address ? MAP_FIXED : 0);
    void *mapped = mmap(address, size, PROT_READ | PROT_WRITE, flags, file, 0);
    if (mapped == MAP_FAILED)
        stop("cannot map a memory file: %m");
    return mapped;
}

size_t shared_file_size(int file) {
    struct stat status;
    return fstat(file, &status) == 0 ? (size_t)status.st_size : 0;
}

void shared_file_name(int file, char name[CU_IPC_HANDLE_SIZE]) {
    struct name fields = {.process = getpid(), .file = file};
    memcpy(fields.magic, magic, sizeof magic);
    memset(name, 0, CU_IPC_HANDLE_SIZE);
    memcpy(name, &fields, sizeof fields);
}

CUresult shared_file_open(const char name[CU_IPC_HANDLE_SIZE], int *file) {
    struct name fields;
    memcpy(&fields, name, sizeof fields);
    REQUIRE(memcmp(fields.magic, magic, sizeof magic) == 0, INVALID_VALUE);
    REQUIRE(fields.process != getpid(), INVALID_CONTEXT);
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", fields.process, fields.file);
    *file = open(path, O_RDWR | O_CLOEXEC);
    REQUIRE(*file >= 0, INVALID_HANDLE);
    return CUDA_SUCCESS;
}

CUresult cuIpcGetMemHandle(CUipcMemHandle *handle, CUdeviceptr address) {
    ENTER(NEEDS_CONTEXT);
    struct region *region = memory_find(address);
    if (region && region->file < 0) {
        queue_drain(NULL); /* nothing may write while the contents move to a file */
        region = memory_find(address);
    }
    REQUIRE(handle && region && region->kind == REGION_DEVICE, INVALID_VALUE);
    if (region->file < 0) {
        region->file = shared_file_new(region->size);
        void *view = shared_file_map(region->file, NULL, region->size);
        if (settings.execute)
            memcpy(view, (void *)region->start, region->size);
        munmap(view, region->size);
        shared_file_map(region->file, (void *)region->start, region->size);
    }
    shared_file_name(region->file, handle->reserved);
    return CUDA_SUCCESS;
}

CUresult cuIpcOpenMemHandle(CUdeviceptr *address, CUipcMemHandle handle, unsigned flags) {
    ENTER(NEEDS_CONTEXT);
    REQUIRE(address && flags <= CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS, INVALID_VALUE);
    int file;
    TRY(shared_file_open(handle.reserved, &file));
    struct region *region;
    CUresult result = memory_allocate(REGION_IMPORTED, context_current()->device,
                                      shared_file_size(file), &region);
    if (result != CUDA_SUCCESS) {
        close(file);
        return result;
    }
    region->file = file;
    *address = (uintptr_t)shared_file_map(file, (void *)region->start, region->size);
    return CUDA_SUCCESS;
}

CUresult cuIpcCloseMemHandle(CUdeviceptr address) {
    ENTER(NEEDS_CONTEXT);
    queue_drain(context_current());
    struct region *region = memory_find(address);
    REQUIRE(region && region->kind == REGION_IMPORTED && region->start == address, INVALID_VALUE);
    memory_remove(region);
    return CUDA_SUCCESS;
}
