#include "clblast_kernels.h"

#include <fmt/core.h>

#include "ir/test_data.h"
#include "support/error.h"

namespace autotune::bench {
namespace {

constexpr const char* kGemmKernels[] = {"GemmRoutine", "Xgemm",     "XgemmDirect", "Copy",
                                        "Pad",         "Transpose", "Padtranspose"};

// CLBlast's codes include OpenCL's.
void require(auto status, std::string_view what) {
  if (const auto code = static_cast<int>(status); code != CL_SUCCESS)
    throw EnvironmentError(fmt::format("{} failed with error {}", what, code));
}

// One of OpenCL's lists, which it gives in two calls. Empty on any error.
template <typename Item, typename Count>
std::vector<Item> listed(auto query, auto... subject) {
  Count count = 0;
  if (query(subject..., 0, nullptr, &count) != CL_SUCCESS) return {};
  std::vector<Item> items(count);
  query(subject..., count, items.data(), nullptr);
  return items;
}

std::string name_of(cl_device_id device) {
  const std::vector<char> name = listed<char, size_t>(clGetDeviceInfo, device, CL_DEVICE_NAME);
  return name.empty() ? "" : name.data();
}

}  // namespace

class Clblast::Gemm final : public Contender {
 public:
  Gemm(Clblast& library, const Task& task, Setting setting)
      : library_(library),
        queue_(library.queue_.get()),
        setting_(std::move(setting)),
        m_(task.definition.at("m").as_int()),
        n_(task.definition.at("n").as_int()),
        k_(task.definition.at("k").as_int()),
        transpose_a_(task.definition.at("transpose_a").as_bool()),
        transpose_b_(task.definition.at("transpose_b").as_bool()),
        a_(seeded(task.compute, 0)),
        b_(seeded(task.compute, 1)),
        c_(buffer_of(std::vector<float>(m_ * n_))) {
    // Given this, a call allocates nothing.
    library_.apply(setting_);
    size_t bytes = 0;
    require(
        clblast::GemmTempBufferSize<float>(clblast::Layout::kRowMajor, flag(transpose_a_), flag(transpose_b_),
                                           m_, n_, k_, 0, stride_a(), 0, stride_b(), 0, n_, &queue_, bytes),
        "clblast::GemmTempBufferSize");
    temporary_ = buffer_of(std::vector<float>(1 + bytes / sizeof(float)));
  }

  std::vector<float> output() override {
    time_calls(1);
    std::vector<float> values(m_ * n_);
    require(clEnqueueReadBuffer(queue_, c_.get(), CL_TRUE, 0, values.size() * sizeof(float), values.data(), 0,
                                nullptr, nullptr),
            "clEnqueueReadBuffer");
    return values;
  }

  void make_constants_cold() override {
    throw InputError("it is compared with warm caches only", "tune with --cache warm");
  }

  // By the host's clock, since CLBlast gives an event for only the last of a call's kernels.
  Seconds time_calls(int64_t calls) override {
    library_.apply(setting_);
    const Seconds start = monotonic_now();
    for (int64_t call = 0; call < calls; ++call) {
      require(clblast::Gemm(clblast::Layout::kRowMajor, flag(transpose_a_), flag(transpose_b_), m_, n_, k_,
                            1.0F, a_.get(), 0, stride_a(), b_.get(), 0, stride_b(), 0.0F, c_.get(), 0, n_,
                            &queue_, nullptr, temporary_.get()),
              "clblast::Gemm");
    }
    require(clFinish(queue_), "clFinish");
    return monotonic_now() - start;
  }

 private:
  using Memory = std::shared_ptr<_cl_mem>;

  static clblast::Transpose flag(bool transposed) {
    return transposed ? clblast::Transpose::kYes : clblast::Transpose::kNo;
  }
  size_t stride_a() const { return transpose_a_ ? m_ : k_; }
  size_t stride_b() const { return transpose_b_ ? k_ : n_; }

  Memory buffer_of(std::vector<float> values) const {
    cl_int status = CL_SUCCESS;
    cl_mem buffer = clCreateBuffer(library_.context_.get(), CL_MEM_COPY_HOST_PTR,
                                   values.size() * sizeof(float), values.data(), &status);
    require(status, "clCreateBuffer");
    return {buffer, clReleaseMemObject};
  }

  Memory seeded(const Compute& compute, TensorId tensor) const {
    std::vector<float> values(compute.tensors[tensor].elements().fixed());
    fill_seeded(values, test_data(compute, tensor));
    return buffer_of(std::move(values));
  }

  Clblast& library_;
  cl_command_queue queue_;
  Setting setting_;
  size_t m_, n_, k_;
  bool transpose_a_, transpose_b_;
  Memory a_, b_, c_, temporary_;
};

Clblast::Clblast(const Target& target) {
  find_device(target.model);
  cl_int status = CL_SUCCESS;
  cl_context context = clCreateContext(nullptr, 1, &device_, nullptr, nullptr, &status);
  require(status, "clCreateContext");
  context_ = {context, clReleaseContext};
  cl_command_queue queue = clCreateCommandQueue(context, device_, 0, &status);
  require(status, "clCreateCommandQueue");
  queue_ = {queue, clReleaseCommandQueue};

  for (const char* kernel : kGemmKernels) {
    std::unordered_map<std::string, size_t> parameters;
    require(clblast::RetrieveParameters(device_, kernel, clblast::Precision::kSingle, parameters),
            "clblast::RetrieveParameters");
    defaults_.set(kernel, Json::Object(parameters.begin(), parameters.end()));
  }
}

void Clblast::find_device(const std::string& model) {
  for (cl_platform_id platform : listed<cl_platform_id, cl_uint>(clGetPlatformIDs)) {
    device_index_ = 0;
    for (cl_device_id device : listed<cl_device_id, cl_uint>(clGetDeviceIDs, platform, CL_DEVICE_TYPE_ALL)) {
      device_ = device;
      if (const std::string name = name_of(device); !name.empty() && model.starts_with(name)) return;
      ++device_index_;
    }
    ++platform_index_;
  }
  throw EnvironmentError(fmt::format("the OpenCL loader lists no device called \"{}\"", model),
                         "CLBlast can use only what \"clinfo -l\" shows");
}

// Parameters are global, but CLBlast keeps the programs of all that it has had.
void Clblast::apply(const Setting& setting) {
  for (const auto& [kernel, by_default] : defaults_.as_object()) {
    const Json* chosen = setting.find(kernel);
    std::unordered_map<std::string, size_t> parameters;
    for (const auto& [name, value] : (chosen != nullptr ? *chosen : by_default).as_object())
      parameters[name] = value.as_int();
    require(clblast::OverrideParameters(device_, kernel, clblast::Precision::kSingle, parameters),
            "clblast::OverrideParameters");
  }
}

std::unique_ptr<Contender> Clblast::kernel_for(const Task& task, const Setting& setting) {
  const Json& matmul = task.definition;
  if (matmul.at("op") != Json("matmul") || matmul.at("dtype") != Json("float32") ||
      matmul.at("batch") != Json(1) || !matmul.at("epilogue").as_array().empty()) {
    throw InputError("only float32 matmuls with no batch and no epilogue are compared");
  }
  return std::make_unique<Gemm>(*this, task, setting);
}

std::string clblast_version() {
  return fmt::format("{}.{}.{}", CLBLAST_VERSION_MAJOR, CLBLAST_VERSION_MINOR, CLBLAST_VERSION_PATCH);
}

}  // namespace autotune::bench
