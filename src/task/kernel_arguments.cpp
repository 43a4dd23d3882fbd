#include "task/kernel_arguments.h"

#include <fmt/core.h>

#include <algorithm>

#include "support/hash.h"
#include "support/text.h"
#include "task/common_fields.h"
#include "task/kernel_fields.h"
#include "task/kernel_instance.h"
#include "task/knobs.h"

namespace autotune {
namespace {

using ArgumentRole = KernelArgument::Role;

constexpr size_t kMaxArguments = 64;

// The key holds the file's contents, not its place.
DataFile read_file_field(Fields& fields, std::string_view key, const KernelArgument& argument,
                         const Json& size) {
  return within(key, [&] {
    if (!argument.shape_formulas.empty())
      throw InputError("a file cannot fit a shape that depends on a knob",
                       "give the array its largest shape");
    const std::string path =
        fields.path(filled_in(fields.require(key).as_string(), macros_of(size))).string();
    const std::string contents = read_data_file(path, argument);
    bytes_in(contents, path, argument);
    fields.record(key, path, to_hex(hash_bytes(contents)));
    return DataFile{path, hash_bytes(contents)};
  });
}

Formula read_element_formula(Fields& fields, std::string_view key, const Json& size) {
  return within(key, [&] {
    Formula formula = formula_in(fields.require(key), {"i"}, size);
    const Json first = 0;
    formula.evaluate(std::array{&first});
    fields.record_plain(key, formula.text(), false);
    return formula;
  });
}

double read_bound(Fields& fields, std::string_view key, double fallback, const Json& size) {
  const Json* given = fields.find(key);
  const double value =
      given != nullptr ? within(key, [&] { return value_at_size(*given, size).as_number(); }) : fallback;
  fields.record_plain(key, value, value == fallback);
  return value;
}

void read_fill(Fields& fields, size_t position, KernelArgument& argument, const Json& size) {
  std::vector<std::string> given;
  for (const char* key : {"value", "file", "low", "high"}) {
    if (fields.find(key) != nullptr) given.emplace_back(key);
  }
  if (!given.empty() && argument.role == ArgumentRole::kOutput)
    refuse_field(given[0], "an output holds nothing before a call", "make its role inout");
  if (!given.empty() && argument.role == ArgumentRole::kLocal)
    refuse_field(given[0], "local memory holds nothing before a call");
  if (given.empty() && argument.role != ArgumentRole::kInput && argument.role != ArgumentRole::kInout) return;
  if (given.size() > 1 && given[0] != "low")
    refuse_field(given[1], fmt::format("it cannot go with \"{}\"", given[0]));
  if (fields.find("value") != nullptr) {
    argument.fill = read_element_formula(fields, "value", size);
  } else if (fields.find("file") != nullptr) {
    argument.fill = read_file_field(fields, "file", argument, size);
  } else {
    const bool whole = is_integer(argument.dtype);
    const double low = read_bound(fields, "low", whole ? 0 : -1, size);
    const double high = read_bound(fields, "high", whole ? 100 : 1, size);
    if (low >= high) refuse_field("high", "it must be above \"low\"");
    // Its usual range still tells it from scratch that is left unfilled.
    if (argument.role == ArgumentRole::kScratch) fields.record_plain("low", low, false);
    argument.fill = SeededData{position + 1, static_cast<float>(low), static_cast<float>(high)};
  }
}

void read_argument_shape(Fields& fields, KernelArgument& argument, const UserKernel& kernel) {
  Json::Array given = listed(fields.find("shape"));
  if (given.size() > kMaxRank)
    refuse_field("shape", fmt::format("it has {} dimensions; the most is {}", given.size(), kMaxRank));
  std::vector<Formula> extents;
  for (Json& extent : given) {
    if (!extent.is_string()) extent = whole_number("shape", extent, 1);
    extents.push_back(within("shape", [&] { return knob_formula(extent, kernel); }));
    if (extent.is_string()) extent = extents.back().text();
  }
  argument.shape = shape_at(extents, kernel.space->values(kernel.space->default_point()));
  if (std::ranges::any_of(extents, [](const Formula& extent) { return !extent.uses().empty(); }))
    argument.shape_formulas = std::move(extents);
  fields.record_plain("shape", given, false);
}

void read_scalar(Fields& fields, KernelArgument& argument, const UserKernel& kernel) {
  if (fields.find("value") == nullptr)
    refuse_field("shape", "this key is missing", "an array has a shape, and a scalar a value");
  fields.allow_only({"name", "role", "dtype", "value"});
  fields.choice("role", {"input"}, 0);
  argument.role = ArgumentRole::kScalar;
  argument.value = within("value", [&] { return knob_formula(fields.require("value"), kernel); });
  fields.record_plain("value", argument.value->text(), false);
  within("value", [&] { scalar_bytes(kernel, argument, kernel.space->default_point()); });
}

void read_expected(Fields& fields, KernelArgument& argument, const Json& size) {
  if (fields.find("expected_value") != nullptr)
    argument.expected = read_element_formula(fields, "expected_value", size);
  if (fields.find("expected") != nullptr)
    argument.expected = read_file_field(fields, "expected", argument, size);
  if (fields.find("check") != nullptr)
    argument.is_summed = fields.choice("check", {"elements", "sum"}, 0) == 1;
  if (argument.is_result() ||
      (!argument.is_summed && std::holds_alternative<std::monostate>(argument.expected)))
    return;
  refuse_field(argument.is_summed ? "check" : "expected",
               argument.role == ArgumentRole::kInput ? "an input is not checked"
                                                     : "an array with this role is not checked",
               "make its role output or inout");
}

KernelArgument read_argument(Fields& fields, size_t position, const UserKernel& kernel) {
  fields.allow_only({"name", "role", "dtype", "shape", "value", "file", "low", "high", "expected",
                     "expected_value", "check", "constant_memory"});
  KernelArgument argument{.name = fields.text("name", fmt::format("argument{}", position + 1))};
  if (!is_identifier(argument.name)) refuse_field("name", "it must be an identifier");
  argument.dtype = static_cast<DType>(fields.choice("dtype", dtype_names(), 0));
  if (fields.find("shape") == nullptr) {
    read_scalar(fields, argument, kernel);
    return argument;
  }
  constexpr ArgumentRole kRoles[] = {ArgumentRole::kInput, ArgumentRole::kOutput, ArgumentRole::kInout,
                                     ArgumentRole::kScratch, ArgumentRole::kLocal};
  argument.role = kRoles[fields.choice("role", {"input", "output", "inout", "scratch", "local"}, 0)];
  if (argument.role == ArgumentRole::kLocal && kernel.language != Language::kOpenCl) {
    refuse_field("role", "only OpenCL has local arguments",
                 kernel.language == Language::kCuda ? "give \"shared_bytes\" for dynamic shared memory"
                                                    : "a work array has the role scratch");
  }
  read_argument_shape(fields, argument, kernel);
  read_fill(fields, position, argument, kernel.size);
  read_expected(fields, argument, kernel.size);
  argument.constant_memory = fields.flag("constant_memory");
  if (argument.constant_memory &&
      (kernel.language != Language::kCuda || argument.role != ArgumentRole::kInput)) {
    refuse_field("constant_memory", "only an input of a CUDA kernel can be there");
  }
  return argument;
}

}  // namespace

void read_arguments(Fields& fields, UserKernel& kernel) {
  const Json::Array given = listed(&fields.require("arguments"));
  if (given.size() > kMaxArguments) refuse_field("arguments", fmt::format("the most is {}", kMaxArguments));
  fields.read_each("arguments", "argument", given, [&](Fields& own) {
    KernelArgument argument = read_argument(own, kernel.arguments.size(), kernel);
    if (std::ranges::count(kernel.arguments, argument.name, &KernelArgument::name) > 0)
      refuse_field("name", "an earlier argument has it too");
    kernel.arguments.push_back(std::move(argument));
  });
  if (std::ranges::none_of(kernel.arguments, &KernelArgument::is_result)) {
    refuse_field("arguments", "none is an output, so nothing could be checked",
                 "give one the role output or inout");
  }
}

}  // namespace autotune
