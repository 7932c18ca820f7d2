#include "base.h"

#include <sys/mman.h>

enum { MAX_HANDLES = 1 << 21, SLOTS_PER_ROOT = 1 << 10 };

/* LeakSanitizer, if present, must be told to look for pointers in the slots. */
__attribute__((weak)) void __lsan_register_root_region(const void *start, size_t size);

struct slot {
    struct slot *next_free;
    bool live;
    _Alignas(16) char object[];
};

static size_t slot_size(const struct handles *handles) {
    return sizeof(struct slot) + round_up(handles->object_size, 16);
}

static struct slot *slot_of(const void *handle) {
    return (struct slot *)handle - 1;
}

void *handle_new(struct handles *handles) {
    size_t capacity = MAX_HANDLES * slot_size(handles);
    if (!handles->slots)
        handles->slots = mmap(NULL, capacity, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (handles->slots == MAP_FAILED || (!handles->free_slots && handles->used == capacity))
        stop("out of handles");
    struct slot *slot = handles->free_slots;
    if (slot) {
        handles->free_slots = slot->next_free;
    } else {
        slot = (struct slot *)(handles->slots + handles->used);
        size_t root_size = SLOTS_PER_ROOT * slot_size(handles);
        if (__lsan_register_root_region && handles->used % root_size == 0)
            __lsan_register_root_region(slot, root_size);
        handles->used += slot_size(handles);
    }
    slot->live = true;
    return slot->object;
}

void handle_free(struct handles *handles, void *handle) {
    struct slot *slot = slot_of(handle);
    memset(handle, 0, handles->object_size);
    slot->live = false;
    slot->next_free = handles->free_slots;
    handles->free_slots = slot;
}

bool handle_valid(const struct handles *handles, const void *handle) {
    size_t offset = (uintptr_t)handle - sizeof(struct slot) - (uintptr_t)handles->slots;
    return offset < handles->used && offset % slot_size(handles) == 0 && slot_of(handle)->live;
}

void *handle_after(const struct handles *handles, const void *handle) {
    size_t step = slot_size(handles);
    size_t offset = handle ? (size_t)((char *)slot_of(handle) - handles->slots) + step : 0;
    for (; offset < handles->used; offset += step) {
        struct slot *slot = (struct slot *)(handles->slots + offset);
        if (slot->live)
            return slot->object;
    }
    return NULL;
}
