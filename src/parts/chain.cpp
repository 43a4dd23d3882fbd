#include "parts/chain.h"

#include <map>

#include "parts/part.h"

namespace autotune::parts {

Chain::Chain(const Piece& piece, const Reasons& excluded, Host& host, int depth) {
  const graph::SourceGraph& graph = piece.model.graph;
  std::map<std::string, size_t> positions;
  const auto position_of = [&](const std::string& name) {
    if (positions.try_emplace(name, values_.size()).second) values_.push_back({graph.declared.at(name).type});
    return positions[name];
  };
  for (const graph::Declared& input : graph.inputs) position_of(input.name);
  for (size_t output = 0; output < graph.outputs.size(); ++output) {
    const size_t position = position_of(graph.outputs[output]);
    values_[position].output = output;
  }

  const Claims claims = claims_on(piece.model, host.take(), excluded);
  std::map<size_t, size_t> last_readers;
  for (const NodeList& nodes : in_running_order(graph, claims)) {
    Piece own = piece_of(piece, nodes);
    if (own.model.graph.outputs.empty()) continue;
    Link link;
    for (const graph::Declared& input : own.model.graph.inputs)
      last_readers[link.inputs.emplace_back(position_of(input.name))] = links_.size();
    for (const std::string& output : own.model.graph.outputs) link.outputs.push_back(position_of(output));
    link.runner = claims.reasons[nodes.front()].empty()
                      ? std::make_unique<Part>(std::move(own), host, depth + 1)
                      : host.open_fallback(own);
    links_.push_back(std::move(link));
  }
  for (const auto& [value, link] : last_readers) links_[link].last_read.push_back(value);
}

void Chain::run(const Call& call) {
  struct Held {
    Ints shape;
    Allocation memory{nullptr, std::free};
  };
  std::vector<Held> held(values_.size());
  std::vector<ArrayView> arrays(call.inputs.begin(), call.inputs.end());
  arrays.resize(values_.size());
  for (const Link& link : links_) {
    std::vector<ArrayView> inputs;
    for (const size_t value : link.inputs) inputs.push_back(arrays[value]);
    const auto allocate = [&](size_t output, std::span<const int64_t> shape) {
      const size_t value = link.outputs[output];
      const auto& [type, of_whole] = values_[value];
      held[value].shape.assign(shape.begin(), shape.end());
      if (!of_whole)
        held[value].memory =
            allocate_aligned(stored_bytes(type, graph::element_count(dims_of(held[value].shape))));
      void* data = of_whole ? call.allocate(*of_whole, shape) : held[value].memory.get();
      arrays[value] = {data, held[value].shape};
      return data;
    };
    link.runner->run({inputs, allocate, call.lender});
    for (const size_t value : link.last_read) held[value].memory.reset();
  }
}

}  // namespace autotune::parts
