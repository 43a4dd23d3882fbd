// What --device names, as the commands that start `autotune serve` there.
//
// Host names, partitions and paths are data: each is checked or quoted, so that none can become an option or
// a word of a shell. Only the command line may name a device, never a log or a workload.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "support/units.h"

namespace autotune {

struct DeviceOptions {
  std::vector<std::string> names;  // as --device spells them; none means "local"
  std::string remote_path;         // of autotune there; empty for the usual one
  std::vector<std::string> ssh_options;
  std::optional<int64_t> slurm_count;  // of workers, for each slurm:// device
  std::string slurm_gres;
  std::string slurm_constraint;
  bool slurm_exclusive = false;
  std::vector<std::string> slurm_options;
  std::optional<Seconds> reconnect_timeout;

  bool has_remote() const;
  bool may_queue() const;
  // The words of a command line that asks for the same.
  std::vector<std::string> as_flags() const;
};

struct Launcher {
  std::string name;  // for messages
  std::vector<std::string> command;
  bool is_remote = false;  // it may be slow, noisy or cut off
  bool may_queue = false;
  std::string cure;  // for when it does not start
};

// Throws InputError for a malformed device, or for an option that applies to none of them.
void validate(const DeviceOptions& options);

// One for each worker. `executable` is ours, and `threads` is 0 unless the user has chosen.
std::vector<Launcher> launchers_for(const DeviceOptions& options, const std::string& executable, int threads);

}  // namespace autotune
