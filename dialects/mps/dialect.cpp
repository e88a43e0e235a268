// The mps and mpsx dialects of Apple's MPSGraph. Their ops have only the
// generic form and may have unranked results, so import checks them where it
// infers their types, from the tables of lib/import/mps*.c. MLIR takes any op
// of these dialects, and keeps its properties as they were written.
#include "bridge/dialects.h"
#include "mlir/CAPI/Registration.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"

namespace tc::mps {

struct OpenDialect : mlir::Dialect {
  OpenDialect(llvm::StringRef name, mlir::MLIRContext* context, mlir::TypeID id)
      : Dialect(name, context, id) {
    allowUnknownOperations();
  }

  // Kept as text, so that an error can be about the op that has the attribute.
  mlir::Attribute parseAttribute(mlir::DialectAsmParser& parser,
                                 mlir::Type type) const override {
    return mlir::OpaqueAttr::get(
        mlir::StringAttr::get(getContext(), getNamespace()),
        parser.getFullSymbolSpec(),
        type ? type : mlir::NoneType::get(getContext()));
  }
};

struct MpsDialect : OpenDialect {
  static llvm::StringRef getDialectNamespace() { return "mps"; }
  explicit MpsDialect(mlir::MLIRContext* context)
      : OpenDialect("mps", context, mlir::TypeID::get<MpsDialect>()) {}
};

struct MpsxDialect : OpenDialect {
  static llvm::StringRef getDialectNamespace() { return "mpsx"; }
  explicit MpsxDialect(mlir::MLIRContext* context)
      : OpenDialect("mpsx", context, mlir::TypeID::get<MpsxDialect>()) {}
};

}  // namespace tc::mps

MLIR_DEFINE_CAPI_DIALECT_REGISTRATION(Mps, mps, tc::mps::MpsDialect)
MLIR_DEFINE_CAPI_DIALECT_REGISTRATION(Mpsx, mpsx, tc::mps::MpsxDialect)
