#include "task/kernel_truth.h"

#include <fmt/core.h>

#include <algorithm>

#include "ops/notation.h"
#include "support/syntax.h"
#include "support/text.h"
#include "task/common_fields.h"
#include "task/kernel_code.h"
#include "task/kernel_fields.h"
#include "task/kernel_instance.h"

namespace autotune {
namespace {

// Until a statement has assigned to an inout argument, its name means what it held before the call.
void rename_early_reads(Syntax& syntax, const std::set<std::string>& unassigned) {
  const bool is_read = syntax.kind == Syntax::Kind::kName || syntax.kind == Syntax::Kind::kSubscript;
  if (is_read && unassigned.contains(syntax.text)) syntax.text = name_before_call(syntax.text);
  for (Syntax& operand : syntax.operands) rename_early_reads(operand, unassigned);
}

const KernelArgument* argument_named(const UserKernel& kernel, const std::string& name) {
  const auto found = std::ranges::find_if(kernel.arguments, [&](const KernelArgument& a) {
    return a.name == name || name_before_call(a.name) == name;
  });
  return found != kernel.arguments.end() ? &*found : nullptr;
}

// Whether the reference may assign to it with no index.
bool takes_total(const KernelArgument& argument) {
  return argument.is_summed || (argument.elements() == 1 && argument.shape_formulas.empty());
}

void put_in_sizes(Syntax& syntax, const UserKernel& kernel) {
  const Json* size = syntax.kind == Syntax::Kind::kName ? kernel.size.find(syntax.text) : nullptr;
  if (size != nullptr && argument_named(kernel, syntax.text) == nullptr)
    syntax = parse_expression(size->dump());
  for (Syntax& operand : syntax.operands) put_in_sizes(operand, kernel);
}

// It is worked out in float64 if it assigns to an argument that float32 cannot hold.
Notation compile_reference(const std::string& text, const IndexExtents& extents, const UserKernel& kernel) {
  NotationSpec spec{.extents = extents};
  std::set<std::string> unassigned;
  for (const KernelArgument& argument : kernel.arguments) {
    spec.shapes[argument.name] = dims_of(argument.shape);
    if (argument.role != KernelArgument::Role::kInout) continue;
    spec.shapes[name_before_call(argument.name)] = dims_of(argument.shape);
    unassigned.insert(argument.name);
  }
  for (Assignment& statement : parse_assignments(text)) {
    put_in_sizes(statement.value, kernel);
    rename_early_reads(statement.value, unassigned);
    unassigned.erase(statement.target.text);
    const KernelArgument* target = argument_named(kernel, statement.target.text);
    if (target != nullptr && takes_total(*target) && statement.target.operands.empty())
      spec.shapes.erase(target->name);
    if (target != nullptr && (target->dtype == DType::kFloat64 || is_integer(target->dtype)))
      spec.dtype = DType::kFloat64;
    spec.text += to_string(statement) + "\n";
  }
  return compile_notation(spec);
}

// Ties the reference's tensors to the arguments, by name.
void bind_reference(Compute& reference, const UserKernel& kernel) {
  for (Tensor& tensor : reference.tensors) {
    const KernelArgument* argument = argument_named(kernel, tensor.name);
    if (argument == nullptr) {
      if (tensor.role != Role::kTemporary)
        throw InputError(fmt::format("there is no argument \"{}\"", tensor.name));
      continue;
    }
    if (argument->role == KernelArgument::Role::kScratch || argument->role == KernelArgument::Role::kLocal) {
      if (tensor.role == Role::kTemporary) continue;
      throw InputError(fmt::format("{} is a work array, which is neither an input nor checked", tensor.name),
                       "give it another role");
    }
    if (argument->name == tensor.name && argument->is_result() == tensor.is_argument()) {
      throw InputError(
          fmt::format(argument->is_result() ? fmt::runtime("it reads the output {} before assigning to it")
                                            : fmt::runtime("it assigns to the input {}"),
                      tensor.name),
          "make its role inout");
    }
    if (tensor.shape != dims_of(argument->shape) && !(takes_total(*argument) && tensor.shape.empty())) {
      throw InputError(fmt::format("it makes {} {}, and the argument is {}", tensor.name,
                                   shape_text(tensor.shape), shape_text(argument->shape)));
    }
    if (!tensor.is_argument()) tensor.role = Role::kOutput;
  }
}

double read_notation_reference(Fields& fields, UserKernel& kernel) {
  std::string text;
  for (const Json& statement : listed(fields.find("reference")))
    text += within("reference", [&] { return statement.as_string(); }) + "\n";
  IndexExtents extents;
  if (const Json* given = fields.find("extents")) {
    within("extents", [&] {
      for (const auto& [index, extent] : given->as_object())
        extents[index] = whole_number(index, value_at_size(extent, kernel.size), 1);
    });
    Json::Object numbers;
    for (const auto& [index, extent] : extents) numbers.emplace_back(index, extent.fixed());
    fields.record_plain("extents", numbers, extents.empty());
  }
  return within("reference", [&] {
    Notation notation = compile_reference(text, extents, kernel);
    bind_reference(notation.compute, kernel);
    kernel.reference = std::move(notation.compute);
    fields.record("reference", trimmed(text), notation.text);
    return notation.flops.at({});
  });
}

// They suit any compiler, unlike the others, which may be a GPU's or be what the function is to check.
std::vector<std::string> preprocessor_options(const std::vector<std::string>& options) {
  std::vector<std::string> kept;
  bool is_value = false;
  for (const std::string& word : options_with(options, {})) {
    const bool is_flag = !is_value && (word == "-isystem" || is_among(word.substr(0, 2), {"-I", "-D", "-U"}));
    if (is_value || is_flag) kept.push_back(word);
    is_value = is_flag && (word.size() == 2 || word == "-isystem");
  }
  return kept;
}

void read_function_code(Fields& fields, UserKernel& function) {
  if (fields.find("source") == nullptr) {
    for (const char* key : {"language", "files"}) {
      if (fields.find(key) != nullptr)
        refuse_field(key, "it needs a \"source\"", "without one, the function is in the kernel's own source");
    }
    if (fields.find("options") == nullptr) return;
    read_options(fields, function);
    fields.record_plain("options", function.options, false);  // even none differ from the kernel's
    return;
  }
  const std::string source = within("source", [&] { return fields.require("source").as_string(); });
  const auto usual = static_cast<size_t>(language_by_suffix(source).value_or(function.language));
  function.language = static_cast<Language>(fields.choice("language", language_names(), usual));
  fields.record_plain("language", language_names()[static_cast<size_t>(function.language)], false);
  if (fields.find("options") != nullptr) {
    read_options(fields, function);
  } else {
    function.options = preprocessor_options(function.options);
  }
  fields.record_plain("options", function.options, false);
  read_code(fields, function);
}

// What it leaves out is the kernel's.
std::shared_ptr<const UserKernel> read_function(Fields& task, const std::string& key,
                                                const UserKernel& kernel) {
  auto function = std::make_shared<UserKernel>(kernel);
  for (KernelArgument& argument : function->arguments) argument.expected = {};
  within(key, [&] {
    if (!task.require(key).is_object())
      throw InputError(fmt::format("expected an object, found {}", task.require(key).kind()),
                       R"(such as {"entry": "verify", "source": "verify.c"})");
    Fields fields(task.require(key), task.folder());
    std::vector<std::string> keys = {"entry", "source", "files", "language", "options", "arguments"};
    if (key == "reference") keys.insert(keys.end(), {"grid", "block", "shared_bytes", "launches"});
    fields.allow_only(keys);
    read_function_code(fields, *function);
    if (!runs_on_cpu(function->language) && key == "check")
      throw InputError("it runs on the host, so it must be in C, C++ or Fortran",
                       "give it a \"source\" of its own");
    if (!runs_on_cpu(function->language) && function->language != kernel.language)
      throw InputError("it must be in the kernel's language, or in C, C++ or Fortran");
    for (KernelArgument& argument : function->arguments)
      argument.constant_memory &= function->language == Language::kCuda;
    read_launches(fields, *function, /*names_arguments=*/true,
                  kernel.launches.size() == 1 ? kernel.launches.data() : nullptr);
    task.record(key, fields.definition(), fields.essentials());
  });
  return function;
}

void read_tolerance(Fields& fields, UserKernel& kernel) {
  const Json* given = fields.find("tolerance");
  if (given == nullptr) return;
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

}  // namespace

double read_truth(Fields& fields, UserKernel& kernel) {
  const Json* reference = fields.find("reference");
  const bool is_function = reference != nullptr && reference->is_object();
  // Both are copied from the kernel while it has no truth.
  auto reference_kernel = is_function ? read_function(fields, "reference", kernel) : nullptr;
  if (fields.find("check") != nullptr) kernel.check = read_function(fields, "check", kernel);
  kernel.reference_kernel = std::move(reference_kernel);
  read_tolerance(fields, kernel);
  return reference != nullptr && !is_function ? read_notation_reference(fields, kernel) : 0;
}

}  // namespace autotune
