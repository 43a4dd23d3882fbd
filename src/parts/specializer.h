// Finds or makes the code of a piece for a call that none so far serves.
//
// The first call gets code for its very sizes. The next with other sizes gets code for wide ranges of
// whatever has changed, which takes the other's place. So after a few calls nothing is compiled any more.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "parts/host.h"
#include "parts/size_pattern.h"

namespace autotune::parts {

struct Variant {
  SizePattern pattern;
  std::shared_ptr<const api::Module> module;
  std::vector<Sample> samples;  // that it was made for, and that a variant in its place must serve too

  struct Binding {
    Ints sizes;
    std::vector<ArrayView> inputs;  // of the module; they point into `sizes`
    api::CallSizes call_sizes;
  };
  // Nothing unless it serves that call.
  std::optional<Binding> bind(const Sample& sample, const DecidingInputs& deciding,
                              std::span<const ArrayView> inputs) const;
};

using Kin = std::vector<const Variant*>;  // those of a call's form

// The piece cannot be compiled, or not for sizes that vary.
struct CannotSpecialize : Error {
  CannotSpecialize(const std::string& reason, Reasons blamed, bool may_be_bad_call)
      : Error(kExitIncomplete, reason, {}), blamed(std::move(blamed)), may_be_bad_call(may_be_bad_call) {}

  Reasons blamed;        // the nodes that stand in the way, if they are known
  bool may_be_bad_call;  // the sizes may be such as the model does not allow
};

// For one thread at a time.
class Specializer {
 public:
  Specializer(const Piece& piece, const DecidingInputs& deciding, Host& host)
      : piece_(piece), deciding_(deciding), host_(host) {}

  // It serves the call. Where it serves the calls of one of the `kin` too, it has their samples before the
  // new one. Throws CannotSpecialize.
  Variant variant_for(const Sample& sample, std::span<const ArrayView> inputs, const Kin& kin);

  // Whether the cache has the code for just that call. It can then be loaded without the constants.
  bool reserve(const Sample& sample);
  // Throws EnvironmentError.
  Variant load_reserved();

 private:
  std::string subject_of(const SizePattern& pattern);
  std::string subject_of_history(const Sample& sample);
  std::optional<Variant> loaded(const SizePattern& pattern, std::vector<Sample> samples);
  std::optional<Variant> from_history(const Sample& sample, std::span<const ArrayView> inputs,
                                      const Kin& kin);
  std::optional<Variant> widened(const Variant& kin, const Sample& sample, size_t fixed_tasks);
  Variant compiled(const SizePattern& pattern, model::Model model, std::vector<Sample> samples);
  void announce(std::string_view deed, const Variant& variant);

  const Piece& piece_;
  const DecidingInputs& deciding_;
  Host& host_;
  std::string digest_;
  int compilations_ = 0;
  std::optional<std::pair<Sample, api::Cache::Entry>> reserved_;
};

}  // namespace autotune::parts
