// Which nodes of a host's graph we take, and in which parts.
//
// A part is connected, and no path leaves it and comes back, so the host can run it as one node. Within a
// part every shape follows from those of its inputs, and from the elements of a few small ones. So where data
// decides a shape, the part that makes that data ends, and another begins.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "parts/piece.h"

namespace autotune::parts {

enum class Take : uint8_t { kPaying, kAll };

using Reasons = std::map<std::string, std::string>;  // by a node's name

struct Claims {
  std::vector<NodeList> parts;
  std::vector<std::string> reasons;  // by node: why it is left, or nothing
};

// The model is as in a Piece.
Claims claims_on(const graph::SourceModel& model, Take take, const Reasons& excluded = {});

// The parts, and runs of the nodes that are left, each after those that it reads.
std::vector<NodeList> in_running_order(const graph::SourceGraph& graph, const Claims& claims);

// The values from outside these nodes, other than constants, whose elements decide a shape among them.
std::set<std::string> deciding_values(const graph::SourceGraph& graph, const NodeList& nodes);

// A line for each part, and one for each operator and reason of the nodes that are left.
std::string explanation_of(const graph::SourceGraph& graph, const Claims& claims);

}  // namespace autotune::parts
