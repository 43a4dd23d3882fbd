#include "tune/model_source.h"

#include <filesystem>

namespace autotune {
namespace {

std::filesystem::path folder_of_log(const std::string& log) {
  return std::filesystem::absolute(log).parent_path();
}

}  // namespace

ExtractOptions ModelSource::options() const {
  ExtractOptions options{.model = graph::parse_model_options(shapes, dims, values, typical)};
  options.model.earlier_flags = earlier_flags;
  if (has_channels_first) options.layout = Layout::kChannelsFirst;
  return options;
}

Json to_json(const ModelSource& source, const std::string& log) {
  std::error_code error;
  return Json::object({{"path", std::filesystem::proximate(source.path, folder_of_log(log), error).string()},
                       {"shape", source.shapes},
                       {"dim", source.dims},
                       {"value", source.values},
                       {"typical", source.typical},
                       {"earlier", source.earlier_flags},
                       {"channels_first", source.has_channels_first}});
}

ModelSource model_source_from_json(const Json& json, const std::string& log) {
  const auto texts = [&](std::string_view key) {
    std::vector<std::string> all;
    for (const Json& text : json.at(key).as_array()) all.push_back(text.as_string());
    return all;
  };
  return {(folder_of_log(log) / json.at("path").as_string()).string(),
          texts("shape"),
          texts("dim"),
          texts("value"),
          texts("typical"),
          texts("earlier"),
          json.at("channels_first").as_bool()};
}

}  // namespace autotune
