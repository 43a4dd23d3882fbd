#include "runtime/instance.h"

#include <doctest/doctest.h>

#include <cfenv>
#include <limits>
#include <thread>

#include "worker/plans.h"

namespace autotune {
namespace {

#if defined(__x86_64__)
constexpr const char* kPlainIsa = "sse2";
constexpr uint64_t kFlushing = 0x8040;  // MXCSR.FTZ and MXCSR.DAZ
#else
constexpr const char* kPlainIsa = "neon";
constexpr uint64_t kFlushing = 1 << 24;  // FPCR.FZ
#endif

constexpr int64_t kCount = 4096;
constexpr int64_t kBytes = kCount * sizeof(float);

void twice(void* const* arguments, int64_t first, int64_t end, void*) {
  for (int64_t i = first; i < end; ++i) floats(arguments[1])[i] = 2 * floats(arguments[0])[i];
}

void divide(void* const* arguments, int64_t first, int64_t end, void*) {
  for (int64_t i = first; i < end; ++i)
    floats(arguments[2])[i] = floats(arguments[0])[i] / floats(arguments[1])[i];
}

void flag_negative(void* const* arguments, int64_t, int64_t, void*) {
  *static_cast<int32_t*>(arguments[1]) = floats(arguments[0])[0] < 0 ? 1 : 0;
}

// y = x / (4 * w), where two setup launches make the divisor. It asserts that x[0] is not negative.
struct Quotient {
  PlanInstance load(InstanceOptions options = {.threads = 2}) const {
    options.isa = kPlainIsa;
    return {plan, ports, {{2, {reinterpret_cast<const char*>(w.data()), kBytes}}}, options};
  }

  static std::vector<float> run(PlanInstance& instance, float value) {
    const std::vector<float> x(kCount, value);
    std::vector<float> y(kCount);
    instance.run(std::vector<const void*>{nullptr, x.data()}, std::vector<void*>{y.data()});
    return y;
  }

  std::vector<float> w = std::vector<float>(kCount, 0.75F);
  Plan plan{.buffers = {{.name = "x", .bytes = kBytes, .contents = Contents::kUploaded},
                        {.name = "y", .bytes = kBytes},
                        {.name = "w", .bytes = kBytes, .contents = Contents::kUploaded, .constant = true},
                        {.name = "2w", .bytes = kBytes, .contents = Contents::kDerived, .constant = true},
                        {.name = "4w", .bytes = kBytes, .contents = Contents::kDerived, .constant = true},
                        {.name = "flag", .bytes = 4}},
            .setup = {{.image = jump_to(twice), .items = kCount, .arguments = {2, 3}, .written = {3}},
                      {.image = jump_to(twice), .items = kCount, .arguments = {3, 4}, .written = {4}}},
            .call = {{.image = jump_to(flag_negative), .arguments = {0, 5}},
                     {.image = jump_to(divide), .items = kCount, .arguments = {0, 4, 1}}}};
  Ports ports{.inputs = {std::nullopt, 0}, .outputs = {1}, .assertions = {{5, "x is negative"}}};
};

TEST_CASE_FIXTURE(Quotient, "a failed assertion has its message, and the next call works") {
  PlanInstance instance = load();
  CHECK(run(instance, 6) == std::vector<float>(kCount, 2));
  CHECK_THROWS_WITH_AS(run(instance, -6), "x is negative", AssertionFailed);
  CHECK(run(instance, 9) == std::vector<float>(kCount, 3));
}

// A host's pool, whose threads flush and round towards zero.
void run_on_new_threads(void*, int count, void (*body)(void*, int), void* job) {
  std::vector<std::jthread> threads;
  for (int i = 0; i < count; ++i) {
    threads.emplace_back([=] {
      at_restore_float_mode(at_use_default_float_mode() | kFlushing);
      std::fesetround(FE_TOWARDZERO);
      body(job, i);
    });
  }
}

TEST_CASE_FIXTURE(Quotient, "kernels keep subnormals and round to nearest, and the host keeps its own mode") {
  const volatile float tiny = std::numeric_limits<float>::min();
  const volatile float one = 1;
  const std::vector<float> subnormal(kCount, tiny / 3);
  const std::vector<float> rounded_up(kCount, one / 3);
  const autotune_threads foreign{3, run_on_new_threads};
  for (const InstanceOptions& options : {InstanceOptions{.threads = 1}, {.threads = 2}, {.pool = &foreign}}) {
    std::vector<float> small;
    std::vector<float> third;
    volatile float hosts_own[2] = {};
    std::jthread([&] {
      at_restore_float_mode(at_use_default_float_mode() | kFlushing);
      std::fesetround(FE_TOWARDZERO);
      PlanInstance instance = load(options);
      small = run(instance, tiny);
      third = run(instance, 1);
      hosts_own[0] = tiny / 3;
      hosts_own[1] = one / 3;
    }).join();
    CHECK(small == subnormal);
    CHECK(third == rounded_up);
    CHECK((hosts_own[0] == 0 && hosts_own[1] < rounded_up[0]));
  }
}

TEST_CASE_FIXTURE(Quotient, "what does not suit the plan is refused, not run") {
  SUBCASE("too few arrays") { CHECK_THROWS_AS(load().run({}, {}), InputError); }
  SUBCASE("a null array") {
    CHECK_THROWS_AS(load().run(std::vector<const void*>(2), std::vector<void*>(1)), InputError);
  }
  SUBCASE("no weights") { CHECK_THROWS_AS(PlanInstance(plan, ports, {}, {.isa = kPlainIsa}), InputError); }
  SUBCASE("another processor's code") {
    CHECK_THROWS_AS(PlanInstance(plan, ports, {}, {.isa = "riscv"}), EnvironmentError);
  }
  SUBCASE("an input that is no port") {
    ports.inputs.clear();
    CHECK_THROWS_AS(load(), InputError);
  }
  SUBCASE("a flag that is an output") {
    ports.assertions[0].buffer = 1;
    CHECK_THROWS_AS(load(), InputError);
  }
}

}  // namespace
}  // namespace autotune
