#include "pointwise/plan.h"

#include "options.h"
#include "pointwise/gather.h"
#include "pointwise/group.h"
#include "pointwise/launch.h"
#include "pointwise/loops.h"
#include "pointwise/order.h"
#include "pointwise/spot_check.h"

#include <string.h>

enum { MAX_PATIENCE_DOUBLINGS = 6 };

/* A run whose wiring keeps changing must see each new one more often before it is compiled. */
static uint32_t patience(const Plan *plan) {
    return 1U << MIN(plan->orders / 2, MAX_PATIENCE_DOUBLINGS);
}

static Reason kernel_state(Plan *plan, const Ir *ir, const Group *group, const Launch *launch,
                           bool *ordered) {
    Wiring *wiring = launch->wiring;
    if (!wiring->kernel) {
        if (++wiring->sightings < patience(plan)) {
            plan->provisional = true;
            return REASON_PENDING;
        }
        order_kernel(ir, launch, group->bytes_before - group->bytes_after);
        *ordered = true;
        if (!wiring->kernel) {
            wiring->sightings = 0;
            return REASON_LIMIT;
        }
    }
    Reason state = fused_kernel_state(wiring->kernel);
    if (!ARRAY_APPEND(plan->watches, (Watch){wiring->kernel, state}))
        return REASON_NO_MEMORY;
    return state;
}

/* Finds the group's launches. REASON_NONE if they are all ready, and worth making. */
static Reason prepare(Plan *plan, Ir *ir, Group *group, bool *ordered) {
    if (!loops_form(ir, group) || !launches_deal(ir))
        return REASON_NO_MEMORY;
    uint32_t ops = group->end_op - group->first_op;
    group->kernels = ir->launches.count;
    if (group->kernels > ops || (group->kernels == ops && group->bytes_after >= group->bytes_before))
        return REASON_NO_GAIN;

    const Launch *launches = ir->launches.at;
    memcpy(group->id, launches[0].wiring->id, sizeof group->id);
    for (uint32_t index = 0; index < ir->launches.count; index++)
        if (launches[index].wiring->skipped)
            return REASON_SKIPPED;

    Reason state = REASON_NONE;
    for (uint32_t index = 0; index < ir->launches.count && options.mode != MODE_OBSERVE; index++) {
        Reason own = kernel_state(plan, ir, group, &launches[index], ordered);
        if (own && (!state || state == REASON_PENDING))
            state = own;
    }
    return state;
}

/* Halves the longest loop that this run may have. False if that would split nothing. */
static bool split_loops(Plan *plan, const Ir *ir) {
    uint32_t longest = 0;
    for (uint32_t loop = 0; loop < ir->loops.count; loop++)
        longest = MAX(longest, ir->loops.at[loop].member_count);
    if (longest > 1)
        plan->loop_limit = (longest + 1) / 2;
    return longest > 1;
}

static Group next_group(Plan *plan, Ir *ir, uint32_t step, bool *ordered) {
    Group group;
    do {
        group = group_next(ir, step, plan->loop_limit ? plan->loop_limit : MAX_INSTRUCTIONS);
        if (!group.state && group.end_op - group.first_op == 1)
            group.state = REASON_ALONE;
        if (!group.state)
            group.state = prepare(plan, ir, &group, ordered);
    } while (group.state == REASON_SPILLS && split_loops(plan, ir));
    return group;
}

static bool emit_originals(Plan *plan, const Group *group) {
    if (!ARRAY_RESERVE(plan->outputs, group->end_op - group->first_op))
        return false;
    for (uint32_t op = group->first_op; op < group->end_op; op++)
        plan->outputs.at[plan->outputs.count++].original = op;
    plan->result.bytes_after += group->bytes_before;
    return true;
}

/* Adds an output, with room for a launch's arguments. */
static Output *add_launch(Plan *plan, const Launch *launch) {
    uint32_t size = (uint32_t)align_up(launch->wiring->size, 16);
    Output *output = ARRAY_RESERVE(plan->arguments, size) ? ARRAY_PUSH(plan->outputs) : NULL;
    if (output) {
        output->original = NONE;
        output->arguments_at = plan->arguments.count;
        plan->arguments.count += size;
    }
    return output;
}

/* A store that is overwritten as well needs no report. */
static bool add_reliances(Plan *plan, const Ir *ir, const Group *group) {
    const Op *ops = ir->run->ops;
    for (uint32_t index = group->first_node; index < group->end_node; index++) {
        const Node *node = &ir->nodes.at[index];
        if (node->kept || node->overwritten_by <= group->end_step)
            continue;
        const Step *step = &ir->steps.at[node->step];
        uint32_t last_op = step->first_op + step->op_count - 1;
        Reliance reliance = {
            .block = node->death.block,
            .store_op = step->first_op,
            .last_op = last_op,
            .next_op = group->end_op,
            .allocated_before = (uint32_t)(ops[step->first_op].mark - node->death.allocated_at),
            .freed_after = (uint32_t)(node->death.freed_at - ops[last_op].mark)};
        if (!ARRAY_APPEND(plan->reliances, reliance))
            return false;
    }
    return true;
}

static bool emit_fused(Plan *plan, Ir *ir, const Group *group) {
    for (uint32_t index = 0; index < ir->launches.count; index++) {
        const Launch *launch = &ir->launches.at[index];
        Output *output = add_launch(plan, launch);
        if (!output)
            return false;
        output->op =
            launch_bind(ir, launch, plan->arguments.at + output->arguments_at, output->arguments_at);
    }
    plan->result.fused_ops += group->end_op - group->first_op;
    plan->result.fused_kernels += group->kernels;
    plan->result.bytes_after += group->bytes_after;
    return add_reliances(plan, ir, group);
}

static bool emit_foreign(Plan *plan, const Op *ops, uint32_t count) {
    for (uint32_t index = 0; index < count; index++)
        if (!ARRAY_APPEND(plan->outputs, (Output){NONE, NONE, ops[index]}))
            return false;
    return true;
}

/* The group's own ops, with one of its launches tried on a copy. Each check takes the next one. */
static bool emit_checked(Plan *plan, Ir *ir, const Group *group, bool *postponed) {
    const Launch *launch = &ir->launches.at[plan->checks % ir->launches.count];
    uint32_t arguments_at = plan->arguments.count;
    uint32_t size = (uint32_t)align_up(launch->wiring->size, 16);
    if (!ARRAY_RESERVE(plan->arguments, size))
        return false;
    Check check;
    Op trial;
    VerifyStart start = spot_check(ir, launch, plan->arguments.at + arguments_at, &check, &trial);
    if (start == VERIFY_LATER) {
        *postponed = true;
        return emit_originals(plan, group);
    }
    if (start != VERIFY_STARTED)
        return emit_fused(plan, ir, group);
    plan->arguments.count += size;
    plan->result.direct = true;
    return emit_foreign(plan, check.before, check.before_count) &&
           ARRAY_APPEND(plan->outputs, (Output){NONE, arguments_at, trial}) &&
           emit_originals(plan, group) && emit_foreign(plan, check.after, check.after_count);
}

void plan_point(Plan *plan, const Op *ops) {
    for (uint32_t index = 0; index < plan->outputs.count; index++) {
        Output *output = &plan->outputs.at[index];
        plan->ops.at[index] = output->original == NONE ? &output->op : &ops[output->original];
        if (output->original == NONE && output->arguments_at != NONE)
            output->op.arguments = plan->arguments.at + output->arguments_at;
    }
    plan->result.ops = plan->ops.at;
    plan->result.count = plan->outputs.count;
}

bool plan_run(Plan *plan, Ir *ir, const Run *run) {
    plan->outputs.count = plan->arguments.count = plan->reliances.count = plan->watches.count = 0;
    plan->result = (Fused){.settled = true};
    plan->provisional = plan->check_due;
    wirings_trim();
    if (!gather_run(ir, run))
        return false;

    bool ordered = false, postponed = false;
    for (uint32_t step = 0; step < ir->steps.count;) {
        Group group = next_group(plan, ir, step, &ordered);
        bool emitted;
        if (group.state || options.mode == MODE_OBSERVE)
            emitted = emit_originals(plan, &group);
        else if (plan->check_due)
            emitted = emit_checked(plan, ir, &group, &postponed);
        else
            emitted = emit_fused(plan, ir, &group);
        if (!emitted || !ARRAY_APPEND(ir->groups, group))
            return false;
        plan->result.bytes_before += group.bytes_before;
        plan->result.settled &= group.state != REASON_PENDING && group.state != REASON_INGREDIENT;
        plan->provisional |= group.state == REASON_NO_MEMORY || group.state == REASON_INGREDIENT;
        step = group.end_step;
    }
    plan->orders += ordered;
    plan->checks += plan->result.direct;
    plan->check_due = postponed;

    if (!ARRAY_RESERVE(plan->ops, plan->outputs.count))
        return false;
    plan_point(plan, run->ops);
    return true;
}

void plan_free(Plan *plan) {
    ARRAY_FREE(plan->outputs);
    ARRAY_FREE(plan->ops);
    ARRAY_FREE(plan->arguments);
    ARRAY_FREE(plan->reliances);
    ARRAY_FREE(plan->watches);
}
