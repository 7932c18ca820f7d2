#include "image.h"

#include "alloc.h"
#include "cubin.h"

#include <elf.h>
#include <lz4.h>
#include <stdint.h>
#include <string.h>
#include <zstd.h>

#define WRAPPER_MAGIC 0x466243b1U
#define FATBIN_MAGIC 0xba55ed50U

enum { ENTRY_PTX = 1, ENTRY_CUBIN = 2 };
enum { PACKED_LZ4 = 0x2000, PACKED_ZSTD = 0x8000 };
enum { DEVICE_ARCH = 90 };

struct wrapper {
    uint32_t magic, version;
    const void *fatbin;
};

struct __attribute__((packed)) fatbin {
    uint32_t magic;
    uint16_t version, header_size;
    uint64_t size;
};

struct __attribute__((packed)) entry {
    uint16_t kind, version;
    uint32_t header_size;
    uint64_t size;
    uint32_t packed_size, options, format_version, arch, name_offset, name_size;
    uint64_t flags, reserved, unpacked_size;
};

/* Compares bytewise, since the image may be a text shorter than the magic. */
static bool has_magic(const void *image, uint32_t magic) {
    return strncmp(image, (const char *)&magic, sizeof magic) == 0;
}

static bool is_elf(const void *image) {
    return strncmp(image, ELFMAG, SELFMAG) == 0;
}

const void *ptx_image_identify(const void *image, size_t *size) {
    if (image && has_magic(image, WRAPPER_MAGIC))
        image = ((const struct wrapper *)image)->fatbin;
    if (!image)
        return NULL;
    if (has_magic(image, FATBIN_MAGIC)) {
        const struct fatbin *fatbin = image;
        *size = fatbin->header_size + fatbin->size;
    } else if (is_elf(image)) {
        *size = ptx_cubin_size(image);
    } else {
        *size = strstr(image, ".version") ? strlen(image) + 1 : 0;
    }
    return *size ? image : NULL;
}

/* Room for `size` bytes and a terminator. */
static char *text_buffer(size_t size) {
    char *buffer = must_have(malloc(size + 1));
    buffer[size] = '\0';
    return buffer;
}

static char *copy_of(const void *bytes, size_t size) {
    return memcpy(text_buffer(size), bytes, size);
}

static char *unpack_entry(const struct entry *entry) {
    const char *payload = (const char *)entry + entry->header_size;
    if (!(entry->flags & (PACKED_LZ4 | PACKED_ZSTD)))
        return copy_of(payload, entry->size);
    size_t size = entry->unpacked_size;
    char *bytes = text_buffer(size);
    size_t unpacked =
        entry->flags & PACKED_ZSTD
            ? ZSTD_decompress(bytes, size, payload, entry->packed_size)
            : (size_t)LZ4_decompress_safe(payload, bytes, (int)entry->packed_size, (int)size);
    if (unpacked == size)
        return bytes;
    free(bytes);
    return NULL;
}

/* Lower is better. Unlike a real driver we take PTX for a newer device, as a last resort. */
static uint32_t distance_from_device(uint32_t arch) {
    return arch <= DEVICE_ARCH ? DEVICE_ARCH - arch : arch;
}

static const struct entry *best_entry(const struct fatbin *fatbin, int kind) {
    const char *at = (const char *)fatbin + fatbin->header_size, *end = at + fatbin->size;
    const struct entry *best = NULL;
    while ((size_t)(end - at) >= sizeof *best) {
        const struct entry *entry = (const struct entry *)at;
        if (entry->header_size < sizeof *entry ||
            entry->header_size + entry->size > (size_t)(end - at))
            break;
        if (entry->kind == kind && (kind == ENTRY_PTX || entry->arch == DEVICE_ARCH) &&
            (!best || distance_from_device(entry->arch) < distance_from_device(best->arch)))
            best = entry;
        at += entry->header_size + entry->size;
    }
    return best;
}

/* With -lineinfo a cubin keeps its PTX, each line ending in a NUL. */
static struct contents open_cubin(void *cubin) {
    size_t size = 0;
    const char *lines = cubin ? ptx_cubin_section(cubin, ".nv_debug_ptx_txt", &size) : NULL;
    if (!lines)
        return (struct contents){.cubin = cubin};
    char *text = copy_of(lines, size);
    for (size_t at = 0; at < size; at++)
        if (!text[at])
            text[at] = '\n';
    free(cubin);
    return (struct contents){.ptx = text};
}

struct contents ptx_image_unpack(const void *image, size_t size) {
    if (is_elf(image))
        return open_cubin(copy_of(image, size));
    if (!has_magic(image, FATBIN_MAGIC))
        return (struct contents){.ptx = copy_of(image, size)};
    const struct entry *entry = best_entry(image, ENTRY_PTX);
    if (entry)
        return (struct contents){.ptx = unpack_entry(entry)};
    entry = best_entry(image, ENTRY_CUBIN);
    return open_cubin(entry ? unpack_entry(entry) : NULL);
}
