#include "codegen/cpu.h"

#include <doctest/doctest.h>
#include <sys/mman.h>

#include <cmath>

#include "common/run_program.h"
#include "ir/reference.h"
#include "schedule/schedule.h"

namespace autotune {
namespace {

// The largest error of `f` over the test data, in units of the result's size.
double worst_error(Isa isa, const std::function<Expr(const Expr&)>& f, DType from = DType::kFloat32,
                   DType to = DType::kFloat32) {
  Compute compute;
  const Axis i{"i", 20011};
  const TensorId in = compute.add({"in", {i.extent}, Role::kInput, from});
  compute.stages.push_back({.output = compute.add({"out", {i.extent}, Role::kOutput, to}),
                            .spatial = {i},
                            .indices = {i.index()},
                            .body = f(compute.at(in, {i.index()}))});
  const auto space = make_schedule_space(compute, host_with(isa), CacheMode::kWarm);
  const std::vector<float> found = run_program(compute, space->lower(space->default_point()), host_with(isa));
  const std::vector<float> expected = evaluate_reference(compute, test_arguments(compute), 1).back().floats();
  double worst = 0;
  for (size_t k = 0; k < found.size(); ++k) {
    if (found[k] == expected[k] || (std::isnan(found[k]) && std::isnan(expected[k]))) continue;
    const double error = std::abs(found[k] - expected[k]) / (std::abs(expected[k]) + 1e-37);
    worst = std::max(worst, std::isnan(error) ? INFINITY : error);
  }
  return worst;
}

TEST_CASE("16-bit tensors are read and rounded exactly as on the host, subnormals and overflow too") {
  for (const Isa isa : runnable_isas()) {
    for (const DType dtype : {DType::kFloat16, DType::kBFloat16}) {
      INFO(std::string(name_of(isa)), ", ", std::string(name_of(dtype)));
      CHECK(worst_error(isa, [](const Expr& x) { return x; }, dtype) == 0);
      for (const double scale : {0x1p-12, 1.0, 0x1p17}) {
        CHECK(worst_error(isa, [&](const Expr& x) { return x * scale; }, DType::kFloat32, dtype) == 0);
      }
    }
  }
}

TEST_CASE("offsets beyond 32 bits reach the right elements, one by one and gathered") {
  constexpr int64_t kApart = (int64_t{1} << 31) + 5;
  const Program program{.buffers = {{"far", {4 * kApart}}, {"out", {8}, Role::kOutput}}};
  const Expr item = variable(kWorkItem, {0, 3});
  const auto far = [&](const Expr& index) { return load(0, {index * kApart}, Expr::boolean(true), 0.0); };
  const Kernel kernel{"copy", 4, {Store{1, item, far(item)}, Store{1, lane(4) + 4, far(lane(4))}}};
  const CpuCode code = compile_for_cpu(program, kernel, detect_host().target);

  // Only the pages that are touched exist.
  const size_t bytes = program.buffers[0].bytes().fixed();
  void* memory =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  REQUIRE(memory != MAP_FAILED);
  for (int i = 0; i < 4; ++i) static_cast<float*>(memory)[i * kApart] = static_cast<float>(i + 1);
  std::vector<float> out(8);
  void* const arguments[] = {memory, out.data()};
  const CodeMapping mapping(code.image);
  reinterpret_cast<KernelEntry>(mapping.start() + code.entry_offset)(arguments, 0, 4, nullptr);
  munmap(memory, bytes);
  CHECK(out == std::vector<float>{1, 2, 3, 4, 1, 2, 3, 4});
}

}  // namespace
}  // namespace autotune
