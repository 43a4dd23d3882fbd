#include "openblas_kernels.h"

#include <deque>

#include "ir/reference.h"
#include "support/shared_library.h"
#include "worker/evict.h"
#include "worker/mapping.h"

namespace autotune::bench {
namespace {

constexpr int kRowMajor = 101;
constexpr int kAsStored = 111;
constexpr int kTransposed = 112;

struct Api {
  SharedLibrary library;
  AUTOTUNE_IMPORT(openblas_get_config, const char*());
  AUTOTUNE_IMPORT(openblas_set_num_threads, void(int));
  AUTOTUNE_IMPORT(cblas_sgemm, void(int, int, int, int, int, int, float, const float*, int, const float*, int,
                                    float, float*, int));
};

const Api& api() {
  static const Api loaded = [] {
    SharedLibrary library(OPENBLAS_LIBRARY);
    if (!library) throw EnvironmentError(library.error(), "scripts/bench/onednn installs OpenBLAS");
    return Api{library};
  }();
  return loaded;
}

class OpenBlasKernel final : public Contender {
 public:
  // The threads divide either each product or the batch.
  OpenBlasKernel(const Task& task, OpenMpTeam& team, bool divides_batch)
      : task_(task), team_(team), divides_batch_(divides_batch) {
    for (const TensorId id : {0, 1, task.compute.stages.back().output}) {
      buffers_.emplace_back(task.compute.tensors[id].bytes().fixed());
      if (id < 2)
        fill_seeded({matrix(id), static_cast<size_t>(task.compute.tensors[id].elements().fixed())},
                    test_data(task.compute, id));
    }
  }

  std::vector<float> output() override {
    time_calls(1);
    Compute epilogue = task_.compute;
    TensorValues values = test_arguments(epilogue);
    Stage& stage = epilogue.stages.back();
    const Tensor result = epilogue.tensors[stage.output];
    stage.reduce.clear();
    stage.body = epilogue.at(epilogue.add({"product", result.shape}), stage.indices);
    values.emplace_back(std::vector<float>(matrix(2), matrix(2) + result.elements().fixed()));
    return evaluate_reference(epilogue, values, 1)[stage.output].floats();
  }

  void make_constants_cold() override {
    for (const TensorId id : {0, 1}) {
      if (task_.compute.tensors[id].is_constant())
        evict_from_caches({buffers_[id].data(), static_cast<size_t>(buffers_[id].bytes())});
    }
  }

  Seconds time_calls(int64_t calls) override {
    team_.start();
    const int batch = size("batch"), m = size("m"), n = size("n"), k = size("k");
    const bool turn_a = task_.definition.at("transpose_a").as_bool();
    const bool turn_b = task_.definition.at("transpose_b").as_bool();
    const auto multiply = [&](int64_t b) {
      api().cblas_sgemm(kRowMajor, turn_a ? kTransposed : kAsStored, turn_b ? kTransposed : kAsStored, m, n,
                        k, 1, matrix(0) + b * m * k, turn_a ? m : k, matrix(1) + b * k * n, turn_b ? k : n, 0,
                        matrix(2) + b * m * n, n);
    };
    // Called from several threads, OpenBLAS hangs if it also has threads of its own. The setting is OpenMP's
    // too.
    const int threads = omp_get_max_threads();
    if (divides_batch_) api().openblas_set_num_threads(1);
    const Seconds start = monotonic_now();
    for (int64_t call = 0; call < calls; ++call) {
      if (divides_batch_) {
#pragma omp parallel for schedule(static) num_threads(threads)
        for (int b = 0; b < batch; ++b) multiply(b);
      } else {
        for (int b = 0; b < batch; ++b) multiply(b);
      }
    }
    const Seconds taken = monotonic_now() - start;
    api().openblas_set_num_threads(threads);
    omp_set_num_threads(threads);
    return taken;
  }

  void rest() override { team_.stop(); }

 private:
  float* matrix(size_t position) const { return reinterpret_cast<float*>(buffers_[position].data()); }
  int size(std::string_view key) const { return static_cast<int>(task_.definition.at(key).as_int()); }

  const Task& task_;
  OpenMpTeam& team_;
  bool divides_batch_;
  std::deque<GuardedBuffer> buffers_;
};

}  // namespace

bool is_matmul(const Task& task) { return task.definition.at("op") == Json("matmul"); }

Library openblas(OpenMpTeam& team) {
  api().openblas_set_num_threads(omp_get_max_threads());
  const auto offer = [&team](const Task& task, Selection& selection) {
    selection.offer({std::make_unique<OpenBlasKernel>(task, team, false), "sgemm, no epilogue"});
    if (task.definition.at("batch").as_int() > 1)
      selection.offer({std::make_unique<OpenBlasKernel>(task, team, true), "sgemm, a thread a product"});
  };
  return {.name = "OpenBLAS",
          .version = std::string("(") + api().openblas_get_config() + ")",
          .offer_kernels = offer};
}

}  // namespace autotune::bench
