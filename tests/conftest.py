from piton.cli.run import collect_garbage_seldom


def pytest_collection_finish():
    collect_garbage_seldom()
