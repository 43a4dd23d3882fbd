void twice(float* y, const float* x) {
  for (int i = 0; i < 64; i += STEP) y[i] = 2 * x[i];
}
