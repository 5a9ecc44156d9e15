"""`piton check`: decides, with no cluster, whether a manifest is valid and how its job will run.

Start at `review_file` in `review.py`. `documents.py` parses a file. `verdict.py` judges an
AscendJob, `external.py` another workload, and `volcano.py` a Queue or a PodGroup.
"""
