#include "log/tvm/slots.h"

#include <map>
#include <sstream>

namespace autotune::tvm {
namespace {

std::string usual_keys(const std::string& kind) {
  if (kind == "llvm" || kind == "c") return "cpu";
  if (kind == "cuda" || kind == "nvptx") return "cuda,gpu";
  if (kind == "hexagon") return "hexagon,cpu";
  return kind == "ext_dev" ? "" : kind + ",gpu";
}

}  // namespace

std::vector<std::string> slots_of(const std::string& target, bool by_model) {
  std::istringstream words(target);
  std::string kind;
  words >> kind;
  std::map<std::string, std::string> options = {{"-keys", usual_keys(kind)}, {"-model", "unknown"}};
  for (std::string word; words >> word;) {
    if (const size_t at = word.find('='); at != std::string::npos)
      options[word.substr(0, at)] = word.substr(at + 1);
  }
  std::vector<std::string> slots;
  std::istringstream keys(options["-keys"] + "," + options["-device"]);
  for (std::string key; std::getline(keys, key, ',');) {
    if (!key.empty()) slots.push_back("key " + key);
  }
  if (by_model && options["-model"] != "unknown") slots.push_back("model " + options["-model"]);
  // TVM would never find such a record, but it is not ours to lose.
  if (slots.empty()) slots.push_back("target " + target);
  return slots;
}

}  // namespace autotune::tvm
