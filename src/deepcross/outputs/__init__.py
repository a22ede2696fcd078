"""Every output appears whole or not at all, and never replaces an input.

Call `check_file` or `check_folder` before long work, then write inside `whole_file` or
`whole_folder`. A job that writes a model holds `reserved` from its start. A link is followed: what
it points to is replaced, and the link stays.
"""

from deepcross.outputs.checks import check_file, check_folder
from deepcross.outputs.disk import disk_errors
from deepcross.outputs.drafts import read_whole
from deepcross.outputs.locks import reserved
from deepcross.outputs.whole import whole_file, whole_folder

__all__ = [
    "check_file",
    "check_folder",
    "disk_errors",
    "read_whole",
    "reserved",
    "whole_file",
    "whole_folder",
]
