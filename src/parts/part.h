// A piece that we have claimed, which runs at any sizes. What turns out impossible to compile goes back to
// the host: the nodes that are to blame, if they are known, or else the whole piece.
#pragma once

#include <memory>
#include <vector>

#include "api/host_guard.h"
#include "parts/specializer.h"

namespace autotune::parts {

class Part final : public Runner {
 public:
  // The piece's constants must outlive it, unless `compile_ahead` is called. `depth` is as for Chain.
  Part(Piece piece, Host& host, int depth = 0);

  // For a piece whose inputs have the shapes that they declare, in every call. What is in the cache is loaded
  // only by the first, when the host has freed its own weights.
  void compile_ahead();
  // Throws AssertionFailed, and what the host throws.
  void run(const Call& call) override;

 private:
  // Calls read the one that was current as they began, and so never wait for the compiler.
  struct Code {
    std::vector<Variant> variants;
    std::shared_ptr<Runner> rest;  // once nothing more is compiled: for the calls that no variant serves
  };

  std::shared_ptr<const Code> current() const;
  void publish(Code code);
  bool run_with(const Code& code, const std::optional<Sample>& sample, const Call& call);
  void note_met(const Variant& variant, const Sample& sample);
  void add_variant(const std::optional<Sample>& sample, std::span<const ArrayView> inputs);
  // `fallback` is of the whole piece, if one is open already.
  void give_up(const CannotSpecialize& failure, std::shared_ptr<Runner> fallback);

  Piece piece_;
  Host& host_;
  int depth_;
  DecidingInputs deciding_;
  bool has_constants_ = true;

  api::ForkSafeMutex compiling_;  // guards the next
  Specializer specializer_{piece_, deciding_, host_};

  mutable api::ForkSafeMutex code_mutex_;
  std::shared_ptr<const Code> code_ = std::make_shared<const Code>();
};

}  // namespace autotune::parts
