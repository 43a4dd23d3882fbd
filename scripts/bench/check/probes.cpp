#include "probes.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <functional>

#include "codegen/dialect.h"
#include "codegen/inline_ptx.h"
#include "gpu/stand_in/layouts.h"
#include "ir/dot.h"
#include "support/dtype.h"
#include "support/error.h"
#include "support/hash.h"

namespace autotune::bench {
namespace {

using stand_in::Cell;
using stand_in::kLanes;

using WordOf = std::function<uint32_t(int lane, int word)>;

bool calls(const std::string& source, const InlinePtx& wrapper) {
  const std::string name(wrapper.name);
  return source.find(name + "(") != std::string::npos || source.find(name + "<") != std::string::npos;
}

// The body sees its lane as `t`, its words as `w`, and `shared`, a copy of the first four of each lane's
// words. It leaves its results in `r`.
Probe probe_of(std::string_view name, const std::string& body, const WordOf& in, const WordOf& expected,
               std::string_view definitions = "") {
  Probe probe{.name = std::string(name), .source = std::string(definitions)};
  for (const InlinePtx& wrapper : kInlinePtx) {
    if (!calls(body, wrapper)) continue;
    probe.source += wrapper.source;
    probe.architecture = std::max(probe.architecture, wrapper.architecture);
  }
  probe.source += fmt::format(R"(extern "C" __global__ void probe(const unsigned* in, unsigned* out) {{
  __shared__ __align__(16) unsigned shared[128];
  const int t = threadIdx.x;
  const unsigned* w = in + t * {};
  unsigned r[4] = {{}};
  for (int i = 0; i < 4; ++i) shared[t * 4 + i] = w[i];
  __syncthreads();
  {}
  for (int i = 0; i < 4; ++i) out[t * 4 + i] = r[i];
}}
)",
                              kWordsIn, body);
  for (int lane = 0; lane < kLanes; ++lane) {
    for (int word = 0; word < kWordsIn; ++word) probe.in.push_back(in(lane, word));
    for (int word = 0; word < kWordsOut; ++word) probe.expected.push_back(expected(lane, word));
  }
  return probe;
}

uint32_t bits_in(DType dtype, double value) {
  uint32_t bits = 0;
  encode_one(dtype, value, reinterpret_cast<std::byte*>(&bits));
  return bits;
}

// Every element differs from all others of its matrix, and all sums are exact.
Probe mma(std::string_view name, DType dtype, int depth) {
  constexpr int kB = 4, kC = 8;  // the first words
  const int packed = 4 / size_of(dtype);
  const auto element = [](int lane, int first_word, int e) {
    return first_word == 0 ? lane * 8 + e : first_word == kB ? lane * 4 + e + 1 : (lane * 4 + e) * 1000;
  };
  const auto in = [&](int lane, int word) {
    if (word >= kC) return bits_in(DType::kFloat32, element(lane, kC, word - kC));
    const int first = word / kB * kB;
    uint32_t bits = 0;
    for (int e = 0; e < packed; ++e)
      bits |= bits_in(dtype, element(lane, first, (word - first) * packed + e)) << 16 * e;
    return bits;
  };

  int a[16][16] = {}, b[16][8] = {};
  for (int lane = 0; lane < kLanes; ++lane) {
    for (int e = 0; e < depth / 2; ++e) {
      const Cell cell = stand_in::cell_of_a(lane, e, packed);
      a[cell.row][cell.column] = element(lane, 0, e);
    }
    for (int e = 0; e < depth / 4; ++e) {
      const Cell cell = stand_in::cell_of_b(lane, e, packed);
      b[cell.row][cell.column] = element(lane, kB, e);
    }
  }
  const auto expected = [&](int lane, int word) {
    const Cell cell = stand_in::cell_of_c(lane, word);
    int sum = element(lane, kC, word);
    for (int k = 0; k < depth; ++k) sum += a[cell.row][k] * b[k][cell.column];
    return bits_in(DType::kFloat32, sum);
  };

  const std::string body =
      fmt::format(R"(float c[4];
  for (int i = 0; i < 4; ++i) c[i] = __uint_as_float(w[{} + i]);
  {}(c[0], c[1], c[2], c[3], {});
  for (int i = 0; i < 4; ++i) r[i] = __float_as_uint(c[i]);)",
                  kC, name, depth / packed == 8 ? "w[0], w[1], w[2], w[3], w[4], w[5]" : "w[0], w[1], w[4]");
  return probe_of(name, body, in, expected);
}

// The first lanes hold only the ends of the two types, and the rest anything.
uint32_t some_bytes(int lane, int word) {
  constexpr uint32_t kEnds[] = {0xffffffff, 0x80808080, 0x7f7f7f7f};
  return lane < 9 ? kEnds[word < 4 ? lane % 3 : lane / 3] : static_cast<uint32_t>(hash_combine(lane, word));
}

// By the row's expansion, which constants fold.
uint32_t expanded_dot(const DotInstruction& row, uint32_t left, uint32_t right) {
  const Expr product =
      dot(row, {integer_constant(left, DType::kWord), integer_constant(right, DType::kWord)});
  return static_cast<uint32_t>(expansion_of(product)->integer);
}

Probe dp4a(const DotInstruction& row) {
  return probe_of(
      row.intrinsic,
      fmt::format("for (int i = 0; i < 4; ++i) r[i] = {}(w[i], w[4 + i], w[8 + i]);", row.intrinsic),
      some_bytes, [&](int lane, int word) {
        return expanded_dot(row, some_bytes(lane, word), some_bytes(lane, 4 + word)) +
               some_bytes(lane, 8 + word);
      });
}

// Its words lie as the elements of an mma of TF32 do.
Probe mma_of_bytes(const DotInstruction& row) {
  uint32_t a[16][8] = {}, b[8][8] = {};
  for (int lane = 0; lane < kLanes; ++lane) {
    for (int word = 0; word < 6; ++word) {
      const Cell cell =
          word < 4 ? stand_in::cell_of_a(lane, word, 1) : stand_in::cell_of_b(lane, word - 4, 1);
      (word < 4 ? a[cell.row] : b[cell.row])[cell.column] = some_bytes(lane, word);
    }
  }
  const auto expected = [&](int lane, int word) {
    const Cell cell = stand_in::cell_of_c(lane, word);
    uint32_t sum = some_bytes(lane, 8 + word);
    for (int k = 0; k < 8; ++k) sum += expanded_dot(row, a[cell.row][k], b[k][cell.column]);
    return sum;
  };
  const std::string body = fmt::format(R"(int c[4];
  for (int i = 0; i < 4; ++i) c[i] = w[8 + i];
  {}(c[0], c[1], c[2], c[3], w[0], w[1], w[2], w[3], w[4], w[5]);
  for (int i = 0; i < 4; ++i) r[i] = c[i];)",
                                       row.intrinsic);
  return probe_of(row.intrinsic, body, some_bytes, expected);
}

// Lanes give the rows in reverse, so that the addresses are seen to count.
Probe ldmatrix(std::string_view name, bool transposed) {
  const auto element = [](int row, int column) { return static_cast<uint32_t>(row << 8 | column); };
  const auto loaded = [&](int lane, int e) {
    const Cell cell = stand_in::cell_of_ldmatrix(lane, e, transposed);
    return element(kLanes - 1 - cell.row, cell.column);
  };
  return probe_of(
      name, fmt::format("{}(r[0], r[1], r[2], r[3], shared + (31 - t) * 4);", name),
      [&](int lane, int word) { return element(lane, 2 * word) | element(lane, 2 * word + 1) << 16; },
      [&](int lane, int word) { return loaded(lane, 2 * word) | loaded(lane, 2 * word + 1) << 16; });
}

uint32_t numbered(int lane, int word) { return 0x10000 | lane << 8 | word; }

// Every third lane asks for zeros. The words beyond the copy stay as they were.
Probe copy(int bytes) {
  const std::string name = fmt::format("copy_async_{}", bytes);
  return probe_of(name, name + R"((shared + t * 4, w + 4, t % 3 != 0);
  commit_copies();
  wait_for_copies<0>();
  __syncthreads();
  for (int i = 0; i < 4; ++i) r[i] = shared[(t ^ 1) * 4 + i];)",
                  numbered, [&](int lane, int word) {
                    if (word * 4 >= bytes) return numbered(lane ^ 1, word);
                    return (lane ^ 1) % 3 != 0 ? numbered(lane ^ 1, 4 + word) : 0;
                  });
}

// A pipeline counts on the oldest group's being there, and on an empty one's being counted.
Probe groups_of_copies() {
  return probe_of("wait_for_copies", R"(copy_async_8(shared + t * 4, w + 4, true);
  commit_copies();
  copy_async_8(shared + t * 4 + 2, w + 6, true);
  commit_copies();
  wait_for_copies<1>();
  r[0] = shared[t * 4], r[1] = shared[t * 4 + 1];
  commit_copies();
  wait_for_copies<1>();
  r[2] = shared[t * 4 + 2], r[3] = shared[t * 4 + 3];)",
                  numbered, [](int lane, int word) { return numbered(lane, 4 + word); });
}

// From lane to lane it grows by a quarter of the last place of a type with so many bits after the point.
float between_values(int lane, int word, int bits) {
  return (word % 2 == 0 ? 1.0F : -2.0F) * (1 + static_cast<float>(lane) / static_cast<float>(4 << bits));
}

WordOf between_values(int bits) {
  return [=](int lane, int word) { return std::bit_cast<uint32_t>(between_values(lane, word, bits)); };
}

Probe round_to_tf32() {
  // The low bits are the card's own affair.
  return probe_of("round_to_tf32", "for (int i = 0; i < 4; ++i) r[i] = round_to_tf32(w[i]) & 0xffffe000;",
                  between_values(10),
                  [](int lane, int word) { return between_values(10)((lane + 2) / 4 * 4, word); });
}

Probe pack(std::string_view name, DType dtype, int bits) {
  return probe_of(
      name,
      fmt::format("for (int i = 0; i < 4; ++i) r[i] = {}(__uint_as_float(w[i]), __uint_as_float(w[i + 1]));",
                  name),
      between_values(bits), [&](int lane, int word) {
        return bits_in(dtype, between_values(lane, word, bits)) |
               bits_in(dtype, between_values(lane, word + 1, bits)) << 16;
      });
}

Probe convert_float16() {
  return probe_of(
      "float16_conversions", R"(for (int i = 0; i < 2; ++i) {
    r[i] = to_float16(__uint_as_float(w[i]));
    r[2 + i] = __float_as_uint(from_float16(r[i]));
  })",
      between_values(10),
      [](int lane, int word) {
        const uint32_t bits = bits_in(DType::kFloat16, between_values(lane, word, 10));
        const double value = decode_one(DType::kFloat16, reinterpret_cast<const std::byte*>(&bits));
        return word < 2 ? bits : bits_in(DType::kFloat32, value);
      },
      kCuda.conversions[0]);
}

}  // namespace

std::vector<Probe> probes() {
  std::vector<Probe> all = {mma("mma_float16_k8", DType::kFloat16, 8),
                            mma("mma_float16_k16", DType::kFloat16, 16),
                            mma("mma_bfloat16_k16", DType::kBFloat16, 16),
                            mma("mma_tf32_k8", DType::kFloat32, 8),
                            convert_float16(),
                            round_to_tf32(),
                            pack("pack_bfloat16", DType::kBFloat16, 7),
                            ldmatrix("load_fragments", false),
                            ldmatrix("load_transposed_fragments", true),
                            copy(4),
                            copy(8),
                            copy(16),
                            groups_of_copies()};
  for (const DotInstruction& row : dot_instructions()) {
    if (row.isa == "cuda") all.push_back(row.is_matrix ? mma_of_bytes(row) : dp4a(row));
  }
  for (const InlinePtx& wrapper : kInlinePtx) {
    if (std::ranges::none_of(all, [&](const Probe& probe) { return calls(probe.source, wrapper); }))
      throw Error(kExitIncomplete, fmt::format("no probe runs {}", wrapper.name), "add one to probes.cpp");
  }
  return all;
}

}  // namespace autotune::bench
