// Which lane of a warp holds which element of a matrix, as the PTX manual gives it for mma and ldmatrix.
// A test compares these with CUTLASS's, and scripts/gpu-check with a card's.
#pragma once

namespace stand_in {

inline constexpr int kLanes = 32;

struct Cell {
  int row = 0;
  int column = 0;
  bool operator==(const Cell&) const = default;
};

// An mma computes A (16 x k) times B (k x 8) plus C (16 x 8). A lane's elements are numbered through its
// registers in order, from the low bits up. `packed` of them fill a register: four bytes, two of 16 bits, or
// one TF32.
constexpr Cell cell_of_a(int lane, int element, int packed) {
  const int word = element / packed;
  return {lane / 4 + word % 2 * 8, (lane % 4 + word / 2 * 4) * packed + element % packed};
}

constexpr Cell cell_of_b(int lane, int element, int packed) {
  return {(lane % 4 + element / packed * 4) * packed + element % packed, lane / 4};
}

constexpr Cell cell_of_c(int lane, int element) {
  return {lane / 4 + element / 2 * 8, lane % 4 * 2 + element % 2};
}

// The row is the lane that gave its address, and the column one of the eight 16-bit elements there.
constexpr Cell cell_of_ldmatrix(int lane, int element, bool transposed) {
  const int first_row = element / 2 * 8, group = lane / 4, within = lane % 4 * 2 + element % 2;
  return transposed ? Cell{first_row + within, group} : Cell{first_row + group, within};
}

}  // namespace stand_in
