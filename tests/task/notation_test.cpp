// Index notation means what the manual says, and each mistake is shown with a caret under it.
#include <doctest/doctest.h>

#include <cmath>

#include "common/random_tasks.h"
#include "common/refusal.h"
#include "ir/reference.h"
#include "support/syntax.h"
#include "task/task.h"

namespace autotune {
namespace {

constexpr const char* kSmall = R"("extents": {"i": 2, "j": 3, "k": 4})";
constexpr const char* kMatmulNotation = "C[i,j] += A[i,k] * B[k,j]";

Task notation_task(const Json& expression, const std::string& fields = kSmall) {
  return make_task(Json::parse("{" + fields + "}").set("op", "compute").set("expression", expression));
}

std::vector<float> result_of(const Task& task, const TensorValues& given) {
  TensorValues arguments = given;
  arguments.resize(task.compute.tensors.size());
  return evaluate_reference(task.compute, std::move(arguments), 1).back().floats();
}

void check_result(const std::string& expression, const std::string& fields, const TensorValues& arguments,
                  const std::vector<float>& expected) {
  CAPTURE(expression);
  const std::vector<float> found = result_of(notation_task(expression, fields), arguments);
  REQUIRE(found.size() == expected.size());
  for (size_t i = 0; i < found.size(); ++i) CHECK(found[i] == doctest::Approx(expected[i]));
}

// The mistake is at the @, in the last statement.
void check_caret(std::string marked, const char* part, const std::string& fields = kSmall) {
  const size_t place = marked.find('@');
  marked.erase(place, 1);
  const size_t start = marked.find(';') == std::string::npos ? 0 : marked.rfind(';') + 2;
  const std::string shown =
      "\n    " + marked.substr(start) + "\n    " + std::string(place - start, ' ') + "^\n";
  check_refusal([&] { notation_task(marked, fields); }, "expression: ", {shown.c_str(), part});
}

TEST_CASE("operators bind as in Python, and are printed with only the parentheses that they need") {
  const auto printed = [](const std::string& text) {
    return to_string(parse_assignments("y=" + text).at(0).value);
  };
  CHECK(printed("((a+(b*c)))-(d-e)") == "a + b * c - (d - e)");
  CHECK(printed("(-(a**(b**(-c))))+((-a)^b)^c") == "-a ** b ** -c + ((-a) ** b) ** c");
  CHECK(printed("((not(a<b<=c))and(d))or((a<b)==c)") == "not a < b <= c and d or (a < b) == c");
  CHECK(printed("(a if b else c)if(d)else(e if f else g)") == "(a if b else c) if d else e if f else g");
  CHECK(printed("f( x[ (i//2)%3 ,\n j ], 1.5e-3 ) *\n .5") == "f(x[i // 2 % 3,j], 1.5e-3) * .5");
}

TEST_CASE("terms have their usual values") {
  const auto check = [](const std::string& term, const std::vector<float>& expected) {
    check_result("y[i] = " + term, R"("shapes": {"x": [3]})", {{-2, 0, 4}}, expected);
  };
  check("1 - x[i] / 4 * 2 - -1", {3, 2, 0});
  check("-x[i]**2 + pow(x[i], 3) + x[i]^0", {-11, 1, 49});
  check("2**x[i] + (x[i] + 4)**-1", {0.75, 1.25, 16.125});
  check("abs(x[i])**1.5 + (x[i] + 3)**0.3",
        {std::sqrt(8.0F) + 1, std::pow(3.0F, 0.3F), 8 + std::pow(7.0F, 0.3F)});
  check("log(exp(x[i])) + sqrt(9) * rsqrt(4) + erf(0) + pi - pi", {-0.5, 1.5, 5.5});
  check("max(x[i], -1, i - 2) + min(x[i], inf)", {-3, 0, 8});
  check("leaky_relu(x[i]) + clip(x[i], -1, 1) + relu(x[i])", {-1.02, 0, 9});
  check("(x[i] < 0) + 2 * (x[i] <= 0) + 4 * (x[i] == 0) + 8 * (x[i] >= 0) + 16 * (x[i] > 0)", {3, 14, 24});
  check("where(x[i], 1, 2) + select(0 < i < 2, 10, 20)", {21, 12, 21});
  check("i / 2 if x[i] != 0 and not i == 0 or x[i] < -1 else 7", {0, 7, 1});
}

TEST_CASE("a read out of range gives the reduction's identity if it is the whole term, and else 0") {
  const std::string fields = R"("extents": {"i": 2, "r": 3}, "shapes": {"x": [2]})";
  check_result("y[i] max= x[i + r - 1]", fields, {{-2, -3}}, {-2, -2});
  check_result("y[i] min= x[i + r - 1]", fields, {{2, 3}}, {2, 2});
  check_result("y[i] *= x[i + r - 1]", fields, {{2, 3}}, {6, 6});
  check_result("y[i] += x[i + r - 1]", fields, {{2, 3}}, {5, 5});
  check_result("y[i] max= 2 * x[i + r - 1]", fields, {{-2, -3}}, {0, 0});
}

TEST_CASE("scalars, shapes that are inferred, and results that are changed") {
  check_result("s += x[i] * a; y[i] = x[i] / s[]", R"("extents": {"i": 2})", {{1, 3}, {2}}, {0.125, 0.375});
  check_result("y[i] = x[2*i - 1] + x[4 - i]", R"("extents": {"i": 2})", {{1, 2, 3, 4, 5}}, {5, 6});
  check_result("y[i] += x[i,k]\ny[i] = relu(y[i] + b[i])\ny[i] = 2 * y[i]", R"("shapes": {"x": [2, 2]})",
               {{1, 2, 3, 4}, {-5, 1}}, {0, 16});
}

TEST_CASE("what a later statement reads is a float32 temporary, and the other results are outputs") {
  const Task task =
      notation_task(Json::array({"T[i,j] += A[i,k] * B[k,j]", "M[i] max= T[i,j]", "S[j] += T[i,j]"}),
                    std::string(kSmall) + R"(, "constants": ["B"], "dtype": "float16")");
  std::vector<Role> roles;
  for (const Tensor& tensor : task.compute.tensors) {
    roles.push_back(tensor.role);
    CHECK((tensor.dtype == DType::kFloat32) == (tensor.name == "T"));
  }
  CHECK(roles == std::vector{Role::kInput, Role::kConstant, Role::kTemporary, Role::kOutput, Role::kOutput});
}

TEST_CASE("a typed matmul or convolution is the built-in one") {
  const auto check_alike = [](const Task& typed, const char* spelling) {
    const Task built_in = make_task(Json::parse(spelling));
    const TensorValues arguments = test_arguments(built_in.compute);
    CHECK(typed.compute.stages.at(0).is_contraction());
    CHECK(typed.flops == built_in.flops);
    CHECK(result_of(typed, arguments) == result_of(built_in, arguments));
  };
  check_alike(notation_task(kMatmulNotation), R"({"op": "matmul", "m": 2, "n": 3, "k": 4})");
  check_alike(
      notation_task(
          "Y[n,h,w,o] += X[n, 2*h + r - 1, 2*w + s - 1, c] * W[o,c,r,s]",
          R"("extents": {"h": 3, "w": 3}, "shapes": {"X": [1, 5, 5, 2], "W": [4, 2, 3, 3]}, "epilogue": ["bias"])"),
      R"({"op": "conv", "in_channels": 2, "out_channels": 4, "size": 5, "kernel": 3, "stride": 2, "pad": 1,
                  "epilogue": ["bias"]})");
}

TEST_CASE("a factor that is steady along the sum leaves a plain contraction") {
  for (const char* term : {"0.5 * A[i,k] * B[k,j]", "-A[i,k] * (B[k,j] / 3)", "a * A[i,k] * B[k,j] / s[i]"}) {
    CHECK(notation_task(std::string("C[i,j] += ") + term).compute.stages.at(0).is_contraction());
  }
  check_result("y += -a * x[k] * x[k] / 2", R"("extents": {"k": 2})", {{3}, {1, 3}}, {-15});
}

TEST_CASE("the key ignores white space, and whatever is only said another way") {
  const std::string key = notation_task(kMatmulNotation).key;
  CHECK(key == "46f5efe6ceccee01");
  CHECK(notation_task("\n C[ i , j ]+=(A[i,k]\t*B[k,j]);\n").key == key);
  CHECK(
      notation_task(Json::array({kMatmulNotation}), R"("extents": {"k": 4, "j": 3, "i": 2}, "constants": [])")
          .key == key);
  CHECK(notation_task(kMatmulNotation, R"("shapes": {"A": [2, 4], "C": [2, 3]})").key == key);
  CHECK(notation_task(kMatmulNotation, std::string(kSmall) + R"(, "shapes": {"A": [2, 5]})").key != key);
  CHECK(notation_task(kMatmulNotation, std::string(kSmall) + R"(, "constants": ["B"])").key != key);
}

TEST_CASE("a mistake of syntax is shown with a caret") {
  check_caret("C[i,j] += A[i,k@", R"(expected "," or "]", found the end)");
  check_caret("C[i,j] += A[i,k] * @* B[k,j]", "expected a value");
  check_caret("T[i] = A[i]; C[i,j] += A[i,k] @B[k,j]", "expected an operator");
  check_caret("C[i] = A[2@i]", "written with *");
  check_caret("C[i] = (A[i] + 1@]", R"-(expected ")")-");
  check_caret("C[i] @== A[i]", "an assignment");
  check_caret("@C(i) = A(i)", "square brackets");
  check_caret("C[i] = A[i] @\u00d7 2", "no meaning");
  check_caret("C[i] = @1e999", "out of range");
}

TEST_CASE("a mistake of meaning is shown with a caret") {
  check_caret("C[i,j] @-= A[i,j]", "+=, *=, max= and min=");
  check_caret("C[i,j] @mx= A[i,j]", "no mx=");
  check_caret("C[i,j] = @rleu(A[i,j])", "did you mean \"relu\"?");
  check_caret("C[i] = @max(A[i,i])", "m[i] max=");
  check_caret("C[i,j] += A[i,@q]", "q has no extent");
  check_caret("C[i,j] += A[i,k] * @A[k]", "rank 1 here, but 2 before");
  check_caret("C[i] = @A[i]", "2 in its shape", R"("shapes": {"A": [2, 2]})");
  check_caret("C[i] = A[i] + B[@i]", "of 3 here, but of 2", R"("shapes": {"A": [2], "B": [3]})");
  check_caret("C[@i] = A[i]", "shape of C has 3", R"("extents": {"i": 2}, "shapes": {"C": [3]})");
  check_caret("C[i,j] = A[i @* j]", "not affine");
  check_caret("C[i,j] = A[i @/ 2]", "not affine");
  check_caret("C[i,j] = A[@B[i]]", "not affine");
  check_caret("C[i,j] = A[i @- 2]", "never within");
  check_caret("C[i,j] = A[2000000000 @* j]", "too large");
  check_caret("C[i,j] = @A[2000000000 * i, 2000000000 * i]", "too large");
  check_caret("C[i,j] = A[i,@k] * B[k,j]", "= reduces nothing");
  check_caret("C[i,@i] = A[i]", "on the left twice");
  check_caret("C[i @+ 1] = A[i]", "plain name");
  check_caret("C[i] = @C[i] + 1", "before it is defined");
  check_caret("C[i] = 0; @C[i] += A[i,k]", "needs no starting value");
  check_caret("C[i] = A[i]; @C[i] = B[i]", "already defined");
  check_caret("@k += A[k]", "is an index");
  check_caret("C[i] = A[i] @/ 0", "zero");
  check_caret("@C[i] = A[i]", "cannot be a constant", R"("extents": {"i": 2}, "constants": ["C"])");
}

TEST_CASE("a wrong field is refused by its name") {
  const auto with = [](const std::string& fields) {
    return [=] { notation_task("y[i] = x[i] * Weight", fields); };
  };
  check_refusal(with(R"("extents": {"i": 2, "z": 3})"),
                "extents: ", {"no index \"z\" in y[i] =", "\n    i, z\n       ^"});
  check_refusal(with(R"("extents": {"i": 2}, "constants": ["Wieght"])"),
                "constants: ", {"did you mean \"Weight\"?"});
  check_refusal(with(R"("extents": {"i": 2}, "shapes": {"X": [2]})"), "shapes: ", {"did you mean \"x\"?"});
  check_refusal(with(R"("extents": {"i": 0})"), "extents: i: ", {"at least 1"});
  check_refusal(with(R"("extents": {"i": 1, "i": 2})"), "extents: i: ", {"twice"});
  check_refusal(with(R"("extents": [2])"), "extents: ", {"object"});
  check_refusal(with(R"("shapes": {"x": 2})"), "shapes: x: ", {"a list"});
  check_refusal([] { notation_task(7); }, "expression: ", {"a string"});
  check_refusal([] { notation_task(" ;\n"); }, "expression: ", {"empty"});
}

TEST_CASE("depth and length are bounded") {
  const auto repeated = [](const std::string& start, const char* piece, int times, const char* end) {
    std::string text = start;
    while (times-- > 0) text += piece;
    return [text = text + end] { notation_task(text); };
  };
  check_refusal(repeated("y = ", "(", 5000, "x"), "expression: ", {"nested"});
  check_refusal(repeated("y = ", "x + ", 1000, "x"), "expression: ", {"nested"});
  check_refusal(repeated("y = ", "x < ", 1000, "x"), "expression: ", {"nested"});
  check_refusal(repeated("y = ", "-", 1000000, "x"), "expression: ", {"too long"});
  check_refusal(repeated("y = x", "; y = y", 100, ""), "expression: ", {"statements"});
}

TEST_CASE("a damaged expression is refused, or else is a task that reads back") {
  Random random(4);
  const std::string pieces = "[](),;+-*/=<^ .\nijkA012";
  int accepted = 0;
  for (int round = 0; round < 3000; ++round) {
    Json spelling = random_tasks::notation(random);
    std::string text = spelling.at("expression").as_string();
    text.replace(random.below(text.size()), random.below(3), random.below(2),
                 pieces[random.below(pieces.size())]);
    CAPTURE(text);
    Task task;
    try {
      task = make_task(spelling.set("expression", text));
    } catch (const InputError& error) {
      CHECK(std::string_view(error.what()).ends_with("^"));
      continue;
    }
    ++accepted;
    CHECK(make_task(task.definition).key == task.key);
  }
  CHECK(accepted > 100);
}

}  // namespace
}  // namespace autotune
