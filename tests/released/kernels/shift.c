#include <amount.h>
#include "shift.h"
void shift(float* y, const float* x, int n) {
  for (int i = 0; i + STEP <= n; i += STEP)
    for (volatile int j = 0; j < STEP; ++j) y[i + j] = SCALE * x[i + j] + AMOUNT + OFFSET;
}
