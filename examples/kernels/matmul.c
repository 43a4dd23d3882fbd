// c = a * b for square matrices, a tile of ROWS by COLUMNS at a time. The knobs arrive as macros.
void matmul(float* restrict c, const float* restrict a, const float* restrict b, int n) {
  for (int row = 0; row < n; row += ROWS) {
    for (int column = 0; column < n; column += COLUMNS) {
      float sums[ROWS][COLUMNS] = {{0}};
      for (int k = 0; k < n; k += UNROLL) {
        for (int u = 0; u < UNROLL; ++u)
          for (int i = 0; i < ROWS; ++i)
            for (int j = 0; j < COLUMNS; ++j) sums[i][j] += a[(row + i) * n + k + u] * b[(k + u) * n + column + j];
      }
      for (int i = 0; i < ROWS; ++i)
        for (int j = 0; j < COLUMNS; ++j) c[(row + i) * n + column + j] = sums[i][j];
    }
  }
}
