#include "workload/t1/t1.h"

#include <fmt/core.h>

#include <algorithm>

#include "support/formula.h"
#include "support/syntax.h"
#include "support/text.h"
#include "task/kernel_fields.h"
#include "task/knobs.h"
#include "workload/t1/members.h"
#include "workload/t1/parameters.h"

namespace autotune {
namespace t1 {
namespace {

namespace fs = std::filesystem;

constexpr const char* kAxes[] = {"X", "Y", "Z"};

// "float4" is four of float32.
std::pair<std::string, int64_t> element_of(const std::string& type) {
  for (const auto& [theirs, ours] : {std::pair("half", "float16"),
                                     {"float", "float32"},
                                     {"double", "float64"},
                                     {"bool", "uint8"},
                                     {"char", "int8"},
                                     {"uchar", "uint8"},
                                     {"short", "int16"},
                                     {"ushort", "uint16"},
                                     {"int", "int32"},
                                     {"uint", "uint32"},
                                     {"long", "int64"},
                                     {"ulong", "uint64"}}) {
    for (const int64_t lanes : {1, 2, 3, 4, 8, 16}) {
      // T1's int8 and int16 count bits.
      const bool counts_bits = lanes >= 8 && std::string_view(theirs).ends_with("int");
      if (!counts_bits && type == theirs + (lanes > 1 ? std::to_string(lanes) : "")) return {ours, lanes};
    }
  }
  return {type, 1};
}

class Translator {
 public:
  Translator(const Json& problem, fs::path folder)
      : space_(required(problem, "ConfigurationSpace")),
        kernel_(required(problem, "KernelSpecification")),
        folder_(std::move(folder)) {}

  Task translate() {
    within("ConfigurationSpace", [&] { add_space(); });
    within("KernelSpecification", [&] {
      add_source();
      if (is_among(word(kernel_, "Language"), {"cuda", "opencl"})) add_launch();
      add_arguments();
    });
    Task task = make_task(task_, folder_);
    // Which Defaults can be kept shows only in the space.
    if (const std::optional<Config> usual = default_config(parameters_, *task.kernel->space, notes_);
        usual && task_.find("default") == nullptr)
      task = make_task(task_.set("default", *usual), folder_);
    task.notes.insert(task.notes.begin(), notes_.begin(), notes_.end());
    return task;
  }

 private:
  void add_space() {
    parameters_ = read_parameters(space_, notes_);
    Json knobs = Json::object();
    for (const Parameter& parameter : parameters_) knobs.set(parameter.name, parameter.values);
    Json constraints = Json::array();
    for (const Json& condition : listed(member(&space_, "Conditions")))
      constraints.push_back(
          within("Conditions", [&] { return expression_of(required(condition, "Expression")); }));
    task_.set("knobs", knobs).set("constraints", constraints);
    add_allowed_defaults();
  }

  // A space may be so tight that only they lead into it.
  void add_allowed_defaults() {
    Json wanted = Json::object();
    std::vector<std::string> names;
    for (const Parameter& parameter : parameters_) {
      if (parameter.values.as_array().empty()) return;
      wanted.set(parameter.name, parameter.usual.value_or(parameter.values.as_array().front()));
      names.push_back(parameter.name);
    }
    std::vector<const Json*> values;
    for (const auto& [name, value] : wanted.as_object()) values.push_back(&value);
    const auto holds = [&](const Json& text) {
      return within("Conditions", [&] { return Formula(text.as_string(), names).holds(values); });
    };
    if (std::ranges::all_of(task_.at("constraints").as_array(), holds)) task_.set("default", wanted);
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
    for (const Json& option : listed(member(&kernel_, "CompilerOptions"))) {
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

  // KTT's older files list Modifiers, which it applies to the sizes in turn.
  std::string launch_size(const std::string& key, const std::string& axis) const {
    const Json* given = member(member(&kernel_, key), axis);
    std::string size = given != nullptr ? expression_of(*given) : "1";
    for (const Json& modifier : listed(member(&kernel_, "Modifiers"))) {
      if (word(modifier, "Type") + "size" != lower_case(key) ||
          word(modifier, "Dimension") != lower_case(axis))
        continue;
      const std::string action = word(modifier, "Action");
      if (!is_among(action, {"add", "subtract", "multiply", "divide", "divideceil"}))
        refuse_field("Modifiers", fmt::format("there is no Action \"{}\"", printable(action)));
      const char* sign = action == "add"        ? "+"
                         : action == "subtract" ? "-"
                         : action == "multiply" ? "*"
                         : action == "divide"   ? "//"
                                                : "/";
      size = fmt::format("{}(({}) {} ({}))", action == "divideceil" ? "ceil" : "", size, sign,
                         text_of(required(modifier, "Parameter")));
    }
    return size;
  }

  // Where there is a ProblemSize, the file follows Kernel Tuner, and its GlobalSize is often stale.
  void add_launch() {
    const Json::Array problem = listed(member(&kernel_, "ProblemSize"));
    const bool counts_threads = word(kernel_, "GlobalSizeType", word(kernel_, "Language")) == "opencl";
    Json grid = Json::array();
    Json block = Json::array();
    for (size_t d = 0; d < std::size(kAxes); ++d) {
      const auto size = [&](const std::string& key) { return launch_size(key, kAxes[d]); };
      const std::string parameter = "block_size_" + lower_case(kAxes[d]);
      const std::string threads =
          !problem.empty() && std::ranges::count(parameters_, parameter, &Parameter::name) > 0
              ? parameter
              : size("LocalSize");
      block.push_back(threads);
      if (problem.empty()) {
        required(kernel_, "GlobalSize");
        grid.push_back(counts_threads ? fmt::format("ceil(({}) / ({}))", size("GlobalSize"), threads)
                                      : size("GlobalSize"));
        continue;
      }
      std::vector<std::string> divisors;
      for (const Json& divisor : listed(member(&kernel_, std::string("GridDiv") + kAxes[d])))
        divisors.push_back("(" + expression_of(divisor) + ")");
      grid.push_back(d >= problem.size() ? "1"
                                         : fmt::format("ceil(({}) / ({}))", expression_of(problem[d]),
                                                       divisors.empty() ? threads : joined(divisors, " * ")));
    }
    task_.set("grid", grid).set("block", block);
    if (word(kernel_, "SharedMemory", "0") != "0" && word(kernel_, "Language") == "cuda")
      task_.set("shared_bytes", expression_of(required(kernel_, "SharedMemory")));
  }

  // Nothing unless it is a whole number where each parameter's name means the list of its values.
  std::optional<int64_t> size_over_all_values(const std::string& text) const {
    const Json problem = listed(member(&kernel_, "ProblemSize"));
    std::vector<std::string> names = {"ProblemSize"};
    std::vector<const Json*> values = {&problem};
    for (const Parameter& parameter : parameters_) {
      names.push_back(parameter.name);
      values.push_back(&parameter.values);
    }
    const Formula formula(text, names);
    try {
      return formula.whole_number(values);
    } catch (const InputError&) {
      return std::nullopt;
    }
  }

  void work_out_lists(Syntax& syntax) const {
    const bool takes_list = syntax.kind == Syntax::Kind::kCall || syntax.kind == Syntax::Kind::kElement;
    if (takes_list && !syntax.operands.empty() && syntax.operands[0].kind == Syntax::Kind::kName) {
      if (const std::optional<int64_t> size = size_over_all_values(to_string(syntax)))
        syntax = parse_expression(std::to_string(*size));
    }
    for (Syntax& operand : syntax.operands) work_out_lists(operand);
  }

  // To Kernel Tuner a parameter's name means the list of its values, as in max(tile). Where that makes no
  // sense, it means the config's value.
  Json elements_of(const Json& argument) const {
    return within("Size", [&]() -> Json {
      const std::string text = expression_of(required(argument, "Size"));
      if (const std::optional<int64_t> size = size_over_all_values(text)) return *size;
      Syntax syntax = parse_expression(text);
      work_out_lists(syntax);
      return to_string(syntax);
    });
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
      argument.set("value", expression_of(required(given, "DataSource")));
    } else if (fill == "binaryraw") {
      argument.set("file", locate(required(given, "DataSource").text()));
    } else {
      refuse_field("FillType", fmt::format("\"{}\" is not supported", printable(fill)),
                   "use Constant, Random, Generator or BinaryRaw");
    }
  }

  bool is_symbol(const Json& argument) const {
    return word(argument, "MemoryType") == "symbol" && word(kernel_, "Language") == "cuda";
  }

  Json argument_from(const Json& given, bool outputs_are_marked) const {
    const auto [dtype, lanes] = element_of(lower_case(required(given, "Type").text()));
    Json argument = Json::object({{"dtype", dtype}});
    if (const Json* name = member(&given, "Name"); name != nullptr && is_identifier(name->text()))
      argument.set("name", *name);
    const std::string memory = word(given, "MemoryType");
    if (!is_among(memory, {"scalar", "vector", "local", "symbol"}))
      refuse_field("MemoryType", fmt::format("\"{}\" is not supported", printable(memory)),
                   "use Scalar, Vector, Local or Symbol");
    // OpenCL has no symbols, so there it is passed like any argument.
    const bool is_one_value = memory == "scalar" || (memory == "symbol" && member(&given, "Size") == nullptr);
    if (is_one_value && !is_symbol(given)) {
      if (lanes == 1) return argument.set("value", required(given, "FillValue"));
      refuse_field("MemoryType",
                   fmt::format("a scalar of type {} is not supported", printable(word(given, "Type"))),
                   "pass a Vector of one element, or a Scalar for each number");
    }
    Json shape = Json::array({is_one_value ? Json(1) : elements_of(given)});
    if (lanes > 1)
      shape.push_back(lanes == 3 && word(kernel_, "Language") == "opencl" ? 4 : lanes);  // which pads them
    argument.set("shape", shape);
    if (memory == "local") return argument.set("role", "local");
    if (memory == "symbol") {
      if (is_symbol(given) && argument.find("name") == nullptr)
        refuse_field("Name", "a symbol needs the name that it has in the source");
      add_fill(given, argument);
      return is_symbol(given) ? argument.set("constant_memory", true) : argument;
    }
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

  // KTT's older files give each argument's position as its Order.
  Json::Array ordered_arguments() const {
    Json::Array given = listed(&required(kernel_, "Arguments"));
    const auto has_order = [](const Json& argument) { return member(&argument, "Order") != nullptr; };
    if (!std::ranges::all_of(given, has_order)) return given;
    std::ranges::stable_sort(given, {}, [](const Json& argument) {
      return within("Order", [&] { return required(argument, "Order").as_number(); });
    });
    return given;
  }

  void add_arguments() {
    const Json::Array given = ordered_arguments();
    const bool marked =
        std::ranges::any_of(given, [](const Json& argument) { return word(argument, "Output") == "1"; });
    Json::Array arguments;
    for (const Json& each : given) {
      arguments.push_back(within(fmt::format("argument {}", arguments.size() + 1),
                                 [&] { return argument_from(each, marked); }));
    }
    for (const Json& reference : listed(member(&kernel_, "ReferenceArguments"))) {
      within("ReferenceArguments", [&] { add_reference(reference, arguments); });
    }
    task_.set("arguments", arguments);
    Json passed = Json::array();
    for (size_t i = 0; i < given.size(); ++i) {
      const Json* name = arguments[i].find("name");
      if (!is_symbol(given[i]))
        passed.push_back(name != nullptr ? *name : Json(fmt::format("argument{}", i + 1)));
    }
    if (passed.as_array().size() < given.size()) pass_only(passed);
  }

  // Only a list of launches can leave out an argument.
  void pass_only(const Json& names) {
    Json launch = Json::object({{"arguments", names}});
    for (const char* key : {"entry", "grid", "block", "shared_bytes"}) {
      if (const Json* value = task_.find(key)) launch.set(key, *value);
      task_.erase(key);
    }
    task_.set("launches", Json::array({launch}));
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
  std::vector<Parameter> parameters_;
  std::vector<std::string> notes_;
  Json task_ = Json::object({{"op", "kernel"}});
};

}  // namespace
}  // namespace t1

bool is_t1(const Json& json) {
  return t1::member(&json, "ConfigurationSpace") != nullptr ||
         t1::member(&json, "KernelSpecification") != nullptr;
}

Task task_from_t1(const Json& problem, const std::filesystem::path& folder) {
  return t1::Translator(problem, folder).translate();
}

}  // namespace autotune
