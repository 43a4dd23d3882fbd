// The devices of a run. It dials them, lends them out a batch at a time, and dials again those that are lost.
#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <string>

#include "measure/rig.h"
#include "support/strands.h"

namespace autotune {

class Fleet {
  struct Station;

 public:
  // A claim on one device. Its holder may build at once, but must take its turn before it asks the device
  // anything.
  class Lease {
   public:
    Lease(Fleet& fleet, Station& station);
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease();

    Rig& rig() const;
    // Empty unless there are several.
    const std::string& device_name() const;

    // Waits until nothing else of ours is on the device or its cores.
    void take_turn(const Patience& patience);
    void end_turn();

   private:
    friend class Fleet;

    Fleet& fleet_;
    Station& station_;
    bool has_turn_ = false;
    BuilderPool::Hush hush_;
  };

  // Times from two devices are never set side by side, so comparisons all go to the first that works.
  enum class Pick : uint8_t { kIdlest, kFirst };

  // Returns once a device has passed the probe, and the others have had a few seconds to do so.
  // Throws SetupError if none works, and InputError if they differ.
  explicit Fleet(Workshop& workshop);
  Fleet(const Fleet&) = delete;
  Fleet& operator=(const Fleet&) = delete;
  ~Fleet();

  // If the device is lost meanwhile, `work` is called again with another, or with the same once it is back.
  // Throws SetupError when none is left.
  void with_device(Pick pick, const Patience& patience, const std::function<void(Lease&)>& work);

  int working_devices() const;
  // How many batches keep them busy.
  int width() const;
  bool times_while_building() const;
  // Before the first device started.
  Seconds time_queued() const { return time_queued_; }

 private:
  struct Station {
    Station(Workshop& workshop, Launcher launcher, OpenRequest device)
        : rig(workshop, std::move(launcher), std::move(device)) {}

    bool is_queued() const { return !rig.link().queue_message().empty(); }

    Rig rig;
    std::string name;
    bool is_ready = false;
    bool has_turn_taken = false;
    bool queue_shown = false;
    int leases = 0;
    int64_t last_lent = 0;
    int failed_dials = 0;               // in a row
    std::optional<SetupError> trouble;  // why it is not ready
    std::optional<Strand> keeper;
  };

  void add_stations();
  void dismiss_keepers();
  void await_first_device();
  void dial(Station& station);
  [[noreturn]] void keep(Station& station);
  void try_to_dial(Station& station);
  void back_off(const Station& station) const;
  void lose(Station& station, const EnvironmentError& cause);

  Station& await_station(Pick pick, const Patience& patience);
  Station* pick_station(Pick pick);
  static int lanes_of(const Station& station);
  bool is_disturbed(const Station& station) const;
  bool any_queued() const;
  void show_queues();
  [[noreturn]] void give_up() const;
  void note(const Station& station, const std::string& text) const;

  Workshop& workshop_;
  std::deque<Station> stations_;
  std::string first_name_;  // of the device that set the identity
  bool has_started_ = false;
  std::optional<InputError> refusal_;  // of a device before that, which ends the run
  int64_t loans_ = 0;
  Seconds last_hope_ = 0;  // when a device last worked, or was on its way
  Seconds time_queued_ = 0;
};

}  // namespace autotune
