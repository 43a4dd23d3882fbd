#include "measure/host_call.h"

#include <fmt/core.h>

#include <algorithm>

#include "support/text.h"

// Knobs are macros, so every name in these sources starts with "autotune_".
namespace autotune {
namespace {

constexpr int kLargestFortranRank = 15;

// An argument is cast to whatever the function takes, so an array may be rows, vectors or a reference.
constexpr const char* kCxxTools = R"(namespace {
template <class autotune_T, class autotune_V> autotune_T* autotune_typed(autotune_V autotune_p) { return (autotune_T*)autotune_p; }
#if __cplusplus >= 201103L
template <class autotune_P> struct autotune_as {
  static autotune_P autotune_from(void* autotune_p) { return (autotune_P)autotune_p; }
  template <class autotune_A> static autotune_P autotune_from(autotune_A* autotune_p) { return (autotune_P)*autotune_p; }
};
template <class autotune_P> struct autotune_as<autotune_P&> {
  static autotune_P& autotune_from(void* autotune_p) { return *(autotune_P*)autotune_p; }
};
template <class autotune_R, class... autotune_P, class... autotune_A>
autotune_R autotune_invoke(autotune_R (*autotune_f)(autotune_P...), autotune_A... autotune_a) {
  return autotune_f(autotune_as<autotune_P>::autotune_from(autotune_a)...);
}
template <unsigned autotune_N, class autotune_V, class autotune_R, class... autotune_P>
char (*autotune_single(autotune_V, autotune_R (*)(autotune_P...)))[sizeof...(autotune_P) == autotune_N ? 1 : -1] { return 0; }
#endif
}
)";

// The second is taken for an overloaded function, a template whose arguments are left to deduce, a function
// whose default arguments are used, and before C++11.
constexpr const char* kCxxLaunch =
    R"(#if __cplusplus >= 201103L
template <class autotune_V, class = decltype(autotune_single<{count}>(autotune_V(), {entry}))>
static void autotune_launch_{number}(autotune_V autotune_arguments, int) {{ (void)autotune_arguments; {store}autotune_invoke({entry}{cast}); }}
#endif
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wconversion"
#pragma GCC diagnostic ignored "-Wfloat-conversion"
#pragma GCC diagnostic ignored "-Wsign-conversion"
template <class autotune_V> static void autotune_launch_{number}(autotune_V autotune_arguments, long) {{ (void)autotune_arguments; {store}{entry}({typed}); }}
#pragma GCC diagnostic pop
)";

constexpr const char* kCxxWitness =
    R"(#if __cplusplus >= 201103L
template <class autotune_V, class autotune_F> autotune_F* autotune_pointer_{number}(autotune_V, autotune_F*);
template <class autotune_V> auto autotune_probe_{number}(autotune_V, int) -> decltype(autotune_pointer_{number}(autotune_V(), {entry}));
template <class autotune_V> int autotune_probe_{number}(autotune_V, long);
__attribute__((__used__)) decltype(autotune_probe_{number}(0, 0)) {witness};
#else
__attribute__((__used__)) __typeof__({entry})* {witness};
#endif
)";

// gfortran's, since release 8.
constexpr const char* kFortranDescriptor = R"(struct autotune_descriptor {
  void* base;
  long offset;
  unsigned long element_bytes;
  int version;
  signed char rank, type;
  short attribute;
  long span;
  struct { long stride, lower, upper; } axes[15];
};
)";

std::string_view element_type(DType dtype) {
  if (dtype == DType::kFloat16) return "_Float16";
  if (dtype == DType::kInt64) return "__INT64_TYPE__";
  return dtype == DType::kUInt64 ? "__UINT64_TYPE__" : c_type_of(dtype);
}

bool is_scalar(const KernelArgument& argument) { return argument.role == KernelArgument::Role::kScalar; }

// An array goes as void*.
std::string c_argument(const KernelInstance& instance, size_t position) {
  const KernelArgument& argument = instance.arguments[position];
  const std::string cast = is_scalar(argument) ? fmt::format("*({}*)", element_type(argument.dtype)) : "";
  return fmt::format("{}autotune_arguments[{}]", cast, position);
}

std::string store_of(const KernelInstance& instance, CallResult result) {
  return result == CallResult::kStored
             ? fmt::format("*(int*)autotune_arguments[{}] = ", instance.arguments.size())
             : "";
}

std::string entry_function(const std::string& body) {
  return fmt::format(
      "__attribute__((__visibility__(\"default\"))) void {0}(void* const*);\n"
      "void {0}(void* const* autotune_arguments) {{\n{1}}}\n",
      kLibraryEntry, body);
}

std::string line_mark() { return fmt::format("#line 1 \"{}\"\n", kCallFile); }

std::string c_call(const KernelInstance& instance, CallResult result) {
  std::string declarations = "#pragma GCC diagnostic ignored \"-Wredundant-decls\"\n";
  std::string body;
  for (const KernelInstance::Call& call : instance.calls) {
    // An `inline` function has no code of its own until it is also declared so.
    declarations += fmt::format("#if !defined({0}) && !defined({1})\nextern __typeof__({0}) {0};\n#endif\n",
                                call.entry, kUndeclaredEntry);
    std::vector<std::string> arguments;
    for (const size_t position : call.arguments) arguments.push_back(c_argument(instance, position));
    body += fmt::format("  {}{}({});\n", store_of(instance, result), call.entry, joined(arguments, ", "));
  }
  return declarations + entry_function(body);
}

std::string cxx_call(const KernelInstance& instance, CallResult result) {
  std::string text = kCxxTools;
  std::string body;
  for (size_t number = 0; number < instance.calls.size(); ++number) {
    std::string cast;
    std::vector<std::string> typed;
    for (const size_t position : instance.calls[number].arguments) {
      const KernelArgument& argument = instance.arguments[position];
      const std::string pointer =
          fmt::format("autotune_typed<{}>(autotune_arguments[{}])", element_type(argument.dtype), position);
      cast += ", " + (is_scalar(argument) ? pointer : c_argument(instance, position));
      typed.push_back((is_scalar(argument) ? "*" : "") + pointer);
    }
    text += fmt::format(fmt::runtime(kCxxLaunch), fmt::arg("entry", instance.calls[number].entry),
                        fmt::arg("number", number), fmt::arg("store", store_of(instance, result)),
                        fmt::arg("count", typed.size()), fmt::arg("cast", cast),
                        fmt::arg("typed", joined(typed, ", ")));
    body += fmt::format("  autotune_launch_{}(autotune_arguments, 0);\n", number);
  }
  return text + "extern \"C\" {\n" + entry_function(body) + "}\n";
}

// A task's last axis is the contiguous one, as Fortran's first is.
std::string descriptor_of(const KernelArgument& array, size_t position, int rank) {
  constexpr int kIntegerType = 1;
  constexpr int kRealType = 3;
  if (rank != 1 && rank != std::ssize(array.shape)) {
    throw InputError(fmt::format(
        R"("{}": the procedure takes an array of rank {}, and the task gives one of rank {}; give its "shape" {} extents)",
        array.name, rank, array.shape.size(), rank));
  }
  const std::vector<int64_t> extents =
      rank == 1 ? std::vector{array.elements()} : std::vector(array.shape.rbegin(), array.shape.rend());
  std::vector<std::string> axes;
  int64_t stride = 1;
  int64_t offset = 0;
  for (const int64_t extent : extents) {
    axes.push_back(fmt::format("{{{}, 1, {}}}", stride, extent));
    offset -= stride;
    stride *= extent;
  }
  return fmt::format(
      "&(struct autotune_descriptor){{autotune_arguments[{0}], {1}, {2}, 0, {3}, {4}, 0, {2}, {{{5}}}}}",
      position, offset, size_of(array.dtype), rank, is_float(array.dtype) ? kRealType : kIntegerType,
      joined(axes, ", "));
}

std::string_view take_until(std::string_view& text, char end) {
  const std::string_view taken = text.substr(0, text.find(end));
  text.remove_prefix(std::min(taken.size() + 1, text.size()));
  return taken;
}

void require_linkage(bool holds) {
  if (!holds) throw InputError("it is not known how the Fortran procedure is called", "tune the task again");
}

std::string probe_file(size_t argument) { return fmt::format("<autotune argument {}>", argument); }

// From "conversion from 'long int' to 'index' {aka 'int'} may change value", or Clang's like words.
std::optional<Parameter> converted_to(std::string_view warning) {
  if (!has(warning, "conversion") || !has(warning, "[-W") || !has(warning, " to '")) return std::nullopt;
  warning.remove_prefix(warning.find(" to '"));
  take_until(warning, '\'');
  std::string_view type = take_until(warning, '\'');
  if (warning.starts_with(" {aka '") || warning.starts_with(" (aka '")) {
    take_until(warning, '\'');
    type = take_until(warning, '\'');
  }
  const int bytes = has(type, "char")                          ? 1
                    : has(type, "short") || has(type, "16")    ? 2
                    : has(type, "long") || has(type, "double") ? 8
                                                               : 4;
  const auto dtype =
      dtype_with(has(lower_case(type), "float") || has(type, "double"), !has(type, "unsigned"), bytes);
  if (!dtype) return std::nullopt;
  return Parameter{.type = std::string(type), .form = Parameter::Form::kNumber, .element = *dtype};
}

}  // namespace

std::string conversion_probe(const KernelInstance& instance, size_t launch) {
  const KernelInstance::Call& call = instance.calls[launch];
  std::string text = R"(#pragma GCC diagnostic warning "-Wconversion"
#pragma GCC diagnostic warning "-Wfloat-conversion"
#pragma GCC diagnostic warning "-Wsign-conversion"
void autotune_conversions(void* autotune_p) {
)";
  // One call for each scalar. The others are constants that any type holds.
  for (size_t probed = 0; probed < call.arguments.size(); ++probed) {
    if (!is_scalar(instance.arguments[call.arguments[probed]])) continue;
    std::vector<std::string> arguments;
    for (const size_t position : call.arguments) {
      const KernelArgument& argument = instance.arguments[position];
      const std::string pointer = fmt::format("({}*)autotune_p", element_type(argument.dtype));
      arguments.push_back(!is_scalar(argument)         ? pointer
                          : arguments.size() == probed ? "*" + pointer
                                                       : fmt::format("({})1", element_type(argument.dtype)));
    }
    text += fmt::format("#line 1 \"{}\"\n{}({});\n", probe_file(probed), call.entry, joined(arguments, ", "));
  }
  return text + "}\n";
}

Signature probed_signature(const KernelInstance& instance, size_t launch, std::string_view warnings) {
  Signature signature;
  for (const size_t position : instance.calls[launch].arguments) {
    const KernelArgument& argument = instance.arguments[position];
    Parameter parameter{.passing = Parameter::Passing::kPointer};
    if (is_scalar(argument))
      parameter = {.passing = Parameter::Passing::kReference,
                   .form = Parameter::Form::kNumber,
                   .element = argument.dtype};
    for (std::string_view rest = warnings; !rest.empty();) {
      const std::string_view line = take_line(rest);
      if (line.starts_with(probe_file(signature.size()))) parameter = converted_to(line).value_or(parameter);
    }
    signature.push_back(parameter);
  }
  return signature;
}

std::string call_source(Language language, const KernelInstance& instance, CallResult result) {
  return line_mark() + (language == Language::kCxx ? cxx_call(instance, result) : c_call(instance, result));
}

std::string witness_name(size_t launch) { return fmt::format("autotune_function_{}", launch); }

std::string witness_source(Language language, const KernelInstance& instance) {
  const char* pattern = language == Language::kCxx
                            ? kCxxWitness
                            : "__attribute__((__used__)) static __typeof__({entry})* {witness};\n";
  std::string text = line_mark();
  for (size_t number = 0; number < instance.calls.size(); ++number) {
    text += fmt::format(fmt::runtime(pattern), fmt::arg("entry", instance.calls[number].entry),
                        fmt::arg("number", number), fmt::arg("witness", witness_name(number)));
  }
  return text;
}

std::string linkage_of(const std::string& symbol, const Signature& signature) {
  std::vector<std::string> ways;
  for (const Parameter& parameter : signature) {
    if (parameter.passing == Parameter::Passing::kDescriptor) {
      ways.push_back(fmt::format("rank{}", parameter.rank));
    } else {
      ways.emplace_back(parameter.passing == Parameter::Passing::kValue ? "value" : "ref");
    }
  }
  return fmt::format("{}({})", symbol, joined(ways, ","));
}

std::string fortran_call_source(const KernelInstance& instance, std::string_view linkage, CallResult result) {
  std::string declarations = kFortranDescriptor;
  std::string body;
  for (size_t number = 0; number < instance.calls.size(); ++number) {
    std::string_view rest = take_until(linkage, ' ');
    const std::string_view symbol = take_until(rest, '(');
    require_linkage(!symbol.empty() && std::ranges::all_of(symbol, [](unsigned char c) {
      return std::isalnum(c) != 0 || c == '_';
    }));
    std::string_view ways = take_until(rest, ')');
    std::vector<std::string> types;
    std::vector<std::string> arguments;
    for (const size_t position : instance.calls[number].arguments) {
      const KernelArgument& argument = instance.arguments[position];
      const std::string_view way = take_until(ways, ',');
      const int rank = way.starts_with("rank") ? parse_number<int>(way.substr(4)).value_or(0) : 0;
      require_linkage(way == "value" || way == "ref" || (rank >= 1 && rank <= kLargestFortranRank));
      types.emplace_back(way == "value" ? element_type(argument.dtype) : "void*");
      if (rank > 0) {
        arguments.push_back(descriptor_of(argument, position, rank));
      } else if (way == "ref" && is_scalar(argument)) {  // a copy, which the procedure may change
        arguments.push_back(
            fmt::format("&({}){{{}}}", element_type(argument.dtype), c_argument(instance, position)));
      } else {
        arguments.push_back(c_argument(instance, position));
      }
    }
    require_linkage(ways.empty());
    declarations += fmt::format("int autotune_procedure_{}({}) __asm__(\"{}\");\n", number,
                                types.empty() ? "void" : joined(types, ", "), symbol);
    body += fmt::format("  {}autotune_procedure_{}({});\n", store_of(instance, result), number,
                        joined(arguments, ", "));
  }
  return declarations + entry_function(body);
}

}  // namespace autotune
