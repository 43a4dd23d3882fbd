// One Jacobi step of the heat equation on an N by N grid, which has a border of one cell.
// N is a size, and ROWS and COLUMNS are knobs: all arrive as macros.
#include <algorithm>

constexpr int kWidth = N + 2;

inline float relaxed(const float* cell) {
  return 0.5F * cell[0] + 0.125F * (cell[-1] + cell[1] + cell[-kWidth] + cell[kWidth]);
}

// Rows that are taken together share their loads.
template <int Rows>
void relax_tile(float* __restrict out, const float* __restrict in, int columns) {
  for (int j = 0; j < columns; ++j) {
    for (int i = 0; i < Rows; ++i) out[i * N + j] = relaxed(&in[(i + 1) * kWidth + j + 1]);
  }
}

void stencil(float* out, const float* in) {
  for (int left = 0; left < N; left += COLUMNS) {
    for (int top = 0; top < N; top += ROWS)
      relax_tile<ROWS>(&out[top * N + left], &in[top * kWidth + left], std::min(COLUMNS, N - left));
  }
}
