// How to open again the model that a run's tasks came from, so that it can be timed as a whole.
#pragma once

#include <string>
#include <vector>

#include "model/extraction.h"
#include "support/json.h"

namespace autotune {

struct ModelSource {
  std::string path;
  // As their flags spell them.
  std::vector<std::string> shapes;
  std::vector<std::string> dims;
  std::vector<std::string> values;
  std::vector<std::string> typical;
  std::vector<std::string> earlier_flags;  // see earlier_sizes.h
  bool has_channels_first = false;

  // Throws InputError.
  ExtractOptions options() const;
};

// There the path starts at the log's folder, so the two may move together.
Json to_json(const ModelSource& source, const std::string& log);
// Throws InputError.
ModelSource model_source_from_json(const Json& json, const std::string& log);

}  // namespace autotune
