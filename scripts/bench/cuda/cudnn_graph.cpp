// cuDNN's graph interface, in which all things are descriptors with attributes.
#include <algorithm>

#include "cudnn_convolution.h"

namespace autotune::bench {
namespace {

constexpr int64_t kMostEngines = 12;
// Some engines compile their kernel, which takes up to a second. Past this, no further one is begun.
constexpr Seconds kSearchTime = 0.5;

// Its copies share the descriptor.
class Node {
 public:
  explicit Node(cudnnBackendDescriptorType_t type)
      : raw_(owned(cudnnBackendDestroyDescriptor, [&](void** made) {
          require(cudnnBackendCreateDescriptor(type, made), "cudnnBackendCreateDescriptor");
        })) {}

  cudnnBackendDescriptor_t raw() const { return raw_.get(); }

  Node& set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, auto value) {
    return set_list(name, type, std::array{value});
  }
  Node& set_list(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, const auto& values) {
    require(cudnnBackendSetAttribute(raw(), name, type, std::ssize(values),
                                     static_cast<const void*>(values.data())),
            fmt::format("setting attribute {}", static_cast<int>(name)));
    return *this;
  }
  // cuDNN may go on pointing at the parts, so they are kept.
  Node& link(cudnnBackendAttributeName_t name, const std::vector<Node>& parts) {
    parts_.insert(parts_.end(), parts.begin(), parts.end());
    return set_list(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, raws_of(parts));
  }

  bool try_finalize() const { return cudnnBackendFinalize(raw()) == CUDNN_STATUS_SUCCESS; }
  Node finalized() const {
    require(cudnnBackendFinalize(raw()), "cudnnBackendFinalize");
    return *this;
  }

  // Up to `most` values.
  template <typename T>
  std::vector<T> get(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, int64_t most) const {
    std::vector<T> values(most);
    values.resize(read(name, type, most, values.data()));
    return values;
  }
  std::vector<Node> get_parts(cudnnBackendAttributeName_t name, cudnnBackendDescriptorType_t type,
                              int64_t most) const {
    std::vector<Node> parts;
    for (int64_t i = 0; i < most; ++i) parts.emplace_back(type).parts_.push_back(*this);
    const int64_t count = read(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, most, raws_of(parts).data());
    parts.erase(parts.begin() + count, parts.end());
    return parts;
  }

 private:
  static std::vector<cudnnBackendDescriptor_t> raws_of(const std::vector<Node>& nodes) {
    std::vector<cudnnBackendDescriptor_t> raws;
    for (const Node& node : nodes) raws.push_back(node.raw());
    return raws;
  }

  template <typename T>
  int64_t read(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, int64_t most,
               T* values) const {
    int64_t count = 0;
    require(cudnnBackendGetAttribute(raw(), name, type, most, &count, static_cast<void*>(values)),
            fmt::format("getting attribute {}", static_cast<int>(name)));
    return std::min(count, most);
  }

  std::vector<Node> parts_;
  std::shared_ptr<void> raw_;
};

// The convolution and its epilogue, in the order for which cuDNN has ready-made kernels.
class Graph {
 public:
  explicit Graph(const Convolution& conv) : conv_(conv) {
    const Layer& layer = conv.layer;
    steps_left_ = int{layer.has_summand} + int{layer.has_bias} + int{layer.has_relu()};
    Node value = convolve();
    if (layer.has_summand) value = apply(CUDNN_POINTWISE_ADD, value, tensor(conv.output, &layer.summand));
    if (layer.has_bias) value = apply(CUDNN_POINTWISE_ADD, value, tensor(conv.bias(), &layer.bias));
    if (layer.has_relu()) apply(CUDNN_POINTWISE_RELU_FWD, value, std::nullopt);
  }

  Node operations() const {
    return Node(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
        .link(CUDNN_ATTR_OPERATIONGRAPH_OPS, operations_)
        .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, conv_.handle.get())
        .finalized();
  }

  Node arguments() const {
    return Node(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
        .set_list(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, ids_)
        .set_list(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, pointers_)
        .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, conv_.layer.gpu->workspace().data())
        .finalized();
  }

 private:
  // One with no array is passed from step to step, and need never be stored.
  Node tensor(const Nchw& dims, const DeviceArray* array) {
    const auto [n, c, h, w] = dims;
    const Nchw strides = conv_.channels_last ? Nchw{h * w * c, 1, w * c, c} : Nchw{c * h * w, h * w, w, 1};
    const int64_t id = ++last_id_;
    if (array != nullptr) {
      ids_.push_back(id);
      pointers_.push_back(array->data());
    }
    return Node(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
        .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE,
             array != nullptr ? conv_.type() : CUDNN_DATA_FLOAT)
        .set_list(CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, dims)
        .set_list(CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, strides)
        .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, id)
        .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, int64_t{32})
        .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, array == nullptr)
        .finalized();
  }

  Node next_result() { return tensor(conv_.output, steps_left_-- == 0 ? &conv_.layer.output : nullptr); }

  Node convolve() {
    const Node window =
        Node(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
            .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
            .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
            .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, int64_t{2})
            .set_list(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, conv_.pad_begin)
            .set_list(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, conv_.pad_end)
            .set_list(CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, conv_.dilation)
            .set_list(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, conv_.stride)
            .finalized();
    Node result = next_result();
    operations_.push_back(
        Node(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)
            .link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, {tensor(conv_.input, &conv_.layer.input)})
            .link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, {tensor(conv_.weights, &conv_.layer.weights)})
            .link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, {result})
            .link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, {window})
            .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_TYPE_FLOAT, 1.0F)
            .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, CUDNN_TYPE_FLOAT, 0.0F)
            .finalized());
    return result;
  }

  Node apply(cudnnPointwiseMode_t mode, const Node& first, const std::optional<Node>& second) {
    const Node function = Node(CUDNN_BACKEND_POINTWISE_DESCRIPTOR)
                              .set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode)
                              .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
                              .finalized();
    Node result = next_result();
    Node operation(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
    operation.link(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, {function})
        .link(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, {first})
        .link(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, {result});
    if (second) operation.link(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, {*second});
    operations_.push_back(operation.finalized());
    return result;
  }

  const Convolution& conv_;
  int steps_left_ = 0;
  int64_t last_id_ = 0;
  std::vector<Node> operations_;
  std::vector<int64_t> ids_;
  std::vector<void*> pointers_;
};

// Engines with their knobs set, the most promising first.
std::vector<Node> configs_for(const Node& operations) {
  constexpr int64_t kMostResults = 128;  // those with tensor cores come first, and may all be of no use
  std::vector<Node> configs;
  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    Node heuristics(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
    heuristics.link(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, {operations})
        .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode);
    if (!heuristics.try_finalize()) continue;
    const std::vector<Node> results =
        heuristics.get_parts(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, kMostResults);
    configs.insert(configs.end(), results.begin(), results.end());
  }
  if (configs.empty()) throw EnvironmentError("its heuristics propose no engine for the graph");
  return configs;
}

// With float32 tensors, tensor cores mean TF32.
bool keeps_precision(const Node& engine, Precision precision) {
  const auto notes = engine.get<cudnnBackendNumericalNote_t>(
      CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
  return std::ranges::none_of(notes, [&](cudnnBackendNumericalNote_t note) {
    return note == CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS ||
           (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && precision == Precision::kFloat32);
  });
}

std::optional<Node> plan_for(const Convolution& conv, const Node& config) {
  Node plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
  plan.link(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, {config})
      .set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, conv.handle.get());
  if (!plan.try_finalize()) return std::nullopt;
  const size_t bytes = plan.get<int64_t>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1).at(0);
  if (bytes > conv.layer.gpu->workspace().bytes) return std::nullopt;
  return plan;
}

}  // namespace

void offer_graph_engines(const Convolution& conv, Selection& selection) {
  const Graph graph(conv);
  const Node arguments = graph.arguments();
  const std::vector<Node> configs = configs_for(graph.operations());
  const Seconds deadline = monotonic_now() + kSearchTime;
  int64_t offered = 0;
  for (const Node& config : configs) {
    const Node engine =
        config.get_parts(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1).at(0);
    if (!keeps_precision(engine, conv.layer.precision)) continue;
    const std::optional<Node> plan = plan_for(conv, config);
    if (!plan) continue;
    const int64_t index = engine.get<int64_t>(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64, 1).at(0);
    conv.layer.offer(
        selection, fmt::format("graph engine {}", index), [handle = conv.handle, plan, arguments] {
          return cudnnBackendExecute(handle.get(), plan->raw(), arguments.raw()) == CUDNN_STATUS_SUCCESS;
        });
    if (++offered == kMostEngines || monotonic_now() > deadline) break;
  }
}

}  // namespace autotune::bench
