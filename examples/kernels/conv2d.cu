// The convolution of AutoTVM's CUDA tutorial, with its knobs: 512 to 512 channels of 7x7, by 3x3 weights.
// The input is already padded to 9x9.
//
// An output axis is split into blocks, virtual threads, threads and a thread's neighbouring elements. A summed
// axis is split into steps through shared memory, steps through registers, and what registers hold.
constexpr int kChannels = 512, kSize = 7, kWindow = 3, kPadded = kSize + kWindow - 1;

// Of a thread, and then of a block.
constexpr int kOwnF = tile_f_1 * tile_f_3, kOwnY = tile_y_1 * tile_y_3, kOwnX = tile_x_1 * tile_x_3;
constexpr int kF = kOwnF * tile_f_2, kY = kOwnY * tile_y_2, kX = kOwnX * tile_x_2;
constexpr int kThreads = tile_f_2 * tile_y_2 * tile_x_2;
// What shared memory holds.
constexpr int kC = tile_rc_1 * tile_rc_2, kRy = tile_ry_1 * tile_ry_2, kRx = tile_rx_1 * tile_rx_2;
constexpr int kRows = kY + kRy - 1, kColumns = kX + kRx - 1;

constexpr int kOwn = kOwnF * kOwnY * kOwnX;
constexpr int kOuterSteps = tile_rc_1 * tile_ry_1 * tile_rx_1, kInnerSteps = tile_rc_2 * tile_ry_2 * tile_rx_2;
// A loop is unrolled if all of it is short enough. Unless that is explicit, the outer one is left rolled.
constexpr int kInnerUnroll = kInnerSteps * kOwn <= auto_unroll_max_step ? kInnerSteps : 1;
constexpr int kOuterUnroll =
    unroll_explicit && kOuterSteps * kInnerSteps * kOwn <= auto_unroll_max_step ? kOuterSteps : 1;

// Where in the block's tile a thread's element lies.
__device__ int place(int own, int thread, int threads, int neighbours) {
  return (own / neighbours * threads + thread) * neighbours + own % neighbours;
}

struct Position {
  int f, y, x;
};

__device__ Position position_of(int own) {
  return {place(own / (kOwnY * kOwnX), threadIdx.z, tile_f_2, tile_f_3),
          place(own / kOwnX % kOwnY, threadIdx.y, tile_y_2, tile_y_3),
          place(own % kOwnX, threadIdx.x, tile_x_2, tile_x_3)};
}

__global__ void __launch_bounds__(kThreads)
    conv2d(float* __restrict__ output, const float* __restrict__ input, const float* __restrict__ weights) {
  __shared__ float patch[kC][kRows][kColumns];
  __shared__ float filters[kF][kC][kRy][kRx];
  const int thread = (threadIdx.z * tile_y_2 + threadIdx.y) * tile_x_2 + threadIdx.x;
  const int f0 = blockIdx.z * kF, y0 = blockIdx.y * kY, x0 = blockIdx.x * kX;
  float sums[kOwn] = {};

  for (int step = 0; step < tile_rc_0 * tile_ry_0 * tile_rx_0; ++step) {
    const int c0 = step / (tile_ry_0 * tile_rx_0) * kC;
    const int ry0 = step / tile_rx_0 % tile_ry_0 * kRy, rx0 = step % tile_rx_0 * kRx;
    __syncthreads();
    for (int i = thread; i < kC * kRows * kColumns; i += kThreads) {
      const int c = i / (kRows * kColumns), y = i / kColumns % kRows, x = i % kColumns;
      patch[c][y][x] = input[((c0 + c) * kPadded + y0 + ry0 + y) * kPadded + x0 + rx0 + x];
    }
    for (int i = thread; i < kF * kC * kRy * kRx; i += kThreads) {
      const int f = i / (kC * kRy * kRx), c = i / (kRy * kRx) % kC, y = i / kRx % kRy, x = i % kRx;
      filters[f][c][y][x] = weights[(((f0 + f) * kChannels + c0 + c) * kWindow + ry0 + y) * kWindow + rx0 + x];
    }
    __syncthreads();

#pragma unroll kOuterUnroll
    for (int outer = 0; outer < kOuterSteps; ++outer) {
#pragma unroll kInnerUnroll
      for (int inner = 0; inner < kInnerSteps; ++inner) {
        const int c = outer / (tile_ry_1 * tile_rx_1) * tile_rc_2 + inner / (tile_ry_2 * tile_rx_2);
        const int ry = outer / tile_rx_1 % tile_ry_1 * tile_ry_2 + inner / tile_rx_2 % tile_ry_2;
        const int rx = outer % tile_rx_1 * tile_rx_2 + inner % tile_rx_2;
#pragma unroll
        for (int own = 0; own < kOwn; ++own) {
          const Position at = position_of(own);
          sums[own] += patch[c][at.y + ry][at.x + rx] * filters[at.f][c][ry][rx];
        }
      }
    }
  }

#pragma unroll
  for (int own = 0; own < kOwn; ++own) {
    const Position at = position_of(own);
    output[((f0 + at.f) * kSize + y0 + at.y) * kSize + x0 + at.x] = sums[own];
  }
}
