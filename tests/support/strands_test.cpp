#include "support/strands.h"

#include <doctest/doctest.h>

#include <memory>
#include <string>

#include "support/error.h"

namespace autotune {
namespace {

void wait_for(const Condition& condition) {
  while (!condition()) give_way(60, condition);
}

TEST_CASE("strands take turns, and each wakes when its condition holds") {
  std::string order;
  const auto player = [&](char name, size_t parity) {
    return [&order, name, parity] {
      for (int round = 0; round < 3; ++round) {
        wait_for([&] { return order.size() % 2 == parity; });
        order += name;
      }
    };
  };
  const Strand second(player('b', 1));
  const Strand first(player('a', 0));
  wait_for([&] { return second.is_done(); });
  CHECK(order == "ababab");
}

TEST_CASE("a strand's error reaches its owner, and one that is dropped unwinds") {
  const Strand failing([] { throw InputError("no"); });
  wait_for([&] { return failing.is_done(); });
  CHECK_THROWS_AS(failing.rethrow(), InputError);

  std::weak_ptr<int> held;
  {
    const Strand endless([&] {
      const auto owned = std::make_shared<int>();
      held = owned;
      wait_for([] { return false; });
    });
    wait_for([&] { return !held.expired(); });
  }
  CHECK(held.expired());
}

}  // namespace
}  // namespace autotune
