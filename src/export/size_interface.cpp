#include "export/size_interface.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "export/c_text.h"
#include "support/text.h"

namespace autotune::exported {
namespace {

constexpr const char* kRangesDeclaration =
    R"(/* Their names and ranges, in that order. A null name ends the list. */
const autotune_range* @PREFIX@_ranges(void);

)";

constexpr const char* kRangesFunction = R"(
AT_EXPORT const autotune_range* @PREFIX@_ranges(void) {
  static const autotune_range ranges[] = @RANGES@;
  return ranges;
}
)";

constexpr const char* kShapesDeclaration = R"(typedef struct {
@MEMBERS@} @PREFIX@_shapes;
/* The arrays of a call at these sizes; one that is empty may be null in that call. It refuses the sizes that a call
   would, with AUTOTUNE_BAD_SIZE, and @WHY@ then says why. `shapes` may be null. */
autotune_status @PREFIX@_shapes_at(@PARAMETERS@@PREFIX@_shapes* shapes);
)";

constexpr const char* kShapesFunction = R"(
AT_EXPORT autotune_status @PREFIX@_shapes_at(@PARAMETERS@@PREFIX@_shapes* shapes) {
  static const int rows[] = {@ROWS@};
  void* const pointers[] = {@POINTERS@NULL};
  const at_call call = {@GIVEN@, pointers};
  return @LOOK_UP@(&@PLAN@, &call, rows, sizeof rows / sizeof *rows, (int64_t*)shapes@COMPLAINT@);
}
)";

constexpr const char* kSizeErrorDeclaration = R"(/* Writes as snprintf does; "" for sizes that will do. */
void @PREFIX@_size_error(const @PREFIX@_sizes* sizes, char* text, size_t room);
)";

constexpr const char* kSizeErrorFunction = R"(
AT_EXPORT void @PREFIX@_size_error(const @PREFIX@_sizes* sizes, char* text, size_t room) {
  char complaint[kComplaintBytes] = "";
  at_look_up(&@PLAN@, &(at_call){@GIVEN@, NULL}, NULL, 0, NULL, complaint);
  snprintf(text, room, "%s", complaint);
}
)";

// The keywords of C and C++, and the macros that compilers and the usual headers define.
bool is_reserved_in_c(const std::string& name) {
  constexpr std::string_view kWords =
      " alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await co_return"
      " co_yield compl complex concept const const_cast consteval constexpr constinit continue decltype "
      "default"
      " delete do double dynamic_cast else enum errno explicit export extern false float for friend goto "
      "i386 if"
      " imaginary inline int linux long mutable namespace new noexcept noreturn not not_eq nullptr operator "
      "or"
      " or_eq private protected public register reinterpret_cast requires restrict return short signed sizeof"
      " static static_assert static_cast stderr stdin stdout struct switch template this thread_local throw "
      "true"
      " try typedef typeid typename typeof typeof_unqual union unix unsigned using virtual void volatile "
      "while"
      " xor xor_eq BUFSIZ EOF I INFINITY NAN NULL ";
  return has(kWords, " " + name + " ") || name.starts_with('_') || name.ends_with("_t") ||
         name.ends_with("_MAX") || name.ends_with("_MIN") || upper_case(name).starts_with("AUTOTUNE_") ||
         (name == upper_case(name) && has(name, "_"));  // as the header's macros are
}

struct SizeField {
  const CallSize* size;
  std::string name;
};

std::vector<SizeField> size_fields(const Sizing& sizing) {
  std::set<std::string> taken;
  for (const CallSize& size : sizing.sizes) taken.insert(size.name);
  std::vector<SizeField> fields;
  for (const CallSize& size : sizing.sizes) {
    if (size.input) continue;
    std::string name = size.name;
    if (is_reserved_in_c(name)) {
      name = "size_" + name + "_";
      while (!taken.insert(name).second) name += "x";
    }
    fields.push_back({&size, name});
  }
  return fields;
}

}  // namespace

std::string sizes_struct(const std::string& prefix, const Sizing& sizing) {
  std::string fields;
  for (const auto& [size, name] : size_fields(sizing)) {
    fields += fmt::format("  int64_t {}; /* {} to {}{} */\n", name, size->least, size->most,
                          size->origin.empty() ? "" : ": " + commented(size->origin));
  }
  return fields.empty()
             ? ""
             : fmt::format("/* The sizes of a call. */\ntypedef struct {{\n{}}} {}_sizes;\n", fields, prefix);
}

std::string sizes_literal(const Sizing& sizing, const SizeValues& values) {
  std::vector<std::string> fields;
  for (const auto& [size, name] : size_fields(sizing))
    fields.push_back(fmt::format(".{} = {}", name, values.at(size->name)));
  return "{" + joined(fields, ", ") + "}";
}

std::string ranges_literal(const Sizing& sizing) {
  std::string ranges;
  for (const auto& [size, name] : size_fields(sizing))
    ranges += fmt::format("{{{}, {}, {}}}, ", c_literal(size->name), size->least, size->most);
  return "{" + ranges + "{NULL, 0, 0}}";
}

Json sizes_json(const Sizing& sizing) {
  Json sizes = Json::array();
  for (const auto& [size, name] : size_fields(sizing))
    sizes.push_back(
        Json::object({{"name", size->name}, {"field", name}, {"from", size->least}, {"to", size->most}}));
  for (const CallSize& size : sizing.sizes) {
    if (size.input)
      sizes.push_back(Json::object(
          {{"name", size.name}, {"input", *size.input}, {"from", size.least}, {"to", size.most}}));
  }
  return sizes;
}

SizeInterface::SizeInterface(std::string prefix, const OpenSizes& sizes, Plan& plan, bool has_instance)
    : prefix_(std::move(prefix)), sizing_(plan.sizing), formulas_(sizes, plan), has_instance_(has_instance) {}

void SizeInterface::add_shape(const std::string& member, const Dims& shape, DType dtype) {
  if (sizing_.sizes.empty()) return;
  has_varying_shape_ |= !are_fixed(shape);
  members_ += fmt::format("  struct {{ int64_t elements, bytes{}; }} {};\n",
                          shape.empty() ? "" : fmt::format(", extents[{}]", shape.size()), member);
  rows_.push_back(formulas_.row_of(product_of(shape)));
  rows_.push_back(formulas_.row_of(product_of(shape) * size_of(dtype)));
  for (const Dim& extent : shape) rows_.push_back(formulas_.row_of(extent));
}

bool SizeInterface::takes_sizes() const {
  return std::ranges::any_of(sizing_.sizes, [](const CallSize& size) { return !size.input; });
}

std::string SizeInterface::parameter(const char* before, const char* after) const {
  return takes_sizes() ? fmt::format("{}const {}_sizes* sizes{}", before, prefix_, after) : "";
}

std::string SizeInterface::argument(const char* before, const char* after) const {
  return takes_sizes() ? fmt::format("{}&sizes{}", before, after) : "";
}

std::string SizeInterface::filled(const char* text, const std::string& plan_name) const {
  std::string parameters = parameter("", ", ");
  std::string pointers;
  int32_t end = 0;
  for (const CallSize& size : sizing_.sizes) {
    if (!size.input) continue;
    parameters += fmt::format("{} input{}, ", element_type(size.dtype), *size.input);
    pointers += fmt::format("[{0}] = &input{0}, ", *size.input);
    end = std::max(end, *size.input + 1);
  }
  return filled_in(text, {{"PREFIX", prefix_},
                          {"PLAN", plan_name},
                          {"PARAMETERS", parameters},
                          {"POINTERS", pointers + fmt::format("[{}] = ", end)},
                          {"GIVEN", given()},
                          {"RANGES", ranges_literal(sizing_)},
                          {"MEMBERS", members_},
                          {"ROWS", fmt::to_string(fmt::join(rows_, ", "))},
                          {"WHY", prefix_ + (has_instance_ ? "_error_text(NULL)" : "_size_error")},
                          {"LOOK_UP", has_instance_ ? "at_shapes" : "at_look_up"},
                          {"COMPLAINT", has_instance_ ? "" : ", NULL"}});
}

std::string SizeInterface::declarations() const {
  if (!tells_shapes()) return {};
  return (takes_sizes() ? sizes_struct(prefix_, sizing_) + filled(kRangesDeclaration) : "") +
         filled(kShapesDeclaration) + (has_instance_ ? "\n" : filled(kSizeErrorDeclaration));
}

std::string SizeInterface::functions(const std::string& plan_name) const {
  if (!tells_shapes()) return {};
  return (takes_sizes() ? filled(kRangesFunction) : "") + filled(kShapesFunction, plan_name) +
         (has_instance_ ? "" : filled(kSizeErrorFunction, plan_name));
}

std::string SizeInterface::example(const SizeValues& values) const {
  if (!tells_shapes()) return {};
  std::string arguments = argument("", ", ");
  for (const CallSize& size : sizing_.sizes) {
    if (size.input) arguments += fmt::format("{}, ", values.at(size.name));
  }
  return (takes_sizes()
              ? fmt::format("  const {}_sizes sizes = {};\n", prefix_, sizes_literal(sizing_, values))
              : "") +
         fmt::format("  {0}_shapes shapes;\n  if ({0}_shapes_at({1}&shapes) != AUTOTUNE_OK) return 1;\n",
                     prefix_, arguments);
}

}  // namespace autotune::exported
