from threadpoolctl import threadpool_info, threadpool_limits

from cuss.device import threads


def blas_threads():
    return min(library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas")


def test_overlapping_calls_give_blas_its_threads_back():
    with threadpool_limits(2, user_api="blas"):
        before, first, second = blas_threads(), threads.one_blas_thread(), threads.one_blas_thread()
        first.__enter__()
        with second:
            first.__exit__(None, None, None)
            assert blas_threads() == 1
        assert blas_threads() == before
