// Each row of the table of dot instructions against its expansion, in the best way that this machine has.
#include "ir/dot.h"

#include <doctest/doctest.h>
#include <fmt/core.h>

#include <cmath>
#include <cstring>

#include "codegen/cpu.h"
#include "common/emulator.h"
#include "common/run_program.h"
#include "ir/traverse.h"
#include "schedule/nest.h"
#include "support/seeded.h"
#include "support/text.h"

namespace autotune {
namespace {

constexpr int64_t kDotItems = 64;
constexpr int kMostDotLanes = 32;
constexpr int kMostDotPairs = 3;
constexpr int64_t kWordsOfItem = kMostDotLanes * kMostDotPairs;
enum DotBuffer : TensorId { kLeftWords, kRightWords, kStarts, kSums };

// The least CPU that has the row.
std::optional<Target> cpu_with(const DotInstruction& row) {
  for (const Isa isa : {Isa::kSse2, Isa::kAvx2, Isa::kAvx512, Isa::kNeon}) {
    if (name_of(isa) != row.isa) continue;
    Target target{.isa = isa};
    if (!row.feature.empty()) target.features.emplace_back(row.feature);
    return target;
  }
  return std::nullopt;
}

// Products of these shapes, each with and without a sum to add to: whole, short and double vectors, scalars,
// either side broadcast, and several pairs.
std::vector<Expr> products_of(const DotInstruction& row, int lanes) {
  const auto words = [](TensorId buffer, int count, int pair) {
    const Expr at =
        variable(kWorkItem, {0, kDotItems - 1}) * kWordsOfItem + pair * kMostDotLanes + lane(count);
    return buffer_element(buffer, at, DType::kWord);
  };
  if (row.is_matrix) return {matrix_product(row, words(kLeftWords, 4, 0), words(kRightWords, 4, 0))};
  std::vector<Expr> products;
  for (const auto& [left, right, pairs] : {std::tuple(lanes, lanes, 1),
                                           {1, lanes, 1},
                                           {lanes, 1, 2},
                                           {1, lanes - 1, kMostDotPairs},
                                           {2, 2, 1},
                                           {1, 1, 2},
                                           {2 * lanes, 1, 1}}) {
    std::vector<Expr> operands;
    for (int pair = 0; pair < pairs; ++pair)
      operands.insert(operands.end(), {words(kLeftWords, left, pair), words(kRightWords, right, pair)});
    products.push_back(dot(row, operands));
  }
  return products;
}

// Its one kernel stores each product, and then each with a sum.
Program program_of(const DotInstruction& row, const std::vector<Expr>& products) {
  const Expr item = variable(kWorkItem, {0, kDotItems - 1});
  Kernel kernel{"dots", kDotItems};
  int64_t words = 0;
  for (const Expr& product : products) {
    const Expr place = item * product->lanes + lane(product->lanes);
    for (const Expr& value : {product, buffer_element(kStarts, place, row.sum()) + product}) {
      kernel.body.emplace_back(Store{kSums, place + words, value});
      words += kDotItems * product->lanes;
    }
  }
  return {.buffers = {{"left", {kDotItems * kWordsOfItem}, Role::kInput, DType::kWord},
                      {"right", {kDotItems * kWordsOfItem}, Role::kInput, DType::kWord},
                      {"starts", {kDotItems * kWordsOfItem}, Role::kInput, row.sum()},
                      {"sums", {words}, Role::kOutput, row.sum()}},
          .kernels = {kernel}};
}

// The first items hold only one end of the type, the next ones either, and the rest anything. Floats have so
// few digits that their sums are exact in any order.
std::string dot_operands(DType dtype, int64_t items_alike, Random& random) {
  const Range range = is_float(dtype) ? Range{-255, 255} : Tensor{.dtype = dtype}.range();
  const int64_t item_bytes = kWordsOfItem * size_of(DType::kWord);
  std::string bytes(kDotItems * item_bytes, '\0');
  for (int64_t at = 0; at < std::ssize(bytes); at += size_of(dtype)) {
    const int64_t item = at / item_bytes;
    const bool is_most = item < 4 ? item / items_alike % 2 == 0 : random.chance(0.5);
    const int64_t whole = item >= kDotItems / 2 ? random.between(range.least, range.most)
                          : is_most             ? range.most
                                                : range.least;
    encode_one(dtype, static_cast<double>(whole) / (is_float(dtype) ? 16 : 1),
               reinterpret_cast<std::byte*>(&bytes[at]));
  }
  return bytes;
}

using DotBuffers = std::map<int32_t, std::string>;

std::string sums_on_host(const Launch& launch, DotBuffers buffers) {
  std::vector<void*> arguments;
  for (const int32_t id : launch.arguments) arguments.push_back(buffers[id].data());
  const CodeMapping mapping(launch.image);
  reinterpret_cast<KernelEntry>(mapping.start() + launch.entry_offset)(arguments.data(), 0, kDotItems,
                                                                       nullptr);
  return buffers[kSums];
}

Program expanded(Program program) {
  for (Statement& statement : program.kernels[0].body) {
    Expr& value = std::get<Store>(statement).value;
    value = rewrite(value, Op::kDot, expansion_of);
  }
  return program;
}

// -1 if there is none. The two zeros of floats count as one.
int64_t first_other_sum(DType dtype, const std::string& found, const std::string& expected) {
  const Elements a(dtype, found);
  const Elements b(dtype, expected);
  REQUIRE(a.size() == b.size());
  for (int64_t i = 0; i < a.size(); ++i) {
    if (a.number(i) != b.number(i)) return i;
  }
  return -1;
}

// Returns the way that it took.
const char* check_row(const DotInstruction& row, const Target& target, const Target& host) {
  const Program program = program_of(row, products_of(row, target.float_lanes()));
  const Launch launch = compile_kernel(program, program.kernels[0], target).launch;
  CHECK(has(cpu_assembly(program, program.kernels[0], target), fmt::format("\t{}\t", row.name)));
  CHECK(std::vector(launch.features.begin(), launch.features.end()) == target.features);
  const bool is_native = runs_code_for(host, target);
  const ArmEmulator* emulator = !is_native && target.isa == Isa::kNeon ? ArmEmulator::find() : nullptr;
  if (!is_native && emulator == nullptr) return "through the assembler";

  Random random(1);
  const DotBuffers buffers = {{kLeftWords, dot_operands(row.left, 1, random)},
                              {kRightWords, dot_operands(row.right, 2, random)},
                              {kStarts, dot_operands(row.sum(), 1, random)},
                              {kSums, std::string(program.buffers[kSums].bytes().fixed(), '\0')}};
  const Program plain = expanded(program);
  const std::string expected = sums_on_host(compile_kernel(plain, plain.kernels[0], host).launch, buffers);
  const std::string found =
      is_native
          ? sums_on_host(launch, buffers)
          : emulator->run({.buffers = std::vector<Buffer>(buffers.size()), .call = {launch}}, buffers, kSums);
  CHECK(first_other_sum(row.sum(), found, expected) == -1);
  return is_native ? "natively" : "under qemu";
}

TEST_CASE("each dot instruction of a CPU gives what its expansion does") {
  const Target host = detect_host().target;
  std::map<std::string, std::vector<std::string>> rows_by_way;
  for (const DotInstruction& row : dot_instructions()) {
    const std::optional<Target> target = cpu_with(row);
    if (!target) continue;
    const std::string name = fmt::format("{}/{}", row.isa, row.name);
    INFO(name);
    rows_by_way[check_row(row, *target, host)].push_back(name);
  }
  for (const auto& [way, rows] : rows_by_way) MESSAGE("checked ", way, ": ", joined(rows, " "));
}

TEST_CASE("a dot product that the target lacks is expanded, and needs no feature") {
  for (const DotInstruction& row : dot_instructions()) {
    std::optional<Target> target = cpu_with(row);
    if (!target || row.feature.empty()) continue;
    target->features.clear();
    const Program program = program_of(row, {products_of(row, target->float_lanes())[0]});
    CHECK(!has(cpu_assembly(program, program.kernels[0], *target), row.name));
  }
}

}  // namespace
}  // namespace autotune
