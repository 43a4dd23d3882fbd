#include "workload/written_workloads.h"

#include <fmt/core.h>

#include <algorithm>

#include "support/seal.h"
#include "support/text.h"
#include "workload/workload_file.h"

namespace autotune {

constexpr std::string_view kDescriptionField = "\n  \"description\": \"The tasks of ";

const FileKind kWorkloadFile{"workload", [](const ExistingFile& file) {
                               return file.head.starts_with("{\n  \"version\": ") &&
                                      has(file.head, kDescriptionField) && has_seal(file.head);
                             }};

std::string sealed_text(Workload workload) {
  const size_t first_line = std::min(workload.description.find('\n'), workload.description.size());
  workload.description.insert(first_line, fmt::format(". {}.", kBlankSeal));
  return sealed(to_json(workload).pretty() + "\n");
}

}  // namespace autotune
