#include "measure/device_pool.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <tuple>

#include "support/text.h"

namespace autotune {
namespace {

// Each builder holds a compiler in memory, and a batch seldom has more configs.
constexpr int kMostBuilders = 32;
// With so few cores, none is set aside for a GPU's worker.
constexpr int kFewCores = 2;

constexpr Seconds kFirstBackOff = 0.25;
constexpr Seconds kLongestBackOffAlone = 4;
constexpr Seconds kLongestBackOff = 60;
constexpr Seconds kUsualReconnectTimeout = 20;
// The wait for the other devices once one works, so that a mismatched one is refused before the run begins.
constexpr Seconds kWaitForStragglers = 5;

// The device was lost by another batch, while this one waited for its turn.
struct LostMeanwhile : std::exception {};

bool share_cores(const Locality& a, const Locality& b) {
  return !a.machine.empty() && a.machine == b.machine &&
         std::ranges::find_first_of(a.cpus, b.cpus) != a.cpus.end();
}

// With the features, since all of a pool's devices get the same code.
std::string device_identity(const Target& target) {
  const std::string identity = identity_of(target, CacheMode::kWarm);
  return printable(identity.substr(0, identity.rfind('/'))) +
         (target.features.empty() ? "" : " with " + joined(target.features, " "));
}

SetupError error_at(const std::string& device, const Error& error) {
  const auto* setup = dynamic_cast<const SetupError*>(&error);
  return {setup != nullptr ? setup->stage() : SetupStage::kStart,
          fmt::format("{}: {}", printable(device), setup != nullptr ? setup->cause() : error.what()),
          error.hint()};
}

}  // namespace

DevicePool::Lease::Lease(DevicePool& pool, Connection& connection) : pool_(pool), connection_(connection) {
  ++connection_.leases;
  connection_.last_lent = ++pool_.loans_;
}

DevicePool::Lease::~Lease() {
  end_turn();
  --connection_.leases;
}

TrialRunner& DevicePool::Lease::runner() const { return connection_.runner; }

const std::string& DevicePool::Lease::device_name() const {
  static const std::string nameless;
  return pool_.connections_.size() > 1 ? connection_.name : nameless;
}

void DevicePool::Lease::take_turn(const Deadline& deadline) {
  if (has_turn_) return;
  deadline.wait([this] { return !connection_.is_ready || !pool_.is_disturbed(connection_); });
  if (!connection_.is_ready) throw LostMeanwhile();
  has_turn_ = connection_.has_turn_taken = true;
  if (connection_.runner.shares_host_cores()) pause_ = pool_.host_.builders.pause(deadline);
}

void DevicePool::Lease::end_turn() {
  if (std::exchange(has_turn_, false)) connection_.has_turn_taken = false;
  pause_.reset();
}

DevicePool::DevicePool(HostResources& host) : host_(host) {
  add_connections();
  if (connections_.size() == 1 && !connections_.front().runner.link().launcher().is_remote) {
    connect(connections_.front());
  } else {
    await_first_device();
  }
  has_started_ = true;
  // A local GPU's worker needs a core to itself, or its launches would come late and that would be timed.
  const auto spared = std::ranges::count_if(
      connections_, [](const Connection& s) { return s.runner.times_while_building(); });
  const int cores = host_.cores;
  host_.builders.grow_to(
      std::min(cores <= kFewCores ? cores : cores - static_cast<int>(spared), kMostBuilders));
}

DevicePool::~DevicePool() {
  stop_watchdogs();
  for (Connection& connection : connections_) connection.runner.link().say_goodbye();
}

// Each watchdog reads every connection, so all must end before any connection does.
void DevicePool::stop_watchdogs() {
  for (Connection& connection : connections_) connection.watchdog.reset();
}

void DevicePool::add_connections() {
  const MeasureOptions& options = host_.options;
  std::vector<int32_t> indices = options.target.more_indices;
  indices.insert(indices.begin(), options.target.index);
  std::map<std::string, int> name_uses;
  for (const Launcher& launcher : launchers_for(options.devices, options.executable, options.threads)) {
    for (const int32_t index : indices) {
      OpenRequest device{options.target, options.threads, options.cores};
      device.target.index = index;
      std::string name = launcher.name;
      if (indices.size() > 1) name += fmt::format(" {}:{}", name_of(device.target.kind), index);
      if (const int count = ++name_uses[name]; count > 1) name += fmt::format(" #{}", count);
      connections_.emplace_back(host_, launcher, std::move(device)).name = std::move(name);
    }
  }
}

void DevicePool::await_first_device() {
  for (Connection& connection : connections_)
    connection.watchdog.emplace([this, &connection] { watch(connection); });
  const auto is_settled = [](const Connection& s) { return s.is_ready || s.last_error || s.is_queued(); };
  try {
    for (Seconds last_look = monotonic_now();;) {
      const bool all_settled = std::ranges::all_of(connections_, is_settled);
      for (const Connection& connection : connections_) connection.watchdog->rethrow();
      if (refusal_) throw InputError(*refusal_);
      if (working_devices() == 0) last_activity_ = monotonic_now();
      if (working_devices() > 0 && (all_settled || monotonic_now() - last_activity_ > kWaitForStragglers))
        break;
      if (all_settled && !any_queued()) throw SetupError(*connections_.front().last_error);
      show_queues();
      Deadline().check();
      give_way(Deadline::kTick, [&] { return working_devices() == std::ssize(connections_); });
      const Seconds before = std::exchange(last_look, monotonic_now());
      if (any_queued() && working_devices() == 0) time_queued_ += last_look - before;
    }
  } catch (...) {
    stop_watchdogs();
    throw;
  }
}

void DevicePool::connect(Connection& connection) {
  const Target found = connection.runner.open_device();
  if (!host_.target) {
    host_.target = found;
    first_name_ = connection.name;
  }
  if (device_identity(found) != device_identity(*host_.target)) {
    throw InputError(
        fmt::format("--device: {} is {}, and {} is {}", printable(connection.name), device_identity(found),
                    printable(first_name_), device_identity(*host_.target)),
        "times from different devices cannot be compared: tune for each in a run of its own, or "
        "make them alike with --threads or --slurm-constraint");
  }
  connection.runner.prove_set_up();
  connection.is_ready = true;
}

void DevicePool::watch(Connection& connection) {
  for (;;) {
    while (!connection.is_ready) {
      back_off(connection);
      try_to_connect(connection);
    }
    give_way(kHeartbeatPeriod, [&] { return !connection.is_ready; });
    if (!connection.is_ready || connection.has_turn_taken) continue;
    connection.has_turn_taken = true;
    try {
      connection.runner.link().keep_alive();
    } catch (const LinkLost& cause) {
      lose(connection, cause);
    }
    connection.has_turn_taken = false;
  }
}

void DevicePool::back_off(const Connection& connection) const {
  if (connection.failed_connects == 0) return;
  const Seconds wanted = kFirstBackOff * std::exp2(connection.failed_connects - 1);
  const auto limit = [&] { return working_devices() > 0 ? kLongestBackOff : kLongestBackOffAlone; };
  for (const Seconds start = monotonic_now(); monotonic_now() - start < std::min(wanted, limit());)
    give_way(kFirstBackOff, {});
}

void DevicePool::try_to_connect(Connection& connection) {
  connection.queue_shown = false;
  try {
    connection.runner.link().hang_up();
    connect(connection);
    if (has_started_) note(connection, connection.last_lent > 0 ? "it is back" : "it has joined");
    connection.failed_connects = 0;
    connection.last_error.reset();
  } catch (const Error& error) {
    if (!has_started_ && error.status() == kExitBadInput) refusal_.emplace(error.what(), error.hint());
    connection.last_error = error_at(connection.name, error);
    if (++connection.failed_connects == 1 && connections_.size() > 1 && !refusal_)
      note(connection, fmt::format("left out for now: {}", error.what()));
    connection.runner.link().hang_up();
  }
}

void DevicePool::lose(Connection& connection, const EnvironmentError& cause) {
  connection.is_ready = false;
  connection.last_error = error_at(connection.name, cause);
  last_activity_ = monotonic_now();
  if (has_started_) note(connection, fmt::format("lost, and being dialled again: {}", cause.what()));
}

void DevicePool::with_device(Pick pick, const Deadline& deadline, const std::function<void(Lease&)>& work) {
  for (;;) {
    Lease lease(*this, await_connection(pick, deadline));
    try {
      work(lease);
      return;
    } catch (const LostMeanwhile&) {
      continue;
    } catch (const LinkLost& cause) {
      lose(lease.connection_, cause);
    } catch (const SetupError& cause) {
      // The link is up, so reconnecting is unlikely to help.
      if (working_devices() == 1 && !any_queued()) throw;
      lose(lease.connection_, cause);
    }
  }
}

DevicePool::Connection& DevicePool::await_connection(Pick pick, const Deadline& deadline) {
  const Seconds limit = host_.options.devices.reconnect_timeout.value_or(kUsualReconnectTimeout);
  for (;;) {
    show_queues();
    if (Connection* connection = pick_connection(pick)) return *connection;
    for (const Connection& connection : connections_) {
      if (connection.watchdog) connection.watchdog->rethrow();
    }
    const auto is_on_its_way = [](const Connection& s) { return s.is_queued() || !s.last_error; };
    if (std::ranges::any_of(connections_, is_on_its_way)) last_activity_ = monotonic_now();
    if (monotonic_now() - last_activity_ > limit) give_up();
    try {
      deadline.check();
    } catch (const OutOfTime&) {
      // The run must not seem to have ended well.
      if (!any_queued() &&
          std::ranges::all_of(connections_, [](const Connection& s) { return s.failed_connects > 0; }))
        give_up();
      throw;
    }
    give_way(Deadline::kTick, [&] { return pick_connection(pick) != nullptr; });
  }
}

DevicePool::Connection* DevicePool::pick_connection(Pick pick) {
  Connection* best = nullptr;
  for (Connection& connection : connections_) {
    if (connection.is_ready && pick == Pick::kFirst) return &connection;
    if (!connection.is_ready || connection.leases >= lanes_of(connection)) continue;
    if (best == nullptr ||
        std::tie(connection.leases, connection.last_lent) < std::tie(best->leases, best->last_lent))
      best = &connection;
  }
  return best;
}

// While a remote device times one batch, the next is built.
int DevicePool::lanes_of(const Connection& connection) {
  return connection.runner.link().launcher().is_remote && !connection.runner.shares_host_cores() ? 2 : 1;
}

bool DevicePool::is_disturbed(const Connection& connection) const {
  return std::ranges::any_of(connections_, [&](const Connection& other) {
    return other.has_turn_taken &&
           (&other == &connection ||
            share_cores(other.runner.link().locality(), connection.runner.link().locality()));
  });
}

int DevicePool::working_devices() const {
  return static_cast<int>(std::ranges::count_if(connections_, &Connection::is_ready));
}

int DevicePool::width() const {
  int lanes = 0;
  for (const Connection& connection : connections_) lanes += connection.is_ready ? lanes_of(connection) : 0;
  return std::max(lanes, 1);
}

bool DevicePool::times_while_building() const {
  return std::ranges::any_of(connections_,
                             [](const Connection& s) { return s.runner.times_while_building(); });
}

int DevicePool::device_compilers() const {
  int most = 0;
  for (const Connection& connection : connections_)
    most = std::max(most, connection.runner.link().compilers());
  return most;
}

bool DevicePool::any_queued() const { return std::ranges::any_of(connections_, &Connection::is_queued); }

void DevicePool::show_queues() {
  for (Connection& connection : connections_) {
    if (connection.is_queued() && !std::exchange(connection.queue_shown, true))
      note(connection, "waiting in the queue: " + connection.runner.link().queue_message());
  }
}

void DevicePool::give_up() const {
  const SetupError& last_error = *std::ranges::find_if(connections_, [](const Connection& s) {
                                    return s.last_error.has_value();
                                  })->last_error;
  throw SetupError(last_error.stage(), "no device is left: " + last_error.cause(), last_error.hint());
}

void DevicePool::note(const Connection& connection, const std::string& text) const {
  if (host_.options.note) host_.options.note(fmt::format("{}: {}", connection.name, text));
}

}  // namespace autotune
