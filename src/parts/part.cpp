#include "parts/part.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "api/host_guard.h"
#include "parts/chain.h"
#include "parts/met_tasks.h"
#include "support/text.h"

namespace autotune::parts {
namespace {

// Each has its own copy of the packed weights.
constexpr size_t kMostVariants = 4;
constexpr int kDeepestChain = 32;

}  // namespace

Part::Part(Piece piece, Host& host, int depth) : piece_(std::move(piece)), host_(host), depth_(depth) {
  const graph::SourceGraph& graph = piece_.model.graph;
  NodeList all(graph.nodes.size());
  std::iota(all.begin(), all.end(), 0);
  const std::set<std::string> deciding = deciding_values(graph, all);
  for (const graph::Declared& input : graph.inputs) {
    const bool decides = deciding.contains(input.name) && input.type.narrow() == nullptr;
    deciding_.push_back(decides ? std::optional(input.type.dtype()) : std::nullopt);
  }
}

std::shared_ptr<const Part::Code> Part::current() const {
  const std::scoped_lock lock(code_mutex_);
  return code_;
}

void Part::publish(Code code) {
  auto fresh = std::make_shared<const Code>(std::move(code));
  const std::scoped_lock lock(code_mutex_);
  code_.swap(fresh);
}

void Part::compile_ahead() {
  std::vector<Ints> shapes;
  for (const graph::Declared& input : piece_.model.graph.inputs) {
    shapes.emplace_back();
    for (const graph::DeclaredDim& dim : input.dims.value()) shapes.back().push_back(dim.extent.value());
  }
  std::vector<ArrayView> inputs;
  for (const Ints& shape : shapes) inputs.push_back({nullptr, shape});
  const Sample sample = sample_of(inputs, deciding_).value();
  try {
    if (!specializer_.reserve(sample)) add_variant(sample, inputs);
    piece_.constants.clear();
    has_constants_ = false;
  } catch (const CannotSpecialize& failure) {
    piece_.copy_constants();
    give_up(failure, nullptr);
  }
}

void Part::run(const Call& call) {
  const std::optional<Sample> sample = sample_of(call.inputs, deciding_);
  for (std::shared_ptr<const Code> code = current(); !run_with(*code, sample, call); code = current()) {
    const api::HostGuard guard;
    const std::scoped_lock lock(compiling_);
    if (code != current()) continue;
    if (!has_constants_) {
      if (!code->variants.empty()) throw InputError("the inputs have other shapes than the model declares");
      publish({.variants = {specializer_.load_reserved()}});
      continue;
    }
    try {
      add_variant(sample, call.inputs);
    } catch (const CannotSpecialize& failure) {
      if (!failure.may_be_bad_call) {
        give_up(failure, nullptr);
        continue;
      }
      // If the host refuses the call too, the user gets its error, and nothing changes.
      std::shared_ptr<Runner> fallback = host_.open_fallback(piece_);
      fallback->run(call);
      return give_up(failure, std::move(fallback));
    }
  }
}

bool Part::run_with(const Code& code, const std::optional<Sample>& sample, const Call& call) {
  for (const Variant& variant : code.variants) {
    if (!sample) break;
    const std::optional<Variant::Binding> bound = variant.bind(*sample, deciding_, call.inputs);
    if (!bound) continue;
    host_.run(*variant.module, bound->call_sizes, bound->inputs, call);
    note_met(variant, *sample);
    return true;
  }
  if (code.rest != nullptr) code.rest->run(call);
  return code.rest != nullptr;
}

void Part::note_met(const Variant& variant, const Sample& sample) {
  MetTasks* met = host_.met_tasks();
  if (met == nullptr) return;
  const api::HostGuard guard;
  try {
    met->note(piece_, deciding_, variant.pattern, sample);
  } catch (const InputError& error) {
    host_.warn(
        fmt::format("the workload lacks some sizes of {}: {}", piece_.title(), printable(error.what())));
  }
}

void Part::add_variant(const std::optional<Sample>& sample, std::span<const ArrayView> inputs) {
  if (!sample) throw CannotSpecialize("a large input decides a shape", {}, true);
  Code code = *current();
  Kin kin;
  for (const Variant& each : code.variants) {
    if (each.pattern.form == sample->form) kin.push_back(&each);
  }
  Variant variant = specializer_.variant_for(*sample, inputs, kin);
  if (!variant.bind(*sample, deciding_, inputs))
    throw CannotSpecialize("its code does not take these sizes", {}, true);
  std::erase_if(code.variants,
                [&](const Variant& old) { return old.samples.front() == variant.samples.front(); });
  if (code.variants.size() == kMostVariants)
    throw CannotSpecialize("its calls are of too many kinds", {}, false);
  code.variants.insert(code.variants.begin(), std::move(variant));
  publish(std::move(code));
}

void Part::give_up(const CannotSpecialize& failure, std::shared_ptr<Runner> fallback) {
  const std::vector<graph::SourceNode>& nodes = piece_.model.graph.nodes;
  const auto blamed =
      std::ranges::count_if(nodes, [&](const auto& node) { return failure.blamed.contains(node.name); });
  if (blamed == 0 || blamed == std::ssize(nodes) || depth_ == kDeepestChain) {
    Code code = *current();
    code.rest = fallback != nullptr ? std::move(fallback) : host_.open_fallback(piece_);
    host_.warn(fmt::format("ONNX Runtime runs {}{}: {}", piece_.title(),
                           code.variants.empty() ? "" : " at new sizes", failure.what()));
    return publish(std::move(code));
  }
  publish({.rest = std::make_shared<Chain>(piece_, failure.blamed, host_, depth_)});
  if (MetTasks* met = host_.met_tasks()) met->forget(piece_);
  host_.warn(fmt::format("ONNX Runtime runs {} of the {}: {}", blamed, piece_.title(), failure.what()));
}

}  // namespace autotune::parts
