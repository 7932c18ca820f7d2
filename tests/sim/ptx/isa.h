/* PTX's vocabulary: types, state spaces, modifiers and opcodes, and what a mnemonic made of them
 * means. An opcode lists the modifiers that the engine honours; with any other it is unsupported.
 */
#ifndef TGSIM_PTX_ISA_H
#define TGSIM_PTX_ISA_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct text {
    const char *start;
    size_t length;
};

static inline bool text_is(struct text text, const char *word) {
    return text.length == strlen(word) && !memcmp(text.start, word, text.length);
}

static inline bool text_equals(struct text left, struct text right) {
    return left.length == right.length && !memcmp(left.start, right.start, left.length);
}

/* Whether `word` is among the space-separated `words`. */
bool ptx_is_listed(struct text word, const char *words);

/* clang-format off */
#define TYPES(X) /* name, spelling, bytes, class */ \
    X(PRED, "pred", 4, UNSIGNED) \
    X(U8, "u8 b8", 1, UNSIGNED)    X(S8, "s8", 1, SIGNED) \
    X(U16, "u16 b16", 2, UNSIGNED) X(S16, "s16", 2, SIGNED) \
    X(U32, "u32 b32", 4, UNSIGNED) X(S32, "s32", 4, SIGNED) \
    X(U64, "u64 b64", 8, UNSIGNED) X(S64, "s64", 8, SIGNED) \
    X(F16, "f16", 2, FLOAT)        X(F16X2, "f16x2", 4, FLOAT_PAIR) \
    X(BF16, "bf16", 2, FLOAT)      X(BF16X2, "bf16x2", 4, FLOAT_PAIR) \
    X(TF32, "tf32", 4, FLOAT)      X(F32, "f32", 4, FLOAT) X(F64, "f64", 8, FLOAT)

#define SPACES(X) \
    X(GLOBAL, "global") X(SHARED, "shared shared::cta") X(LOCAL, "local") X(CONST, "const") \
    X(PARAM, "param param::entry param::func")

#define MODIFIERS(X) \
    X(RN, "rn rni") X(RZ, "rz rzi") X(RM, "rm rmi") X(RP, "rp rpi") X(RNA, "rna") \
    X(FTZ, "ftz") X(SAT, "sat") X(RELU, "relu") X(KEEP_NAN, "NaN") X(APPROX, "approx") \
    X(LO, "lo") X(HI, "hi") X(WIDE, "wide") X(CC, "cc") X(SHIFTAMT, "shiftamt") \
    X(LEFT, "l") X(RIGHT, "r") X(CLAMP, "clamp") X(TO, "to") \
    X(V2, "v2 x2") X(V4, "v4 x4") X(V8, "v8") X(ORDERED, "volatile relaxed acquire release acq_rel") \
    X(ADD, "add") X(MIN, "min") X(MAX, "max") X(AND, "and") X(OR, "or") X(XOR, "xor") \
    X(INC, "inc") X(DEC, "dec") X(CAS, "cas") X(EXCH, "exch") X(POPC, "popc") \
    X(UP, "up") X(DOWN, "down") X(BFLY, "bfly") X(ALL, "all") X(ANY, "any") X(BALLOT, "ballot") \
    X(UNI, "uni") X(ARRIVE, "arrive") X(RED, "red") X(TRANS, "trans") \
    X(K8, "m16n8k8") X(K16, "m16n8k16") \
    X(FINITE, "finite") X(INFINITE, "infinite") X(NUMBER, "number") X(NOT_NUMBER, "notanumber") \
    X(NORMAL, "normal") X(SUBNORMAL, "subnormal")

/* Cache hints and scopes, which mean nothing on one CPU, and the defaults of other modifiers. */
#define IGNORED_MODIFIERS \
    "nc ca cg cs lu cv wb wt weak cta cluster gpu sys gl sc sync aligned noftz full wrap idx " \
    "L1 L2 L2::64B L2::128B L2::256B L2::cache_hint L1::no_allocate L1::evict_first " \
    "L1::evict_last L1::evict_normal L2::evict_first L2::evict_last L2::evict_normal " \
    "m8n8 x1 row col"

/* Each comparison is the set of outcomes for which it holds. */
enum outcome { LESS = 1, EQUAL = 2, GREATER = 4, UNORDERED = 8 };
#define COMPARISONS(X) \
    X("eq", EQUAL)              X("equ", EQUAL | UNORDERED) \
    X("ne", LESS | GREATER)     X("neu", LESS | GREATER | UNORDERED) \
    X("lt lo", LESS)            X("ltu", LESS | UNORDERED) \
    X("le ls", LESS | EQUAL)    X("leu", LESS | EQUAL | UNORDERED) \
    X("gt hi", GREATER)         X("gtu", GREATER | UNORDERED) \
    X("ge hs", GREATER | EQUAL) X("geu", GREATER | EQUAL | UNORDERED) \
    X("num", LESS | EQUAL | GREATER) X("nan", UNORDERED)

#define ROUNDING (RN | RZ | RM | RP)
#define ARITHMETIC (ROUNDING | FTZ | SAT)
#define LOGIC (AND | OR | XOR)
#define VECTOR (V2 | V4 | V8)
#define ATOMIC (ORDERED | VECTOR | LOGIC | ADD | MIN | MAX | INC | DEC | CAS | EXCH)

/* The operands give the type of an immediate in each place, and the last letter repeats:
 * t the instruction's type, s its source type, w twice the type with .wide, u 32 bits, p predicate. */
#define OPCODES(X) /* name, spelling, unit, operands, modifiers */ \
    X(MOV, "mov", SCALAR, "t", 0) \
    X(ADD, "add", SCALAR, "t", ARITHMETIC | CC) \
    X(SUB, "sub", SCALAR, "t", ARITHMETIC | CC) \
    X(ADDC, "addc", SCALAR, "t", CC) \
    X(SUBC, "subc", SCALAR, "t", CC) \
    X(MUL, "mul", SCALAR, "wt", ARITHMETIC | LO | HI | WIDE) \
    X(MAD, "mad fma", SCALAR, "wttw", ARITHMETIC | LO | HI | WIDE | CC | RELU) \
    X(MADC, "madc", SCALAR, "t", LO | HI | CC) \
    X(MUL24, "mul24", SCALAR, "t", LO | HI) \
    X(SAD, "sad", SCALAR, "t", 0) \
    X(DIV, "div", SCALAR, "t", ROUNDING | FTZ | APPROX) \
    X(REM, "rem", SCALAR, "t", 0) \
    X(ABS, "abs", SCALAR, "t", FTZ) \
    X(NEG, "neg", SCALAR, "t", FTZ) \
    X(MIN, "min", SCALAR, "t", FTZ | KEEP_NAN) \
    X(MAX, "max", SCALAR, "t", FTZ | KEEP_NAN) \
    X(POPC, "popc", SCALAR, "ut", 0) \
    X(CLZ, "clz", SCALAR, "ut", 0) \
    X(BFIND, "bfind", SCALAR, "ut", SHIFTAMT) \
    X(BREV, "brev", SCALAR, "t", 0) \
    X(BFE, "bfe", SCALAR, "ttu", 0) \
    X(BFI, "bfi", SCALAR, "tttu", 0) \
    X(BMSK, "bmsk", SCALAR, "u", CLAMP) \
    X(DP4A, "dp4a", SCALAR, "u", 0) \
    X(DP2A, "dp2a", SCALAR, "u", LO | HI) \
    X(AND, "and", SCALAR, "t", 0) \
    X(OR, "or", SCALAR, "t", 0) \
    X(XOR, "xor", SCALAR, "t", 0) \
    X(NOT, "not", SCALAR, "t", 0) \
    X(CNOT, "cnot", SCALAR, "t", 0) \
    X(LOP3, "lop3", SCALAR, "t", 0) \
    X(SHL, "shl", SCALAR, "ttu", 0) \
    X(SHR, "shr", SCALAR, "ttu", 0) \
    X(SHF, "shf", SCALAR, "u", LEFT | RIGHT | CLAMP) \
    X(PRMT, "prmt", SCALAR, "u", 0) \
    X(COPYSIGN, "copysign", SCALAR, "t", 0) \
    X(TESTP, "testp", SCALAR, "pt", FINITE | INFINITE | NUMBER | NOT_NUMBER | NORMAL | SUBNORMAL) \
    X(RCP, "rcp", SCALAR, "t", ROUNDING | FTZ | APPROX) \
    X(SQRT, "sqrt", SCALAR, "t", ROUNDING | FTZ | APPROX) \
    X(RSQRT, "rsqrt", SCALAR, "t", FTZ | APPROX) \
    X(SIN, "sin", SCALAR, "t", FTZ | APPROX) \
    X(COS, "cos", SCALAR, "t", FTZ | APPROX) \
    X(LG2, "lg2", SCALAR, "t", FTZ | APPROX) \
    X(EX2, "ex2", SCALAR, "t", FTZ | APPROX) \
    X(TANH, "tanh", SCALAR, "t", APPROX) \
    X(SET, "set", SCALAR, "tssp", FTZ | LOGIC) \
    X(SETP, "setp", SCALAR, "pttp", FTZ | LOGIC) \
    X(SELP, "selp", SCALAR, "tttp", 0) \
    X(SLCT, "slct", SCALAR, "ttts", FTZ) \
    X(CVT, "cvt", SCALAR, "ts", ARITHMETIC | RNA | RELU) \
    X(CVTA, "cvta", SCALAR, "t", TO) \
    X(ISSPACEP, "isspacep", SCALAR, "pt", 0) \
    X(PACK, "", SCALAR, "u", 0) \
    X(UNPACK, "", SCALAR, "t", 0) \
    X(SPECIAL, "", SYSTEM, "t", 0) \
    X(LD, "ld ldu", MEMORY, "t", VECTOR | ORDERED) \
    X(ST, "st", MEMORY, "t", VECTOR | ORDERED) \
    X(ATOM, "atom", MEMORY, "t", ATOMIC) \
    X(RED, "red", MEMORY, "t", ATOMIC) \
    X(ASYNC_ORDER, "cp.async.commit_group cp.async.wait_group cp.async.wait_all", NOTHING, "u", 0) \
    X(COPY_ASYNC, "cp.async", MEMORY, "u", 0) \
    X(FENCE, "membar fence", MEMORY, "u", ORDERED) \
    X(HINT, "prefetch prefetchu griddepcontrol.wait griddepcontrol.launch_dependents", NOTHING, "u", 0) \
    X(WARP_SYNC, "bar.warp.sync", COLLECTIVE, "u", 0) \
    X(SHFL, "shfl", COLLECTIVE, "u", UP | DOWN | BFLY) \
    X(VOTE, "vote", COLLECTIVE, "tpu", ALL | ANY | UNI | BALLOT) \
    X(MATCH, "match", COLLECTIVE, "utu", ALL | ANY) \
    X(REDUX, "redux", COLLECTIVE, "u", LOGIC | ADD | MIN | MAX) \
    X(ELECT, "elect", COLLECTIVE, "u", 0) \
    X(LDMATRIX, "ldmatrix", COLLECTIVE, "u", V2 | V4 | TRANS) \
    X(MMA, "mma", COLLECTIVE, "t", K8 | K16) \
    X(ACTIVEMASK, "activemask", SYSTEM, "u", 0) \
    X(NANOSLEEP, "nanosleep", SYSTEM, "u", 0) \
    X(TRAP, "trap brkpt", SYSTEM, "u", 0) \
    X(UNSUPPORTED, "", SYSTEM, "u", 0) \
    X(CLUSTER_ARRIVE, "barrier.cluster.arrive", CONTROL, "u", ORDERED) \
    X(CLUSTER_WAIT, "barrier.cluster.wait", CONTROL, "u", ORDERED) \
    X(BAR, "bar barrier", CONTROL, "u", ARRIVE | RED | AND | OR | POPC) \
    X(BRA, "bra", CONTROL, "u", UNI) \
    X(BRX, "brx", CONTROL, "u", UNI) \
    X(CALL, "call", CONTROL, "t", UNI) \
    X(RET, "ret", CONTROL, "u", UNI) \
    X(EXIT, "exit", CONTROL, "u", 0)

#define AS_TYPE(name, ...) TYPE_##name,
#define AS_SPACE(name, ...) SPACE_##name,
#define AS_BIT(name, ...) BIT_##name,
#define AS_OPCODE(name, ...) OP_##name,
#define AS_MODIFIER(name, ...) name = 1ULL << BIT_##name,
enum __attribute__((packed)) type { TYPE_NONE, TYPES(AS_TYPE) };
enum __attribute__((packed)) space { SPACE_GENERIC, SPACES(AS_SPACE) };
enum __attribute__((packed)) opcode { OPCODES(AS_OPCODE) };
enum { MODIFIERS(AS_BIT) };
enum { MODIFIERS(AS_MODIFIER) };
/* clang-format on */

enum type_class { CLASS_UNSIGNED, CLASS_SIGNED, CLASS_FLOAT, CLASS_FLOAT_PAIR };
enum __attribute__((packed)) unit {
    UNIT_SCALAR, /* a function of one lane's registers */
    UNIT_MEMORY,
    UNIT_COLLECTIVE, /* lanes of a warp wait for each other */
    UNIT_SYSTEM,
    UNIT_CONTROL,
    UNIT_NOTHING, /* asks for an order or a cache state that always holds here */
};

struct mnemonic {
    uint64_t modifiers;
    enum opcode opcode;
    enum unit unit;
    enum type type, source_type; /* the first and second; the same if only one is spelled */
    enum space space;
    uint8_t comparison; /* a set of outcomes */
    bool to_integer;    /* cvt rounds to an integral value */
};

struct type_traits {
    uint8_t bytes;
    uint8_t class;
};

extern const struct type_traits ptx_types[];

static inline unsigned bytes_of(enum type type) {
    return ptx_types[type].bytes;
}

static inline bool is_signed(enum type type) {
    return ptx_types[type].class == CLASS_SIGNED;
}

static inline bool is_float(enum type type) {
    return ptx_types[type].class >= CLASS_FLOAT;
}

static inline bool is_pair(enum type type) {
    return ptx_types[type].class == CLASS_FLOAT_PAIR;
}

static inline unsigned vector_length(uint64_t modifiers) {
    return modifiers & V2 ? 2 : modifiers & V4 ? 4 : modifiers & V8 ? 8 : 1;
}

/* Each takes the word without its dot, and gives TYPE_NONE or SPACE_GENERIC for another word. */
enum type ptx_type_named(struct text word);
enum space ptx_space_named(struct text word);

bool ptx_parse_mnemonic(struct text spelling, struct mnemonic *mnemonic);
enum type ptx_operand_type(const struct mnemonic *mnemonic, size_t place);

#endif
