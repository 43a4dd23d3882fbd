#include "task/declared_sizes.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "support/text.h"
#include "task/size_formula.h"

namespace autotune {
namespace {

constexpr size_t kMaxDims = 64;
constexpr size_t kMaxTypicalValues = 16;
constexpr const char* kRangeHint = R"(a range looks like {"from": 1, "to": 512})";

struct DeclaredSizes {
  OpenSizes sizes;
  TypicalSizes typical;
};

Range range_from(const Json& entry) {
  if (!entry.is_object())
    throw InputError(fmt::format("expected a range, found {}", entry.kind()), kRangeHint);
  Fields fields(entry);
  fields.allow_only({"from", "to", "typical"});
  const Range range{fields.integer("from", 0), fields.integer("to", 0)};
  if (range.least > range.most)
    throw InputError(fmt::format("the range from {} to {} is empty", range.least, range.most), kRangeHint);
  return range;
}

// Rising, and each once.
std::vector<int64_t> typical_in(const Json& entry, const Range& range) {
  const Json* given = entry.find("typical");
  if (given == nullptr) return {};
  std::set<int64_t> values;
  for (const Json& element : given->is_array() ? given->as_array() : Json::Array{*given}) {
    const int64_t value = whole_number("typical", element, 0);
    if (value < range.least || value > range.most) {
      refuse_field("typical", fmt::format("{} is outside the range {}..{}", value, range.least, range.most),
                   "widen the range, or leave the value out");
    }
    values.insert(value);
  }
  if (values.size() > kMaxTypicalValues)
    refuse_field("typical",
                 fmt::format("it has {} values; the most is {}", values.size(), kMaxTypicalValues));
  return {values.begin(), values.end()};
}

DeclaredSizes read_dims(const Json& spelling) {
  const Json* given = spelling.find("dims");
  if (given == nullptr) return {};
  if (!given->is_object()) {
    refuse_field("dims", fmt::format("expected an object, found {}", given->kind()),
                 R"(such as {"tokens": {"from": 1, "to": 512}})");
  }
  if (given->as_object().size() > kMaxDims)
    refuse_field("dims", fmt::format("a task may have only {} sizes that vary", kMaxDims));
  return within("dims", [&] {
    const Fields distinct(*given);
    DeclaredSizes declared;
    for (const auto& member : given->as_object()) {
      const std::string& name = member.first;
      if (!is_size_name(name)) {
        refuse_field(printable(name.substr(0, 60)), "a formula could not use this name",
                     "write up to 64 letters, digits and underscores, and no keyword of Python");
      }
      within(name, [&] {
        const Range range = range_from(member.second);
        declared.sizes.push_back({name, range});
        if (auto values = typical_in(member.second, range); !values.empty())
          declared.typical[name] = std::move(values);
      });
    }
    return declared;
  });
}

// A range, or a list that may hold some.
Json named_in(const Json& value, const std::string& name, Json::Object& moved) {
  const auto named = [&](const Json& extent, const std::string& size) {
    if (!extent.is_object()) return extent;
    typical_in(extent, range_from(extent));  // here, so that a message names the field
    moved.emplace_back(size, extent);
    return Json(size);
  };
  if (!value.is_array()) return named(value, name);
  Json::Array list;
  for (const Json& element : value.as_array())
    list.push_back(named(element, fmt::format("{}_{}", name, list.size())));
  return list;
}

Json named_in_field(const Json& field, const std::string& key, Json::Object& moved) {
  if (key != "extents" && key != "shapes") return named_in(field, key, moved);
  if (!field.is_object()) return field;
  Json::Object members = field.as_object();
  for (auto& member : members)
    member.second =
        within(printable(member.first), [&] { return named_in(member.second, member.first, moved); });
  return members;
}

}  // namespace

Json with_ranges_named(const Json& spelling) {
  const size_t declared = read_dims(spelling).sizes.size();
  Json::Object dims = declared > 0 ? spelling.at("dims").as_object() : Json::Object();
  Json named = spelling;
  for (const std::string_view key : kFieldsThatVary) {
    if (const Json* field = spelling.find(key))
      named.set(key, within(key, [&] { return named_in_field(*field, std::string(key), dims); }));
  }
  for (size_t i = declared; declared > 0 && i < dims.size(); ++i) {
    if (spelling.at("dims").find(dims[i].first) == nullptr) continue;
    refuse_field("dims", fmt::format("\"{}\" is also the name of a range in that field", dims[i].first),
                 fmt::format("write \"{}\" in place of that range, or rename this one", dims[i].first));
  }
  if (!dims.empty()) named.set("dims", std::move(dims));
  return named;
}

std::map<std::string, Dim> declared_sizes(const Fields& fields) {
  std::map<std::string, Dim> sizes;
  for (const OpenSize& size : read_dims(fields.spelling()).sizes)
    sizes[size.name] = size.range.least == size.range.most ? Dim(size.range.most) : Dim(size);
  return sizes;
}

TypicalSizes record_dims(Fields& fields) {
  DeclaredSizes declared = read_dims(fields.spelling());
  if (declared.sizes.empty()) return {};
  const auto used_dims = [&](const TypicalSizes& typical) {
    Json definition = fields.definition();
    declare_sizes(definition, declared.sizes, typical);
    return definition.find("dims") != nullptr ? definition.at("dims") : Json();
  };
  const Json essential = used_dims({});
  if (!essential.is_null()) fields.record("dims", used_dims(declared.typical), essential);
  std::erase_if(declared.typical, [&](const auto& entry) { return essential.find(entry.first) == nullptr; });
  return declared.typical;
}

}  // namespace autotune
