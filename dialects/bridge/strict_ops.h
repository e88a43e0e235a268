// C++ only. Registers ops so that they refuse properties that they do not
// declare, or that `{...}` gave already: MLIR drops those in silence, and a
// misspelt flag changes results.
#ifndef TC_BRIDGE_STRICT_OPS_H_
#define TC_BRIDGE_STRICT_OPS_H_

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/OpDefinition.h"

namespace tc {

template <typename Op>
struct Strict : Op {
  using Op::Op;

  static mlir::TypeID resolveTypeID() { return mlir::TypeID::get<Op>(); }

  template <typename Properties>
  static mlir::LogicalResult setPropertiesFromAttr(
      Properties& properties, mlir::Attribute attribute,
      llvm::function_ref<mlir::InFlightDiagnostic()> emitError) {
    if (auto given = llvm::dyn_cast<mlir::DictionaryAttr>(attribute)) {
      mlir::MLIRContext* context = given.getContext();
      Properties defaults;
      Op::populateDefaultProperties({Op::getOperationName(), context},
                                    defaults);
      for (const mlir::NamedAttribute& entry : given) {
        const llvm::StringRef name = entry.getName().getValue();
        if (!llvm::is_contained(Op::getAttributeNames(), name)) {
          return emitError() << "unknown attribute '" << name << "'";
        }
        if (Op::getInherentAttr(context, properties, name) !=
            Op::getInherentAttr(context, defaults, name)) {
          return emitError() << "the attribute '" << name << "' is given twice";
        }
      }
    }
    return Op::setPropertiesFromAttr(properties, attribute, emitError);
  }
};

template <typename... Ops>
void addStrictOperations(mlir::Dialect& dialect) {
  (mlir::RegisteredOperationName::insert<Strict<Ops>>(dialect), ...);
}

}  // namespace tc

#endif  // TC_BRIDGE_STRICT_OPS_H_
