"""Decides which node and chips each pod of a gang gets, and says why when a gang does not fit.

Start at `seat_gang` in `search.py`. It runs trials (`greedy.py`), which ask `fit` (`fit.py`) about
each node. `binding.py` then turns the seats into binds."""
