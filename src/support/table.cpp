#include "support/table.h"

#include <algorithm>

#include "support/error.h"
#include "support/text.h"

namespace autotune {
namespace {

size_t characters_in(const std::string& text) {
  return std::ranges::count_if(text, [](char c) { return (c & 0xc0) != 0x80; });
}

}  // namespace

Table::Table(const std::vector<Column>& columns) : rows_(1) {
  for (const Column& column : columns) {
    aligns_.push_back(column.align);
    rows_.front().push_back(printable(column.title));
  }
}

void Table::add(const std::vector<std::string>& cells) {
  expect(cells.size() == aligns_.size(), "a row needs one cell for each column");
  std::vector<std::string>& row = rows_.emplace_back();
  for (const std::string& cell : cells) row.push_back(printable(cell));
}

std::vector<std::string> Table::lines() const {
  std::vector<std::string> lines(rows_.size());
  for (size_t column = 0; column < aligns_.size(); ++column) {
    size_t width = 0;
    for (const auto& row : rows_) width = std::max(width, characters_in(row[column]));
    for (size_t i = 0; i < rows_.size(); ++i) {
      const std::string& cell = rows_[i][column];
      const std::string padding(width - characters_in(cell), ' ');
      if (column > 0) lines[i] += "  ";
      lines[i] += aligns_[column] == Align::kLeft ? cell + padding : padding + cell;
    }
  }
  for (std::string& line : lines) line.erase(line.find_last_not_of(' ') + 1);
  return lines;
}

std::string Table::text() const { return joined(lines(), "\n") + "\n"; }

}  // namespace autotune
