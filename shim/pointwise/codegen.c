/* Each body becomes a structure of arguments and a function for one tile: first every load, so that
 * they are in flight together, then op by op over the lanes, each store right after its op.
 * Instruction n has the inputs an, bn, cn and dn, the result tn, and the output outn. */
#include "pointwise/codegen.h"

#include <stdio.h>
#include <stdlib.h>

static const char helpers[] =
    "#define EACH(index, count) _Pragma(\"unroll\") for (int index = 0; index < count; index++)\n"
    "#define INLINE __device__ __forceinline__\n"
    "\n"
    "template <int BYTES> struct Bits { struct alignas(16) Type { unsigned x, y, z, w; }; };\n"
    "template <> struct Bits<8> { using Type = unsigned long long; };\n"
    "template <> struct Bits<4> { using Type = unsigned; };\n"
    "template <> struct Bits<2> { using Type = unsigned short; };\n"
    "template <> struct Bits<1> { using Type = unsigned char; };\n"
    "\n"
    "template <class To, class From> INLINE To pun(const From &from) {\n"
    "    To to;\n"
    "    memcpy(&to, &from, sizeof to);\n"
    "    return to;\n"
    "}\n"
    "\n"
    "// The compiler must not look through one op's result into the next op.\n"
    "INLINE void hide(unsigned long long &bits) { asm(\"\" : \"+l\"(bits)); }\n"
    "INLINE void hide(unsigned &bits) { asm(\"\" : \"+r\"(bits)); }\n"
    "INLINE void hide(unsigned short &bits) { asm(\"\" : \"+h\"(bits)); }\n"
    "INLINE void hide(unsigned char &bits) { unsigned short wide = bits; hide(wide); bits = wide; "
    "}\n"
    "INLINE float result(float value) { asm(\"\" : \"+f\"(value)); return value; }\n"
    "template <class T> INLINE T result(T value) {\n"
    "    auto bits = pun<typename Bits<sizeof(T)>::Type>(value);\n"
    "    hide(bits);\n"
    "    return pun<T>(bits);\n"
    "}\n"
    "INLINE unsigned char result(bool value) { return result((unsigned char)value); }\n"
    "\n"
    "// A thread's neighbouring elements. A pack of one is a broadcast.\n"
    "template <class T, int LANES> struct Pack {\n"
    "    T lanes[LANES];\n"
    "    INLINE T &operator[](int lane) { return lanes[LANES > 1 ? lane : 0]; }\n"
    "};\n"
    "\n"
    "// The same as it travels: unpacking it any sooner would wait for the load.\n"
    "template <class T, int LANES> struct Words {\n"
    "    using Word = typename Bits<sizeof(T) * LANES>::Type;\n"
    "    static constexpr int COUNT = sizeof(T) * LANES / sizeof(Word);\n"
    "    Word words[COUNT];\n"
    "    INLINE T operator[](int lane) const { return pun<Pack<T, LANES>>(*this)[lane]; }\n"
    "};\n"
    "\n"
    "template <int LANES, class T> INLINE Words<T, LANES> load(const T *from) {\n"
    "    using Loaded = Words<T, LANES>;\n"
    "    Loaded loaded;\n"
    "    __builtin_assume(__isGlobal(from));\n"
    "    EACH(word, Loaded::COUNT) loaded.words[word] = ((const typename Loaded::Word "
    "*)from)[word];\n"
    "    return loaded;\n"
    "}\n"
    "\n"
    "template <int LANES, class T, class Index>\n"
    "INLINE Pack<T, LANES> gather(const T *from, Index step) {\n"
    "    Pack<T, LANES> pack;\n"
    "    EACH(lane, LANES) pack[lane] = load<1>(from + lane * step)[0];\n"
    "    return pack;\n"
    "}\n"
    "\n"
    "template <class T, int LANES> INLINE void store(T *to, const Pack<T, LANES> &pack) {\n"
    "    using Stored = Words<T, LANES>;\n"
    "    Stored stored = pun<Stored>(pack);\n"
    "    __builtin_assume(__isGlobal(to));\n"
    "    EACH(word, Stored::COUNT) ((typename Stored::Word *)to)[word] = stored.words[word];\n"
    "}\n"
    "\n"
    "using Narrow = unsigned;\n"
    "using Wide = unsigned long long;\n"
    "INLINE Narrow divide(Narrow n, Narrow magic, Narrow shift) {\n"
    "    return (__umulhi(n, magic) + n) >> shift;\n"
    "}\n"
    "INLINE Wide divide(Wide n, Wide magic, Wide shift) {\n"
    "    return (__umul64hi(n, magic) + n) >> shift;\n"
    "}\n"
    "\n"
    "template <class Loop, unsigned CAPACITY> struct Table {\n"
    "    unsigned first_blocks[CAPACITY];\n"
    "    Loop loops[CAPACITY];\n"
    "};\n"
    "\n"
    "// Finds this block's loop, and takes its share of the elements.\n"
    "template <int LANES, int PACKS, bool TAIL, class Loop, unsigned CAPACITY>\n"
    "INLINE void run(const Table<Loop, CAPACITY> &table) {\n"
    "    unsigned slot = 0;\n"
    "    EACH(level, 11) {\n"
    "        unsigned step = 1024 >> level;\n"
    "        if (step < CAPACITY && table.first_blocks[min(slot + step, CAPACITY - 1)] <= "
    "blockIdx.x)\n"
    "            slot = min(slot + step, CAPACITY - 1);\n"
    "    }\n"
    "    const Loop &loop = table.loops[slot];\n"
    "    auto begin = (blockIdx.x - table.first_blocks[slot]) * loop.span;\n"
    "    auto whole = loop.count - loop.count % LANES, end = min(begin + loop.span, whole);\n"
    "    _Pragma(\"unroll 1\")\n"
    "    for (auto first = begin + threadIdx.x * LANES; first < end; first += THREADS * LANES * "
    "PACKS)\n"
    "        tile<LANES, PACKS>(loop, first, end);\n"
    "    if (TAIL && loop.count - begin <= loop.span)\n"
    "        tile<1, 1>(loop, whole + threadIdx.x, loop.count);\n"
    "}\n";

typedef struct {
    FILE *file;
    const Program *program;
    const Code *code;
} Writer;

#define WRITE(writer, ...) fprintf((writer)->file, __VA_ARGS__)

/* A bool travels as its byte, so that one which is neither 0 nor 1 is copied as it is. */
static const char *storage_name(ScalarType type) {
    return type_cuda_names[type == TYPE_BOOL ? TYPE_U8 : type];
}

static ScalarType source_type(const Code *code, Source source) {
    return code->instructions[source.instruction].formula->types[source.operand];
}

static const char *index_name(const Code *code) {
    return code->wide ? "Wide" : "Narrow";
}

static void write_name(Writer *writer, Source source) {
    static const char *const prefixes[] = {"out", "a", "b", "c", "d"};
    _Static_assert(COUNT_OF(prefixes) == 1 + MAX_INPUTS, "each operand needs a name");
    WRITE(writer, "%s%u", prefixes[source.operand], source.instruction);
}

static void write_field(Writer *writer, const LoopField *field) {
    static const char *const names[] = {
        [FIELD_COUNT] = "count", [FIELD_SPAN] = "span",   [FIELD_SIZE] = "size",
        [FIELD_MAGIC] = "magic", [FIELD_SHIFT] = "shift", [FIELD_STRIDE] = "_stride"};
    const Code *code = writer->code;
    if (field->kind == FIELD_POINTER) {
        WRITE(writer, "%s *", storage_name(source_type(code, field->owner)));
        write_name(writer, field->owner);
    } else if (field->kind == FIELD_SCALAR) {
        const Formula *formula = code->instructions[field->owner.instruction].formula;
        WRITE(writer, "%s s%u_%u", storage_name(formula->scalar_types[field->index]),
              field->owner.instruction, field->index);
    } else {
        WRITE(writer, "%s ", index_name(code));
        if (field->kind == FIELD_STRIDE)
            write_name(writer, field->owner);
        WRITE(writer, "%s", names[field->kind]);
        if (field->kind != FIELD_COUNT && field->kind != FIELD_SPAN)
            WRITE(writer, "%u", field->index);
    }
}

static void write_structure(Writer *writer, const Body *body, uint32_t table) {
    WRITE(writer, "\nstruct Loop%u {\n", table);
    for (const LoopField *field = body->fields; field < body->fields + body->field_count; field++) {
        WRITE(writer, "    ");
        write_field(writer, field);
        WRITE(writer, ";\n");
    }
    WRITE(writer, "};\nstatic_assert(sizeof(Loop%u) == %u, \"as the host lays it out\");\n", table,
          body->size);
}

/* Opens the loop over a tile's packs, and splits the index into i0, i1... */
static void write_pack_loop(Writer *writer) {
    const char *index = index_name(writer->code);
    WRITE(writer,
          "    EACH(pack, PACKS) {\n"
          "        %s index = first + pack * THREADS * LANES;\n"
          "        if (index >= end) continue;\n",
          index);
    if (writer->code->rank > 1)
        WRITE(writer, "        %s i0 = index;\n", index);
    for (uint32_t inner = 0; inner + 1 < writer->code->rank; inner++) {
        WRITE(writer, "        %s i%u = divide(i%u, loop.magic%u, loop.shift%u);\n", index,
              inner + 1, inner, inner, inner);
        WRITE(writer, "        i%u -= i%u * loop.size%u;\n", inner, inner + 1, inner);
    }
}

static void write_stride(Writer *writer, Source owner, uint32_t dimension) {
    WRITE(writer, "loop.");
    write_name(writer, owner);
    WRITE(writer, "_stride%u", dimension);
}

static void write_address(Writer *writer, const Access *access) {
    WRITE(writer, "loop.");
    write_name(writer, access->source);
    if (access->pattern == PATTERN_DENSE)
        WRITE(writer, " + index");
    if (access->pattern == PATTERN_UNIFORM || access->pattern == PATTERN_DENSE)
        return;
    WRITE(writer, access->pattern == PATTERN_ROWS ? " + (i0 + " : " + (");
    uint32_t first = access->pattern != PATTERN_STRIDED;
    for (uint32_t dimension = first; dimension < writer->code->rank; dimension++) {
        if (writer->code->rank == 1)
            WRITE(writer, "index * ");
        else
            WRITE(writer, "%si%u * ", dimension > first ? " + " : "", dimension);
        write_stride(writer, access->source, dimension);
    }
    WRITE(writer, ")");
}

static bool is_broadcast(const Access *access) {
    return access->pattern == PATTERN_UNIFORM || access->pattern == PATTERN_COLUMN;
}

static bool is_gathered(const Code *code, const Access *access) {
    return code->lanes > 1 && !access->vector && !is_broadcast(access);
}

static void write_declaration(Writer *writer, const Access *access) {
    WRITE(writer, "    %s<%s, %s> ", is_gathered(writer->code, access) ? "Pack" : "Words",
          storage_name(source_type(writer->code, access->source)),
          is_broadcast(access) ? "1" : "LANES");
    write_name(writer, access->source);
    WRITE(writer, "[PACKS];\n");
}

static void write_load(Writer *writer, const Access *access) {
    bool gathered = is_gathered(writer->code, access);
    WRITE(writer, "        ");
    write_name(writer, access->source);
    WRITE(writer, "[pack] = %s<%s>(", gathered ? "gather" : "load",
          is_broadcast(access) ? "1" : "LANES");
    write_address(writer, access);
    if (gathered && access->pattern == PATTERN_STRIDED) {
        WRITE(writer, ", ");
        write_stride(writer, access->source, 0);
    } else if (gathered) {
        WRITE(writer, ", 1");
    }
    WRITE(writer, ");\n");
}

static void for_each_load(Writer *writer, void (*write)(Writer *, const Access *)) {
    for (uint32_t index = 0; index < writer->code->count; index++) {
        const Instruction *instruction = &writer->code->instructions[index];
        for (uint32_t operand = 1; operand <= instruction->formula->input_count; operand++)
            if (instruction->accesses[operand].pattern != PATTERN_REGISTER)
                write(writer, &instruction->accesses[operand]);
    }
}

static void write_input(Writer *writer, Source source, ScalarType type) {
    bool punned = storage_name(source_type(writer->code, source)) != storage_name(type);
    if (punned)
        WRITE(writer, "pun<%s>(", storage_name(type));
    if (source.operand) {
        write_name(writer, source);
        WRITE(writer, "[pack][lane]");
    } else {
        WRITE(writer, "t%u[lane]", source.instruction);
    }
    WRITE(writer, "%s%s", punned ? ")" : "", type == TYPE_BOOL ? " != 0" : "");
}

static void write_instruction(Writer *writer, uint32_t index) {
    const Instruction *instruction = &writer->code->instructions[index];
    const Formula *formula = instruction->formula;
    WRITE(writer, "        Pack<%s, LANES> t%u;\n", storage_name(formula->types[0]), index);
    WRITE(writer, "        EACH(lane, LANES) t%u[lane] = result(%s(", index,
          writer->program->names[program_ingredient(writer->program, instruction)]);
    for (uint32_t operand = 1; operand <= formula->input_count; operand++) {
        WRITE(writer, "%s", operand > 1 ? ", " : "");
        write_input(writer, instruction->accesses[operand].source, formula->types[operand]);
    }
    for (uint32_t scalar = 0; scalar < formula->scalar_count; scalar++)
        WRITE(writer, "%sloop.s%u_%u%s", scalar + formula->input_count ? ", " : "", index, scalar,
              formula->scalar_types[scalar] == TYPE_BOOL ? " != 0" : "");
    WRITE(writer, "));\n");

    const Access *store = &instruction->accesses[0];
    if (store->pattern == PATTERN_REGISTER)
        return;
    const char *storage = storage_name(formula->types[0]);
    WRITE(writer, "        store(");
    if (storage_name(source_type(writer->code, store->source)) != storage)
        WRITE(writer, "(%s *)", storage);
    write_address(writer, store);
    WRITE(writer, ", t%u);\n", index);
}

static void write_tile(Writer *writer, uint32_t table) {
    const char *index = index_name(writer->code);
    WRITE(writer,
          "\ntemplate <int LANES, int PACKS>\n"
          "INLINE void tile(const Loop%u &loop, %s first, %s end) {\n",
          table, index, index);
    for_each_load(writer, write_declaration);
    write_pack_loop(writer);
    for_each_load(writer, write_load);
    WRITE(writer, "    }\n");
    write_pack_loop(writer);
    for (uint32_t instruction = 0; instruction < writer->code->count; instruction++)
        write_instruction(writer, instruction);
    WRITE(writer, "    }\n}\n");
}

/* No launch bounds: given any, ptxas spills a few registers for the sake of occupancy. */
static void write_entry(Writer *writer, const Wiring *wiring) {
    WRITE(writer, "\nstruct Tables {\n");
    for (uint32_t table = 0; table < wiring->table_count; table++)
        WRITE(writer, "    Table<Loop%u, %u> table%u;\n", table,
              (unsigned)wiring->tables[table].capacity, table);
    WRITE(writer,
          "};\n\n} // namespace tgshim\n\n"
          "extern \"C\" __global__ void\n"
          "%s(const __grid_constant__ tgshim::Tables tables) {\n    ",
          writer->program->entry);
    for (uint32_t table = wiring->table_count; table--;) {
        const Body *body = wiring->tables[table].body;
        if (table)
            WRITE(writer, "if (blockIdx.x >= tables.table%u.first_blocks[0])\n        ", table);
        WRITE(writer, "tgshim::run<%u, %u, %s>(tables.table%u);\n%s", body->code->lanes,
              body->packs, body->code->rank == 1 && body->code->lanes > 1 ? "true" : "false", table,
              table > 1 ? "    else " : (table ? "    else\n        " : "}\n"));
    }
}

uint32_t program_ingredient(const Program *program, const Instruction *instruction) {
    uint32_t index = 0;
    while (index < program->ingredient_count &&
           (program->formulas[index] != instruction->formula ||
            program->ingredients[index].certificate != instruction->certificate))
        index++;
    return index;
}

static void add_ingredient(Program *program, const Instruction *instruction) {
    uint32_t index = program_ingredient(program, instruction);
    if (index < program->ingredient_count)
        return;
    char *name = program->names[index];
    snprintf(name, SOURCE_NAME_SIZE, "%.32s_%u", instruction->formula->label, index);
    for (char *letter = name; *letter; letter++)
        if ((*letter < 'a' || *letter > 'z') && (*letter < '0' || *letter > '9'))
            *letter = '_';
    program->formulas[index] = instruction->formula;
    program->ingredients[program->ingredient_count++] =
        (Ingredient){instruction->certificate, name};
}

Program *program_generate(const Wiring *wiring) {
    Program *program = calloc(1, sizeof *program);
    size_t length;
    Writer writer = {program ? open_memstream(&program->text, &length) : NULL, program, NULL};
    if (!writer.file) {
        free(program);
        return NULL;
    }
    snprintf(program->entry, sizeof program->entry, "tgshim_fused_%s", wiring->id);
    WRITE(&writer,
          "namespace tgshim {\n\nconstexpr unsigned THREADS = %u;\n"
          "template <int LANES, int PACKS> __device__ void tile();\n%s",
          FUSED_THREADS, helpers);
    for (uint32_t table = 0; table < wiring->table_count; table++) {
        writer.code = wiring->tables[table].body->code;
        for (uint32_t index = 0; index < writer.code->count; index++)
            add_ingredient(program, &writer.code->instructions[index]);
        write_structure(&writer, wiring->tables[table].body, table);
        write_tile(&writer, table);
    }
    write_entry(&writer, wiring);

    bool failed = ferror(writer.file);
    if (fclose(writer.file) || failed || !program->text) {
        program_free(program);
        return NULL;
    }
    return program;
}

void program_free(Program *program) {
    if (program)
        free(program->text);
    free(program);
}
