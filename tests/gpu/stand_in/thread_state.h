// What the driver stand-in tells a kernel's running thread. Kernels include it, so it includes nothing.
#pragma once

namespace stand_in {

struct Dim3 {
  unsigned x = 1;
  unsigned y = 1;
  unsigned z = 1;
};

struct ThreadState {
  Dim3 grid_size;
  Dim3 block_size;
  Dim3 block;
  Dim3 thread;
  void (*barrier)() = nullptr;
  void (*trap)() = nullptr;
};

}  // namespace stand_in
