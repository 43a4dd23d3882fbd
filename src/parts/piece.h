// Some nodes of a host's graph, as a model of their own, and the way in which whoever runs them is called.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "api/digest.h"
#include "api/module.h"

namespace autotune::parts {

using api::ArrayView;
using graph::Ints;
using NodeList = std::vector<size_t>;  // positions among a graph's nodes, rising

// The nodes are in order, have distinct names, and every value is among `declared`.
struct Piece {
  graph::SourceModel model;      // its initializers have no data
  api::ConstantViews constants;  // their bytes
  std::vector<std::shared_ptr<const std::string>> copies;

  // For when the host is about to free them.
  void copy_constants();
  // As "12 nodes from 'stem' to 'head'".
  std::string title() const;
};

// For a value that we add to a piece. A host's names are C strings, so none of them holds a zero.
inline std::string own_name(const std::string& text) { return text + '\0'; }

// Its inputs are what these nodes read from others, and its outputs what others read of theirs.
Piece piece_of(const Piece& whole, const NodeList& nodes);

struct Call {
  std::span<const ArrayView> inputs;
  // Gives the memory of an output. It is asked once for each.
  std::function<void*(size_t output, std::span<const int64_t> shape)> allocate;
  const autotune_threads* lender = nullptr;
};

// Any threads may call one at once.
class Runner {
 public:
  Runner() = default;
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;
  virtual ~Runner() = default;

  virtual void run(const Call& call) = 0;
};

}  // namespace autotune::parts
