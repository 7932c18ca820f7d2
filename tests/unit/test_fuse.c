/* What fuse_run() makes of a run: groups, hazards, dead stores, guards and reports. */
#include "fake_pointwise.h"

#include "options.h"
#include "pointwise/lifetimes.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

enum { SIZE = 1024, BYTES = 4 * SIZE, CHUNK = 65536 };

static FuseMemo *memo;

static CUdeviceptr block(uint64_t number) {
    return (number + 1) << 24;
}

static Tensor vector(uint64_t number) {
    return flat(block(number), SIZE);
}

static Fused fuse(void) {
    Run run = current_run();
    Fused result;
    if (!fuse_run(&memo, &run, &result))
        result.count = run.count;
    return result;
}

static bool arguments_hold(const Fused *fused, uint64_t value, size_t size) {
    return memmem(fused->ops[0]->arguments, fused->ops[0]->size, &value, size) != NULL;
}

static int set_up(void **state) {
    fuse_memo_free(memo);
    memo = NULL;
    return fake_reset(state);
}

#define TEST(name) static void name(void **state __attribute__((unused)))

/* Grouping. */

TEST(a_chain_loads_its_input_once) {
    ISSUE(negate, vector(1), vector(0));
    ISSUE(add, vector(2), vector(1), vector(0));
    Fused fused = fuse();
    assert_int_equal(fused.count, 1);
    assert_int_equal(fused.fused_ops, 2);
    assert_int_equal(fused.bytes_before, 5 * BYTES);
    assert_int_equal(fused.bytes_after, 3 * BYTES);
    assert_string_equal(fake.labels, "negate, add");
}

TEST(one_op_is_left_alone) {
    ISSUE(negate, vector(1), vector(0));
    assert_int_equal(fuse().fused_ops, 0);
    assert_int_equal(fake.orders, 0);
    assert_int_equal(fake.placements[0], REASON_ALONE);
}

TEST(independent_sizes_share_a_kernel) {
    ISSUE(negate, flat(block(1), 5), flat(block(0), 5));
    ISSUE(scale, flat(block(3), 70001), flat(block(2), 70001));
    Fused fused = fuse();
    assert_int_equal(fused.count, 1);
    assert_int_equal(fused.ops[0]->grid[0], 1 + 137);
}

TEST(flat_and_strided_items_share_a_loop) {
    ISSUE(negate, allocated(vector(1)), vector(0));
    ISSUE(add, vector(3), vector(1), matrix(block(2), 16, 64, 0, 1));
    freed(vector(1));
    assert_int_equal(fuse().bytes_after, 2 * BYTES + 4 * 64);
}

TEST(a_transposed_result_stays_in_registers) {
    ISSUE(negate, allocated(vector(1)), vector(0));
    ISSUE(negate, vector(2), matrix(block(1), 16, 64, 1, 16));
    freed(vector(1));
    assert_int_equal(fuse().bytes_after, 2 * BYTES);
}

TEST(shapes_that_nothing_refines_stay_apart) {
    ISSUE(negate, flat(block(1), 6), matrix(block(0), 2, 3, 8, 1));
    ISSUE(add, flat(block(3), 6), flat(block(1), 6), matrix(block(2), 3, 2, 8, 1));
    assert_int_equal(fuse().count, 2);
}

TEST(a_long_chain_takes_several_launches_of_few_kernels) {
    for (int op = 0; op < 7000; op++)
        ISSUE(scale, vector(0), vector(0));
    assert_int_equal(fuse().count, 55);
    assert_int_equal(fake.orders, 2);
}

/* One foreach op, in launches that take so many chunks. */
static void issue_list(Formula *formula, uint32_t tensors, uint32_t chunks, uint32_t per_launch,
                       uint64_t last_scalar) {
    Item items[64];
    uint32_t count = 0, left = per_launch;
    for (uint32_t tensor = 0; tensor < tensors; tensor++) {
        for (uint32_t done = 0; done < chunks;) {
            uint32_t taken = MIN(chunks - done, left);
            Tensor piece = flat(block(tensor) + 4 * CHUNK * done, taken * CHUNK);
            items[count] = ITEM(*formula, piece, piece);
            items[count++].resumed = done > 0;
            done += taken;
            left -= taken;
            bool last = tensor == tensors - 1 && done == chunks;
            items[count - 1].scalars[0] = last ? last_scalar : 0;
            if (!left || last) {
                issue_items(items, count);
                count = 0;
                left = per_launch;
            }
        }
    }
}

TEST(lists_split_differently_become_one_pass) {
    issue_list(&scale, 40, 5, 7, 0);
    issue_list(&negate, 40, 5, 11, 0);
    Fused fused = fuse();
    assert_int_equal(fused.count, 1);
    assert_int_equal(2 * fused.bytes_after, fused.bytes_before);
}

TEST(a_list_of_any_length_needs_one_kernel) {
    issue_list(&scale, 5000, 1, 48, 0);
    issue_list(&negate, 5000, 1, 64, 0);
    Fused fused = fuse();
    assert_in_range(fused.count, 2, 5);
    assert_int_equal(2 * fused.bytes_after, fused.bytes_before);
    assert_int_equal(fake.orders, 1);
}

TEST(a_list_may_share_a_scalar_tensor) {
    for (uint32_t launch = 0; launch < 2; launch++) {
        Item items[80];
        for (uint32_t index = 0; index < COUNT_OF(items); index++) {
            Tensor tensor = flat(block(1 + index), 8 + index);
            items[index] = ITEM(add, tensor, tensor, (Tensor){1, {8 + index}, {block(0), {0}}});
        }
        issue_items(items, COUNT_OF(items));
    }
    assert_int_equal(fuse().count, 1);
}

TEST(a_refused_formula_parts_its_neighbours) {
    fake.refused = &scale;
    for (int op = 0; op < 5; op++)
        ISSUE(*(op == 2 ? &scale : &negate), vector(0), vector(0));
    Fused fused = fuse();
    assert_int_equal(fused.count, 3);
    assert_ptr_equal(fused.ops[1], &fake.ops[2]);
    assert_int_equal(fake.placements[2], REASON_NOT_CERTIFIED);
}

TEST(a_kernel_that_spills_is_split) {
    fake.spills_above = 5;
    for (int op = 0; op < 16; op++)
        ISSUE(negate, vector(0), vector(0));
    assert_int_equal(fuse().count, 4);
}

/* Hazards. */

static void assert_hazard(void) {
    assert_int_equal(fuse().fused_ops, 0);
    assert_int_equal(fake.placements[1], REASON_HAZARD);
}

TEST(a_shifted_read_of_a_result_is_a_hazard) {
    ISSUE(negate, vector(1), vector(0));
    ISSUE(negate, vector(2), flat(block(1) + 4, SIZE));
    assert_hazard();
}

TEST(a_shifted_write_of_an_input_is_a_hazard) {
    ISSUE(negate, vector(1), vector(0));
    ISSUE(negate, flat(block(0) + 4, SIZE), vector(1));
    assert_hazard();
}

TEST(a_shifted_write_of_a_result_is_a_hazard) {
    ISSUE(fill, vector(0));
    ISSUE(fill, flat(block(0) + BYTES - 4, SIZE));
    assert_hazard();
}

TEST(a_broadcast_of_a_result_is_a_hazard) {
    ISSUE(fill, flat(block(0), 1));
    ISSUE(negate, vector(1), matrix(block(0), 1, SIZE, 0, 0));
    assert_hazard();
}

TEST(a_narrower_write_of_an_input_is_a_hazard) {
    ISSUE(negate, vector(1), vector(0));
    ISSUE(narrow, vector(0), vector(1));
    assert_hazard();
}

TEST(a_transpose_into_its_source_is_a_hazard) {
    ISSUE(negate, vector(1), vector(0));
    ISSUE(negate, vector(0), matrix(block(1), 32, 32, 1, 32));
    assert_hazard();
}

TEST(an_op_that_races_with_itself_is_left_alone) {
    ISSUE(negate, vector(1), vector(0));
    ISSUE(negate, vector(2), flat(block(2) + 4, SIZE));
    assert_hazard();
}

TEST(a_write_of_what_two_loops_read_is_a_hazard) {
    Tensor scalar = matrix(block(0), 1, SIZE, 0, 0);
    ISSUE(negate, vector(1), scalar);
    ISSUE(negate, vector(2), scalar);
    ISSUE(fill, flat(block(0), 1));
    assert_int_equal(fuse().count, 2);
}

TEST(interleaved_columns_are_no_hazard) {
    for (int part = 0; part < 4; part++) {
        Tensor columns = matrix(block(0) + part * 4 * 16, 8, 16, 64, 1);
        ISSUE(negate, columns, columns);
    }
    assert_int_equal(fuse().count, 1);
}

TEST(columns_that_share_one_are_a_hazard) {
    ISSUE(fill, matrix(block(0), 8, 17, 64, 1));
    ISSUE(fill, matrix(block(0) + 4 * 16, 8, 16, 64, 1));
    assert_hazard();
}

TEST(memory_that_is_not_plain_is_left_alone) {
    ISSUE(negate, vector(1), vector(0));
    ISSUE(negate, vector(2), vector(1));
    assert_int_equal(fuse().count, 1);
    fake.not_plain = block(2) + BYTES - 1;
    fake.generation++;
    assert_int_equal(fuse().fused_ops, 0);
    assert_int_equal(fake.placements[1], REASON_NOT_PLAIN);
}

static void reuse_an_input(bool dies) {
    Tensor half = flat(block(0), SIZE / 2);
    ISSUE(negate, vector(1), vector(0));
    freed(vector(0));
    ISSUE(negate, allocated(half), flat(block(2), SIZE / 2));
    ISSUE(negate, flat(block(3), SIZE / 2), half);
    if (dies)
        freed(half);
}

TEST(only_a_dead_temporary_may_take_over_an_input) {
    reuse_an_input(true);
    assert_int_equal(fuse().count, 1);
    next_pass();
    reuse_an_input(false);
    assert_int_equal(fuse().count, 2);
}

/* Dead stores. */

enum { DROPPED = 2 * BYTES, STORED = 3 * BYTES };

static void through_a_temporary(void) {
    ISSUE(negate, allocated(vector(1)), vector(0));
    ISSUE(negate, vector(2), vector(1));
}

/* Each condition is tried on a first pass, and against the guards of a pass that met it. */
static void assert_stored_when(void (*program)(void)) {
    for (int pass = 0; pass < 2; pass++) {
        program();
        assert_int_equal(fuse().bytes_after, STORED);
        next_pass();
        through_a_temporary();
        freed(vector(1));
        assert_int_equal(fuse().bytes_after, DROPPED);
        next_pass();
    }
}

static void free_another_block(void) {
    through_a_temporary();
    freed(vector(7));
}

static void allocate_before_a_cut(void) {
    through_a_temporary();
    fake.since = fake.ops[0].mark;
    freed(vector(1));
}

static void allocate_another_block(void) {
    allocated(vector(7));
    ISSUE(negate, vector(1), vector(0));
    ISSUE(negate, vector(2), vector(1));
    freed(vector(1));
}

static void free_before_the_store(void) {
    freed(allocated(vector(1)));
    through_a_temporary();
}

static void overflow_the_ring(void) {
    through_a_temporary();
    freed(vector(1));
    for (int report = 0; report < LIFETIMES_RING; report++)
        allocated(vector(7));
}

TEST(a_store_needs_its_own_reports_to_die) {
    assert_stored_when(through_a_temporary);
    assert_stored_when(free_another_block);
    assert_stored_when(allocate_before_a_cut);
    assert_stored_when(allocate_another_block);
    assert_stored_when(free_before_the_store);
    assert_stored_when(overflow_the_ring);
}

TEST(a_store_that_the_group_did_not_read_stays) {
    ISSUE(negate, allocated(vector(1)), vector(0));
    ISSUE(negate, vector(2), vector(0));
    freed(vector(1));
    assert_int_equal(fuse().bytes_after, STORED);
}

TEST(a_free_after_the_next_op_comes_too_late) {
    fake.refused = &scale;
    for (int late = 0; late < 2; late++) {
        through_a_temporary();
        if (!late)
            freed(vector(1));
        ISSUE(scale, vector(3), vector(late));
        if (late)
            freed(vector(1));
        assert_int_equal(fuse().bytes_after, 2 * BYTES + (late ? STORED : DROPPED));
        next_pass();
    }
}

TEST(gradients_die_though_they_were_allocated_long_before) {
    enum { TENSORS = 300 };
    for (uint32_t tensor = 0; tensor < TENSORS; tensor++) {
        allocated(flat(block(tensor * 7 % TENSORS), CHUNK));
        for (uint32_t other = 0; other < 10; other++)
            freed(allocated(vector(TENSORS + other)));
    }
    issue_list(&scale, TENSORS, 1, 48, 0);
    for (uint32_t tensor = 0; tensor < TENSORS; tensor++)
        ISSUE(negate, flat(block(2 * TENSORS + tensor), CHUNK), flat(block(tensor), CHUNK));
    for (uint32_t tensor = 0; tensor < TENSORS; tensor++)
        freed(flat(block(tensor), CHUNK));
    assert_int_equal(fuse().bytes_after, 2 * TENSORS * 4 * CHUNK);
}

TEST(a_view_dies_with_its_block) {
    Tensor whole = allocated(flat(block(1), 2 * SIZE)), half = flat(block(1) + BYTES, SIZE);
    ISSUE(negate, half, vector(0));
    ISSUE(negate, vector(2), half);
    freed(whole);
    assert_int_equal(fuse().bytes_after, DROPPED);
}

TEST(lifetimes_can_be_switched_off) {
    options.lifetimes = 0;
    through_a_temporary();
    freed(vector(1));
    assert_int_equal(fuse().bytes_after, STORED);
}

TEST(an_overwritten_store_goes_with_its_loads) {
    ISSUE(negate, flat(block(1) + 64, 100), flat(block(0), 100));
    ISSUE(fill, vector(1));
    assert_int_equal(fuse().bytes_after, BYTES);
}

/* Guards. */

static Fused scale_twice(CUdeviceptr input, uint64_t elements, uint64_t scalar) {
    next_pass();
    Tensor result = flat(block(1), elements);
    Item item = ITEM(scale, result, flat(input, elements));
    item.scalars[0] = scalar;
    issue_items(&item, 1);
    ISSUE(scale, result, result);
    return fuse();
}

TEST(scalars_addresses_and_sizes_change_without_a_compile) {
    Token token = scale_twice(block(0), SIZE, 0x11111111).ops[0]->token;
    for (uint64_t pass = 1; pass < 60; pass++) {
        CUdeviceptr input = block(2 + pass / 3 % 5);
        uint64_t elements = SIZE * (1 + pass / 7), scalar = 0x22220000 + pass / 2;
        Fused fused = scale_twice(input, elements, scalar);
        assert_true(token_equal(&fused.ops[0]->token, &token));
        assert_true(arguments_hold(&fused, input, 8) && arguments_hold(&fused, scalar, 4));
        assert_int_equal(fused.ops[0]->grid[0], elements / 512);
    }
    assert_int_equal(fake.orders, 1);
    assert_int_equal(fake.groups_reported, 1);
}

TEST(a_moved_address_is_checked_for_hazards_again) {
    assert_int_equal(scale_twice(block(0), SIZE, 0).count, 1);
    assert_int_equal(scale_twice(block(1) + 16, SIZE, 0).fused_ops, 0);
}

TEST(a_boundary_outlasts_its_hazard_until_the_run_is_steady) {
    ISSUE(negate, vector(1), vector(0));
    ISSUE(negate, vector(1), vector(1));
    ISSUE(negate, vector(2), flat(block(1) + 4, SIZE));
    assert_int_equal(fuse().count, 2);
    for (uint64_t pass = 0; pass < 30; pass++) {
        Item *last = (Item *)fake.ops[2].arguments;
        last->operands[1].address = block(3 + MIN(pass, 2));
        assert_int_equal(fuse().count, pass < 11 ? 2 : 1);
    }
}

TEST(an_unaligned_address_takes_another_kernel) {
    Kernel *aligned = scale_twice(block(0), SIZE, 0).ops[0]->token.kernel;
    assert_ptr_not_equal(scale_twice(block(0) + 4, SIZE, 0).ops[0]->token.kernel, aligned);
}

TEST(padding_does_not_make_it_plan_again) {
    scale_twice(block(0), SIZE, 0);
    ((Item *)fake.ops[0].arguments)->scalars[3] = 1;
    fake.not_plain = block(0); /* only planning would notice, as the generation is the same */
    assert_int_equal(fuse().count, 1);
    ((Item *)fake.ops[0].arguments)->scalars[0] = 1;
    assert_int_equal(fuse().count, 1);
}

TEST(the_halves_of_a_split_tensor_must_keep_equal_scalars) {
    for (uint64_t last_scalar = 0; last_scalar < 2; last_scalar++) {
        next_pass();
        issue_list(&scale, 1, 2, 1, last_scalar * 0x33333333);
        Fused fused = fuse();
        assert_int_equal(arguments_hold(&fused, block(0) + 4 * CHUNK, 8), last_scalar);
        assert_int_equal(arguments_hold(&fused, 0x33333333, 4), last_scalar);
    }
}

TEST(it_follows_the_state_of_a_kernel) {
    fake.kernel_state = REASON_PENDING;
    Fused fused = scale_twice(block(0), SIZE, 0);
    assert_true(!fused.settled && !fused.fused_ops);
    fake.kernel_state = REASON_NONE;
    fused = fuse();
    assert_true(fused.settled && fused.fused_ops);
    fake.kernel_state = REASON_VERIFY_MISMATCH;
    fused = fuse();
    assert_true(fused.settled && !fused.fused_ops);
    assert_int_equal(fake.groups_reported, 3);
}

static Fused wired_by(uint32_t bits) {
    next_pass();
    for (uint32_t op = 0; op < 16; op++)
        ISSUE(add, vector(0), vector(0), vector(bits >> op & 1));
    return fuse();
}

TEST(wirings_that_never_repeat_stop_compiling) {
    for (uint32_t pass = 0; pass < 3000; pass++)
        wired_by(pass);
    assert_int_equal(fake.orders, 2);
    assert_int_equal(wired_by(0xffff).fused_ops, 0);
    assert_int_equal(wired_by(0xffff).fused_ops, 16);
}

TEST(memos_have_bounded_memory) {
    static FuseMemo *memos[64];
    issue_list(&scale, 2000, 1, 64, 0);
    Run run = current_run();
    Fused fused;
    uint32_t count = 0;
    while (count < COUNT_OF(memos) && fuse_run(&memos[count], &run, &fused))
        count++;
    assert_in_range(count, 8, COUNT_OF(memos) - 1);
    assert_int_equal(fake.aside, REASON_LIMIT);
    for (uint32_t index = 0; index <= count; index++)
        fuse_memo_free(memos[index]);
    assert_int_equal(fuse().fused_ops, run.count);
}

/* Settings. */

TEST(observing_reports_and_compiles_nothing) {
    options.mode = MODE_OBSERVE;
    assert_int_equal(scale_twice(block(0), SIZE, 0).fused_ops, 0);
    assert_string_equal(fake.labels, "scale, scale");
    assert_int_equal(fake.orders, 0);
}

TEST(a_fusion_id_can_be_skipped) {
    scale_twice(block(0), SIZE, 0);
    char id[sizeof fake.id];
    memcpy(id, fake.id, sizeof id);
    set_up(NULL);
    options.skip = id;
    assert_int_equal(scale_twice(block(0) + 4, 77, 0).fused_ops, 0);
    assert_int_equal(fake.placements[0], REASON_SKIPPED);
    assert_int_equal(fake.orders, 0);
}

TEST(every_third_replay_is_verified_on_as_much_as_fits) {
    options.verify = 3;
    for (int pass = 0; pass < 10; pass++) {
        Fused fused = scale_twice(block(0), 64 * SIZE, 0);
        bool checked = pass && pass % 3 == 0;
        assert_int_equal(fused.direct, checked);
        assert_int_equal(fused.count, checked ? 3 : 1);
        assert_int_equal(fused.ops[0]->grid[0], checked ? 8 : 128);
    }
}

int main(void) {
#define CASE(name) cmocka_unit_test_setup(name, set_up)
    const struct CMUnitTest tests[] = {
        CASE(a_chain_loads_its_input_once),
        CASE(one_op_is_left_alone),
        CASE(independent_sizes_share_a_kernel),
        CASE(flat_and_strided_items_share_a_loop),
        CASE(a_transposed_result_stays_in_registers),
        CASE(shapes_that_nothing_refines_stay_apart),
        CASE(a_long_chain_takes_several_launches_of_few_kernels),
        CASE(lists_split_differently_become_one_pass),
        CASE(a_list_of_any_length_needs_one_kernel),
        CASE(a_list_may_share_a_scalar_tensor),
        CASE(a_refused_formula_parts_its_neighbours),
        CASE(a_kernel_that_spills_is_split),
        CASE(a_shifted_read_of_a_result_is_a_hazard),
        CASE(a_shifted_write_of_an_input_is_a_hazard),
        CASE(a_shifted_write_of_a_result_is_a_hazard),
        CASE(a_broadcast_of_a_result_is_a_hazard),
        CASE(a_narrower_write_of_an_input_is_a_hazard),
        CASE(a_transpose_into_its_source_is_a_hazard),
        CASE(an_op_that_races_with_itself_is_left_alone),
        CASE(a_write_of_what_two_loops_read_is_a_hazard),
        CASE(interleaved_columns_are_no_hazard),
        CASE(columns_that_share_one_are_a_hazard),
        CASE(memory_that_is_not_plain_is_left_alone),
        CASE(only_a_dead_temporary_may_take_over_an_input),
        CASE(a_store_needs_its_own_reports_to_die),
        CASE(a_store_that_the_group_did_not_read_stays),
        CASE(a_free_after_the_next_op_comes_too_late),
        CASE(gradients_die_though_they_were_allocated_long_before),
        CASE(a_view_dies_with_its_block),
        CASE(lifetimes_can_be_switched_off),
        CASE(an_overwritten_store_goes_with_its_loads),
        CASE(scalars_addresses_and_sizes_change_without_a_compile),
        CASE(a_moved_address_is_checked_for_hazards_again),
        CASE(a_boundary_outlasts_its_hazard_until_the_run_is_steady),
        CASE(an_unaligned_address_takes_another_kernel),
        CASE(padding_does_not_make_it_plan_again),
        CASE(the_halves_of_a_split_tensor_must_keep_equal_scalars),
        CASE(it_follows_the_state_of_a_kernel),
        CASE(wirings_that_never_repeat_stop_compiling),
        CASE(memos_have_bounded_memory),
        CASE(observing_reports_and_compiles_nothing),
        CASE(a_fusion_id_can_be_skipped),
        CASE(every_third_replay_is_verified_on_as_much_as_fits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
