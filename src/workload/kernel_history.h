// Which of a log's records still hold for a user's kernel.
//
// They hold while a config means the same program: the same definition, compiler and files. The knobs'
// values, the constraints and the default may change. A kernel that has such records goes on under their key,
// so that no reader has to merge two tasks. Any other gets a key that the log does not have.
#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "log/record.h"
#include "task/task.h"
#include "workload/read_files.h"

namespace autotune {

// What building the default config shows today.
struct DefaultBuild {
  std::string cc;        // as --cc names it; empty for the usual one
  std::string compiler;  // empty if the build did not end
  std::vector<std::string> reads;
  std::string linkage;
};

struct KernelPlace {
  std::string key;
  KernelVersion version;
  std::string change;          // if the log has the task's name but no record that holds: why
  bool is_unverified = false;  // its records name no compiler, and passed looser checks
};

class KernelHistory {
 public:
  // Every record, in the log's order.
  void add(const Record& record);

  // For each user's kernel, by name. One with no build is judged by its definition and the user's own files,
  // and prefers a version that ran on `target`.
  std::map<std::string, KernelPlace> place(const std::vector<Task>& tasks, const std::string& target,
                                           const std::map<std::string, DefaultBuild>& builds = {});

  // Whether a log of version 0.1.0 has no reference for the task of this key, and more wrong configs than
  // right ones. It does not say if they agree, so they cannot outvote the default.
  bool has_suspect_default(const std::string& key) const;

  // The timestamp of the latest run.
  Seconds last_began() const { return last_began_; }

 private:
  struct Version {
    std::string name;
    Json spelling;  // of its knobs, constraints and default
    KernelVersion logged;
    FileHashes reads;  // by all its builds
    std::set<std::string> targets;
    std::pair<Seconds, size_t> last_run;  // its timestamp and its number
    // Of its first run. They are all that tells of the compiler and the files, if `logged` does not.
    std::string cc;
    Seconds began = 0;
    bool has_reference = false;
    bool is_unverified = false;  // until a final under a named compiler
    std::map<std::string, Config> tried;
    std::set<std::string> right;  // keys of `tried`
    std::set<std::string> wrong;

    bool is_contradicted() const {
      return !has_reference && wrong.size() > std::max<size_t>(right.size(), 1);
    }
  };

  void add_run(const RunRecord& run);
  std::vector<std::string> candidates_for(const Task& task, const std::string& target) const;
  KernelPlace place_one(const Task& task, const std::string& target, const DefaultBuild* build,
                        const std::set<std::string>& taken);
  // Each of these says what has changed, if the version's records do not hold.
  static std::optional<std::string> change_of_definition(const Task& task, const Version& version);
  std::optional<std::string> change_of_build(const Task& task, const Version& version,
                                             const DefaultBuild& build, const KernelVersion& today);
  std::string new_key(const KernelVersion& today, const std::set<std::string>& taken) const;

  std::map<std::string, Version> versions_;                  // by key
  std::map<std::string, std::set<std::string>> keys_under_;  // by name, and by the key of a definition
  size_t runs_ = 0;
  Seconds last_began_ = 0;
  ReadFiles files_;
};

}  // namespace autotune
