/* ldmatrix and mma, in the shapes that PyTorch's attention kernels use. A matrix is spread over the
 * warp in tiles of 8 rows: four neighbouring lanes hold a row, one register each. Sums are exact to
 * double precision, where tensor cores truncate. */
#include "bits.h"
#include "units.h"

enum { ROWS = 16, COLUMNS = 8, MAX_DEPTH = 16, TILE = 8, ROW_BYTES = 16 };

static void load_matrices(struct warp *warp, const struct instruction *instruction) {
    uint16_t rows[LANES][TILE];
    unsigned count = vector_length(instruction->is.modifiers);
    for (unsigned row = 0; row < count * TILE; row++) {
        struct access access = {instruction->is.space, address_of(warp, instruction, row),
                                ROW_BYTES, .loads = true};
        memcpy(rows[row], ptx_locate(warp, instruction, row, access), ROW_BYTES);
    }
    for (size_t matrix = 0; matrix < count; matrix++) {
        uint16_t(*tile)[TILE] = rows + matrix * TILE;
        for (unsigned lane = 0; lane < LANES; lane++) {
            unsigned row = lane / 4, column = lane % 4 * 2;
            write_lane(warp, instruction->operands[matrix], lane,
                       instruction->is.modifiers & TRANS
                           ? tile[column][row] | (uint32_t)tile[column + 1][row] << 16
                           : tile[row][column] | (uint32_t)tile[row][column + 1] << 16);
        }
    }
}

static void read_tile(const struct warp *warp, operand place, enum type type,
                      double rows[][MAX_DEPTH], size_t first_column) {
    const uint32_t *lanes = lanes_of(warp, place);
    for (size_t lane = 0; lane < LANES; lane++) {
        double *row = rows[lane / 4] + first_column;
        if (type == TYPE_TF32) {
            row[lane % 4] = float_of_bits(lanes[lane] & ~0x1fffU);
        } else {
            row[lane % 4 * 2] = ptx_float_value(type, lanes[lane], 0);
            row[lane % 4 * 2 + 1] = ptx_float_value(type, lanes[lane] >> 16, 0);
        }
    }
}

static void multiply_matrices(struct warp *warp, const struct instruction *instruction) {
    enum type type = instruction->is.source_type;
    size_t depth = instruction->is.modifiers & K16 ? 16 : 8;
    size_t tile_depth = ROW_BYTES / bytes_of(type), tiles = depth / tile_depth;
    if (instruction->is.type != TYPE_F32 || !is_float(type) ||
        instruction->operand_count != 8 + 3 * tiles)
        fail_unsupported(warp, instruction);
    const operand *left_tiles = instruction->operands + 4, *right_tiles = left_tiles + 2 * tiles;
    const operand *addends = right_tiles + tiles;
    double left[ROWS][MAX_DEPTH], right[COLUMNS][MAX_DEPTH];
    for (size_t tile = 0; tile < tiles; tile++) {
        read_tile(warp, left_tiles[2 * tile], type, left, tile * tile_depth);
        read_tile(warp, left_tiles[2 * tile + 1], type, left + TILE, tile * tile_depth);
        read_tile(warp, right_tiles[tile], type, right, tile * tile_depth);
    }
    for (unsigned lane = 0; lane < LANES; lane++) {
        double sums[4];
        for (unsigned part = 0; part < 4; part++) {
            unsigned row = lane / 4 + part / 2 * TILE, column = lane % 4 * 2 + part % 2;
            sums[part] = float_of_bits(read_lane(warp, addends[part], lane));
            for (size_t term = 0; term < depth; term++)
                sums[part] += left[row][term] * right[column][term];
        }
        for (unsigned part = 0; part < 4; part++)
            write_lane(warp, instruction->operands[part], lane,
                       ptx_float_bits(TYPE_F32, sums[part], 0));
    }
}

void ptx_matrix_step(struct warp *warp, const struct instruction *instruction, uint32_t lanes) {
    if (lanes != ALL_LANES)
        ptx_fail(warp, instruction, 0, PTX_FAULT_TRAP, "only part of a warp arrived");
    (instruction->is.opcode == OP_MMA ? multiply_matrices : load_matrices)(warp, instruction);
}
