#include "task/recorded.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "support/text.h"
#include "task/fields.h"
#include "task/knobs.h"
#include "task/recorded_table.h"

namespace autotune {
namespace {

using Status = RecordedSpace::Result::Status;

constexpr const char* kTableHint = "a table has a header, with a column for each knob, time_ms and status";

struct Row {
  size_t line = 0;
  std::vector<std::string> cells;
};

// Quotes protect a separator, and two quotes within them are one.
std::vector<std::string> cells_of(std::string_view line, char separator) {
  std::vector<std::string> cells(1);
  bool quoted = false;
  for (size_t i = 0; i < line.size(); ++i) {
    if (line[i] == '"' && !(quoted && line.substr(i).starts_with("\"\""))) {
      quoted = !quoted;
    } else if (line[i] == separator && !quoted) {
      cells.emplace_back();
    } else {
      cells.back() += line[i];
      if (line[i] == '"') ++i;
    }
  }
  for (std::string& cell : cells) cell = trimmed(cell);
  return cells;
}

// The header first. It is the first line with a cell "time_ms"; what stands above it is a title.
std::vector<Row> rows_of(std::string_view text) {
  std::vector<Row> rows;
  char separator = ',';
  for (size_t number = 1; !text.empty(); ++number) {
    const std::string_view line = take_line(text);
    if (trimmed(line).starts_with('#') || line.find_first_not_of(" \t\r,;\"") == std::string_view::npos)
      continue;
    if (!rows.empty()) {
      rows.push_back({number, cells_of(line, separator)});
      continue;
    }
    for (const char candidate : {',', ';', '\t'}) {
      std::vector<std::string> cells = cells_of(line, candidate);
      if (!rows.empty() || std::ranges::count(cells, "time_ms", lower_case) == 0) continue;
      separator = candidate;
      while (cells.back().empty()) cells.pop_back();
      rows.push_back({number, std::move(cells)});
    }
  }
  if (rows.empty()) throw InputError("it has no column \"time_ms\"", kTableHint);
  if (rows.size() == 1) throw InputError("it has no rows", kTableHint);
  return rows;
}

Json value_in(const std::string& cell) {
  const std::optional<double> parsed = parse_number<double>(cell);
  if (!parsed || !std::isfinite(*parsed)) return cell;
  const double number = *parsed;
  return number == std::floor(number) && std::abs(number) < 0x1p53 ? Json(static_cast<int64_t>(number))
                                                                   : Json(number);
}

RecordedSpace::Result result_in(std::string time, const std::string& status) {
  if (status == "compile_error") return {Status::kCompileError};
  if (status == "runtime_error") return {Status::kRuntimeError};
  if (status != "ok") {
    refuse_field("status", fmt::format("there is no \"{}\"", printable(status)),
                 "the choices are ok, compile_error and runtime_error");
  }
  std::ranges::replace(time, ',', '.');  // a spreadsheet's decimal comma
  const Json milliseconds = value_in(time);
  if (!milliseconds.is_number() || milliseconds.as_number() <= 0) {
    refuse_field("time_ms", fmt::format("expected a positive number, found \"{}\"", printable(time)));
  }
  return {Status::kOk, milliseconds.as_number() / 1e3};
}

RecordedSpace::Result result_in(const Json& last) {
  if (last.is_string()) return result_in("", last.as_string());
  if (last.as_number() <= 0) throw InputError("a time must be above zero");
  return {Status::kOk, last.as_number()};
}

}  // namespace

RecordedSpace::RecordedSpace(std::string_view table) {
  if (table.starts_with(kDigestStart)) {
    read_digest(table);
  } else {
    read_csv(table);
  }
}

void RecordedSpace::read_digest(std::string_view digest) {
  const Json::Array names = Json::parse(take_line(digest)).at("knobs").as_array();
  std::vector<std::vector<Json>> columns(names.size());
  std::vector<Result> results;
  while (!digest.empty()) {
    within(fmt::format("line {}", results.size() + 2), [&] {
      const Json row = Json::parse(take_line(digest));
      const Json::Array& cells = row.as_array();
      if (cells.size() != names.size() + 1) throw InputError("it needs a value for each knob, and a time");
      for (size_t c = 0; c < names.size(); ++c) columns[c].push_back(cells[c]);
      results.push_back(result_in(cells.back()));
    });
  }
  if (names.empty() || results.empty()) throw InputError("it has no configs");
  members_.resize(results.size());
  for (size_t c = 0; c < names.size(); ++c) add_knob(names[c].as_string(), columns[c]);
  for (size_t r = 0; r < results.size(); ++r) add_result(r, results[r]);
}

void RecordedSpace::add_knob(const std::string& name, const std::vector<Json>& values) {
  if (std::ranges::count(knobs_, name, &Knob::name) > 0)
    throw InputError(printable(name) + " is there twice");
  const Knob& knob = knobs_.emplace_back(Knob{name, sorted_values(values)});
  for (size_t r = 0; r < values.size(); ++r) members_[r].push_back(position_among(knob.values, values[r]));
}

void RecordedSpace::add_result(size_t member, Result result) {
  if (!results_.emplace(members_[member], result).second)
    throw InputError("an earlier row has the same config");
}

void RecordedSpace::read_csv(std::string_view table) {
  std::vector<Row> rows = rows_of(table);
  const std::vector<std::string> header = std::move(rows.front().cells);
  rows.erase(rows.begin());
  const auto column = [&](const char* name) -> size_t {
    return std::ranges::find(header, name, lower_case) - header.begin();
  };
  const size_t time = column("time_ms");
  const size_t status = column("status");
  for (Row& row : rows) {
    while (row.cells.size() > header.size() && row.cells.back().empty()) row.cells.pop_back();
    if (row.cells.size() != header.size()) {
      throw InputError(fmt::format("line {}: it has {} cells, and the header {}", row.line, row.cells.size(),
                                   header.size()));
    }
  }

  members_.resize(rows.size());
  for (size_t c = 0; c < header.size(); ++c) {
    const bool is_row_number = c == 0 && header[c].empty();  // as pandas and R write it
    if (c == time || c == status || is_row_number) continue;
    if (header[c].empty() || std::ranges::count(header, header[c]) > 1) {
      throw InputError(fmt::format("column {} needs a name of its own", c + 1), kTableHint);
    }
    std::vector<Json> values;
    for (const Row& row : rows) {
      if (row.cells[c].empty())
        throw InputError(fmt::format("line {}: {} is empty", row.line, printable(header[c])));
      values.push_back(value_in(row.cells[c]));
    }
    add_knob(header[c], values);
  }
  if (knobs_.empty()) throw InputError("it has no knobs", kTableHint);

  for (size_t r = 0; r < rows.size(); ++r) {
    const std::vector<std::string>& cells = rows[r].cells;
    within(fmt::format("line {}", rows[r].line), [&] {
      const std::string said = status < cells.size() ? lower_case(cells[status])
                               : cells[time].empty() ? "runtime_error"
                                                     : "ok";
      add_result(r, result_in(cells[time], said));
    });
  }
}

std::optional<Point> RecordedSpace::normalize(Point point) const {
  return results_.contains(point) ? std::optional(std::move(point)) : std::nullopt;
}

}  // namespace autotune
