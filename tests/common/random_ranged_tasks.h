// Random tasks whose sizes vary, and what the naive loops make of them at given sizes.
//
// A formula is worked out here from its text, in plain integers, so the algebra of `Dim` has no part in it.
#pragma once

#include <fmt/core.h>

#include <functional>

#include "common/naive.h"
#include "common/random_tasks.h"
#include "task/task.h"

namespace autotune {
namespace random_tasks {

inline int64_t number_at(const Syntax& formula, const SizeValues& sizes) {
  if (formula.kind == Syntax::Kind::kNumber) return static_cast<int64_t>(formula.number);
  if (formula.kind == Syntax::Kind::kName) return sizes.at(formula.text);
  const int64_t a = number_at(formula.operands.at(0), sizes);
  const int64_t b = number_at(formula.operands.at(1), sizes);
  if (formula.text == "//") return a / b;
  if (formula.text == "%") return a % b;
  return formula.text == "*" ? a * b : formula.text == "+" ? a + b : a - b;
}

using ExtentChange = std::function<Json(const Json& extent)>;

inline Json with_each_extent(const Json& field, const ExtentChange& change) {
  if (!field.is_array() && !field.is_object()) return change(field);
  Json changed = field.is_array() ? Json::array() : Json::object();
  if (field.is_array()) {
    for (const Json& extent : field.as_array()) changed.push_back(change(extent));
  } else {
    for (const auto& [index, extent] : field.as_object()) changed.set(index, change(extent));
  }
  return changed;
}

// Puts formulas in place of some of a fixed task's extents. Each reaches at least the number that it
// replaces, so that a window still fits at the upper ends.
class RangeMaker {
 public:
  RangeMaker(Random& random, Json definition) : random_(random), task_(std::move(definition)) {
    const std::string& op = task_.at("op").as_string();
    const bool takes_extreme =
        op == "compute" && task_.at("expression").as_string().find(" m") != std::string::npos;
    // The maximum or the mean of nothing is not finite, and what an epilogue makes of that is not compared.
    const bool may_be_infinite =
        takes_extreme || op == "reduce" || op == "max_pool" || op.starts_with("global");
    if (may_be_infinite && (op == "max_pool" || random.chance(0.5))) task_.set("epilogue", Json::array());
    may_be_empty_ = !may_be_infinite || task_.at("epilogue").as_array().empty();
    // Even with no extent of 0, a short window may lie wholly on padding.
    if (takes_extreme) task_.set("epilogue", Json::array());
    declare("shared", 3);
  }

  // It may have come out with no ranges.
  Json spelling() && {
    if (task_.find("batch_a") != nullptr) vary_broadcast();
    for (const char* key : {"batch", "m", "n", "k", "size", "shape", "extents"}) vary(key);
    if (task_.find("groups") == nullptr) vary("channels");
    if (task_.at("op") == Json("conv") && random_.chance(0.2)) {
      task_.set("pad", with_each_extent(task_.at("pad"), [&](const Json& pad) {
                  return random_.chance(0.5) ? Json(pad.dump() + " + shared % 2") : pad;
                }));
    }
    return task_.set("dims", dims_);
  }

 private:
  std::string declare(const std::string& name, int64_t most) {
    const int64_t least = may_be_empty_ && random_.chance(0.6) ? 0 : 1;
    dims_.set(name, Json::object({{"from", least}, {"to", std::max(most, least + 1)}}));
    return name;
  }

  std::string formula_reaching(int64_t extent) {
    const std::string own = fmt::format("s{}", dims_.as_object().size());
    switch (random_.below(may_be_empty_ ? 9 : 8)) {
      case 0:
      case 1: return "shared*" + declare(own, (extent + 2) / 3);
      case 2: return "shared + " + declare(own, extent - 3);
      case 3: return "(" + declare(own, 2 * extent) + " + 1)//2";
      case 8: return declare(own, extent + 3) + " - shared";
      default: return declare(own, extent);
    }
  }

  void vary(const char* key) {
    if (task_.find(key) == nullptr) return;
    const Json varied = with_each_extent(task_.at(key), [&](const Json& extent) {
      return random_.chance(0.5) ? Json(formula_reaching(extent.as_int())) : extent;
    });
    if (leaves_constants_fixed(Json(task_).set(key, varied))) task_.set(key, varied);
  }

  void vary_broadcast() {
    task_.erase("batch");
    Json varied = task_;
    Json::Array a = task_.at("batch_a").as_array();
    Json::Array b = task_.at("batch_b").as_array();
    const size_t d = random_.below(a.size());
    const std::string formula = formula_reaching(3);
    for (Json* extent : {&a[d], &b[d]}) {
      if (extent->as_int() > 1) *extent = formula;
    }
    if (leaves_constants_fixed(varied.set("batch_a", a).set("batch_b", b))) task_ = varied;
  }

  bool leaves_constants_fixed(Json task) const {
    try {
      make_task(task.set("dims", dims_));
      return true;
    } catch (const InputError& error) {
      if (std::string_view(error.what()).ends_with("a constant's shape cannot vary")) return false;
      bug(task.dump() + ": " + error.what());
    }
  }

  Random& random_;
  Json task_;
  Json dims_ = Json::object();
  bool may_be_empty_ = true;
};

}  // namespace random_tasks

// A spelling for make_task, with every field given. `fixed` makes the task whose extents it varies.
inline Json random_ranged_task(Random& random, const std::function<Json(Random&)>& fixed = random_task) {
  while (true) {
    Json spelling = random_tasks::RangeMaker(random, make_task(fixed(random)).definition).spelling();
    if (make_task(spelling).definition.find("dims") != nullptr) return spelling;
  }
}

// Of such a spelling. The ends and 1 are favoured.
inline SizeValues random_sizes(Random& random, const Json& spelling) {
  SizeValues sizes;
  for (const auto& [name, range] : spelling.at("dims").as_object()) {
    const int64_t least = range.at("from").as_int();
    const int64_t most = range.at("to").as_int();
    const double draw = random.uniform();
    sizes[name] = draw < 0.1 ? least : draw < 0.25 ? 1 : draw < 0.45 ? most : random.between(1, most);
  }
  return sizes;
}

// A task drops the sizes that its spelling declares and it does not need. This puts them back.
inline SizeValues all_declared(const Json& spelling, SizeValues sizes) {
  for (const auto& [name, range] : spelling.at("dims").as_object())
    sizes.emplace(name, range.at("to").as_int());
  return sizes;
}

// The spelling with numbers in place of its formulas. Some may be 0, so it suits only the naive loops.
inline Json definition_at(const Json& spelling, const SizeValues& sizes) {
  Json definition = spelling;
  definition.erase("dims");
  for (const char* key :
       {"batch", "batch_a", "batch_b", "m", "n", "k", "channels", "size", "pad", "shape", "extents"}) {
    if (spelling.find(key) == nullptr) continue;
    definition.set(key, random_tasks::with_each_extent(spelling.at(key), [&](const Json& extent) {
                     if (!extent.is_string()) return extent;
                     return Json(std::max<int64_t>(
                         random_tasks::number_at(parse_expression(extent.as_string()), sizes), 0));
                   }));
  }
  return definition;
}

// `values` has an entry for each tensor of `compute`, as from test_arguments(at_sizes(compute, sizes)). The
// result may be empty, or hold infinities and NaNs.
inline std::vector<double> naive_result_at(const Json& spelling, const SizeValues& sizes,
                                           const Compute& compute, const TensorValues& values) {
  TensorValues arguments;
  for (size_t i = 0; i < compute.tensors.size(); ++i) {
    if (compute.tensors[i].is_argument()) arguments.push_back(values.at(i));
  }
  return naive::result_of(definition_at(spelling, sizes), naive::Arguments(arguments));
}

}  // namespace autotune
