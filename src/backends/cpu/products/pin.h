#pragma once

// Makes GCC finish an x86 vector here. Left free, it does all of a tile's multiplications first,
// and then spills the sums. As a function, this would cost a copy of the vector.
#if defined(__AVX2__)
#define TREADLE_PIN(vector) asm volatile("" : "+v"(vector))
#else
#define TREADLE_PIN(vector) static_cast<void>(vector)
#endif
