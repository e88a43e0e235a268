// The element types of buffers. Modules store these numbers, so they never
// change.
#ifndef TC_ELEMENT_TYPE_H_
#define TC_ELEMENT_TYPE_H_

#define TC_MAX_RANK 8
// In a signature: an extent that each call chooses.
#define TC_DYNAMIC (-1)

// X(enumerator, number, name, bits in memory). An integer that the IR leaves
// signless counts as signed. A bool takes a byte, holding 0 or 1. Types under 8
// bits are packed, first element in the low bits.
#define TC_ELEMENT_TYPES(X)                 \
  X(TC_BOOL, 1, "i1", 8)                    \
  X(TC_I4, 2, "i4", 4)                      \
  X(TC_I8, 3, "i8", 8)                      \
  X(TC_I16, 4, "i16", 16)                   \
  X(TC_I32, 5, "i32", 32)                   \
  X(TC_I64, 6, "i64", 64)                   \
  X(TC_U4, 7, "ui4", 4)                     \
  X(TC_U8, 8, "ui8", 8)                     \
  X(TC_U16, 9, "ui16", 16)                  \
  X(TC_U32, 10, "ui32", 32)                 \
  X(TC_U64, 11, "ui64", 64)                 \
  X(TC_F4E2M1FN, 12, "f4E2M1FN", 4)         \
  X(TC_F8E4M3FN, 13, "f8E4M3FN", 8)         \
  X(TC_F8E5M2, 14, "f8E5M2", 8)             \
  X(TC_F8E8M0FNU, 15, "f8E8M0FNU", 8)       \
  X(TC_F8E4M3FNUZ, 16, "f8E4M3FNUZ", 8)     \
  X(TC_F8E5M2FNUZ, 17, "f8E5M2FNUZ", 8)     \
  X(TC_F16, 18, "f16", 16)                  \
  X(TC_BF16, 19, "bf16", 16)                \
  X(TC_F32, 20, "f32", 32)                  \
  X(TC_F64, 21, "f64", 64)                  \
  X(TC_COMPLEX64, 22, "complex<f32>", 64)   \
  X(TC_COMPLEX128, 23, "complex<f64>", 128) \
  X(TC_I2, 24, "i2", 2)                     \
  X(TC_U2, 25, "ui2", 2)

typedef enum {
  TC_NO_ELEMENT_TYPE = 0,
#define TC_ENUMERATOR(enumerator, number, name, bits) enumerator = (number),
  TC_ELEMENT_TYPES(TC_ENUMERATOR)
#undef TC_ENUMERATOR
} tc_element_type;

#endif  // TC_ELEMENT_TYPE_H_
