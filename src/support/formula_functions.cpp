#include "support/formula_functions.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>

#include "support/text.h"

namespace autotune::python {
namespace {

using Arguments = const Json::Array&;

constexpr size_t kAnyNumber = std::numeric_limits<size_t>::max();

bool is_less(const Json& a, const Json& b) { return are_related(Operator::kLess, a, b); }

uint64_t magnitude_of(const Json& value) {
  const auto bits = static_cast<uint64_t>(integer_of(value));
  return integer_of(value) < 0 ? 0 - bits : bits;
}

double positive(const Json& value) {
  if (number_of(value) <= 0) throw Mistake{"only a positive number has a logarithm"};
  return number_of(value);
}

// Those of one list, or else the arguments themselves.
Json::Array operands_of(Arguments arguments) {
  return arguments.size() == 1 && arguments[0].is_array() ? arguments[0].as_array() : arguments;
}

template <bool kIsMax>
Json extreme(Arguments arguments, Meter& /*meter*/) {
  const Json::Array values = operands_of(arguments);
  if (values.empty()) throw Mistake{"the list is empty"};
  return kIsMax ? *std::ranges::max_element(values, is_less) : *std::ranges::min_element(values, is_less);
}

template <Operator kOperator>
Json folded(Arguments arguments, Meter& meter) {
  const bool has_start = arguments.size() == 2 && arguments[0].is_array();
  Json total = has_start ? arguments[1] : Json(kOperator == Operator::kAdd ? 0 : 1);
  for (const Json& value : has_start ? arguments[0].as_array() : operands_of(arguments)) {
    total = apply(kOperator, total, value, meter);
    meter.pay_for(total);
  }
  return total;
}

template <Operator kOperator>
Json applied(Arguments arguments, Meter& meter) {
  return apply(kOperator, arguments[0], arguments[1], meter);
}

template <double (*kRound)(double)>
Json to_whole(Arguments arguments, Meter& /*meter*/) {
  return arguments[0].is_int() ? arguments[0] : whole_if_exact(kRound(number_of(arguments[0])));
}

template <double (*kFunction)(double)>
Json of_float(Arguments arguments, Meter& /*meter*/) {
  return finite_float(kFunction(number_of(arguments[0])));
}

template <typename Number>
Number number_in_text(const Json& text) {
  const std::optional<Number> number = parse_number<Number>(trimmed(text.as_string()));
  if (!number) throw Mistake{printable(text.dump().substr(0, 60)) + " is no such number"};
  return *number;
}

Json rounded(Arguments arguments, Meter& meter) {
  if (arguments.size() == 1) return to_whole<std::nearbyint>(arguments, meter);
  const int64_t digits = std::clamp<int64_t>(integer_of(arguments[1]), -300, 400);
  const double number = number_of(arguments[0]);
  if (digits < 0) {
    const double unit = std::pow(10.0, static_cast<double>(-digits));
    const double result = std::nearbyint(number / unit) * unit;
    return is_integral(arguments[0]) ? whole_if_exact(result) : finite_float(result);
  }
  if (is_integral(arguments[0])) return integer_of(arguments[0]);
  return finite_float(number_in_text<double>(fmt::format("{:.{}f}", number, digits)));
}

// Unlike Python's it takes fractions, as NumPy's does.
template <bool kKeepsFloats>
Json range(Arguments arguments, Meter& meter) {
  const double start = arguments.size() > 1 ? number_of(arguments[0]) : 0;
  const double step = arguments.size() > 2 ? number_of(arguments[2]) : 1;
  if (step == 0) throw Mistake{"the step of a range cannot be zero"};
  const double count =
      std::max(std::ceil((number_of(arguments[arguments.size() > 1 ? 1 : 0]) - start) / step), 0.0);
  meter.spend(count);
  const bool has_floats = kKeepsFloats && !std::ranges::all_of(arguments, is_integral);
  Json::Array values;
  for (int64_t i = 0; i < static_cast<int64_t>(count); ++i) {
    const double value = start + static_cast<double>(i) * step;
    values.push_back(has_floats ? Json::floating(value) : whole_if_exact(value));
  }
  return values;
}

Json::Array in_order(const Json& sequence, Meter& meter) {
  Json::Array values = items_of(sequence, meter);
  std::ranges::stable_sort(values, is_less);
  return values;
}

// A set has no order, so any will do.
Json distinct(Arguments arguments, Meter& meter) {
  Json::Array values = items_of(arguments[0], meter);
  std::ranges::stable_sort(values, [](const Json& a, const Json& b) {
    return a.is_string() != b.is_string() ? b.is_string() : is_less(a, b);
  });
  const auto repeats = std::ranges::unique(
      values, [](const Json& a, const Json& b) { return are_related(Operator::kEqual, a, b); });
  values.erase(repeats.begin(), repeats.end());
  return values;
}

Json zipped(Arguments arguments, Meter& meter) {
  std::vector<Json::Array> lists;
  for (const Json& argument : arguments) lists.push_back(items_of(argument, meter));
  Json::Array rows(std::ranges::min_element(lists, {}, &Json::Array::size)->size(), Json::array());
  for (size_t i = 0; i < rows.size(); ++i) {
    meter.spend(static_cast<double>(lists.size()));
    for (const Json::Array& list : lists) rows[i].push_back(list[i]);
  }
  return rows;
}

Json enumerated(Arguments arguments, Meter& meter) {
  const Json::Array items = items_of(arguments[0], meter);
  const Json start = arguments.size() > 1 ? arguments[1] : Json(0);
  return zipped({range<false>({start, apply(Operator::kAdd, start, items.size(), meter)}, meter), items},
                meter);
}

Json combinations(Arguments arguments, Meter& meter) {
  Json::Array rows = {Json::array()};
  for (const Json& argument : arguments) {
    const Json::Array items = items_of(argument, meter);
    Json::Array longer;
    for (const Json& row : rows) {
      for (const Json& item : items) {
        longer.emplace_back(row).push_back(item);
        meter.pay_for(longer.back());
      }
    }
    rows = std::move(longer);
  }
  return rows;
}

Json index_in(Arguments arguments, Meter& meter) {
  const Json::Array items = items_of(arguments[0], meter);
  const auto found = std::ranges::find_if(
      items, [&](const Json& item) { return are_related(Operator::kEqual, item, arguments[1]); });
  if (found == items.end())
    throw Mistake{"there is no " + printable(arguments[1].dump().substr(0, 60)) + " among these"};
  return found - items.begin();
}

Json count_in(Arguments arguments, Meter& meter) {
  if (!arguments[0].is_array()) throw Mistake{"this needs a list"};
  return std::ranges::count_if(items_of(arguments[0], meter), [&](const Json& item) {
    return are_related(Operator::kEqual, item, arguments[1]);
  });
}

Json text_of(Arguments arguments, Meter& /*meter*/) {
  if (arguments[0].is_array()) throw Mistake{"this needs a number or a string"};
  return arguments[0].is_bool() ? (arguments[0].as_bool() ? "True" : "False") : arguments[0].text();
}

Json common_divisor(Arguments arguments, Meter& /*meter*/) {
  uint64_t divisor = 0;
  for (const Json& argument : arguments) divisor = std::gcd(divisor, magnitude_of(argument));
  return divisor;
}

Json common_multiple(Arguments arguments, Meter& meter) {
  Json multiple = 1;
  for (const Json& argument : arguments) {
    const uint64_t next = magnitude_of(argument);
    if (next == 0) return 0;
    multiple = apply(Operator::kMultiply, multiple, next / std::gcd(magnitude_of(multiple), next), meter);
  }
  return multiple;
}

Json integer_root(Arguments arguments, Meter& /*meter*/) {
  if (integer_of(arguments[0]) < 0) throw Mistake{"a negative number has no root"};
  auto root = static_cast<uint64_t>(std::sqrt(number_of(arguments[0]))) + 1;
  while (root * root > magnitude_of(arguments[0])) --root;
  return root;
}

constexpr Function kFunctions[] = {
    {"abs", 1, 1,
     [](Arguments a, Meter&) {
       return apply(number_of(a[0]) < 0 ? Operator::kSubtract : Operator::kAdd, a[0]);
     }},
    {"all", 1, 1,
     [](Arguments a, Meter& m) { return Json(std::ranges::all_of(items_of(a[0], m), is_true)); }},
    {"any", 1, 1,
     [](Arguments a, Meter& m) { return Json(std::ranges::any_of(items_of(a[0], m), is_true)); }},
    {"arange", 1, 3, range<true>},
    {"bit_count", 1, 1, [](Arguments a, Meter&) { return Json(std::popcount(magnitude_of(a[0]))); }},
    {"bit_length", 1, 1, [](Arguments a, Meter&) { return Json(std::bit_width(magnitude_of(a[0]))); }},
    {"bool", 1, 1, [](Arguments a, Meter&) { return Json(is_true(a[0])); }},
    {"ceil", 1, 1, to_whole<std::ceil>},
    {"cos", 1, 1, of_float<std::cos>},
    {"count", 2, 2, count_in},
    {"divmod", 2, 2,
     [](Arguments a, Meter& m) {
       return Json::array({applied<Operator::kFloorDivide>(a, m), applied<Operator::kModulo>(a, m)});
     }},
    {"endswith", 2, 2, [](Arguments a, Meter&) { return Json(string_of(a[0]).ends_with(string_of(a[1]))); }},
    {"enumerate", 1, 2, enumerated},
    {"exp", 1, 1, of_float<std::exp>},
    {"fabs", 1, 1, of_float<std::fabs>},
    {"float", 1, 1,
     [](Arguments a, Meter&) {
       return finite_float(a[0].is_string() ? number_in_text<double>(a[0]) : number_of(a[0]));
     }},
    {"floor", 1, 1, to_whole<std::floor>},
    {"gcd", 1, kAnyNumber, common_divisor},
    {"index", 2, 2, index_in},
    {"int", 1, 1,
     [](Arguments a, Meter& m) {
       return a[0].is_string() ? Json(number_in_text<int64_t>(a[0])) : to_whole<std::trunc>(a, m);
     }},
    {"is_integer", 1, 1,
     [](Arguments a, Meter&) { return Json(number_of(a[0]) == std::floor(number_of(a[0]))); }},
    {"isqrt", 1, 1, integer_root},
    {"itertools.product", 1, kAnyNumber, combinations},
    {"lcm", 1, kAnyNumber, common_multiple},
    {"len", 1, 1, [](Arguments a, Meter& m) { return Json(items_of(a[0], m).size()); }},
    {"list", 1, 1, [](Arguments a, Meter& m) { return Json(items_of(a[0], m)); }},
    {"log", 1, 2,
     [](Arguments a, Meter&) {
       return finite_float(std::log(positive(a[0])) / (a.size() > 1 ? std::log(positive(a[1])) : 1));
     }},
    {"log10", 1, 1, [](Arguments a, Meter&) { return finite_float(std::log10(positive(a[0]))); }},
    {"log2", 1, 1, [](Arguments a, Meter&) { return whole_if_exact(std::log2(positive(a[0]))); }},
    {"math.log2", 1, 1, [](Arguments a, Meter&) { return finite_float(std::log2(positive(a[0]))); }},
    {"math.pow", 2, 2,
     [](Arguments a, Meter&) { return finite_float(std::pow(number_of(a[0]), number_of(a[1]))); }},
    {"max", 1, kAnyNumber, extreme<true>},
    {"min", 1, kAnyNumber, extreme<false>},
    {"pow", 2, 2, applied<Operator::kPower>},
    {"prod", 1, kAnyNumber, folded<Operator::kMultiply>},
    {"range", 1, 3, range<false>},
    {"reversed", 1, 1, [](Arguments a, Meter& m) { return slice(items_of(a[0], m), {}, {}, -1, m); }},
    {"round", 1, 2, rounded},
    {"set", 1, 1, distinct},
    {"sin", 1, 1, of_float<std::sin>},
    {"sorted", 1, 1, [](Arguments a, Meter& m) { return Json(in_order(a[0], m)); }},
    {"sqrt", 1, 1, of_float<std::sqrt>},
    {"startswith", 2, 2,
     [](Arguments a, Meter&) { return Json(string_of(a[0]).starts_with(string_of(a[1]))); }},
    {"str", 1, 1, text_of},
    {"sum", 1, kAnyNumber, folded<Operator::kAdd>},
    {"tanh", 1, 1, of_float<std::tanh>},
    {"trunc", 1, 1, to_whole<std::trunc>},
    {"tuple", 1, 1, [](Arguments a, Meter& m) { return Json(items_of(a[0], m)); }},
    {"xor", 2, 2, applied<Operator::kXor>},
    {"zip", 1, kAnyNumber, zipped}};

}  // namespace

const Function* function_named(std::string_view name) {
  for (const std::string_view spelling : {name, name.substr(name.find('.') + 1)}) {
    const Function* found = std::ranges::find(kFunctions, spelling, &Function::name);
    if (found != std::end(kFunctions)) return found;
  }
  return nullptr;
}

std::vector<std::string> function_names() {
  std::vector<std::string> names;
  for (const Function& function : kFunctions) names.emplace_back(function.name);
  return names;
}

}  // namespace autotune::python
