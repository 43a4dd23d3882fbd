#include "task/kernel_operators.h"

#include <fmt/core.h>

#include <algorithm>

#include "ops/notation.h"
#include "support/files.h"
#include "support/syntax.h"
#include "support/text.h"
#include "task/common_fields.h"
#include "task/knobs.h"
#include "task/recorded.h"
#include "task/user_kernel.h"

namespace autotune {
namespace {

using ArgumentRole = KernelArgument::Role;

constexpr size_t kMaxArguments = 64;
constexpr double kMaxElements = 0x1p40;
const std::vector<std::string> kLanguages = {"c", "cuda", "opencl"};

Json::Array listed(const Json* given) {
  return given == nullptr ? Json::Array() : given->is_array() ? given->as_array() : Json::Array{*given};
}

Formula formula_in(const Json& given, const std::vector<std::string>& variables) {
  return {given.is_number() || given.is_bool() ? given.dump() : given.as_string(), variables};
}

double plain_number(Fields& fields, std::string_view key, double fallback) {
  const Json* given = fields.find(key);
  const double value = given != nullptr ? within(key, [&] { return given->as_number(); }) : fallback;
  fields.record_plain(key, value, value == fallback);
  return value;
}

// The key holds the file's contents, not its place.
DataFile read_file_field(Fields& fields, std::string_view key, const KernelArgument& argument) {
  return within(key, [&] {
    const std::string path = fields.path(fields.require(key).as_string()).string();
    const std::string contents = read_data_file(path, argument);
    bytes_in(contents, path, argument);
    fields.record(key, path, to_hex(hash_bytes(contents)));
    return DataFile{path, hash_bytes(contents)};
  });
}

Formula read_element_formula(Fields& fields, std::string_view key) {
  return within(key, [&] {
    Formula formula = formula_in(fields.require(key), {"i"});
    const Json first = 0;
    formula.evaluate(std::array{&first});
    fields.record_plain(key, formula.text(), false);
    return formula;
  });
}

void read_fill(Fields& fields, size_t position, KernelArgument& argument) {
  std::vector<std::string> given;
  for (const char* key : {"value", "file", "low", "high"}) {
    if (fields.find(key) != nullptr) given.emplace_back(key);
  }
  if (argument.role == ArgumentRole::kOutput) {
    if (!given.empty())
      refuse_field(given[0], "an output holds nothing before a call", "make its role inout");
    return;
  }
  if (given.size() > 1 && given[0] != "low")
    refuse_field(given[1], fmt::format("it cannot go with \"{}\"", given[0]));
  if (fields.find("value") != nullptr) {
    argument.fill = read_element_formula(fields, "value");
  } else if (fields.find("file") != nullptr) {
    argument.fill = read_file_field(fields, "file", argument);
  } else {
    const bool whole = is_integer(argument.dtype);
    const double low = plain_number(fields, "low", whole ? 0 : -1);
    const double high = plain_number(fields, "high", whole ? 100 : 1);
    if (low >= high) refuse_field("high", "it must be above \"low\"");
    argument.fill = SeededData{position + 1, static_cast<float>(low), static_cast<float>(high)};
  }
}

KernelArgument read_argument(Fields& fields, size_t position, const UserKernel& kernel) {
  fields.allow_only({"name", "role", "dtype", "shape", "value", "file", "low", "high", "expected",
                     "expected_value", "constant_memory"});
  KernelArgument argument{.name = fields.text("name", fmt::format("argument{}", position + 1))};
  if (!is_identifier(argument.name)) refuse_field("name", "it must be an identifier");
  argument.dtype = static_cast<DType>(fields.choice("dtype", dtype_names(), 0));
  if (fields.find("shape") == nullptr) {
    if (fields.find("value") == nullptr)
      refuse_field("shape", "this key is missing", "an array has a shape, and a scalar a value");
    fields.allow_only({"name", "role", "dtype", "value"});
    fields.choice("role", {"input"}, 0);
    argument.role = ArgumentRole::kScalar;
    argument.value = within(
        "value", [&] { return formula_in(fields.require("value"), kernel.space->variables().names()); });
    fields.record_plain("value", argument.value->text(), false);
    within("value", [&] { scalar_bytes(kernel, argument, kernel.space->default_point()); });
    return argument;
  }
  argument.role = static_cast<ArgumentRole>(fields.choice("role", {"input", "output", "inout"}, 0));
  argument.shape = shape_from("shape", listed(fields.find("shape")));
  if (product(argument.shape) > kMaxElements) refuse_field("shape", "it has more than 2^40 elements");
  fields.record_plain("shape", argument.shape, false);
  read_fill(fields, position, argument);
  if (fields.find("expected_value") != nullptr)
    argument.expected = read_element_formula(fields, "expected_value");
  if (fields.find("expected") != nullptr) argument.expected = read_file_field(fields, "expected", argument);
  if (!argument.is_result() && !std::holds_alternative<std::monostate>(argument.expected)) {
    refuse_field("expected", "an input is not checked", "make its role output or inout");
  }
  argument.constant_memory = fields.flag("constant_memory");
  if (argument.constant_memory &&
      (kernel.language != Language::kCuda || argument.role != ArgumentRole::kInput)) {
    refuse_field("constant_memory", "only an input of a CUDA kernel can be there");
  }
  return argument;
}

void read_arguments(Fields& fields, UserKernel& kernel) {
  const Json::Array given = listed(&fields.require("arguments"));
  if (given.size() > kMaxArguments) refuse_field("arguments", fmt::format("the most is {}", kMaxArguments));
  Json definitions = Json::array();
  Json essentials = Json::array();
  for (size_t i = 0; i < given.size(); ++i) {
    within(fmt::format("argument {}", i + 1), [&] {
      Fields own(given[i], fields.folder());
      KernelArgument argument = read_argument(own, i, kernel);
      if (std::ranges::count(kernel.arguments, argument.name, &KernelArgument::name) > 0)
        refuse_field("name", "an earlier argument has it too");
      kernel.arguments.push_back(std::move(argument));
      definitions.push_back(own.definition());
      essentials.push_back(own.essentials());
    });
  }
  if (std::ranges::none_of(kernel.arguments, &KernelArgument::is_result)) {
    refuse_field("arguments", "none is an output, so nothing could be checked",
                 "give one the role output or inout");
  }
  fields.record("arguments", definitions, essentials);
}

std::vector<Formula> read_sizes(Fields& fields, std::string_view key, const UserKernel& kernel) {
  const Json::Array given = listed(&fields.require(key));
  if (given.empty() || given.size() > 3) refuse_field(key, "give one to three sizes");
  std::vector<Formula> sizes;
  std::vector<std::string> texts;
  for (const Json& size : given) {
    within(key, [&] {
      sizes.push_back(formula_in(size, kernel.space->variables().names()));
      sizes.back().whole_number(kernel.space->values(kernel.space->default_point()));
    });
    texts.push_back(sizes.back().text());
  }
  fields.record_plain(key, texts, false);
  return sizes;
}

void read_launch(Fields& fields, UserKernel& kernel) {
  KernelLaunch& launch = kernel.launches.front();
  for (size_t i = 0; i < kernel.arguments.size(); ++i) launch.arguments.push_back(i);
  for (const char* key : {"grid", "block", "shared_bytes"}) {
    const bool applies = std::string_view(key) == "shared_bytes" ? kernel.language == Language::kCuda
                                                                 : kernel.language != Language::kC;
    if (!applies && fields.find(key) != nullptr)
      refuse_field(key,
                   fmt::format("it means nothing in {}", kLanguages[static_cast<size_t>(kernel.language)]));
  }
  if (kernel.language == Language::kC) return;
  launch.grid = read_sizes(fields, "grid", kernel);
  launch.block = read_sizes(fields, "block", kernel);
  if (fields.find("shared_bytes") != nullptr)
    launch.shared_bytes = read_sizes(fields, "shared_bytes", kernel).front();
}

// Until a statement has assigned to an inout argument, its name means what it held before the call.
void rename_early_reads(Syntax& syntax, const std::set<std::string>& unassigned) {
  const bool is_read = syntax.kind == Syntax::Kind::kName || syntax.kind == Syntax::Kind::kSubscript;
  if (is_read && unassigned.contains(syntax.text)) syntax.text = name_before_call(syntax.text);
  for (Syntax& operand : syntax.operands) rename_early_reads(operand, unassigned);
}

Notation compile_reference(const std::string& text, const IndexExtents& extents,
                           const std::vector<KernelArgument>& arguments) {
  NotationSpec spec{.extents = extents};
  std::set<std::string> unassigned;
  for (const KernelArgument& argument : arguments) {
    spec.shapes[argument.name] = argument.shape;
    if (argument.role != ArgumentRole::kInout) continue;
    spec.shapes[name_before_call(argument.name)] = argument.shape;
    unassigned.insert(argument.name);
  }
  for (Assignment& statement : parse_assignments(text)) {
    rename_early_reads(statement.value, unassigned);
    unassigned.erase(statement.target.text);
    spec.text += to_string(statement) + "\n";
  }
  return compile_notation(spec);
}

// Ties the reference's tensors to the arguments, by name.
void bind_reference(Compute& reference, const std::vector<KernelArgument>& arguments) {
  for (Tensor& tensor : reference.tensors) {
    const auto argument = std::ranges::find_if(arguments, [&](const KernelArgument& a) {
      return a.name == tensor.name || name_before_call(a.name) == tensor.name;
    });
    if (argument == arguments.end()) {
      if (tensor.role != Role::kTemporary)
        throw InputError(fmt::format("there is no argument \"{}\"", tensor.name));
      continue;
    }
    if (argument->name == tensor.name && argument->is_result() == tensor.is_argument()) {
      throw InputError(
          fmt::format(argument->is_result() ? fmt::runtime("it reads the output {} before assigning to it")
                                            : fmt::runtime("it assigns to the input {}"),
                      tensor.name),
          "make its role inout");
    }
    if (tensor.shape != argument->shape) {
      throw InputError(fmt::format("it makes {} {}, and the argument is {}", tensor.name,
                                   shape_text(tensor.shape), shape_text(argument->shape)));
    }
    if (!tensor.is_argument()) tensor.role = Role::kOutput;
  }
}

// The operations of the reference, if there is one.
double read_truth(Fields& fields, UserKernel& kernel) {
  if (const Json* given = fields.find("tolerance")) {
    within("tolerance", [&] {
      const Json both =
          given->is_number() ? Json::object({{"absolute", *given}, {"relative", *given}}) : *given;
      Fields own(both);
      own.allow_only({"absolute", "relative"});
      kernel.tolerance = {plain_number(own, "absolute", 0), plain_number(own, "relative", 0)};
      if (std::min(kernel.tolerance->absolute, kernel.tolerance->relative) < 0)
        throw InputError("it cannot be negative");
      fields.record_plain("tolerance", own.definition(), false);
    });
  }
  if (fields.find("reference") == nullptr) return 0;
  std::string text;
  for (const Json& statement : listed(fields.find("reference")))
    text += within("reference", [&] { return statement.as_string(); }) + "\n";
  IndexExtents extents;
  if (const Json* given = fields.find("extents")) {
    within("extents", [&] {
      for (const auto& [index, extent] : given->as_object()) extents[index] = whole_number(index, extent, 1);
    });
    fields.record_plain("extents", Json::Object(extents.begin(), extents.end()), extents.empty());
  }
  return within("reference", [&] {
    Notation notation = compile_reference(text, extents, kernel.arguments);
    bind_reference(notation.compute, kernel.arguments);
    kernel.reference = std::move(notation.compute);
    fields.record("reference", trimmed(text), notation.text);
    return notation.flops;
  });
}

Task read_kernel(Fields& fields) {
  auto kernel = std::make_shared<UserKernel>();
  kernel->language = static_cast<Language>(fields.choice("language", kLanguages));
  std::vector<std::string> include_folders;
  for (const Json& option : listed(fields.find("options"))) {
    kernel->options.push_back(within("options", [&] { return option.as_string(); }));
    if (kernel->options.back().starts_with("-I")) include_folders.push_back(kernel->options.back().substr(2));
  }
  fields.record_plain("options", kernel->options, kernel->options.empty());
  kernel->files = read_sources(fields, "source", /*headers=*/true, include_folders);
  fields.require("entry");
  const std::string entry = fields.text("entry", "");
  kernel->launches.push_back({.entry = entry});
  kernel->folder = std::filesystem::absolute(fields.folder() / ".").lexically_normal();
  if (!is_identifier(entry)) refuse_field("entry", "it must be the name of a function");
  kernel->space = read_knob_space(fields);
  read_arguments(fields, *kernel);
  read_launch(fields, *kernel);
  const double reference_flops = read_truth(fields, *kernel);
  // It only scales what is printed, so it is no part of the key.
  const Json* flops = fields.find("flops");
  if (flops != nullptr)
    fields.record("flops", within("flops", [&] { return std::max(flops->as_number(), 0.0); }), Json());
  return {.name = entry,
          .summary = fmt::format("{} kernel {} in {}", kLanguages[static_cast<size_t>(kernel->language)],
                                 entry, printable(kernel->files.front().name)),
          .flops = flops != nullptr ? std::max(flops->as_number(), 0.0) : reference_flops,
          .kernel = std::move(kernel)};
}

Task read_recorded(Fields& fields) {
  const SourceFile table = read_sources(fields, "table", /*headers=*/false).front();
  auto space = within("table: " + printable(table.name),
                      [&] { return std::make_shared<const RecordedSpace>(table.text); });
  return {.name = std::filesystem::path(table.name).stem().string(),
          .summary = fmt::format("{} recorded configs in {}", space->members().size(), printable(table.name)),
          .recorded = std::move(space)};
}

}  // namespace

std::vector<Operator> kernel_operators() {
  return {{"kernel",
           {"language", "source", "files", "entry", "options", "knobs", "constraints", "default", "arguments",
            "grid", "block", "shared_bytes", "reference", "extents", "tolerance", "flops"},
           read_kernel,
           /*has_tensors=*/false},
          {"recorded", {"table", "files"}, read_recorded, /*has_tensors=*/false}};
}

}  // namespace autotune
