// From a Plan to the tables of tables.h. `build` prints them, and a process runs them as they are.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "runtime/layout.h"

namespace autotune {

// The kernels' images, one after another, and each only once.
class CodeSection {
 public:
  static constexpr int64_t kPageBytes = 4096;

  // `isa` is as for InstanceOptions.
  explicit CodeSection(std::string_view isa);

  // Returns the offset of its entry.
  size_t add(const Launch& launch);
  // Returns its offset. A zero byte follows it.
  size_t add(const std::string& image);
  // To be put at the start of a page.
  const std::string& bytes() const { return bytes_; }

 private:
  int64_t alignment_;
  std::map<std::string, size_t> offsets_;
  std::string bytes_;
};

// Its texts point into the plan, the launches and the assertions, which must outlive it. It has the plan's
// sizes only if `call` is the plan's own, since setup launches know none.
class PlanTables {
 public:
  PlanTables(const BufferLayout& layout, const std::vector<Launch>& setup, const std::vector<Launch>& call,
             std::span<const BufferAssertion> assertions, CodeSection& code);

  // It points into this, and is yet to be told of its code and its device.
  at_plan plan() const;

 private:
  void add_sizing(const Sizing& sizing);

  std::vector<at_buffer> buffers_;
  std::vector<int> arguments_;
  std::vector<at_launch> launches_;
  std::vector<at_assertion> assertions_;
  std::vector<at_size> sizes_;
  std::vector<at_formula> formulas_;
  std::vector<at_rule> rules_;
  std::vector<const char*> features_;
  at_plan totals_{};
};

}  // namespace autotune
