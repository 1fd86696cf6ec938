// A matrix in the order in which `Product` reads it, for the workers of many launches to share.

#include "cpu/product.h"

template <class T>
__cpu__ void lay_out(Worker& worker, const T* matrix, int rows, int columns, Real<T>* forward, Real<T>* backward) {
  worker.share(2, 1, [&](bool adjoint) {
    Product<T>(adjoint ? backward : forward, rows, columns, adjoint).lay_out(matrix, columns, adjoint);
  });
}
