#include "provider/fallback.h"

#include <algorithm>
#include <cstring>

#include "parts/node_rules.h"
#include "provider/ort.h"

namespace autotune::provider {
namespace {

// Smaller constants go into the model's bytes, where shape inference can read them. The larger ones could
// pass protobuf's limit.
constexpr size_t kLeastExternalBytes = 1 << 16;

class PrivateSession final : public parts::Runner {
 public:
  PrivateSession(const parts::Piece& piece, int threads)
      : inputs_(piece.model.graph.inputs), outputs_(piece.model.graph.outputs) {
    graph::SourceModel model = piece.model;
    // The shapes may be stale, and a session would hold its inputs to them.
    for (graph::Declared& input : model.graph.inputs) input.dims.reset();
    for (auto& [name, value] : model.graph.declared) value.dims.reset();
    std::vector<std::string> names;
    std::vector<Ort::Value> external;
    for (graph::Value& constant : model.graph.initializers) {
      const std::string_view bytes = piece.constants.at(constant.name);
      if (bytes.size() < kLeastExternalBytes) {
        attach_bytes(constant, [bytes] { return std::string(bytes); });
        continue;
      }
      names.push_back(constant.name);
      external.push_back(tensor_of(constant.type, {&bytes.front(), fixed(constant.shape.value())}));
    }
    Ort::SessionOptions options;
    options.SetIntraOpNumThreads(std::ranges::any_of(model.graph.nodes, parts::multiplies) ? threads : 1);
    options.AddConfigEntry("session.intra_op.allow_spinning", "0");
    options.SetLogSeverityLevel(ORT_LOGGING_LEVEL_FATAL);  // the outer session reports an error
    if (!names.empty()) options.AddExternalInitializers(names, external);
    const std::string bytes = write_model(model);
    session_ = Ort::Session(environment_, bytes.data(), bytes.size(), options);
  }

  void run(const parts::Call& call) override {
    std::vector<const char*> input_names, output_names;
    std::vector<Ort::Value> inputs;
    for (size_t i = 0; i < inputs_.size(); ++i) {
      input_names.push_back(inputs_[i].name.c_str());
      inputs.push_back(tensor_of(inputs_[i].type, call.inputs[i]));
    }
    for (const std::string& name : outputs_) output_names.push_back(name.c_str());
    const std::vector<Ort::Value> outputs =
        session_.Run(Ort::RunOptions(nullptr), input_names.data(), inputs.data(), inputs.size(),
                     output_names.data(), output_names.size());
    for (size_t i = 0; i < outputs.size(); ++i) {
      const std::string_view bytes = bytes_of(outputs[i].GetConst());
      bytes.copy(static_cast<char*>(call.allocate(i, shape_of(outputs[i]))), bytes.size());
    }
  }

 private:
  Ort::Value tensor_of(graph::ElementType type, const api::ArrayView& array) const {
    const int64_t elements = graph::element_count({array.shape.begin(), array.shape.end()});
    return Ort::Value::CreateTensor(memory_, const_cast<void*>(array.data), stored_bytes(type, elements),
                                    array.shape.data(), array.shape.size(),
                                    static_cast<ONNXTensorElementDataType>(type.number()));
  }

  std::vector<graph::Declared> inputs_;
  std::vector<std::string> outputs_;
  Ort::Env environment_;  // a process has one, so this is the host's
  Ort::MemoryInfo memory_ = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
  Ort::Session session_{nullptr};
};

}  // namespace

std::unique_ptr<parts::Runner> open_private_session(const parts::Piece& piece, int threads) {
  return std::make_unique<PrivateSession>(piece, threads);
}

}  // namespace autotune::provider
