import gc


def pytest_collection_finish():
    # As in the operator: the default sweeps everything that was imported, again and again.
    gc.set_threshold(50_000, 5, 10)
    gc.freeze()
