#include "task/dim_spelling.h"

#include <algorithm>
#include <cctype>
#include <set>

#include "task/declared_sizes.h"

namespace autotune {
namespace {

void collect_words(const Json& value, std::set<std::string>& words) {
  if (value.is_array()) {
    for (const Json& element : value.as_array()) collect_words(element, words);
  } else if (value.is_object()) {
    for (const auto& member : value.as_object()) collect_words(member.second, words);
  } else if (value.is_string()) {
    std::string word;
    for (const char c : value.as_string() + " ") {
      if (c == '_' || std::isalnum(static_cast<unsigned char>(c)) != 0) {
        word += c;
      } else {
        words.insert(word);
        word.clear();
      }
    }
  }
}

std::set<std::string> words_of_formulas(const Json& spelling) {
  std::set<std::string> words;
  // In index notation, a name is a size's unless it is an index.
  const Json* expression = spelling.find("expression");
  if (expression != nullptr) collect_words(*expression, words);
  if (const Json* extents = spelling.find("extents"))
    std::erase_if(words, [&](const std::string& word) { return extents->find(word) != nullptr; });
  for (const std::string_view key : kFieldsThatVary) {
    if (const Json* field = spelling.find(key)) collect_words(*field, words);
  }
  return words;
}

}  // namespace

Json spelling_of(const Dim& dim) { return dim.is_fixed() ? Json(dim.fixed()) : Json(formula_text(dim)); }

Json spelling_of(const Dims& dims) {
  Json list = Json::array();
  for (const Dim& dim : dims) list.push_back(spelling_of(dim));
  return list;
}

void declare_sizes(Json& spelling, const OpenSizes& sizes, const TypicalSizes& typical) {
  if (sizes.empty()) return;
  const std::set<std::string> words = words_of_formulas(spelling);
  Json::Object dims;
  for (const auto& [name, range] : sizes) {
    if (!words.contains(name)) continue;
    Json entry = Json::object({{"from", range.least}, {"to", range.most}});
    if (const auto found = typical.find(name); found != typical.end() && !found->second.empty())
      entry.set("typical", found->second);
    dims.emplace_back(name, std::move(entry));
  }
  std::ranges::sort(dims, {}, &Json::Object::value_type::first);
  spelling.erase("dims");
  if (!dims.empty()) spelling.set("dims", std::move(dims));
}

}  // namespace autotune
