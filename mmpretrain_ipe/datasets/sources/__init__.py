"""Where images come from: a source turns a user's path into splits of images and labels."""

from mmpretrain_ipe.datasets.sources.cifar import CIFAR10Source, CIFAR100Source
from mmpretrain_ipe.datasets.sources.digits import DigitsSource
from mmpretrain_ipe.datasets.sources.file_source import FileSource
from mmpretrain_ipe.datasets.sources.split_lists import SplitListSource
from mmpretrain_ipe.datasets.sources.splits import SOURCES, Source, Split, Splits

__all__ = [
    "SOURCES",
    "CIFAR10Source",
    "CIFAR100Source",
    "DigitsSource",
    "FileSource",
    "Source",
    "Split",
    "SplitListSource",
    "Splits",
]
