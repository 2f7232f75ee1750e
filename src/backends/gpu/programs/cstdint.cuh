#pragma once

// Stands for <cstdint> at run time, when compilers have no standard headers.

using int8_t = signed char;
using int16_t = short;
using int32_t = int;
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using uint32_t = unsigned int;
#ifdef __HIPCC_RTC__  // which may have declared these
using int64_t = long long;
using uint64_t = unsigned long long;
#else
using int64_t = long;
using uint64_t = unsigned long;
#endif
