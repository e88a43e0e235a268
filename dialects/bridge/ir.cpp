#include "bridge/ir.h"

#include "llvm/Support/SourceMgr.h"
#include "mlir/Bytecode/BytecodeImplementation.h"
#include "mlir/CAPI/IR.h"
#include "mlir/CAPI/Support.h"
#include "mlir/Dialect/Utils/StructuredOpsUtils.h"
#include "mlir/IR/AttrTypeSubElements.h"
#include "mlir/IR/BuiltinDialect.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/Parser/Parser.h"

// Linalg.h would add seconds to the build.
#include "mlir/Dialect/Linalg/IR/LinalgOpsEnums.h.inc"
#define GET_ATTRDEF_CLASSES
#include "mlir/Dialect/Linalg/IR/LinalgOpsAttrDefs.h.inc"

MlirModule bridge_parse_unverified(MlirContext context, MlirStringRef source,
                                   const char* file_name,
                                   uint64_t most_attempts) {
  const mlir::ParserConfig config(unwrap(context), /*verifyAfterParse=*/false);
  const auto count = [&](mlir::DialectBytecodeReader& reader,
                         llvm::StringRef /*dialect*/,
                         auto& /*entry*/) -> mlir::LogicalResult {
    if (most_attempts == 0) {
      return reader.emitError(
          "an attribute or type holds itself, or nests too deep");
    }
    most_attempts--;
    return mlir::success();
  };
  config.getBytecodeReaderConfig().attachAttributeCallback(count);
  config.getBytecodeReaderConfig().attachTypeCallback(count);
  auto sources = std::make_shared<llvm::SourceMgr>();
  sources->AddNewSourceBuffer(
      llvm::MemoryBuffer::getMemBuffer(unwrap(source), file_name,
                                       /*RequiresNullTerminator=*/false),
      llvm::SMLoc());
  return wrap(mlir::parseSourceFile<mlir::ModuleOp>(sources, config).release());
}

void bridge_emit_diagnostic(MlirDiagnosticSeverity severity, MlirLocation loc,
                            const char* message) {
  if (severity == MlirDiagnosticError) {
    mlir::emitError(unwrap(loc), message);
  } else if (severity == MlirDiagnosticWarning) {
    mlir::emitWarning(unwrap(loc), message);
  } else {
    mlir::emitRemark(unwrap(loc), message);
  }
}

void bridge_omit_ops_from_diagnostics(MlirContext context) {
  unwrap(context)->printOpOnDiagnostic(false);
}

static mlir::DenseResourceElementsHandle handle_of(MlirAttribute resource) {
  return llvm::cast<mlir::DenseResourceElementsAttr>(unwrap(resource))
      .getRawHandle();
}

MlirStringRef bridge_resource_data(MlirAttribute resource) {
  const mlir::AsmResourceBlob* blob = handle_of(resource).getBlob();
  if (blob == nullptr) return {nullptr, 0};
  return {blob->getData().data(), blob->getData().size()};
}

MlirStringRef bridge_resource_name(MlirAttribute resource) {
  return wrap(handle_of(resource).getKey());
}

MlirAttribute bridge_named_resource(MlirType type, MlirStringRef name) {
  using Handle = mlir::DenseResourceElementsHandle;
  auto shaped = llvm::cast<mlir::ShapedType>(unwrap(type));
  auto& manager = Handle::getManagerInterface(shaped.getContext());
  auto* entry = manager.getBlobManager().lookup(unwrap(name));
  return wrap(mlir::DenseResourceElementsAttr::get(
      shaped, entry == nullptr ? manager.insert(unwrap(name))
                               : Handle(entry, llvm::cast<mlir::BuiltinDialect>(
                                                   manager.getDialect()))));
}

void bridge_fill_resource(MlirContext context, MlirStringRef name, char* data,
                          size_t size) {
  mlir::AsmResourceBlob blob(
      {data, size}, alignof(std::max_align_t),
      [](void* bytes, size_t /*size*/, size_t /*alignment*/) { free(bytes); },
      /*dataIsMutable=*/false);
  auto* entry =
      mlir::DenseResourceElementsHandle::getManagerInterface(unwrap(context))
          .getBlobManager()
          .lookup(unwrap(name));
  if (entry != nullptr && entry->getBlob() != nullptr &&
      entry->getBlob()->getData().empty()) {
    entry->setBlob(std::move(blob));
  }
}

MlirAttribute bridge_bitcast_literal(MlirAttribute literal, MlirType type) {
  if (auto integer = llvm::dyn_cast<mlir::IntegerAttr>(unwrap(literal))) {
    return wrap(mlir::IntegerAttr::get(unwrap(type), integer.getValue()));
  }
  auto shaped = llvm::cast<mlir::ShapedType>(unwrap(type));
  if (auto dense = llvm::dyn_cast<mlir::DenseElementsAttr>(unwrap(literal))) {
    return wrap(dense.bitcast(shaped.getElementType()));
  }
  return wrap(mlir::DenseResourceElementsAttr::get(shaped, handle_of(literal)));
}

MlirAttribute bridge_iterator_attr(MlirContext context, bool is_reduction) {
  using mlir::utils::IteratorType;
  unwrap(context)->getOrLoadDialect("linalg");
  return wrap(mlir::linalg::IteratorTypeAttr::get(
      unwrap(context),
      is_reduction ? IteratorType::reduction : IteratorType::parallel));
}

void bridge_drop_encodings(MlirOperation op) {
  mlir::AttrTypeReplacer replacer;
  replacer.addReplacement(
      [](mlir::RankedTensorType type) { return type.dropEncoding(); });
  replacer.addReplacement([](mlir::ElementsAttr literal) -> mlir::Attribute {
    auto type = llvm::dyn_cast<mlir::RankedTensorType>(literal.getType());
    if (!type || !type.getEncoding()) return literal;
    if (auto dense = llvm::dyn_cast<mlir::DenseElementsAttr>(literal)) {
      return dense.reshape(type.dropEncoding());
    }
    auto resource = llvm::dyn_cast<mlir::DenseResourceElementsAttr>(literal);
    if (!resource) return literal;
    return mlir::DenseResourceElementsAttr::get(type.dropEncoding(),
                                                resource.getRawHandle());
  });
  replacer.recursivelyReplaceElementsIn(unwrap(op), /*replaceAttrs=*/true,
                                        /*replaceLocs=*/false,
                                        /*replaceTypes=*/true);
}

void bridge_visit_parts(AttributeOrType whole, PartVisitor* visit, void* data) {
  auto on_attribute = [=](mlir::Attribute x) { visit({wrap(x), {}}, data); };
  auto on_type = [=](mlir::Type x) { visit({{}, wrap(x)}, data); };
  if (whole.type.ptr != nullptr) {
    unwrap(whole.type).walkImmediateSubElements(on_attribute, on_type);
  } else {
    unwrap(whole.attribute).walkImmediateSubElements(on_attribute, on_type);
  }
}

void bridge_visit_attributes(MlirOperation op, PartVisitor* visit, void* data) {
  mlir::Operation* holder = unwrap(op);
  mlir::NamedAttrList all(holder->getRawDictionaryAttrs());
  holder->getName().populateInherentAttrs(holder, all);
  for (const auto each : all) visit({wrap(each.getValue()), {}}, data);
}

bool bridge_data_fits_type(MlirAttribute attribute) {
  if (auto array = llvm::dyn_cast<mlir::DenseArrayAttr>(unwrap(attribute))) {
    const mlir::Type element = array.getElementType();
    const size_t bytes = array.getRawData().size();
    const size_t count = array.getSize();
    return element.isIntOrFloat() && count <= bytes &&
           count * llvm::divideCeil(element.getIntOrFloatBitWidth(), 8) ==
               bytes;
  }
  auto dense =
      llvm::dyn_cast<mlir::DenseIntOrFPElementsAttr>(unwrap(attribute));
  bool is_splat = false;
  return !dense || mlir::DenseElementsAttr::isValidRawBuffer(
                       dense.getType(), dense.getRawData(), is_splat);
}

MlirAttribute bridge_unregistered_properties(MlirOperation op) {
  if (unwrap(op)->isRegistered()) return {};
  return wrap(unwrap(op)->getPropertiesAsAttribute());
}

bool bridge_set_properties(MlirOperation op, MlirAttribute properties) {
  return succeeded(unwrap(op)->setPropertiesFromAttribute(
      unwrap(properties), [=] { return unwrap(op)->emitOpError(); }));
}

bool bridge_regions_equivalent(MlirRegion first, MlirRegion second) {
  return mlir::OperationEquivalence::isRegionEquivalentTo(
      unwrap(first), unwrap(second),
      mlir::OperationEquivalence::IgnoreLocations);
}
