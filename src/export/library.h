// A shared library as one C file: the runtime, the kernels' finished code, and tables that say how to launch
// it. So any C compiler can make it, for any system, with no LLVM.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "export/destination.h"
#include "plan/plan.h"
#include "target/target.h"

namespace autotune::exported {

// Where each of a plan's buffers lies, as runtime/exported/tables.h has it.
class Homes {
 public:
  struct Home {
    std::string_view kind;
    int64_t place = 0;
  };

  explicit Homes(const Plan& plan) : plan_(plan) {}

  // `position` is among the pointers that the caller gives.
  void give_to_caller(int32_t buffer, size_t position, bool is_output);
  // All that the launches use, and that has no home yet.
  void pack_constants_of(const std::vector<Launch>& launches);
  void pack(int32_t buffer);
  void put_rest_in_workspace(const std::vector<Launch>& launches);

  const Plan& plan() const { return plan_; }
  const std::map<int32_t, Home>& all() const { return homes_; }
  // Its offset, if it is packed.
  std::optional<int64_t> packed_at(int32_t buffer) const;
  int64_t packed_bytes() const { return packed_bytes_; }
  int64_t workspace_bytes() const { return workspace_bytes_; }

 private:
  void append(int32_t buffer, std::string_view kind, int64_t& total);

  const Plan& plan_;
  std::map<int32_t, Home> homes_;
  int64_t packed_bytes_ = 0;
  int64_t workspace_bytes_ = 0;
};

class Library {
 public:
  Library(std::string name, Target target) : name_(std::move(name)), target_(std::move(target)) {}

  // Defines `static const at_plan NAME`.
  void add_plan(const std::string& name, const Homes& homes, const std::vector<Launch>& setup,
                const std::vector<Launch>& call);
  void add_functions(const std::string& text) { functions_ += text; }

  // NAME.h, NAME.c, example.c, CMakeLists.txt and libNAME.so. If there is no compiler, the sources are
  // written all the same, and committing them throws EnvironmentError.
  static void claim_files(const Destination& destination, const std::string& name);
  void write(const Destination& destination, const std::string& title, const std::string& declarations,
             const std::string& example) const;

 private:
  std::string code_of(const Launch& launch);
  std::string source() const;

  std::string name_;
  Target target_;
  std::map<std::string, size_t> code_offsets_;
  std::string code_;
  std::string tables_;
  std::string functions_;
};

// Of a thread, in any of the launches.
int64_t scratch_bytes_of(const std::vector<Launch>& launches);

}  // namespace autotune::exported
