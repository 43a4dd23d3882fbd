#include "workload/t1.h"

#include <fmt/core.h>

#include <algorithm>

#include "support/formula.h"
#include "support/text.h"
#include "task/knobs.h"

namespace autotune {
namespace {

namespace fs = std::filesystem;

constexpr const char* kAxes[] = {"X", "Y", "Z"};

// Null stands for absent.
const Json* member(const Json* object, std::string_view key) {
  if (object == nullptr || !object->is_object()) return nullptr;
  for (const auto& [name, value] : object->as_object()) {
    if (lower_case(name) == lower_case(key) && !value.is_null()) return &value;
  }
  return nullptr;
}

const Json& required(const Json& object, std::string_view key) {
  const Json* value = member(&object, key);
  if (value == nullptr) refuse_field(key, "this key is missing");
  return *value;
}

std::string word(const Json& object, std::string_view key, const std::string& fallback = {}) {
  const Json* value = member(&object, key);
  return value != nullptr ? lower_case(value->text()) : fallback;
}

Json::Array list(const Json* value) {
  return value == nullptr ? Json::Array() : value->is_array() ? value->as_array() : Json::Array{*value};
}

// "float4" is four of float32.
std::pair<std::string, int64_t> element_of(const std::string& type) {
  for (const auto& [theirs, ours] :
       {std::pair("half", "float16"), {"float", "float32"}, {"double", "float64"}}) {
    for (const int64_t lanes : {1, 2, 3, 4, 8, 16}) {
      if (type == theirs + (lanes > 1 ? std::to_string(lanes) : "")) return {ours, lanes};
    }
  }
  return {type == "bool" ? "uint8" : type == "int" || type == "uint" ? type + "32" : type, 1};
}

class Translator {
 public:
  Translator(const Json& problem, fs::path folder)
      : space_(required(problem, "ConfigurationSpace")),
        kernel_(required(problem, "KernelSpecification")),
        folder_(std::move(folder)) {}

  Json translate() {
    within("ConfigurationSpace", [&] { add_space(); });
    within("KernelSpecification", [&] {
      add_source();
      add_launch();
      add_arguments();
    });
    return task_;
  }

 private:
  void add_space() {
    Json knobs = Json::object();
    Json wanted = Json::object();
    for (const Json& parameter : list(&required(space_, "TuningParameters"))) {
      const std::string name = required(parameter, "Name").text();
      const Json::Array values = within(printable(name), [&] {
        return list(&value_lists_.emplace_back(Formula(required(parameter, "Values").text(), {}).evaluate()));
      });
      names_.push_back(name);
      knobs.set(name, values);
      const Json::Array given = list(member(&parameter, "Default"));
      if (!values.empty())
        wanted.set(name, !given.empty() && std::ranges::count(values, given[0]) > 0 ? given[0] : values[0]);
    }
    Json constraints = Json::array();
    std::vector<const Json*> at_default;
    for (const auto& [name, value] : wanted.as_object()) at_default.push_back(&value);
    bool default_is_allowed = at_default.size() == names_.size();
    for (const Json& condition : list(member(&space_, "Conditions"))) {
      const std::string text = required(condition, "Expression").text();
      constraints.push_back(text);
      default_is_allowed =
          default_is_allowed && within("Conditions", [&] { return Formula(text, names_).holds(at_default); });
    }
    task_.set("knobs", knobs).set("constraints", constraints);
    if (default_is_allowed) task_.set("default", wanted);
  }

  // Kernel Tuner also looks in the folder above and in the current one.
  std::string locate(const std::string& name) const {
    for (const fs::path& folder : {folder_, folder_ / "..", fs::current_path()}) {
      if (std::error_code error; fs::exists(folder / name, error))
        return fs::absolute(folder / name).lexically_normal().string();
    }
    return name;
  }

  void add_source() {
    Json options = Json::array();
    for (const Json& option : list(member(&kernel_, "CompilerOptions"))) {
      const bool is_foreign = word(kernel_, "Language") == "opencl" && option.text().starts_with("-std=c++");
      if (!trimmed(option.text()).empty() && !is_foreign) options.push_back(option.text());
    }
    if (member(&kernel_, "ProblemSize") != nullptr)
      options.push_back("-Dkernel_tuner=1");  // its kernels test for this
    task_.set("language", required(kernel_, "Language").text())
        .set("source", locate(required(kernel_, "KernelFile").text()))
        .set("entry", required(kernel_, "KernelName").text())
        .set("options", options);
  }

  // Where there is a ProblemSize, the file follows Kernel Tuner, and its GlobalSize is often stale.
  void add_launch() {
    const Json::Array problem = list(member(&kernel_, "ProblemSize"));
    const bool counts_threads = word(kernel_, "GlobalSizeType", word(kernel_, "Language")) == "opencl";
    Json grid = Json::array();
    Json block = Json::array();
    for (size_t d = 0; d < std::size(kAxes); ++d) {
      const auto size = [&](std::string_view key) {
        const Json* given = member(member(&kernel_, key), kAxes[d]);
        return given != nullptr ? given->text() : "1";
      };
      const std::string parameter = "block_size_" + lower_case(kAxes[d]);
      const std::string threads =
          !problem.empty() && std::ranges::count(names_, parameter) > 0 ? parameter : size("LocalSize");
      block.push_back(threads);
      if (problem.empty()) {
        required(kernel_, "GlobalSize");
        grid.push_back(counts_threads ? fmt::format("ceil(({}) / ({}))", size("GlobalSize"), threads)
                                      : size("GlobalSize"));
        continue;
      }
      std::vector<std::string> divisors;
      for (const Json& divisor : list(member(&kernel_, std::string("GridDiv") + kAxes[d])))
        divisors.push_back("(" + divisor.text() + ")");
      grid.push_back(d >= problem.size() ? "1"
                                         : fmt::format("ceil(({}) / ({}))", problem[d].text(),
                                                       divisors.empty() ? threads : joined(divisors, " * ")));
    }
    task_.set("grid", grid).set("block", block);
    if (word(kernel_, "SharedMemory", "0") != "0" && word(kernel_, "Language") == "cuda")
      task_.set("shared_bytes", required(kernel_, "SharedMemory"));
  }

  // In a size, a parameter's name means the list of its values.
  int64_t elements_of(const Json& argument) const {
    const Json problem = list(member(&kernel_, "ProblemSize"));
    std::vector<std::string> names = names_;
    std::vector<const Json*> values;
    for (const Json& each : value_lists_) values.push_back(&each);
    names.emplace_back("ProblemSize");
    values.push_back(&problem);
    return within("Size",
                  [&] { return Formula(required(argument, "Size").text(), names).whole_number(values); });
  }

  void add_fill(const Json& given, Json& argument) const {
    const std::string fill = word(given, "FillType", "constant");
    const Json* value = member(&given, "FillValue");
    if (fill == "constant") {
      argument.set("value", value != nullptr ? *value : Json(0));
    } else if (fill == "random") {
      argument.set("low", 0).set(
          "high", value != nullptr && value->is_number() && value->as_number() > 0 ? *value : Json(1));
    } else if (fill == "generator") {
      argument.set("value", required(given, "DataSource"));
    } else if (fill == "binaryraw") {
      argument.set("file", locate(required(given, "DataSource").text()));
    } else {
      refuse_field("FillType", fmt::format("\"{}\" is not supported", printable(fill)),
                   "use Constant, Random, Generator or BinaryRaw");
    }
  }

  Json argument_from(const Json& given, bool outputs_are_marked) const {
    const auto [dtype, lanes] = element_of(lower_case(required(given, "Type").text()));
    Json argument = Json::object({{"dtype", dtype}});
    if (const Json* name = member(&given, "Name"); name != nullptr && is_identifier(name->text()))
      argument.set("name", *name);
    const std::string memory = word(given, "MemoryType");
    if (memory == "scalar" && lanes == 1) return argument.set("value", required(given, "FillValue"));
    if (memory != "vector") {
      refuse_field(
          "MemoryType",
          fmt::format("{} of type {} is not supported", printable(memory), printable(word(given, "Type"))),
          "pass a Vector, or a Scalar of one number");
    }
    argument.set("shape",
                 lanes > 1 ? Json::array({elements_of(given), lanes}) : Json::array({elements_of(given)}));
    // A T1 result starts from its fill, and a kernel may leave some of it untouched.
    const bool is_result = outputs_are_marked ? word(given, "Output") == "1"
                                              : word(given, "AccessType", "readwrite") != "readonly";
    const bool is_written = is_result || word(given, "AccessType", "readonly") != "readonly";
    argument.set("role", is_written ? "inout" : "input");
    add_fill(given, argument);
    if (word(given, "MemType") == "constant" && word(kernel_, "Language") == "cuda" && !is_written)
      argument.set("constant_memory", true);
    return argument;
  }

  void add_arguments() {
    const Json::Array given = list(&required(kernel_, "Arguments"));
    const bool marked =
        std::ranges::any_of(given, [](const Json& argument) { return word(argument, "Output") == "1"; });
    Json::Array arguments;
    for (const Json& each : given) {
      arguments.push_back(within(fmt::format("argument {}", arguments.size() + 1),
                                 [&] { return argument_from(each, marked); }));
    }
    for (const Json& reference : list(member(&kernel_, "ReferenceArguments"))) {
      within("ReferenceArguments", [&] { add_reference(reference, arguments); });
    }
    task_.set("arguments", arguments);
  }

  void add_reference(const Json& reference, Json::Array& arguments) {
    const Json& name = required(reference, "TargetName");
    const auto target = std::ranges::find_if(
        arguments, [&](const Json& a) { return a.find("name") != nullptr && a.at("name") == name; });
    if (target == arguments.end())
      refuse_field("TargetName", "there is no argument " + printable(name.dump()));
    Json expected = Json::object();
    add_fill(reference, expected);
    if (expected.find("low") != nullptr) refuse_field("FillType", "a reference cannot be random");
    target->set("role", "inout")
        .set(expected.find("file") != nullptr ? "expected" : "expected_value",
             expected.as_object().front().second);
    if (const Json* threshold = member(&reference, "ValidationThreshold")) {
      const bool relative = word(reference, "ValidationMethod") == "sidebysiderelativecomparison";
      task_.set("tolerance", Json::object({{relative ? "relative" : "absolute", *threshold}}));
    }
  }

  const Json& space_;
  const Json& kernel_;
  fs::path folder_;
  std::vector<std::string> names_;
  std::vector<Json> value_lists_;
  Json task_ = Json::object({{"op", "kernel"}});
};

}  // namespace

bool is_t1(const Json& json) {
  return member(&json, "ConfigurationSpace") != nullptr || member(&json, "KernelSpecification") != nullptr;
}

Json task_from_t1(const Json& problem, const fs::path& folder) {
  return Translator(problem, folder).translate();
}

}  // namespace autotune
