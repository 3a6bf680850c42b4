"""Extra labels for CUE: classes that CLIP sees in an image, and neighbours of a class."""
