/* The functions that device code expects the driver to provide: printf and a failed assert. */
#include "bits.h"
#include "units.h"

/* One lane in the middle of a call. */
struct caller {
    struct warp *warp;
    const struct instruction *instruction;
    const struct call *call;
    unsigned lane;
};

static uint64_t argument(const struct caller *caller, size_t index) {
    uint64_t value = 0;
    if (index < caller->call->slots.arguments.count) {
        struct slot slot = caller->call->slots.arguments.at[index];
        memcpy(&value, locals_of(caller->warp->frame, caller->lane) + slot.offset,
               slot.size < sizeof value ? slot.size : sizeof value);
    }
    return value;
}

static const void *locate(const struct caller *caller, uint64_t address, unsigned bytes) {
    return ptx_locate(caller->warp, caller->instruction, caller->lane,
                      (struct access){.address = address, .bytes = bytes});
}

static const char *string_at(const struct caller *caller, uint64_t address) {
    if (!address)
        return "(null)";
    for (uint64_t at = address; *(const char *)locate(caller, at, 1); at++) {
    }
    return locate(caller, address, 1);
}

static uint64_t next_value(const struct caller *caller, uint64_t *cursor, unsigned bytes) {
    uint64_t value = 0;
    *cursor = round_up(*cursor, bytes);
    memcpy(&value, locate(caller, *cursor, bytes), bytes);
    *cursor += bytes;
    return value;
}

/* Prints the conversion that starts at `format`, and returns its length. */
static size_t print_conversion(const struct caller *caller, const char *format, uint64_t *cursor) {
    size_t length = 1 + strspn(format + 1, "0123456789+-#. hlz");
    char conversion = format[length], piece[32];
    if (!conversion || !strchr("diouxXcpsfFeEgGaA%", conversion) || ++length >= sizeof piece)
        ptx_fail(caller->warp, caller->instruction, caller->lane, PTX_FAULT_UNSUPPORTED,
                 "unsupported printf conversion %.8s", format);
    memcpy(piece, format, length);
    piece[length] = '\0';
    if (conversion == '%')
        putchar('%');
    else if (conversion == 's')
        printf(piece, string_at(caller, next_value(caller, cursor, 8)));
    else if (strchr("fFeEgGaA", conversion))
        printf(piece, double_of_bits(next_value(caller, cursor, 8)));
    else if (strpbrk(piece, "lzp"))
        printf(piece, next_value(caller, cursor, 8));
    else
        printf(piece, (uint32_t)next_value(caller, cursor, 4));
    return length;
}

static void print(const struct caller *caller) {
    uint64_t cursor = argument(caller, 1);
    int32_t converted = 0;
    for (const char *format = string_at(caller, argument(caller, 0)); *format;) {
        if (*format == '%') {
            converted += format[1] != '%';
            format += print_conversion(caller, format, &cursor);
        } else {
            putchar(*format++);
        }
    }
    fflush(stdout);
    struct slot result = caller->call->slots.result;
    if (result.size == sizeof converted)
        memcpy(locals_of(caller->warp->frame, caller->lane) + result.offset, &converted,
               result.size);
}

static _Noreturn void fail_assertion(const struct caller *caller) {
    const struct warp *warp = caller->warp;
    struct ptx_result *result = warp->run->result;
    const uint32_t *block = warp->block->index;
    snprintf(result->message, sizeof result->message,
             "%s:%u: %.400s: block: [%u,%u,%u], thread: [%u,%u,%u] Assertion `%s` failed.",
             string_at(caller, argument(caller, 1)), (uint32_t)argument(caller, 2),
             string_at(caller, argument(caller, 3)), block[0], block[1], block[2],
             warp->thread_index[0][caller->lane], warp->thread_index[1][caller->lane],
             warp->thread_index[2][caller->lane], string_at(caller, argument(caller, 0)));
    result->fault = PTX_FAULT_ASSERT;
    longjmp(warp->run->fault, 1);
}

void ptx_call_builtin(struct warp *warp, const struct instruction *instruction, uint32_t lanes) {
    const struct call *call = &warp->frame->function->calls.at[instruction->offset];
    FOR_EACH_LANE(lane, lanes) {
        struct caller caller = {warp, instruction, call, lane};
        if (!strcmp(call->callee->name, "__assertfail"))
            fail_assertion(&caller);
        if (strcmp(call->callee->name, "vprintf") != 0)
            ptx_fail(warp, instruction, lane, PTX_FAULT_UNSUPPORTED, "unsupported function %s",
                     call->callee->name);
        print(&caller);
    }
}
