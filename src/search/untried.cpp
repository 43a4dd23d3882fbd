#include "search/untried.h"

#include "support/hash.h"
#include "support/interrupt.h"

namespace autotune {
namespace {

constexpr int64_t kQuickDraws = 100;
constexpr int64_t kThoroughDraws = 100'000;
constexpr int64_t kLargestWalkedGrid = 200'000;

}  // namespace

size_t PointHash::operator()(const Point& point) const {
  uint64_t hash = 0;
  for (const int32_t position : point) hash = hash * 1'000'003 + position;
  return scramble(hash);
}

int knobs_apart(const Point& a, const Point& b) {
  int count = 0;
  for (size_t k = 0; k < a.size(); ++k) count += a[k] != b[k] ? 1 : 0;
  return count;
}

Untried::Untried(const Space& space) : space_(space), cursor_(Point(space.knobs().size())) {}

bool Untried::take(const Point& point) {
  if (!taken_.insert(point).second) return false;
  frontier_.push_back(point);
  return true;
}

std::optional<Point> Untried::take_any(Random& random) {
  if (exhausted_) return std::nullopt;
  std::optional<Point> found = take_drawn(random, kQuickDraws);
  if (!found) found = take_neighbour();
  if (!found) {
    found = space_.grid_size() <= kLargestWalkedGrid ? take_next(kLargestWalkedGrid)
                                                     : take_drawn(random, kThoroughDraws);
  }
  exhausted_ = !found;
  return found;
}

std::optional<Point> Untried::take_next(int64_t steps) {
  for (; cursor_ && steps > 0 && !exhausted_; --steps) {
    std::optional<Point> point = space_.normalize(*cursor_);
    if (!space_.advance(*cursor_)) cursor_.reset();
    if (point && take(*point)) return point;
  }
  return std::nullopt;
}

std::optional<Point> Untried::take_drawn(Random& random, int64_t draws) {
  for (; draws > 0; --draws) {
    throw_if_interrupted();
    std::optional<Point> point = space_.draw(random);
    if (point && take(*point)) return point;
  }
  return std::nullopt;
}

std::optional<Point> Untried::take_neighbour() {
  for (; !frontier_.empty(); frontier_.pop_back()) {
    throw_if_interrupted();
    for (const Point& neighbour : space_.neighbours(frontier_.back())) {
      if (take(neighbour)) return neighbour;
    }
  }
  return std::nullopt;
}

}  // namespace autotune
