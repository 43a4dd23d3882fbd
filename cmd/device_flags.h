// The flags that say where kernels run.
#pragma once

#include "command.h"
#include "measure/launcher.h"

namespace autotune {

inline void declare_devices(Flags& flags, DeviceOptions& devices) {
  flags.texts(
      "--device", "DEVICE", devices.names,
      "local (the default), ssh://[USER@]HOST[:PORT], slurm://[PARTITION] or exec:COMMAND; may be repeated");
  flags.text(
      "--remote-path", "PATH", devices.remote_path,
      "Where autotune is on the device (default: in its PATH over ssh, and where it is here under Slurm)");
  flags.texts("--ssh-option", "OPTION", devices.ssh_options,
              "Passed to ssh, such as IdentityFile=key or -Fconfig; may be repeated");
  flags.integer("--slurm-count", 1, devices.slurm_count, "Workers, each a job of its own (default: 1)");
  flags.text("--slurm-gres", "GRES", devices.slurm_gres, "What each worker asks for, such as gpu:1");
  flags.text("--slurm-constraint", "FEATURES", devices.slurm_constraint,
             "The features that a node must have");
  flags.flag("--slurm-exclusive", devices.slurm_exclusive, "Give each worker a whole node");
  flags.texts("--slurm-option", "OPTION", devices.slurm_options,
              "Passed to srun, such as time=30; may be repeated");
  flags.duration("--reconnect-timeout", devices.reconnect_timeout,
                 "How long to keep dialling when every device is lost (default: 20s)");
}

}  // namespace autotune
