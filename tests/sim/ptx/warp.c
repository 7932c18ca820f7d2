/* The interpreter. A warp runs one path at a time: the deepest call first, and within it the lowest
 * rank, so that lanes which have parted catch up with each other and merge. */
#include "units.h"
#include "workspace.h"

#include <emmintrin.h>

enum { MAX_CALL_DEPTH = 1024, FRAME_ALIGNMENT = 16 };

static struct frame *push_frame(struct warp *warp, const struct function *function,
                                struct frame *caller, uint32_t lanes) {
    size_t header_bytes = round_up(sizeof(struct frame), WORKSPACE_ALIGNMENT);
    size_t local_bytes = round_up(function->local_bytes, FRAME_ALIGNMENT);
    struct frame *frame = ptx_allocate(
        warp->run->workspace, header_bytes + function->register_bytes + LANES * local_bytes);
    *frame = (struct frame){
        .function = function,
        .caller = caller,
        .depth = caller ? caller->depth + 1 : 0,
        .lanes = lanes,
        .local_start =
            caller ? round_up(caller->local_start + caller->local_bytes, WORKSPACE_ALIGNMENT) : 0,
        .local_bytes = local_bytes,
        .registers = (char *)frame + header_bytes};
    frame->locals =
        memset(frame->registers + function->register_bytes, POISON, LANES * local_bytes);
    return frame;
}

static void leave_frame(struct warp *warp, struct frame *frame, uint32_t lanes) {
    frame->lanes &= ~lanes;
    if (!frame->lanes)
        ptx_recycle(warp->run->workspace, frame);
}

static void park(struct warp *warp, struct path path) {
    if (!path.lanes)
        return;
    for (struct path *other = warp->paths; other < warp->paths + warp->path_count; other++)
        if (other->next == path.next && other->frame == path.frame && other->wait == path.wait) {
            other->lanes |= path.lanes;
            return;
        }
    warp->paths[warp->path_count++] = path;
}

static void go_to(struct warp *warp, const struct instruction *next, struct frame *frame,
                  uint32_t lanes) {
    park(warp, (struct path){next, frame, lanes, RUNNABLE});
}

static void copy_slot(struct frame *to, struct slot target, const struct frame *from,
                      struct slot source, uint32_t lanes) {
    size_t size = source.size < target.size ? source.size : target.size;
    FOR_EACH_LANE(lane, size ? lanes : 0)
    memcpy(locals_of(to, lane) + target.offset, locals_of(from, lane) + source.offset, size);
}

/* Takes from `lanes` those whose first operand is the same as the first lane's. */
static uint32_t take_agreeing(const struct warp *warp, const struct instruction *instruction,
                              uint32_t *lanes, uint64_t *value) {
    uint32_t agreeing = 0;
    *value = read_lane(warp, instruction->operands[0], __builtin_ctz(*lanes));
    FOR_EACH_LANE(lane, *lanes)
    agreeing |= (uint32_t)(read_lane(warp, instruction->operands[0], lane) == *value) << lane;
    *lanes &= ~agreeing;
    return agreeing;
}

static void enter_function(struct warp *warp, const struct instruction *instruction,
                           uintptr_t address, uint32_t lanes) {
    const struct program *program = warp->run->program;
    const struct function *callee = NULL;
    for (size_t index = 1; index < program->functions.count; index++)
        if ((uintptr_t)program->functions.at[index]->symbol == address)
            callee = program->functions.at[index];
    struct frame *caller = warp->frame;
    const struct signature *passed = &caller->function->calls.at[instruction->offset].slots;
    if (!callee || callee->slots.arguments.count != passed->arguments.count)
        ptx_fail(warp, instruction, __builtin_ctz(lanes), PTX_FAULT_ADDRESS, "no such function");
    if (caller->depth == MAX_CALL_DEPTH)
        ptx_fail(warp, instruction, __builtin_ctz(lanes), PTX_FAULT_TRAP, "stack overflow");
    struct frame *frame = push_frame(warp, callee, caller, lanes);
    frame->call = instruction;
    for (size_t index = 0; index < passed->arguments.count; index++)
        copy_slot(frame, callee->slots.arguments.at[index], caller, passed->arguments.at[index],
                  lanes);
    go_to(warp, callee->code.at, frame, lanes);
}

static void call(struct warp *warp, const struct instruction *instruction, uint32_t lanes) {
    const struct symbol *callee = warp->frame->function->calls.at[instruction->offset].callee;
    if (callee && !callee->definition) {
        ptx_call_builtin(warp, instruction, lanes);
        go_to(warp, instruction + 1, warp->frame, lanes);
    } else if (callee) {
        enter_function(warp, instruction, (uintptr_t)callee, lanes);
    } else {
        while (lanes) {
            uint64_t address;
            uint32_t agreeing = take_agreeing(warp, instruction, &lanes, &address);
            enter_function(warp, instruction, address, agreeing);
        }
    }
}

static void end_lanes(struct warp *warp, uint32_t lanes) {
    warp->live &= ~lanes;
    for (struct frame *frame = warp->frame, *caller; frame; frame = caller) {
        caller = frame->caller;
        leave_frame(warp, frame, lanes);
    }
}

static void return_to_caller(struct warp *warp, uint32_t lanes) {
    struct frame *frame = warp->frame, *caller = frame->caller;
    copy_slot(caller, caller->function->calls.at[frame->call->offset].slots.result, frame,
              frame->function->slots.result, lanes);
    go_to(warp, frame->call + 1, caller, lanes);
    leave_frame(warp, frame, lanes);
}

static void branch_by_index(struct warp *warp, const struct instruction *instruction,
                            uint32_t lanes) {
    const struct instruction *table = warp->frame->function->code.at + instruction->offset;
    while (lanes) {
        uint64_t index;
        uint32_t agreeing = take_agreeing(warp, instruction, &lanes, &index);
        if (index >= (uint64_t)(table[-1].offset - instruction->offset))
            ptx_fail(warp, instruction, __builtin_ctz(agreeing), PTX_FAULT_ADDRESS,
                     "no such target");
        go_to(warp, table + index, warp->frame, agreeing);
    }
}

/* Sends the lanes that execute a control instruction on their way, as parked paths. */
static void transfer_control(struct warp *warp, const struct instruction *instruction,
                             uint32_t lanes) {
    struct path path = {instruction, warp->frame, lanes, RUNNABLE};
    switch (instruction->is.opcode) {
    case OP_BRA:
        path.next = warp->frame->function->code.at + instruction->offset;
        break;
    case OP_BRX:
        branch_by_index(warp, instruction, lanes);
        return;
    case OP_CALL:
        call(warp, instruction, lanes);
        return;
    case OP_RET:
    case OP_EXIT:
        (instruction->is.opcode == OP_RET && warp->frame->caller ? return_to_caller
                                                                 : end_lanes)(warp, lanes);
        return;
    case OP_BAR:
    case OP_CLUSTER_ARRIVE:
    case OP_CLUSTER_WAIT:
        path.wait = AT_BARRIER;
        break;
    default:
        path.wait = AT_COLLECTIVE;
        break;
    }
    park(warp, path);
}

static uint32_t lanes_where(const struct warp *warp, operand predicate) {
    const __m128i *truths = lanes_of(warp, predicate);
    uint32_t lanes = 0;
    for (size_t half = 0; half < 2; half++, truths += 4) {
        __m128i bytes = _mm_packs_epi16(_mm_packs_epi32(truths[0], truths[1]),
                                        _mm_packs_epi32(truths[2], truths[3]));
        lanes |= (uint32_t)_mm_movemask_epi8(bytes) << 16 * half;
    }
    return lanes;
}

/* Runs until the path parts, waits or ends, or is no longer ahead of one at `next_rank`. */
static void run_path(struct warp *warp, struct path path, uint32_t next_rank) {
    const struct instruction *instruction = path.next, *code = path.frame->function->code.at;
    enter_frame(warp, path.frame);
    while (instruction->rank < next_rank) {
        uint32_t lanes = path.lanes;
        if (instruction->guard)
            lanes &= lanes_where(warp, instruction->guard) ^ -(uint32_t)instruction->guard_negated;
        if (!lanes) {
            instruction++;
        } else if (instruction->run) {
            instruction->run(warp, instruction, lanes);
            instruction++;
        } else if (instruction->is.opcode == OP_BRA && lanes == path.lanes) {
            const struct instruction *target = code + instruction->offset;
            lose_patience(warp, 1);
            if (!warp->patience && target->rank <= instruction->rank) {
                park(warp, (struct path){target, path.frame, lanes, SPINNING});
                return;
            }
            instruction = target;
        } else if (instruction->is.unit == UNIT_COLLECTIVE && lanes == warp->live) {
            path.next = instruction++;
            ptx_exchange(warp, (struct path *[]){&path}, 1);
        } else {
            go_to(warp, instruction + 1, path.frame, path.lanes & ~lanes);
            transfer_control(warp, instruction, lanes);
            return;
        }
    }
    go_to(warp, instruction, path.frame, path.lanes);
}

static bool runs_before(const struct path *path, const struct path *other) {
    if (path->frame->depth != other->frame->depth)
        return path->frame->depth > other->frame->depth;
    return path->next->rank < other->next->rank;
}

static bool run_first_path(struct warp *warp) {
    struct path *first = NULL;
    for (struct path *path = warp->paths; path < warp->paths + warp->path_count; path++)
        if (path->wait == RUNNABLE && (!first || runs_before(path, first)))
            first = path;
    if (!first)
        return false;
    struct path chosen = *first;
    *first = warp->paths[--warp->path_count];
    uint32_t next_rank = UINT32_MAX;
    for (size_t index = warp->path_count; index--;) {
        struct path *path = &warp->paths[index];
        if (path->wait != RUNNABLE || path->frame != chosen.frame)
            continue;
        if (path->next == chosen.next) {
            chosen.lanes |= path->lanes;
            *path = warp->paths[--warp->path_count];
        } else if (path->next->rank < next_rank) {
            next_rank = path->next->rank;
        }
    }
    run_path(warp, chosen, next_rank);
    return true;
}

static uint32_t lanes_waiting(const struct warp *warp, enum wait wait) {
    uint32_t lanes = 0;
    for (size_t index = 0; index < warp->path_count; index++)
        lanes |= warp->paths[index].wait == wait ? warp->paths[index].lanes : 0;
    return lanes;
}

/* The waiting lanes all of whose members wait too, with the same mask. */
static uint32_t lanes_with_all_members(struct warp *warp, uint32_t waiting) {
    uint32_t members[LANES] = {0}, complete = waiting;
    for (struct path *path = warp->paths; path < warp->paths + warp->path_count; path++) {
        enter_frame(warp, path->frame);
        FOR_EACH_LANE(lane, path->lanes & waiting)
        members[lane] = ptx_members(warp, path->next, lane) & warp->live;
    }
    FOR_EACH_LANE(lane, waiting) {
        uint32_t agreeing = 0;
        for (unsigned other = 0; other < LANES; other++)
            agreeing |= (uint32_t)(members[other] == members[lane]) << other;
        if (members[lane] & ~agreeing)
            complete &= ~(1U << lane);
    }
    return complete;
}

static bool complete_collectives(struct warp *warp) {
    uint32_t waiting = lanes_waiting(warp, AT_COLLECTIVE);
    if (!waiting)
        return false;
    uint32_t complete = lanes_with_all_members(warp, waiting);
    /* Real code names members that are at a barrier and never come, and GPUs let it pass. */
    if (!complete && !lanes_waiting(warp, SPINNING))
        complete = waiting;
    struct path *meeting[LANES];
    size_t count = 0;
    for (size_t index = 0, paths = warp->path_count; index < paths; index++) {
        struct path *path = &warp->paths[index];
        if (!(path->lanes & complete))
            continue;
        if (path->lanes & ~complete) {
            warp->paths[warp->path_count] = *path;
            warp->paths[warp->path_count++].lanes &= ~complete;
            path->lanes &= complete;
        }
        meeting[count++] = path;
    }
    ptx_exchange(warp, meeting, count);
    return count;
}

static void start(struct warp *warp) {
    const uint32_t *shape = warp->run->launch->block;
    uint32_t thread = warp->index * LANES;
    uint32_t index[3] = {thread % shape[0], thread / shape[0] % shape[1],
                         thread / shape[0] / shape[1]};
    for (unsigned lane = 0; lane < LANES; lane++) {
        for (int axis = 0; axis < 3; axis++)
            warp->thread_index[axis][lane] = index[axis];
        for (int axis = 0; axis < 3 && ++index[axis] == shape[axis]; axis++)
            index[axis] = 0;
    }
    const struct function *kernel = warp->run->program->functions.at[0];
    go_to(warp, kernel->code.at, push_frame(warp, kernel, NULL, warp->live), warp->live);
    warp->started = true;
}

bool ptx_advance_warp(struct warp *warp) {
    if (!warp->started)
        start(warp);
    for (struct path *path = warp->paths; path < warp->paths + warp->path_count; path++)
        if (path->wait == SPINNING)
            path->wait = RUNNABLE;
    warp->patience = PATIENCE;
    while (run_first_path(warp) || complete_collectives(warp) || ptx_pass_barriers(warp)) {
    }
    if (!warp->live)
        ptx_retire_warp(warp);
    return lanes_waiting(warp, SPINNING);
}
