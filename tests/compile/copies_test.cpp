// The code that a model's transposing copies get by default.
#include <doctest/doctest.h>

#include "compile/listing.h"
#include "nets.h"

namespace autotune::small_models {
namespace {

using onnx_builder::ints;

TEST_CASE("a copy weaves a few planes into pixels with whole vectors, at any length") {
  for (const int64_t planes : {2, 3, 4}) {
    for (const bool varies : {false, true}) {
      Net net;
      const std::string x = net.input({2, planes, 77}, {"", "", varies ? "length" : ""});
      const model::Model model =
          net.model({net.add("Transpose", {net.add("Relu", {x})}, ints("perm", {0, 2, 1}))},
                    varies ? std::vector<std::string>{"length=1..77"} : std::vector<std::string>());
      CHECK(list_steps(model, compile_model(model, untuned(model)), true).find("shuffle") !=
            std::string::npos);
      for (const int64_t length : {1, 9, 64, 77}) {
        const DataByName data = shortened(net, length);
        const std::vector<float> planar = data.at(x).elements.floats();
        const std::vector<float> woven = compiled_and_run(model, data).front().elements.floats();
        const int64_t pixels = data.at(x).shape.back();
        std::vector<float> expected;
        for (int64_t i = 0; i < std::ssize(planar); ++i) {
          const int64_t image = i / planes / pixels;
          expected.push_back(
              std::max(planar[(image * planes + i % planes) * pixels + i / planes % pixels], 0.0F));
        }
        CHECK(woven == expected);
      }
    }
  }
}

}  // namespace
}  // namespace autotune::small_models
