#include "codegen/object_file.h"

#include <llvm/DebugInfo/DWARF/DWARFContext.h>
#include <llvm/DebugInfo/DWARF/DWARFExpression.h>
#include <llvm/Object/ELFObjectFile.h>

#include <functional>

namespace autotune {
namespace {

namespace dw = llvm::dwarf;
using Die = llvm::DWARFDie;

// Null if it is none, as with the bitcode of -flto.
std::unique_ptr<llvm::object::ObjectFile> open_object(std::string_view bytes) {
  auto object = llvm::object::ObjectFile::createObjectFile({{bytes.data(), bytes.size()}, "object"});
  if (object) return std::move(*object);
  llvm::consumeError(object.takeError());
  return nullptr;
}

void for_each_top_level(std::string_view bytes, const std::function<void(Die)>& visit) {
  const auto object = open_object(bytes);
  if (!object) return;
  const auto context = llvm::DWARFContext::create(*object);
  for (const auto& unit : context->compile_units()) {
    for (const Die die : unit->getUnitDIE(false).children()) visit(die);
  }
}

std::string die_name(Die die) {
  const char* name = die.getShortName();
  return name != nullptr ? name : "";
}

// Invalid for void.
Die type_in(Die die) { return die.getAttributeValueAsReferencedDie(dw::DW_AT_type); }

Die without_aliases(Die type) {
  while (type && (type.getTag() == dw::DW_TAG_typedef || type.getTag() == dw::DW_TAG_const_type ||
                  type.getTag() == dw::DW_TAG_volatile_type || type.getTag() == dw::DW_TAG_restrict_type ||
                  type.getTag() == dw::DW_TAG_atomic_type))
    type = type_in(type);
  return type;
}

bool has_tag(Die die, dw::Tag tag) { return die && die.getTag() == tag; }

std::string spelled_type(Die type) {
  if (!type) return "void";
  switch (type.getTag()) {
    case dw::DW_TAG_pointer_type: return spelled_type(type_in(type)) + "*";
    case dw::DW_TAG_reference_type: return spelled_type(type_in(type)) + "&";
    case dw::DW_TAG_rvalue_reference_type: return spelled_type(type_in(type)) + "&&";
    case dw::DW_TAG_array_type: return spelled_type(type_in(type)) + "[]";
    case dw::DW_TAG_const_type:
      if (has_tag(without_aliases(type), dw::DW_TAG_pointer_type)) return spelled_type(type_in(type));
      return "const " + spelled_type(type_in(type));
    case dw::DW_TAG_volatile_type:
    case dw::DW_TAG_restrict_type:
    case dw::DW_TAG_atomic_type: return spelled_type(type_in(type));
    case dw::DW_TAG_string_type: return "character";
    case dw::DW_TAG_subroutine_type: return "function";
    default: return die_name(type).empty() ? "struct" : die_name(type);
  }
}

void describe_number(Die type, Parameter& parameter) {
  const uint64_t encoding = dw::toUnsigned(type.find(dw::DW_AT_encoding), dw::DW_ATE_signed);
  const bool is_complex = encoding == dw::DW_ATE_complex_float;
  const bool is_signed = encoding == dw::DW_ATE_signed || encoding == dw::DW_ATE_signed_char;
  const auto bytes = static_cast<int64_t>(dw::toUnsigned(type.find(dw::DW_AT_byte_size), 0));
  std::optional<DType> dtype =
      dtype_with(is_complex || encoding == dw::DW_ATE_float, is_signed, is_complex ? bytes / 2 : bytes);
  if (encoding == dw::DW_ATE_boolean && bytes == 1) dtype = DType::kBool;
  if (die_name(type) == "__bf16") dtype = DType::kBFloat16;
  if (!dtype) {
    // A wide integer may stand for any bytes, but no dtype is a long double.
    if (is_complex || encoding == dw::DW_ATE_float) parameter.form = Parameter::Form::kUnusable;
    return;
  }
  if (parameter.form != Parameter::Form::kVector)
    parameter.form = is_complex ? Parameter::Form::kVector : Parameter::Form::kNumber;
  parameter.element = *dtype;
}

// Rows count as their elements.
void describe_contents(Die type, Parameter& parameter) {
  for (type = without_aliases(type); has_tag(type, dw::DW_TAG_array_type);
       type = without_aliases(type_in(type))) {
    if (type.find(dw::DW_AT_GNU_vector)) parameter.form = Parameter::Form::kVector;
  }
  if (has_tag(type, dw::DW_TAG_enumeration_type) && type_in(type)) type = without_aliases(type_in(type));
  if (has_tag(type, dw::DW_TAG_base_type) || has_tag(type, dw::DW_TAG_enumeration_type)) {
    describe_number(type, parameter);
  } else if (has_tag(type, dw::DW_TAG_pointer_type) || has_tag(type, dw::DW_TAG_subroutine_type) ||
             has_tag(type, dw::DW_TAG_string_type)) {
    parameter.form = Parameter::Form::kUnusable;
  }
}

Parameter c_parameter(Die declared) {
  Parameter parameter{.type = spelled_type(declared)};
  const Die type = without_aliases(declared);
  const bool is_reference =
      has_tag(type, dw::DW_TAG_reference_type) || has_tag(type, dw::DW_TAG_rvalue_reference_type);
  if (!is_reference && !has_tag(type, dw::DW_TAG_pointer_type)) {
    describe_contents(type, parameter);
    return parameter;
  }
  describe_contents(type_in(type), parameter);
  const bool is_one_number = parameter.form == Parameter::Form::kNumber &&
                             !has_tag(without_aliases(type_in(type)), dw::DW_TAG_array_type);
  parameter.passing =
      is_reference && is_one_number ? Parameter::Passing::kReference : Parameter::Passing::kPointer;
  // A class such as std::vector holds pointers, which an array's bytes are not.
  if (is_reference && parameter.form == Parameter::Form::kOpaque) parameter.form = Parameter::Form::kUnusable;
  return parameter;
}

bool lies_behind_pointer(Die argument) {
  const auto location = dw::toBlock(argument.find(dw::DW_AT_location));
  if (!location) return true;
  const uint8_t address_bytes = argument.getDwarfUnit()->getAddressByteSize();
  uint8_t last = 0;
  for (const auto& operation :
       llvm::DWARFExpression(llvm::DataExtractor(*location, true, address_bytes), address_bytes))
    last = operation.getCode();
  return last == dw::DW_OP_deref;
}

Parameter fortran_parameter(Die argument) {
  const Die type = without_aliases(type_in(argument));
  if (!lies_behind_pointer(argument) && !has_tag(type, dw::DW_TAG_array_type)) return c_parameter(type);
  Parameter parameter{.type = spelled_type(type), .passing = Parameter::Passing::kPointer};
  describe_contents(type, parameter);
  // A derived type has a name, and the descriptor of ISO_Fortran_binding.h has none.
  if (has_tag(type, dw::DW_TAG_structure_type) && die_name(type).empty())
    return {.type = "an array of assumed shape under bind(C)", .form = Parameter::Form::kUnusable};
  if (has_tag(type, dw::DW_TAG_array_type)) {
    parameter.type = "an array of " + spelled_type(type_in(type));
    if (!type.find(dw::DW_AT_data_location)) return parameter;
    parameter.passing = Parameter::Passing::kDescriptor;
    for (const Die axis : type.children()) parameter.rank += has_tag(axis, dw::DW_TAG_subrange_type) ? 1 : 0;
    if (parameter.form != Parameter::Form::kNumber || parameter.rank == 0)
      parameter.form = Parameter::Form::kUnusable;
  } else if (parameter.form == Parameter::Form::kNumber) {
    parameter.passing = Parameter::Passing::kReference;
  }
  return parameter;
}

FunctionType function_type_of(Die function, const std::function<Parameter(Die)>& describe) {
  FunctionType type;
  if (without_aliases(type_in(function))) type.result = c_parameter(type_in(function));
  for (const Die child : function.children()) {
    if (child.getTag() == dw::DW_TAG_formal_parameter) type.parameters.push_back(describe(child));
    type.is_variadic |= child.getTag() == dw::DW_TAG_unspecified_parameters;
  }
  return type;
}

}  // namespace

std::optional<FunctionType> function_type_behind(std::string_view object, const std::string& variable) {
  std::optional<FunctionType> found;
  for_each_top_level(object, [&](Die die) {
    if (die.getTag() != dw::DW_TAG_variable || die_name(die) != variable) return;
    const Die pointer = without_aliases(type_in(die));
    if (!has_tag(pointer, dw::DW_TAG_pointer_type)) return;
    const Die function = without_aliases(type_in(pointer));
    if (has_tag(function, dw::DW_TAG_subroutine_type))
      found = function_type_of(function, [](Die argument) { return c_parameter(type_in(argument)); });
  });
  return found;
}

std::vector<FortranProcedure> fortran_procedures(std::string_view object) {
  std::vector<FortranProcedure> procedures;
  const auto add = [&](Die die, const std::string& module) {
    if (die.getTag() != dw::DW_TAG_subprogram || die.find({dw::DW_AT_artificial, dw::DW_AT_declaration}))
      return;
    const char* symbol = die.getLinkageName();
    procedures.push_back({module, die_name(die), symbol != nullptr ? symbol : die_name(die),
                          die.find(dw::DW_AT_external).has_value(),
                          function_type_of(die, fortran_parameter)});
  };
  for_each_top_level(object, [&](Die die) {
    add(die, "");
    if (die.getTag() != dw::DW_TAG_module) return;
    for (const Die member : die.children()) add(member, die_name(die));
  });
  return procedures;
}

std::map<std::string, int64_t> symbol_sizes(std::string_view object) {
  std::map<std::string, int64_t> sizes;
  const auto file = open_object(object);
  const auto* elf = llvm::dyn_cast_or_null<llvm::object::ELFObjectFileBase>(file.get());
  if (elf == nullptr) return sizes;
  for (const llvm::object::ELFSymbolRef symbol : elf->symbols()) {
    if (const auto name = llvm::expectedToOptional(symbol.getName()))
      sizes[name->str()] = static_cast<int64_t>(symbol.getSize());
  }
  return sizes;
}

}  // namespace autotune
