#include "cubin.h"

#include <elf.h>
#include <string.h>

enum { SYMBOL_IS_ENTRY = 0x10, SYMBOL_CUDA_OBJECT = 13, RESERVED_SHARED_BYTES = 1024 };

/* A .nv.info section is a run of these. Only the sized format has a payload. */
struct attribute {
    uint8_t format, kind;
    uint16_t size;
    uint32_t payload[];
};

enum { FORMAT_SIZED = 4 };
enum {
    ATTRIBUTE_MAX_THREADS = 0x05,
    ATTRIBUTE_REQUIRED_THREADS = 0x10,
    ATTRIBUTE_PARAM = 0x17,
    ATTRIBUTE_CLUSTER = 0x3d,
    ATTRIBUTE_LARGE_PARAM = 0x45,
};

size_t ptx_cubin_size(const void *cubin) {
    Elf64_Ehdr header;
    memcpy(&header, cubin, sizeof header);
    if (header.e_machine != EM_CUDA)
        return 0;
    size_t sections_end = header.e_shoff + (size_t)header.e_shnum * header.e_shentsize;
    size_t segments_end = header.e_phoff + (size_t)header.e_phnum * header.e_phentsize;
    return sections_end > segments_end ? sections_end : segments_end;
}

static const Elf64_Shdr *sections_of(const char *cubin) {
    return (const Elf64_Shdr *)(cubin + ((const Elf64_Ehdr *)cubin)->e_shoff);
}

static const Elf64_Shdr *find_section(const char *cubin, const char *prefix, const char *name) {
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)cubin;
    const Elf64_Shdr *sections = sections_of(cubin);
    const char *names = cubin + sections[header->e_shstrndx].sh_offset;
    size_t length = strlen(prefix);
    for (size_t index = 0; index < header->e_shnum; index++) {
        const char *found = names + sections[index].sh_name;
        if (!strncmp(found, prefix, length) && !strcmp(found + length, name))
            return &sections[index];
    }
    return NULL;
}

const char *ptx_cubin_section(const void *cubin, const char *name, size_t *size) {
    const Elf64_Shdr *section = find_section(cubin, name, "");
    if (!section)
        return NULL;
    *size = section->sh_size;
    return (const char *)cubin + section->sh_offset;
}

void ptx_cubin_index(struct ptx_module *module) {
    const char *cubin = module->cubin;
    const Elf64_Shdr *table = find_section(cubin, ".symtab", "");
    if (!table)
        return;
    const Elf64_Sym *symbols = (const Elf64_Sym *)(cubin + table->sh_offset);
    const char *names = cubin + sections_of(cubin)[table->sh_link].sh_offset;
    for (size_t index = 0; index < table->sh_size / sizeof *symbols; index++) {
        const Elf64_Sym *found = &symbols[index];
        struct text name = {names + found->st_name, strlen(names + found->st_name)};
        int type = ELF64_ST_TYPE(found->st_info);
        if (type == STT_FUNC && found->st_other & SYMBOL_IS_ENTRY)
            ptx_module_add(module, name, SYMBOL_KERNEL);
        else if ((type == STT_OBJECT || type == SYMBOL_CUDA_OBJECT) && found->st_shndx != SHN_UNDEF)
            ptx_module_add(module, name, SYMBOL_VARIABLE)->declaration.size = found->st_size;
    }
    module->arch = 90;
}

static void add_param(struct ptx_kernel *kernel, uint32_t place, uint32_t size) {
    uint32_t ordinal = place & 0xffff, offset = place >> 16;
    while (kernel->params.count <= ordinal)
        APPEND(kernel->params, (struct ptx_param){0});
    kernel->params.at[ordinal] = (struct ptx_param){offset, size};
}

static void read_attribute(struct ptx_kernel *kernel, const struct attribute *attribute) {
    const uint32_t *words = attribute->payload;
    switch (attribute->kind) {
    case ATTRIBUTE_PARAM:
        add_param(kernel, words[1], words[2] >> 18);
        break;
    case ATTRIBUTE_LARGE_PARAM:
        add_param(kernel, words[1], words[2] & 0xffff);
        break;
    case ATTRIBUTE_MAX_THREADS:
    case ATTRIBUTE_REQUIRED_THREADS:
        kernel->info.max_threads = words[0] * words[1] * words[2];
        break;
    case ATTRIBUTE_CLUSTER:
        memcpy(kernel->info.cluster, words, sizeof kernel->info.cluster);
        break;
    default:
        break;
    }
}

void ptx_cubin_describe(struct ptx_kernel *kernel) {
    const char *cubin = kernel->module->cubin;
    const Elf64_Shdr *shared = find_section(cubin, ".nv.shared.", kernel->info.name);
    if (shared && shared->sh_size > RESERVED_SHARED_BYTES)
        kernel->info.shared_bytes = shared->sh_size - RESERVED_SHARED_BYTES;
    const Elf64_Shdr *info = find_section(cubin, ".nv.info.", kernel->info.name);
    for (size_t at = 0; info && at < info->sh_size; at += sizeof(struct attribute)) {
        const struct attribute *attribute =
            (const struct attribute *)(cubin + info->sh_offset + at);
        if (attribute->format == FORMAT_SIZED) {
            read_attribute(kernel, attribute);
            at += attribute->size;
        }
    }
}
