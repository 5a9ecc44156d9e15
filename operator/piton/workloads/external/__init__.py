"""Decides the size, ranks and options of a gang whose pods another controller creates.

Start at `gangs.external_gang`. `cluster/objects/serving` knows the serving controllers' pods.
"""
