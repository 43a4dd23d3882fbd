#include "plan/plan.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <numeric>

#include "plan/ports.h"
#include "support/error.h"

namespace autotune {
namespace {

constexpr int64_t kLargestSize = int64_t{1} << 46;

void require(bool holds, std::string_view part, std::string_view problem) {
  if (!holds) throw InputError(fmt::format("malformed plan: {}: {}", part, problem));
}

bool is_size(int64_t value) { return value >= 0 && value <= kLargestSize; }

bool is_buffer(const Plan& plan, int32_t position) {
  return position >= 0 && position < std::ssize(plan.buffers);
}

bool is_formula_row(const Plan& plan, std::optional<FormulaId> row) {
  return !row || (*row >= 0 && *row < std::ssize(plan.sizing.formulas));
}

void validate_sizing(const Plan& plan) {
  const auto& [sizes, formulas, rules, buffer] = plan.sizing;
  require(formulas.size() >= sizes.size() && formulas.empty() == sizes.empty(), "sizes", "no rows");
  for (int64_t row = std::ssize(sizes); row < std::ssize(formulas); ++row) {
    const auto [op, a, b, c] = formulas[row];
    const int64_t third = op == FormulaOp::kSelect ? c : 0;
    require(op != FormulaOp::kSize && op <= FormulaOp::kSelect && std::min<int64_t>({a, b, third}) >= 0 &&
                std::max<int64_t>({a, b, third}) < row,
            "formula", "impossible operation");
  }
  for (const CallRule& rule : rules) require(is_formula_row(plan, rule.holds), "rule", "no such formula");
  require(!buffer || (is_buffer(plan, *buffer) &&
                      plan.buffers[*buffer].bytes == std::ssize(sizes) * size_of(DType::kInt64)),
          "sizes", "no buffer that fits them");
}

void validate(const Plan& plan, const Launch& launch) {
  require(is_formula_row(plan, launch.actual_items), launch.name, "no such formula");
  require(launch.image.empty() || launch.entry_offset < launch.image.size(), launch.name,
          "entry outside the code");
  require(is_size(launch.items) && is_size(launch.scratch_bytes) && is_size(launch.shared_bytes), launch.name,
          "impossible size");
  for (const auto& [x, y, z] : {launch.grid, launch.block}) {
    require(std::min({x, y, z}) >= 1 && is_size(std::max({x, y, z})), launch.name, "impossible extents");
  }
  for (const int32_t argument : launch.arguments)
    require(is_buffer(plan, argument), launch.name, "no such buffer");
  for (const int32_t symbol : launch.symbols) require(is_buffer(plan, symbol), launch.name, "no such buffer");
  for (const int32_t written : launch.written) {
    require(is_buffer(plan, written) && plan.buffers[written].contents == Contents::kDerived, launch.name,
            "it makes a buffer that is not derived");
  }
}

int64_t compared_bytes(const Check& check, const Buffer& found) {
  if (check.boxes.empty()) return found.bytes;
  const auto bytes_of = [&](const std::vector<int64_t>& shape) {
    return std::accumulate(shape.begin(), shape.end(), static_cast<double>(size_of(found.dtype)),
                           std::multiplies<double>());
  };
  require(bytes_of(check.shape) == static_cast<double>(found.bytes), "check", "wrong shape");
  int64_t bytes = 0;
  for (const auto& [origin, shape] : check.boxes) {
    bool is_inside = !shape.empty() && origin.size() == shape.size() && shape.size() == check.shape.size();
    for (size_t d = 0; is_inside && d < shape.size(); ++d)
      is_inside =
          is_size(origin[d]) && shape[d] > 0 && is_size(shape[d]) && origin[d] + shape[d] <= check.shape[d];
    require(is_inside, "check", "a box outside the tensor");
    bytes += static_cast<int64_t>(bytes_of(shape));
  }
  return bytes;
}

}  // namespace

void validate(const Plan& plan) {
  validate_sizing(plan);
  for (const Buffer& buffer : plan.buffers) {
    require(is_size(buffer.bytes) && is_formula_row(plan, buffer.actual_bytes), buffer.name,
            "impossible size");
    require(buffer.contents <= Contents::kInline && is_valid(buffer.dtype), buffer.name, "unknown contents");
    const bool has_value = buffer.contents == Contents::kScalar || buffer.contents == Contents::kInline;
    require(!has_value || std::ssize(buffer.value) == buffer.bytes, buffer.name, "impossible value");
    require(!buffer.initial || (buffer.contents == Contents::kComputed && is_buffer(plan, *buffer.initial) &&
                                plan.buffers[*buffer.initial].bytes == buffer.bytes),
            buffer.name, "impossible initial contents");
  }
  for (const Launch& launch : plan.setup) validate(plan, launch);
  for (const Launch& launch : plan.call) validate(plan, launch);
  for (const Check& check : plan.checks) {
    require(is_buffer(plan, check.found) && is_buffer(plan, check.expected), "check", "no such buffer");
    const Buffer& found = plan.buffers[check.found];
    const Buffer& expected = plan.buffers[check.expected];
    require(expected.dtype == DType::kFloat32 || expected.dtype == found.dtype, "check", "types differ");
    require(compared_bytes(check, found) * size_of(expected.dtype) == expected.bytes * size_of(found.dtype),
            "check", "sizes differ");
    require(std::ranges::all_of(check.shape, [](int64_t extent) { return extent > 0; }), "check",
            "empty shape");
  }
}

void validate(const Plan& plan, const Ports& ports) {
  validate(plan);
  const auto is_of = [&](int32_t buffer, Contents contents) {
    return is_buffer(plan, buffer) && plan.buffers[buffer].contents == contents &&
           !plan.buffers[buffer].constant;
  };
  std::set<int32_t> callers;
  for (const bool is_output : {false, true}) {
    for (const std::optional<int32_t> buffer : is_output ? ports.outputs : ports.inputs) {
      if (!buffer) continue;
      const bool is_state = ports.is_state(*buffer);
      if (is_state && is_output && std::ranges::count(ports.outputs, buffer) == 1) continue;
      const bool suits = ((is_output || is_state) && is_of(*buffer, Contents::kComputed)) ||
                         (!is_output && is_of(*buffer, Contents::kUploaded));
      require(suits && callers.insert(*buffer).second, "port", "no buffer of its own");
    }
  }
  for (const CallSize& size : plan.sizing.sizes) {
    require(!size.input || (*size.input >= 0 && *size.input < std::ssize(ports.inputs) &&
                            is_valid(size.dtype) && (!is_float(size.dtype) || size.dtype == DType::kFloat32)),
            size.name, "no input that gives it");
  }
  std::set<int32_t> in_call;
  for (const std::vector<Launch>* launches : {&plan.setup, &plan.call}) {
    for (const Launch& launch : *launches) {
      require(!launch.image.empty() && !launch.is_library && !launch.options, launch.name,
              "no generated code");
      for (const int32_t argument : launch.arguments) {
        const Buffer& buffer = plan.buffers[argument];
        const bool is_weight = buffer.constant && (buffer.contents == Contents::kUploaded ||
                                                   buffer.contents == Contents::kDerived);
        require(is_weight || is_of(argument, Contents::kComputed) || callers.contains(argument), buffer.name,
                "nothing fills it");
        require(launches == &plan.call ||
                    !(callers.contains(argument) || buffer.actual_bytes || argument == plan.sizing.buffer),
                launch.name, "setup needs a call's array or sizes");
        if (launches == &plan.call) in_call.insert(argument);
      }
    }
  }
  for (const auto& [buffer, message] : ports.assertions) {
    require(is_of(buffer, Contents::kComputed) && plan.buffers[buffer].bytes == sizeof(int32_t) &&
                in_call.contains(buffer) && !callers.contains(buffer),
            "assertion", "no flag");
  }
}

std::set<std::string> features_used(const std::vector<Launch>& launches) {
  std::set<std::string> features;
  for (const Launch& launch : launches) features.insert(launch.features.begin(), launch.features.end());
  return features;
}

Preparation preparation_for(const Plan& plan, const BufferKeys& held) {
  Preparation todo{.uses_buffer = std::vector<bool>(plan.buffers.size()),
                   .makes_buffer = std::vector<bool>(plan.buffers.size()),
                   .runs_setup = std::vector<bool>(plan.setup.size())};
  // Of derived buffers, one that only feeds another is not needed while that other is held.
  for (size_t i = 0; i < plan.buffers.size(); ++i) {
    todo.uses_buffer[i] = plan.buffers[i].contents != Contents::kDerived;
  }
  for (const Launch& launch : plan.call) {
    for (const int32_t argument : launch.arguments) todo.uses_buffer[argument] = true;
  }

  const auto is_lacking = [&](int32_t buffer) {
    return todo.makes_buffer[buffer] ||
           (todo.uses_buffer[buffer] && !held.contains(plan.buffers[buffer].key));
  };
  for (bool grew = true; grew;) {
    grew = false;
    for (size_t i = 0; i < plan.setup.size(); ++i) {
      const Launch& launch = plan.setup[i];
      if (todo.runs_setup[i] || std::ranges::none_of(launch.written, is_lacking)) continue;
      todo.runs_setup[i] = grew = true;
      for (const int32_t argument : launch.arguments) todo.uses_buffer[argument] = true;
      for (const int32_t written : launch.written)
        todo.uses_buffer[written] = todo.makes_buffer[written] = true;
    }
  }
  return todo;
}

bool has_needed_code(const Plan& plan, const BufferKeys& held) {
  const Preparation todo = preparation_for(plan, held);
  for (size_t i = 0; i < plan.setup.size(); ++i) {
    if (todo.runs_setup[i] && plan.setup[i].image.empty()) return false;
  }
  return true;
}

}  // namespace autotune
