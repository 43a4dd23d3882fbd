// The lines of a tuning log, as schemas/log.schema.json describes them.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "log/outcome.h"
#include "space/space.h"
#include "target/target.h"

namespace autotune {

inline constexpr int kLogVersion = 1;

// Path to a hash of the contents. A relative path starts at the folder of the kernel's source.
using FileHashes = std::map<std::string, std::string>;

// What the records under one key of a user's kernel hold for.
struct KernelVersion {
  std::string definition;  // the key of the definition alone, as this run has it
  std::string compiler;    // with its version; empty if it is not known
  FileHashes reads;        // by the default config's build, besides the files in the definition
  Config default_config;
  std::string linkage;          // how a Fortran procedure is called, which only its compiler can tell
  std::vector<Config> outside;  // have records, and are no longer in the space
};

// "run": opens an invocation, with all that `resume` needs.
struct RunRecord {
  Seconds timestamp = 0;
  std::string program_version;
  std::string target;  // the identity
  Target device;
  CacheMode cache = CacheMode::kWarm;
  Json workload;  // whole, as a workload file spells it
  Json options;   // the tuner's settings and this invocation's budget
  // A reader accepts a line without these.
  std::map<std::string, std::string> kernels;     // the key of each of the user's own, by name
  std::map<std::string, KernelVersion> versions;  // of those, by key
  std::string architecture;                       // the flag that users' CPU kernels were compiled with
  std::string error;                              // why the device was not reached

  // If not, the set-up was broken, and the target, the device and the cache say nothing.
  bool reached_device() const { return !target.empty(); }
};

// "trial": one measurement, which says enough to be reported with no other line.
struct TrialRecord {
  std::string task;  // the key
  std::string name;
  std::string target;
  Config config;
  Outcome outcome;
  Seconds all_cost = 0;
  Seconds timestamp = 0;
  // A reader accepts a trial without these.
  int64_t count = 1;
  double flops = 0;
  int space_version = 0;  // 0 if the line does not say
  CacheMode cache = CacheMode::kWarm;
  bool is_default = false;
  std::string binary;  // a hash of the machine code
  std::string warning;
  std::string device;  // that measured it, if the run had several
  FileHashes reads;    // by its build, besides those in the run line
};

// "final": a task's best configs and its default, timed again in turn. It outranks the trials before it.
struct FinalRecord {
  struct Finalist {
    Config config;
    Timing timing;
    bool is_default = false;
  };

  std::string task;
  std::string target;
  std::vector<Finalist> finalists;
  Seconds timestamp = 0;
  // A reader accepts a line without these. Standing::final_record fills them in.
  std::string name;
  int space_version = 0;
  std::vector<Config> failed;  // finalists that crashed or were wrong this time
};

// "model": a whole model was timed. Its choices outrank those of earlier lines with the same keys.
struct ModelRecord {
  std::string name;
  std::string target;
  // By the keys of compile/arrangement.h: what was fastest in place. Null takes an earlier choice back.
  std::map<std::string, Config> choices;
  Seconds seconds = 0;
  Seconds untuned_seconds = 0;
  Seconds timestamp = 0;
};

// "end": the invocation that the last "run" line opened has used its budget or converged.
struct EndRecord {
  Seconds timestamp = 0;
};

using Record = std::variant<RunRecord, TrialRecord, FinalRecord, ModelRecord, EndRecord>;

// Without the newline.
std::string to_line(const Record& record);

// From the object on a line of this version. Nothing if its type is unknown. Throws InputError that
// names the field.
std::optional<Record> record_from_json(const Json& json);

}  // namespace autotune
