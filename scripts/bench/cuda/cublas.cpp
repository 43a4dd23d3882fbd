// cuBLAS, through cuBLASLt, which fuses the whole epilogue and lists its algorithms.
//
// Its matrices are column-major. Read so, ours are their transposes, and C = A B is asked for as C' = B' A'.
#include <cublasLt.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "libraries.h"

namespace autotune::bench {
namespace {

constexpr int kMostAlgorithms = 16;

using Handle = std::shared_ptr<cublasLtContext>;

void require(cublasStatus_t status, std::string_view what) {
  if (status != CUBLAS_STATUS_SUCCESS)
    throw EnvironmentError(fmt::format("{}: {}", what, cublasLtGetStatusString(status)));
}

// In a matmul task's terms.
struct Product {
  int64_t m = 1;
  int64_t n = 1;
  int64_t k = 1;
  bool transpose_a = false;
  bool transpose_b = false;
  int64_t batch = 1;
};

std::optional<Product> product_of(const Task& task) {
  const Json& fields = task.definition;
  const auto number = [&](const char* key) { return fields.at(key).as_int(); };
  if (fields.at("op") == Json("matmul")) {
    return Product{number("m"),
                   number("n"),
                   number("k"),
                   fields.at("transpose_a").as_bool(),
                   fields.at("transpose_b").as_bool(),
                   number("batch")};
  }
  const auto all_are = [&](const char* key, const Json& value) {
    return std::ranges::all_of(fields.at(key).as_array(), [&](const Json& each) { return each == value; });
  };
  if (fields.at("op") != Json("conv") || !fields.at("layout").as_string().ends_with('C') ||
      number("groups") > 1 || !all_are("kernel", 1) || !all_are("stride", 1) || !all_are("pad", 0)) {
    return std::nullopt;
  }
  const int64_t k = number("in_channels");
  return Product{task.compute.tensors[0].elements().fixed() / k, number("out_channels"), k, false, true};
}

// Of a dense matrix that is [rows, columns] once `transposed` has been applied.
auto layout_of(const DeviceArray& array, int64_t batch, int64_t rows, int64_t columns, bool transposed) {
  if (transposed) std::swap(rows, columns);
  const cudaDataType type = array.dtype == DType::kFloat16 ? CUDA_R_16F : CUDA_R_32F;
  auto layout = owned(cublasLtMatrixLayoutDestroy, [&](auto* made) {
    require(cublasLtMatrixLayoutCreate(made, type, rows, columns, rows), "cublasLtMatrixLayoutCreate");
  });
  if (batch == 1) return layout;
  const auto set = [&](cublasLtMatrixLayoutAttribute_t attribute, auto value) {
    require(cublasLtMatrixLayoutSetAttribute(layout.get(), attribute, &value, sizeof value),
            "cublasLtMatrixLayoutSetAttribute");
  };
  const bool is_shared = static_cast<int64_t>(array.bytes) == rows * columns * size_of(array.dtype);
  set(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<int32_t>(batch));
  set(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, is_shared ? int64_t{0} : rows * columns);
  return layout;
}

auto operation_of(const Layer& layer, const Product& product) {
  const auto compute =
      layer.precision == Precision::kTf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
  auto operation = owned(cublasLtMatmulDescDestroy, [&](auto* made) {
    require(cublasLtMatmulDescCreate(made, compute, CUDA_R_32F), "cublasLtMatmulDescCreate");
  });
  const auto set = [&](cublasLtMatmulDescAttributes_t attribute, auto value) {
    require(cublasLtMatmulDescSetAttribute(operation.get(), attribute, static_cast<const void*>(&value),
                                           sizeof value),
            "cublasLtMatmulDescSetAttribute");
  };
  // By Activation, without a bias and with one.
  constexpr cublasLtEpilogue_t kEpilogues[][2] = {{CUBLASLT_EPILOGUE_DEFAULT, CUBLASLT_EPILOGUE_BIAS},
                                                  {CUBLASLT_EPILOGUE_RELU, CUBLASLT_EPILOGUE_RELU_BIAS},
                                                  {CUBLASLT_EPILOGUE_GELU, CUBLASLT_EPILOGUE_GELU_BIAS},
                                                  {CUBLASLT_EPILOGUE_DEFAULT, CUBLASLT_EPILOGUE_BIAS}};
  set(CUBLASLT_MATMUL_DESC_TRANSA, product.transpose_b ? CUBLAS_OP_T : CUBLAS_OP_N);
  set(CUBLASLT_MATMUL_DESC_TRANSB, product.transpose_a ? CUBLAS_OP_T : CUBLAS_OP_N);
  set(CUBLASLT_MATMUL_DESC_EPILOGUE, kEpilogues[static_cast<size_t>(layer.activation)][layer.has_bias]);
  if (layer.has_bias) set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, layer.bias.data());
  return operation;
}

auto preference_for(const DeviceArray& workspace) {
  auto preference = owned(cublasLtMatmulPreferenceDestroy, [](auto* made) {
    require(cublasLtMatmulPreferenceCreate(made), "cublasLtMatmulPreferenceCreate");
  });
  require(cublasLtMatmulPreferenceSetAttribute(preference.get(), CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                                               &workspace.bytes, sizeof workspace.bytes),
          "cublasLtMatmulPreferenceSetAttribute");
  return preference;
}

void offer_algorithms(const Handle& handle, const Layer& layer, const Product& product,
                      Selection& selection) {
  const auto operation = operation_of(layer, product);
  const auto b = layout_of(layer.weights, product.batch, product.n, product.k, product.transpose_b);
  const auto a = layout_of(layer.input, product.batch, product.k, product.m, product.transpose_a);
  const auto c = layout_of(layer.output, product.batch, product.n, product.m, false);
  const DeviceArray workspace = layer.gpu->workspace();

  std::array<cublasLtMatmulHeuristicResult_t, kMostAlgorithms> results{};
  int count = 0;
  const cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(
      handle.get(), operation.get(), b.get(), a.get(), c.get(), c.get(), preference_for(workspace).get(),
      kMostAlgorithms, results.data(), &count);
  if (status == CUBLAS_STATUS_NOT_SUPPORTED) return;
  require(status, "cublasLtMatmulAlgoGetHeuristic");

  for (int i = 0; i < count; ++i) {
    const auto enqueue = [=, algorithm = results[i].algo] {
      const float alpha = 1;
      const float beta = layer.has_summand ? 1 : 0;
      return cublasLtMatmul(handle.get(), operation.get(), &alpha, layer.weights.data(), b.get(),
                            layer.input.data(), a.get(), &beta, layer.summand.data(), c.get(),
                            layer.output.data(), c.get(), &algorithm, workspace.data(), workspace.bytes,
                            layer.gpu->stream()) == CUBLAS_STATUS_SUCCESS;
    };
    layer.offer(selection, fmt::format("choice {}, B as {}", i, product.transpose_b ? "[n, k]" : "[k, n]"),
                enqueue);
  }
}

void offer_kernels(const Handle& handle, Gpu& gpu, const Task& task, Selection& selection) {
  std::optional<Product> product = product_of(task);
  std::optional<Layer> layer = product ? Layer::of(task, gpu) : std::nullopt;
  if (!layer) return;
  offer_algorithms(handle, *layer, *product, selection);
  if (!task.compute.tensors[1].is_constant()) return;

  // We may lay constants out as we like, and so may it.
  layer->weights = product->transpose_b ? layer->transposed_weights(product->n, product->k)
                                        : layer->transposed_weights(product->k, product->n);
  product->transpose_b = !product->transpose_b;
  offer_algorithms(handle, *layer, *product, selection);
}

}  // namespace

Library cublas_library(Gpu& gpu) {
  const Handle handle =
      owned(cublasLtDestroy, [](auto* made) { require(cublasLtCreate(made), "cublasLtCreate"); });
  return {"cuBLASLt", version_text(cublasLtGetVersion()),
          [&gpu, handle](const Task& task, Selection& selection) {
            offer_kernels(handle, gpu, task, selection);
          }};
}

}  // namespace autotune::bench
