// Aligned columns of text, for a terminal or a pipe.
#pragma once

#include <string>
#include <vector>

namespace autotune {

class Table {
 public:
  enum class Align : uint8_t { kLeft, kRight };
  struct Column {
    std::string title;
    Align align = Align::kRight;
  };

  explicit Table(const std::vector<Column>& columns);

  // One cell for each column. Cells are made printable, since they may come from a file.
  void add(const std::vector<std::string>& cells);

  // The titles, then the rows; without newlines.
  std::vector<std::string> lines() const;
  std::string text() const;

 private:
  std::vector<Align> aligns_;
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace autotune
