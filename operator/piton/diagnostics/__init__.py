"""Works out the answers of `piton check`, `explain`, `doctor`, `nodes`, `queues` and `timeline`.

There is a file or folder for each. Start at `VisibleCluster` in `visible_cluster.py`.
"""
