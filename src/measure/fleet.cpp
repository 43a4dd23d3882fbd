#include "measure/fleet.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <tuple>

#include "support/text.h"

namespace autotune {
namespace {

// Each holds a compiler, and a batch is seldom larger.
constexpr int kMostBuilders = 32;
// With no more than these, one cannot be spared.
constexpr int kFewCores = 2;

constexpr Seconds kFirstBackOff = 0.25;
constexpr Seconds kLongestBackOffAlone = 4;
constexpr Seconds kLongestBackOff = 60;
constexpr Seconds kUsualReconnectTimeout = 20;
// Once one device works, so that one of another kind is refused before the run begins. Later ones join it.
constexpr Seconds kWaitForStragglers = 5;

// The device was lost by another batch, while this one waited for its turn.
struct LostMeanwhile : std::exception {};

bool share_cores(const Whereabouts& a, const Whereabouts& b) {
  return !a.machine.empty() && a.machine == b.machine &&
         std::ranges::find_first_of(a.cpus, b.cpus) != a.cpus.end();
}

std::string device_identity(const Target& target) {
  const std::string identity = identity_of(target, CacheMode::kWarm);
  return printable(identity.substr(0, identity.rfind('/')));
}

SetupError trouble_at(const std::string& device, const Error& error) {
  const auto* setup = dynamic_cast<const SetupError*>(&error);
  return {setup != nullptr ? setup->stage() : SetupStage::kStart,
          fmt::format("{}: {}", printable(device), setup != nullptr ? setup->cause() : error.what()),
          error.hint()};
}

}  // namespace

Fleet::Lease::Lease(Fleet& fleet, Station& station) : fleet_(fleet), station_(station) {
  ++station_.leases;
  station_.last_lent = ++fleet_.loans_;
}

Fleet::Lease::~Lease() {
  end_turn();
  --station_.leases;
}

Rig& Fleet::Lease::rig() const { return station_.rig; }

const std::string& Fleet::Lease::device_name() const {
  static const std::string nameless;
  return fleet_.stations_.size() > 1 ? station_.name : nameless;
}

void Fleet::Lease::take_turn(const Patience& patience) {
  if (has_turn_) return;
  patience.wait([this] { return !station_.is_ready || !fleet_.is_disturbed(station_); });
  if (!station_.is_ready) throw LostMeanwhile();
  has_turn_ = station_.has_turn_taken = true;
  if (station_.rig.shares_host_cores()) hush_ = fleet_.workshop_.builders.hush(patience);
}

void Fleet::Lease::end_turn() {
  if (std::exchange(has_turn_, false)) station_.has_turn_taken = false;
  hush_.reset();
}

Fleet::Fleet(Workshop& workshop) : workshop_(workshop) {
  add_stations();
  if (stations_.size() == 1 && !stations_.front().rig.link().launcher().is_remote) {
    dial(stations_.front());
  } else {
    await_first_device();
  }
  has_started_ = true;
  // A local GPU's worker needs a core to itself, or its launches would come late and that would be timed.
  const auto spared =
      std::ranges::count_if(stations_, [](const Station& s) { return s.rig.times_while_building(); });
  const int cores = workshop_.cores;
  workshop_.builders.grow_to(
      std::min(cores <= kFewCores ? cores : cores - static_cast<int>(spared), kMostBuilders));
}

Fleet::~Fleet() {
  dismiss_keepers();
  for (Station& station : stations_) station.rig.link().say_goodbye();
}

// Each looks at every station, so all must end before any station does.
void Fleet::dismiss_keepers() {
  for (Station& station : stations_) station.keeper.reset();
}

void Fleet::add_stations() {
  const MeasureOptions& options = workshop_.options;
  std::vector<int32_t> indices = options.target.more_indices;
  indices.insert(indices.begin(), options.target.index);
  std::map<std::string, int> namesakes;
  for (const Launcher& launcher : launchers_for(options.devices, options.executable, options.threads)) {
    for (const int32_t index : indices) {
      OpenRequest device{options.target, options.threads, options.cores};
      device.target.index = index;
      std::string name = launcher.name;
      if (indices.size() > 1) name += fmt::format(" {}:{}", name_of(device.target.kind), index);
      if (const int count = ++namesakes[name]; count > 1) name += fmt::format(" #{}", count);
      stations_.emplace_back(workshop_, launcher, std::move(device)).name = std::move(name);
    }
  }
}

void Fleet::await_first_device() {
  for (Station& station : stations_) station.keeper.emplace([this, &station] { keep(station); });
  const auto is_settled = [](const Station& s) { return s.is_ready || s.trouble || s.is_queued(); };
  try {
    for (Seconds last_look = monotonic_now();;) {
      const bool all_settled = std::ranges::all_of(stations_, is_settled);
      for (const Station& station : stations_) station.keeper->rethrow();
      if (refusal_) throw InputError(*refusal_);
      if (working_devices() == 0) last_hope_ = monotonic_now();
      if (working_devices() > 0 && (all_settled || monotonic_now() - last_hope_ > kWaitForStragglers)) break;
      if (all_settled && !any_queued()) throw SetupError(*stations_.front().trouble);
      show_queues();
      Patience().check();
      give_way(Patience::kTick, [&] { return working_devices() == std::ssize(stations_); });
      const Seconds before = std::exchange(last_look, monotonic_now());
      if (any_queued() && working_devices() == 0) time_queued_ += last_look - before;
    }
  } catch (...) {
    dismiss_keepers();
    throw;
  }
}

void Fleet::dial(Station& station) {
  const Target found = station.rig.open_device();
  if (!workshop_.target) {
    workshop_.target = found;
    first_name_ = station.name;
  }
  if (device_identity(found) != device_identity(*workshop_.target)) {
    throw InputError(
        fmt::format("--device: {} is {}, and {} is {}", printable(station.name), device_identity(found),
                    printable(first_name_), device_identity(*workshop_.target)),
        "times from different devices cannot be compared: tune for each in a run of its own, or "
        "make them alike with --threads or --slurm-constraint");
  }
  station.rig.prove_set_up();
  station.is_ready = true;
}

void Fleet::keep(Station& station) {
  for (;;) {
    while (!station.is_ready) {
      back_off(station);
      try_to_dial(station);
    }
    give_way(kHeartbeatPeriod, [&] { return !station.is_ready; });
    if (!station.is_ready || station.has_turn_taken) continue;
    station.has_turn_taken = true;
    try {
      station.rig.link().keep_alive();
    } catch (const LinkLost& cause) {
      lose(station, cause);
    }
    station.has_turn_taken = false;
  }
}

void Fleet::back_off(const Station& station) const {
  if (station.failed_dials == 0) return;
  const Seconds wanted = kFirstBackOff * std::exp2(station.failed_dials - 1);
  const auto limit = [&] { return working_devices() > 0 ? kLongestBackOff : kLongestBackOffAlone; };
  for (const Seconds start = monotonic_now(); monotonic_now() - start < std::min(wanted, limit());)
    give_way(kFirstBackOff, {});
}

void Fleet::try_to_dial(Station& station) {
  station.queue_shown = false;
  try {
    station.rig.link().hang_up();
    dial(station);
    if (has_started_) note(station, station.last_lent > 0 ? "it is back" : "it has joined");
    station.failed_dials = 0;
    station.trouble.reset();
  } catch (const Error& error) {
    if (!has_started_ && error.status() == kExitBadInput) refusal_.emplace(error.what(), error.hint());
    station.trouble = trouble_at(station.name, error);
    if (++station.failed_dials == 1 && stations_.size() > 1 && !refusal_)
      note(station, fmt::format("left out for now: {}", error.what()));
    station.rig.link().hang_up();
  }
}

void Fleet::lose(Station& station, const EnvironmentError& cause) {
  station.is_ready = false;
  station.trouble = trouble_at(station.name, cause);
  last_hope_ = monotonic_now();
  if (has_started_) note(station, fmt::format("lost, and being dialled again: {}", cause.what()));
}

void Fleet::with_device(Pick pick, const Patience& patience, const std::function<void(Lease&)>& work) {
  for (;;) {
    Lease lease(*this, await_station(pick, patience));
    try {
      work(lease);
      return;
    } catch (const LostMeanwhile&) {
      continue;
    } catch (const LinkLost& cause) {
      lose(lease.station_, cause);
    } catch (const SetupError& cause) {
      // Nothing is cut off, so waiting is unlikely to mend it.
      if (working_devices() == 1 && !any_queued()) throw;
      lose(lease.station_, cause);
    }
  }
}

Fleet::Station& Fleet::await_station(Pick pick, const Patience& patience) {
  const Seconds limit = workshop_.options.devices.reconnect_timeout.value_or(kUsualReconnectTimeout);
  for (;;) {
    show_queues();
    if (Station* station = pick_station(pick)) return *station;
    for (const Station& station : stations_) {
      if (station.keeper) station.keeper->rethrow();
    }
    const auto is_on_its_way = [](const Station& s) { return s.is_queued() || !s.trouble; };
    if (std::ranges::any_of(stations_, is_on_its_way)) last_hope_ = monotonic_now();
    if (monotonic_now() - last_hope_ > limit) give_up();
    try {
      patience.check();
    } catch (const OutOfTime&) {
      // The run must not seem to have ended well.
      if (!any_queued() &&
          std::ranges::all_of(stations_, [](const Station& s) { return s.failed_dials > 0; }))
        give_up();
      throw;
    }
    give_way(Patience::kTick, [&] { return pick_station(pick) != nullptr; });
  }
}

Fleet::Station* Fleet::pick_station(Pick pick) {
  Station* best = nullptr;
  for (Station& station : stations_) {
    if (station.is_ready && pick == Pick::kFirst) return &station;
    if (!station.is_ready || station.leases >= lanes_of(station)) continue;
    if (best == nullptr ||
        std::tie(station.leases, station.last_lent) < std::tie(best->leases, best->last_lent))
      best = &station;
  }
  return best;
}

// While a far device times one batch, the next is built.
int Fleet::lanes_of(const Station& station) {
  return station.rig.link().launcher().is_remote && !station.rig.shares_host_cores() ? 2 : 1;
}

bool Fleet::is_disturbed(const Station& station) const {
  return std::ranges::any_of(stations_, [&](const Station& other) {
    return other.has_turn_taken && (&other == &station || share_cores(other.rig.link().whereabouts(),
                                                                      station.rig.link().whereabouts()));
  });
}

int Fleet::working_devices() const {
  return static_cast<int>(std::ranges::count_if(stations_, &Station::is_ready));
}

int Fleet::width() const {
  int lanes = 0;
  for (const Station& station : stations_) lanes += station.is_ready ? lanes_of(station) : 0;
  return std::max(lanes, 1);
}

bool Fleet::times_while_building() const {
  return std::ranges::any_of(stations_, [](const Station& s) { return s.rig.times_while_building(); });
}

bool Fleet::any_queued() const { return std::ranges::any_of(stations_, &Station::is_queued); }

void Fleet::show_queues() {
  for (Station& station : stations_) {
    if (station.is_queued() && !std::exchange(station.queue_shown, true))
      note(station, "waiting in the queue: " + station.rig.link().queue_message());
  }
}

void Fleet::give_up() const {
  const SetupError& trouble =
      *std::ranges::find_if(stations_, [](const Station& s) { return s.trouble.has_value(); })->trouble;
  throw SetupError(trouble.stage(), "no device is left: " + trouble.cause(), trouble.hint());
}

void Fleet::note(const Station& station, const std::string& text) const {
  if (workshop_.options.note) workshop_.options.note(fmt::format("{}: {}", station.name, text));
}

}  // namespace autotune
