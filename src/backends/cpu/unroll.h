#pragma once

// Unrolls the next loop fully, so that the arrays it indexes can live in registers.
#define TREADLE_UNROLL _Pragma("GCC unroll 24")
