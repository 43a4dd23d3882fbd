// A GPU kernel's values, loads and stores, as lines of CUDA or OpenCL. Each is spelled once where it can be.
#pragma once

#include <functional>
#include <map>

#include "codegen/c_spelling.h"
#include "codegen/memo.h"
#include "ir/program.h"

namespace autotune {

class CValues {
 public:
  CValues(const std::vector<Tensor>& buffers, const Dialect& dialect, CSpelling& spelling)
      : buffers_(buffers), d_(dialect), c_(spelling) {}

  // The accumulators' declarations, and then the lines.
  std::string text() const;

  void line(const std::string& text);
  // What is within may write, and may run many times or never.
  void nested(const std::string& head, const std::function<void()>& emit_body);
  Memo<std::string>& memo() { return memo_; }

  std::string identifier(const std::string& name);
  std::string name_of(TensorId buffer);
  std::string type_of(const Expr& expr);
  // It may first add lines that name the parts.
  std::string value(const Expr& expr);
  std::string address(TensorId buffer, const Expr& offset);

  void emit(const Assign& s);
  // In c_memory.cpp.
  void emit(Store s);
  void emit(const LoadWords& s);
  void emit(const StoreWords& s);

 private:
  // A scattered access of so many lanes is a loop. Spelled out, a tile's guarded lanes take a minute to
  // compile.
  static constexpr int kLoopedLanes = 8;

  static std::string float_type(int lanes);
  static std::string lane_suffix(int index, int lanes);

  std::string named(const std::string& type, const std::string& text);
  bool is_whole(const Expr& expr) const;
  std::string component(const Expr& expr, int index);
  std::string spread(const Expr& expr, int lanes);
  std::string vector(const Expr& expr);
  std::string scalar(const Expr& expr, int lane);
  std::string operation(const Expr& expr, const auto& spell);
  std::string added_dot(std::string sum, const Expr& product, int lane);
  std::string conjunction(const Expr& all, int lane);
  std::string affine(const Expr& sum);
  std::string product(const Expr& expr);
  std::string floor_division(const Expr& expr);
  std::string division_by_index(const Expr& expr);
  std::string accumulator(const Expr& variable, int lane);

  // In c_memory.cpp.
  bool moves_whole(TensorId buffer, const Expr& offset, const Expr& guard) const;
  std::optional<Expr> passes_whole(TensorId buffer, const Expr& offset, const Expr& guard) const;
  int piece_lanes(TensorId buffer, DType moved, const Expr& offset, const Expr& guard) const;
  DType moved_type(const Expr& load) const;
  int piece_lanes(const Expr& load) const;
  std::string element(TensorId buffer, const Expr& offset);
  std::string viewed_as(const std::string& type, TensorId buffer, const Expr& offset);
  std::string if_guarded(const Expr& load, const std::string& read);
  std::string scalar_load(const Expr& load);
  std::string vector_load(const Expr& load);
  std::string looped_load(const Expr& read);
  std::string lane_of_load(const Expr& load, int index);
  std::string word_of_piece(const Expr& piece, int index);
  std::string word_of(const Expr& vector, int index, DType dtype);
  void write(const Expr& guard, const std::string& statement);
  std::string whole_store(const Store& s, const std::string& text);
  std::string words_store(TensorId buffer, const Expr& offset, const std::vector<std::string>& words);
  void looped_store(const Store& s);
  void store_in_pieces(const Store& s, int lanes);
  void plain_block(const std::string& head, const auto& emit_body);
  void lane_loop(int lanes, const auto& emit_lane);
  std::string lane_array(int lanes);

  const std::vector<Tensor>& buffers_;
  const Dialect& d_;
  CSpelling& c_;
  Memo<std::string> memo_;
  std::map<std::string, std::string> identifiers_;
  std::vector<std::string> accumulators_;
  std::string body_;
  int depth_ = 1;
  int temporaries_ = 0;
};

}  // namespace autotune
