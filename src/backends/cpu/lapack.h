#pragma once

// LAPACK, loaded on first use, so that a program that factorizes nothing pays nothing for it.

#include <cstddef>

namespace treadle::cpu {

// The Fortran entry points, which every vendor's library has. Matrices are column-major, and each
// character argument has its length passed at the end.
template <class T>
struct Lapack {
  using Size = const int&;
  using Flag = const char&;

  // Throws UnsupportedError if there is no library.
  static const Lapack& routines();

  void (*getrf)(Size m, Size n, T* a, Size lda, int* pivots, int& info);
  void (*getrs)(Flag trans, Size n, Size nrhs, const T* a, Size lda, const int* pivots, T* b,
                Size ldb, int& info, size_t);
  void (*trtrs)(Flag uplo, Flag trans, Flag diag, Size n, Size nrhs, const T* a, Size lda, T* b,
                Size ldb, int& info, size_t, size_t, size_t);
  void (*potrf)(Flag uplo, Size n, T* a, Size lda, int& info, size_t);
  void (*geqrf)(Size m, Size n, T* a, Size lda, T* tau, T* work, Size lwork, int& info);
  void (*orgqr)(Size m, Size n, Size k, T* a, Size lda, const T* tau, T* work, Size lwork,
                int& info);
  void (*syevd)(Flag jobz, Flag uplo, Size n, T* a, Size lda, T* w, T* work, Size lwork, int* iwork,
                Size liwork, int& info, size_t, size_t);
  void (*gesdd)(Flag jobz, Size m, Size n, T* a, Size lda, T* s, T* u, Size ldu, T* vt, Size ldvt,
                T* work, Size lwork, int* iwork, int& info, size_t);
};

// While one of these lives, OpenBLAS computes on its caller's thread. So its threads never compete
// with ours, and their number doesn't change a result. The last one puts the setting back, since
// NumPy may share the library.
class SerialLapack {
 public:
  SerialLapack();
  SerialLapack(const SerialLapack&) = delete;
  SerialLapack& operator=(const SerialLapack&) = delete;
  ~SerialLapack();
};

}  // namespace treadle::cpu
