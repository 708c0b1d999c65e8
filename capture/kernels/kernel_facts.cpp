#include "capture/kernels/kernel_facts.hpp"

#include <algorithm>
#include <utility>

#include "capture/kernels/collectives.hpp"
#include "capture/kernels/kernel_name.hpp"
#include "capture/support/text.hpp"

namespace inlane {
namespace {

using Parameter = KernelFacts::Parameter;

Parameter parameter_of(const std::string& type, const std::string& kernel) {
  if (type.ends_with('*')) {
    const bool is_const = type.ends_with(" const*") || type.ends_with(" const volatile*");
    return {true, is_const ? Direction::kRead : Direction::kWrite};
  }
  return {.operands = pytorch::operands_of(kernel, type)};
}

void apply(const KernelDeclaration& declaration, KernelFacts& facts) {
  for (const std::uint32_t argument : declaration.reads) {
    facts.declared[argument] = Direction::kRead;
  }
  for (const std::uint32_t argument : declaration.writes) {
    facts.declared[argument] = Direction::kWrite;
  }
  std::ranges::copy(declaration.scratch_arguments, std::back_inserter(facts.scratch_arguments));
  facts.scratch = facts.scratch || declaration.scratch;
}

}  // namespace

void KernelCatalog::declare(KernelDeclaration declaration) {
  std::erase(declarations_, declaration);
  declarations_.push_back(std::move(declaration));
  known_.clear();
}

std::shared_ptr<const KernelFacts> KernelCatalog::facts(const std::string& symbol) {
  std::shared_ptr<const KernelFacts>& known = known_[symbol];
  if (known) {
    return known;
  }
  KernelFacts facts;
  facts.collective = is_collective(symbol);
  const std::string name = plain_name(symbol);
  for (const std::string& type : parameter_types(symbol).value_or(std::vector<std::string>())) {
    facts.parameters.push_back(parameter_of(type, name));
  }
  // Some of PyTorch's kernels mark no pointer as const, and then the lack of it says nothing.
  if (pytorch::owns_kernel(name) &&
      std::ranges::count(facts.parameters, Direction::kRead, &Parameter::direction) == 0 &&
      std::ranges::count(facts.parameters, Direction::kWrite, &Parameter::direction) > 1) {
    for (Parameter& parameter : facts.parameters) {
      parameter.direction = Direction::kUnknown;
    }
  }
  for (const KernelDeclaration& declaration : declarations_) {
    const std::string& pattern = declaration.pattern;
    if (matches(pattern, symbol) || matches(pattern, name) || matches(pattern, display_name(symbol))) {
      apply(declaration, facts);
    }
  }
  return known = std::make_shared<const KernelFacts>(std::move(facts));
}

}  // namespace inlane
