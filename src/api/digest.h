// 128-bit hashes, fast enough for weights. They name the cache's entries and show damage in them.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "onnx/source.h"

namespace autotune::api {

class Digest {
 public:
  Digest();
  ~Digest();

  // With its length, so that two texts cannot pass for one.
  Digest& add(std::string_view bytes);
  Digest& add(int64_t number);
  // 32 hexadecimal digits.
  std::string text() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// How many threads are worth starting to hash so much. Opening from the cache is little else.
int hashing_threads(size_t bytes);

// The bytes of initializers that are in memory already, by name. It spares reading them into a copy.
using ConstantViews = std::map<std::string, std::string_view>;

// Of all that the model says, and of its weights, wherever they lie.
std::string digest_of(const graph::SourceModel& model, const ConstantViews& views = {});

// Of the code of this very build, since a version's number stays the same from commit to commit.
const std::string& build_digest();

}  // namespace autotune::api
