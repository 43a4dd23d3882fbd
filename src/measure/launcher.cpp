#include "measure/launcher.h"

#include <fmt/format.h>

#include <algorithm>

#include "support/error.h"
#include "support/text.h"

namespace autotune {
namespace {

constexpr std::string_view kLocal = "local";
constexpr std::string_view kSsh = "ssh://";
constexpr std::string_view kSlurm = "slurm://";
constexpr std::string_view kExec = "exec:";
constexpr size_t kMostWorkers = 256;
// Those of ssh's flags that take a value.
constexpr std::string_view kSshFlagsWithValues = "BbcDEeFIiJLlmOoPpQRSWw";

[[noreturn]] void refuse(std::string_view device, std::string_view problem) {
  throw InputError(fmt::format("--device: \"{}\": {}", printable(device), problem),
                   "the devices are local, ssh://[USER@]HOST[:PORT], slurm://[PARTITION] and exec:COMMAND");
}

// ssh hands names to a shell where its config has a ProxyCommand, so quoting would not be enough.
void require_plain(std::string_view device, std::string_view what, std::string_view name,
                   std::string_view signs) {
  const auto is_plain = [&](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 || signs.find(c) != std::string_view::npos;
  };
  if (name.empty()) refuse(device, fmt::format("the {} is missing", what));
  if (name.front() == '-' || !std::ranges::all_of(name, is_plain))
    refuse(device, fmt::format("a {} has only letters, digits and \"{}\", and no \"-\" first", what, signs));
}

// As ssh's arguments, of which the host is the last.
std::vector<std::string> ssh_destination(std::string_view device) {
  std::string_view rest = device.substr(kSsh.size());
  if (rest.ends_with('/')) rest.remove_suffix(1);
  if (rest.find('/') != std::string_view::npos) refuse(device, "the remote path goes in --remote-path");
  std::vector<std::string> words;
  if (const size_t at = rest.rfind('@'); at != std::string_view::npos) {
    require_plain(device, "user name", rest.substr(0, at), "._-@");
    words.insert(words.end(), {"-l", std::string(rest.substr(0, at))});
    rest.remove_prefix(at + 1);
  }
  if (const size_t colon = rest.rfind(':'); colon != std::string_view::npos && !rest.ends_with(']')) {
    const uint16_t port = parse_number<uint16_t>(rest.substr(colon + 1)).value_or(0);
    if (port == 0) refuse(device, "the port must be a number from 1 to 65535");
    words.insert(words.end(), {"-p", std::to_string(port)});
    rest = rest.substr(0, colon);
  }
  const bool is_ipv6 = rest.starts_with('[') && rest.ends_with(']');
  if (is_ipv6) rest = rest.substr(1, rest.size() - 2);
  require_plain(device, "host name", rest, is_ipv6 ? ":.%" : "._-");
  words.insert(words.end(), {"--", std::string(rest)});
  return words;
}

// "Key=Value" is for -o. A flag goes as it is, with its value in the same option or in the next.
std::vector<std::string> ssh_arguments(const std::vector<std::string>& options) {
  std::vector<std::string> words;
  bool value_is_due = false;
  for (const std::string& option : options) {
    const bool takes_value = !value_is_due && option.size() >= 2 && option[0] == '-' &&
                             kSshFlagsWithValues.find(option[1]) != std::string_view::npos;
    if (takes_value && option.size() > 2 && option[2] == ' ') {
      words.insert(words.end(), {option.substr(0, 2), std::string(trimmed(option.substr(3)))});
    } else if (value_is_due || option.starts_with('-')) {
      words.push_back(option);
    } else {
      words.insert(words.end(), {"-o", option});
    }
    value_is_due = takes_value && option.size() == 2;
  }
  if (value_is_due)
    throw InputError(fmt::format("--ssh-option: {} lacks its value", printable(words.back())));
  return words;
}

std::string never_an_option(const std::string& path) { return path.starts_with('-') ? "./" + path : path; }

Launcher ssh_launcher(const std::string& device, const DeviceOptions& options) {
  std::vector<std::string> command = {"ssh"};
  // ssh keeps the first value that it is given, so the user's options win over ours.
  for (std::string& word : ssh_arguments(options.ssh_options)) command.push_back(std::move(word));
  command.insert(command.end(), {"-T", "-e", "none", "-o", "BatchMode=yes", "-o", "ClearAllForwardings=yes",
                                 "-o", "RemoteCommand=none"});
  for (std::string& word : ssh_destination(device)) command.push_back(std::move(word));
  std::string path = options.remote_path.empty() ? "autotune" : options.remote_path;
  if (path.starts_with("~/")) path[0] = '.';  // a command starts in the home folder
  command.push_back(shell_word(never_an_option(path)) + " serve");
  return {.name = device,
          .command = std::move(command),
          .is_remote = true,
          .cure =
              "check that ssh logs in there without asking anything (use a key or an agent), and that "
              "autotune is in its PATH or named by --remote-path"};
}

Launcher slurm_launcher(const std::string& device, const DeviceOptions& options,
                        const std::string& executable, int threads) {
  // Without --unbuffered, srun holds back output that has no newline.
  std::vector<std::string> command = {"srun", "--unbuffered", "--nodes=1", "--ntasks=1",
                                      "--job-name=autotune"};
  if (const std::string partition = device.substr(kSlurm.size()); !partition.empty()) {
    require_plain(device, "partition", partition, "._-,");
    command.push_back("--partition=" + partition);
  }
  if (threads > 0) command.push_back(fmt::format("--cpus-per-task={}", threads));
  if (!options.slurm_gres.empty()) command.push_back("--gres=" + options.slurm_gres);
  if (!options.slurm_constraint.empty()) command.push_back("--constraint=" + options.slurm_constraint);
  if (options.slurm_exclusive) command.emplace_back("--exclusive");
  for (const std::string& option : options.slurm_options)
    command.push_back(option.starts_with('-') ? option : "--" + option);
  command.insert(command.end(),
                 {never_an_option(options.remote_path.empty() ? executable : options.remote_path), "serve"});
  return {.name = device,
          .command = std::move(command),
          .is_remote = true,
          .may_queue = true,
          .cure =
              "check that srun starts a job there, and that the nodes see autotune at this path or at "
              "--remote-path"};
}

Launcher launcher_for(const std::string& device, const DeviceOptions& options, const std::string& executable,
                      int threads) {
  if (device == kLocal) return {.name = device, .command = {executable, "serve"}};
  if (device.starts_with(kSsh)) return ssh_launcher(device, options);
  if (device.starts_with(kSlurm)) return slurm_launcher(device, options, executable, threads);
  if (!device.starts_with(kExec)) refuse(device, "there is no such kind of device");
  const std::string command(trimmed(std::string_view(device).substr(kExec.size())));
  if (command.empty()) refuse(device, "the command is missing");
  return {.name = device,
          .command = {"/bin/sh", "-c", "--", command},
          .is_remote = true,
          .cure =
              "check that the command ends in \"autotune serve\", and passes its standard input and output "
              "on with no terminal (as with \"docker exec -i\" or \"adb shell -T\")"};
}

}  // namespace

bool DeviceOptions::may_queue() const {
  return std::ranges::any_of(names, [](const std::string& name) { return name.starts_with(kSlurm); });
}

bool DeviceOptions::has_remote() const {
  return std::ranges::any_of(names, [](const std::string& name) { return name != kLocal; });
}

std::vector<std::string> DeviceOptions::as_flags() const {
  std::vector<std::string> words;
  const auto add = [&](const char* flag, const std::string& value) {
    if (!value.empty()) words.insert(words.end(), {flag, value});
  };
  for (const std::string& name : names) add("--device", name);
  add("--remote-path", remote_path);
  for (const std::string& option : ssh_options) add("--ssh-option", option);
  add("--slurm-count", slurm_count ? std::to_string(*slurm_count) : "");
  add("--slurm-gres", slurm_gres);
  add("--slurm-constraint", slurm_constraint);
  if (slurm_exclusive) words.emplace_back("--slurm-exclusive");
  for (const std::string& option : slurm_options) add("--slurm-option", option);
  if (reconnect_timeout) add("--reconnect-timeout", fmt::format("{:.0f}ms", *reconnect_timeout * 1e3));
  return words;
}

void validate(const DeviceOptions& options) {
  launchers_for(options, "autotune", 0);
  const auto has = [&](std::string_view kind) {
    return std::ranges::any_of(options.names,
                               [&](const std::string& name) { return name.starts_with(kind); });
  };
  const auto require = [](bool holds, std::string_view flags, std::string_view kind) {
    if (!holds) throw InputError(fmt::format("{}: no --device is {}", flags, kind));
  };
  const bool asks_of_slurm = options.slurm_count || options.slurm_exclusive || !options.slurm_gres.empty() ||
                             !options.slurm_constraint.empty() || !options.slurm_options.empty();
  require(options.ssh_options.empty() || has(kSsh), "--ssh-option", kSsh);
  require(!asks_of_slurm || has(kSlurm), "the --slurm flags", kSlurm);
  require(options.remote_path.empty() || has(kSsh) || has(kSlurm), "--remote-path", "ssh:// or slurm://");
}

std::vector<Launcher> launchers_for(const DeviceOptions& options, const std::string& executable,
                                    int threads) {
  std::vector<Launcher> launchers;
  for (const std::string& device : options.names.empty() ? std::vector{std::string(kLocal)} : options.names) {
    const auto count = static_cast<size_t>(device.starts_with(kSlurm) ? options.slurm_count.value_or(1) : 1);
    if (count > kMostWorkers - launchers.size())
      throw InputError(fmt::format("--device: a run can have at most {} workers", kMostWorkers));
    launchers.insert(launchers.end(), count, launcher_for(device, options, executable, threads));
  }
  return launchers;
}

}  // namespace autotune
