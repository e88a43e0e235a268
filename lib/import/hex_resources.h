// Decodes the resources that the scan kept from MLIR's parser.
#ifndef TC_IMPORT_HEX_RESOURCES_H_
#define TC_IMPORT_HEX_RESOURCES_H_

#include "import/scan.h"

// Follows parsing. Returns the first one that is not hexadecimal, if any.
const HexResource* decode_resources(MlirContext context, const Scan* scan);

#endif  // TC_IMPORT_HEX_RESOURCES_H_
