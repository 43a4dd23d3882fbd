// Compares layouts.h with CUTLASS's own, on the host. tests/cli/test_gpu_check.py compiles and runs it.
// For each instruction it prints how many elements it compared, and how many of those differ.
#include <cstdio>
#include <cute/tensor.hpp>
// These need the one above.
#include <cute/atom/copy_traits_sm75.hpp>
#include <cute/atom/mma_traits_sm75.hpp>
#include <cute/atom/mma_traits_sm80.hpp>

#include "../layouts.h"

using namespace stand_in;

struct Score {
  int compared = 0;
  int wrong = 0;

  void add(Cell ours, Cell theirs) {
    ++compared;
    wrong += ours != theirs;
  }
};

// CuTe numbers A and C down their columns, and B along its rows.
template <typename Instruction>
void compare_mma(const char* name, int packed) {
  using Traits = cute::MMA_Traits<Instruction>;
  const typename Traits::ALayout a;
  const typename Traits::BLayout b;
  const typename Traits::CLayout c;
  Score score;
  for (int lane = 0; lane < kLanes; ++lane) {
    for (int e = 0; e < cute::size<1>(a); ++e)
      score.add(cell_of_a(lane, e, packed), {a(lane, e) % 16, a(lane, e) / 16});
    for (int e = 0; e < cute::size<1>(b); ++e)
      score.add(cell_of_b(lane, e, packed), {b(lane, e) / 8, b(lane, e) % 8});
    for (int e = 0; e < cute::size<1>(c); ++e) score.add(cell_of_c(lane, e), {c(lane, e) % 16, c(lane, e) / 16});
  }
  std::printf("%s %d %d\n", name, score.compared, score.wrong);
}

// Both of CuTe's layouts lead from a lane's bits to one numbering of the matrices' bits.
template <typename Instruction>
void compare_ldmatrix(const char* name, bool transposed) {
  const typename cute::Copy_Traits<Instruction>::SrcLayout source;
  const typename cute::Copy_Traits<Instruction>::DstLayout destination;
  Score score;
  for (int lane = 0; lane < kLanes; ++lane) {
    for (int e = 0; e < cute::size<1>(destination) / 16; ++e) {
      const Cell cell = cell_of_ldmatrix(lane, e, transposed);
      score.add({source(cell.row, 16 * cell.column)}, {destination(lane, 16 * e)});
    }
  }
  std::printf("%s %d %d\n", name, score.compared, score.wrong);
}

int main() {
  compare_mma<cute::SM75_16x8x8_F32F16F16F32_TN>("float16_k8", 2);
  compare_mma<cute::SM80_16x8x16_F32F16F16F32_TN>("float16_k16", 2);
  compare_mma<cute::SM80_16x8x16_F32BF16BF16F32_TN>("bfloat16_k16", 2);
  compare_mma<cute::SM80_16x8x8_F32TF32TF32F32_TN>("tf32_k8", 1);
  compare_mma<cute::SM80_16x8x32_S32U8S8S32_TN>("bytes_k32", 4);
  compare_ldmatrix<cute::SM75_U32x1_LDSM_N>("x1", false);
  compare_ldmatrix<cute::SM75_U32x2_LDSM_N>("x2", false);
  compare_ldmatrix<cute::SM75_U32x4_LDSM_N>("x4", false);
  compare_ldmatrix<cute::SM75_U16x2_LDSM_T>("x1.trans", true);
  compare_ldmatrix<cute::SM75_U16x4_LDSM_T>("x2.trans", true);
  compare_ldmatrix<cute::SM75_U16x8_LDSM_T>("x4.trans", true);
  compare_mma<cute::SM80_16x8x8_F32TF32TF32F32_TN>("planted_in_mma", 2);
  compare_ldmatrix<cute::SM75_U16x8_LDSM_T>("planted_in_ldmatrix", false);
}
