// The tuners by name, and what those of one run share.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "search/tuner.h"

namespace autotune {

class CostModel;

// The default comes first.
const std::vector<std::string>& tuner_names();

class TunerFactory {
 public:
  // One of tuner_names().
  explicit TunerFactory(std::string name) : name_(std::move(name)) {}

  // What one tuner is told also teaches the others of its space's family, even after it is gone.
  std::unique_ptr<Tuner> make(const Space& space, uint64_t seed);

 private:
  std::shared_ptr<CostModel> model_for(const std::string& family);

  std::string name_;
  std::map<std::string, std::shared_ptr<CostModel>> models_;
};

}  // namespace autotune
