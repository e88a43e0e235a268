// What MLIR's C API lacks for reading and comparing IR.
#ifndef TC_BRIDGE_IR_H_
#define TC_BRIDGE_IR_H_

#include "mlir-c/Diagnostics.h"
#include "mlir-c/IR.h"

#ifdef __cplusplus
extern "C" {
#endif

// Parses text or bytecode without verifying it. Text must be followed by a NUL.
// Bytecode must outlive the context, whose resources point into it. It fails
// after so many attempts at its attributes and types. Null after an error.
MlirModule bridge_parse_unverified(MlirContext context, MlirStringRef source,
                                   const char* file_name,
                                   uint64_t most_attempts);

void bridge_emit_diagnostic(MlirDiagnosticSeverity severity, MlirLocation loc,
                            const char* message);
// Keeps a dump of the op out of each of the verifier's errors.
void bridge_omit_ops_from_diagnostics(MlirContext context);

// For a dense_resource attribute. The data is null where it was elided.
MlirStringRef bridge_resource_data(MlirAttribute resource);
MlirStringRef bridge_resource_name(MlirAttribute resource);
// The same name gives the same resource, which has no data unless it had some.
MlirAttribute bridge_named_resource(MlirType type, MlirStringRef name);
// Gives data to the resource of this name if the parser gave it an empty blob.
// Takes `data`, which is from malloc.
void bridge_fill_resource(MlirContext context, MlirStringRef name, char* data,
                          size_t size);
// The bits of an integer, dense or dense_resource attribute as a type of
// the same shape and width. A resource is shared, not copied.
MlirAttribute bridge_bitcast_literal(MlirAttribute literal, MlirType type);

// #linalg.iterator_type<reduction> or <parallel>, without the cost of parsing.
MlirAttribute bridge_iterator_attr(MlirContext context, bool is_reduction);

// From every tensor type within `op`, those of literals too.
void bridge_drop_encodings(MlirOperation op);

// An attribute or a type; the other is null.
typedef struct {
  MlirAttribute attribute;
  MlirType type;
} AttributeOrType;
typedef void PartVisitor(AttributeOrType part, void* data);
// Calls `visit` with each that is directly within `whole`.
void bridge_visit_parts(AttributeOrType whole, PartVisitor* visit, void* data);
// With those among a registered op's properties too.
void bridge_visit_attributes(MlirOperation op, PartVisitor* visit, void* data);

// False for a dense<...> or array<...> with too few or too many bytes.
bool bridge_data_fits_type(MlirAttribute attribute);

// Null where the op is registered, or has none.
MlirAttribute bridge_unregistered_properties(MlirOperation op);
// Null clears those of an op that is not registered. False after an error.
bool bridge_set_properties(MlirOperation op, MlirAttribute properties);

// Whether two regions differ in nothing but their locations.
bool bridge_regions_equivalent(MlirRegion first, MlirRegion second);

#ifdef __cplusplus
}
#endif

#endif  // TC_BRIDGE_IR_H_
