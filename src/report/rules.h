// Finds the knob values that predict a kind of failure, such as "all 41 build time-outs have UNROLL >= 512".
//
// A log offers thousands of such claims, and some hold by luck. So one is made only if it would still be
// surprising (by Fisher's exact test) after multiplying its chance by the number that were examined.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "log/record.h"

namespace autotune {

struct FailureRule {
  struct Condition {
    std::string knob;      // "BLOCK[1]" for a part of a list
    std::string relation;  // >=, <= or ==
    Json value;
  };

  std::string task;  // its name
  ErrorNo error_no = ErrorNo::kUnknown;
  std::vector<Condition> conditions;  // all hold
  int64_t matching = 0;               // trials that meet them
  int64_t explained = 0;              // of those, the ones that failed in this way
  int64_t failures = 0;               // of this kind in the task
};

std::string to_text(const FailureRule& rule);
Json to_json(const FailureRule& rule);

// One task's configs and how each ended, in a few bytes a trial.
class ConfigTable {
 public:
  // `number` rises from trial to trial.
  void add(const Config& config, ErrorNo error_no, int64_t number);
  size_t size() const { return outcomes_.size(); }

  // Of the trials before `end`. `tasks` is how many tables are being searched.
  std::vector<FailureRule> rules(const std::string& name, int64_t end, size_t tasks) const;

 private:
  class Search;

  struct Column {
    std::string knob;
    std::vector<Json> values;
    std::vector<int16_t> cells;  // positions among the values; -1 where a trial has none
  };

  void add_cell(const std::string& knob, const Json& value);

  std::vector<Column> columns_;
  std::vector<ErrorNo> outcomes_;
  std::vector<int64_t> numbers_;
};

}  // namespace autotune
