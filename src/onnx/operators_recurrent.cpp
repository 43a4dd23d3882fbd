// Recurrent layers. The inputs of all times meet their weights in one product; the rest is a recurrence.

#include <algorithm>
#include <map>

#include "onnx/operators.h"
#include "onnx/recurrence.h"
#include "support/text.h"

namespace autotune::graph {
namespace {

using Ids = Expansion::Ids;

enum LayerInput : uint8_t { kX, kWeights, kRecurrent, kBias, kLengths, kFirstState, kPeepholes = 7 };

// An activation of a gate, with its parameters.
struct GateFunction {
  std::string op;
  std::map<std::string, double> parameters;
};

// One direction of a layer. Its values are matrices with a row for each sequence, or else single rows.
class Cell {
 public:
  Cell(Expansion& op, int64_t direction, std::vector<GateFunction> functions)
      : op(op),
        hidden(op.node.integer("hidden_size")),
        direction_(direction),
        functions_(std::move(functions)) {}

  // This direction's part of an input. That of one which is left out is absent.
  ValueId own(size_t input) const {
    if (!op.has(input)) return kAbsent;
    const ValueId all = op.cast(op.input(input), type());
    return op.reshape(op.slice(all, 0, direction_, direction_ + 1), part_of(op.shape(all), 1));
  }

  // A 16-bit layer rounds only its outputs.
  ElementType type() const { return arithmetic_type(op.type(op.input(kX)).dtype()); }

  ValueId gates(ValueId all, int64_t first, int64_t end, int64_t axis = -1) const {
    return all == kAbsent ? kAbsent : op.slice(all, axis, first * hidden, end * hidden);
  }
  ValueId gate(ValueId all, int64_t index) const { return gates(all, index, index + 1); }

  ValueId plus(ValueId a, ValueId b) const {
    return a == kAbsent || b == kAbsent ? std::max(a, b) : op.apply("Add", {a, b});
  }
  ValueId times(ValueId a, ValueId b) const {
    return a == kAbsent || b == kAbsent ? kAbsent : op.apply("Mul", {a, b});
  }
  ValueId one_minus(ValueId x) const { return op.apply("Sub", {op.scalar(1, type()), x}); }

  // What follows it reads rows by a time, which no task's tail can.
  ValueId product(ValueId x, ValueId weights, ValueId bias = kAbsent) const {
    return op.apply("Identity", {op.apply("Gemm", {x, weights, bias}, {{"transB", int64_t{1}}})});
  }

  ValueId activated(size_t function, ValueId x) const {
    const auto& [name, parameters] = functions_.at(function);
    const auto parameter = [&, &given = parameters](const char* key) {
      return op.scalar(given.at(key), type());
    };
    if (name == "Affine") return plus(times(x, parameter("alpha")), parameter("beta"));
    if (name == "ScaledTanh")
      return times(op.apply("Tanh", {times(x, parameter("beta"))}), parameter("alpha"));
    return op.apply(name, {x}, {parameters.begin(), parameters.end()});
  }

  ValueId clipped_and_activated(size_t function, ValueId x) const {
    if (!op.node.has("clip")) return activated(function, x);
    const double limit = op.node.real("clip");
    return activated(function, op.apply("Clip", {x, op.scalar(-limit, type()), op.scalar(limit, type())}));
  }

  Expansion& op;
  int64_t hidden;

 private:
  int64_t direction_;
  std::vector<GateFunction> functions_;
};

// From the states, the hidden one first, and each gate's term from the input, to the next states.
using CellStep = std::function<Ids(const Ids& states, const Ids& terms)>;

struct PreparedCell {
  ValueId bias = kAbsent;  // all that may be added to the inputs' product
  CellStep step;
};

struct LayerKind {
  int64_t gates;
  size_t states;
  std::vector<std::string> functions;  // by default
  PreparedCell (*prepare)(const Cell&);
};

ValueId both_biases(const Cell& cell, int64_t gates) {
  const ValueId bias = cell.own(kBias);
  return cell.plus(cell.gates(bias, 0, gates), cell.gates(bias, gates, 2 * gates));
}

PreparedCell simple_cell(const Cell& cell) {
  return {both_biases(cell, 1), [&cell, weights = cell.own(kRecurrent)](const Ids& states, const Ids& terms) {
            return Ids{cell.clipped_and_activated(0, cell.plus(terms[0], cell.product(states[0], weights)))};
          }};
}

// Its gates are update, reset and candidate.
PreparedCell gru_cell(const Cell& cell) {
  const bool resets_last = cell.op.node.integer("linear_before_reset", 0) != 0;
  const ValueId weights = cell.own(kRecurrent), bias = cell.own(kBias);
  const auto step = [=, &cell](const Ids& states, const Ids& terms) {
    const ValueId h = states[0];
    const ValueId sums = resets_last ? cell.product(h, weights, cell.gates(bias, 3, 6))
                                     : cell.product(h, cell.gates(weights, 0, 2, 0));
    const ValueId update = cell.clipped_and_activated(0, cell.plus(terms[0], cell.gate(sums, 0)));
    const ValueId reset = cell.clipped_and_activated(0, cell.plus(terms[1], cell.gate(sums, 1)));
    const ValueId past = resets_last ? cell.times(reset, cell.gate(sums, 2))
                                     : cell.product(cell.times(reset, h), cell.gates(weights, 2, 3, 0));
    const ValueId candidate = cell.clipped_and_activated(1, cell.plus(terms[2], past));
    return Ids{cell.plus(cell.times(cell.one_minus(update), candidate), cell.times(update, h))};
  };
  return {resets_last ? cell.gates(bias, 0, 3) : both_biases(cell, 3), step};
}

// Its gates are input, output, forget and candidate. As in ONNX Runtime, `clip` spares the memory.
PreparedCell lstm_cell(const Cell& cell) {
  const bool is_coupled = cell.op.node.integer("input_forget", 0) != 0;
  const ValueId weights = cell.own(kRecurrent), peepholes = cell.own(kPeepholes);
  const auto step = [=, &cell](const Ids& states, const Ids& terms) {
    const ValueId sums = cell.product(states[0], weights);
    const auto sum = [&](int64_t gate) { return cell.plus(terms[gate], cell.gate(sums, gate)); };
    const auto opening = [&](int64_t gate, ValueId memory) {
      return cell.clipped_and_activated(0,
                                        cell.plus(sum(gate), cell.times(cell.gate(peepholes, gate), memory)));
    };
    const ValueId input = opening(0, states[1]);
    const ValueId kept = cell.times(is_coupled ? cell.one_minus(input) : opening(2, states[1]), states[1]);
    const ValueId memory = cell.plus(kept, cell.times(input, cell.clipped_and_activated(1, sum(3))));
    const ValueId output = opening(1, memory);
    return Ids{cell.times(output, cell.activated(2, memory)), memory};
  };
  return {both_biases(cell, 4), step};
}

void infer_recurrent(Inference& op, const LayerKind& kind) {
  const bool batch_first = op.settle_integer("layout", 0) != 0;
  const Dim directions = op.settle_text("direction", "forward") == "bidirectional" ? 2 : 1;
  const Dims x = op.shape(kX, 3, 3);
  const Dim& batch = x[batch_first ? 0 : 1];
  const Dim hidden = op.settle_integer("hidden_size", op.shape(kRecurrent, 3, 3)[2].fixed());
  const Dims state = batch_first ? Dims{batch, directions, hidden} : Dims{directions, batch, hidden};
  std::vector<Dims> shapes = {x,
                              {directions, hidden * kind.gates, x[2]},
                              {directions, hidden * kind.gates, hidden},
                              {directions, hidden * kind.gates * 2},
                              {batch},
                              state};
  if (kind.states > 1) shapes.insert(shapes.end(), {state, {directions, hidden * 3}});
  require(op.node.inputs.size() <= shapes.size(), "it has more than {} inputs", shapes.size());
  for (size_t i = 0; i < shapes.size(); ++i) {
    if (!op.has(i) && i > kRecurrent) continue;
    op.require_same_shape(shapes[i], op.shape(i),
                          fmt::format("input '{}' has the shape {}, but needs {}", op.value(i).name,
                                      list_text(op.shape(i)), list_text(shapes[i])));
  }
  op.yield(batch_first ? Dims{batch, x[1], directions, hidden} : Dims{x[0], directions, batch, hidden});
  for (size_t i = 0; i < kind.states; ++i) op.yield(state);
}

// Those of all directions in turn. Each takes the next alpha and beta if it has a use for them.
std::vector<GateFunction> gate_functions(const Operation& node, const std::vector<std::string>& defaults) {
  constexpr double kRequired = NAN;
  static const std::vector<GateFunction> kKnown = {
      {"Sigmoid"},
      {"Tanh"},
      {"Relu"},
      {"Softsign"},
      {"Softplus"},
      {"LeakyRelu", {{"alpha", 0.01}}},
      {"ThresholdedRelu", {{"alpha", 1}}},
      {"Elu", {{"alpha", 1}}},
      {"HardSigmoid", {{"alpha", 0.2}, {"beta", 0.5}}},
      {"Affine", {{"alpha", 1}, {"beta", 0}}},
      {"ScaledTanh", {{"alpha", kRequired}, {"beta", kRequired}}}};
  const auto* names = node.has("activations")
                          ? std::get_if<std::vector<std::string>>(&node.attributes.at("activations"))
                          : &defaults;
  require(names != nullptr && names->size() >= defaults.size(), "it needs {} activations", defaults.size());
  std::vector<GateFunction> functions;
  std::map<std::string, size_t> taken;
  for (const std::string& name : *names) {
    const auto known =
        std::ranges::find(kKnown, lower_case(name), [](const GateFunction& f) { return lower_case(f.op); });
    require(known != kKnown.end(), "its activation '{}' is unknown", name);
    for (auto& [key, value] : functions.emplace_back(*known).parameters) {
      const Reals given = node.reals("activation_" + key, Reals());
      if (taken[key] < given.size()) value = given[taken[key]++];
      require(!std::isnan(value), "its activation {} has no {}", name, key);
    }
  }
  return functions;
}

// A column, or absent if every sequence is known to be whole.
ValueId sequence_lengths(Expansion& op, const Dim& times) {
  const ValueId lengths = op.optional_input(kLengths);
  if (lengths == kAbsent) return kAbsent;
  require(op.type(lengths) == DType::kInt32, "its sequences' lengths are of {}", name_of(op.type(lengths)));
  if (op[lengths].data &&
      std::ranges::all_of(op[lengths].data()->integers(), [&](int64_t n) { return n == times; }))
    return kAbsent;
  return op.reshape(op.within(lengths, 0, times, "a sequence's length"), op.shape(lengths) + Shape{1});
}

// `x` and the initial states have the batch second. Returns every hidden state, and then the last states.
// Beyond its length a sequence gives zeros, and an empty one ends with zeros, as in ONNX Runtime.
Ids run_direction(const Cell& cell, const LayerKind& kind, ValueId x, const Ids& initial, ValueId lengths,
                  bool backwards) {
  Expansion& op = cell.op;
  const Shape shape = op.shape(x);
  const PreparedCell prepared = kind.prepare(cell);
  const ValueId rows = op.reshape(x, {shape[0] * shape[1], shape[2]});
  const ValueId terms = op.reshape(cell.product(rows, cell.own(kWeights), prepared.bias),
                                   {shape[0], shape[1], kind.gates * cell.hidden});
  const ValueId zero = op.scalar(0, cell.type());

  Recurrence recurrence(op, shape[0], backwards, initial);
  Ids own_terms;
  for (int64_t gate = 0; gate < kind.gates; ++gate)
    own_terms.push_back(recurrence.now(cell.gate(terms, gate)));
  Ids next = prepared.step(recurrence.states(), own_terms);
  if (lengths == kAbsent) return recurrence.finish(next, next[0]);

  const ValueId is_within = op.apply("Less", {recurrence.time(), lengths});
  const ValueId output = op.apply("Where", {is_within, next[0], zero});
  for (size_t i = 0; i < next.size(); ++i)
    next[i] = op.apply("Where", {is_within, next[i], recurrence.states()[i]});
  Ids results = recurrence.finish(next, output);
  const ValueId has_steps = op.cast(lengths, DType::kBool);
  for (size_t i = 1; i < results.size(); ++i) results[i] = op.apply("Where", {has_steps, results[i], zero});
  return results;
}

void expand_recurrent(Expansion& op, const LayerKind& kind) {
  const ElementType type = op.type(op.input(kX));
  require_real(type);
  for (size_t i = 0; i < op.node.inputs.size(); ++i) {
    if (i == kLengths || !op.has(i)) continue;
    require(op.type(op.input(i)) == type, "its inputs are of two types, {} and {}", name_of(type),
            name_of(op.type(op.input(i))));
  }
  require(op.node.real("clip", 1) > 0, "its clip is not positive");
  const bool batch_first = op.node.integer("layout") != 0;
  const Ints batch_second = batch_first ? Ints{1, 0, 2} : Ints{0, 1, 2};
  const std::string direction = op.node.text("direction");
  const int64_t directions = direction == "bidirectional" ? 2 : 1;
  const std::vector<GateFunction> functions =
      gate_functions(op.node, directions == 2 ? kind.functions + kind.functions : kind.functions);

  const ElementType wide = arithmetic_type(type.dtype());
  const ValueId x = op.cast(op.transpose(op.input(kX), batch_second), wide);
  if (op.shape(x)[0] * op.shape(x)[1] == 0 || op.node.integer("hidden_size") == 0) {
    for (size_t i = 0; i <= kind.states; ++i) {
      if (op.wants(i)) op.yield(op.filled(0, type, op.shape(op.node.outputs[i])), i);
    }
    return;
  }
  const ValueId lengths = sequence_lengths(op, op.shape(x)[0]);
  const Shape state = {op.shape(x)[1], op.node.integer("hidden_size")};
  std::vector<Ids> parts(1 + kind.states);  // by output and direction
  for (int64_t d = 0; d < directions; ++d) {
    Ids initial;
    for (size_t i = kFirstState; i < kFirstState + kind.states; ++i) {
      initial.push_back(
          op.has(i) ? op.cast(op.reshape(op.slice(op.input(i), batch_first ? 1 : 0, d, d + 1), state), wide)
                    : op.filled(0, wide, state));
    }
    const Cell cell(op, d, part_of(functions, d * std::ssize(kind.functions)));
    const Ids results = run_direction(cell, kind, x, initial, lengths, d == 1 || direction == "reverse");
    for (size_t i = 0; i < parts.size(); ++i)
      parts[i].push_back(op.apply("Unsqueeze", {results[i], op.ints({-3})}));
  }
  for (size_t i = 0; i < parts.size(); ++i) {
    const ValueId whole =
        directions == 1 ? parts[i][0] : op.apply("Concat", parts[i], {{"axis", int64_t{-3}}});
    op.yield(i == 0 && batch_first ? op.transpose(whole, {2, 0, 1, 3})
             : i == 0              ? whole
                                   : op.transpose(whole, batch_second),
             i);
  }
}

OperatorRow recurrent_layer(std::string_view op, const std::string& attributes, const LayerKind& kind) {
  return expanded(
      op,
      "activation_alpha activation_beta activations clip direction=forward|reverse|bidirectional hidden_size "
      "layout=0|1" +
          attributes,
      [kind](Inference& node) { infer_recurrent(node, kind); },
      [kind](Expansion& node) { expand_recurrent(node, kind); });
}

}  // namespace

OperatorRows recurrent_operators() {
  return {
      recurrent_layer("RNN", "", {1, 1, {"Tanh"}, simple_cell}),
      recurrent_layer("GRU", " linear_before_reset", {3, 1, {"Sigmoid", "Tanh"}, gru_cell}),
      recurrent_layer("LSTM", " input_forget", {4, 2, {"Sigmoid", "Tanh", "Tanh"}, lstm_cell}),
  };
}

}  // namespace autotune::graph
