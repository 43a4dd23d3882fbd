// The plug-in inside ONNX Runtime's C library, under the strain that a server puts on it.

#include <dlfcn.h>
#include <doctest/doctest.h>
#include <malloc.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <filesystem>

#include "common/source_models.h"
#include "common/temp_dir.h"
#include "provider/ort.h"
#include "support/files.h"
#include "support/parallel.h"

namespace autotune::provider {
namespace {

using source_models::counting;
using source_models::doubled;
using source_models::Sketch;

constexpr int64_t kColumns = 64;

// Null if the tests were not started by the scripts, which install it.
Ort::Env* environment() {
  static const std::unique_ptr<Ort::Env> kEnvironment = []() -> std::unique_ptr<Ort::Env> {
    const char* path = std::getenv("AUTOTUNE_ONNXRUNTIME");
    if (path == nullptr) return nullptr;
    void* library = dlopen(path, RTLD_NOW);
    REQUIRE(library != nullptr);
    Ort::InitApi(reinterpret_cast<decltype(&OrtGetApiBase)>(dlsym(library, "OrtGetApiBase"))()->GetApi(
        ORT_API_VERSION));
    auto made = std::make_unique<Ort::Env>(ORT_LOGGING_LEVEL_ERROR);
    made->RegisterExecutionProviderLibrary("autotune", AUTOTUNE_PLUGIN);
    return made;
  }();
  if (kEnvironment == nullptr) MESSAGE("skipped: AUTOTUNE_ONNXRUNTIME does not name ONNX Runtime's library");
  return kEnvironment.get();
}

// Both double their input. The second has a node that goes back to ONNX Runtime once its rows vary.
std::string doubling_model(int64_t rows, bool falls_back = false) {
  Sketch sketch;
  sketch.input("x", {rows, kColumns}).node(falls_back ? "Squeeze" : "Relu", {"x"}, "a");
  return sketch.constant("w", source_models::doubling(kColumns)).node("MatMul", {"a", "w"}, "y").bytes({"y"});
}

Ort::Session session_for(const std::string& model, const TempDir& cache, bool tells_threads = false) {
  // TSan cannot see how ONNX Runtime hands work to its threads.
  const int threads = std::getenv("TSAN_OPTIONS") != nullptr ? 1 : 2;
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(threads);
  options.AddConfigEntry("session.disable_cpu_ep_fallback", "1");
  std::vector<Ort::ConstEpDevice> devices = environment()->GetEpDevices();
  std::erase_if(devices, [](const auto& device) { return std::string_view(device.EpName()) != kName; });
  std::unordered_map<std::string, std::string> settings{{"cache", cache.path()}};
  if (tells_threads) settings["threads"] = std::to_string(threads);
  options.AppendExecutionProvider_V2(*environment(), devices, settings);
  return {*environment(), model.data(), model.size(), options};
}

bool doubles(Ort::Session& session, int64_t rows, int first = 1) {
  std::vector<float> x = counting(rows * kColumns, first);
  const int64_t shape[] = {rows, kColumns};
  const Ort::Value input = Ort::Value::CreateTensor(
      Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault), x.data(), x.size(), shape, 2);
  const char *input_name = "x", *output_name = "y";
  const std::vector<Ort::Value> outputs =
      session.Run(Ort::RunOptions(), &input_name, &input, 1, &output_name, 1);
  return std::ranges::equal(doubled(x), std::span(outputs[0].GetTensorData<float>(),
                                                  outputs[0].GetTensorTypeAndShapeInfo().GetElementCount()));
}

TEST_CASE("eight threads call one session, from its first run on and with sizes of their own") {
  if (environment() == nullptr) return;
  for (const bool falls_back : {false, true}) {
    const TempDir cache;
    Ort::Session session = session_for(doubling_model(-1, falls_back), cache);
    std::atomic<int> wrong = 0;
    in_parallel(800, 8, [&](int64_t call) {
      wrong += doubles(session, 2 + call * 37 % 300, static_cast<int>(call)) ? 0 : 1;
    });
    CHECK(wrong == 0);
  }
}

size_t open_files() {
  return static_cast<size_t>(std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {}));
}

size_t mappings() {
  const std::string maps = read_file("/proc/self/maps");
  return std::ranges::count(maps, '\n');
}

TEST_CASE("a thousand sessions leave nothing behind") {
  if (environment() == nullptr) return;
  const TempDir cache;
  const std::string models[] = {doubling_model(40), doubling_model(-1)};
  const auto open_and_close = [&](int count) {
    for (int i = 0; i < count; ++i) {
      Ort::Session session = session_for(models[i % 2], cache, true);
      REQUIRE(doubles(session, i % 2 == 0 ? 40 : 40 + i % 7));
    }
  };
  open_and_close(20);
  const size_t bytes = mallinfo2().uordblks, files = open_files(), maps = mappings();
  open_and_close(1000);
  CHECK(mallinfo2().uordblks < bytes + 200'000);
  CHECK(open_files() == files);
  CHECK(mappings() < maps + 500);
}

TEST_CASE("a forked child runs its parent's session, also at a new size") {
  if (environment() == nullptr) return;
  const TempDir cache;
  Ort::Session session = session_for(doubling_model(-1), cache);
  REQUIRE(doubles(session, 200));
  const pid_t child = fork();
  // ONNX Runtime would wait for its lost threads if the child closed the session.
  if (child == 0) _exit(doubles(session, 200) && doubles(session, 300) ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  CHECK(status == 0);
  CHECK(doubles(session, 250));
}

}  // namespace
}  // namespace autotune::provider
