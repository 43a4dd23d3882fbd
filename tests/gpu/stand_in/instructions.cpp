#include "instructions.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <vector>

#include "block.h"
#include "counts.h"
#include "shared_memory.h"

namespace stand_in {
namespace {

#ifdef __aarch64__
using Half = __fp16;
#else
using Half = _Float16;
#endif

constexpr uint32_t kTf32Bits = 0xffffe000;

float as_float(Operand bits) { return std::bit_cast<float>(static_cast<uint32_t>(bits)); }
uint32_t bits_of(float value) { return std::bit_cast<uint32_t>(value); }

// Few hosts convert by default in one instruction.
const std::vector<float> kFloat16Values = [] {
  std::vector<float> values(1 << 16);
  for (size_t bits = 0; bits < values.size(); ++bits)
    values[bits] = std::bit_cast<Half>(static_cast<uint16_t>(bits));
  return values;
}();

// The types of an mma's factors. `element` unpacks a register, and `rounded` rounds to the nearest even.
struct Float16 {
  static constexpr int kPacked = 2;
  static float element(Operand word, int place) { return kFloat16Values[word >> 16 * place & 0xffff]; }
  static uint32_t rounded(Operand bits) { return std::bit_cast<uint16_t>(static_cast<Half>(as_float(bits))); }
};

struct Bfloat16 {
  static constexpr int kPacked = 2;
  static float element(Operand word, int place) { return as_float(word >> 16 * place << 16); }
  static uint32_t rounded(Operand bits) {
    return std::isnan(as_float(bits)) ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  }
};

struct Tf32 {
  static constexpr int kPacked = 1;
  static float element(Operand word, int) { return as_float(word & kTf32Bits); }
};

template <typename Type>
struct Byte {
  static constexpr int kPacked = 4;
  static int element(Operand word, int place) { return static_cast<Type>(word >> 8 * place); }
};

using S8 = Byte<int8_t>;
using U8 = Byte<uint8_t>;

// Tensor cores cut their sums off, where other units round them.
float truncated(double sum) {
  constexpr uint64_t kFloatBits = ~uint64_t{0} << 29;
  return static_cast<float>(std::bit_cast<double>(std::bit_cast<uint64_t>(sum) & kFloatBits));
}

uint32_t added(float product, Operand sum) { return bits_of(truncated(double{product} + as_float(sum))); }
uint32_t added(int product, Operand sum) { return static_cast<uint32_t>(sum + product); }

template <typename Type, int kDepth, typename TypeOfB = Type>
void mma(const WarpOperands& lanes) {
  constexpr int kPacked = Type::kPacked, kElementsOfA = kDepth / 2, kElementsOfB = kDepth / 4;
  constexpr int kA = 4, kB = kA + kElementsOfA / kPacked, kC = kB + kElementsOfB / kPacked;
  decltype(Type::element(0, 0)) a[16][kDepth], b[kDepth][8], product[16][8] = {};
  for (int lane = 0; lane < kLanes; ++lane) {
    for (int e = 0; e < kElementsOfA; ++e) {
      const Cell cell = cell_of_a(lane, e, kPacked);
      a[cell.row][cell.column] = Type::element(lanes[lane][kA + e / kPacked], e % kPacked);
    }
    for (int e = 0; e < kElementsOfB; ++e) {
      const Cell cell = cell_of_b(lane, e, kPacked);
      b[cell.row][cell.column] = TypeOfB::element(lanes[lane][kB + e / kPacked], e % kPacked);
    }
  }
  for (int row = 0; row < 16; ++row) {
    for (int k = 0; k < kDepth; ++k) {
      for (int column = 0; column < 8; ++column) product[row][column] += a[row][k] * b[k][column];
    }
  }
  for (int lane = 0; lane < kLanes; ++lane) {
    for (int e = 0; e < 4; ++e) {
      const Cell cell = cell_of_c(lane, e);
      lanes[lane][e] = added(product[cell.row][cell.column], lanes[lane][kC + e]);
    }
  }
  if (counter) counter->note_mma();
}

template <typename TypeOfA, typename TypeOfB>
void dp4a(Operand* o, Site) {
  int product = 0;
  for (int place = 0; place < 4; ++place)
    product += TypeOfA::element(o[1], place) * TypeOfB::element(o[2], place);
  o[0] = added(product, o[3]);
}

template <int kMatrices, bool kTransposed>
void load_matrices(const WarpOperands& lanes) {
  uint16_t rows[kMatrices * 8][8];
  for (int row = 0; row < kMatrices * 8; ++row)
    std::memcpy(rows[row], shared_memory.at(lanes[row][kMatrices], 16), 16);
  for (int lane = 0; lane < kLanes; ++lane) {
    for (int word = 0; word < kMatrices; ++word) {
      const Cell low = cell_of_ldmatrix(lane, 2 * word, kTransposed);
      const Cell high = cell_of_ldmatrix(lane, 2 * word + 1, kTransposed);
      lanes[lane][word] = rows[low.row][low.column] | Operand{rows[high.row][high.column]} << 16;
    }
  }
}

template <int kMatrices, bool kTransposed>
void ldmatrix(Operand* operands, Site site) {
  if (counter && running_thread() % kLanes < kMatrices * 8)
    counter->note(Access::kLdmatrix, operands[kMatrices], 16, site);
  work_as_warp(load_matrices<kMatrices, kTransposed>, operands);
}

template <void (*kWork)(const WarpOperands&)>
void as_warp(Operand* operands, Site) {
  work_as_warp(kWork, operands);
}

struct Copy {
  char* to;
  uint32_t bytes;
  int64_t group;
  char data[16];
};

// One thread's, oldest first.
struct Copies {
  std::vector<Copy> pending;
  int64_t committed_groups = 0;
};

std::vector<Copies> copies_by_thread;

Copies& own_copies() {
  const size_t thread = running_thread();
  if (thread >= copies_by_thread.size()) copies_by_thread.resize(thread + 1);
  return copies_by_thread[thread];
}

void copy_async(Operand to, Operand from, uint32_t bytes, uint32_t bytes_read, Site site) {
  if (bytes_read > bytes) abandon(CUDA_ERROR_LAUNCH_FAILED, "a cp.async reads more than it writes");
  if (from % bytes != 0) abandon(CUDA_ERROR_MISALIGNED_ADDRESS, "a cp.async has a misaligned source");
  Copy copy{shared_memory.at(to, bytes), bytes, own_copies().committed_groups, {}};
  if (bytes_read > 0) std::memcpy(copy.data, std::bit_cast<const char*>(from), bytes_read);
  std::memset(copy.to, 0xff, bytes);
  own_copies().pending.push_back(copy);
  if (!counter) return;
  counter->note(Access::kCopyAsync, to, static_cast<int>(bytes), site);
  if (bytes_read > 0) counter->note(Access::kGlobalLoad, from, static_cast<int>(bytes), site);
}

void copy_whole(Operand* o, Site site) { copy_async(o[0], o[1], o[2], o[2], site); }
void copy_part(Operand* o, Site site) { copy_async(o[0], o[1], o[2], o[3], site); }
void commit_group(Operand*, Site) { ++own_copies().committed_groups; }

void wait_group(Operand* operands, Site) {
  Copies& copies = own_copies();
  const int64_t first_left = copies.committed_groups - static_cast<int64_t>(operands[0]);
  auto copy = copies.pending.begin();
  for (; copy != copies.pending.end() && copy->group < first_left; ++copy)
    std::memcpy(copy->to, copy->data, copy->bytes);
  copies.pending.erase(copies.pending.begin(), copy);
}

void wait_all(Operand*, Site site) {
  Operand none = 0;
  commit_group(nullptr, site);
  wait_group(&none, site);
}

template <typename Type>
void widen(Operand* o, Site) {
  o[0] = bits_of(Type::element(o[1], 0));
}

template <typename Type>
void narrow(Operand* o, Site) {
  o[0] = Type::rounded(o[1]);
}

template <typename Type>
void narrow_pair(Operand* o, Site) {
  o[0] = Type::rounded(o[1]) << 16 | Type::rounded(o[2]);
}

// To the nearest, and from a tie away from zero.
void round_to_tf32(Operand* o, Site) {
  o[0] = std::isnan(as_float(o[1])) ? kTf32Bits >> 1 & kTf32Bits : (o[1] + 0x1000) & kTf32Bits;
}

constexpr std::string_view kShortMma = "{dddd}{ss}{s}{ssss}", kLongMma = "{dddd}{ssss}{ss}{ssss}";

constexpr Instruction kInstructions[] = {
    {"mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32", kShortMma, as_warp<mma<Float16, 8>>},
    {"mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32", kLongMma, as_warp<mma<Float16, 16>>},
    {"mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32", kLongMma, as_warp<mma<Bfloat16, 16>>},
    {"mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32", kLongMma, as_warp<mma<Tf32, 8>>},
    {"mma.sync.aligned.m16n8k32.row.col.s32.u8.s8.s32", kLongMma, as_warp<mma<U8, 32, S8>>},
    {"mma.sync.aligned.m16n8k32.row.col.s32.s8.u8.s32", kLongMma, as_warp<mma<S8, 32, U8>>},
    {"mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32", kLongMma, as_warp<mma<S8, 32, S8>>},
    {"mma.sync.aligned.m16n8k32.row.col.s32.u8.u8.s32", kLongMma, as_warp<mma<U8, 32, U8>>},
    {"dp4a.u32.s32", "dsss", dp4a<U8, S8>},
    {"dp4a.s32.s32", "dsss", dp4a<S8, S8>},
    {"dp4a.u32.u32", "dsss", dp4a<U8, U8>},
    {"ldmatrix.sync.aligned.m8n8.x1.shared.b16", "{d}a", ldmatrix<1, false>},
    {"ldmatrix.sync.aligned.m8n8.x2.shared.b16", "{dd}a", ldmatrix<2, false>},
    {"ldmatrix.sync.aligned.m8n8.x4.shared.b16", "{dddd}a", ldmatrix<4, false>},
    {"ldmatrix.sync.aligned.m8n8.x1.trans.shared.b16", "{d}a", ldmatrix<1, true>},
    {"ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16", "{dd}a", ldmatrix<2, true>},
    {"ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16", "{dddd}a", ldmatrix<4, true>},
    {"cp.async.ca.shared.global", "aas", copy_whole},
    {"cp.async.cg.shared.global", "aas", copy_whole},
    {"cp.async.ca.shared.global", "aass", copy_part},
    {"cp.async.cg.shared.global", "aass", copy_part},
    {"cp.async.commit_group", "", commit_group},
    {"cp.async.wait_group", "s", wait_group},
    {"cp.async.wait_all", "", wait_all},
    {"cvt.f32.f16", "ds", widen<Float16>},
    {"cvt.rn.f16.f32", "ds", narrow<Float16>},
    {"cvt.rn.bf16.f32", "ds", narrow<Bfloat16>},
    {"cvt.rn.f16x2.f32", "dss", narrow_pair<Float16>},
    {"cvt.rn.bf16x2.f32", "dss", narrow_pair<Bfloat16>},
    {"cvt.rna.tf32.f32", "ds", round_to_tf32}};

}  // namespace

std::span<const Instruction> instructions() { return kInstructions; }

unsigned shuffle(unsigned value, unsigned from_lane) {
  Operand operands[] = {0, value, from_lane};
  work_as_warp(
      [](const WarpOperands& lanes) {
        for (Operand* own : lanes) own[0] = lanes[own[2] % kLanes][1];
      },
      operands);
  return operands[0];
}

void forget_copies() {
  for (Copies& copies : copies_by_thread) copies.pending.clear();
}

}  // namespace stand_in
