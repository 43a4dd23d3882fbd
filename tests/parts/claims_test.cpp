#include "parts/claims.h"

#include <doctest/doctest.h>

#include "common/source_models.h"
#include "parts/node_graph.h"
#include "support/seeded.h"
#include "support/text.h"

namespace autotune::parts {
namespace {

using source_models::Sketch;

// Each part as its nodes' names.
std::vector<std::string> parts_in(const Piece& piece, Take take = Take::kAll) {
  std::vector<std::string> parts;
  for (const NodeList& nodes : claims_on(piece.model, take).parts) {
    std::string& names = parts.emplace_back();
    for (const size_t node : nodes) names += piece.model.graph.nodes[node].name;
  }
  return parts;
}

using Names = std::vector<std::string>;

TEST_CASE("a path through a node that is left divides a part") {
  Sketch sketch;
  sketch.input("x", {4}).node("Relu", {"x"}, "a").node("Foreign", {"a"}, "b").node("Add", {"a", "b"}, "c");
  CHECK(parts_in(sketch.piece({"c"})) == Names{"a", "c"});
}

TEST_CASE("a branch joins the part that reads it, however early it could run") {
  Sketch sketch;
  sketch.input("x", {4}).node("Relu", {"x"}, "a").node("Foreign", {"a"}, "b");
  sketch.node("Neg", {"x"}, "c").node("Add", {"b", "c"}, "d");
  CHECK(parts_in(sketch.piece({"d"})) == Names{"a", "cd"});
}

TEST_CASE("a part ends where data decides a shape, and not where a shape does") {
  Sketch sketch;
  sketch.input("x", {-1}).node("Relu", {"x"}, "a").node("Shape", {"a"}, "s", DType::kInt64);
  sketch.node("Reshape", {"a", "s"}, "b")
      .node("Cast", {"b"}, "n", DType::kInt64, {{"to", {graph::Attribute(7)}}});
  sketch.node("Expand", {"b", "n"}, "c");
  const Piece piece = sketch.piece({"c"});
  CHECK(parts_in(piece) == Names{"asbn", "c"});
  CHECK(deciding_values(piece.model.graph, {0, 1, 2, 3}).empty());
  CHECK(deciding_values(piece.model.graph, {4}) == std::set<std::string>{"n"});
}

TEST_CASE("what is left has its reason") {
  Sketch sketch;
  sketch.input("x", {4, 4})
      .node("Relu", {"x"}, "a")
      .node("Foreign", {"a"}, "b")
      .node("MatMul", {"b", "b"}, "c");
  sketch.node("Relu", {"c"}, "d", DType::kFloat32, {{"odd", {graph::Attribute(1)}}});
  const Piece piece = sketch.piece({"d"});
  CHECK(explanation_of(piece.model.graph, claims_on(piece.model, Take::kPaying)) ==
        "  took 1 node, from 'c' to 'c': 1 MatMul\n"
        "  left 1 Relu, such as 'd': its attribute 'odd' is unknown\n"
        "  left 1 Relu, such as 'a': its part has too little work to gain\n"
        "  left 1 Foreign, such as 'b': the operator is not covered\n");
}

Piece random_piece(Random& random, int nodes) {
  Sketch sketch;
  sketch.input("0", {4});
  for (int node = 1; node <= nodes; ++node) {
    const auto earlier = [&] { return std::to_string(random.below(node)); };
    sketch.node(random.below(4) == 0 ? "Foreign" : "Add", {earlier(), earlier()}, std::to_string(node));
  }
  return sketch.piece({std::to_string(nodes)});
}

TEST_CASE("the parts of any graph can run in some order, and no two could be one") {
  Random random(1);
  for (int round = 0; round < 300; ++round) {
    const Piece piece = random_piece(random, 30);
    const graph::SourceGraph& graph = piece.model.graph;
    const Claims claims = claims_on(piece.model, Take::kAll);
    std::map<size_t, size_t> turns;
    size_t turn = 0;
    for (const NodeList& nodes : in_running_order(graph, claims)) {
      for (const size_t node : nodes) turns[node] = turn;
      ++turn;
    }
    REQUIRE(turns.size() == graph.nodes.size());
    const std::vector<Edge> edges = edges_of(graph);
    NodeGroups groups(graph.nodes.size(), edges);
    for (const NodeList& part : claims.parts) {
      for (const size_t node : part) groups.merge(part.front(), node);
    }
    for (const Edge& edge : edges) {
      REQUIRE(turns[edge.from] <= turns[edge.to]);
      const bool joins_parts = claims.reasons[edge.from].empty() && claims.reasons[edge.to].empty() &&
                               turns[edge.from] != turns[edge.to];
      REQUIRE((!joins_parts || groups.has_detour(edge.from, edge.to)));
    }
  }
}

}  // namespace
}  // namespace autotune::parts
