"""The format of MindIE's scaling rule."""

from pydantic import Field

from piton.api.base import Wire


class ScalingGroup(Wire):
    group_name: str = Field(alias="group_name")
    group_num: int = Field(alias="group_num", ge=0)
    server_num_per_group: int = Field(alias="server_num_per_group", ge=0)


class ScalingStep(Wire):
    group_list: tuple[ScalingGroup, ...] = Field(alias="group_list")


class ScalingRule(Wire):
    """`elastic_scaling.json`: the sizes of a service, from whole to the smallest that works."""

    elastic_scaling_list: tuple[ScalingStep, ...] = Field(
        alias="elastic_scaling_list", min_length=1
    )
