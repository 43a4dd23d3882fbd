// Tensor-core kernels on the stand-in: right answers, planted errors, and what their code and accesses are
// like.
#include <doctest/doctest.h>

#include <regex>

#include "common/rounds.h"
#include "common/schedule_properties.h"
#include "diagnose/inspection.h"
#include "gpu/running.h"
#include "gpu/tensor_tasks.h"
#include "support/files.h"
#include "support/process.h"
#include "target/presets.h"
#include "workload/workload_file.h"

namespace autotune {
namespace {

// The sanitizers watch the scheduler, for which a few kernels will do.
bool is_sanitized() { return std::getenv("AUTOTUNE_SANITIZED") != nullptr; }

TEST_CASE(
    "random tensor-core kernels compile for each architecture, hardly spill, and agree with the naive "
    "loops") {
  for (const int architecture : {75, 80, 89, 90, 120}) {
    const std::unique_ptr<Device> device = stand_in_card(architecture);
    if (!device || (is_sanitized() && architecture > 80)) return;
    const Target& target = device->target();
    for (const Precision& precision : kPrecisions) {
      for (int number = 0; number < cases(1) && architecture >= precision.architecture; ++number) {
        Random random(hash_combine(hash_combine(architecture, &precision - kPrecisions), number));
        const Task task = tensor_task(precision, target, random);
        const auto space = make_schedule_space(task.compute, target, CacheMode::kWarm);
        const Point member = tensor_member(*space, random);
        INFO("sm_", architecture, ": ", task.definition.dump(), " with ", space->config_of(member).dump());
        const Program program = space->lower(member);
        const Binary binary = Planner(target).plan(task.compute, program);
        // A long epilogue may cost the largest tile a few registers.
        for (const Kernel& kernel : program.kernels)
          CHECK((binary.warning.empty() || compile_kernel(program, kernel, target).spill_bytes <= 64));
        CHECK(wrong_elements(*device, task, binary.plan) == 0);
      }
    }
  }
}

TEST_CASE("tensor cores are offered only for a type that the card has, and for float32 only if asked") {
  const auto is_offered = [](const char* preset, const char* field, const char* value,
                             TargetKind kind = TargetKind::kCuda) {
    const Task task =
        make_task(Json::parse(R"({"op": "matmul", "m": 64, "n": 64, "k": 64})").set(field, value));
    return offers_tensor_cores(*make_schedule_space(
        task.compute, preset_target({.kind = kind, .preset = preset}), CacheMode::kWarm));
  };
  CHECK_FALSE(is_offered("h100", "dtype", "float32"));
  for (const auto& [field, value, architecture] : kPrecisions) {
    CHECK(is_offered("a100", field, value));
    CHECK(is_offered("t4", field, value) == (architecture == 75));
    CHECK_FALSE(is_offered("v100", field, value));
    CHECK_FALSE(is_offered("a100", field, value, TargetKind::kOpenCl));
  }
}

TEST_CASE("every tensor-core config stands for itself and fits the card") {
  for (const char* preset : {"t4", "a100", "sm_86", "sm_120"}) {
    const Target target = *preset_named(preset);
    Random random(target.gpu.architecture);
    for (int number = 0; number < cases(is_sanitized() ? 2 : 10); ++number) {
      const Precision& precision = kPrecisions[target.gpu.architecture == 75 ? number % 2 * 3 : number % 5];
      const Task task = number < 2
                            ? make_task(Json::parse(R"({"op": "matmul", "m": 4097, "n": 4096, "k": 40000})")
                                            .set(precision.field, precision.value))
                            : tensor_task(precision, target, random);
      INFO(task.definition.dump(), " on ", target.model);
      const auto space = make_schedule_space(task.compute, target, CacheMode::kWarm);
      for (int draw = 0; draw < 300; ++draw) {
        const Point member = tensor_member(*space, random);
        REQUIRE(space->normalize(member) == member);
      }
      const Inspection inspection = inspect(task, target, {.samples = 20});
      if (inspection.has_problems()) FAIL(to_string(inspection));
    }
  }
}

Program lowered_with(const Task& task, const Target& target, const char* knobs) {
  const auto space = make_schedule_space(task.compute, target, CacheMode::kWarm);
  return space->lower(*space->point_of(inspect(task, target, {.config = Json::parse(knobs)}).chosen.config));
}

template <typename Kind>
Block::iterator first_in(Block& block) {
  const auto found =
      std::ranges::find_if(block, [](const Statement& s) { return std::holds_alternative<Kind>(s); });
  REQUIRE(bool{found != block.end()});
  return found;
}

TEST_CASE("an error that is planted in a fragment's layout or in the pipeline gives a wrong answer") {
  const std::unique_ptr<Device> device = stand_in_card(80);
  if (!device) return;
  const Task task = make_task(Json::parse(
      R"({"op": "matmul", "m": 64, "n": 64, "k": 192, "dtype": "float16", "constant_b": false})"));
  const Program sound =
      lowered_with(task, device->target(), R"({"schedule": "tensor", "warp_rows": 16, "warp_columns": 16,
      "warps_down": 2, "warps_across": 2, "stage_depth": 32, "stages": 3, "unroll_stages": 0, "split": 1})");
  const auto wrong_with = [&](const std::function<void(Block&)>& plant) {
    Program program = sound;
    plant(std::get<Loop>(*first_in<Loop>(program.kernels.back().body)).body);
    return wrong_elements(*device, device->target(), task, program);
  };
  CHECK(wrong_with([](Block&) {}) == 0);
  CHECK(wrong_with([](Block& round) {
          std::vector<Expr>& words = std::get<LoadFragments>(*first_in<LoadFragments>(round)).words;
          std::swap(words[1], words[2]);
        }) > 0);
  CHECK(wrong_with([](Block& round) {
          std::get<LoadFragments>(*first_in<LoadFragments>(round)).transposed ^= true;
        }) > 0);
  CHECK(wrong_with([](Block& round) { round.erase(first_in<WaitForCopies>(round)); }) > 0);
  CHECK(wrong_with([](Block& round) { ++std::get<WaitForCopies>(*first_in<WaitForCopies>(round)).pending; }) >
        0);
  CHECK(wrong_with([](Block& round) { round.erase(first_in<CommitCopies>(round)); }) > 0);
  CHECK(wrong_with([](Block& round) { round.erase(first_in<Barrier>(round)); }) > 0);
}

TEST_CASE("a long sum on tensor cores does not drift, though they cut off each partial sum") {
  const std::unique_ptr<Device> device = stand_in_card(80);
  if (!device) return;
  const int64_t length = 300'000;
  Task task{.compute = schedule_properties::reduction(schedule_properties::Form::kProducts, Reduction::kSum,
                                                      DType::kFloat16, {2, 2, length})};
  task.compute.tensors.back().dtype = DType::kFloat32;  // whose rounding hides nothing
  const float term = 0.7001953125F;                     // a float16
  Planner planner(device->target());
  const Elements found =
      run_on_values(*device, planner, task.compute,
                    lowered_with(task, device->target(), R"({"schedule": "tensor", "split": 1})"),
                    schedule_properties::all_alike(task.compute, [&](int64_t) { return term; }, term));
  CHECK(std::abs(found.number(0) / (length * double{term} * term) - 1) < 3e-5);
}

// What the stand-in counts in the first block of the tensor-core kernel.
Json counts_of(Device& device, const Plan& plan) {
  const std::string file = stand_in_folder().file("counts.jsonl");
  Plan alone = plan;
  alone.setup.clear();
  for (Buffer& buffer : alone.buffers) buffer = {.name = buffer.name, .bytes = buffer.bytes};
  alone.call.resize(1);
  std::filesystem::remove(file);
  setenv("STAND_IN_COUNTS", "1", 1);
  device.allocate(alone);
  device.time_calls(1);
  unsetenv("STAND_IN_COUNTS");
  const std::string lines = read_file(file);
  return Json::parse(lines.substr(0, lines.find('\n')));
}

int64_t conflicts_in(const Json& span) {
  int64_t conflicts = 0;
  for (const char* kind : {"ldmatrix", "cp_async", "shared_loads", "shared_stores"})
    conflicts += span.at(kind).at("conflicts").as_int();
  return conflicts;
}

TEST_CASE("no way of staging an operand has a bank conflict") {
  for (int number = 0; number < cases(is_sanitized() ? 1 : 5); ++number) {
    Random random(number);
    const Precision& precision = kPrecisions[number % 5];
    const std::unique_ptr<Device> device = stand_in_card(number % 10 == 3 ? 75 : 80);
    if (!device) return;
    const Task task = tensor_task(precision, device->target(), random);
    const auto space = make_schedule_space(task.compute, device->target(), CacheMode::kWarm);
    const Point member = tensor_member(*space, random);
    INFO(task.definition.dump(), " with ", space->config_of(member).dump());
    const Json counts =
        counts_of(*device, Planner(device->target()).plan(task.compute, space->lower(member)).plan);
    CHECK(counts.at("mma").as_int() > 0);
    CHECK(conflicts_in(counts.at("overall")) == 0);
  }
}

std::string disassembled(const char* nvdisasm, const std::string& cubin) {
  const TempDir folder;
  replace_file(folder.file("kernel.cubin"), cubin);
  Process process({nvdisasm, "-c", folder.file("kernel.cubin")});
  while (!process.hung_up()) process.exchange(1);
  return process.output();
}

// Those that move less than 16 bytes a thread.
int64_t narrow_global_loads(const std::string& assembly) {
  static const std::regex kLoad(R"(\bLDG(STS)?\.\S+)");
  return std::count_if(std::sregex_iterator(assembly.begin(), assembly.end(), kLoad), std::sregex_iterator(),
                       [](const std::smatch& load) { return load.str().find(".128") == std::string::npos; });
}

TEST_CASE("a product of bytes moves 16 at a time to its instruction, and does not spill") {
  const char* nvdisasm = std::getenv("AUTOTUNE_NVDISASM");
  if (nvdisasm == nullptr) {
    MESSAGE("skipped: AUTOTUNE_NVDISASM names no disassembler");
    return;
  }
  const Task task = make_task(Json::parse(
      R"({"op": "matmul", "m": 256, "n": 256, "k": 256, "dtype": "uint8", "constant_b": true,
          "epilogue": ["requantize"]})"));
  for (const auto& [preset, wanted] :
       {std::pair("a100", std::vector{"IMMA.16832.U8.S8", "LDGSTS.E.BYPASS.128", "STG.E.64"}),
        {"t4", std::vector{"IDP.4A.U8.S8", "LDG.E.128"}}}) {
    const Target target = *preset_named(preset);
    if (!stand_in_card(target.gpu.architecture)) return;
    const auto space = make_schedule_space(task.compute, target, CacheMode::kWarm);
    const Binary binary = Planner(target).plan(task.compute, space->lower(space->default_point()));
    const std::string assembly = disassembled(nvdisasm, binary.plan.call.front().image);
    INFO(target.model);
    CHECK(binary.warning == std::string());
    for (const char* instruction : wanted) CHECK(assembly.find(instruction) != std::string::npos);
  }
}

// Each round takes another sixth of the tasks.
TEST_CASE(
    "the A100's and the H100's defaults for ResNet-50 and BERT in float16 use tensor cores, and use them "
    "well") {
  const char* nvdisasm = std::getenv("AUTOTUNE_NVDISASM");
  if (nvdisasm == nullptr) {
    MESSAGE("skipped: AUTOTUNE_NVDISASM names no disassembler");
    return;
  }
  int number = 0;
  for (const char* preset : {"a100", "h100"}) {
    const Target target = *preset_named(preset);
    const std::unique_ptr<Device> device = stand_in_card(target.gpu.architecture);
    if (!device) return;
    for (const std::string file : {"resnet50.json", "bert_base.json"}) {
      for (const Task& listed : read_workload(AUTOTUNE_SOURCE_DIR "/examples/" + file).tasks) {
        const Task task = make_task(Json(listed.definition).set("dtype", "float16"));
        const auto space = make_schedule_space(task.compute, target, CacheMode::kCold);
        const Config config = space->config_of(space->default_point());
        INFO(listed.name, " on ", target.model, " with ", config.dump());
        CHECK(config.at("schedule") == Json("tensor"));
        if (number++ % (is_sanitized() ? 30 : 6) >= cases(1)) continue;

        const Binary binary = Planner(target).plan(task.compute, space->lower(space->default_point()));
        CHECK(binary.warning == std::string());
        const bool is_aligned = listed.name != "stem";  // whose pixels have 6 bytes
        for (const Launch& launch : binary.plan.call) {
          const std::string assembly = disassembled(nvdisasm, launch.image);
          CHECK((assembly.find("HMMA.16816.F32") != std::string::npos) ==
                (&launch == &binary.plan.call.front()));
          CHECK(assembly.find(" STL") == std::string::npos);
          CHECK((narrow_global_loads(assembly) == 0) == is_aligned);
        }
        const Json counts = counts_of(*device, binary.plan);
        CHECK(counts.at("main_loop").at("ldmatrix").at("requests").as_int() > 0);
        CHECK(conflicts_in(counts.at("overall")) == 0);
        const Json& loads = counts.at("overall").at("global_loads");
        if (is_aligned) CHECK(loads.at("sectors").as_int() * 32 <= loads.at("bytes").as_int());
      }
    }
  }
}

}  // namespace
}  // namespace autotune
