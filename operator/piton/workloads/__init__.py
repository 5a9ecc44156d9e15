"""Decides what each job asks for, and whether any hardware could give it that.

Start at `lookup.gang_of`. It returns the `gang_info.GangInfo` that every later decision reads,
whether Piton creates the pods (`ascendjob`) or another controller does (`external`).
"""
