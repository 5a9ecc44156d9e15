"""Works out the answers of the commands that only read, such as `piton explain`.

There is a file or folder for each. Start at `VisibleCluster` in `visible_cluster.py`.
"""
