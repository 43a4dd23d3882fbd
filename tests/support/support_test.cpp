#include <doctest/doctest.h>
#include <sys/stat.h>

#include <cmath>

#include "common/temp_dir.h"
#include "support/dtype.h"
#include "support/files.h"
#include "support/json.h"
#include "support/table.h"
#include "support/text.h"
#include "support/units.h"

namespace autotune {
namespace {

std::string mistake_in(const std::string& text) {
  try {
    Json::parse(text);
  } catch (const InputError& error) {
    return error.what();
  }
  return "none";
}

TEST_CASE("JSON survives a round trip, and what is written always parses") {
  const std::string text = R"({"b":[1,-2.5,1e-09,true,null],"a":"x\n\"é\u0001"})";
  CHECK(Json::parse(text).dump() == text);
  CHECK(Json::parse(Json::parse(text).pretty()) == Json::parse(text));
  CHECK(Json::array({"\xff", std::nan("")}).dump() == R"(["\ufffd",null])");
  CHECK(Json::parse(R"({"a":1,"b":2})") == Json::parse(R"({"b":2.0,"a":1})"));
}

TEST_CASE("a mistake in JSON is given its line, column and cause") {
  CHECK(mistake_in("{\"a\": 1,\n }") == "line 2, column 2: a comma may not come right before '}'");
  CHECK(mistake_in("[1 2]") == "line 1, column 4: expected ',' or ']'");
  CHECK(mistake_in("{'a': 1}") == "line 1, column 2: expected a key in double quotes");
  CHECK(mistake_in("[True]") == "line 1, column 2: True is no JSON value");
  CHECK(mistake_in("[1,") == "line 1, column 4: expected a value, but the text ends here");
  CHECK(mistake_in(std::string(100000, '[')) == "line 1, column 257: nested more than 256 deep");
}

TEST_CASE("durations are read as people write them") {
  CHECK(parse_duration("90") == 90);
  CHECK(parse_duration("500ms") == 0.5);
  CHECK(parse_duration("1h30m") == 5400);
  CHECK(parse_duration(" 1.5 MIN") == 90);
  for (const char* wrong : {"", "s", "-1s", "5 parsecs", "nan", "1e999"})
    CHECK_THROWS_AS(parse_duration(wrong), InputError);
}

TEST_CASE("a tiny number never prints as zero") {
  CHECK(format_number(0.0004321) == "4.32e-04");
  CHECK(format_number(0.04321) == "0.0432");
  CHECK(format_number(99.99) == "100");
  CHECK(format_seconds(0.00099999) == "1.00 ms");
  CHECK(format_seconds(150) == "2 min 30 s");
  CHECK(format_bytes(3 << 20) == "3.00 MiB");
}

TEST_CASE("a slip finds its word, and nonsense finds none") {
  const std::vector<std::string> keys = {"stride", "size", "pad", "in_channels"};
  CHECK(nearest_spelling("strides", keys) == "stride");
  CHECK(nearest_spelling("szie", keys) == "size");
  CHECK(nearest_spelling("padding", keys) == "pad");
  CHECK(!nearest_spelling("colour", keys));
}

TEST_CASE("a table aligns characters, and passes no escape sequence on") {
  Table table({{"name", Table::Align::kLeft}, {"n"}});
  table.add({"é", "10"});
  table.add({"\x1b[m", "2"});
  CHECK(table.text() == "name     n\né       10\n\\x1b[m   2\n");
}

TEST_CASE("every 16-bit value survives a round trip, and ties round to even") {
  for (const DType dtype : {DType::kFloat16, DType::kBFloat16}) {
    int changed = 0;
    for (uint32_t bits = 0; bits <= 0xffff; ++bits) {
      uint16_t element = bits;
      float value = 0;
      decode(dtype, reinterpret_cast<std::byte*>(&element), {&value, 1});
      encode(dtype, {&value, 1}, reinterpret_cast<std::byte*>(&element));
      changed += element == bits || std::isnan(value) ? 0 : 1;
    }
    CHECK(changed == 0);
  }
  std::vector<float> values = {1 + 0x1p-11F, 1 + 0x3p-11F, 65519, 65520, 0x1p-25F, -0x3p-25F};
  round_to(DType::kFloat16, values);
  CHECK(values == std::vector<float>{1, 1 + 0x1p-9F, 65504, INFINITY, 0, -0x1p-23F});
}

TEST_CASE("replacing a file keeps its permissions and the links to it") {
  const TempDir dir;
  replace_file(dir.file("real"), "old");
  chmod(dir.file("real").c_str(), 0600);
  std::filesystem::create_symlink("real", dir.file("link"));
  replace_file(dir.file("link"), "new");
  CHECK(read_file(dir.file("real")) == "new");
  CHECK(static_cast<int>(std::filesystem::status(dir.file("real")).permissions()) == 0600);
  CHECK_THROWS_AS(replace_file(dir.file("no/folder"), ""), InputError);
}

}  // namespace
}  // namespace autotune
