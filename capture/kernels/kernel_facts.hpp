// What is known about each kernel's arguments, from its symbol and from the user.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "capture/graph/access.hpp"
#include "capture/kernels/declarations.hpp"
#include "capture/kernels/pytorch.hpp"

namespace inlane {

struct KernelFacts {
  struct Parameter {
    bool pointer = false;
    Direction direction = Direction::kUnknown;
    pytorch::Operands operands = pytorch::Operands::kNone;
  };
  std::vector<Parameter> parameters;  // by type; empty if the symbol has none
  std::map<std::uint32_t, Direction> declared;
  std::vector<std::uint32_t> scratch_arguments;
  bool scratch = false;
  bool collective = false;
};

class KernelCatalog {
 public:
  // A later declaration outranks an earlier one.
  void declare(KernelDeclaration declaration);
  [[nodiscard]] std::shared_ptr<const KernelFacts> facts(const std::string& symbol);

 private:
  std::vector<KernelDeclaration> declarations_;
  std::unordered_map<std::string, std::shared_ptr<const KernelFacts>> known_;
};

}  // namespace inlane
