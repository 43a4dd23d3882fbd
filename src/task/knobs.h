// The knobs, constraints and default that a user declares for a kernel.
#pragma once

#include <memory>

#include "space/constrained_space.h"
#include "task/fields.h"

namespace autotune {

// From the fields "knobs", "constraints" and "default". Formulas may use the names of `size`.
std::shared_ptr<const ConstrainedSpace> read_knob_space(Fields& fields, const Json& size);

// Adds a knob's values, and their parts, to the total of a workload. Throws InputError past its limit.
void count_values(const std::vector<Json>& values, int64_t& total);

// Each once: the numbers rising, then the rest by their text.
std::vector<Json> sorted_values(std::vector<Json> values);
// Of a value that is among the sorted ones.
int32_t position_among(const std::vector<Json>& sorted, const Json& value);

// How the source sees a config: a name and its replacement for each macro.
std::vector<std::pair<std::string, std::string>> macros_of(const Config& config);

bool is_word_character(char c);
bool is_identifier(std::string_view name);
// The runs of letters, digits and underscores.
std::vector<std::string_view> words_in(std::string_view text);

}  // namespace autotune
