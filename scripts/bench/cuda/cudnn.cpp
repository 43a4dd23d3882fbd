// cuDNN: each algorithm of its older, fused call, and then the engines of its graph interface.
#include "cudnn_convolution.h"
#include "libraries.h"

namespace autotune::bench {
namespace {

// In the order of cudnnConvolutionFwdAlgo_t.
constexpr const char* kAlgorithmNames[CUDNN_CONVOLUTION_FWD_ALGO_COUNT] = {
    "implicit GEMM", "implicit precomputed GEMM", "GEMM", "direct", "FFT", "tiled FFT",
    "Winograd",      "unfused Winograd"};

Nchw nchw_of(const Tensor& tensor, bool channels_last) {
  const std::vector<int64_t> shape = fixed(tensor.shape);
  return channels_last ? Nchw{shape[0], shape[3], shape[1], shape[2]}
                       : Nchw{shape[0], shape[1], shape[2], shape[3]};
}

std::optional<Convolution> convolution_of(const Task& task, Gpu& gpu) {
  const Json& fields = task.definition;
  if (fields.at("op") != Json("conv") || fields.at("size").as_array().size() != 2) return std::nullopt;
  const std::optional<Layer> layer = Layer::of(task, gpu);
  if (!layer || layer->activation > Activation::kRelu) return std::nullopt;

  const auto pair = [&](const char* key, size_t first = 0) {
    const Json::Array& list = fields.at(key).as_array();
    return Pair{list[first].as_int(), list[first + 1].as_int()};
  };
  const std::vector<Tensor>& tensors = task.compute.tensors;
  const bool channels_last = fields.at("layout") == Json("NHWC");
  Convolution conv{.layer = *layer,
                   .channels_last = channels_last,
                   .input = nchw_of(tensors[0], channels_last),
                   .weights = nchw_of(tensors[1], false),
                   .output = nchw_of(tensors[task.compute.stages.back().output], channels_last),
                   .stride = pair("stride"),
                   .dilation = pair("dilation"),
                   .pad_begin = pair("pad"),
                   .pad_end = pair("pad", 2)};
  if (channels_last)
    conv.layer.weights = layer->transposed_weights(conv.weights[1], conv.weights[2] * conv.weights[3]);
  return conv;
}

template <typename Descriptor>
auto descriptor(cudnnStatus_t (*create)(Descriptor**), cudnnStatus_t (*destroy)(Descriptor*)) {
  return owned(destroy, [&](Descriptor** made) { require(create(made), "creating a descriptor"); });
}

cudnnTensorFormat_t format_of(const Convolution& conv) {
  return conv.channels_last ? CUDNN_TENSOR_NHWC : CUDNN_TENSOR_NCHW;
}

auto describe_image(const Convolution& conv, const Nchw& dims) {
  auto image = descriptor(cudnnCreateTensorDescriptor, cudnnDestroyTensorDescriptor);
  require(cudnnSetTensor4dDescriptor(image.get(), format_of(conv), conv.type(), dims[0], dims[1], dims[2],
                                     dims[3]),
          "cudnnSetTensor4dDescriptor");
  return image;
}

auto describe_filter(const Convolution& conv) {
  auto filter = descriptor(cudnnCreateFilterDescriptor, cudnnDestroyFilterDescriptor);
  const Nchw& dims = conv.weights;
  require(cudnnSetFilter4dDescriptor(filter.get(), conv.type(), format_of(conv), dims[0], dims[1], dims[2],
                                     dims[3]),
          "cudnnSetFilter4dDescriptor");
  return filter;
}

auto describe_window(const Convolution& conv) {
  auto window = descriptor(cudnnCreateConvolutionDescriptor, cudnnDestroyConvolutionDescriptor);
  require(cudnnSetConvolution2dDescriptor(window.get(), conv.pad_begin[0], conv.pad_begin[1], conv.stride[0],
                                          conv.stride[1], conv.dilation[0], conv.dilation[1],
                                          CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT),
          "cudnnSetConvolution2dDescriptor");
  require(cudnnSetConvolutionGroupCount(window.get(), conv.input[1] / conv.weights[1]),
          "cudnnSetConvolutionGroupCount");
  // In the order of Precision. By default it allows itself TF32.
  constexpr cudnnMathType_t kMaths[] = {CUDNN_FMA_MATH, CUDNN_DEFAULT_MATH, CUDNN_TENSOR_OP_MATH};
  require(cudnnSetConvolutionMathType(window.get(), kMaths[static_cast<size_t>(conv.layer.precision)]),
          "cudnnSetConvolutionMathType");
  return window;
}

auto describe_activation(const Convolution& conv) {
  auto activation = descriptor(cudnnCreateActivationDescriptor, cudnnDestroyActivationDescriptor);
  require(cudnnSetActivationDescriptor(
              activation.get(), conv.layer.has_relu() ? CUDNN_ACTIVATION_RELU : CUDNN_ACTIVATION_IDENTITY,
              CUDNN_NOT_PROPAGATE_NAN, 0),
          "cudnnSetActivationDescriptor");
  return activation;
}

void offer_fused_algorithms(const Convolution& conv, Selection& selection) {
  if (conv.pad_begin != conv.pad_end) return;
  const auto input = describe_image(conv, conv.input);
  const auto output = describe_image(conv, conv.output);
  const auto bias = describe_image(conv, conv.bias());
  const auto filter = describe_filter(conv);
  const auto window = describe_window(conv);
  const auto activation = describe_activation(conv);

  for (int number = 0; number < CUDNN_CONVOLUTION_FWD_ALGO_COUNT; ++number) {
    const auto algorithm = static_cast<cudnnConvolutionFwdAlgo_t>(number);
    // The others may apply a ReLU that was not asked for.
    if (!conv.layer.has_relu() && algorithm != CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM) continue;
    size_t bytes = 0;
    if (cudnnGetConvolutionForwardWorkspaceSize(conv.handle.get(), input.get(), filter.get(), window.get(),
                                                output.get(), algorithm, &bytes) != CUDNN_STATUS_SUCCESS) {
      continue;
    }
    conv.layer.offer(selection, kAlgorithmNames[number], [=] {
      const Layer& layer = conv.layer;
      const DeviceArray& workspace = layer.gpu->workspace();
      const float one = 1;
      const float summand_weight = layer.has_summand ? 1 : 0;
      return cudnnConvolutionBiasActivationForward(
                 conv.handle.get(), &one, input.get(), layer.input.data(), filter.get(), layer.weights.data(),
                 window.get(), algorithm, workspace.data(), workspace.bytes, &summand_weight, output.get(),
                 layer.summand.data(), bias.get(), layer.bias.data(), activation.get(), output.get(),
                 layer.output.data()) == CUDNN_STATUS_SUCCESS;
    });
  }
}

std::shared_ptr<cudnnContext> start_cudnn(const Gpu& gpu) {
  auto handle = owned(cudnnDestroy, [](auto* made) { require(cudnnCreate(made), "cudnnCreate"); });
  require(cudnnSetStream(handle.get(), gpu.stream()), "cudnnSetStream");
  return handle;
}

}  // namespace

Library cudnn_library(Gpu& gpu) {
  const auto offer = [&gpu, handle = start_cudnn(gpu)](const Task& task, Selection& selection) {
    std::optional<Convolution> conv = convolution_of(task, gpu);
    if (!conv) return;
    conv->handle = handle;
    for (const auto offer_from : {offer_fused_algorithms, offer_graph_engines}) {
      try {
        offer_from(*conv, selection);
      } catch (const EnvironmentError& error) {
        fmt::print(stderr, "bench: warning: task \"{}\": cuDNN has fewer candidates: {}\n", task.name,
                   error.what());
      }
    }
  };
  return {"cuDNN", version_text(cudnnGetVersion()), offer};
}

}  // namespace autotune::bench
