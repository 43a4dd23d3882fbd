#include "schedule/gpu/gpu_algorithm.h"

#include <algorithm>
#include <vector>

#include "ir/verify.h"
#include "schedule/block_dots.h"
#include "schedule/dot_instructions.h"
#include "schedule/word_coding.h"
#include "schedule/words.h"

namespace autotune {
namespace {

// Those of a single thread: the target's, or else the ones in plain code.
std::vector<const DotInstruction*> thread_instructions(const Target& target) {
  std::vector<const DotInstruction*> rows = dot_instructions_of(target);
  std::erase_if(rows, [](const DotInstruction* row) { return row->is_matrix; });
  if (!rows.empty()) return rows;
  for (const DotInstruction& row : dot_instructions()) {
    if (row.isa.empty()) rows.push_back(&row);
  }
  return rows;
}

bool keeps_signs(const Compute& compute, const DotInstruction& instruction) {
  return std::ranges::any_of(compute.stages, [&](const Stage& stage) {
    const auto codings = codings_for(compute, stage, instruction);
    return codings && (*codings)[0].shift == 0 && (*codings)[1].shift == 0;
  });
}

}  // namespace

Algorithm gpu_algorithm(const Compute& written, const Target& target) {
  const Compute compute = inline_stages(written);
  for (const DotInstruction* instruction : thread_instructions(target)) {
    const std::optional<Compute> words = keeps_signs(compute, *instruction)
                                             ? in_words(compute, *instruction)
                                             : in_block_dots(compute, *instruction);
    if (!words) continue;
    Algorithm algorithm{std::string(instruction->name), split_phases(*words).value_or(*words)};
    verify(algorithm.compute, algorithm.name);
    return algorithm;
  }
  return plain_algorithm(written);
}

}  // namespace autotune
