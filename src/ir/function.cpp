#include "ir/function.h"

#include <cmath>
#include <numbers>

namespace autotune {
namespace {

struct FunctionRow {
  std::string_view name;
  double (*apply)(double);
  bool is_exact = false;
};

// In the order of Function.
constexpr FunctionRow kFunctionRows[] = {
    {"fabs", [](double x) { return std::abs(x); }, true},
    {"sqrt", [](double x) { return std::sqrt(x); }, true},
    {"exp", [](double x) { return std::exp(x); }},
    {"log", [](double x) { return std::log(x); }},
    {"tanh", [](double x) { return std::tanh(x); }},
    {"erf", [](double x) { return std::erf(x); }},
    {"floor", [](double x) { return std::floor(x); }, true},
    {"ceil", [](double x) { return std::ceil(x); }, true},
    {"expm1", [](double x) { return std::expm1(x); }},
    {"log1p", [](double x) { return std::log1p(x); }},
    {"normal_cdf", [](double x) { return std::erfc(-x / std::numbers::sqrt2) / 2; }},
    {"sigmoid", [](double x) { return x < 0 ? std::exp(x) / (1 + std::exp(x)) : 1 / (1 + std::exp(-x)); }},
    {"decay", [](double x) { return std::exp(-std::abs(x)); }},
    {"sin", [](double x) { return std::sin(x); }},
    {"cos", [](double x) { return std::cos(x); }},
    {"tan", [](double x) { return std::tan(x); }},
    {"asin", [](double x) { return std::asin(x); }},
    {"acos", [](double x) { return std::acos(x); }},
    {"atan", [](double x) { return std::atan(x); }},
    {"sinh", [](double x) { return std::sinh(x); }},
    {"cosh", [](double x) { return std::cosh(x); }},
    {"asinh", [](double x) { return std::asinh(x); }},
    {"acosh", [](double x) { return std::acosh(x); }},
    {"atanh", [](double x) { return std::atanh(x); }},
};

const FunctionRow& row_of(Function function) { return kFunctionRows[static_cast<size_t>(function)]; }

}  // namespace

std::string_view name_of(Function function) { return row_of(function).name; }
double apply(Function function, double argument) { return row_of(function).apply(argument); }
bool is_exact(Function function) { return row_of(function).is_exact; }

}  // namespace autotune
