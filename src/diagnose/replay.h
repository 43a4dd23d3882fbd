// One trial of a log, built and run again by itself. The log is only read.
#pragma once

#include <optional>
#include <string>

#include "diagnose/inspection.h"
#include "log/record.h"
#include "tune/tune.h"

namespace autotune {

struct LoggedTrial {
  int64_t line = 0;
  TrialRecord trial;
  Task task;
  Target device;
  TuneOptions options;
  std::optional<Config> truth;  // of a kernel with no reference: the config that the trial was compared with
};

// Throws InputError unless that line is a trial, and a run line defines its task.
LoggedTrial find_trial(const std::string& log, int64_t line);

// For the logged device, which need not be here. The source of a generated CPU kernel is its IR.
std::string listing_of(const LoggedTrial& logged, Listing listing);

// With today's target, outcome, cost and warning.
TrialRecord run_again(const LoggedTrial& logged, const TuneContext& context);

std::string heading_of(const LoggedTrial& logged);
std::string outcome_text(std::string_view label, const TrialRecord& trial);
Json outcome_json(const TrialRecord& trial);

}  // namespace autotune
