// Index notation interpreted point by point, in float64, from a task's JSON definition.
//
// It shares only the parser with `ops`, and has just the operators and functions that random tasks use.
#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <map>
#include <string>
#include <vector>

#include "support/error.h"
#include "support/json.h"
#include "support/syntax.h"

namespace autotune::naive {

class Interpreter {
 public:
  struct Array {
    std::vector<int64_t> shape;
    std::vector<double> values;
  };

  explicit Interpreter(const Json& task) : task_(task) {}

  // Gives the last statement's tensor.
  Array run(const std::function<const std::vector<float>&()>& next_argument) {
    const std::vector<Assignment> statements = parse_assignments(task_.at("expression").as_string());
    for (const Assignment& statement : statements) {
      measure_inputs(statement.value);
      tensors_[statement.target.text];
    }
    for (const std::string& name : inputs_) {
      const std::vector<float>& values = next_argument();
      tensors_[name].values.assign(values.begin(), values.end());
    }
    for (const Assignment& statement : statements) tensors_[statement.target.text] = execute(statement);
    return tensors_[statements.back().target.text];
  }

 private:
  using Kind = Syntax::Kind;
  static constexpr double kInfinity = std::numeric_limits<double>::infinity();

  bool is_index(const Syntax& part) const {
    return part.kind == Kind::kName && task_.at("extents").find(part.text) != nullptr;
  }
  bool is_element(const Syntax& part) const {
    return part.kind == Kind::kSubscript || (part.kind == Kind::kName && !is_index(part));
  }
  int64_t extent_of(const std::string& index) const { return task_.at("extents").at(index).as_int(); }

  void add_indices(const Syntax& part) {
    if (is_index(part)) point_[part.text] = 0;
    for (const Syntax& operand : part.operands) add_indices(operand);
  }

  void each_point(const Assignment& statement, const std::function<void()>& visit) {
    point_.clear();
    add_indices(statement.target);
    add_indices(statement.value);
    bool more = std::ranges::all_of(point_, [&](const auto& index) { return extent_of(index.first) > 0; });
    while (more) {
      visit();
      more = false;
      for (auto& [index, position] : point_) {
        position = (position + 1) % extent_of(index);
        more = position != 0;
        if (more) break;
      }
    }
  }

  // Each index that raises it goes to its last position.
  int64_t largest(const Syntax& sum) {
    point_.clear();
    add_indices(sum);
    for (auto& [index, position] : point_) {
      const double before = value(sum);
      position = 1;
      position = value(sum) > before ? extent_of(index) - 1 : 0;
    }
    return static_cast<int64_t>(value(sum));
  }

  void measure_inputs(const Syntax& part) {
    for (const Syntax& operand : part.operands) measure_inputs(operand);
    if (!is_element(part)) return;
    if (!tensors_.contains(part.text)) inputs_.push_back(part.text);
    std::vector<int64_t>& shape = tensors_[part.text].shape;
    shape.resize(part.operands.size());
    const Json* given = task_.at("shapes").find(part.text);
    for (size_t d = 0; d < shape.size(); ++d) {
      shape[d] = given ? given->as_array()[d].as_int() : std::max(shape[d], largest(part.operands[d]) + 1);
    }
  }

  // Negative where an index is out of range.
  int64_t offset(const Syntax& element, const Array& array) const {
    int64_t offset = 0;
    for (size_t d = 0; d < array.shape.size(); ++d) {
      const auto index = static_cast<int64_t>(value(element.operands[d]));
      if (index < 0 || index >= array.shape[d]) return -1;
      offset = offset * array.shape[d] + index;
    }
    return offset;
  }

  double value(const Syntax& part, double fill = 0) const {
    if (part.kind == Kind::kNumber) return part.number;
    if (is_index(part)) return static_cast<double>(point_.at(part.text));
    if (is_element(part)) {
      const Array& array = tensors_.at(part.text);
      const int64_t at = offset(part, array);
      return at < 0 ? fill : array.values.at(at);
    }
    const std::string& op = part.text;
    const double a = value(part.operands[0]);
    if (op == "-" && part.kind == Kind::kUnary) return -a;
    if (op == "exp") return std::exp(a);
    if (op == "tanh") return std::tanh(a);
    if (op == "rsqrt") return 1 / std::sqrt(a);
    if (op == "abs") return std::abs(a);
    if (op == "relu") return std::max(a, 0.0);
    if (op == "where") return value(part.operands[a != 0 ? 1 : 2]);
    return combined(op, a, value(part.operands.at(1)));
  }

  static double combined(const std::string& op, double a, double b) {
    if (op == "+") return a + b;
    if (op == "-") return a - b;
    if (op == "*") return a * b;
    if (op == "/") return a / b;
    if (op == "**") return std::pow(a, b);
    if (op == "max") return std::max(a, b);
    if (op == "min") return std::min(a, b);
    if (op == "<=") return a <= b ? 1 : 0;
    if (op == ">") return a > b ? 1 : 0;
    bug("no naive form of " + op);
  }

  Array execute(const Assignment& statement) {
    const std::string op = statement.sign == "=" ? "+" : statement.sign.substr(0, statement.sign.size() - 1);
    const double identity = op == "+" ? 0 : op == "*" ? 1 : op == "max" ? -kInfinity : kInfinity;
    Array result;
    int64_t elements = 1;
    for (const Syntax& index : statement.target.operands)
      elements *= result.shape.emplace_back(extent_of(index.text));
    result.values.assign(elements, identity);
    each_point(statement, [&] {
      double& total = result.values[offset(statement.target, result)];
      total = combined(op, total, value(statement.value, identity));
    });
    return result;
  }

  const Json& task_;
  std::vector<std::string> inputs_;
  std::map<std::string, Array> tensors_;
  std::map<std::string, int64_t> point_;
};

}  // namespace autotune::naive
